"""One level of a pyramid, as a Zarr array that is filled block by block."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from ..._arrays import cf
from ..._arrays.operation import parts_of
from ..._errors import PoolError
from ..._files.staging import discard
from ..._types import Array
from ..meaning import Meaning


def _is_all(cells: Array, value: Any) -> bool:
    """Return whether every cell has the same bits as `value`."""
    bits = f"u{cells.itemsize}"
    return bool((cells.view(bits) == np.array(value, cells.dtype).view(bits)).all())


def _write(array: Any, draft: Path, path: Path, block: Array, block_info: Any) -> Array:
    exists = (path / "zarr.json").exists
    if not exists():
        raise PoolError("scheduler", f"the scheduler's workers must all see the folder of OUT, {draft.parent}.")
    corner = [start for start, _ in block_info[0]["array-location"]]
    try:
        # One chunk at a time: zarr would write the others on threads of its own, and go on after a failure.
        for part in parts_of(block.shape, array.chunks):
            if not exists():
                raise FileNotFoundError(f"{path} was removed.")
            where = tuple(slice(at + one.start, at + one.stop) for at, one in zip(corner, part, strict=True))
            cells = np.ascontiguousarray(block[part])
            if not _is_all(cells, array.fill_value):
                array[where] = cells
    finally:
        if not exists():  # the draft was discarded meanwhile, and zarr may have made its folders again
            discard(draft)
    return np.full([1] * block.ndim, block.size)


def _attributes(meaning: Meaning, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Return what xarray needs to read the array, by the CF conventions."""
    attributes: dict[str, Any] = {}
    if meaning.nodata is not None:
        attributes["_FillValue"] = cf.as_zarr_attribute(meaning.nodata, dtype)
    if meaning.is_calibrated:
        attributes |= dict(zip(cf.PACKING, meaning.bands[0].calibration, strict=True))
    if len(units := {band.unit for band in meaning.bands}) == 1 and None not in units:
        attributes["units"] = units.pop()
    return attributes


def writes(level: Any, draft: Path, name: str, chunks: Sequence[int], meaning: Meaning) -> Any:
    """Make the empty array. Return a Dask array whose blocks fill it, each then counting the cells that it wrote.

    The blocks of `level` must hold whole chunks, so that each chunk has one writer.
    """
    array = zarr.create_array(
        draft / name,
        shape=level.shape,
        dtype=level.dtype,
        chunks=tuple(map(min, chunks, level.shape)),
        compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle", typesize=level.dtype.itemsize),
        fill_value=level.dtype.type(meaning.nodata or 0),
        dimension_names=[axis.label for axis in meaning.axes],
        attributes=_attributes(meaning, level.dtype),
        config={"write_empty_chunks": True},  # its own check for them takes longer than compressing
    )
    meta = np.empty([0] * level.ndim, np.int64)
    write = partial(_write, array, draft, draft / name)
    return level.map_blocks(write, chunks=(1,) * level.ndim, meta=meta, dtype=meta.dtype)

"""One level of a pyramid, as a Zarr array that is filled block by block."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec
from zarr.storage import MemoryStore, StorePath

from ..._arrays import cf
from ..._arrays.operation import parts_of
from ..._types import Array
from ..meaning import Meaning
from .places import Draft, store_at


def _is_all(cells: Array, value: Any) -> bool:
    """Return whether every cell has the same bits as `value`."""
    bits = f"u{cells.itemsize}"
    return bool((cells.view(bits) == np.array(value, cells.dtype).view(bits)).all())


def _write(array: Any, draft: Draft, block: Array, block_info: Any) -> Array:
    corner = [start for start, _ in block_info[0]["array-location"]]
    try:
        # One file at a time: zarr would write the others on threads of its own, and go on after a failure.
        for part in parts_of(block.shape, array.shards or array.chunks):
            where = tuple(slice(at + one.start, at + one.stop) for at, one in zip(corner, part, strict=True))
            cells = np.ascontiguousarray(block[part])
            if not _is_all(cells, array.fill_value):
                draft.check()
                array[where] = cells
    finally:
        draft.check()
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


def _compressor(codec: str, itemsize: int) -> Any:
    if codec in ("blosc", "lz4"):
        inner: Any = {"cname": "zstd", "clevel": 1} if codec == "blosc" else {"cname": "lz4", "clevel": 5}
        return BloscCodec(shuffle="shuffle", typesize=itemsize, **inner)
    return {"zstd": ZstdCodec(level=3), "gzip": GzipCodec(level=5)}.get(codec)


class StoredLevel(NamedTuple):
    name: str
    """Its path within the store."""
    cells: Any
    """A Dask array whose blocks hold whole shards, or else whole chunks, so that each file has one writer."""
    chunks: Sequence[int]
    shards: Sequence[int] | None
    codec: str
    meaning: Meaning

    def create(self, store: Any) -> Any:
        """Write the array's metadata."""
        shape, dtype = self.cells.shape, self.cells.dtype
        chunks = tuple(map(min, self.chunks, shape))
        whole = [-(-size // chunk) * chunk for size, chunk in zip(shape, chunks, strict=True)]
        return zarr.create_array(
            store,
            shape=shape,
            dtype=dtype,
            chunks=chunks,
            shards=tuple(map(min, self.shards, whole)) if self.shards else None,
            compressors=_compressor(self.codec, dtype.itemsize),
            fill_value=dtype.type(self.meaning.nodata or 0),
            dimension_names=[axis.label for axis in self.meaning.axes],
            attributes=_attributes(self.meaning, dtype),
        )

    def writes(self, draft: Draft) -> Any:
        """Return a Dask array whose blocks write the chunks, each then counting its cells. No metadata is written."""
        place = StorePath(store_at(draft.root / self.name, read_only=False))
        config: Any = {"write_empty_chunks": True}  # zarr's own check for them takes longer than compressing
        array = zarr.Array(zarr.AsyncArray(self.create(MemoryStore()).metadata, place, config))
        meta = np.empty([0] * array.ndim, np.int64)
        return self.cells.map_blocks(
            partial(_write, array, draft), chunks=(1,) * array.ndim, meta=meta, dtype=meta.dtype
        )

"""From a volume to an OME-Zarr pyramid, in one pass."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from .._downsampling import pyramid
from .._downsampling.levels import MOST_LEVELS, stages_of
from .._downsampling.params import Downsampling, checked_downsample
from .._errors import PoolError, refusal
from .._files.staging import staged_folder
from .._machine import MEMORY_BYTES, MOST_THREADS, default_threads
from . import ome, schedulers
from .axes import Axis, guessed, ome_order, per_axis, renamed
from .chunking import Grid
from .levels import writes
from .request import Dataset, Report, Request
from .sources import open_volume
from .volume import Transposed, Volume


def _check_new(path: Path) -> None:
    if path.suffix.lower() != ".zarr":
        raise PoolError("OUT", f"OUT must end in .ome.zarr or .zarr; got {path}.")
    if os.path.lexists(path):
        raise PoolError("OUT", f"OUT must be new; {path} exists.")


def _axes(volume: Volume, given: str | None) -> Sequence[Axis]:
    if given is not None:
        return renamed(volume.axes, given)
    return guessed(volume.axes, volume.cells.shape) if volume.ome is None else volume.axes


def _keywords(volume: Volume, given: dict[str, Any], factors: list[int]) -> dict[str, Any]:
    if volume.holds_labels and given.get("op") is None:
        raise PoolError("op", f"op must be given, such as mode: {volume.path} holds labels, which avg would mix.")
    params = checked_downsample({"nodata": volume.nodata} | given | {"factors": factors})
    if params.output_dtype == "bfloat16":
        raise refusal("output_dtype", "a type that Zarr has", params.output_dtype)
    return params.model_dump()


def _block(cells: Transposed, keywords: dict[str, Any], levels: int) -> Sequence[int]:
    """The largest that `pyramid` takes straight from the input. Tiles that cut it would have to wait for each other."""
    first = Downsampling(checked_downsample(keywords), cells.shape, cells.dtype)
    for most in range(MOST_LEVELS + 1):
        if 0 in first.level(most + 1).output_shape(cells.shape) or max(first.factors) ** most >= 2**63:
            break
    if not 1 <= levels <= most:
        raise refusal("levels", f"at least 1, and for this input and these factors at most {most}", levels)
    return [stage.step for stage in stages_of(first, levels) if stage.source is None][-1].factors


def _carried(volume: Volume, axes: Sequence[Axis]) -> dict[str, Any]:
    """`omero` describes channels, so it goes if they are said to lie on another axis."""
    is_kept = [axis.type == "channel" for axis in axes] == [axis.type == "channel" for axis in volume.axes]
    return {name: value for name, value in (volume.ome or {}).items() if is_kept or name != "omero"}


def _tiled(cells: Transposed, grid: Grid, chunks: Sequence[int]) -> Any:
    tile = grid.tile(chunks, [cells.order.index(axis) for axis in reversed(cells.volume.slowest_first)])
    if grid.bytes_of(tile) > MEMORY_BYTES / 4:
        detail = f"chunks of {list(chunks)} with these factors need {tile} cells at once, too many for this memory."
        raise PoolError("chunks", detail)
    meta = np.empty([0] * cells.ndim, cells.dtype)
    return da.from_array(cells, tuple(tile), name=False, meta=meta, fancy=False, inline_array=True)


def _in_whole_chunks(level: Any, grid: Grid, chunks: Sequence[int]) -> Any:
    own = grid._replace(shape=level.shape, itemsize=level.itemsize)
    return level.rechunk(tuple(own.covering(level.chunksize, chunks)))


def _turns(levels: Sequence[Any], factors: Sequence[int]) -> dict[Any, int]:
    """The tiles under any one block of any level follow each other, so that few blocks are unfinished at a time."""
    x = levels[0]
    spans = [np.multiply(level.chunksize, np.float_power(factors, k)) for k, level in enumerate(levels)]
    indices = sorted(np.ndindex(x.numblocks), key=lambda index: (index * spans[0] // spans[::-1]).tolist())
    return {(x.name, *index): turn for turn, index in enumerate(indices)}


def _scheduler(request: Request) -> AbstractContextManager[schedulers.Run]:
    if request.scheduler is None:
        return schedulers.on_threads(request.threads or default_threads())
    return schedulers.on_cluster(request.scheduler)


def write(request: Request, progress: Callable[[float], object]) -> Report:
    _check_new(request.output)
    if request.threads is not None and not 1 <= request.threads <= MOST_THREADS:
        raise refusal("threads", f"from 1 to {MOST_THREADS}", request.threads)
    volume = open_volume(request)
    own_axes = _axes(volume, request.axes)
    order = ome_order(own_axes)

    def ordered(values: Sequence[Any]) -> list[Any]:
        return [values[axis] for axis in order]

    axes, cells = ordered(own_axes), Transposed(volume, order)
    names = [axis.name for axis in axes]
    factors = ordered(per_axis(request.keywords.get("factors"), own_axes, "factors"))
    keywords = _keywords(volume, request.keywords, factors)
    grid = Grid(cells.shape, cells.dtype.itemsize, _block(cells, keywords, request.levels), ordered(volume.chunks))
    if request.chunks is None:
        chunks = grid.default_chunks([index for index, axis in enumerate(axes) if axis.type == "space"])
    else:
        chunks = grid.clipped(ordered(per_axis(request.chunks, own_axes, "chunks")))

    x = _tiled(cells, grid, chunks)
    levels = [x, *(_in_whole_chunks(one, grid, chunks) for one in pyramid(x, levels=request.levels, **keywords))]
    name = request.output.stem.removesuffix(".ome")
    attributes = ome.attributes(name, axes, keywords, request.levels) | _carried(volume, own_axes)
    total = sum(level.size for level in levels)
    with _scheduler(request) as run, staged_folder(request.output, _check_new) as draft:
        arrays = [writes(level, draft / str(k), chunks, names, keywords["nodata"]) for k, level in enumerate(levels)]
        run(arrays, _turns(levels, factors), lambda written: progress(written.item() / total))
        zarr.create_group(draft, zarr_format=3, attributes={"ome": attributes})
    datasets = [Dataset(level.dtype.name, dict(zip(names, level.shape, strict=True))) for level in levels]
    return Report(datasets, volume.notes)

"""The levels of one pyramid as Dask arrays, whose blocks hold whole chunks and are read in a thrifty order."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..._downsampling import pyramid
from ..._downsampling.levels import MOST_LEVELS, stages_of
from ..._downsampling.operation import Downsampling
from ..._errors import PoolError, refusal
from ..._machine import MEMORY_BYTES
from ..._types import DTYPES
from ..alpha import Weighing
from ..axes import ome_order
from ..chunking import Grid
from ..image import Transposed
from ..reducing import DownsampledImage


@dataclasses.dataclass(frozen=True)
class Tiling:
    order: Sequence[int]
    """For each axis of the store, this gives the image's axis."""
    chunks: Sequence[int]
    levels: Sequence[Any]
    """The image itself comes first."""
    turns: Sequence[Any]
    """The keys of the tasks that read the image, in the order in which they should start."""


def _block(first: Downsampling, levels: int) -> Sequence[int]:
    """Return the largest that `pyramid` takes straight from the input. Tiles that cut it would wait for each other."""
    for most in range(MOST_LEVELS + 1):
        if 0 in first.level(most + 1).output_shape or max(first.factors) ** most >= 2**63:
            break
    if not 1 <= levels <= most:
        raise refusal("levels", f"at least 1, and for this input and these factors at most {most}", levels)
    return [stage.operation for stage in stages_of(first, levels) if stage.source is None][-1].factors


def _tiled(cells: Transposed, grid: Grid, chunks: Sequence[int]) -> Any:
    tile = grid.tile(chunks, [cells.order.index(axis) for axis in reversed(cells.image.slowest_first)])
    if grid.bytes_of(tile) > MEMORY_BYTES / 4:
        detail = f"chunks of {list(chunks)} with these factors need {tile} cells at once, too many for this memory."
        raise PoolError("chunks", detail)
    meta = cells.empty([0] * cells.ndim)
    return da.from_array(cells, tuple(tile), name=False, meta=meta, asarray=False, fancy=False, inline_array=True)


def _weighed(x: Any, weighing: Weighing, levels: int, keywords: dict[str, Any]) -> list[Any]:
    def with_samples(array: Any, count: int) -> tuple[Any, ...]:
        return tuple((count,) if at == weighing.axis else sizes for at, sizes in enumerate(array.chunks))

    samples, empty = x.shape[weighing.axis], np.empty([0] * x.ndim, DTYPES[weighing.numbers.out_type])
    chunks = with_samples(x, samples * weighing.copies)
    floats = x.map_blocks(weighing.spread, chunks=chunks, meta=empty.astype(weighing.dtype))
    meta = np.ma.MaskedArray(empty) if weighing.has_mask else empty
    totals = pyramid(floats, levels=levels, **weighing.keywords(keywords))
    return [level.map_blocks(weighing.gathered, chunks=with_samples(level, samples), meta=meta) for level in totals]


def _in_whole_chunks(level: Any, grid: Grid, chunks: Sequence[int]) -> Any:
    own = grid._replace(shape=level.shape, itemsize=level.itemsize)
    return level.rechunk(tuple(own.covering(level.chunksize, chunks)))


def _turns(levels: Sequence[Any], factors: Sequence[int]) -> list[Any]:
    """Order the tiles so that those under one block of any level follow each other.

    Few blocks are then unfinished at a time.
    """
    x = levels[0]
    spans = [np.multiply(level.chunksize, np.float_power(factors, k)) for k, level in enumerate(levels)]
    indices = sorted(np.ndindex(x.numblocks), key=lambda index: (index * spans[0] // spans[::-1]).tolist())
    return [(x.name, *index) for index in indices]


def tiling_of(found: DownsampledImage, levels: int, chunks: Sequence[int] | None) -> Tiling:
    """`chunks` are in the order of the image's axes, or None for the default."""
    image, order = found.image, ome_order(found.image.meaning.axes)

    def ordered(values: Sequence[Any]) -> list[Any]:
        return [values[axis] for axis in order]

    cells = Transposed(image, order)
    keywords: dict[str, Any] = found.keywords | {"factors": ordered(found.work.factors)}
    block = ordered(list(map(max, _block(found.work, levels), found.block)))
    grid = Grid(cells.shape, cells.dtype.itemsize, block, ordered(image.chunks))
    space = [at for at, axis in enumerate(ordered(image.meaning.axes)) if axis.type == "space"]
    chunks = grid.default_chunks(space) if chunks is None else grid.clipped(ordered(chunks))
    x = _tiled(cells, grid, chunks)
    if found.weighing:
        piece = Grid(x.shape, found.bytes_per_cell, block, block).tile(block, range(x.ndim)[::-1])
        pieces = x.rechunk(tuple(map(min, piece, x.chunksize)))  # the floats take many times the memory of their tile
        smaller = _weighed(pieces, found.weighing._replace(axis=order.index(found.weighing.axis)), levels, keywords)
    else:
        smaller = pyramid(x, levels=levels, **keywords)
    arrays = [x, *(_in_whole_chunks(level, grid, chunks) for level in smaller)]
    return Tiling(order, chunks, arrays, _turns(arrays, keywords["factors"]))

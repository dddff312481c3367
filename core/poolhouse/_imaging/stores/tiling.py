"""The levels of one pyramid as Dask arrays, whose blocks hold whole files and are read in a thrifty order."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..._downsampling import pyramid
from ..._downsampling.levels import cumulative, stages_of
from ..._downsampling.params import Factors
from ..._errors import PoolError, refusal
from ..._machine import MEMORY_BYTES
from ..axes import ome_order
from ..chunking import Grid
from ..image import Image, Transposed
from ..reducing import DownsampledImage, product


@dataclasses.dataclass(frozen=True)
class Files:
    """How a store's arrays are cut, in the order of the image's axes."""

    chunks: Sequence[int]
    shards: Sequence[int] | None


@dataclasses.dataclass(frozen=True)
class Tiling:
    order: Sequence[int]
    """For each axis of the store, this gives the image's axis. All that follows is in the store's order."""
    steps: Sequence[Factors]
    """The factors from each level to the next."""
    chunks: Sequence[int]
    shards: Sequence[int] | None
    levels: Sequence[Any]
    """The image itself comes first."""
    turns: Sequence[Any]
    """The keys of the tasks that read the image, in the order in which they should start."""


def _grid(found: DownsampledImage, steps: Sequence[Factors]) -> Grid:
    """Tiles hold the largest block that `pyramid` takes from the input, or they would wait for each other."""
    image, block = found.image, [1] * len(found.image.shape)
    if steps:
        stages = stages_of(found.work.by(steps[0]), tuple(steps))
        factors = [stage.operation for stage in stages if stage.source is None][-1].factors
        block = [int(factor) if factor.denominator == 1 else 1 for factor in factors]
    return Grid(image.shape, found.bytes_per_cell, found.least_piece(block), image.chunks)


def _dividing(chunk: int, shard: int, size: int) -> int:
    """Return the size that is nearest to `chunk`, among those that divide a shard."""
    if shard >= size:
        return chunk
    counts = (count for count in range(1, 2 * shard // chunk + 2) if shard % count == 0)
    return min((shard // count for count in counts), key=lambda one: abs(math.log(one / chunk)))


def files_of(found: DownsampledImage, steps: Sequence[Factors], chunks: Sequence[int] | None, shards: Any) -> Files:
    """Fill in what the user left out. `shards` is False for none. A sharded input keeps its shards and their chunks."""
    image, grid = found.image, _grid(found, steps)
    if chunks is not None and shards:
        sides = zip(chunks, shards, image.shape, strict=True)
        if any(shard % chunk and shard < size for chunk, shard, size in sides):
            raise refusal("shards", f"a multiple of the chunks, {list(chunks)}, on every axis", shards)
    if chunks is None:
        space = [at for at in ome_order(image.meaning.axes) if image.meaning.axes[at].type == "space"]
        chunks = image.chunks if image.shards else grid.default_chunks(space)
        chunks = list(map(_dividing, chunks, shards, image.shape)) if shards else chunks
    chunks, shards = grid.clipped(chunks), image.shards if shards is None else shards
    return Files(
        chunks, [-(-shard // chunk) * chunk for shard, chunk in zip(shards, chunks, strict=True)] if shards else None
    )


def _lazy(image: Image, order: Sequence[int], tile: Sequence[int]) -> Any:
    cells = Transposed(image, order)
    meta = cells.empty([0] * cells.ndim)
    return da.from_array(cells, tuple(tile), name=False, meta=meta, asarray=False, fancy=False, inline_array=True)


def _smaller(found: DownsampledImage, x: Any, order: Sequence[int], steps: Sequence[Factors]) -> list[Any]:
    keywords: dict[str, Any] = found.keywords | {"factors": steps}
    weights = [_lazy(found.weights, order, x.chunksize)] if found.weights else []
    if not found.alpha:
        return pyramid(x, weights=weights[0] if weights else None, **keywords)
    alpha, empty = found.alpha._replace(axis=order.index(found.alpha.axis)), np.empty([0] * x.ndim, x.dtype)
    weights += [x.map_blocks(alpha.weights, meta=empty)] if alpha.is_weight else []
    masked = x.map_blocks(alpha.masked, meta=np.ma.MaskedArray(empty))
    levels = pyramid(masked, weights=product(*weights) if weights else None, **keywords)
    metas = [np.ma.MaskedArray(level._meta) if alpha.has_mask else np.ma.getdata(level._meta) for level in levels]
    return [level.map_blocks(alpha.finished, meta=meta) for level, meta in zip(levels, metas, strict=True)]


def _in_whole_files(level: Any, grid: Grid, sizes: Sequence[int]) -> Any:
    own = grid._replace(shape=level.shape, itemsize=level.itemsize)
    return level.rechunk(tuple(own.covering(level.chunksize, sizes)))


def _turns(levels: Sequence[Any], steps: Sequence[Factors]) -> list[Any]:
    """Order the tiles so that those under one block of any level follow each other.

    Few blocks are then unfinished at a time.
    """
    x = levels[0]
    pairs = zip(levels, cumulative([(1,) * x.ndim, *steps]), strict=True)
    spans = [np.multiply(level.chunksize, list(map(float, factors))) for level, factors in pairs]
    indices = sorted(np.ndindex(x.numblocks), key=lambda index: (index * spans[0] // spans[::-1]).tolist())
    return [(x.name, *index) for index in indices]


def tiling_of(found: DownsampledImage, steps: Sequence[Factors], files: Files) -> Tiling:
    image, order, grid = found.image, ome_order(found.image.meaning.axes), _grid(found, steps)

    def ordered(values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[axis] for axis in order)

    name, sizes = ("shards", files.shards) if files.shards else ("chunks", files.chunks)
    tile = grid.tile(sizes, image.slowest_first[::-1])
    if grid.bytes_of(tile) > MEMORY_BYTES / 4:
        raise PoolError(
            name, f"{name} of {list(sizes)} with these factors need {tile} cells at once, too many for this memory."
        )
    x, steps = _lazy(image, order, ordered(tile)), list(map(ordered, steps))
    smaller = _smaller(found, x, order, steps) if steps else []
    arrays = [x, *(_in_whole_files(level, grid, ordered(sizes)) for level in smaller)]
    shards = ordered(files.shards) if files.shards else None
    return Tiling(order, steps, ordered(files.chunks), shards, arrays, _turns(arrays, steps))

"""Run the steps on a NumPy array, a tile at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._types import Array
from .levels import Stage
from .params import Downsampling
from .step import PASSED_BYTES, Step

_SHARED_BYTES = 16 << 20
"""A tile that several steps read, and that should stay in the cache meanwhile."""
_TILE_BYTES = 64 << 20
"""Any other: it may have to be copied, to swap its bytes, and it is one step of a progress bar."""


def parts_of(shape: Sequence[int], lengths: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """In row-major order. The last on each axis may be short."""
    sides = zip(shape, lengths, strict=True)
    return itertools.product(
        *([slice(at, min(at + step, size)) for at in range(0, size, step)] for size, step in sides)
    )


def _tiles(x: Array, block: Sequence[int], most_bytes: int) -> Iterator[tuple[slice, ...]]:
    """Of whole blocks, cut along the axes whose cells lie furthest apart."""
    lengths = [max(size, 1) for size in x.shape]
    for at in sorted(range(x.ndim), key=lambda at: -abs(x.strides[at])):
        if math.prod(lengths) * x.itemsize > most_bytes:
            fitting = lengths[at] * most_bytes // (math.prod(lengths) * x.itemsize)
            lengths[at] = min(max(fitting // block[at], 1) * block[at], lengths[at])
    return parts_of(x.shape, lengths)


def _tile_bytes(steps: Sequence[Step]) -> int:
    return PASSED_BYTES if any(step.has_passes for step in steps) else _SHARED_BYTES if steps[1:] else _TILE_BYTES


def _fill(x: Array, steps: Sequence[Step], outputs: Sequence[Array], threads: int | None) -> Iterator[int]:
    """Yields each tile's count of the first step's outputs. The last step has the largest blocks."""
    for tile in _tiles(x, steps[-1].factors, _tile_bytes(steps)):
        cells = x[tile]
        for step, out in zip(steps, outputs, strict=True):
            corner = step.output_shape([part.start for part in tile])
            sizes = step.output_shape(cells.shape)
            part = out[tuple(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))]
            step.fill(cells, part, threads)
        yield math.prod(steps[0].output_shape(cells.shape))


def downsample_in_blocks(downsampling: Downsampling, x: Array, out: Array, threads: int | None = None) -> Iterator[int]:
    """Fill `out`, which is native and apart from `x`, and yield each tile's count of outputs once it is done."""
    return _fill(x, [downsampling.step], [out], threads)


def run(x: Array, stages: Sequence[Stage], out: Array | None, threads: int | None) -> list[Any]:
    is_masked = np.ma.isMaskedArray(x)
    steps = [stage.step for stage in stages if stage.source is None]
    is_plain = out is not None and not is_masked and not np.ma.isMaskedArray(out)
    if out is not None and is_plain and out.dtype.isnative and not np.may_share_memory(x, out):
        results = [out]
    else:
        results = [step.new_output(x, is_masked) for step in steps]
    if len(steps) == 1 and x.nbytes <= _tile_bytes(steps):
        steps[0].fill(x, results[0], threads)
    else:
        for _ in _fill(x, steps, results, threads):
            pass
    for step, source in stages[len(steps) :]:
        assert source is not None
        results.append(step.new_output(results[source], is_masked))
        step.fill(results[source], results[-1], threads)
    if out is not None and out is not results[0]:
        out[...] = results[0]
        return [out]
    return [result for result, stage in zip(results, stages, strict=True) if not stage.step.gives_totals]

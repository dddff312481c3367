"""Run the steps on a Dask array. Every result has regular chunks, as Zarr needs."""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from .._arrays.dask import check_known_size
from .._types import Array
from .levels import Stage
from .step import Step

_ENOUGH_BYTES = 4 << 20
"""A result's chunks are joined until they have so many, or have the shape of the input's."""


def as_dask(x: Any) -> Any:
    x = x if isinstance(x, da.Array) else da.from_array(x, chunks="auto", name=False)
    check_known_size(x)
    return x


def _aligned(x: Any, factors: Sequence[int]) -> Any:
    """With chunks that are alike, and of whole blocks."""
    pairs = zip(x.chunksize, x.shape, factors, strict=True)
    lengths = [size if length == size else max(round(length / factor), 1) * factor for length, size, factor in pairs]
    return x.rechunk(tuple(lengths)) if x.size else x


def _joined(x: Any, most: Sequence[int]) -> Any:
    lengths = list(x.chunksize)
    while math.prod(lengths) * x.itemsize < _ENOUGH_BYTES:
        short = [at for at in range(x.ndim) if lengths[at] < x.shape[at] and 2 * lengths[at] <= most[at]]
        if not short:
            break
        lengths[min(reversed(short), key=lambda at: lengths[at] / most[at])] *= 2
    return x.rechunk(tuple(lengths))


def _downsample_chunk(x: Array, step: Step, is_masked: bool, threads: int) -> Array:
    out = step.new_output(x, is_masked or np.ma.isMaskedArray(x))
    step.fill(x, out, threads)
    return out


def _applied(x: Any, step: Step, is_masked: bool, threads: int, most: Sequence[int]) -> Any:
    shape = step.output_shape(x.shape)
    meta = step.new_output(np.empty((0,) * x.ndim), is_masked)
    if 0 in shape:
        return da.from_array(step.new_output(np.broadcast_to(0, x.shape), is_masked), chunks=-1)
    if step.trims:
        x = x[tuple(slice(size * factor) for size, factor in zip(shape, step.factors, strict=True))]
    chunks = [[-(-length // factor) for length in axis] for axis, factor in zip(x.chunks, step.factors, strict=True)]
    options = {"step": step, "is_masked": is_masked, "threads": threads}
    return _joined(x.map_blocks(_downsample_chunk, **options, chunks=tuple(map(tuple, chunks)), meta=meta), most)


def run(x: Any, stages: Sequence[Stage], threads: int | None) -> list[Any]:
    is_masked, most = np.ma.isMaskedArray(x._meta), x.chunksize
    x = _aligned(x, [stage.step for stage in stages if stage.source is None][-1].factors)
    results: list[Any] = []
    for step, source in stages:
        cells = x if source is None else _aligned(results[source], step.factors)
        results.append(_applied(cells, step, is_masked, threads or 1, most))  # Dask has a thread per core already
    return [result for result, stage in zip(results, stages, strict=True) if not stage.step.gives_totals]

"""The stages that make a pyramid.

The first levels come straight from the input, while a piece of it is in the cache. The others go on from totals,
which are exact for integers and so small that their width costs little.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._arrays.dispatch import is_lazy
from .._layer.arithmetic import plain_arithmetic
from .._layer.missing import NONE_MISSING, Missing
from .._types import DTYPES, Array, is_float
from .operation import Downsampling

MOST_LEVELS = 64
_MOST_DIRECT_CELLS = 64
_SHARED_BYTES = 16 << 20
"""A tile that several stages read should stay in the cache meanwhile."""
_ENOUGH_BYTES = 4 << 20
"""A lazy result's chunks are joined until they have this many, or have the shape of the input's."""


class Stage(NamedTuple):
    operation: Downsampling
    source: int | None
    """The earlier stage whose result this one reads, or None for the input. Stages that read the input come first."""


def _total_type(first: Downsampling) -> str:
    numbers = first.arithmetic
    if numbers.op in ("max", "min"):
        return numbers.in_type
    if is_float(numbers.in_type):
        return "float64"
    return "int64" if math.prod(first.shape) << 8 * DTYPES[numbers.in_type].itemsize < 2**63 else "int128"


@functools.lru_cache(64)
def stages_of(first: Downsampling, levels: int) -> list[Stage]:
    """Return the stages of a pyramid. Its levels are the results, in order, of the stages that give no totals."""
    numbers = first.arithmetic
    missing = numbers.missing or NONE_MISSING
    if numbers.op in ("mode", "median"):
        filled = missing._replace(nodata=None if numbers.nodata is None else numbers.fill)
        again = plain_arithmetic(numbers.op, numbers.out_type, numbers.out_type, filled)
        later = (replace(first, arithmetic=again, shape=first.level(at).output_shape) for at in range(1, levels))
        return [Stage(first, None), *(Stage(operation, at) for at, operation in enumerate(later))]
    direct = 1
    while direct < levels and math.prod(first.factors) ** direct <= _MOST_DIRECT_CELLS:
        direct += 1
    stages = [Stage(first.level(power + 1), None) for power in range(direct)]
    if direct == levels:
        return stages
    kind, op = _total_type(first), "sum" if numbers.op == "avg" else numbers.op
    to_totals = plain_arithmetic(op, numbers.in_type, kind, Missing(numbers.nodata))
    onward = plain_arithmetic(op, kind, kind)
    from_totals = plain_arithmetic(numbers.op, kind, numbers.out_type, missing._replace(nodata=None), numbers.wraps)
    totals, source = replace(stages.pop().operation, arithmetic=to_totals, gives_totals=True), None
    for _ in range(direct, levels + 1):
        finish = replace(first, arithmetic=from_totals, shape=totals.output_shape, factors=(1,) * len(first.shape))
        stages += [Stage(totals, source), Stage(finish, len(stages))]
        totals = replace(first, arithmetic=onward, shape=totals.output_shape, gives_totals=True)
        source = len(stages) - 2
    return stages


def _aligned(x: Any, factors: Sequence[int]) -> Any:
    """Give a Dask array chunks of whole blocks that are all alike, as Zarr needs those of the result to be."""
    pairs = zip(x.chunksize, x.shape, factors, strict=True)
    lengths = [size if length == size else max(round(length / factor), 1) * factor for length, size, factor in pairs]
    return x.rechunk(tuple(lengths)) if x.size else x


def _joined(x: Any, most: Sequence[int]) -> Any:
    lengths = list(x.chunksize)
    while x.size and math.prod(lengths) * x.itemsize < _ENOUGH_BYTES:
        short = [at for at in range(x.ndim) if lengths[at] < x.shape[at] and 2 * lengths[at] <= most[at]]
        if not short:
            break
        lengths[min(reversed(short), key=lambda at: lengths[at] / most[at])] *= 2
    return x.rechunk(tuple(lengths))


def _lazily(x: Any, stages: Sequence[Stage], threads: int | None) -> list[Any]:
    most = x.chunksize
    x = _aligned(x, [operation for operation, source in stages if source is None][-1].factors)
    results: list[Any] = []
    for operation, source in stages:
        cells = x if source is None else _aligned(results[source], operation.factors)
        results.append(_joined(operation.apply({"input": cells}, None, threads), most))
    return results


def _in_memory(x: Array, stages: Sequence[Stage], threads: int | None) -> list[Array]:
    direct = [operation for operation, source in stages if source is None]
    results = [one.new_output("output", x) for one in direct]
    for tile in direct[-1].tiles(x, min(_SHARED_BYTES // x.itemsize, *(one.tile_cells for one in direct))):
        for one, result in zip(direct, results, strict=True):
            one.run_tile(tile, {"input": x}, {"output": result}, threads)
    for operation, source in stages:
        if source is not None:
            results.append(operation.new_output("output", results[source]))
            operation.run({"input": results[source]}, {"output": results[-1]}, threads)
    return results


def levels_of(first: Downsampling, x: Any, levels: int, threads: int | None) -> list[Any]:
    """Return the levels of a NumPy array, or lazily those of a Dask array."""
    if not is_lazy(x):
        first.check_memory()
    stages = stages_of(first, levels)
    results = (_lazily if is_lazy(x) else _in_memory)(x, stages, threads)
    return [result for result, stage in zip(results, stages, strict=True) if not stage.operation.gives_totals]

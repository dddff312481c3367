"""The stages that make a pyramid.

The first levels come straight from the input, while a piece of it is in the cache. The others go on from totals,
which are exact for integers and so small that their width costs little. A fractional block is not made of those of
the level before, so such levels all come from the input, as do those of a weighted mode.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays.dispatch import is_lazy
from .._arrays.operation import Inputs
from .._layer.arithmetic import plain_arithmetic
from .._layer.missing import NONE_MISSING, Missing
from .._types import DTYPES, Array, Tensors, is_float
from .operation import Downsampling
from .params import Factors, are_whole, as_factor

MOST_LEVELS = 64
_MOST_DIRECT_CELLS = 64
_MOST_FACTOR = 2**63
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
    if is_float(numbers.in_type) or first.has_weights:
        return "float64"
    return "int64" if math.prod(first.shape) << 8 * DTYPES[numbers.in_type].itemsize < 2**63 else "int128"


def cumulative(steps: Sequence[Factors]) -> list[Factors]:
    """Return the factors from the input to each level, given those from each level to the next."""

    def times(before: Factors, step: Factors) -> Factors:
        return tuple(as_factor(min(one * other, _MOST_FACTOR)) for one, other in zip(before, step, strict=True))

    return list(itertools.accumulate(steps, times))


class _Onward(Downsampling):
    """It adds up totals that have weights."""

    @property
    def _keeps_weights(self) -> bool:
        return True

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        super().run(inputs, outputs, threads)
        super().run({"input": inputs["input"]["weight"]}, {"output": outputs["output"]["weight"]}, threads)


class _WeightedMeans(Downsampling):
    """It divides totals by their weights, and then finishes them as it would sums."""

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        totals = inputs["input"].copy()
        np.divide(totals["value"], totals["weight"], out=totals["value"], where=totals["count"] > 0)
        super().run({"input": totals}, outputs, threads)


def _each_from_the_last(first: Downsampling, steps: Sequence[Factors]) -> list[Stage]:
    numbers = first.arithmetic
    filled = (numbers.missing or NONE_MISSING)._replace(nodata=None if numbers.nodata is None else numbers.fill)
    again = plain_arithmetic(numbers.op, numbers.out_type, numbers.out_type, filled)
    stages = [Stage(first, None)]
    for at, step in enumerate(steps[1:]):
        stages.append(
            Stage(replace(first, arithmetic=again, shape=stages[-1].operation.output_shape, factors=step), at)
        )
    return stages


def _through_totals(last: Downsampling, steps: Sequence[Factors], at: int) -> Iterator[Stage]:
    """Yield the stages of the level that `last` would make, and of those that follow by `steps`, numbered from `at`."""
    numbers, kind, ones = last.arithmetic, _total_type(last), (1,) * len(last.shape)
    op = "sum" if numbers.op == "avg" else numbers.op
    missing = (numbers.missing or NONE_MISSING)._replace(nodata=None)
    from_totals = plain_arithmetic(
        op if last.has_weights else numbers.op, kind, numbers.out_type, missing, numbers.wraps
    )
    finishing = _WeightedMeans if last.has_weights and numbers.op == "avg" else Downsampling
    onward = _Onward if last.has_weights else Downsampling
    to_totals = plain_arithmetic(op, numbers.in_type, kind, Missing(numbers.nodata))
    totals, source = replace(last, arithmetic=to_totals, gives_totals=True), None
    for step in (*steps, ones):
        shape = totals.output_shape
        yield Stage(totals, source)
        yield Stage(finishing(from_totals, shape, ones, False, last.is_masked, marks_missing=last.marks_missing), at)
        totals = onward(plain_arithmetic(op, kind, kind), shape, step, last.trims, gives_totals=True)
        source, at = at, at + 2


@functools.lru_cache(64)
def stages_of(first: Downsampling, steps: tuple[Factors, ...]) -> list[Stage]:
    """Return the stages of a pyramid. Its levels are the results, in order, of the stages that give no totals.

    `steps` has the factors from each level to the next, beginning with those of `first`.
    """
    is_ranked = first.arithmetic.op in ("mode", "median")
    if is_ranked and not first.has_weights:
        return _each_from_the_last(first, steps)
    stages = [Stage(first.by(factors), None) for factors in cumulative(steps)]
    direct = 1 + sum(math.prod(factors) <= _MOST_DIRECT_CELLS for factors in cumulative(steps))
    if direct >= len(steps) or is_ranked or not all(map(are_whole, steps)):
        return stages
    return [*stages[: direct - 1], *_through_totals(stages[direct - 1].operation, steps[direct:], direct - 1)]


def _aligned(x: Any, factors: Factors) -> Any:
    """Give a Dask array chunks of whole blocks that are all alike, as Zarr needs those of the result to be.

    Fractional blocks end with a cell only now and then. If that is too seldom, each chunk reads a little of the next.
    """
    lengths = []
    for length, size, factor in zip(x.chunksize, x.shape, factors, strict=True):
        unit = factor.numerator if factor.denominator == 1 or factor.numerator <= length else 1
        lengths.append(size if length == size else max(round(length / unit), 1) * unit)
    return x.rechunk(tuple(lengths)) if x.size else x


def _joined(x: Any, most: Sequence[int]) -> Any:
    lengths = list(x.chunksize)
    while x.size and math.prod(lengths) * x.itemsize < _ENOUGH_BYTES:
        short = [at for at in range(x.ndim) if lengths[at] < x.shape[at] and 2 * lengths[at] <= most[at]]
        if not short:
            break
        lengths[min(reversed(short), key=lambda at: lengths[at] / most[at])] *= 2
    return x.rechunk(tuple(lengths))


def _lazily(inputs: Inputs, stages: Sequence[Stage], threads: int | None) -> list[Any]:
    most, direct = inputs["input"].chunksize, [operation for operation, source in stages if source is None]
    inputs = {**inputs, "input": _aligned(inputs["input"], direct[-1].factors)}
    results: list[Any] = []
    for operation, source in stages:
        own = inputs if source is None else {"input": _aligned(results[source], operation.factors)}
        results.append(_joined(operation.apply(own, None, threads), most))
    return results


def _in_memory(inputs: Inputs, stages: Sequence[Stage], threads: int | None) -> list[Array]:
    x, direct = inputs["input"], [operation for operation, source in stages if source is None]
    results = [one.new_output("output", x) for one in direct]
    for tile in direct[-1].tiles(x, min(_SHARED_BYTES // x.itemsize, *(one.tile_cells for one in direct))):
        for one, result in zip(direct, results, strict=True):
            one.run_tile(tile, inputs, {"output": result}, threads)
    for operation, source in stages:
        if source is not None:
            results.append(operation.new_output("output", results[source]))
            operation.run({"input": results[source]}, {"output": results[-1]}, threads)
    return results


def levels_of(first: Downsampling, inputs: Inputs, steps: Sequence[Factors], threads: int | None) -> list[Any]:
    """Return the levels of a NumPy array, or lazily those of a Dask array."""
    if not is_lazy(inputs["input"]):
        first.check_memory()
    stages = stages_of(first, tuple(steps))
    results = (_lazily if is_lazy(inputs["input"]) else _in_memory)(inputs, stages, threads)
    return [result for result, stage in zip(results, stages, strict=True) if not stage.operation.gives_totals]

"""Plan the backward kernels for arrays of one layout. Strides are in the order of the layer's input axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._layer.arithmetic import Kind
from ..._layer.backward import Backward
from ..._layer.windows import Axis
from ..._machine import default_threads
from ..._types import DTYPES
from ..compiled import GradientJob, UnpoolingJob
from ..dispatch import instruction_set
from ..planner.bind import up_to_avx2
from ..reduction import ONE_CELL

Strides = Sequence[int]
_STEPS_PER_THREAD = 1 << 18
_FEWEST_LANES = 8


class _Loop(NamedTuple):
    size: int
    steps: tuple[int, ...]
    """Its step in each of the job's arrays."""


_NO_LOOP = _Loop(1, (0, 0, 0))


def _joined(loops: Sequence[_Loop]) -> list[_Loop]:
    """Return the same nest without its loops of one pass, and with neighbours joined where their steps line up."""
    joined: list[_Loop] = []
    for loop in (one for one in loops if one.size > 1):
        if joined and joined[-1].steps == tuple(step * loop.size for step in loop.steps):
            joined[-1] = _Loop(joined[-1].size * loop.size, loop.steps)
        else:
            joined.append(loop)
    return joined


def _rule(how: Backward) -> str:
    if how.arithmetic.kind is Kind.SUM:
        return "power" if how.arithmetic.power else "all"
    if how.ties in ("near", "equal"):
        return how.ties
    return "last_nan" if how.arithmetic.nan == "propagates" else "first"


def plan_gradient(how: Backward, axes: Sequence[Axis], strides: Sequence[Strides]) -> GradientJob:
    """Return the job. `strides` are those of the input, the output's gradient and the result."""
    loops = [_Loop(axis.size, steps) for axis, steps in zip(axes, zip(*strides, strict=True), strict=True)]
    is_pooled = [axis != Axis(axis.size, axis.size) for axis in axes]
    kept = [loop for loop, pooled in zip(loops, is_pooled, strict=True) if not pooled]
    kept = [*[_NO_LOOP] * 2, *_joined(sorted(kept, key=lambda loop: -abs(loop.steps[2])))]
    item = DTYPES[how.arithmetic.in_type].itemsize
    lane = max(kept, key=lambda loop: (loop.size >= _FEWEST_LANES and loop.steps[2] == item, loop.size))
    kept.remove(lane)
    nest = [(Axis(loop.size, loop.size), loop.steps) for loop in kept if loop.size > 1]
    outer, *nest = nest or [(ONE_CELL, _NO_LOOP.steps)]
    nest += [(axis, loop.steps) for axis, loop, pooled in zip(axes, loops, is_pooled, strict=True) if pooled]
    nest = [outer, (Axis(lane.size, lane.size), lane.steps), *[(ONE_CELL, _NO_LOOP.steps)] * (3 - len(nest)), *nest]
    # Without dilation, a tap in the padding reads a cell that the window has anyway, if it has any.
    replicates = how.arithmetic.replicates_border and any(axis.dilation > 1 or axis.has_empty_window() for axis in axes)
    isa = up_to_avx2(instruction_set())
    job = GradientJob(isa, _rule(how), how, [axis for axis, _ in nest], [steps for _, steps in nest], replicates)
    steps = math.prod(axis.size for axis in axes) + math.prod(axis.outputs * axis.most_taps for axis in axes)
    job.set_threads(steps // _STEPS_PER_THREAD, default_threads)
    return job


def plan_unpooling(
    axes: Sequence[Axis],
    numbered: Sequence[int],
    strides: Sequence[Strides],
    item_bytes: int,
    index_bytes: int,
    zero: int,
) -> UnpoolingJob:
    """Return the job. `numbered` lists the axes that an index counts along, from the slowest.

    `strides` are those of the values, the indices and the result. `zero` fills the cells that no index names.
    """
    values, indices, result = strides
    counted = [_Loop(axes[at].outputs, (values[at], indices[at], 0)) for at in numbered]
    digits = _joined([_Loop(axes[at].size, (result[at],)) for at in numbered]) or [_Loop(1, (item_bytes,))]
    others = [
        _Loop(axis.size, (values[at], indices[at], result[at])) for at, axis in enumerate(axes) if at not in numbered
    ]
    outer = _joined([loop for loop in others if abs(loop.steps[2]) > abs(digits[-1].steps[0])])
    within = _joined([loop for loop in others if abs(loop.steps[2]) <= abs(digits[-1].steps[0])])
    inner = _joined([*counted, *within])
    nest = [*[_NO_LOOP] * (5 - len(outer) - len(inner or [0])), *outer, *(inner or [_NO_LOOP])]
    part = _joined([*digits, *(_Loop(loop.size, loop.steps[2:]) for loop in within)])
    clears = not zero and len(digits) == 1 and [loop.steps for loop in part] == [(item_bytes,)] and digits[0].size > 1
    limit = math.prod(axes[at].size for at in numbered)
    places = [(digit.size, digit.steps[0]) for digit in reversed(digits)]
    job = UnpoolingJob(item_bytes, index_bytes, nest, 5 - len(inner or [0]), places, limit, clears, zero)
    job.set_threads(math.prod(axis.size for axis in axes) // _STEPS_PER_THREAD, default_threads)
    return job

"""Plan a reduction for the weighing kernels, in which cells count by their weights and by their covered share."""

import math

from ..._layer.arithmetic import Arithmetic
from ..._layer.windows import Axis
from ..._machine import default_threads
from ..._types import DTYPES, is_float
from ..compiled import InstructionSet, Weighing
from ..gathering import TAPS_PER_THREAD, limits_of
from ..reduction import Layouts, Reduction, Shares


def _in_units(axis: Axis) -> Axis:
    return axis if axis.adaptive else axis._replace(adaptive=True, whole=axis.ksize, parts=1)


def _sum_type(numbers: Arithmetic, shares: Shares) -> str:
    """Return int128 for a mean of integers that float64 could round to the wrong side of a half."""
    if numbers.op != "avg" or shares.has_weights or is_float(numbers.in_type) or is_float(numbers.out_type):
        return "float64"
    is_long = shares.block_units << 8 * DTYPES[numbers.in_type].itemsize >= 2**52
    return "int128" if is_long and shares.block_units < 2**62 else "float64"


def plan(reduction: Reduction, shares: Shares, isa: InstructionSet, layouts: Layouts) -> Weighing:
    axes, strides, lane = [_in_units(axis) for axis in reduction.axes], layouts[0][0], shares.last_axis
    nearest = sorted(range(len(axes)), key=lambda at: (axes[at].size == 1, abs(strides[at])))
    kept = [at for at in nearest[: nearest.index(lane)] if axes[at].whole == 1 < axes[at].size]
    taps = math.prod(axis.outputs * axis.most_taps for axis in axes)
    job = Weighing(isa, taps // TAPS_PER_THREAD, default_threads)
    numbers = reduction.arithmetic
    job.set_rule(numbers, layouts, _sum_type(numbers, shares), "by_columns", *limits_of(numbers))
    job.set_axes(axes, layouts, (lane, -1, kept[0] if kept else -1, False, nearest))
    return job

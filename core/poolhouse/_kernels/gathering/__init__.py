"""Any windows over any number of axes, where cells may be missing or must be ranked."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._frameworks.dialect import NanRule
from ..._layer.missing import Detour, detour_around
from ..._layer.windows import Axis
from ..._machine import default_threads
from ..._types import RANGES, Array, is_float
from ..compiled import run_gathering
from ..planner.bind import instruction_set

_TAPS_PER_THREAD = 1 << 17
_FEWEST_LANES = 8
_MOST_PACKED_BYTES = 32
_Memory = tuple[tuple[int, ...], int]
"""An array's strides, and the bytes of a cell."""


class Rule(NamedTuple):
    """How the cells of a window become one value. See gathering.h."""

    op: str
    in_type: str
    out_type: str
    nodata: float | None = None
    fill: float = 0
    min_valid: int = 1
    formula: str = "even"
    nan: NanRule = "propagates"
    divisor: int = 0
    counts_padding: bool = False
    wraps: bool = False
    clamp: tuple[Any, Any] | None = None
    reserves_fill: bool = False
    """The fill is the output's nodata, so no window with enough valid cells may give it."""
    acc_type: str | None = None
    """The float type of a sum. Without one, integers are added exactly, and floats in float64."""
    by_columns: bool = False

    @property
    def bounds(self) -> tuple[Any, Any]:
        kind = self.out_type if self.op in ("sum", "avg") else self.in_type
        return self.clamp or ((-math.inf, math.inf) if is_float(kind) else RANGES.get(kind, (0, 0)))

    @property
    def detour(self) -> Detour | None:
        return detour_around(self.fill, self.out_type, self.clamp) if self.reserves_fill else None


def _arrangement(axes: Sequence[Axis], inputs: Sequence[_Memory]) -> tuple[int, int, int, list[int]]:
    """The lane, row and packed axes of gathering.h; and all of them, from the one whose cells lie closest."""
    strides, itemsize = inputs[0]
    nearest = sorted(range(len(axes)), key=lambda at: abs(strides[at]))
    first, rest, size = nearest[0], nearest[1:], axes[nearest[0]].size
    is_packed = all(steps[first] == cell for steps, cell in inputs)
    is_few = axes[first] == Axis(size, size) and size * itemsize <= _MOST_PACKED_BYTES
    packed, choices = (first, rest) if rest and is_packed and is_few else (-1, nearest)
    lane = max(choices, key=lambda at: 0 if axes[at].adaptive else min(axes[at].outputs, _FEWEST_LANES))
    return lane, next((at for at in choices if at != lane and axes[at].outputs > 1), -1), packed, nearest


@functools.lru_cache(256)
def _course(axes: tuple[Axis, ...], *inputs: _Memory) -> tuple[tuple[slice | int, ...], list[Axis], Any, int]:
    """An index that drops the axes of one cell; those that are left; their arrangement; and the threads of any use."""
    kept = [at for at, axis in enumerate(axes) if axis != Axis(1, 1)] or [0]
    index, left = tuple(slice(None) if at in kept else 0 for at in range(len(axes))), [axes[at] for at in kept]
    arrangement = _arrangement(left, [(tuple(strides[at] for at in kept), cell) for strides, cell in inputs])
    return index, left, arrangement, math.prod(axis.outputs * axis.most_taps for axis in left) // _TAPS_PER_THREAD


def gather(rule: Rule, axes: Sequence[Axis], arrays: Sequence[Array | None], threads: int | None) -> None:
    """`arrays` are the input, its mask or counts, the output, and its mask or counts: native, apart and not empty."""
    inputs = [(array.strides, array.itemsize) for array in arrays[:2] if array is not None]
    index, axes, arrangement, useful = _course(tuple(axes), *inputs)
    views = [None if array is None else array[index] for array in arrays]
    run_gathering(instruction_set(), rule, axes, arrangement, views, min(useful, threads or default_threads()))

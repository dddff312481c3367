"""Methods that split a reduction into simpler ones.

Each is a generator. It yields a reduction with its arrays, and is resumed once that has been run.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._checkpoint import checkpoint
from .._frameworks.dialect import UNSCALED, Roundings
from .._frameworks.rounding import Exact
from .._layer.arithmetic import ACTIVATIONS, Arithmetic, Kind, full_range, plain_arithmetic
from .._layer.missing import Missing
from .._layer.windows import Axis
from .._types import DTYPES, Array, is_float
from .reduction import Arrays, Reduction

Pass = tuple[Reduction, Arrays]
Passes = Callable[[Reduction, Arrays], Iterator[Pass]]

NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")
PASSED_BYTES = 4 << 20
"""The most input to give a reduction that allows passes, unless a single block is larger."""
_TAPS_BY_COLUMNS = range(17, PASSED_BYTES // 8 + 1)
"""A smaller block is quicker in one pass, and a larger one would need too much memory between two."""
TAPS_ADDED_APART = range(128, 2**15)
"""The gathering kernels average a smaller block quickly, and the sum of a larger one may not fit in int32."""
_CHECKED_AT_ONCE = 1 << 15
"""So many results stay in a cache while they are compared with nodata."""


def _skips_for_an_extreme(numbers: Arithmetic) -> bool:
    needs_one_cell = numbers.missing is not None and numbers.missing.min_valid == 1
    return numbers.op in ("max", "min") and numbers.nodata is not None and needs_one_cell


def _skips_for_a_narrow_mean(numbers: Arithmetic) -> bool:
    is_narrow = numbers.in_type in NARROW_INTEGERS and numbers.out_type == numbers.in_type
    return numbers.op == "avg" and numbers.nodata is not None and is_narrow


def gains_from_passes(numbers: Arithmetic, taps: int) -> bool:
    """Return whether passes should be allowed for blocks of so many cells, some of which may be cut short."""
    if _skips_for_an_extreme(numbers):
        return taps in _TAPS_BY_COLUMNS
    return _skips_for_a_narrow_mean(numbers) and taps >= TAPS_ADDED_APART.start


def can_go_down_then_across(reduction: Reduction) -> bool:
    sides = [axis.ksize for axis in reduction.axes if axis.ksize > 1]
    is_large = len(sides) > 1 and math.prod(sides) in _TAPS_BY_COLUMNS
    return reduction.allows_passes and is_large and _skips_for_an_extreme(reduction.arithmetic)


def can_add_then_average(reduction: Reduction) -> bool:
    is_large = math.prod(axis.ksize for axis in reduction.axes) in TAPS_ADDED_APART
    return reduction.allows_passes and is_large and _skips_for_a_narrow_mean(reduction.arithmetic)


def copy_then_reduce(reduction: Reduction, arrays: Arrays) -> Iterator[Pass]:
    """Reduce a copy of the input, as the pooling kernels cannot follow negative strides."""
    yield reduction, arrays._replace(x=arrays.x.copy())


def down_then_across(reduction: Reduction, arrays: Arrays) -> Iterator[Pass]:
    """Find the extreme of each column's valid cells, and then that of the columns. Columns are quick to read."""
    numbers, axes, x = reduction.arithmetic, reduction.axes, arrays.x
    nearest = min((at for at, axis in enumerate(axes) if axis.ksize > 1), key=lambda at: abs(x.strides[at]))
    down = tuple(Axis(axis.size, axis.size) if at == nearest else axis for at, axis in enumerate(axes))
    across = tuple(axis if at == nearest else Axis(axis.outputs, axis.outputs) for at, axis in enumerate(axes))
    columns = np.empty_like(x, shape=[axis.outputs for axis in down])
    first = plain_arithmetic(numbers.op, numbers.in_type, numbers.in_type, Missing(numbers.nodata, numbers.nodata or 0))
    yield reduction._replace(arithmetic=first, axes=down), Arrays(x, None, columns)
    yield reduction._replace(axes=across), arrays._replace(x=columns)


def add_then_average(reduction: Reduction, arrays: Arrays) -> Iterator[Pass]:
    """Add every cell, count the missing ones and take them off again, and then divide by the number that are left.

    The pooling kernels add large blocks several times as quickly as the gathering kernels can skip cells in them.
    """
    numbers, axes, x = reduction.arithmetic, reduction.axes, arrays.x
    assert numbers.missing
    nodata = int(numbers.nodata or 0)
    totals, skipped = np.empty_like(arrays.out, np.int32), np.empty_like(arrays.out, np.int32)
    yield Reduction(plain_arithmetic("sum", numbers.in_type, "int32"), axes), Arrays(x, None, totals)
    is_missing = np.equal(x, nodata).view(np.uint8)
    yield Reduction(plain_arithmetic("sum", "uint8", "int32"), axes), Arrays(is_missing, None, skipped)
    sides = (np.minimum(axis.ksize, axis.size - axis.ksize * np.arange(axis.outputs)) for axis in axes)
    counts = np.subtract(functools.reduce(np.multiply.outer, sides), skipped, out=np.empty_like(totals, np.int64))
    totals -= nodata * skipped
    mean = plain_arithmetic("avg", "int32", numbers.out_type, numbers.missing._replace(nodata=None))
    yield Reduction(mean, tuple(map(Axis, totals.shape, totals.shape))), Arrays(totals, counts, arrays.out)


@functools.lru_cache(64)
def _halves(numbers: Arithmetic) -> tuple[Arithmetic, Arithmetic]:
    """Split an arithmetic into one that adds or chooses in the input's type, and one that does all the rest."""
    kind, missing = numbers.in_type, numbers.missing and numbers.missing._replace(fill=0, reserves_fill=False)
    roundings = None if is_float(kind) else Roundings(Exact())
    first = replace(numbers, out_type=kind, in_quant=None, out_quant=None, roundings=roundings, missing=missing)
    first = replace(first, activation=ACTIVATIONS["NONE"], integer_result=not is_float(kind), clamp=full_range(kind))
    rest = replace(numbers, op="max", kind=Kind.EXTREME, divides=False, fixed_divisor=None, nan="propagates")
    return first, replace(rest, missing=None, always_gathers=False)


def gather_then_finish(reduction: Reduction, arrays: Arrays) -> Iterator[Pass]:
    """Reduce the windows in the input's type, and then let the pooling kernels requantize, clamp and cast the values.

    In the second pass each value is a window of its own, whose maximum gets all that the layer does to a result.
    """
    numbers, out, letters = reduction.arithmetic, arrays.out, reduction.output_letters
    values, lacking = np.zeros(out.shape, DTYPES[numbers.in_type]), np.zeros(out.shape, bool)
    first, rest = _halves(numbers)
    yield reduction._replace(arithmetic=first), Arrays(arrays.x, None, values, lacking)
    cells = tuple(map(Axis, out.shape, out.shape))
    yield Reduction(rest, cells, letters, letters), Arrays(values, None, out)
    if numbers.missing:
        _move_off_fill(numbers, values, out)
        out[lacking] = numbers.fill


def _move_off_fill(numbers: Arithmetic, values: Array, out: Array) -> None:
    """Move the results that would read as nodata. Each goes to the side on which its unfinished value lay."""
    if detour := numbers.detour:
        in_scale, in_zero = numbers.in_quant or UNSCALED
        out_scale, out_zero = UNSCALED if is_float(numbers.out_type) else numbers.out_quant or UNSCALED
        level = (numbers.fill - out_zero) * out_scale / in_scale + in_zero  # the value that the fill stands for
        access: Any = [["readwrite"], ["readonly"]]
        with np.nditer([out, values], ["external_loop", "buffered"], access, buffersize=_CHECKED_AT_ONCE) as pieces:
            for results, before in pieces:
                checkpoint()
                detour.move(results, before, level)

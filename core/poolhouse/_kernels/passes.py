"""Methods that split a reduction into simpler ones.

Each is a generator. It yields a reduction with its arrays, and is resumed once that has been run.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._checkpoint import checkpoint
from .._frameworks.dialect import UNSCALED, Roundings
from .._frameworks.rounding import Exact
from .._layer.arithmetic import ACTIVATIONS, Arithmetic, Kind, full_range
from .._layer.windows import Axis
from .._types import DTYPES, Array, is_float
from .reduction import Arrays, Reduction

Pass = tuple[Reduction, Arrays]
Passes = Callable[[Reduction, Arrays], Iterator[Pass]]

_CHECKED_AT_ONCE = 1 << 15
"""So many results stay in a cache while they are compared with nodata."""


def copy_then_reduce(reduction: Reduction, arrays: Arrays) -> Iterator[Pass]:
    """Reduce a copy of the input, as the pooling kernels cannot follow negative strides."""
    yield reduction, arrays._replace(x=arrays.x.copy())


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

"""What a layer means when its gradient is taken."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._errors import refusal
from .._frameworks.dialect import TieRule
from .._types import is_float, rounded_to
from .arithmetic import Arithmetic, Kind
from .geometry import windowing
from .layer import Layer, resolve
from .params import Params

NEAR = 1e-5
"""With the tie rule `near`, a cell gets the gradient if it is less than this from the extreme."""
_WIDEST_EXTREME = 2**32
"""The kernels tell the cells of a window apart by a 32-bit number."""
_QUANTIZING = ("input_scale", "input_zero_point", "input_range", "output_scale", "output_zero_point", "output_range")


@dataclass(frozen=True)
class Backward:
    """How each window hands its gradient to its cells."""

    arithmetic: Arithmetic
    """That of the layer. Its NaN rule is the one that the layer has with indices."""
    ties: TieRule
    """It matters only for a max or a min."""

    @property
    def tolerance(self) -> float:
        return rounded_to(NEAR, self.arithmetic.in_type)


def check_gradient(params: Params) -> None:
    """Refuse the parameters that have no gradient, whatever the input."""
    if params.op in ("mode", "median"):
        raise refusal("op", "one of max, min, avg, sum, lp for a gradient", params.op)
    for name in (*_QUANTIZING, "nodata"):
        value = getattr(params, name)
        if value is not None and not (name.endswith("zero_point") and value == 0):
            raise refusal(name, "unset for a gradient, which takes plain floats with no cell missing", value)
    for name in ("activation", "output_min", "output_max"):
        if (value := getattr(params, name)) not in (None, "NONE"):
            raise refusal(name, "unset for a gradient (put 0 in output_gradient wherever the clamp applied)", value)


def backward_of(params: Params, shape: Sequence[int], in_type: str) -> tuple[Layer, Backward]:
    """Return the forward layer, and how it is run backwards."""
    if not is_float(in_type):
        raise refusal("input", "of a float type for a gradient, such as float32", in_type)
    if params.output_dtype not in (None, in_type):
        raise refusal("output_dtype", f"unset or the input's ({in_type}) for a gradient", params.output_dtype)
    layer, dialect = resolve(params, shape, in_type), params.runtime.dialect
    output_size = windowing(params, dialect, len(shape)).output_size
    spanned = math.prod(min(axis.span, axis.size) for axis in layer.axes.values())
    if layer.arithmetic.kind is Kind.EXTREME and spanned > _WIDEST_EXTREME:
        name = "output_size" if output_size else "ksize"
        raise refusal(name, "such that a window spans at most 2**32 cells, for a gradient", getattr(params, name))
    ties = dialect.ties(len(layer.windows.ksize), output_size) if dialect.ties else "first"
    return layer, Backward(replace(layer.arithmetic, nan=dialect.nan_with_indices), ties)

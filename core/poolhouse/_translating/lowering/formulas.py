"""The constants of the formulas in _kernels/formulas.h, for a window whose divisor has the given sides."""

import math

from ..._frameworks.rounding import Rounding
from ..._types import float32

IN_FLOAT32 = ("scale", "fused", "per_axis", "affine", "quotient")


def factor_of(rounding: Rounding, sides: list[int]) -> float:
    divisor = float32(math.prod(sides))
    if rounding.formula == "affine":
        return float32(float32(1 / divisor) * rounding.above)
    if rounding.formula != "per_axis":
        return float32(rounding.above / float32(rounding.below * divisor))
    factor = 1.0
    for side in sides:
        factor = float32(factor / float32(side))
    return factor


def offset_of(rounding: Rounding, sides: list[int]) -> float:
    if rounding.formula != "affine":
        return rounding.pre
    stored_zeros = float32(rounding.below * float32(math.prod(sides)))
    return float32(rounding.pre - float32(stored_zeros * factor_of(rounding, sides)))


def fixed_point(rounding: Rounding, sides: list[int]) -> tuple[float, float]:
    """The two factors of `requantize`. It rounds half up after the first, and half away from zero after the second."""
    multiplier, left, right = rounding.fixed_point(math.prod(sides))
    return math.ldexp(multiplier, left - 31), math.ldexp(1, -right)

"""How an exact sum becomes an integer, and how `explain` tells the formulas that frameworks have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from .._types import float32

Step = tuple[str, str, Any]
"""One line of an explanation: a name, what was done, and the value after it."""


@dataclass(frozen=True)
class Rounding:
    """How an exact sum S of (stored - zero point) becomes an integer.

    The formula gets t = S + per_divisor * D, and `post` is added to its result.
    """

    formula: str
    """Its name in _kernels/formulas.h, which computes it, and in NARRATIONS."""
    per_divisor: int = 0
    above: float = 1.0
    below: float = 1.0
    pre: int = 0
    post: int = 0

    def fixed_point(self, divisor: int) -> tuple[int, int, int]:
        """For `requantize`: above / below / divisor is about the multiplier times 2 ** (left - right - 31)."""
        fraction, exponent = math.frexp(self.above / self.below)
        multiplier = half_away(Fraction(fraction) * 2**31)
        if multiplier == 2**31:
            multiplier, exponent = 2**30, exponent + 1
        if exponent < -31:
            multiplier = exponent = 0
        extra = min(divisor.bit_length() - 1, 32, 31 + exponent)
        return (multiplier << extra) // divisor, max(exponent - extra, 0), max(extra - exponent, 0)

    def narrate(self, t: int, divisor: int, sides: list[int]) -> list[Step]:
        """The formula's steps for a window with these sides. The last one's value is the integer."""
        return NARRATIONS[self.formula](self, t, divisor, sides)


def whole(value: float) -> int:
    return int(np.clip(np.nan_to_num(value), -1e30, 1e30))


def half_away(exact: Fraction) -> int:
    return math.floor(abs(exact) + Fraction(1, 2)) * (1 if exact >= 0 else -1)


def _exactly(t: int, divisor: int, way: str, rounded: Callable[[Fraction], int]) -> list[Step]:
    return [("divide", f"{t} / {divisor}", t / divisor), ("round", way, rounded(Fraction(t, divisor)))]


def _in_float32(detail: str, y: float) -> list[Step]:
    return [("scale", f"{detail}, in float32", float32(y)), ("round", "half to even", whole(np.rint(float32(y))))]


def _multiplied(t: int, factor: float, origin: str, pre: int, fused: bool = False) -> list[Step]:
    product = float(np.float32(t)) * factor
    added = f" + {pre}{', fused' * fused}" if pre else ""
    return _in_float32(f"{t} * ({origin}){added}", (product if fused else float32(product)) + pre)


def _scale(rounding: Rounding, t: int, divisor: int, sides: list[int]) -> list[Step]:
    factor = float32(rounding.above / float32(rounding.below * float32(divisor)))
    origin = f"{rounding.above:.9g} / ({rounding.below:.9g} * {divisor})"
    return _multiplied(t, factor, origin, rounding.pre, fused=rounding.formula == "fused")


def _per_axis(rounding: Rounding, t: int, divisor: int, sides: list[int]) -> list[Step]:
    factor = 1.0
    for side in sides:
        factor = float32(factor / float32(side))
    return _multiplied(t, factor, " / ".join(map(str, [1, *sides])), rounding.pre)


NARRATIONS: dict[str, Callable[[Rounding, int, int, list[int]], list[Step]]] = {
    "exact": lambda _, t, divisor, sides: [],
    "away": lambda _, t, divisor, sides: _exactly(t, divisor, "half away from zero", half_away),
    "even": lambda _, t, divisor, sides: _exactly(t, divisor, "half to even", round),
    "truncate": lambda _, t, divisor, sides: _exactly(t, divisor, "toward zero", math.trunc),
    "quotient": lambda _, t, divisor, sides: _in_float32(f"{t} / {divisor}", float(np.float32(t)) / float32(divisor)),
    "scale": _scale,
    "fused": _scale,
    "per_axis": _per_axis,
}
"""By formula. A framework with a formula of its own adds the entry from its own module."""

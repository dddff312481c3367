"""The rounding formulas that only TFLite has. Both belong to its MEAN operator."""

import math
from collections.abc import Hashable
from fractions import Fraction

from ..._types import float32
from ..actions import Action, Binary, Cast, Unary
from ..rounding import RECOVERABLE, FormulaStep, Rounding, Scaled, half_away


class Requantized(Rounding):
    """It multiplies t by a 31-bit integer, and then shifts twice. The first shift rounds half up, the second away."""

    formula = "requantize"
    largest_sums = RECOVERABLE | {"float64": 2**22}  # so that the product with 31 bits fits the 53 of a float64

    def _fixed_point(self, divisor: int) -> tuple[int, int, int]:
        """Return a multiplier and two shifts: above / below / D is about multiplier * 2 ** (left - right - 31)."""
        fraction, exponent = math.frexp(self.above / self.below)
        multiplier = half_away(Fraction(fraction) * 2**31)
        if multiplier == 2**31:
            multiplier, exponent = 2**30, exponent + 1
        if exponent < -31:
            multiplier = exponent = 0
        extra = min(divisor.bit_length() - 1, 32, 31 + exponent)
        return (multiplier << extra) // divisor, max(exponent - extra, 0), max(extra - exponent, 0)

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        divisor = math.prod(sides)
        multiplier, left, right = self._fixed_point(divisor)
        high = ((t << left) * multiplier + 2**30) >> 31
        origin = f"{multiplier} * 2^{left - right - 31} stands for {self.above:.9g} / ({self.below:.9g} * {divisor})"
        return [
            ("scale", f"{t} * {multiplier} / 2^{31 - left}, half up; {origin}", high),
            ("round", f"{high} / 2^{right}, half away from zero", half_away(Fraction(high, 2**right))),
        ]

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        """The second factor is a little too large, which moves a half away from zero."""
        multiplier, left, right = self._fixed_point(math.prod(sides))
        half_up = Binary("multiply", math.ldexp(multiplier, left - 31)), Binary("add", 0.5), Unary("floor")
        return [Cast("float64"), *half_up, Binary("multiply", math.ldexp(1 + 2.0**-50, -right)), Unary("round")]


class Affine(Scaled):
    """It is XNNPACK's. The offset holds both zero points: `below` is the input's, and `pre` is the output's."""

    formula = "affine"

    def factor(self, sides: list[int]) -> float:
        return float32(float32(1 / float32(math.prod(sides))) * self.above)

    def offset(self, sides: list[int]) -> float:
        stored_zeros = float32(self.below * float32(math.prod(sides)))
        return float32(self.pre - float32(stored_zeros * self.factor(sides)))

    def expression(self, t: int, sides: list[int]) -> str:
        divisor = math.prod(sides)
        return f"{t} * m + ({self.pre} - {self.below} * {divisor} * m), m = 1 / {divisor} * {self.above:.9g}"

    def tie_rule(self, are_halves_exact: bool) -> Hashable:
        """Ties are compared only where the two zero points are equal, and there they cancel in the offset."""
        return ("even", self.per_divisor % 2) if are_halves_exact else self

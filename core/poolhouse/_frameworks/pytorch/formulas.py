"""The rounding formulas that only PyTorch has."""

import math

from ..._types import float32
from ..actions import Action, Cast
from ..rounding import HELD, FormulaStep, HalfEven, Rounding, Scaled, float32_steps


class Quotient(HalfEven):
    """It divides t by D in float32, and rounds that half to even."""

    formula = "quotient"
    largest_sums = HELD

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        divisor = math.prod(sides)
        return float32_steps(f"{t} / {divisor}", float32(t) / float32(divisor))

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        return [Cast("float32"), *super().written_out(sides, "float32")]


class Fused(Scaled):
    """It multiplies and adds in one instruction, so the product is not rounded to float32 first."""

    formula = "fused"
    largest_sums = dict.fromkeys(HELD, 2**22)  # so that float64 can stand in for the fused instruction
    product_type = "float64"

    def expression(self, t: int, sides: list[int]) -> str:
        return super().expression(t, sides) + (", fused" if self.pre else "")

    def unfused(self) -> Rounding:
        return Scaled(**vars(self))


class PerAxis(Scaled):
    """Its factor is 1 divided by each side of the window in turn, in float32."""

    formula = "per_axis"

    def factor(self, sides: list[int]) -> float:
        factor = 1.0
        for side in sides:
            factor = float32(factor / float32(side))
        return factor

    def expression(self, t: int, sides: list[int]) -> str:
        return f"{t} * (1 / {' / '.join(map(str, sides))})"

    def without_sides(self) -> Rounding:
        return Scaled(**vars(self))

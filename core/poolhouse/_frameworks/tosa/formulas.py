"""The rounding formula that only TOSA has."""

import math

from ..rounding import FormulaStep, HalfAway


class Reciprocal(HalfAway):
    """It multiplies t by a 31-bit factor just above 1 / D. For small sums, that only moves a half away from zero."""

    formula = "reciprocal"
    coarse_from = 2**28

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        divisor = math.prod(sides)
        bits = (divisor - 1).bit_length()
        multiplier, shift = ((2**30 + 1) << bits) // divisor, 30 + bits
        detail = f"{t} * {multiplier} / 2^{shift}, where the factor is just above 1 / {divisor}"
        rounded = (t * multiplier + 2 ** (shift - 1)) >> shift
        return [("scale", detail, t * multiplier / 2**shift), ("round", "half up", rounded)]

"""The formulas by which an exact sum becomes an integer, where several frameworks share them.

A formula is one subclass of Rounding, and one entry in _kernels/formulas.h. A framework's own are in its folder.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Literal

import numpy as np

from .._types import float32, rounded_to
from .actions import Action, Binary, Cast, Unary

FormulaStep = tuple[Literal["divide", "scale", "round"], str, float]
"""One line of an explanation: a name, what was done, and the value after it."""

HELD = {"float32": 2**24, "float64": 2**53}
"""Each float type holds every integer up to this size."""
RECOVERABLE = {"float32": 2**20, "float64": 2**48}
"""A sum up to this size is found again from its average, and a factor that is a few bits off cannot misround it."""


def whole(value: float) -> int:
    """Return a float as an integer that is wide enough to be clamped afterwards. NaN gives 0."""
    return int(np.clip(np.nan_to_num(value), -1e30, 1e30))


def half_away(value: float | Fraction) -> int:
    """Return the nearest integer, and for a half, the one further from zero."""
    integral = math.trunc(value)
    return integral + math.trunc(2 * (value - integral))


def float32_steps(detail: str, y: float) -> list[FormulaStep]:
    """Return the steps that keep `y` as a float32, and round that half to even."""
    return [("scale", f"{detail}, in float32", float32(y)), ("round", "half to even", whole(np.rint(float32(y))))]


@dataclass(frozen=True)
class Rounding(ABC):
    """It turns the exact sum S of a window's (stored - zero point) into an integer.

    The formula is given t = S + per_divisor * D, and `post` is added to its result. The divisor D reaches each method
    as `sides`, whose product it is.
    """

    per_divisor: int = 0
    above: float = 1.0
    below: float = 1.0
    pre: int = 0
    post: int = 0

    formula: ClassVar[str]
    """Its name in _kernels/formulas.h, which computes it."""
    is_nearest: ClassVar[bool] = False
    """Whether it gives the nearest integer wherever the exact value is not close to a half."""
    largest_sums: ClassVar[dict[str, int]] = RECOVERABLE
    """The largest sum for which `written_out` is exact, by the float type that holds the sum."""
    coarse_from: ClassVar[float] = math.inf
    """Once stored values can add up to this, the formula has errors of its own that `written_out` does not copy."""

    @abstractmethod
    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        """Return the steps that `explain` shows. The last one's value is the integer."""

    @abstractmethod
    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        """Return float arithmetic that leads from t, held as `dtype`, to the integer.

        Only the operands may depend on `sides` and on the fields, as all outputs share one list of actions.
        """

    def tie_rule(self, are_halves_exact: bool) -> Hashable:
        """Return a value that is equal for roundings that take each half of a small average the same way.

        `are_halves_exact` says that every even divisor is a power of two, whose reciprocal a float holds exactly.
        """
        return self

    def unfused(self) -> "Rounding":
        """Return the same rounding with any fused multiply and add taken apart."""
        return self

    def without_sides(self) -> "Rounding":
        """Return the closest rounding that depends on the divisor alone, and not on its sides."""
        return self


class Exact(Rounding):
    """It gives t itself."""

    formula = "exact"
    largest_sums = HELD

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        return []

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        return []


def _division(t: int, sides: list[int]) -> tuple[FormulaStep, Fraction]:
    """Return the step that divides t, and its exact result."""
    divisor = math.prod(sides)
    return ("divide", f"{t} / {divisor}", t / divisor), Fraction(t, divisor)


def _by_larger_reciprocal(sides: list[int], dtype: str) -> Binary:
    """Return a multiplication by just over 1 / D, which moves a half or a whole number a little away from zero."""
    divisor = math.prod(sides)
    return Binary("multiply", float32((1 + 2.0**-22) / divisor) if dtype == "float32" else (1 + 2.0**-51) / divisor)


class HalfAway(Rounding):
    """It rounds t / D to the nearest integer, and a half away from zero."""

    formula = "away"
    is_nearest = True

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        step, exact = _division(t, sides)
        return [step, ("round", "half away from zero", half_away(exact))]

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        return [_by_larger_reciprocal(sides, dtype), Unary("round")]

    def tie_rule(self, are_halves_exact: bool) -> Hashable:
        return "away", self.per_divisor


class HalfEven(Rounding):
    """It rounds t / D to the nearest integer, and a half to the even one."""

    formula = "even"
    is_nearest = True

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        step, exact = _division(t, sides)
        return [step, ("round", "half to even", round(exact))]

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        return [Binary("divide", math.prod(sides)), Unary("round")]

    def tie_rule(self, are_halves_exact: bool) -> Hashable:
        """Adding an odd number before the rounding changes which neighbour is the even one."""
        return "even", self.per_divisor % 2


class TowardZero(Rounding):
    """It drops the fraction of t / D."""

    formula = "truncate"

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        step, exact = _division(t, sides)
        return [step, ("round", "toward zero", math.trunc(exact))]

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        return [_by_larger_reciprocal(sides, dtype), Unary("truncate")]


class Scaled(Rounding):
    """It computes t * factor + offset in float32, and rounds that half to even."""

    formula = "scale"
    is_nearest = True
    largest_sums = HELD
    product_type: ClassVar[str] = "float32"
    """The type to which the product is rounded before the offset is added."""

    def factor(self, sides: list[int]) -> float:
        return float32(self.above / float32(self.below * float32(math.prod(sides))))

    def offset(self, sides: list[int]) -> float:
        return self.pre

    def expression(self, t: int, sides: list[int]) -> str:
        """Return t * factor + offset as text that shows where the two constants come from."""
        added = f" + {self.pre}" if self.pre else ""
        return f"{t} * ({self.above:.9g} / ({self.below:.9g} * {math.prod(sides)})){added}"

    def narrate(self, t: int, sides: list[int]) -> list[FormulaStep]:
        product = rounded_to(float32(t) * self.factor(sides), self.product_type)
        return float32_steps(self.expression(t, sides), product + self.offset(sides))

    def written_out(self, sides: list[int], dtype: str) -> list[Action]:
        scaling = Binary("multiply", self.factor(sides)), Binary("add", self.offset(sides))
        return [Cast(self.product_type), *scaling, Cast("float32"), Unary("round")]

    def tie_rule(self, are_halves_exact: bool) -> Hashable:
        """An inexact factor can push a half either way, and so the rounding is then known to equal only itself."""
        return ("even", (self.per_divisor + self.pre) % 2) if are_halves_exact else self

"""A layer as the source's own arithmetic, step by step, for where the target's operator would give another answer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..._frameworks.actions import (
    AddTaps,
    Binary,
    Total,
    Unary,
)
from ..._frameworks.dialect import UNSCALED, Rounding, Roundings
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Kind, within
from ..._types import RANGES, float32, is_float
from .chain import NARROW_FLOATS, Chain
from .divisors import LONGEST_TABLE, Runs, constant, sides_of
from .formulas import IN_FLOAT32, factor_of, fixed_point, offset_of
from .matching import unpadded
from .ties import by_channel

_RECOVERABLE = {"float32": 2**20, "float64": 2**48}
"""A sum up to this size is found again from its average, and a factor that is a few bits off cannot misround it."""
_HELD = {"float32": 2**24, "float64": 2**53}


class WrittenOut(Chain):
    """It is exact, or else inexpressible."""

    def _compute(self) -> None:
        arithmetic = self.arithmetic
        if not self.target.floats or arithmetic.power:
            raise Inexpressible("its arithmetic cannot be written out")
        if arithmetic.roundings:
            self._from_integers(arithmetic.roundings)
        else:
            self._from_floats()
        if arithmetic.out_quant and is_float(arithmetic.out_type):
            self._scale_up(arithmetic.out_quant)
        self._cast(arithmetic.out_type)

    def _work_in(self, dtype: str) -> None:
        if dtype == "float64" and not self.target.has_float64:
            raise Inexpressible("it has no arithmetic in float64")
        self._cast(dtype)

    def _pool_extreme(self) -> None:
        if self.dtype not in self.target.floats:
            raise Inexpressible(f"it does not pool {self.dtype}")
        self._extreme()

    def _add_taps(self) -> None:
        """A sum in row-major order. The padding's zeros do not change it."""
        if self.taps > LONGEST_TABLE:
            raise Inexpressible(f"a window of over {LONGEST_TABLE} cells is not added up cell by cell")
        match = unpadded(self.axes, self._plain("avg"))
        self._lay_out(match, 0.0)
        self._add(AddTaps(match.pool.ksize, match.pool.strides, match.pool.dilations))

    def _sides(self) -> dict[int, Runs]:
        return dict(enumerate(sides_of(self.axes, self.arithmetic)))

    # A source that pools floats

    def _from_floats(self) -> None:
        arithmetic = self.arithmetic
        if self.dtype == "int64" or (arithmetic.in_quant and self.dtype == "int32"):
            raise Inexpressible(f"floats do not hold every {self.dtype}")
        if arithmetic.kind is Kind.SUM and arithmetic.integer_result and not arithmetic.row_major:
            raise Inexpressible("the order of the sum is not fixed")
        if arithmetic.in_quant:
            self._scale_up(arithmetic.in_quant)
        # One division of an exact sum gives the same float32 whether or not it goes through float64.
        is_small = max(self.taps * 2 * RANGES[arithmetic.in_type][1], arithmetic.fixed_divisor or 0) <= _HELD["float32"]
        is_wide = arithmetic.pooled_type == "float64" and not (is_small and arithmetic.out_type == "float32")
        self._work_in("float64" if is_wide else "float32")
        if arithmetic.kind is Kind.EXTREME:
            self._pool_extreme()
        else:
            self._add_taps()
            self._apply("divide", constant(self._runs(self._sides()), lambda *sides: math.prod(sides)))
        if not arithmetic.integer_result:
            self._clip(within(arithmetic.activation, arithmetic.clamp))
        if arithmetic.pooled_type in NARROW_FLOATS:
            self._cast(arithmetic.pooled_type)
        if arithmetic.integer_result:
            self._to_integers()

    def _to_integers(self) -> None:
        quant = self.arithmetic.out_quant
        if RANGES[self.stored][1] > _HELD["float32" if quant else "float64"]:
            raise Inexpressible(f"floats do not hold every {self.stored}")
        if quant:
            self._cast("float32")
            self._scale_down(quant)
            return
        self._work_in("float64" if self.dtype == "float64" or self.stored == "int32" else "float32")
        if self.arithmetic.to_integer == "nearest":
            self._add(Unary("round"))
        elif not self.target.casts_truncate:
            self._add(Unary("truncate"))
        self._saturate()

    # A source that sums integers

    def _from_integers(self, roundings: Roundings) -> None:
        arithmetic, (lowest, highest) = self.arithmetic, RANGES[self.dtype]
        zero_point = (arithmetic.in_quant or UNSCALED).zero_point
        channels = self._one_formula(by_channel(roundings, self.layer.axes["C"].size))
        formula, per_divisor = channels[0][0].formula, channels[0][0].per_divisor
        terms = self.taps if arithmetic.kind is Kind.SUM else 1
        largest = max(terms, arithmetic.fixed_divisor or 0) * max(highest - lowest, abs(zero_point - lowest))
        limits = _HELD if formula in (*IN_FLOAT32, "exact") else _RECOVERABLE
        if largest > limits["float64"] or (formula in ("requantize", "fused") and largest > 2**22):
            raise Inexpressible("floats do not hold its sums")

        self._work_in("float32" if largest <= limits["float32"] else "float64")
        self._apply("add", float(-zero_point))
        if arithmetic.kind is Kind.EXTREME:
            self._pool_extreme()
        else:
            self._exact_sum(largest)
        runs, at = self._runs(self._sides(), channels), self.letters.index("C")

        def each(value_of: Callable[[Rounding, list[int]], float]) -> Any:
            return constant(runs, lambda *cell: value_of(cell[at], [*cell[:at], *cell[at + 1 :]]))

        self._apply("add", each(lambda _, sides: per_divisor * math.prod(sides)))
        self._round(formula, each)
        if RANGES[self.stored][1] > _HELD["float32"] and (arithmetic.out_quant or self.dtype == "float64"):
            if arithmetic.out_quant and self.stored == "int64":
                raise Inexpressible("floats do not hold every int64")
            self._work_in("float64")
        self._apply("add", each(lambda rounding, _: rounding.post))
        self._saturate()

    def _one_formula(self, channels: Runs) -> Runs:
        """A fused multiply and add is taken apart where that changes nothing."""
        apart = [(replace(one, formula="scale") if one.formula == "fused" else one, n) for one, n in channels]
        if all(self.ties.settle_alike(one, other) for (one, _), (other, _) in zip(channels, apart, strict=True)):
            return apart
        if len(channels) > 1:
            raise Inexpressible("its channels round by different formulas")
        return channels

    def _exact_sum(self, largest: int) -> None:
        if all(axis.is_whole for axis in self.axes):
            self._add(Total([self.letters.index(letter) for letter in self.space]))
            return
        match = unpadded(self.axes, self._plain("avg"))
        if self.dtype not in self.target.floats or largest > _RECOVERABLE[self.dtype] or self.target.lacks(match.pool):
            self._add_taps()
            return
        self._add_pool(match, 0.0)
        self._apply("multiply", float(math.prod(match.pool.ksize)))
        self._add(Unary("round"))

    def _round(self, formula: str, each: Callable[[Callable[[Rounding, list[int]], float]], Any]) -> None:
        """`each` makes a constant, from a function of an output's rounding and the sides of its divisor."""
        match formula:
            case "exact":
                return
            case "even" | "quotient":
                self._cast("float32" if formula == "quotient" else self.dtype)
                self._apply("divide", each(lambda _, sides: math.prod(sides)))
            case "away" | "reciprocal" | "truncate":
                self._by_larger_reciprocal(formula, each)
            case "scale" | "per_axis" | "affine" | "fused":
                self._work_in("float64" if formula == "fused" else "float32")
                self._apply("multiply", each(factor_of))
                self._apply("add", each(offset_of))
                self._cast("float32")
            case "requantize":
                self._work_in("float64")
                self._apply("multiply", each(lambda rounding, sides: fixed_point(rounding, sides)[0]))
                self._add(Binary("add", 0.5))
                self._add(Unary("floor"))
                self._add(
                    Binary("multiply", each(lambda rounding, sides: fixed_point(rounding, sides)[1] * (1 + 2.0**-50)))
                )
            case _:
                raise Inexpressible(f"the rounding {formula} cannot be written out")
        if formula != "truncate":
            self._add(Unary("round"))
        elif not self.target.casts_truncate:
            self._add(Unary("truncate"))

    def _by_larger_reciprocal(self, formula: str, each: Callable[..., Any]) -> None:
        """A factor just above 1 / divisor moves a half, or a whole number, a little away from zero."""
        if self.dtype == "float32":
            self._add(Binary("multiply", each(lambda _, sides: float32((1 + 2.0**-22) / math.prod(sides)))))
        elif formula == "reciprocal" and self.taps * RANGES[self.arithmetic.in_type][1] >= 2**28:
            raise Inexpressible("the source's reciprocal is too coarse for such sums")
        else:
            self._add(Binary("multiply", each(lambda _, sides: (1 + 2.0**-51) / math.prod(sides))))

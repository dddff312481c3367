"""A layer as the source's own arithmetic, step by step, for where the target's operator would give another answer."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from ..._cached import cached_property
from ..._frameworks.actions import AddTaps, Binary, Cast, Numbers, Unary
from ..._frameworks.dialect import UNSCALED, Roundings
from ..._frameworks.rounding import HELD, RECOVERABLE, Rounding
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Kind, within
from ..._types import RANGES, is_float
from .chain import NARROW_FLOATS, Chain
from .divisors import LONGEST_TABLE, Runs, constant, sides_of
from .matching import unpadded


class WrittenOut(Chain):
    """It gives exactly the source's answer, or else raises Inexpressible."""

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
        """Add up each window in row-major order. The padding's zeros do not change the sum."""
        if self.taps > LONGEST_TABLE:
            raise Inexpressible(f"a window of over {LONGEST_TABLE} cells is not added up cell by cell")
        match = unpadded(self.axes, self._plain("avg"))
        self._lay_out(match, 0.0)
        self._add(AddTaps(match.pool.ksize, match.pool.strides, match.pool.dilations))

    @cached_property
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
        is_small = max(self.taps * 2 * RANGES[arithmetic.in_type][1], arithmetic.fixed_divisor or 0) <= HELD["float32"]
        is_wide = arithmetic.pooled_type == "float64" and not (is_small and arithmetic.out_type == "float32")
        self._work_in("float64" if is_wide else "float32")
        if arithmetic.kind is Kind.EXTREME:
            self._pool_extreme()
        else:
            if arithmetic.row_major or not is_float(arithmetic.in_type) or not self._add_total():
                self._add_taps()
            self._apply("divide", constant(self._runs(self._sides), lambda *sides: math.prod(sides)))
        if not arithmetic.integer_result:
            self._clip(within(arithmetic.activation, arithmetic.clamp))
        if arithmetic.pooled_type in NARROW_FLOATS:
            self._cast(arithmetic.pooled_type)
        if arithmetic.integer_result:
            self._to_integers()

    def _to_integers(self) -> None:
        quant = self.arithmetic.out_quant
        if RANGES[self.stored][1] > HELD["float32" if quant else "float64"]:
            raise Inexpressible(f"floats do not hold every {self.stored}")
        if quant:
            self._cast("float32")
            self._scale_down(quant)
            return
        self._work_in("float64" if self.dtype == "float64" or self.stored == "int32" else "float32")
        self._to_whole(truncates=self.arithmetic.to_integer != "nearest")
        self._saturate()

    # A source that sums integers

    def _from_integers(self, roundings: Roundings) -> None:
        arithmetic, (lowest, highest) = self.arithmetic, RANGES[self.dtype]
        zero_point = (arithmetic.in_quant or UNSCALED).zero_point
        channels = self._by_channel(roundings)
        formula: Rounding = channels[0][0]
        terms = self.taps if arithmetic.kind is Kind.SUM else 1
        largest = max(terms, arithmetic.fixed_divisor or 0) * max(highest - lowest, abs(zero_point - lowest))
        dtype = "float32" if largest <= formula.largest_sums["float32"] else "float64"
        if largest > formula.largest_sums[dtype] or self.taps * highest >= formula.coarse_from:
            raise Inexpressible("floats cannot follow its formula on such large sums")

        self._work_in(dtype)
        self._apply("add", float(-zero_point))
        if arithmetic.kind is Kind.EXTREME:
            self._pool_extreme()
        else:
            self._exact_sum(largest)
        self._apply("add", self._constant(channels, lambda rounding, sides: rounding.per_divisor * math.prod(sides)))
        self._round(channels, dtype)
        if RANGES[self.stored][1] > HELD["float32"] and (arithmetic.out_quant or self.dtype == "float64"):
            if arithmetic.out_quant and self.stored == "int64":
                raise Inexpressible("floats do not hold every int64")
            self._work_in("float64")
        self._apply("add", self._constant(channels, lambda rounding, _: rounding.post))
        self._saturate()

    def _by_channel(self, roundings: Roundings) -> Runs:
        """Return the channels' roundings, which share one formula. It is unfused if that changes no answer."""
        channels = max(self.layer.axes["C"].size, 1)
        cuts = sorted({0, min(roundings.grouped, channels), channels})
        runs = [(roundings.at(start), stop - start) for start, stop in itertools.pairwise(cuts)]
        if all(self.ties.settle_alike(one, one.unfused()) for one, _ in runs):
            runs = [(one.unfused(), count) for one, count in runs]
        if len({one.formula for one, _ in runs}) > 1:
            raise Inexpressible("its channels round by different formulas")
        return runs

    def _constant(self, channels: Runs, value_of: Callable[[Rounding, list[int]], Any]) -> Any:
        """Return a constant that has, for each output, a value of its rounding and of the sides of its divisor."""
        runs, at = self._runs(self._sides, channels), self.letters.index("C")
        return constant(runs, lambda *cell: value_of(cell[at], [*cell[:at], *cell[at + 1 :]]))

    def _exact_sum(self, largest: int) -> None:
        """Sum each window exactly. Where it can, it takes the target's average and multiplies the divisor back."""
        if self._add_total():
            return
        match = unpadded(self.axes, self._plain("avg"))
        is_recoverable = self.dtype in self.target.floats and largest <= RECOVERABLE[self.dtype]
        if not is_recoverable or self.target.lacks(match.pool) or not self._allows(match.pool):
            self._add_taps()
            return
        self._add_pool(match, 0.0)
        self._apply("multiply", float(math.prod(match.pool.ksize)))
        self._add(Unary("round"))

    def _round(self, channels: Runs, dtype: str) -> None:
        """Add the formula's own actions. Each operand becomes a constant with every output's value."""

        def operand(position: int, rounding: Rounding, sides: list[int]) -> Numbers:
            action = rounding.written_out(sides, dtype)[position]
            assert isinstance(action, Binary)
            return action.operand

        for position, action in enumerate(channels[0][0].written_out([1], dtype)):
            match action:
                case Binary(function):
                    self._apply(function, self._constant(channels, functools.partial(operand, position)))
                case Cast(wanted):
                    self._work_in(wanted)
                case Unary("truncate"):
                    self._to_whole(truncates=True)
                case _:
                    self._add(action)

"""A layer as an exact sum or extreme in int32, and integer arithmetic that leads from there to the result."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

from ..._cached import cached_property
from ..._frameworks.actions import AddTaps, Binary, Cast, Convolve, LookUp, Pool, Rescale
from ..._frameworks.dialect import UNSCALED, Quantization, Roundings
from ..._frameworks.framework import Runtime
from ..._frameworks.rounding import Exact, HalfAway, Rounding
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._types import DTYPES, RANGES, float32
from .chain import Chain, Setting, keeps_units
from .divisors import LONGEST_TABLE, Runs, constant, sides_of
from .matching import Match, unpadded
from .results import results_table
from .ties import TIES

Summing = Literal["total", "convolution", "average", "slices"]
"""How each window is added up."""

_INT32 = RANGES["int32"][1]


class InInt32(Chain):
    """A table of the source's own result for every sum is exact. A division serves where that would be too large."""

    def __init__(self, layer: Layer, runtime: Runtime, setting: Setting, summing: Summing, looks_up: bool) -> None:
        self._summing, self._looks_up = summing, looks_up
        self._given, self._wanted = layer.arithmetic.in_quant or UNSCALED, layer.arithmetic.out_quant or UNSCALED
        super().__init__(layer, runtime, setting)

    def _needs_a_plane(self) -> bool:
        return self.arithmetic.kind is Kind.EXTREME

    def _compute(self) -> None:
        arithmetic = self.arithmetic
        if DTYPES[self.dtype].itemsize > 2 or DTYPES[self.stored].itemsize > 4:
            raise Inexpressible(f"int32 does not hold the arithmetic from {self.dtype} to {self.stored}")
        zero = self._add_extreme() if arithmetic.kind is Kind.EXTREME else self._add_sum()
        if self._looks_up:
            self._look_up(zero)
        else:
            self._divide(zero)

    @property
    def _held(self) -> Quantization:
        """The input's quantization, if the target's tensors can hold it."""
        return UNSCALED if self.dtype in self.target.symmetric and self._given.zero_point else self._given

    # Each of these leaves int32, and returns the value that stands for a real 0 there.

    def _plain(self, op: str) -> Pool:
        plain = super()._plain(op)
        return replace(plain, quantization=self._held, output_quantization=self._held) if op == "max" else plain

    def _add_extreme(self) -> int:
        """A min is the max of the values in reverse order. Values are shifted into a type that the max takes."""
        dtype, (lowest, highest), maxima = self.dtype, RANGES[self.dtype], self.target.integer_maxima
        carriers = [one for one in (dtype, *maxima) if one in maxima and DTYPES[one].itemsize == DTYPES[dtype].itemsize]
        if not carriers:
            raise Inexpressible(f"its max takes only {' or '.join(maxima) or 'floats'}")
        if self.layer.windows.output_size and not self.target.adapts_integer_maxima:
            raise Inexpressible("its adaptive max takes only floats")
        sign, least = -1 if self.arithmetic.op == "min" else 1, RANGES[carriers[0]][0]
        shift = least - min(sign * lowest, sign * highest)
        if shift or sign < 0:
            self._cast("int32")
            self._apply("multiply", sign)
            self._apply("add", shift)
            self._add(Cast(carriers[0], self._held))
        self._add_pool(next(self._matches("max")), least)
        self._cast("int32")
        self._apply("multiply", sign)
        return self._given.zero_point + sign * int(shift)

    def _add_sum(self) -> int:
        lowest, highest = RANGES[self.dtype]
        if self.taps * (highest - lowest) > _INT32 // 4:
            raise Inexpressible("int32 does not hold its sums")
        if self._summing == "total":
            self._cast("int32")
            if not self._add_total():
                raise Inexpressible("its window is not the whole input")
            return self.taps * self._given.zero_point
        match, zero_point = unpadded(self.axes, self._plain("avg")), self._given.zero_point
        window, cells = (match.pool.ksize, match.pool.strides, match.pool.dilations), math.prod(match.pool.ksize)
        if self._summing == "average":
            return self._add_sum_by_average(match, cells)
        if self._summing == "convolution":
            if self.dtype not in self.target.convolves or "C" in self.open_axes or cells > LONGEST_TABLE:
                raise Inexpressible("it has no such convolution")
            self._lay_out(match, zero_point)
            self._add(Convolve(*window, channels=max(self.layer.axes["C"].size, 1)))
            return cells * zero_point
        if cells > LONGEST_TABLE:
            raise Inexpressible(f"a window of over {LONGEST_TABLE} cells is not added up cell by cell")
        zero_point = self._widen(match, centres=False)
        self._add(AddTaps(*window))
        return cells * zero_point

    def _widen(self, match: Match, centres: bool) -> int:
        """Lay the input out as int32. Its zero point is subtracted if it `centres`, or if a pad needs that."""
        zero_point = self._given.zero_point
        comes_first = self.dtype in self.target.integer_averages and self._held == self._given
        if comes_first:  # The target pads these with their zero point.
            self._lay_out(match, zero_point)
        self._cast("int32")
        if centres or (not comes_first and any(map(any, match.pads))):
            self._apply("add", -zero_point)
            zero_point = 0
        if not comes_first:
            self._lay_out(match, zero_point)
        return zero_point

    def _add_sum_by_average(self, match: Match, cells: int) -> int:
        """Multiply each cell by their number, as int16. The average of those is the sum, with nothing to round."""
        finer = Quantization(float32(self._given.scale / cells), 0)
        rescale = Rescale(self._given, finer, 1.0, "int16")
        reach = max(abs(end - self._given.zero_point) for end in RANGES[self.dtype])
        pool = replace(match.pool, quantization=finer, output_quantization=finer)
        is_able = "int16" in self.target.integer_averages and not self.target.lacks(pool)
        if not is_able or cells * reach > RANGES["int16"][1] or finer.scale < 1e-30:
            raise Inexpressible("it cannot take this sum as an average of int16")
        if self.target.rescaling_error(rescale, self.dtype) and self._allows(rescale):
            self._lay_out(match, self._given.zero_point)
            self._add(rescale)
        else:
            self._widen(match, centres=True)
            self._apply("multiply", cells)
            self._add(Cast("int16", finer))
        self._add_operator(replace(match, pool=pool))
        self._cast("int32")
        return 0

    # From there to the result

    @cached_property
    def _channels(self) -> Runs:
        """The rounding of each run of channels. None stands for pooling in floats."""
        roundings, channels = self.arithmetic.roundings, max(self.layer.axes["C"].size, 1)
        cuts = sorted({0, min(roundings.grouped if roundings else 0, channels), channels})
        return [(roundings and roundings.at(start), stop - start) for start, stop in itertools.pairwise(cuts)]

    @cached_property
    def _sides(self) -> dict[int, Runs]:
        return dict(enumerate(sides_of(self.axes, self.arithmetic)))

    def _all_sides(self) -> list[tuple[int, ...]]:
        """Return the sides of each divisor, with a 1 for the batch among them, as `_integers` has them."""
        along = [sorted({side for side, _ in runs}) for runs in self._sides.values()]
        if math.prod(map(len, along)) > LONGEST_TABLE:
            raise Inexpressible(f"the divisors would need a table of more than {LONGEST_TABLE} entries")
        return list(itertools.product([1], *along))

    def _integers(self, value_of: Callable[[Rounding | None, tuple[int, ...]], int]) -> Any:
        """Return a constant that has, for each output, a value of its rounding and of the sides of its divisor."""
        runs, at = self._runs(self._sides, self._channels), self.letters.index("C")
        return constant(runs, lambda *cell: value_of(cell[at], (*cell[:at], *cell[at + 1 :])), int)

    def _cells(self, divisor: int) -> int:
        """Return the most cells of the input that a window with this divisor reads."""
        arithmetic = self.arithmetic
        if arithmetic.kind is Kind.EXTREME:
            return 1
        return min(divisor, self.taps) if arithmetic.divides and not arithmetic.fixed_divisor else self.taps

    def _look_up(self, zero: int) -> None:
        roundings = {rounding for rounding, _ in self._channels}
        cases = itertools.product(roundings, self._all_sides())
        found = results_table(self.arithmetic, {case: self._cells(math.prod(case[1])) for case in cases})
        self._apply("add", self._integers(lambda *case: found.zeros[case] - zero))
        self._add(LookUp(found.table, self.stored))
        if not found.is_exact:
            self.reasons.append(TIES)

    def _divide(self, zero: int) -> None:
        """Compute (sum * M + offset) // Q, where M / Q is as near to the real factor as int32 allows."""
        arithmetic, (lowest, highest) = self.arithmetic, RANGES[self.arithmetic.in_type]
        (lo, hi), out_zero = arithmetic.stored_bounds(), self._wanted.zero_point
        ratio = Fraction(self._given.scale) / Fraction(self._wanted.scale)
        divisors = set(map(math.prod, self._all_sides()))
        span = (1 if arithmetic.kind is Kind.EXTREME else self.taps) * (highest - lowest)
        gain = max(self._cells(divisor) * ratio / divisor for divisor in divisors)
        least, most = (gain * (end - self._given.zero_point) for end in (lowest, highest))
        # Lifted by so many steps, a quotient is negative only where it is clipped anyway, however that is rounded.
        lift = min(out_zero - lo, -math.floor(least))
        largest_multiplier = math.floor(_INT32 / (2 * span + (abs(lift) + 2) * (max(divisors) / ratio + 1)))
        if largest_multiplier < 1 or max(-least, most) + abs(out_zero) > _INT32 // 2:
            raise Inexpressible("int32 does not hold its products")
        inverses = {divisor: (divisor / ratio).limit_denominator(largest_multiplier) for divisor in divisors}
        if not all(inverses.values()):
            raise Inexpressible("int32 does not hold its products")

        def integers(value_of: Callable[[int, int], int]) -> Any:
            return self._integers(lambda _, sides: value_of(*inverses[math.prod(sides)].as_integer_ratio()))

        self._apply("multiply", integers(lambda _, multiplier: multiplier))
        if all(inverse.numerator == 1 for inverse in inverses.values()):
            self._apply("add", integers(lambda _, multiplier: out_zero - zero * multiplier))
        else:
            self._apply("add", integers(lambda below, multiplier: below // 2 + lift * below - zero * multiplier))
            self._add(Binary("divide", integers(lambda below, _: below)))
            self._apply("add", out_zero - lift)
        miss = max(abs(divisor / ratio / inverse - 1) for divisor, inverse in inverses.items())
        can_pass = out_zero + least * (1 + miss) < lo, out_zero + most * (1 + miss) > hi
        self._clip((lo if can_pass[0] else -_INT32 - 1, hi if can_pass[1] else _INT32), RANGES["int32"])
        self._cast(self.stored)

        self.sums_exactly = arithmetic.roundings is not None
        self.extra_steps = float(miss * min(max(-least, most), max(out_zero - lo, hi - out_zero) + 1))
        if ratio != 1 or not self._division_is_exact():
            self.reasons.append(TIES)

    def _division_is_exact(self) -> bool:
        """Return whether the source, which keeps its scale, gives the nearest integers with each half rounded up."""
        arithmetic = self.arithmetic
        if arithmetic.op != "avg":
            is_exact = arithmetic.roundings is not None and isinstance(arithmetic.roundings.rest, Exact)
            return is_exact or (arithmetic.kind is Kind.EXTREME and keeps_units(arithmetic))
        if arithmetic.fixed_divisor and arithmetic.fixed_divisor < self.taps:
            return False
        lift = self._given.zero_point - RANGES[arithmetic.in_type][0]  # No sum is negative once it is lifted so.
        return self._rounds_as(Roundings(HalfAway(per_divisor=lift, post=self._wanted.zero_point - lift)))

"""How a port turns the cells that it reads into a result: where it starts, its divisor, its factor and its offset."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._types import Array, is_float
from ..leeway import Leeway, share
from ..outcome import Outcome
from .integers import ROUNDERS, Divider, as_the_dialect_divides
from .windows import TAP_AXES, WindowArrays, can_gather, extreme_of

_LARGEST_DIVISOR = 1 << 24


def can_reduce(layer: Layer) -> bool:
    """Return whether NumPy's plain sum or extreme of each window gives the layer's result."""
    arithmetic = layer.arithmetic
    is_plain = arithmetic.op in ("max", "min", "avg", "sum") and can_gather(layer)
    is_plain &= not (arithmetic.replicates_border and max(layer.windows.dilations) > 1)
    if is_float(arithmetic.out_type):
        return is_plain and not arithmetic.integer_result
    return is_plain and not is_float(arithmetic.in_type)


def real_terms(windows: WindowArrays) -> Array:
    return Outcome(windows.values, windows.layer.arithmetic.in_quant).real()


class Reducer(NamedTuple):
    """A port's arithmetic, which is right with every default.

    For an integer result, its numbers are in stored units less the zero point.
    """

    start: float | None = None
    divisors: tuple[tuple[int, int], ...] = ()
    """Each pair is a number of cells on the input, and the divisor of a window that has so many."""
    factor: Fraction = Fraction(1)
    keeps_zero_point: bool = False
    """It pools the stored values."""
    offset: int = 0
    adds_in_own_type: bool = False
    """It rounds a sum of floats to the input's type after each tap."""

    def _divisors(self, windows: WindowArrays) -> Array:
        divisors = windows.divisors.copy()
        for count, divisor in self.divisors:
            divisors[windows.counts == count] = divisor
        return divisors

    def _started(self, windows: WindowArrays, totals: Array) -> Array:
        join = {"max": np.maximum, "min": np.minimum}.get(windows.layer.arithmetic.op, np.add)
        return totals if self.start is None else np.asarray(join(totals, totals.dtype.type(self.start)))

    def integers(self, windows: WindowArrays, divider: Divider | None) -> Array:
        """Return the integer results before any clamp. Without a `divider`, they are rounded as in the runtime."""
        arithmetic, units, totals = windows.layer.arithmetic, windows.units, windows.totals
        if self.keeps_zero_point:
            totals = totals + units.in_zero * (windows.counts if arithmetic.kind is Kind.SUM else 1)
        totals = np.where(windows.on_input.any(TAP_AXES), totals, 0)
        totals = self._started(windows, totals) * self.factor.numerator
        divisors = self._divisors(windows) * self.factor.denominator
        has_no_rule = divisors.max() > (_LARGEST_DIVISOR if arithmetic.divides else 1)
        if divider or has_no_rule or (units.ratio == 1 and not arithmetic.divides):
            return (divider or ROUNDERS[1])(totals, divisors, units) + self.offset
        return as_the_dialect_divides(windows.layer, totals, divisors, windows.places["C"]) + self.offset

    def pooled(self, windows: WindowArrays, terms: Array) -> Array:
        """Return each window's result from these floats, one for each tap. The start is left out."""
        arithmetic = windows.layer.arithmetic
        op, nan, is_read = arithmetic.op, arithmetic.nan, windows.on_input
        if op in ("max", "min"):
            loser = arithmetic.finite[op == "min"]
            totals = extreme_of(arithmetic).reduce(terms, TAP_AXES, where=is_read, initial=loser)
            if nan == "kept_if_first" and self.start is None:
                firsts = terms.reshape(len(terms), -1)[np.arange(len(terms)), is_read.reshape(len(terms), -1).argmax(1)]
                totals[np.isnan(firsts)] = np.nan
        else:
            totals = terms.sum(TAP_AXES, where=is_read)
        return np.asarray(totals * float(self.factor) / self._divisors(windows))

    def _terms(self, windows: WindowArrays) -> Array:
        in_quant = windows.layer.arithmetic.in_quant
        return real_terms(windows) + (in_quant.scale * in_quant.zero_point if in_quant and self.keeps_zero_point else 0)

    def reals(self, windows: WindowArrays) -> Array:
        """Return the results in float64, before any clamp."""
        if self.adds_in_own_type:
            terms = np.where(windows.on_input, windows.values, windows.values.dtype.type(0))
            totals = np.add.accumulate(terms.reshape(len(terms), -1), 1)[:, -1]
            return np.asarray(totals.astype(np.float64) / windows.divisors)
        results = self.pooled(windows, self._terms(windows))
        if self.start is not None and windows.layer.arithmetic.kind is Kind.SUM:
            return np.asarray(results + self.start / self._divisors(windows))
        return self._started(windows, results)

    def leeway(self, windows: WindowArrays, leeway: Leeway) -> Array:
        """Return how far a port's rounding, and that of a printed input, can move each of `reals`."""
        arithmetic, sizes = windows.layer.arithmetic, np.abs(self._terms(windows))
        if arithmetic.kind is Kind.EXTREME:
            results = np.abs(self.reals(windows))
            moved = leeway.reach(results) + share(arithmetic, 2 * (self.factor != 1)) * results
        else:
            each = share(arithmetic, windows.on_input[0].size + 2)
            moved = np.abs(self.pooled(windows, each * sizes + leeway.reach(sizes)))
            moved += each * abs(self.start or 0) / self._divisors(windows)
        return np.where(np.isfinite(moved), moved, 0)

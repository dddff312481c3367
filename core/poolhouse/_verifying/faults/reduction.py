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
from .windows import TAP_AXES, Windows, can_gather

_LARGEST_DIVISOR = 1 << 24


def can_reduce(layer: Layer) -> bool:
    """Whether NumPy's plain sum or extreme of each window gives its result: of integers in integers, or in floats."""
    arithmetic = layer.arithmetic
    is_plain = arithmetic.op in ("max", "min", "avg", "sum") and can_gather(layer)
    is_plain &= not (arithmetic.replicates_border and max(layer.windows.dilations) > 1)
    if is_float(arithmetic.out_type):
        return is_plain and not arithmetic.integer_result
    return is_plain and not is_float(arithmetic.in_type) and arithmetic.in_type not in ("bool", "uint64")


def real_terms(windows: Windows) -> Array:
    return Outcome(windows.values, windows.layer.arithmetic.in_quant).real()


class Reduction(NamedTuple):
    """With every default it is right. For an integer result, numbers are in stored units less the zero point."""

    start: float | None = None
    divisors: tuple[tuple[int, int], ...] = ()
    """Pairs of how many cells a window has on the input, and its divisor."""
    factor: Fraction = Fraction(1)
    keeps_zero_point: bool = False
    """It pools the stored values."""
    offset: int = 0
    adds_in_own_type: bool = False
    """It rounds a sum of floats to the input's type after each tap."""

    def _divisors(self, windows: Windows) -> Array:
        divisors, counts = windows.divisors.copy(), windows.on_input.sum(TAP_AXES) if self.divisors else 0
        for count, divisor in self.divisors:
            divisors[counts == count] = divisor
        return divisors

    def _started(self, windows: Windows, totals: Array) -> Array:
        join = {"max": np.maximum, "min": np.minimum}.get(windows.layer.arithmetic.op, np.add)
        return totals if self.start is None else np.asarray(join(totals, totals.dtype.type(self.start)))

    def integers(self, windows: Windows, divider: Divider | None) -> Array:
        """Before any clamp. Without a `divider`, it rounds as the runtime does."""
        arithmetic, units, totals = windows.layer.arithmetic, windows.units, windows.totals
        if self.keeps_zero_point:
            totals = totals + units.in_zero * (windows.on_input.sum(TAP_AXES) if arithmetic.kind is Kind.SUM else 1)
        totals = np.where(windows.on_input.any(TAP_AXES), totals, 0)
        totals = self._started(windows, totals) * self.factor.numerator
        divisors = self._divisors(windows) * self.factor.denominator
        has_no_rule = divisors.max() > (_LARGEST_DIVISOR if arithmetic.divides else 1)
        if divider or has_no_rule or (units.ratio == 1 and not arithmetic.divides):
            return (divider or ROUNDERS[1])(totals, divisors, units) + self.offset
        return as_the_dialect_divides(windows.layer, totals, divisors, windows.places["C"]) + self.offset

    def pooled(self, windows: Windows, terms: Array) -> Array:
        """Of these floats, one for each tap, and without the start."""
        arithmetic = windows.layer.arithmetic
        op, nan, is_read = arithmetic.op, arithmetic.nan, windows.on_input
        if op in ("max", "min"):
            join = getattr(np, f"{op}imum" if nan == "propagates" else f"f{op}")
            totals = join.reduce(terms, TAP_AXES, where=is_read, initial=arithmetic.finite[op == "min"])
            if nan == "kept_if_first" and self.start is None:
                firsts = terms.reshape(len(terms), -1)[np.arange(len(terms)), is_read.reshape(len(terms), -1).argmax(1)]
                totals[np.isnan(firsts)] = np.nan
        else:
            totals = terms.sum(TAP_AXES, where=is_read)
        return np.asarray(totals * float(self.factor) / self._divisors(windows))

    def _terms(self, windows: Windows) -> Array:
        in_quant = windows.layer.arithmetic.in_quant
        return real_terms(windows) + (in_quant.scale * in_quant.zero_point if in_quant and self.keeps_zero_point else 0)

    def reals(self, windows: Windows) -> Array:
        """In float64, and before any clamp."""
        if self.adds_in_own_type:
            terms = np.where(windows.on_input, windows.values, windows.values.dtype.type(0))
            totals = np.add.accumulate(terms.reshape(len(terms), -1), 1)[:, -1]
            return np.asarray(totals.astype(np.float64) / windows.divisors)
        results = self.pooled(windows, self._terms(windows))
        if self.start is not None and windows.layer.arithmetic.kind is Kind.SUM:
            return np.asarray(results + self.start / self._divisors(windows))
        return self._started(windows, results)

    def leeway(self, windows: Windows, leeway: Leeway) -> Array:
        """How far a port's rounding, and that of a printed input, can move each of `reals`."""
        arithmetic, sizes = windows.layer.arithmetic, np.abs(self._terms(windows))
        if arithmetic.kind is Kind.EXTREME:
            results = np.abs(self.reals(windows))
            moved = leeway.reach(results) + share(arithmetic, 2 * (self.factor != 1)) * results
        else:
            each = share(arithmetic, windows.on_input[0].size + 2)
            moved = np.abs(self.pooled(windows, each * sizes + leeway.reach(sizes)))
            moved += each * abs(self.start or 0) / self._divisors(windows)
        return np.where(np.isfinite(moved), moved, 0)

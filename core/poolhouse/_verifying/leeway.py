"""The floats that a right port may give: its own order of summation, on an input that may have been printed."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._explaining.pieces import mapped
from .._layer.arithmetic import Arithmetic, Kind
from .._layer.layer import Layer
from .._types import DTYPES, Array, is_float
from .outcome import RELATIVE, Outcome, Tolerance, is_exact, run

_OPEN = -math.inf, math.inf
_LP_ROUNDINGS = 8
"""A framework takes the gradient of lp in about this many steps, and rounds each to the input's type."""
_SHORT_STEPS = 4


def _eps(dtype: str) -> float:
    return float(ml_dtypes.finfo(DTYPES[dtype]).eps)


def _accumulator(arithmetic: Arithmetic) -> str:
    return "float64" if arithmetic.pooled_type == arithmetic.out_type == "float64" else "float32"


def _taps(layer: Layer) -> int:
    return math.prod(axis.most_taps for axis in layer.axes.values())


def _drift(arithmetic: Arithmetic, roundings: Array | int) -> Array:
    """Return the most that so many roundings move a sum, as a share of its terms' magnitudes."""
    accumulator = _accumulator(arithmetic)
    each = _eps(accumulator) / (1 if accumulator == "float64" else 2)  # in float64, the true sum is rounded too
    return np.asarray(each * roundings)


def share(arithmetic: Arithmetic, roundings: Array | int) -> Array:
    """Return how much of `_drift` is allowed. It has a limit, as long sums come near it only in contrived orders."""
    limit = RELATIVE[_accumulator(arithmetic)]
    if arithmetic.power:  # runtimes take the powers and the root in the input's type, each with its own library
        return np.asarray(max(limit, 2 * _eps(arithmetic.pooled_type)))
    return np.minimum(_drift(arithmetic, roundings), limit)


def _powers_drift(layer: Layer) -> float:
    return max(float(_drift(layer.arithmetic, _taps(layer) + 2)), _eps(layer.arithmetic.pooled_type))


def _root_drift(layer: Layer) -> float:
    """Return what the root makes of a sum's drift, where powers of both signs cancel."""
    power = layer.arithmetic.power
    cancels = power and not power.magnitude and power.p > 1 and power.p % 2
    return float(_powers_drift(layer) ** (1 / power.p)) if power and cancels else 0


def finished(arithmetic: Arithmetic, reals: Array) -> Array:
    """Return the numbers clamped and rounded, as the layer's results are."""
    rounded = np.clip(reals, *arithmetic.result_bounds()).astype(DTYPES[arithmetic.pooled_type])
    return np.asarray(rounded.astype(DTYPES[arithmetic.out_type]))


def half_step(arithmetic: Arithmetic, results: Array) -> Array:
    """Return the most that rounding can have moved each of these results."""
    coarsest = max(arithmetic.pooled_type, arithmetic.out_type, key=_eps)
    sizes = np.maximum(np.abs(results), float(ml_dtypes.finfo(DTYPES[coarsest]).tiny))
    return np.asarray(np.ldexp(_eps(coarsest), np.frexp(sizes)[1] - 2))


def leaning(ours: Outcome, lowest: Array, highest: Array, theirs: Outcome, close: Tolerance) -> Outcome:
    """Return `ours` in float64, with their value wherever that is, or was printed from, one within the bounds."""
    given = theirs.real()
    nearest = np.clip(given.astype(ours.values.dtype), lowest, highest).astype(ours.values.dtype)
    is_allowed = (nearest == given.astype(ours.values.dtype)) & np.isfinite(nearest)
    is_allowed |= ~close.differs(Outcome(nearest, None), theirs) & ~np.isnan(given)
    return ours._replace(values=np.where(is_allowed, given, ours.real()))


def fineness(reals: Array) -> Array:
    """Return one over the worth of each number's lowest set bit."""
    fractions, exponents = np.frexp(np.where(np.isfinite(reals), reals, 0))
    bits = np.ldexp(fractions, 53).astype(np.int64)
    return np.where(bits == 0, 0, np.ldexp(1 / (bits & -bits), 53 - exponents))


def pooled(layer: Layer, x: Array, term: Callable[[Array], Array], divides: bool = True) -> Array:
    """Run the layer in float64 and without its clamps, on `term` of each real input."""
    own = layer.arithmetic
    terms = mapped(lambda stored: term(Outcome(stored, own.in_quant).real()), x.reshape(-1), "float64")
    wide = replace(own, in_type="float64", pooled_type="float64", out_type="float64", in_quant=None, row_major=False)
    wide = replace(wide, finite=_OPEN, activation=_OPEN, clamp=_OPEN)
    if not divides:
        wide = replace(wide, op="sum", divides=False, fixed_divisor=None)
    return run(replace(layer, arithmetic=wide), terms.reshape(x.shape)).values


def in_row_major(layer: Layer, x: Array) -> Outcome:
    return run(replace(layer, arithmetic=replace(layer.arithmetic, row_major=True)), x)


class Terms(NamedTuple):
    """What each cell of a gradient adds up. It has one term from each window that hands it something."""

    sizes: Array
    """The sum of their magnitudes."""
    counts: Array
    fineness: Array
    """The sum of their `fineness`. It is infinite if a term is rounded, as it is in a division by 3."""

    def drift(self, arithmetic: Arithmetic, in_own_type: bool) -> Array:
        """Return how far the worst order moves each cell. With `in_own_type`, 16-bit floats are added in 16 bits."""
        dtype = arithmetic.in_type if in_own_type else _accumulator(arithmetic)
        is_held = self.sizes * self.fineness <= 2 / _eps(dtype)
        roundings = np.where(is_held, 0, np.maximum(self.counts - 1, 0)) + 2 * np.isinf(self.fineness)
        if arithmetic.power:
            roundings = roundings + _LP_ROUNDINGS + arithmetic.power.p
        is_short = dtype != _accumulator(arithmetic)
        part = roundings * _eps(dtype) / 2 if is_short else share(arithmetic, roundings)
        underflow = roundings * float(ml_dtypes.finfo(DTYPES[dtype]).smallest_subnormal) / 2
        return np.where(self.sizes > 0, part * self.sizes + underflow, 0)


def short_drift(arithmetic: Arithmetic, sizes: Array) -> Array:
    """Return the most that is allowed for 16-bit roundings in cells of these sizes, however many terms they have."""
    steps = _SHORT_STEPS * (2 if arithmetic.power else 1)
    return np.asarray(
        steps * _eps(arithmetic.in_type) * np.maximum(sizes, float(ml_dtypes.finfo(DTYPES[arithmetic.in_type]).tiny))
    )


class Leeway:
    """The leeway of layers on one input. `printed` is how far that may be from the input that the port had."""

    def __init__(self, x: Array, arithmetic: Arithmetic, printed: Tolerance) -> None:
        self._printed, self._eps = printed, _eps(arithmetic.in_type) if is_float(arithmetic.in_type) else 0
        self.is_of_a_printout = any(printed)
        is_finite = np.isfinite(x)
        ends = np.array([x.min(initial=0, where=is_finite), x.max(initial=0, where=is_finite)])
        self._largest = float(np.abs(Outcome(ends, arithmetic.in_quant).real()).max())

    def reach(self, reals: Array) -> Array:
        """Return how far each input may be from the true one. That is 0 where the digits name just one value."""
        if not self.is_of_a_printout:
            return np.zeros(reals.shape)
        half, spacing = self._printed.absolute + self._printed.relative * np.abs(reals), self._eps * np.abs(reals)
        return np.where((8 * half > spacing) & np.isfinite(reals), half + spacing / 2, 0)

    def rough(self, layer: Layer, close: Tolerance) -> Tolerance:
        """Return a tolerance that is quick to apply, and covers both `close` and the leeway of every cell."""
        arithmetic, taps = layer.arithmetic, _taps(layer)
        if not is_float(arithmetic.out_type):
            return close
        each = 5 * (self._printed.absolute + self._printed.relative * self._largest)
        if arithmetic.kind is Kind.SUM:
            drift = max(float(_drift(arithmetic, taps + 2)), _root_drift(layer))
            each += self._largest * max(float(share(arithmetic, taps + 2)), drift)
            each *= taps / (arithmetic.fixed_divisor or 1) if arithmetic.fixed_divisor or arithmetic.op != "avg" else 1
        types = [one for one in (arithmetic.pooled_type, arithmetic.out_type) if is_float(one)]
        least = max(float(ml_dtypes.finfo(DTYPES[one]).smallest_subnormal) for one in types)
        return Tolerance(close.relative + 2 * max(map(_eps, types)), close.absolute + each + least)

    def _of_sums(self, layer: Layer, x: Array, results: Array) -> Array:
        """Return how far another order can move each result. A sum that the accumulator holds exactly cannot move."""
        arithmetic, sizes = layer.arithmetic, pooled(layer, x, np.abs)
        if arithmetic.power:
            steepness = (sizes / np.abs(results)) ** (arithmetic.power.p - 1)
            cancelled = np.fmin(_powers_drift(layer) * steepness, _root_drift(layer))
            return np.asarray(np.maximum(share(arithmetic, 0), cancelled) * sizes)
        totals = pooled(layer, x, np.abs, divides=False) if arithmetic.divides else sizes
        is_held = totals * pooled(layer, x, fineness, divides=False) <= 2 / _eps(_accumulator(arithmetic))
        roundings = np.where(is_held, 0, _taps(layer) - (arithmetic.in_quant is None))
        roundings += 2 * (np.frexp(sizes / totals)[0] != 0.5)  # a division, or a reciprocal and a product
        return np.asarray(share(arithmetic, roundings) * sizes)

    def bounds(self, layer: Layer, x: Array, ours: Outcome) -> tuple[Array, Array]:
        """Return the least and the greatest value of each cell, in the shape of `ours`, the layer's outcome."""
        arithmetic, shape = layer.arithmetic, ours.values.shape
        if arithmetic.integer_result or (is_exact(arithmetic) and not self.is_of_a_printout):
            return ours.values, ours.values
        if arithmetic.kind is Kind.EXTREME:
            middle = ours.real()
            moved = self.reach(middle)
        else:
            middle = pooled(layer, x, np.asarray)
            moved = self._of_sums(layer, x, middle)
            moved = moved + pooled(layer, x, self.reach) if self.is_of_a_printout else moved
        moved = np.where(np.isfinite(moved), moved, 0)
        lowest, highest = finished(arithmetic, middle - moved), finished(arithmetic, middle + moved)
        if arithmetic.kind is Kind.SUM and _drift(arithmetic, _taps(layer)) > share(arithmetic, _taps(layer)):
            drifted = in_row_major(layer, x).values  # the frameworks' own order, which can pass the limit
            lowest, highest = np.minimum(lowest, drifted), np.maximum(highest, drifted)
        return lowest.reshape(shape), highest.reshape(shape)

    def toward(self, layer: Layer, x: Array, ours: Outcome, theirs: Outcome, close: Tolerance) -> Outcome:
        """Return the layer's outcome, moved to `theirs` in the cells where a right port could have given that."""
        if not (ours.is_float and theirs.is_float and ours.values.shape == theirs.values.shape):
            return ours
        if not (close.differs(ours, theirs) & ~self.rough(layer, close).differs(ours, theirs)).any():
            return ours
        return leaning(ours, *self.bounds(layer, x, ours), theirs, close)

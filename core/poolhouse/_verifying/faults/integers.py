"""The ways in which a port adds, divides and rounds integers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ..._checkpoint import checkpoint
from ..._explaining.sums import quotients
from ..._layer.arithmetic import Arithmetic
from ..._layer.layer import Layer
from ..._types import RANGES, Array, is_float
from .windows import TAP_AXES, Units, WindowArrays, can_gather


def is_of_integers(layer: Layer) -> bool:
    """Return whether these faults apply: the layer takes and gives integers, and its sums fit float64."""
    arithmetic = layer.arithmetic
    types = arithmetic.in_type, arithmetic.out_type
    return can_gather(layer) and not any(map(is_float, types)) and not arithmetic.power


def _half_away(y: Array) -> Array:
    return np.asarray(np.trunc(y + np.copysign(0.5, y)))


def _whole(y: Array) -> Array:
    return np.asarray(np.clip(y, -(2.0**62), 2.0**62).astype(np.int64))


class Rounder(NamedTuple):
    """A division that rounds the exact quotient in one way."""

    cause: str
    detail: str
    rounded: Callable[[Array, int], Array]

    def __call__(self, totals: Array, divisors: Array, units: Units) -> Array:
        return _whole(self.rounded(totals * units.ratio / divisors, units.out_zero))


ROUNDERS = [
    Rounder("rounding", "halves are rounded up", lambda y, zero: np.floor(y + 0.5) + zero),
    Rounder("rounding", "halves are rounded away from zero", lambda y, zero: _half_away(y + zero)),
    Rounder("rounding", "halves are rounded to even", lambda y, zero: np.rint(y + zero)),
    Rounder("rounding", "halves are rounded away from the zero point", lambda y, zero: _half_away(y) + zero),
    Rounder("rounding", "halves are rounded to even before the zero point is added", lambda y, zero: np.rint(y) + zero),
    Rounder("rounding", "halves are rounded down", lambda y, zero: np.ceil(y - 0.5) + zero),
    Rounder("truncation", "the result is truncated toward zero", lambda y, zero: np.trunc(y + zero)),
    Rounder("truncation", "the result is truncated downward, as by a shift", lambda y, zero: np.floor(y) + zero),
    Rounder("truncation", "the result is truncated toward the zero point", lambda y, zero: np.trunc(y) + zero),
]


class RoundsFirst(NamedTuple):
    """A division that rounds the mean in the input's units, and then rescales it to the nearest step."""

    rounder: Rounder

    def __call__(self, totals: Array, divisors: Array, units: Units) -> Array:
        means = self.rounder(totals, divisors, Units(1, units.in_zero, units.in_zero)) - units.in_zero
        return _whole(_half_away(means * units.ratio) + units.out_zero)


class HalfThenDivide(NamedTuple):
    """C's `(sum + D / 2) / D`, which is right only where the sum is not negative."""

    of_stored: bool

    def __call__(self, totals: Array, divisors: Array, units: Units) -> Array:
        moved = units.in_zero * self.of_stored
        return _whole(np.trunc((totals + moved * divisors + divisors // 2) / divisors) + units.out_zero - moved)


Way = Literal["round", "floor", "ceil"]
Half = Literal["after", "before", "never"]


class Multiplier(NamedTuple):
    """A division as `sum * M >> shift`."""

    bits: int
    """M has this many bits, counted from the point, or from its first 1 if it `is_normalized`."""
    is_normalized: bool
    way: Way
    """This says how M is rounded to an integer."""
    half: Half = "after"
    """A half is added after the multiplication, before it, or never."""
    of_stored: bool = False
    by_magnitude: bool = False

    def fixed_point(self, factors: Array) -> tuple[Array, Array]:
        """Return M and the shift for each factor."""
        shifts = np.clip(self.bits - np.frexp(factors)[1] * self.is_normalized, 0, 60).astype(np.int64)
        scaled = np.ldexp(factors, shifts)
        return _whole(np.floor(scaled + 0.5) if self.way == "round" else getattr(np, self.way)(scaled)), shifts

    def detail(self, units: Units, divisor: int) -> str:
        whole, shift = map(int, self.fixed_point(np.array(units.ratio / divisor)))
        precision = f"{self.bits} bits{'' if self.is_normalized else ' after the point'}"
        truncates = ", with nothing added to round" * (self.half == "never")
        return (
            f"the division is a multiplier{truncates}; the narrowest that gives it has {precision}: "
            f"{whole} >> {shift} for a divisor of {divisor}"
        )

    def __call__(self, totals: Array, divisors: Array, units: Units) -> Array:
        multipliers, shifts = self.fixed_point(units.ratio / divisors)
        moved = units.in_zero * self.of_stored
        totals = totals + moved * divisors
        signs = np.where(totals < 0, -1, 1) if self.by_magnitude else 1
        products = (totals * signs + divisors // 2 * (self.half == "before")) * multipliers
        products += (1 << shifts >> 1) * (self.half == "after")
        return np.asarray((products >> shifts) * signs + units.out_zero - moved)


Divider = Rounder | RoundsFirst | HalfThenDivide | Multiplier


class Accumulator(NamedTuple):
    bits: int
    is_signed: bool
    saturates: bool
    of_stored: bool
    """It adds the stored values, and not those less the zero point."""

    def totals(self, windows: WindowArrays) -> Array:
        lowest = -(1 << self.bits - 1) * self.is_signed
        highest, terms = lowest + (1 << self.bits) - 1, windows.terms
        added = windows.on_input | (windows.on_padding & windows.layer.arithmetic.counts_padding)
        offsets = added * (windows.units.in_zero * self.of_stored)
        terms = (terms + offsets).reshape(len(terms), -1)
        if self.saturates:
            held = _saturated_sums(terms, lowest, highest)
        else:
            held = (terms.sum(1) - lowest) % (1 << self.bits) + lowest
        return np.asarray(held - offsets.sum(TAP_AXES))


def _saturated_sums(terms: Array, lowest: int, highest: int) -> Array:
    """Return each row's sum, added from left to right with a clamp after every addition.

    Two steps of "add, then clamp" make one such step, so neighbours are joined until one is left.
    """
    padded = np.zeros((len(terms), 1 << (terms.shape[1] - 1).bit_length()), np.int64)
    padded[:, : terms.shape[1]] = terms
    adds, lo, hi = padded, np.full_like(padded, lowest), np.full_like(padded, highest)
    while adds.shape[1] > 1:
        lo, hi = (np.clip(bound[:, ::2] + adds[:, 1::2], lo[:, 1::2], hi[:, 1::2]) for bound in (lo, hi))
        adds = adds[:, ::2] + adds[:, 1::2]
    return np.asarray(np.clip(adds, lo, hi)[:, 0])


def in_passes(windows: WindowArrays, letters: str, divider: Divider) -> Array:
    """Return an average that is taken along each of these axes in turn, and rounded each time."""
    terms, units = windows.terms, windows.units
    for letter in letters:
        at = "DHW".index(letter)
        into = units if letter == letters[-1] else Units(1, units.in_zero, units.in_zero)
        divisors = windows.counted[at].sum(at + 1, keepdims=True)
        terms = divider(terms.sum(at + 1, keepdims=True), divisors, into) - into.out_zero
    return terms.ravel() + units.out_zero


def unclamped(arithmetic: Arithmetic) -> Arithmetic:
    return replace(arithmetic, out_type="int64", clamp=RANGES["int64"], activation=(-math.inf, math.inf))


def as_the_dialect_divides(layer: Layer, totals: Array, divisors: Array, channels: Array) -> Array:
    """Return the runtime's quotients before any clamp."""
    arithmetic, roundings = unclamped(layer.arithmetic), layer.arithmetic.roundings
    starts = np.where(channels < roundings.grouped, 0, roundings.grouped) if roundings else np.zeros_like(channels)
    results = np.zeros(len(totals), np.int64)
    for divisor, start in set(zip(divisors.tolist(), starts.tolist(), strict=True)):
        checkpoint()
        rounding = roundings.at(start).without_sides() if roundings else None  # one tap has no sides
        chosen = (divisors == divisor) & (starts == start)
        results[chosen] = quotients(arithmetic, rounding, totals[chosen], divisor)
    return results

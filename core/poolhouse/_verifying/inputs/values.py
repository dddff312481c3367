"""The values that expose the faults of a block: patterns for whole planes, and series for single windows."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from ..._layer.arithmetic import Arithmetic, Kind
from ..._types import DTYPES, RANGES, Array, is_float
from ..faults.windows import Units
from .steps import even_shares, sampled_ties, trade
from .windows import Directed

_FLOAT_STEP = 1 / 16
"""Most floats are up to 128 of these steps, so every type holds them and their sums are exact in any order."""
_CANCELLED = 1024
"""Beside this value a sum in 16-bit floats loses the other taps, while one in float32 keeps them."""
_SMALL = -20
"""Fixed point with 16 fraction bits loses a number with this exponent."""
_HEADROOM = 24
"""Tiny values stay this many exponents above the least normal one, so that no average of them is subnormal."""

Pattern = Callable[[tuple[int, ...]], Array]
"""A function that draws values for a shape."""


class Values:
    """A layer's values. They are drawn as integers by NumPy's frozen generator, so every version gives the same."""

    def __init__(self, arithmetic: Arithmetic, seed: int, has_subnormals: bool) -> None:
        self._has_subnormals = has_subnormals
        self._arithmetic, self._units, self._random = arithmetic, Units.of(arithmetic), np.random.RandomState(seed)
        self._is_float = is_float(arithmetic.in_type)
        lowest, highest = (-128, 127) if self._is_float else RANGES[arithmetic.in_type]
        self._lowest, self._highest = max(lowest, -(2**31)), min(highest, 2**31 - 1)  # no sum may overflow int64
        self._zero = min(max(self._units.in_zero, self._lowest), self._highest)

    def _between(self, lowest: Any, highest: Any, shape: Any) -> Array:
        return np.asarray(self._random.randint(lowest, highest + 1, shape, np.int64))

    def _stored(self, steps: Array) -> Array:
        return np.asarray(steps * _FLOAT_STEP if self._is_float else steps).astype(DTYPES[self._arithmetic.in_type])

    def noise(self, shape: tuple[int, ...]) -> Array:
        return self._stored(self._between(self._lowest, self._highest, shape))

    def _float_patterns(self) -> list[Pattern]:
        """Return patterns that use every bit of the type, and as much of its range as no sum or power overflows."""
        dtype = DTYPES[self._arithmetic.in_type]
        about = ml_dtypes.finfo(dtype)
        one = 1 << about.nmant

        def of(exponents: tuple[int, int], sign: int = 0, mantissas: tuple[int, int] = (one, 2 * one - 1)) -> Pattern:
            def plane(shape: tuple[int, ...]) -> Array:
                signed = self._between(*mantissas, shape) * (sign or 2 * self._between(0, 1, shape) - 1)
                powers = (self._between(*exponents, shape) - about.nmant).astype(np.intc)
                return np.asarray(np.ldexp(signed.astype(np.float64), powers).astype(dtype))

            return plane

        found = [of((-2, 2))]
        if self._arithmetic.power:
            return found
        sign, small = -1 if self._arithmetic.op == "min" else 1, max(_SMALL, about.minexp + 2)
        found += [of((low, low + 2), sign) for low in dict.fromkeys([small, min(about.minexp + _HEADROOM, small)])]
        if self._has_subnormals:
            found.append(of((about.minexp, about.minexp), sign, (1, one - 1)))
        if self._arithmetic.kind is Kind.EXTREME:
            large = about.maxexp - 3, about.maxexp - 1
            # The last differ only in their lowest bits, which a narrow comparison does not see.
            found += [of(large, -sign, (one, 2 * one - 2)), of(large, sign, (one, 2 * one - 2))]
            found.append(of((0, 0), sign, (one, one + 15)))
        return found

    def patterns(self) -> list[Pattern]:
        """Return what suits any layer, the most telling first: noise, all below a zero, all above it, and the ends."""
        lowest, highest, zero = self._lowest, self._highest, self._zero
        below = lowest, max(min(zero, 0) - 1, min(zero - 1, lowest + 7), lowest)
        above = min(max(zero, 0) + 1, highest), highest
        near = max(zero - 3, lowest), min(zero + 3, highest)
        ranges = [(lowest, highest), below, above, (highest, highest), (lowest, lowest), near]
        if self._arithmetic.op == "min":
            ranges[1:3] = above, below

        def within(bounds: tuple[int, int]) -> Pattern:
            return lambda shape: self._stored(self._between(*bounds, shape))

        def of_both_ends(shape: tuple[int, ...]) -> Array:
            return self._stored(np.where(self._between(0, 1, shape), highest, lowest))

        noise, *others = [*map(within, ranges), of_both_ends]
        floats = self._float_patterns() if self._is_float else []
        return [noise, *floats[:1], *others, *floats[1:]]

    def ties(self, shape: tuple[int, ...]) -> Array:
        """Return noise of three values, all of which lose to a padding of 0."""
        return self._stored(self._between(1, 3, shape) * (1 if self._arithmetic.op == "min" else -1))

    def worst(self, shape: tuple[int, ...]) -> Array:
        """Return the infinity that loses a max or a min, mixed with the finite value next to it. Infinity is first."""
        dtype = DTYPES[self._arithmetic.in_type]
        values = np.where(self._between(0, 1, shape), float(ml_dtypes.finfo(dtype).max), np.inf)
        values[..., 0] = np.inf
        return np.asarray((values if self._arithmetic.op == "min" else -values).astype(dtype))

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self._stored(np.zeros(shape, np.int64))

    def rectified(self, shape: tuple[int, ...]) -> Array:
        """Return noise as it is after a ReLU, where half of the cells are 0."""
        return self._stored(np.maximum(self._between(self._lowest, self._highest, shape), 0))

    def peaks(self, heights: Array) -> Pattern:
        """Return a pattern in which the cells with the greatest of these `heights` win a max, or a min."""
        sign = -1 if self._arithmetic.op == "min" else 1
        steps = np.rint(heights / max(heights.max(), 1) * 14).astype(np.int64) * 8
        return lambda shape: self._stored(sign * (steps.reshape(shape) + self._between(0, 7, shape)))

    def gradient_patterns(self) -> list[Pattern]:
        """Return patterns for an output's gradient. None holds a 0, which would hide its window."""

        def signed(shape: tuple[int, ...]) -> Array:
            return self._stored(self._between(1, self._highest, shape) * (2 * self._between(0, 1, shape) - 1))

        return [signed, self._float_patterns()[0], lambda shape: self._stored(self._between(1, self._highest, shape))]

    def _any_amounts(self, taking: Array, giving: Array) -> Array:
        """Return amounts to trade, drawn evenly from all that keep both taps in the range."""
        least = np.maximum(self._lowest - taking, giving - self._highest)
        most = np.minimum(self._highest - taking, giving - self._lowest)
        return self._between(least.T, most.T, taking.T.shape).T

    def _sums(self, taps: int, divisor: int, every: bool) -> Directed:
        """Return windows with every sum, or with those around the ties. Near taps trade, and then distant ones."""
        least, most = taps * self._lowest, taps * self._highest
        ties = None if every else sampled_ties(self._units, taps, divisor, least, most)

        def rows(numbers: Array) -> Array:
            values = even_shares(least + numbers if ties is None else ties[numbers], taps)
            for apart in dict.fromkeys([1, taps // 2]):
                trade(values, apart, self._any_amounts)
            return self._stored(values.T)

        return Directed(most - least + 1 if ties is None else len(ties), rows)

    def _winners(self, taps: int) -> Directed:
        """Return three windows that each tap wins: among any values, among those that lose to a 0, and in a tie."""
        lowest, highest, sign = self._lowest, self._highest, 1 if self._arithmetic.op == "max" else -1
        zeros = 0, self._zero
        losing = max(min(zeros) - 1, lowest + 1) if sign > 0 else min(max(zeros) + 1, highest - 1)

        def rows(numbers: Array) -> Array:
            kind, tap, every = numbers // taps, numbers % taps, np.arange(len(numbers))
            worst, best = (lowest, highest)[::sign]
            # Values are drawn as distances from the worst one, which serves a min as it does a max.
            winners = self._between(1, np.where(kind == 1, abs(losing - worst), abs(best - worst)), len(numbers))
            distances = self._between(0, winners[:, None] - 1, (len(numbers), taps))
            distances[every, tap] = winners
            distances[every, np.where(kind == 2, self._between(tap, taps - 1, len(numbers)), tap)] = winners
            return self._stored(worst + sign * distances)

        return Directed(3 * taps, rows)

    def _specials(self, taps: int) -> Directed:
        """Return windows with NaN, each infinity, both at once, or a pair that cancels: at each tap, then at all."""
        large, power = _CANCELLED, self._arithmetic.power
        if power:  # runtimes add the powers in the input's type
            room = ml_dtypes.finfo(DTYPES[self._arithmetic.in_type]).maxexp - 1 - taps.bit_length()
            large = int(2 ** min(max(room // power.p, 0), math.log2(_CANCELLED)))
        firsts = np.array([np.nan, np.inf, -np.inf, np.inf, large])
        seconds = np.array([np.nan, np.inf, -np.inf, -np.inf, -large])

        def rows(numbers: Array) -> Array:
            values = self._between(self._lowest, self._highest, (len(numbers), taps)) * _FLOAT_STEP
            kind, tap, every = numbers // (taps + 1), numbers % (taps + 1), np.arange(len(numbers))
            values[every, np.where(kind > 2, tap + taps // 2, tap) % taps] = seconds[kind]
            values[every, tap % taps] = firsts[kind]
            values[tap == taps] = firsts[kind[tap == taps], None]
            return np.asarray(values.astype(DTYPES[self._arithmetic.in_type]))

        return Directed(len(firsts) * (taps + 1), rows)

    def directed(self, taps: int, divisor: int, every_sum: bool) -> list[Directed]:
        """Return the series for a window that has so many taps on the input, and this divisor."""
        found = [self._winners(taps)] if self._arithmetic.kind is Kind.EXTREME else []
        if self._is_float:
            return [*found, self._specials(taps)]
        return found or [self._sums(taps, divisor, every_sum)]

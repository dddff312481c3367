"""Whether two ways to round an integer average give the same integers."""

import math

from ..._explaining.sums import MOST_SUMS, Sums, is_narrow_average, round_alike
from ..._frameworks.dialect import Rounding, Roundings
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Arithmetic
from ..._layer.windows import Axis
from ..._types import RANGES
from .divisors import Runs, sides_of

TIES = "the two round differently where the exact value is at or near a half"

_AWAY = ("away", "reciprocal")
_DIVIDING = ("even", "quotient")
_MULTIPLYING = ("scale", "fused", "per_axis", "affine")
"""These three groups round to the nearest integer. Any other formula is known to equal only itself."""
_MOST_DIVISORS = 64


def by_channel(roundings: Roundings, channels: int) -> Runs:
    grouped = min(roundings.grouped, channels) if roundings.first else 0
    runs = [(roundings.first, grouped), (roundings.rest, channels - grouped)]
    return [run for run in runs if run[1]] or [(roundings.rest, 1)]


class Ties:
    """What a layer's divisors say about halves."""

    def __init__(self, arithmetic: Arithmetic, axes: list[Axis], grows: bool) -> None:
        """`grows` says that the window depends on an unknown size, so that these divisors are not all."""
        self._arithmetic = arithmetic
        lowest, highest = RANGES[arithmetic.in_type]
        self._span = highest - lowest
        taps = math.prod(axis.ksize for axis in axes)
        self._terms = max(taps, arithmetic.fixed_divisor or 0)
        self._keeps_units = arithmetic.op == "avg" and arithmetic.in_quant == arithmetic.out_quant
        try:
            sides = [{side for side, _ in runs} for runs in sides_of(axes, arithmetic)]
        except Inexpressible:
            sides, self._keeps_units = [], False
        divisors, are_listed = {1}, bool(sides) and not grows
        for factors in sides:
            are_listed &= len(divisors) < 999
            divisors = {divisor * side for divisor in divisors for side in factors} if len(divisors) < 999 else {6}
        self._even = [divisor for divisor in divisors if divisor % 2 == 0]
        self._sums: list[Sums] = []
        """For each divisor; none unless all can be tried."""
        if are_listed and is_narrow_average(arithmetic) and len(divisors) <= _MOST_DIVISORS:
            sums = [Sums(arithmetic, taps if arithmetic.fixed_divisor else one, one) for one in sorted(divisors)]
            self._sums = sums if sum(one.number for one in sums) <= MOST_SUMS else []

    def _alike_on_every_sum(self, one: Rounding | None, other: Rounding | None) -> bool:
        return bool(self._sums) and all(round_alike(sums, one, other) for sums in self._sums)

    @staticmethod
    def _is_nearest(roundings: Roundings | None) -> bool:
        return not roundings or roundings.rest.formula in (*_AWAY, *_DIVIDING, *_MULTIPLYING)

    @property
    def _are_absent(self) -> bool:
        """An average of an odd number of cells is 1 / (2 * divisor) from a half, which float32 must not bridge."""
        is_nearest = self._is_nearest(self._arithmetic.roundings)
        return self._keeps_units and not self._even and is_nearest and self._terms**2 * self._span <= 2**22

    def _rule(self, rounding: Rounding) -> object:
        """Equal for roundings that give the same integers on this layer."""
        formula, offset = rounding.formula, rounding.per_divisor
        if not self._keeps_units or self._terms * self._span > 2**20:
            return rounding
        if formula in (*_AWAY, *_DIVIDING, *_MULTIPLYING) and not self._even:
            return "nearest"
        if formula in _AWAY:
            return "away", offset
        if formula in _DIVIDING or (formula in _MULTIPLYING and all(n.bit_count() == 1 for n in self._even)):
            return "even", (offset if formula == "affine" else offset + rounding.pre) % 2
        return rounding

    def settle_alike(self, one: Rounding, other: Rounding) -> bool:
        return self._rule(one) == self._rule(other)

    def agree(self, theirs: Roundings | None, channels: int) -> bool:
        """Whether the layer's integers come from these roundings too. None is an average of floats, in any order."""

        def at(roundings: Roundings | None, channel: int) -> Rounding | None:
            if not roundings:
                return None
            return roundings.first if roundings.first and channel < roundings.grouped else roundings.rest

        ours = self._arithmetic.roundings
        if not (ours and theirs) and self._are_absent and self._is_nearest(theirs):
            return True
        firsts = [0, *(one.grouped for one in (ours, theirs) if one and one.grouped < channels)]
        pairs = {(at(ours, channel), at(theirs, channel)) for channel in firsts}
        return all(
            (one and other and self.settle_alike(one, other)) or self._alike_on_every_sum(one, other)
            for one, other in pairs
        )

"""Whether two ways to round an integer average give the same integers on one layer.

Most roundings give the nearest integer, so they can differ only where the exact value is at or near a half. Two are
shown to agree by an argument about the layer's divisors, or else by trying every sum that a window can have.
"""

import math
from collections.abc import Hashable

from ..._explaining.sums import MOST_SUMS, Sums, is_narrow_average, round_alike
from ..._frameworks.dialect import Roundings
from ..._frameworks.rounding import RECOVERABLE, Rounding
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Arithmetic
from ..._layer.windows import Axis
from ..._types import RANGES
from .divisors import Runs, sides_of

TIES = "the two round differently where the exact value is at or near a half"

_MOST_LISTED = 999
"""Listing the divisors stops once there are so many, as each further axis multiplies their number."""
_MOST_TRIED = 64
"""Every sum is tried only if the layer has at most so many divisors."""


def _divisors(sides: list[Runs]) -> set[int] | None:
    """Return every product of one side from each axis, or None if they are too many to list."""
    divisors = {1}
    for runs in sides:
        if len(divisors) >= _MOST_LISTED:
            return None
        factors = {side for side, _ in runs}
        divisors = {divisor * factor for divisor in divisors for factor in factors}
    return divisors


def _sums_to_try(arithmetic: Arithmetic, taps: int, divisors: set[int] | None) -> list[Sums]:
    """Return the sums that a window can have, for each divisor; or none, unless all of them can be tried."""
    if not (divisors and is_narrow_average(arithmetic) and len(divisors) <= _MOST_TRIED):
        return []
    sums = [Sums(arithmetic, taps if arithmetic.fixed_divisor else one, one) for one in sorted(divisors)]
    return sums if sum(one.number for one in sums) <= MOST_SUMS else []


class Ties:
    """It compares roundings on one layer. Where a rounding may be None, that stands for an average of floats."""

    def __init__(self, arithmetic: Arithmetic, axes: list[Axis], grows: bool) -> None:
        """`grows` says that the window depends on an unknown size, so that these axes do not show every divisor."""
        self._roundings = arithmetic.roundings
        lowest, highest = RANGES[arithmetic.in_type]
        taps = math.prod(axis.ksize for axis in axes)
        self._terms = max(taps, arithmetic.fixed_divisor or 0)
        self._largest_sum = self._terms * (highest - lowest)
        # Only a mean in the input's own units is a plain sum / divisor, which the arguments below rely on.
        self._is_plain_mean = arithmetic.op == "avg" and arithmetic.in_quant == arithmetic.out_quant
        try:
            divisors = _divisors(sides_of(axes, arithmetic))
        except Inexpressible:
            divisors, self._is_plain_mean = None, False
        even = [divisor for divisor in divisors or () if divisor % 2 == 0]
        self._has_halves = divisors is None or bool(even)
        self._are_halves_exact = divisors is not None and all(divisor.bit_count() == 1 for divisor in even)
        self._sums = [] if grows else _sums_to_try(arithmetic, taps, divisors)

    def _floats_are_nearest(self) -> bool:
        """Return whether an average of floats is sure to round to the integer that is nearest to the exact value.

        With an odd divisor D, the exact value is at least 1 / (2 * D) from a half. The error of a float32 sum, which
        grows with the number of terms and with their total, must be too small to cross that gap.
        """
        return self._is_plain_mean and not self._has_halves and self._terms * self._largest_sum <= 2**22

    def _rule(self, rounding: Rounding) -> Hashable:
        """Return a value that is equal for roundings that give the same integers on this layer."""
        if not (rounding.is_nearest and self._is_plain_mean and self._largest_sum <= RECOVERABLE["float32"]):
            return rounding  # it may differ from others even far from a half
        return rounding.tie_rule(self._are_halves_exact) if self._has_halves else "nearest"

    def settle_alike(self, one: Rounding, other: Rounding) -> bool:
        """Return whether the divisors alone show that the two give the same integers."""
        return self._rule(one) == self._rule(other)

    def _are_alike(self, one: Rounding | None, other: Rounding | None) -> bool:
        """Return whether the two give the same integers. Trying every sum is slow, so it comes last."""
        if one and other:
            is_shown = self.settle_alike(one, other)
        else:
            is_shown = self._floats_are_nearest() and all(side.is_nearest for side in (one, other) if side)
        return is_shown or (bool(self._sums) and all(round_alike(sums, one, other) for sums in self._sums))

    def agree(self, theirs: Roundings | None, channels: int) -> bool:
        """Return whether these roundings give the layer's own integers, in every channel."""
        ours = self._roundings
        changes = [0, *(one.grouped for one in (ours, theirs) if one and one.grouped < channels)]
        pairs = {(ours.at(channel) if ours else None, theirs.at(channel) if theirs else None) for channel in changes}
        return all(self._are_alike(*pair) for pair in pairs)

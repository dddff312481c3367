"""Tell from the numbers alone whether floats were printed, and how closely they then stand for the true ones."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._explaining.pieces import PIECE, pieces
from .._types import Array, is_float
from .outcome import Tolerance

_USUAL_DECIMALS = 4
"""A tensor is commonly printed with this many decimals."""
_CHANCE = 0.05
_SLIM_CHANCE = 1e-3
_SHORT_DECIMALS, _MOST_DECIMALS, _MOST_DIGITS = 8, 20, 15
_LEAST_TELLING = 1e-290
"""The last digit of a smaller number is worth less than float64 can hold in full."""


class Digits(NamedTuple):
    """How numbers were printed: with so many decimals, or with so many digits in scientific notation."""

    shown: int
    are_decimals: bool
    or_decimals: int | None = None
    """Numbers in scientific notation could as well have been printed with this many decimals."""

    @property
    def close(self) -> Tolerance:
        half = 0.5 * 10.0**-self.shown
        return Tolerance(absolute=half) if self.are_decimals else Tolerance(relative=10 * half)

    def close_in(self, dtype: np.dtype[np.generic]) -> Tolerance:
        """Return the tolerance for numbers that were rounded once more, as they were read into this type."""
        about, (relative, absolute) = ml_dtypes.finfo(dtype), self.close
        absolute += 0 if self.or_decimals is None else Digits(self.or_decimals, True).close.absolute
        return Tolerance(relative + float(about.eps) / 2, absolute + float(about.smallest_subnormal) / 2)

    def unit(self, numbers: Array) -> Array | float:
        """Return what the last digit of each number is worth."""
        return 10.0 ** (-self.shown if self.are_decimals else np.floor(np.log10(np.abs(numbers))) + 1 - self.shown)

    def __str__(self) -> str:
        return f"the {self.shown} {'decimals' if self.are_decimals else 'digits'} given"


def _telling(values: Array) -> Array:
    """Return the values that show their digits. Zeros, which a dead block gives, and subnormal numbers do not."""
    least = max(float(ml_dtypes.finfo(values.dtype).tiny), _LEAST_TELLING)
    return np.asarray(values[np.isfinite(values) & (np.abs(values) >= least)], np.float64)


def _eps(dtype: np.dtype[np.generic]) -> float:
    """Return how far a number may be from its digits, as a share of it. The test of that rounds too, in float64."""
    return max(float(ml_dtypes.finfo(dtype).eps), 2 * math.ulp(1))


def _all_have(digits: Digits, numbers: Array, eps: float) -> bool:
    for piece in pieces(len(numbers)):
        part = numbers[piece]
        unit = digits.unit(part)
        slack = np.abs(part) * eps
        if not ((np.abs(np.rint(part / unit) * unit - part) <= slack) | (unit <= slack)).all():
            return False
    return True


def _chance(digits: Digits, numbers: Array, eps: float) -> float:
    """Return the chance that numbers which were never printed would look so short."""
    sample = np.unique(numbers[:: max(len(numbers) // PIECE, 1)])
    return float(np.minimum(2 * eps * np.abs(sample) / digits.unit(sample), 1).prod())


def _fewest(numbers: Array, dtype: np.dtype[np.generic]) -> Digits | None:
    eps, precision = _eps(dtype), ml_dtypes.finfo(dtype).precision

    def first(counts: range, are_decimals: bool, short: int) -> int | None:
        """Return the fewest digits that all have. More than `short` count only if chance would not give them."""
        count = next((one for one in counts if _all_have(Digits(one, are_decimals), numbers, eps)), None)
        if count is None or count <= short or _chance(Digits(count, are_decimals), numbers, eps) < _SLIM_CHANCE:
            return count
        return None

    decimals = first(range(_MOST_DECIMALS + 1), True, _SHORT_DECIMALS)
    digits = first(range(1, min(precision + 1, _MOST_DIGITS) + 1), False, min(precision, 9)) or 0
    # In scientific notation, small and large values have equally many digits, and so not equally many decimals.
    leading = _leading(numbers)
    lacking = math.inf if decimals is None else leading + 1 + decimals - digits  # decimals, in the largest values
    if digits >= 4 and lacking > (np.count_nonzero(np.abs(numbers) >= 10.0**leading) < 3):
        return Digits(digits, False, decimals if (decimals or 0) >= _USUAL_DECIMALS else None)
    return None if decimals is None else Digits(decimals, True)


def _leading(numbers: Array) -> int:
    return math.floor(math.log10(max(numbers.max(), -numbers.min())))


def of_output(values: Array) -> Digits | None:
    if values.dtype.name not in ("float32", "float64") or not (numbers := _telling(values)).size:
        return None
    digits, leading = _fewest(numbers, values.dtype), _leading(numbers)
    if digits and digits.are_decimals and (digits.shown < 2 or leading + digits.shown < 1):
        # With one decimal or one digit, they are likelier exact than printed.
        return Digits(max(_USUAL_DECIMALS, 2 - leading), True)
    return digits


def of_input(x: Array, output: Digits | None) -> Digits | None:
    """Return the input's digits if it looks printed, and else None, as an allowance would hide faults.

    Short decimals were likelier typed, unless the output is as short. Binary fractions, such as 0.0625, are exact.
    """
    if not is_float(x.dtype.name) or not (numbers := _telling(x)).size:
        return None
    eps = _eps(x.dtype)
    digits = Digits(_USUAL_DECIMALS, True) if x.itemsize == 2 else _fewest(numbers, x.dtype)
    if not digits or (digits.shown < _USUAL_DECIMALS and digits != output) or not _all_have(digits, numbers, eps):
        return None
    if not np.fmod(numbers[:PIECE], 2.0**-digits.shown).any():
        return None
    return digits if _chance(digits, numbers, eps) < _CHANCE else None

"""How closely floats that were printed stand for the true ones, told from the numbers alone."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._checkpoint import checkpoint
from .._types import Array, is_float
from .outcome import Tolerance

_PIECE = 1 << 16
_USUAL_DECIMALS = 4
"""Of PyTorch's printout."""
_CHANCE = 0.05


class Digits(NamedTuple):
    """Decimals after the point, or the digits of scientific notation."""

    shown: int
    are_decimals: bool

    @property
    def close(self) -> Tolerance:
        half = 0.5 * 10.0**-self.shown
        return Tolerance(absolute=half) if self.are_decimals else Tolerance(relative=10 * half)

    def unit(self, numbers: Array) -> Array | float:
        """What the last digit of each is worth."""
        return 10.0 ** (-self.shown if self.are_decimals else np.floor(np.log10(np.abs(numbers))) + 1 - self.shown)

    def __str__(self) -> str:
        return f"the {self.shown} {'decimals' if self.are_decimals else 'digits'} given"


def _telling(values: Array) -> Array:
    """Zeros show no digits, and a dead block gives them."""
    return np.asarray(values[np.isfinite(values) & (values != 0)], np.float64)


def _all_have(digits: Digits, numbers: Array, eps: float) -> bool:
    for start in range(0, len(numbers), _PIECE):
        checkpoint()
        part = numbers[start : start + _PIECE]
        unit = digits.unit(part)
        if not (np.abs(np.rint(part / unit) * unit - part) <= np.abs(part) * eps).all():
            return False
    return True


def _fewest(numbers: Array, dtype: np.dtype[np.generic]) -> Digits | None:
    about = ml_dtypes.finfo(dtype)

    def first(counts: range, are_decimals: bool) -> int | None:
        return next((one for one in counts if _all_have(Digits(one, are_decimals), numbers, float(about.eps))), None)

    decimals, digits = first(range(9), True), first(range(1, min(about.precision, 9) + 1), False) or 0
    # In scientific notation, small and large values have equally many digits, and so not equally many decimals.
    leading = _leading(numbers)
    lacking = math.inf if decimals is None else leading + 1 + decimals - digits  # decimals, in the largest values
    if digits >= 4 and lacking > (np.count_nonzero(np.abs(numbers) >= 10.0**leading) < 3):
        return Digits(digits, False)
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
    """None unless its numbers bear the marks of a printout, as an allowance for an exact input would hide faults.

    Short decimals were likelier typed, unless the output is as short. Binary fractions, such as 0.0625, are exact.
    """
    if not is_float(x.dtype.name) or not (numbers := _telling(x)).size:
        return None
    eps = float(ml_dtypes.finfo(x.dtype).eps)
    digits = Digits(_USUAL_DECIMALS, True) if x.itemsize == 2 else _fewest(numbers, x.dtype)
    if not digits or (digits.shown < _USUAL_DECIMALS and digits != output) or not _all_have(digits, numbers, eps):
        return None
    sample = np.unique(numbers[:_PIECE])
    if not np.fmod(sample, 2.0**-digits.shown).any():
        return None
    chances = np.minimum(2 * eps * np.abs(sample) / digits.unit(sample), 1)  # that a number only looks so short
    return digits if chances.prod() < _CHANCE else None

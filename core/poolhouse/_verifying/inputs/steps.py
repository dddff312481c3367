"""Windows of integers on both sides of the steps of a result, which is where two roundings part.

A sum is first shared evenly among the taps, and pairs of taps then trade amounts, which keeps the sum.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._explaining.sums import EPSILON, Sums, levels_of
from ..._layer.arithmetic import Arithmetic, Kind
from ..._types import DTYPES, Array, is_float
from ..faults.windows import Units
from .activations import random_bytes
from .windows import Directed

_MOST_LEVELS = 1 << 16
_SAMPLED_TIES = 1024
_SPREADS = 1 << 13
"""In floats, a sum near a tie rounds by how it is spread over the taps. Such sums share this many spreads."""
_SPREAD_CELLS = 1 << 21


def even_shares(sums: Array, taps: int, dtype: type = np.int64) -> Array:
    """Return a row for each tap and a column for each sum. The last taps get the remainder."""
    level, left = np.array(np.divmod(sums, taps), dtype)
    return np.asarray(level + (np.arange(taps, dtype=dtype)[:, None] >= taps - left))


def trade(values: Array, apart: int, amounts: Callable[[Array, Array], Array]) -> None:
    """Pair up the rows that are so far apart, and move `amounts(takers, givers)` from one to the other, in place."""
    if 0 < apart < len(values):
        takers = np.flatnonzero(np.arange(len(values) - apart) // apart % 2 == 0)
        taking, giving = values[takers], values[takers + apart]
        moved = amounts(taking, giving)
        values[takers], values[takers + apart] = taking + moved, giving - moved


def sampled_ties(units: Units, taps: int, divisor: int, least: int, most: int) -> Array:
    """Return the sums around an even sample of the ties from `least` to `most`, and those two sums themselves."""
    ratio, zero, _ = units
    first, last = (math.floor((end - taps * zero) * ratio / divisor) for end in (least, most))
    stride = max((last - first) / (_SAMPLED_TIES - 1), 1)
    steps = first + np.arange(min(last - first + 1, _SAMPLED_TIES)) * stride // 1
    ties = np.clip(np.floor((steps + 0.5) * divisor / ratio) + taps * zero, least, most).astype(np.int64)
    return np.unique(np.clip([*(ties[:, None] + [-1, 0, 1]).ravel(), least, most], least, most))


def _repeats(ties: Array, sums: Sums) -> Array:
    """Return how many spreads each tie gets: more the nearer it is to a sum, and none if float32 cannot bridge that."""
    (lowest, highest), zero = levels_of(sums.arithmetic.in_type), Units.of(sums.arithmetic).in_zero
    one_error = EPSILON * sums.cells * max(highest - zero, zero - lowest)
    errors = np.abs(ties - np.rint(ties)) / one_error
    weights = np.where(errors <= sums.cells + 4, np.floor(2**20 / (1 + errors * errors)) + 1, 0).astype(np.int64)
    return np.asarray(-(-weights * min(_SPREADS, _SPREAD_CELLS // sums.cells) // max(weights.sum(), 1)))


def _lopsided(wanted: Array, sums: Sums) -> Directed:
    """Return windows with the wanted sums whose halves lean apart, as large partial sums have large float errors."""
    (lowest, highest), taps = levels_of(sums.arithmetic.in_type), sums.cells
    wanted = np.clip(wanted, taps * lowest, taps * highest).astype(np.int64)

    def rows(numbers: Array) -> Array:
        values, seed = even_shares(wanted[numbers], taps, np.int32)[::-1], 3 + 2 * int(numbers[0])
        size, lean = random_bytes(seed, 2, len(numbers)).astype(np.int32)
        room = np.maximum(np.minimum(values[-1] - lowest, highest - 1 - values[-1]), 0) >> np.maximum(size % 12 - 4, 0)
        fractions = np.clip(random_bytes(seed + 1, taps // 2, len(numbers)) + (lean % 5 - 2) * 96, 0, 255)
        trade(values, taps // 2, lambda *_: (fractions * (2 * room + 1) >> 8) - room)
        return values.T

    return Directed(len(wanted), rows)


def _has_steps(arithmetic: Arithmetic) -> bool:
    """Return whether the result is a staircase of the window's sum or extreme."""
    return not is_float(arithmetic.in_type) and not is_float(arithmetic.out_type) and not arithmetic.power


def are_conclusive(arithmetic: Arithmetic) -> bool:
    """Return whether runtimes that agree on all of `every_step` agree on any input.

    Two staircases are one if they agree on both sides of every step. Float results have no steps to miss.
    """
    if not arithmetic.integer_result:
        return True
    sizes = (2 ** (8 * DTYPES[name].itemsize) for name in (arithmetic.in_type, arithmetic.out_type))
    return _has_steps(arithmetic) and max(sizes) <= _MOST_LEVELS


def every_step(sums: Sums, in_floats: bool) -> list[Directed]:
    """Return every value as an extreme, or every tie of a sum with its neighbours.

    If a runtime adds `in_floats`, more than the sum matters, so the sums nearest to a tie come again in many spreads.
    """
    if not _has_steps(sums.arithmetic) or not sums.cells:
        return []
    if sums.arithmetic.kind is Kind.EXTREME:
        lowest, highest = levels_of(sums.arithmetic.in_type)
        return [Directed(highest - lowest + 1, lambda numbers: lowest + numbers[:, None])]
    ties = sums.halves()
    ties = ties[np.argsort(random_bytes(2, len(ties)), kind="stable")]  # so that any batch covers the whole range
    series = [(np.floor(ties)[:, None] + [0, 1, -1, 2]).ravel()]
    series += [np.repeat(np.rint(ties), _repeats(ties, sums))] if in_floats else []
    return [_lopsided(wanted, sums) for wanted in series]

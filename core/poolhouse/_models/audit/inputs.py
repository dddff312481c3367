"""The cases that a window is tried on: some like activations, and some directed at where runtimes part.

They are made from a seeded stream of raw bits by exactly rounded steps, so they are the same on every machine.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._explaining.sums import EPSILON, levels_of
from ..._frameworks.dialect import UNSCALED
from ..._layer.arithmetic import Arithmetic, Kind
from ..._types import DTYPES, Array, is_float
from .probes import Window

_MOST_LEVELS = 1 << 16
_NEIGHBOURS = (0, 1, -1, 2)
"""The sums around a tie, from the one at or below it."""
_SPREADS = 1 << 13
"""In floats, a sum near a tie rounds by how it is spread over the cells. Such sums share this many spreads."""
_SPREAD_CELLS = 1 << 21
_FLOAT_ENDS = -4.0, 4.0


def _bytes(seed: int, *shape: int) -> Array:
    size = math.prod(shape)
    return np.random.PCG64(seed).random_raw(-(-size // 8)).astype("<u8").view(np.uint8)[:size].reshape(shape)


def _ends(arithmetic: Arithmetic) -> tuple[float, float]:
    return _FLOAT_ENDS if is_float(arithmetic.in_type) else levels_of(arithmetic.in_type)


def ends(window: Window, arithmetic: Arithmetic) -> Array:
    """Every cell at the bottom of the range, and at the top."""
    return np.broadcast_to(np.array(_ends(arithmetic), DTYPES[arithmetic.in_type]), (*window.shape, 2))


def activations(window: Window, arithmetic: Arithmetic, cases: int) -> Array:
    """Bell-shaped around a real 0, with a level and a spread for each case. A range that starts at 0 rectifies them."""
    (lowest, highest), zero = _ends(arithmetic), (arithmetic.in_quant or UNSCALED).zero_point
    first, second = _bytes(0, 2, *window.shape, cases)
    level, spread = _bytes(1, 2, cases).astype(np.float32)
    values = (first.astype(np.float32) - second) * (spread / 256 + 0.25) + (level - 128) / 2
    values = np.clip(values * np.float32(max(highest - zero, zero - lowest) / 384) + zero, lowest, highest)
    return np.asarray(values if is_float(arithmetic.in_type) else np.rint(values), DTYPES[arithmetic.in_type])


def _levels(arithmetic: Arithmetic) -> Array:
    lowest, highest = _ends(arithmetic)
    return np.arange(int(lowest), int(highest) + 1)


def _repeats(ties: Array, window: Window, arithmetic: Arithmetic) -> Array:
    """How many spreads each tie gets: none if float32 cannot bridge its gap to a sum, and more the nearer that is."""
    cells, zero = window.cells(), (arithmetic.in_quant or UNSCALED).zero_point
    lowest, highest = _ends(arithmetic)
    one_error = EPSILON * cells * max(highest - zero, zero - lowest)
    errors = np.abs(ties - np.rint(ties)) / one_error
    weights = np.where(errors <= cells + 4, np.floor(2**20 / (1 + errors * errors)) + 1, 0).astype(np.int64)
    repeats: Array = -(-weights * min(_SPREADS, _SPREAD_CELLS // cells) // max(weights.sum(), 1))
    return repeats


def _sums_at_ties(window: Window, arithmetic: Arithmetic, in_floats: bool) -> list[Array]:
    """The sums of stored values around each step of the result; and then, many times, those that floats may move."""
    (lowest, highest), cells, ties = _ends(arithmetic), window.cells(), window.sums(arithmetic).halves()
    ties = ties[np.argsort(_bytes(2, len(ties)), kind="stable")]  # so that any batch covers the whole range
    rounds = [(np.floor(ties)[:, None] + _NEIGHBOURS).ravel()]
    rounds += [np.repeat(np.rint(ties), _repeats(ties, window, arithmetic))] if in_floats else []
    return [np.clip(sums, cells * lowest, cells * highest).astype(np.int64) for sums in rounds]


def _spread(window: Window, arithmetic: Arithmetic, sums: Array, seed: int) -> Array:
    """Windows with these sums: level ones, in which pairs of cells then move apart, by little or by much."""
    (lowest, highest), cells = _ends(arithmetic), window.cells()
    level, left = (part.astype(np.int32) for part in np.divmod(sums, cells))
    values = level + (np.arange(cells, dtype=np.int32)[:, None] < left)
    size, bias = _bytes(seed, 2, len(sums)).astype(np.int32)
    room = np.maximum(np.minimum(level - int(lowest), int(highest) - 1 - level), 0) >> np.maximum(size % 12 - 4, 0)
    half = cells // 2
    # A bias moves one half of the window up and the other down, which makes the largest partial sums.
    moves = np.clip(_bytes(seed + 1, half, len(sums)) + (bias % 5 - 2) * 96, 0, 255)
    moves = (moves * (2 * room + 1) >> 8) - room
    values[:half] += moves
    values[half : 2 * half] -= moves
    x = np.zeros((*window.shape, len(sums)), DTYPES[arithmetic.in_type])
    x[window.taps] = values.reshape(x[window.taps].shape)
    return x


def _has_steps(arithmetic: Arithmetic) -> bool:
    """Whether the result is a staircase of the window's sum or extreme."""
    return not is_float(arithmetic.in_type) and not is_float(arithmetic.out_type) and not arithmetic.power


def are_conclusive(arithmetic: Arithmetic) -> bool:
    """Whether runtimes that agree on all of `directed` agree on any input.

    Two staircases are one if they agree on both sides of every step. Float results have no steps to miss.
    """
    if not arithmetic.integer_result:
        return True
    sizes = (2 ** (8 * DTYPES[name].itemsize) for name in (arithmetic.in_type, arithmetic.out_type))
    return _has_steps(arithmetic) and max(sizes) <= _MOST_LEVELS


def directed(window: Window, arithmetic: Arithmetic, in_floats: bool, most: int) -> Iterator[Array]:
    """In batches of at most so many cases: every value as an extreme, or every tie of a sum with its neighbours.

    `in_floats` says that some runtime adds the cells as floats, so that more than their sum matters.
    """
    if not _has_steps(arithmetic) or not window.cells():
        return
    is_extreme = arithmetic.kind is Kind.EXTREME
    for wanted in [_levels(arithmetic)] if is_extreme else _sums_at_ties(window, arithmetic, in_floats):
        for start in range(0, len(wanted), most):
            some = wanted[start : start + most]
            if is_extreme:
                yield np.broadcast_to(some.astype(DTYPES[arithmetic.in_type]), (*window.shape, len(some)))
            else:
                yield _spread(window, arithmetic, some, seed=3 + 2 * start)

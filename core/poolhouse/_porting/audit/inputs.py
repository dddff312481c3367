"""The cases that a window is tried on: some like activations, and some directed at where runtimes part.

They are made from a seeded stream of raw bits by exactly rounded steps, so they are the same on every machine.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._frameworks.dialect import UNSCALED
from ..._layer.arithmetic import Arithmetic, Kind
from ..._types import DTYPES, RANGES, Array, is_float
from .probes import Window

_MOST_LEVELS = 1 << 16
_NEIGHBOURS = (0, 1, -1, 2)
"""The sums around a tie, from the one at or below it."""
_CLOSEST, _ARRANGEMENTS = 16, 32
"""In floats, a sum near a tie rounds by how it is spread over the cells. So many such sums get so many spreads."""
_FLOAT_ENDS = -4.0, 4.0


def _bytes(seed: int, *shape: int) -> Array:
    size = math.prod(shape)
    return np.random.PCG64(seed).random_raw(-(-size // 8)).astype("<u8").view(np.uint8)[:size].reshape(shape)


def _ends(arithmetic: Arithmetic) -> tuple[float, float]:
    """Integers too wide to be tried one by one get the range of int16."""
    if is_float(arithmetic.in_type):
        return _FLOAT_ENDS
    return RANGES[arithmetic.in_type if DTYPES[arithmetic.in_type].itemsize <= 2 else "int16"]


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
    return (values if is_float(arithmetic.in_type) else np.rint(values)).astype(DTYPES[arithmetic.in_type])


def _levels(arithmetic: Arithmetic) -> Array:
    lowest, highest = _ends(arithmetic)
    return np.arange(int(lowest), int(highest) + 1)


def _sums_at_ties(window: Window, arithmetic: Arithmetic) -> Array:
    """The sums of stored values around each step of the result. Those nearest to a tie come first, many times."""
    source, result = arithmetic.in_quant or UNSCALED, arithmetic.out_quant or UNSCALED
    (lowest, highest), cells = _ends(arithmetic), window.cells()
    least, most = RANGES[arithmetic.out_type if DTYPES[arithmetic.out_type].itemsize <= 2 else "int16"]
    halves = np.arange(least, most) + 0.5 - result.zero_point
    ties = halves * (result.scale * window.divisor(arithmetic)) / source.scale + cells * source.zero_point
    ties = ties[(cells * lowest - 1 <= ties) & (ties <= cells * highest + 1)]
    nearness = np.abs(ties - np.rint(ties)) / (np.abs(ties - cells * source.zero_point) + cells)
    ties = ties[np.lexsort((_bytes(2, len(ties)), nearness))]
    around = np.floor(ties)[:, None] + _NEIGHBOURS
    sums = np.concatenate([np.tile(np.rint(ties[:_CLOSEST]), _ARRANGEMENTS), around.ravel()])
    return np.clip(sums, cells * lowest, cells * highest).astype(np.int64)


def _spread(window: Window, arithmetic: Arithmetic, sums: Array, seed: int) -> Array:
    """Windows with these sums: level ones, in which pairs of cells then move apart."""
    (lowest, highest), cells = _ends(arithmetic), window.cells()
    level, left = (part.astype(np.int32) for part in np.divmod(sums, cells))
    values = level + (np.arange(cells, dtype=np.int32)[:, None] < left)
    room = np.maximum(np.minimum(level - int(lowest), int(highest) - 1 - level), 0) >> _bytes(seed, len(sums)) % 3
    half = cells // 2
    moves = (_bytes(seed + 1, half, len(sums)) * (2 * room + 1) >> 8) - room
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


def directed(window: Window, arithmetic: Arithmetic, most: int) -> Iterator[Array]:
    """In batches of at most so many cases: every value as an extreme, or every tie of a sum with its neighbours."""
    if not _has_steps(arithmetic) or not window.cells():
        return
    is_extreme = arithmetic.kind is Kind.EXTREME
    wanted = _levels(arithmetic) if is_extreme else _sums_at_ties(window, arithmetic)
    for start in range(0, len(wanted), most):
        some = wanted[start : start + most]
        if is_extreme:
            yield np.broadcast_to(some.astype(DTYPES[arithmetic.in_type]), (*window.shape, len(some)))
        else:
            yield _spread(window, arithmetic, some, seed=3 + 2 * start)

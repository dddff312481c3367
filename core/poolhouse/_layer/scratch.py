"""The most memory that one thread of each family of kernels needs, beyond what fits in a cache."""

import math
from collections.abc import Sequence

from .windows import Axis


def pooling_bytes(w: Axis, channels: int) -> int:
    """Return the bytes for the row buffers of wide windows, which hold a few windows' worth of columns."""
    if w.size <= 256 or w.span <= 256:
        return 0
    column = 256 * min(channels, 32)
    # Past 16 MiB, buffers pay only where many windows overlap.
    return min(column * min(w.span, w.size), max(column * min(w.span, w.outputs), 16 << 20))


def summing_bytes(cells: int) -> int:
    """Return the bytes for the sums of the blocks of a global window, which are kept while threads share them."""
    return min(cells // 8, 8 << 20)


def gathering_bytes(op: str, taps: int) -> int:
    """Return the bytes for the lines of a strip, and for sorting a window of so many taps."""
    strip = 0 if taps <= 64 else min(taps, 1024) * 4300
    return strip + (8 * taps if op in ("mode", "median") else 0)


def weighing_bytes(op: str, taps: int) -> int:
    """Return the bytes for sorting a block of so many cells with their weights."""
    return 16 * taps if op in ("mode", "median") else 0


def gradient_bytes(axes: Sequence[Axis]) -> int:
    """Return the bytes for the notes on the windows that touch a tile, which is at most two windows wide."""
    pooled = [axis for axis in axes if axis.ksize > 1]
    touching = math.prod(min(axis.outputs, 3 * axis.span // axis.stride + 2) for axis in pooled)
    return max(16 * touching, min(4 << 20, 1024 * math.prod(min(axis.size, 4 * axis.span) for axis in pooled)))

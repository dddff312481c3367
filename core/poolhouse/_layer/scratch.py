"""The most memory that one thread of each family of kernels needs, beyond what fits in a cache."""

from .windows import Axis


def pooling_bytes(w: Axis, channels: int) -> int:
    """Return the bytes for the row buffers of wide windows, which hold a few windows' worth of columns."""
    if w.size <= 256 or w.span <= 256:
        return 0
    column = 256 * min(channels, 32)
    # Past 16 MiB, buffers pay only where many windows overlap.
    return min(column * min(w.span, w.size), max(column * min(w.span, w.outputs), 16 << 20))


def gathering_bytes(op: str, taps: int) -> int:
    """Return the bytes for the lines of a strip, and for sorting a window of so many taps."""
    strip = 0 if taps <= 64 else min(taps, 1024) * 4300
    return strip + (8 * taps if op in ("mode", "median") else 0)

"""Where onnxruntime leaves the rules of rules.py."""

import math
from collections.abc import Sequence

from ..._types import float32
from ..target import Departure, Usage


def shifts_windows(padding: str, sizes: Sequence[int | None], ksize: Sequence[int], strides: Sequence[int]) -> bool:
    """Return whether SAME would need padding so negative that onnxruntime moves the windows. An unknown size may."""
    axes = zip(sizes, ksize, strides, strict=False)
    unread = (((size or stride) - 1) % stride + 1 - window for size, window, stride in axes)
    return any(cells >= (3 if padding == "SAME_LOWER" else 2) for cells in unread)


def departure(usage: Usage) -> Departure | None:
    """Return how onnxruntime departs from the rules, with graph optimization or without."""
    pool = usage.pool
    if not pool.padding.startswith("SAME"):
        return None
    if pool.dilated:
        return Departure("onnxruntime forgets dilation in SAME padding")
    if shifts_windows(pool.padding, usage.sizes, pool.ksize, pool.strides):
        return Departure("onnxruntime shifts the windows where SAME would need negative padding")
    return None


def fused_departure(usage: Usage) -> Departure | None:
    """Return how a default session departs from the rules."""
    pool, given, wanted = usage.pool, usage.pool.quantization, usage.pool.output_quantization
    if (found := departure(usage)) or not (pool.op == "avg" and given and wanted and usage.dtype in ("int8", "uint8")):
        return found
    if pool.dilated or usage.states_dilations:
        return Departure("a default session fails on an 8-bit average that has dilations")
    if usage.is_whole:
        factor = float32(given.scale / float32(wanted.scale * math.prod(pool.ksize)))
        is_in_range = 2**-32 <= factor < 256
        return None if is_in_range else Departure("a default session fails on a global average with such scales")
    if usage.dtype == "int8" and usage.is_ported:
        return Departure("a default session on x86 pools int8 as uint8 inside a model", {"as_uint8": True})
    return None

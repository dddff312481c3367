"""Where onnxruntime leaves the rules of rules.py."""

import math

from ..._types import float32
from ..target import Departure, Usage


def departure(usage: Usage) -> Departure | None:
    """With graph optimization or without."""
    pool = usage.pool
    if not pool.padding.startswith("SAME"):
        return None
    if pool.dilated:
        return Departure("onnxruntime forgets dilation in SAME padding")
    axes = zip(usage.sizes, pool.ksize, pool.strides, strict=True)
    if max((size - 1) % stride + 1 - ksize for size, ksize, stride in axes) >= 2 + (pool.padding == "SAME_LOWER"):
        return Departure("onnxruntime shifts the windows where SAME would need negative padding")
    return None


def fused_departure(usage: Usage) -> Departure | None:
    """In a default session."""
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

"""Where a default LiteRT interpreter leaves the rules of rules.py, which are those of the reference kernels."""

import math
from fractions import Fraction

from ..._types import RANGES, float32
from ..dialect import Quantization
from ..rounding import half_away
from ..target import Departure, Usage

_BOUNDS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}
"""These activations have a bound that may lie between two steps."""


def _xnnpack_clamp(bounds: tuple[float, float], quantization: Quantization, dtype: str) -> Departure | None:
    """XNNPACK adds the zero point in float32, and then rounds a half to even."""
    (scale, zero_point), (lowest, highest) = quantization, RANGES[dtype]
    steps = [min(max(float32(bound / scale), lowest - zero_point), highest - zero_point) for bound in bounds]
    lo, hi = (round(float32(one + zero_point)) for one in steps)
    if [lo, hi] == [zero_point + half_away(Fraction(one)) for one in steps]:
        return None
    reason = "a default interpreter rounds this activation's bounds otherwise than the reference kernels do"
    return Departure(reason, {"activation": "NONE", "output_min": lo, "output_max": hi})


def departure(usage: Usage) -> Departure | None:
    pool = usage.pool
    if pool.op == "avg" and usage.dtype == "int16" and math.prod(map(min, pool.ksize, usage.sizes)) > 2**16:
        return Departure("LiteRT's sum of over 65,536 cells of int16 can wrap at 32 bits")
    is_delegated = usage.dtype in ("int8", "uint8") and not pool.skips
    if pool.op == "max" and is_delegated and pool.quantization and pool.activation in _BOUNDS:
        return _xnnpack_clamp(_BOUNDS[pool.activation], pool.quantization, usage.dtype)
    return None

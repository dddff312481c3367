"""Values like those of a trained network, on which the audit measures how often two runtimes differ."""

import math

import numpy as np

from ..._explaining.sums import levels_of
from ..._layer.arithmetic import Arithmetic
from ..._types import DTYPES, Array, is_float
from ..faults.windows import Units

_FLOAT_ENDS = -4.0, 4.0


def random_bytes(seed: int, *shape: int) -> Array:
    size = math.prod(shape)
    return np.random.PCG64(seed).random_raw(-(-size // 8)).astype("<u8").view(np.uint8)[:size].reshape(shape)


def activations(arithmetic: Arithmetic, shape: tuple[int, ...], cases: int) -> Array:
    """Return cases along a last axis, and then two more: all at the bottom of the range, and all at its top.

    Each case is bell-shaped around a real 0, with its own level and spread. A range that starts at 0 rectifies it.
    """
    dtype, zero = arithmetic.in_type, Units.of(arithmetic).in_zero
    lowest, highest = _FLOAT_ENDS if is_float(dtype) else levels_of(dtype)
    first, second = random_bytes(0, 2, *shape, cases)
    level, spread = random_bytes(1, 2, cases).astype(np.float32)
    values = (first.astype(np.float32) - second) * (spread / 256 + 0.25) + (level - 128) / 2
    values = np.clip(values * np.float32(max(highest - zero, zero - lowest) / 384) + zero, lowest, highest)
    ends = np.broadcast_to(np.array([lowest, highest], DTYPES[dtype]), (*shape, 2))
    return np.concatenate([np.asarray(values if is_float(dtype) else np.rint(values), DTYPES[dtype]), ends], axis=-1)

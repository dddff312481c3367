"""How far from the source's answer a translation can be, if it has the right windows and divisors."""

import math

from ..._frameworks.dialect import UNSCALED
from ..._layer.layer import Layer
from ..._types import RANGES, is_float
from ..answers import ErrorBound

_STEP_OF = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
"""The gap between neighbouring values, relative to them."""
_SMALLEST = {"float16": 2.0**-24}
_OTHER_ROUNDINGS = 16
"""Any translation rounds fewer times than this, apart from in its sum."""


def in_words(bound: ErrorBound, in_steps: bool) -> str:
    absolute, relative = bound["absolute"], bound["relative"]
    parts = [f"{absolute:g}" + f" step{'s' * (absolute != 1)}" * in_steps] if absolute else []
    parts += [f"{relative:g} times the largest input"] if relative else []
    return " plus ".join(parts)


def _rounded_up(value: float) -> float:
    """Round up to two significant digits."""
    return float(f"{value * 1.05:.1e}")


def _overflows(layer: Layer, p: float, taps: int) -> bool:
    """Return whether some integers' powers pass float32's range."""
    arithmetic = layer.arithmetic
    if is_float(arithmetic.in_type):
        return False
    largest = 2 * RANGES[arithmetic.in_type][1] * (arithmetic.in_quant or UNSCALED).scale
    return p * math.log2(largest) + math.log2(taps) > 127


def bound_of(layer: Layer, sums_exactly: bool, extra_steps: float = 0.0) -> ErrorBound | None:
    """Return a bound that allows both sides float32's worst error, or None if that may be as large as the answer.

    `extra_steps` is how much further off the translation can be than one rounding to the nearest integer would be.
    """
    arithmetic, power = layer.arithmetic, layer.arithmetic.power
    taps = 1 if arithmetic.op in ("max", "min") else math.prod(axis.most_taps for axis in layer.spatial_axes)
    error = (_OTHER_ROUNDINGS + (0 if sums_exactly else taps)) * _STEP_OF["float32"]
    gain = taps / arithmetic.fixed_divisor if arithmetic.fixed_divisor else 1 if arithmetic.divides else taps
    if error > 0.1 or (power and (not 1 / 8 <= power.p <= 8 or _overflows(layer, power.p, taps))):
        return None
    if power:
        gain = (gain * power.gain) ** (1 / power.p)
        cancels = power.p % 2 == 1 and not power.magnitude  # terms may cancel, and the root magnifies what is left
        error = 2 * error ** (1 / power.p) if cancels else 8 * error * max(1, 1 / power.p)
    error = error * 1.2 + sum(_STEP_OF.get(kind, 0) for kind in (arithmetic.pooled_type, arithmetic.out_type))

    scale, zero_point = arithmetic.in_quant or UNSCALED
    out_scale, out_zero_point = arithmetic.out_quant or UNSCALED
    relative, absolute = error * gain * scale, sum(_SMALLEST.get(kind, 0) for kind in layer.tensor_types.values())
    absolute += relative * abs(zero_point) + _SMALLEST.get(arithmetic.pooled_type, 0)
    if not is_float(arithmetic.in_type) and RANGES[arithmetic.in_type][1] < 2**16:
        absolute, relative = absolute + relative * (RANGES[arithmetic.in_type][1] + 1), 0
    if not arithmetic.integer_result:
        return ErrorBound(absolute=_rounded_up(absolute), relative=_rounded_up(relative))
    steps = absolute / out_scale + abs(out_zero_point) * 4 * _STEP_OF["float32"]
    steps += max(map(abs, arithmetic.stored_bounds())) * _STEP_OF["float32"] * _clamps_wide_integers(layer)
    if "int32" in (arithmetic.in_type, arithmetic.out_type):  # a target may saturate before it adds the zero point
        steps += abs(out_zero_point)
    if extra_steps:
        steps += extra_steps + _beyond_nearest(layer)
    if not math.isfinite(steps + relative / out_scale):
        return None
    steps = 1 + (math.ceil(steps) if relative and steps > 0.01 else math.floor(steps))
    if is_float(arithmetic.out_type):
        return ErrorBound(absolute=_rounded_up(steps * out_scale + absolute), relative=_rounded_up(2 * relative))
    return ErrorBound(absolute=steps, relative=_rounded_up(2 * relative / out_scale))


def _beyond_nearest(layer: Layer) -> float:
    """Return by how much more than half a step the source's own rounding can miss the real value."""
    roundings = layer.arithmetic.roundings
    if not roundings:
        return 0.5 if layer.arithmetic.to_integer == "real" else 0.0
    return 0.0 if all(one.is_nearest for one in (roundings.rest, roundings.first) if one) else 0.5


def _clamps_wide_integers(layer: Layer) -> bool:
    """Return whether the user's clamp is one that float32 may not hold."""
    arithmetic = layer.arithmetic
    return any(abs(end) > 2**24 and end not in RANGES[arithmetic.out_type] for end in arithmetic.stored_bounds())

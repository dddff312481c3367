"""How TFLite computes."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..._errors import refusal
from ..._types import float32
from ..dialect import Average, Dialect, Quantization, Rounding, Roundings
from ..rounding import NARRATIONS, Step, half_away, whole


def _average(case: Average) -> Roundings:
    """The mean of the stored values, so the zero point does not move a tie."""
    return Roundings(Rounding("away", per_divisor=case.in_quant.zero_point))


def _check(in_quant: Quantization, out_quant: Quantization) -> None:
    """LiteRT would silently ignore the output's quantization."""
    for name, ours, theirs in zip(("output_scale", "output_zero_point"), in_quant, out_quant, strict=True):
        if ours != theirs:
            raise refusal(name, f"the input's ({ours}) in tflite, whose pooling cannot requantize", theirs)


_DEFAULT = Dialect(
    "tflite",
    variant="pool",
    finite_results=True,
    may_flush=True,
    lp="mean",
    plain_average="away",
    quantized_average=_average,
    check_quantization=_check,
)


def _mean(case: Average) -> Roundings:
    scale, zero_point = case.out_quant
    return Roundings(Rounding("requantize", above=case.in_quant.scale, below=scale, post=zero_point))


def _xnnpack_mean(case: Average) -> Roundings:
    """XNNPACK takes only bytes. It sums the stored values, and folds both zero points into one float32."""
    if case.in_type not in ("int8", "uint8"):
        return _mean(case)
    ratio, zero_point = float32(case.in_quant.scale / case.out_quant.scale), case.in_quant.zero_point
    return Roundings(Rounding("affine", zero_point, above=ratio, below=zero_point, pre=case.out_quant.zero_point))


def _requantized(rounding: Rounding, t: int, divisor: int, sides: list[int]) -> list[Step]:
    multiplier, left, right = rounding.fixed_point(divisor)
    high = ((t << left) * multiplier + 2**30) >> 31
    origin = (
        f"{multiplier} * 2^{left - right - 31} stands for {rounding.above:.9g} / ({rounding.below:.9g} * {divisor})"
    )
    return [
        ("scale", f"{t} * {multiplier} / 2^{31 - left}, half up; {origin}", high),
        ("round", f"{high} / 2^{right}, half away from zero", half_away(Fraction(high, 2**right))),
    ]


def _affine(rounding: Rounding, t: int, divisor: int, sides: list[int]) -> list[Step]:
    factor = float32(float32(1 / float32(divisor)) * rounding.above)
    offset = float32(rounding.pre - float32(float32(rounding.below * float32(divisor)) * factor))
    y = float32(float32(float32(t) * factor) + offset)
    detail = f"{t} * m + ({rounding.pre} - {rounding.below} * {divisor} * m), m = 1 / {divisor} * {rounding.above:.9g}"
    return [("scale", f"{detail}, in float32", y), ("round", "half to even", whole(np.rint(y)))]


NARRATIONS["requantize"] = _requantized
NARRATIONS["affine"] = _affine

_MEAN = replace(
    _DEFAULT,
    variant="mean",
    is_global_average=True,
    finite_results=False,
    quantized_average=_mean,
    check_quantization=None,
)

DIALECTS = (_DEFAULT, _MEAN, replace(_MEAN, variant="mean_xnnpack", quantized_average=_xnnpack_mean))

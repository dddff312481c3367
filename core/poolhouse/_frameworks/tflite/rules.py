"""How TFLite computes."""

from dataclasses import replace

from ..._errors import refusal
from ..._types import float32
from ..dialect import Average, Dialect, Quantization, Roundings
from ..rounding import HalfAway
from .formulas import Affine, Requantized


def _average(case: Average) -> Roundings:
    """Return the rounding. It takes the mean of the stored values, so the zero point does not move a tie."""
    return Roundings(HalfAway(per_divisor=case.in_quant.zero_point))


def _check(in_quant: Quantization, out_quant: Quantization) -> None:
    """Refuse a change of scale or zero point, which LiteRT would silently ignore."""
    for name, ours, theirs in zip(("output_scale", "output_zero_point"), in_quant, out_quant, strict=True):
        if ours != theirs:
            raise refusal(name, f"the input's ({ours}) in tflite, whose pooling cannot requantize", theirs)


_DEFAULT = Dialect(
    "tflite",
    variant="pool",
    finite_results=True,
    may_flush=True,
    lp="mean",
    plain_average=HalfAway,
    quantized_average=_average,
    check_quantization=_check,
)


def _mean(case: Average) -> Roundings:
    scale, zero_point = case.out_quant
    return Roundings(Requantized(above=case.in_quant.scale, below=scale, post=zero_point))


def _xnnpack_mean(case: Average) -> Roundings:
    """XNNPACK takes only bytes. It sums the stored values, and folds both zero points into one float32."""
    if case.in_type not in ("int8", "uint8"):
        return _mean(case)
    ratio, zero_point = float32(case.in_quant.scale / case.out_quant.scale), case.in_quant.zero_point
    return Roundings(Affine(zero_point, above=ratio, below=zero_point, pre=case.out_quant.zero_point))


_MEAN = replace(
    _DEFAULT,
    variant="mean",
    is_global_average=True,
    finite_results=False,
    quantized_average=_mean,
    check_quantization=None,
)

DIALECTS = (_DEFAULT, _MEAN, replace(_MEAN, variant="mean_xnnpack", quantized_average=_xnnpack_mean))

"""How QNNPACK computes."""

from ..._errors import refusal
from ..._types import float32
from ..dialect import Average, Dialect, Quantization, Roundings
from ..rounding import Scaled


def _average(case: Average) -> Roundings:
    scale, zero_point = case.out_quant
    return Roundings(Scaled(above=case.in_quant.scale, below=scale, post=zero_point))


def _check(in_quant: Quantization, out_quant: Quantization) -> None:
    if not 1 / 256 <= float32(in_quant.scale / out_quant.scale) < 256:
        allowed = f"such that input_scale ({in_quant.scale}) / output_scale is in [1/256, 256), QNNPACK's own limit"
        raise refusal("output_scale", allowed, out_quant.scale)


_DIALECT = Dialect(
    "qnnpack",
    counts_padding=True,
    nan="propagates",
    nan_with_indices="propagates",
    replicates_border=True,
    plain_average=Scaled,
    quantized_average=_average,
    check_quantization=_check,
)

DIALECTS = (_DIALECT,)

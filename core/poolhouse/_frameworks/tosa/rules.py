"""How TOSA computes."""

from ..._errors import refusal
from ..dialect import Average, Dialect, Quantization, Roundings
from .formulas import Reciprocal


def _average(case: Average) -> Roundings:
    return Roundings(Reciprocal(post=case.out_quant.zero_point))


def _check(in_quant: Quantization, out_quant: Quantization) -> None:
    if in_quant.scale != out_quant.scale:
        allowed = f"the input's ({in_quant.scale}) in tosa, whose pooling can change only the zero point"
        raise refusal("output_scale", allowed, out_quant.scale)


DIALECTS = (
    Dialect(
        "tosa",
        nan="propagates",
        nan_with_indices="propagates",
        plain_average=Reciprocal,
        quantized_average=_average,
        check_quantization=_check,
    ),
)

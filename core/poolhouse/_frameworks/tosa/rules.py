"""How TOSA computes."""

from ..._errors import refusal
from ..dialect import Average, Dialect, Quantization, Rounding, Roundings
from ..rounding import NARRATIONS, Step


def _average(case: Average) -> Roundings:
    return Roundings(Rounding("reciprocal", post=case.out_quant.zero_point))


def _check(in_quant: Quantization, out_quant: Quantization) -> None:
    if in_quant.scale != out_quant.scale:
        allowed = f"the input's ({in_quant.scale}) in tosa, whose pooling can change only the zero point"
        raise refusal("output_scale", allowed, out_quant.scale)


def _by_reciprocal(rounding: Rounding, t: int, divisor: int, sides: list[int]) -> list[Step]:
    bits = (divisor - 1).bit_length()
    multiplier, shift = ((2**30 + 1) << bits) // divisor, 30 + bits
    return [
        (
            "scale",
            f"{t} * {multiplier} / 2^{shift}, where the factor is just above 1 / {divisor}",
            t * multiplier / 2**shift,
        ),
        ("round", "half up", (t * multiplier + 2 ** (shift - 1)) >> shift),
    ]


NARRATIONS["reciprocal"] = _by_reciprocal

DIALECTS = (
    Dialect(
        "tosa",
        nan="propagates",
        nan_with_indices="propagates",
        plain_average="reciprocal",
        quantized_average=_average,
        check_quantization=_check,
    ),
)

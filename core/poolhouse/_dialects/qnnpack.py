"""QNNPACK as PyTorch 2.13 ships it."""

from .._errors import refusal
from .._types import float32
from .rules import Average, Dialect, Quantization, Rounding, Roundings


def _average(case: Average) -> Roundings:
    return Roundings(Rounding("scale", above=case.given.scale, below=case.wanted.scale, post=case.wanted.zero_point))


def _check(given: Quantization, wanted: Quantization) -> None:
    if not 1 / 256 <= float32(given.scale / wanted.scale) < 256:
        allowed = f"such that input_scale ({given.scale}) / output_scale is in [1/256, 256), QNNPACK's own limit"
        raise refusal("output_scale", allowed, wanted.scale)


DIALECT = Dialect(
    "qnnpack",
    counts_padding=True,
    nan="propagates",
    nan_with_indices="propagates",
    replicates_border=True,
    plain_average="scale",
    quantized_average=_average,
    check_quantization=_check,
)

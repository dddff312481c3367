"""How ONNX computes."""

from dataclasses import replace

from ..dialect import Average, Dialect, Fusion, Roundings
from ..rounding import Rounding

_DEFAULT = Dialect(
    "onnx",
    variant="unfused",  # DequantizeLinear, the pool, QuantizeLinear
    channels_first=True,
    default_ranks=(3, 4, 5),
    unit_strides=True,
    begins_then_ends=True,
    nan="kept_if_first",
    index_order="channels_first",
)


def _whole_input(case: Average) -> Roundings:
    """QLinearGlobalAveragePool, which a window that is the whole input also runs."""
    scale, zero_point = case.out_quant
    return Roundings(Rounding("scale", above=case.in_quant.scale, below=scale, post=zero_point))


DIALECTS = (_DEFAULT, replace(_DEFAULT, variant="fused", fusion=Fusion(("int8", "uint8"), _whole_input)))

"""How ONNX computes."""

from dataclasses import replace

from ..dialect import Average, Dialect, Fusion, Roundings
from ..rounding import Scaled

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
    """Return the rounding of QLinearGlobalAveragePool, which also runs any window that is the whole input."""
    scale, zero_point = case.out_quant
    return Roundings(Scaled(above=case.in_quant.scale, below=scale, post=zero_point))


DIALECTS = (_DEFAULT, replace(_DEFAULT, variant="fused", fusion=Fusion(("int8", "uint8"), _whole_input)))

"""How PyTorch computes."""

from dataclasses import replace
from functools import partial

from ..._types import float32
from ..dialect import Average, Dialect, Roundings
from ..rounding import Scaled, TowardZero
from .formulas import Fused, PerAxis, Quotient

_ADAPTIVE_GROUP = 8


def _average(case: Average, group: int) -> Roundings:
    """Return the roundings. A vector takes `group` channels, and those left over take a loop that rounds otherwise."""
    ratio, zero = float32(case.in_quant.scale / case.out_quant.scale), case.out_quant.zero_point
    usual = Scaled(above=ratio, pre=zero)
    grouped = case.channels - case.channels % (_ADAPTIVE_GROUP if case.adaptive else group)
    if case.in_quant != case.out_quant or (case.adaptive and case.fixed_divisor):
        return Roundings(usual)
    if not case.adaptive:
        vectorized = case.channels_last or case.rank == 3
        return Roundings(usual, Scaled(post=zero), grouped if vectorized else 0)
    if case.rank == 3 and case.one_cell:
        return Roundings(Quotient(per_divisor=zero))
    if case.channels_last:
        return Roundings(usual, Fused(pre=zero), grouped)
    return Roundings(PerAxis(per_divisor=zero))


_DEFAULT = Dialect(
    "pytorch",
    variant="avx2",
    channels_first=True,
    counts_padding=True,
    nan="propagates",
    nan_with_indices="propagates",
    index_order="per_plane",
    lp="signed",
    plain_average=TowardZero,
    quantized_average=partial(_average, group=8),
)

DIALECTS = (_DEFAULT, replace(_DEFAULT, variant="avx512", quantized_average=partial(_average, group=16)))

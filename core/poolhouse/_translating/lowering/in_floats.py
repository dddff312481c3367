"""A layer as the target's operator on floats, between conversions."""

import math
from typing import assert_never

from ..._frameworks.actions import Binary, Clip, Dequantize, Quantize, Unary
from ..._frameworks.dialect import Quantization
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Kind, Power, within
from ..._types import RANGES, is_float
from .chain import NARROW_FLOATS, Chain, keeps_units
from .divisors import constant
from .matching import Match, correction
from .ties import TIES


class InFloats(Chain):
    def _compute(self) -> None:
        arithmetic = self.arithmetic
        if not self.target.floats:
            raise Inexpressible(self._integer_limit())
        match arithmetic.kind:
            case Kind.EXTREME if keeps_units(arithmetic):  # Scaling keeps the order, so stored values will do.
                self._widen()
                self._extreme()
                if self.reasons or self.has_empty_max or arithmetic.stored_bounds() != RANGES[arithmetic.in_type]:
                    self._saturate()
                self._cast(arithmetic.out_type)
            case Kind.EXTREME:
                self._to_floats()
                self._finish(self._extreme(may_fuse=True), same_bits=True)
            case Kind.SUM:
                self._to_floats()
                fused, is_usual = self._sum()
                self._finish(fused, same_bits=self._judge_sum(is_usual))
            case _:
                assert_never(arithmetic.kind)
        if self.reasons and self.layer.index_steps and arithmetic.in_type in ("float64", "int32", "int64"):
            self.is_bounded = False  # Cells that round to one float tie, so an index may be another cell's.

    def _integer_limit(self) -> str:
        """Return why a target that has no floats cannot pool the layer's integers either."""
        if self.arithmetic.op not in ("max", "avg"):
            return f"it has no {self.arithmetic.op}"
        if self.dtype not in self.target.integer_maxima:
            return f"it pools only {' or '.join(self.target.integer_maxima)}"
        return "it keeps the input's type, scale and zero point"

    def _has_operator_for(self, dtype: str, quant: Quantization) -> bool:
        """Return whether the target's own operator may convert between these integers and floats."""
        arithmetic = self.arithmetic
        is_rewritten = arithmetic.kind is Kind.EXTREME or (arithmetic.in_quant and arithmetic.out_quant)
        if self.target.fuses_quantization and is_rewritten:
            return False
        return self.target.can_quantize(dtype, quant) and self._allows(Quantize(quant, dtype), Dequantize(quant))

    def _to_floats(self) -> None:
        quant = self.arithmetic.in_quant
        if not quant:
            self._widen()
        elif self._has_operator_for(self.dtype, quant):
            self._add(Dequantize(quant))
        else:
            if RANGES[self.dtype][1] > 2**24:
                self.reasons.append(f"float32 does not hold every {self.dtype}")
            self._scale_up(quant)

    def _widen(self) -> None:
        in_type = self.dtype
        is_wide = in_type in ("float64", "int32", "int64")
        self._cast("float64" if is_wide and "float64" in self.target.floats else "float32")
        if in_type == "int64" or (is_wide and self.dtype == "float32"):
            self.reasons.append(f"{self.dialect.name} pools it as {self.dtype}, which does not hold every {in_type}")

    def _native_lp(self, power: Power) -> Match | None:
        """Return the target's own lp operator, if that computes the layer's formula."""
        if power.magnitude != (self.dialect.lp != "signed") and power.p % 2:
            return None
        try:
            found = list(self._matches("lp"))
        except Inexpressible:  # An lp can still be made of powers and an average.
            return None
        for match in found:
            factor, tables = correction(self.layer, self.axes, match)
            is_mean = factor == 1 and not tables
            is_full = factor == math.prod(match.pool.ksize) and not tables
            is_sum = not self.arithmetic.divides or (is_full and not any(axis.edges for axis in self.axes))
            if is_mean if self.dialect.lp == "mean" else is_sum:
                return match
        return None

    def _sum(self) -> tuple[bool, bool]:
        """Add a sum, an average or an lp.

        Return whether the activation is fused, and whether the cells are added in row-major order and divided once.
        """
        power, may_fuse = self.arithmetic.power, not self.arithmetic.roundings
        if power:
            may_be_nan = power.p % 2 and power.p != 1 and not power.magnitude
            if may_be_nan and (self.arithmetic.integer_result or not self.target.passes_nan):
                self.reasons.append(f"a negative value can give NaN, which {self.runtime.title} does not treat alike")
                self.is_bounded = False
            if native := self._native_lp(power):
                return self._add_pool(native, 0.0, may_fuse), False
            if may_be_nan and not self.target.raises_negatives:
                raise Inexpressible("it has no power of a negative value")
            if power.magnitude if power.p % 2 else not self.target.raises_negatives:
                self._add(Unary("abs"))
            if power.p != 1:
                self._add(Binary("power", power.p))
        match, factor, tables = self._average()
        is_direct = factor == 1 and not tables and not power
        fused = self._add_pool(match, 0.0, may_fuse and is_direct)
        self._apply("multiply", factor)
        for at, ratios in tables.items():
            self._add(Binary("multiply", constant(self._runs({at: ratios}), lambda *factors: math.prod(factors))))
        if power and power.p != 1:
            self._add(Binary("power", 1 / power.p))
        return fused, is_direct and not match.pool.output_size and self.target.sums_in_order

    def _judge_sum(self, is_usual: bool) -> bool:
        """Return whether the target's sum has the source's bits. Add a reason where a float result would differ."""
        arithmetic = self.arithmetic
        if not arithmetic.integer_result:
            is_of_plain_integers = not (is_float(arithmetic.in_type) or arithmetic.in_quant or arithmetic.power)
            if (arithmetic.row_major or is_of_plain_integers) and not is_usual:
                self.reasons.append("the sum is not taken in row-major order and divided once")
            if self.dtype == "float32" and arithmetic.pooled_type == arithmetic.out_type == "float64":
                self.reasons.append(f"{self.dialect.name} sums it in float32")
        is_narrow = arithmetic.pooled_type in NARROW_FLOATS
        return is_usual and arithmetic.row_major and not is_narrow and not arithmetic.roundings

    # From pooled floats to the result

    def _finish(self, fused: bool, same_bits: bool) -> None:
        arithmetic = self.arithmetic
        if arithmetic.integer_result:
            quant = arithmetic.out_quant
            if not (self._quantize(quant, same_bits) if quant else self._to_plain_integers(same_bits)):
                self.reasons.append(TIES)
        else:
            self._clip(arithmetic.clamp if fused else within(arithmetic.activation, arithmetic.clamp))
            if arithmetic.pooled_type in NARROW_FLOATS:
                self._cast(arithmetic.pooled_type)
        self._cast(arithmetic.out_type)

    def _to_plain_integers(self, same_bits: bool) -> bool:
        """Make floats ready for the cast. Return whether the integers will be the source's."""
        arithmetic, in_type = self.arithmetic, self.arithmetic.in_type
        roundings = arithmetic.roundings
        self._to_whole(truncates=roundings.rest.formula == "truncate" if roundings else arithmetic.to_integer == "real")
        self._saturate()
        if is_float(in_type) and RANGES[arithmetic.out_type][1] > (2**53 if self.dtype == "float64" else 2**24):
            self.reasons.append(f"{self.dtype} does not hold the largest {arithmetic.out_type}, at which it saturates")
        is_small_sum = arithmetic.op == "sum" and not is_float(in_type) and self.taps * RANGES[in_type][1] < 2**20
        return same_bits or is_small_sum or self._rounds_as(None)

    def _quantize(self, quant: Quantization, same_bits: bool) -> bool:
        """Quantize the result, and return whether the integers are the source's.

        A result of floats goes through integers of the input's type.
        """
        arithmetic = self.arithmetic
        self._cast("float32")
        same_bits &= not arithmetic.roundings
        if self._has_operator_for(self.stored, quant):
            if arithmetic.stored_bounds() != RANGES[self.stored]:
                self._add(Clip(*((q - quant.zero_point) * quant.scale for q in arithmetic.stored_bounds())))
            self._add(Quantize(quant, self.stored))
            same_bits &= arithmetic.to_integer == self.target.quantizer and not arithmetic.early_zero
            if is_float(arithmetic.out_type):
                self._add(Dequantize(quant))
        else:
            self._scale_down(quant)
            if RANGES[self.stored][1] > 2**24:
                self.reasons.append(f"float32 does not hold every {self.stored}")
            if is_float(arithmetic.out_type):
                self._scale_up(quant)
        return same_bits or self._rounds_as(None)

"""A layer as a chain of actions that a target has, with the reasons why its answer may differ."""

import math
from dataclasses import replace
from typing import Any, assert_never

from .._frameworks.dialect import UNSCALED, Average, Roundings
from .._frameworks.framework import Runtime
from .._frameworks.writing import Action, ActionKind, Pool
from .._layer.arithmetic import Arithmetic, Kind, Power, within
from .._layer.geometry import spatial
from .._layer.layer import Layer, index_steps_of
from .._types import RANGES, is_float
from .matching import Inexpressible, Match, correction, divisors_of, matches, nested

_TIES = "the two round differently, so a result may be one step off where the exact value is at or near a half"
_NARROW_FLOATS = ("float16", "bfloat16")


def _keeps_units(arithmetic: Arithmetic) -> bool:
    """Whether the result is of integers that mean what the input's do."""
    same_units = (arithmetic.in_type, arithmetic.in_quant) == (arithmetic.out_type, arithmetic.out_quant)
    lost_in_float32 = arithmetic.roundings is None and arithmetic.in_type in ("int32", "int64")
    return same_units and not is_float(arithmetic.in_type) and not lost_in_float32


def _truncates(arithmetic: Arithmetic) -> bool:
    roundings = arithmetic.roundings
    return roundings.rest.formula == "truncate" if roundings else arithmetic.to_integer == "real"


class Lowering:
    """Its `actions` rearrange the input, pool it as integers or as floats, and rearrange the result."""

    def __init__(self, layer: Layer, runtime: Runtime, activation: str) -> None:
        self.layer, self.arithmetic, self.activation = layer, layer.arithmetic, activation
        self.runtime, self.target, self.dialect = runtime, runtime.target, runtime.dialect
        self.actions: list[Action] = []
        self.reasons: list[str] = []
        self.dtype = self.arithmetic.in_type  # of the latest action's result
        self.in_integers = _keeps_units(self.arithmetic) and self.dtype in self._integer_types()
        self._check_zero_points()
        space = self._space()
        self.axes = [layer.axes[letter] for letter in space]
        self.taps = math.prod(axis.ksize for axis in self.axes)

        letters = f"NC{space}" if self.target.channels_first else f"N{space}C"
        self._arrange(layer.windows.data_format, letters)
        if self.in_integers:
            self._pool_integers()
        else:
            self._pool_floats()
        self._arrange(letters, layer.windows.output_format)
        ours, theirs = layer.index_steps, index_steps_of(self.dialect.index_order, layer.axes)
        if ours and any(ours[at] != theirs[at] for at, axis in layer.axes.items() if axis.size > 1):
            self.reasons.append(f"{self.dialect.name} numbers its indices another way")

    def _integer_types(self) -> tuple[str, ...]:
        """Those in which the target has this operation."""
        if self.arithmetic.op == "max" and (self.target.adapts_integer_maxima or not self.layer.windows.output_size):
            return self.target.integer_maxima
        if self.arithmetic.op == "avg" and (self.target.averages_plain_integers or self.arithmetic.in_quant):
            return self.target.integer_averages
        return ()

    def _check_zero_points(self) -> None:
        arithmetic = self.arithmetic
        for dtype, quant in ((arithmetic.in_type, arithmetic.in_quant), (arithmetic.out_type, arithmetic.out_quant)):
            if dtype in self.target.symmetric and quant and quant.zero_point:
                raise Inexpressible(f"its {dtype} has a zero point of 0")

    def _space(self) -> str:
        """The spatial axes of the target's operator. Integers are never pooled in 1-D."""
        space = spatial(self.layer.windows.data_format)
        if space == "W" and (1 not in self.target.ranks or self.in_integers):
            space = "HW"
        if len(space) not in self.target.ranks:
            raise Inexpressible("it has no 3-D pooling")
        return space

    # Adding actions

    def _add(self, kind: ActionKind, value: Any = None, dtype: str | None = None) -> None:
        self.dtype = dtype or self.dtype
        self.actions.append(Action(kind, value, self.dtype))

    def _cast(self, dtype: str) -> None:
        if dtype != self.dtype:
            self._add("cast", dtype, dtype)

    def _clip(self, bounds: tuple[Any, Any], neutral: tuple[Any, Any] = (-math.inf, math.inf)) -> None:
        if bounds != neutral:
            self._add("clip", bounds)

    def _arrange(self, have: str, want: str) -> None:
        kept = list(have)
        for letter in [letter for letter in have if letter not in want]:
            self._add("squeeze", kept.index(letter))
            kept.remove(letter)
        order = [kept.index(letter) for letter in want if letter in kept]
        if order != sorted(order):
            self._add("transpose", order)
        for at, letter in enumerate(want):
            if letter not in kept:
                self._add("expand", at)

    def _add_pool(self, match: Match, fill: float, may_fuse: bool) -> bool:
        """Return whether the activation is fused, which it may be only if no later action changes values before it."""
        if any(map(any, match.pads)):
            self._add("pad", (match.pads, fill, match.pool.op == "max"))
        fused = may_fuse and self.target.fuses_activation
        self._add("pool", replace(match.pool, activation=self.activation) if fused else match.pool)
        return fused

    # Choosing the operator

    def _matches(self, op: str) -> list[Match]:
        arithmetic, windows = self.arithmetic, self.layer.windows
        plain = Pool(
            op,
            [axis.ksize for axis in self.axes],
            [axis.stride for axis in self.axes],
            [axis.dilation if axis.ksize > 1 else 1 for axis in self.axes],
            p=arithmetic.power.p if arithmetic.power and op == "lp" else 2.0,
            channel_window=windows.channel_window,
            indices=self.layer.index_steps is not None,
            quantization=(arithmetic.in_quant or UNSCALED) if self.in_integers else None,
            overfills=any(axis.ksize > axis.size for axis in self.axes),
            channels_last=windows.channels_last,
        )
        divisor = 1 if arithmetic.op == "sum" else arithmetic.fixed_divisor
        forms = [replace(plain, divisor=divisor), plain] if divisor else [plain]
        found = [match for form in forms for match in matches(self.layer, self.axes, form, self.runtime)]
        if not found and op != "lp":  # an lp can still be made of powers and an average
            raise Inexpressible(f"its pooling lacks {self.target.lacks}")
        return found

    def _average(self) -> tuple[Match, float, dict[int, list[float]]]:
        """The average that needs the least correction, with that correction."""
        corrected = [(match, *correction(self.layer, self.axes, match)) for match in self._matches("avg")]
        return min(corrected, key=lambda one: (len(one[2]), one[1] != 1))

    def _native_lp(self, power: Power) -> Match | None:
        """The target's own lp operator, if it is the layer's formula."""
        if power.magnitude != (self.dialect.lp != "signed") and power.p % 2:
            return None
        for match in self._matches("lp"):
            factor, tables = correction(self.layer, self.axes, match)
            is_mean = factor == 1 and not tables
            is_sum = not self.arithmetic.divides or (factor == self.taps and not any(axis.edges for axis in self.axes))
            if is_mean if self.dialect.lp == "mean" else is_sum:
                return match
        return None

    # Pooling stored integers

    def _free_of_ties(self) -> bool:
        """An average over an odd number of cells is never near a half, so all roundings to nearest give the same."""
        arithmetic, (lowest, highest) = self.arithmetic, RANGES[self.arithmetic.in_type]
        fixed = arithmetic.fixed_divisor
        factors = [fixed] if fixed else [n for axis in self.axes for n in divisors_of(axis, arithmetic.counts_padding)]
        # The mean is at least 1 / (2 * divisor) from a half, which float32's error must not bridge.
        is_clear = all(n % 2 for n in factors) and max(self.taps, fixed or 0) ** 2 * (highest - lowest) <= 2**22
        is_nearest = not (arithmetic.roundings and _truncates(arithmetic))
        return arithmetic.op == "avg" and arithmetic.in_quant == arithmetic.out_quant and is_clear and is_nearest

    def _target_roundings(self, pool: Pool) -> Roundings:
        assert self.dialect.quantized_average and pool.quantization
        channels = self.layer.axes["C"].size
        shape = channels, pool.channels_last or channels == 1, len(self.axes)
        adaptive = bool(pool.output_size), set(pool.output_size) == {1}, bool(pool.divisor)
        return self.dialect.quantized_average(Average(pool.quantization, pool.quantization, *shape, *adaptive))

    def _integer_average(self) -> Match:
        match, factor, tables = self._average()
        if factor != 1 or tables:
            raise Inexpressible("its integer average has no such divisor; it divides by the cells that it reads")
        if self.target.rounds_irregularly(match.pool, math.prod(axis.size for axis in self.axes)):
            self.reasons.append(f"{self.runtime.title}'s kernel for this shape departs from its own rounding rules")
        elif self._target_roundings(match.pool) != self.arithmetic.roundings and not self._free_of_ties():
            self.reasons.append(_TIES)
        return match

    def _pool_integers(self) -> None:
        arithmetic = self.arithmetic
        match arithmetic.kind:
            case Kind.EXTREME:
                match, fill = self._matches("max")[0], RANGES[self.dtype][0]
            case Kind.SUM:
                match, fill = self._integer_average(), (arithmetic.in_quant or UNSCALED).zero_point
            case _:
                assert_never(arithmetic.kind)
        # A source that pools in floats rounds the activation's bounds in another way than a fused one does.
        fused = self._add_pool(match, fill, may_fuse=arithmetic.roundings is not None)
        self._clip(arithmetic.clamp if fused else arithmetic.stored_bounds(), RANGES[self.dtype])

    # Pooling floats

    def _pool_floats(self) -> None:
        arithmetic = self.arithmetic
        if not self.target.floats:
            types = " or ".join(self.target.integer_maxima)
            raise Inexpressible(f"it takes the max or avg of {types}, and keeps the input's scale and zero point")
        if "bfloat16" in (arithmetic.in_type, arithmetic.out_type) and not self.target.has_bfloat16:
            raise Inexpressible("its Python interface has no bfloat16")
        match arithmetic.kind:
            case Kind.EXTREME if _keeps_units(arithmetic):  # scaling keeps the order, so the stored values will do
                self._to_floats(dequantize=False)
                self._extreme(may_fuse=False)
                self._clip(arithmetic.stored_bounds(), RANGES[arithmetic.in_type])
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

    def _to_floats(self, dequantize: bool = True) -> None:
        in_type = self.arithmetic.in_type
        if self.arithmetic.in_quant and dequantize:
            if in_type not in self.target.quantizes:
                raise Inexpressible(f"it does not dequantize {in_type}")
            self._add("dequantize", self.arithmetic.in_quant, "float32")
            return
        is_wide = in_type in ("float64", "int32", "int64")
        self._cast("float64" if is_wide and "float64" in self.target.floats else "float32")
        if in_type == "int64" or (is_wide and self.dtype == "float32"):
            self.reasons.append(f"{self.dialect.name} pools it as {self.dtype}, which does not hold every {in_type}")

    def _extreme(self, may_fuse: bool) -> bool:
        """Return whether the activation is fused. A min is a max between two negations."""
        negations = [Action("negate", None, self.dtype)] if self.arithmetic.op == "min" else []
        self.actions += negations
        fused = self._add_pool(self._matches("max")[0], -math.inf, may_fuse and not negations)
        self.actions += negations
        return fused

    def _sum(self) -> tuple[bool, bool]:
        """Return whether the activation is fused, and whether the sum and division are the frameworks' usual ones."""
        power, may_fuse = self.arithmetic.power, not self.arithmetic.roundings
        if power:
            if power.p % 2 and not power.magnitude and not self.target.passes_nan:
                title = self.runtime.title
                self.reasons.append(f"a negative sum gives NaN, which {title}'s operators do not always pass on")
            if native := self._native_lp(power):
                return self._add_pool(native, 0.0, may_fuse), False
            if power.p % 2 and power.magnitude:
                self._add("abs")
            self._add("power", power.p)
        match, factor, tables = self._average()
        is_direct = factor == 1 and not tables and not power
        fused = self._add_pool(match, 0.0, may_fuse and is_direct)
        if factor != 1:
            self._add("multiply", factor)
        for at, ratios in tables.items():
            self._add("multiply", nested(ratios, len(self.axes) - at - self.target.channels_first))
        if power and power.p != 1:
            self._add("power", 1 / power.p)
        return fused, is_direct and not match.pool.output_size

    def _judge_sum(self, is_usual: bool) -> bool:
        """Return whether the target's sum has the very bits of the source's. Say so where a float result shows it."""
        arithmetic = self.arithmetic
        if not arithmetic.integer_result:
            if arithmetic.row_major and not is_usual:
                self.reasons.append("the sum is not taken in row-major order and divided once, so last bits may differ")
            if self.dtype == "float32" and arithmetic.pooled_type == arithmetic.out_type == "float64":
                self.reasons.append(f"{self.dialect.name} sums it in float32")
        is_narrow = arithmetic.pooled_type in _NARROW_FLOATS
        return is_usual and arithmetic.row_major and not is_narrow and not arithmetic.roundings

    # From pooled floats to the result

    def _finish(self, fused: bool, same_bits: bool) -> None:
        arithmetic = self.arithmetic
        if arithmetic.integer_result:
            agrees = self._quantize(same_bits) if arithmetic.out_quant else self._to_plain_integers(same_bits)
            if not agrees:
                self.reasons.append(_TIES)
        else:
            self._clip(arithmetic.clamp if fused else within(arithmetic.activation, arithmetic.clamp))
            if arithmetic.pooled_type in _NARROW_FLOATS:
                self._cast(arithmetic.pooled_type)
        self._cast(arithmetic.out_type)

    def _to_plain_integers(self, same_bits: bool) -> bool:
        """Make floats ready for the cast, which truncates. Return whether the integers will be the source's."""
        arithmetic, in_type = self.arithmetic, self.arithmetic.in_type
        if not _truncates(arithmetic):
            self._add("round")
        lo, hi = arithmetic.stored_bounds()
        self._clip((float(lo), float(hi)))
        if (in_type, arithmetic.out_type) == ("float64", "int64"):
            return False
        is_small_sum = arithmetic.op == "sum" and not is_float(in_type) and self.taps * RANGES[in_type][1] < 2**20
        return same_bits or is_small_sum or self._free_of_ties()

    def _quantize(self, same_bits: bool) -> bool:
        """Return whether the integers are the source's. A float result goes through integers of the input's type."""
        arithmetic, quant = self.arithmetic, self.arithmetic.out_quant
        assert quant
        stored = arithmetic.in_type if is_float(arithmetic.out_type) else arithmetic.out_type
        if stored not in self.target.quantizes:
            raise Inexpressible(f"it does not quantize to {stored}")
        self._cast("float32")
        if arithmetic.stored_bounds() != RANGES[stored]:
            self._add("clip", tuple((q - quant.zero_point) * quant.scale for q in arithmetic.stored_bounds()))
        self._add("quantize", quant, stored)
        if is_float(arithmetic.out_type):
            self._add("dequantize", quant, "float32")
        same_rounding = not arithmetic.roundings and arithmetic.to_integer == self.target.quantizer
        return (same_bits and same_rounding) or self._free_of_ties()

"""A layer as the target's own operator on stored integers."""

from dataclasses import replace

from ..._frameworks import RUNTIMES
from ..._frameworks.actions import Pool
from ..._frameworks.dialect import UNSCALED, Average, Dialect
from ..._frameworks.target import Inexpressible, Target, Usage
from ..._layer.layer import Layer
from ..._types import RANGES
from .chain import Chain, keeps_units
from .matching import Match, correction, has_one_whole_window
from .ties import TIES


def takes_integers(layer: Layer, target: Target) -> bool:
    """Return whether the target has this operation on the input's type and scales."""
    arithmetic = layer.arithmetic
    dtype, given, wanted = arithmetic.in_type, arithmetic.in_quant, arithmetic.out_quant
    if dtype in target.symmetric and any(quant and quant.zero_point for quant in (given, wanted)):
        return False
    if arithmetic.op == "max":
        is_able = target.adapts_integer_maxima or not layer.windows.output_size
        return is_able and keeps_units(arithmetic) and dtype in target.integer_maxima
    if arithmetic.op != "avg" or dtype not in target.integer_averages:
        return False
    if given and wanted and given != wanted:
        return dtype == arithmetic.out_type and target.requantizes(given, wanted)
    return keeps_units(arithmetic) and (target.averages_plain_integers or given is not None)


class InIntegers(Chain):
    def _needs_a_plane(self) -> bool:
        return self.arithmetic.op == "max" or not self.target.fuses_quantization

    def _plain(self, op: str) -> Pool:
        given, wanted = self.arithmetic.in_quant or UNSCALED, self.arithmetic.out_quant or UNSCALED
        return replace(super()._plain(op), quantization=given, output_quantization=wanted)

    def _compute(self) -> None:
        arithmetic = self.arithmetic
        if arithmetic.op == "max":
            match, fill = next(self._matches("max")), RANGES[self.dtype][0]
        else:
            match, fill = self._integer_average(), (arithmetic.in_quant or UNSCALED).zero_point
        # A source that pools in floats rounds the activation's bounds in another way than a fused one does.
        has_effect = arithmetic.stored_bounds() != arithmetic.clamp
        may_fuse = has_effect and arithmetic.roundings is not None and not self._departure(match, self.activation)
        fused = self._add_pool(match, fill, may_fuse)
        self._clip(arithmetic.clamp if fused else arithmetic.stored_bounds(), RANGES[self.dtype])

    def _departure(self, match: Match, activation: str = "NONE") -> str | None:
        """Return how the operator breaks its dialect's rules, if it does so in any runtime that the user may get."""
        pool, sizes = replace(match.pool, activation=activation), [axis.size for axis in self.axes]
        usage = Usage(pool, self.dtype, sizes, has_one_whole_window(match, self.axes))
        targets = [self.target, *(RUNTIMES[name].target for name in self.target.also_runs_as)]
        return next((found.reason for target in targets if (found := target.departs(usage))), None)

    def _integer_average(self) -> Match:
        match, factor, tables = self._average(counts_overhang=self.dialect.fusion is not None)
        if factor != 1 or tables:
            raise Inexpressible("its integer average has no such divisor; it divides by the cells that it reads")
        if departure := self._departure(match):
            raise Inexpressible(departure)
        dialects = [self.dialect, *(RUNTIMES[name].dialect for name in self.target.also_runs_as)]
        if any(one.fusion for one in dialects) and correction(self.layer, self.axes, match, True) != (1, {}):
            raise Inexpressible("its fused average counts overhang")
        if not all(self._rounds_alike(dialect, match) for dialect in dialects):
            self.reasons.append(TIES)
        self.sums_exactly = self.arithmetic.roundings is not None and not self.target.fuses_quantization
        return match

    def _rounds_alike(self, dialect: Dialect, match: Match) -> bool:
        pool, ours, channels = match.pool, self.arithmetic.roundings, self.layer.axes["C"].size
        assert pool.quantization and pool.output_quantization
        shape = channels, pool.channels_last or channels == 1, len(self.axes)
        adaptive = bool(pool.output_size), set(pool.output_size) == {1}, bool(pool.divisor)
        case = Average(pool.quantization, pool.output_quantization, *shape, *adaptive, self.dtype)
        if dialect.quantized_average:
            return self._rounds_as(dialect.quantized_average(case))
        if dialect.fusion and has_one_whole_window(match, self.axes):
            return self._rounds_as(dialect.fusion.whole_input(case))
        quantizer = dialect.quantizer, pool.output_quantization.zero_point if dialect.fusion else 0
        is_same = not ours and (self.arithmetic.to_integer, self.arithmetic.early_zero) == quantizer
        return is_same or self._rounds_as(None)

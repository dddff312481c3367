"""A layer as the target's operator on stored integers, and a change of scale that makes up for what that lacks."""

from dataclasses import replace

from ..._frameworks.actions import Pool, Rescale
from ..._frameworks.dialect import UNSCALED
from ..._frameworks.target import Inexpressible
from ..._types import RANGES, float32
from .in_integers import InIntegers
from .matching import Match
from .ties import TIES

_TWICE = "the result is rounded to the input's steps, and then again to the output's"


class Rescaled(InIntegers):
    """It is the shortest form of a layer that has another scale or divisor than the operator can, and is not exact."""

    def _plain(self, op: str) -> Pool:
        given = self.arithmetic.in_quant or UNSCALED
        return replace(super()._plain(op), output_quantization=given)

    def _accepts(self, match: Match) -> bool:
        counts_overhang = self.target.fuses_quantization and match.pool.ceil_mode and match.pool.counts_padding
        return not counts_overhang and super()._accepts(match)

    def _compute(self) -> None:
        arithmetic, target = self.arithmetic, self.target
        given, wanted = arithmetic.in_quant or UNSCALED, arithmetic.out_quant or UNSCALED
        types = {"max": target.integer_maxima, "avg": target.integer_averages, "sum": target.integer_averages}
        if self.dtype not in types.get(arithmetic.op, ()) or (self.dtype in target.symmetric and given.zero_point):
            raise Inexpressible(f"it has no {arithmetic.op} of {self.dtype} with such a zero point")
        match, factor, tables = (next(self._matches("max")), 1.0, {}) if arithmetic.op == "max" else self._average()
        if tables:
            raise Inexpressible("one change of scale cannot make up for divisors that vary")
        rescale = Rescale(given, wanted, factor, arithmetic.out_type)
        if target.fuses_quantization and arithmetic.op != "max":
            self._in_one_operator(match, rescale)
        else:
            self._in_two_operators(match, rescale)
        self._clip(arithmetic.stored_bounds(), RANGES[self.dtype])

    def _add_integer_pool(self, match: Match, zero_point: int) -> None:
        if departure := self._departure(match):
            raise Inexpressible(departure)
        self._add_pool(match, RANGES[self.dtype][0] if match.pool.op == "max" else zero_point)

    def _in_one_operator(self, match: Match, rescale: Rescale) -> None:
        """The operator is told its scales, so the factor can be a part of the input's."""
        given = rescale.given._replace(scale=float32(rescale.given.scale * rescale.factor))
        if rescale.dtype != self.dtype or not 1e-30 < given.scale < 1e30:
            raise Inexpressible("its integer average keeps the input's type")
        pool = replace(match.pool, quantization=given, output_quantization=rescale.wanted)
        self._add_integer_pool(replace(match, pool=pool), given.zero_point)
        self.reasons.append(TIES)
        self.extra_steps = 0.001

    def _in_two_operators(self, match: Match, rescale: Rescale) -> None:
        error = self.target.rescaling_error(rescale, self.dtype)
        if error is None or (rescale.given, rescale.factor, rescale.dtype) == (rescale.wanted, 1, self.dtype):
            raise Inexpressible("it cannot change the scale of integers so")
        self._add_integer_pool(match, rescale.given.zero_point)
        self._add(rescale)
        pooling_error = 0.0 if match.pool.op == "max" else 0.5
        self.reasons.append(_TWICE if pooling_error else TIES)
        self.sums_exactly = self.arithmetic.roundings is not None
        self.extra_steps = error - 0.5 + pooling_error * rescale.ratio

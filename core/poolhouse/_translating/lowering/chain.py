"""What every way to translate a layer has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._cached import cached_property
from ..._frameworks import actions as act
from ..._frameworks.actions import Action, Pool
from ..._frameworks.dialect import Quantization, Roundings
from ..._frameworks.framework import Runtime
from ..._frameworks.graph import Edge, TargetGraph, build
from ..._frameworks.sizes import Expression, Size
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Arithmetic
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._types import DTYPES, RANGES, float32, is_float
from ..limits import Limits
from .divisors import Runs
from .indices import renumbering
from .matching import Match, Search, correction, evened, matches
from .ties import Ties

NARROW_FLOATS = ("float16", "bfloat16")


def keeps_units(arithmetic: Arithmetic) -> bool:
    """Return whether the result has the input's integer type, scale and zero point."""
    same_units = (arithmetic.in_type, arithmetic.in_quant) == (arithmetic.out_type, arithmetic.out_quant)
    lost_in_float32 = arithmetic.roundings is None and arithmetic.in_type in ("int32", "int64")
    return same_units and not is_float(arithmetic.in_type) and not lost_in_float32


def arrangement(have: str, want: str) -> Iterator[Action]:
    """Yield the actions that lead from one layout to another."""
    kept = list(have)
    for letter in [letter for letter in have if letter not in want]:
        yield act.Squeeze(kept.index(letter))
        kept.remove(letter)
    order = [kept.index(letter) for letter in want if letter in kept]
    if order != sorted(order):
        yield act.Transpose(order)
    yield from (act.Expand(at) for at, letter in enumerate(want) if letter not in kept)


class Setting(NamedTuple):
    """What all ways to translate a layer are told, besides the layer."""

    activation: str
    limits: Limits
    open_axes: str
    """The letters of the axes whose sizes are unknown. The layer has trial values for them."""
    grows: bool
    """Whether the window depends on such a size."""


class Chain(ABC):
    """One way to translate a layer.

    Its `actions` bring the input into the target's layout, compute, and bring the result back. Its `reasons` say why
    the answer may differ from the source's.
    """

    def __init__(self, layer: Layer, runtime: Runtime, setting: Setting, renumbers: bool = True) -> None:
        """Find the actions, or raise `Inexpressible`. Without `renumbers`, indices stay as the target counts them."""
        self.layer, self.arithmetic, self.activation = layer, layer.arithmetic, setting.activation
        self.runtime, self.target, self.dialect = runtime, runtime.target, runtime.dialect
        self.limits, self.open_axes, self.grows = setting.limits, setting.open_axes, setting.grows
        self.renumbers = renumbers
        self.actions: list[Action] = []
        self.reasons: list[str] = []
        self.is_bounded = True
        self.sums_exactly = False
        self.extra_steps = 0.0  # It may be off by so much more than one rounding to the nearest integer is.
        self.dtype = self.arithmetic.in_type  # This follows the latest action's result.
        self.stored = self.dtype if is_float(self.arithmetic.out_type) else self.arithmetic.out_type
        for dtype in (self.dtype, self.arithmetic.out_type):
            if dtype in self.target.foreign_types:
                raise Inexpressible(f"its Python interface has no {dtype}")
        self.space = spatial(layer.windows.data_format)
        if self.space == "W" and (1 not in self.target.ranks or self._needs_a_plane()):
            self.space = "HW"
        if len(self.space) not in self.target.ranks:
            raise Inexpressible("it has no 3-D pooling")
        self.axes = [evened(layer.axes[letter]) for letter in self.space]
        self.taps = math.prod(axis.ksize for axis in self.axes)
        self.has_empty_max = self.arithmetic.op == "max" and layer.windows.keeps_last_window
        """Whether a last window reads no cell, and so gives the lowest value of the input's type."""
        self.has_empty_max &= any(axis.last_start >= axis.size for axis in self.axes)
        if self.has_empty_max and not (keeps_units(self.arithmetic) or self.dtype == self.stored == "float32"):
            raise Inexpressible("a max of no cells is copied only for float32, and for integers that keep their scale")
        self.letters = f"NC{self.space}" if self.target.channels_first else f"N{self.space}C"

        self._arrange(layer.windows.data_format, self.letters)
        self._compute()
        self._arrange(self.letters, layer.windows.output_format)

    @cached_property
    def graph(self) -> TargetGraph:
        """The actions, in the target's operators. A tensor has a scale there only if the target can hold it."""
        arithmetic, target = self.arithmetic, self.target
        in_quant = arithmetic.in_quant if target.can_quantize(arithmetic.in_type, arithmetic.in_quant) else None
        out_quant = arithmetic.out_quant if target.can_quantize(self.stored, arithmetic.out_quant) else None
        # Plain integers get the scale that the first operator on stored integers is to see.
        seen = (
            one.quantization if isinstance(one, Pool) else one.given
            for one in self.actions
            if isinstance(one, Pool | act.Rescale)
        )
        in_quant = in_quant or next(seen, None)
        sizes: list[Size] = [Expression(letter) for letter in self.layer.windows.data_format.lower()]
        source = Edge(target.variable, arithmetic.in_type, sizes, in_quant)
        return self._written(self.actions, source, out_quant)

    def _written(self, actions: list[Action], source: Edge, out_quant: Quantization | None) -> TargetGraph:
        graph = build(actions, self.target.write, source, out_quant, self.target.channels_first)
        return self.limits.without_defaults(graph, self.target.stated_defaults)

    def _allows(self, *actions: Action) -> bool:
        """Return whether these actions, if they came next, would have none of the names that must be avoided."""
        if not self.limits.avoid:
            return True
        source = Edge("x", self.dtype, [Expression(letter) for letter in self.letters.lower()])
        return not self.limits.avoided_in(self._written(list(actions), source, None))

    @cached_property
    def snippet(self) -> str:
        return self.target.snippet(self.graph)

    @abstractmethod
    def _compute(self) -> None:
        """Add the actions that lead from the input to the result, both in the target's layout."""

    def _needs_a_plane(self) -> bool:
        """Return whether a 1-D layer must run as 2-D, although the target has 1-D operators."""
        return False

    @cached_property
    def ties(self) -> Ties:
        return Ties(self.arithmetic, self.axes, self.grows)

    def _rounds_as(self, roundings: Roundings | None) -> bool:
        """Return whether these roundings give the layer's integers. None stands for an average of floats."""
        return self.ties.agree(roundings, self.layer.axes["C"].size)

    # Adding actions

    def _add(self, action: Action) -> None:
        self.dtype = act.result_type(action, self.dtype)
        self.actions.append(action)

    def _apply(self, function: act.BinaryFunction, operand: act.Numbers) -> None:
        """Add, multiply or divide, unless that changes nothing."""
        if operand != (0 if function == "add" else 1):
            self._add(act.Binary(function, operand))

    def _cast(self, dtype: str) -> None:
        if dtype != self.dtype:
            self._add(act.Cast(dtype))

    def _clip(self, bounds: tuple[float, float], neutral: tuple[float, float] = (-math.inf, math.inf)) -> None:
        if bounds != neutral:
            self._add(act.Clip(*bounds))

    def _to_whole(self, truncates: bool) -> None:
        """Round floats to whole numbers, unless the cast to the result's type will do just that."""
        if not (truncates and self.target.casts_truncate):
            self._add(act.Unary("truncate" if truncates else "round"))

    def _saturate(self) -> None:
        """Clip floats to the result's bounds. A bound that rounded up would overflow in the cast."""
        lo, hi = self.arithmetic.stored_bounds()
        highest = DTYPES[self.dtype].type(hi)
        if int(highest) > RANGES[self.stored][1]:
            highest = np.nextafter(highest, DTYPES[self.dtype].type(0))
        self._clip((float(lo), float(highest)))

    def _arrange(self, have: str, want: str) -> None:
        """Add the actions that lead from one layout to another."""
        self.actions += arrangement(have, want)

    def _runs(self, by_axis: dict[int, Runs], channels: Runs | None = None) -> list[Runs]:
        """Return runs for every axis in the target's layout, from those of some spatial axes and of the channels."""
        given = {self.space[at]: runs for at, runs in by_axis.items()} | ({"C": channels} if channels else {})
        return [given.get(letter, [(1, 1)]) for letter in self.letters]

    # Quantization as plain arithmetic, which no runtime fuses or approximates

    def _scale_up(self, quant: Quantization) -> None:
        self._cast("float32")
        self._apply("add", float(-quant.zero_point))
        self._apply("multiply", quant.scale)

    def _scale_down(self, quant: Quantization) -> None:
        """Turn float32 into the values of the result's stored integers, and round them as the source does."""
        way = self.arithmetic.to_integer
        if way == "half_up":
            self._apply("multiply", float32(1 / quant.scale))
            self._add(act.Binary("add", 0.5))
        else:
            self._apply("divide", quant.scale)
        early = self.arithmetic.early_zero
        self._apply("add", float(early))
        self._add(act.Unary("floor" if way == "half_up" else "round"))
        self._apply("add", float(quant.zero_point - early))
        self._saturate()

    # The pooling operator

    def _plain(self, op: str) -> Pool:
        """Return the operator with the layer's window, strides and dilations, and no padding."""
        power, windows = self.arithmetic.power, self.layer.windows
        return Pool(
            op,
            [axis.ksize for axis in self.axes],
            [axis.stride for axis in self.axes],
            [axis.dilation if axis.ksize > 1 else 1 for axis in self.axes],
            p=power.p if power and op == "lp" else 2.0,
            channel_window=windows.channel_window,
            indices=self.layer.index_steps is not None,
            overfills=any(axis.ksize > axis.size for axis in self.axes),
            channels_last=windows.channels_last,
        )

    def _matches(self, op: str) -> Iterator[Match]:
        plain = self._plain(op)
        divisor = 1 if self.arithmetic.op == "sum" else self.arithmetic.fixed_divisor
        forms = [replace(plain, divisor=divisor), plain] if divisor else [plain]
        open_axes = [letter in self.open_axes for letter in self.space]
        return matches(
            self.layer, self.axes, forms, Search(self.runtime, open_axes, self._accepts, bool(self.limits.avoid))
        )

    def _accepts(self, match: Match) -> bool:
        return self._allows(*self._layout(match, -math.inf if match.pool.op == "max" else 0.0), match.pool)

    def _average(self, counts_overhang: bool = False) -> tuple[Match, float, dict[int, Runs]]:
        """Return the average that needs the least correction, with that correction."""
        corrected = []
        for match in self._matches("avg"):
            factor, tables = correction(self.layer, self.axes, match, counts_overhang)
            if factor == 1 and not tables:
                return match, factor, tables
            corrected.append((match, factor, tables))
        return min(corrected, key=lambda one: (len(one[2]), one[1] != 1))

    def _layout(self, match: Match, fill: float) -> list[Action]:
        """Return the pad and the gathers that must come before the match's operator."""
        pad: list[Action] = [act.Pad(match.pads, fill, match.pool.op == "max")] if any(map(any, match.pads)) else []
        return pad + [act.Gather(self.letters.index(self.space[at]), cells) for at, cells in match.gathers.items()]

    def _lay_out(self, match: Match, fill: float) -> None:
        self.actions += self._layout(match, fill)

    def _add_pool(self, match: Match, fill: float, may_fuse: bool = False) -> bool:
        """Add the match's actions, and return whether the activation is fused into its operator.

        `may_fuse` must be false if a later action changes the values before the activation is due.
        """
        self._lay_out(match, fill)
        return self._add_operator(match, may_fuse)

    def _add_operator(self, match: Match, may_fuse: bool = False) -> bool:
        """Do what `_add_pool` does once the input is padded and gathered."""
        unread = [0 if at in match.gathers else max(axis.size - axis.end, 0) for at, axis in enumerate(self.axes)]
        if self.target.fits_exactly and any(unread):
            self._add(act.Crop(unread))
        activated = replace(match.pool, activation=self.activation)
        fused = may_fuse and self.target.fuses_activation and self._allows(activated)
        self._add(activated if fused else match.pool)
        gathers = {self.space[at]: cells for at, cells in match.gathers.items()}
        if match.pool.indices and (change := renumbering(self.layer, self.letters, self.dialect.index_order, gathers)):
            if self.renumbers:
                self._add(change)
                self._check_index_range(gathers)
            else:
                self.reasons.append(f"{self.dialect.name}'s indices can be renumbered only for known sizes")
                self.is_bounded = False
        return fused

    def _check_index_range(self, gathers: dict[str, list[int]]) -> None:
        sizes = (max(axis.size, len(gathers.get(letter, ()))) for letter, axis in self.layer.axes.items())
        if math.prod(sizes) > self.target.largest_index:
            self.reasons.append(f"{self.dialect.name} renumbers indices exactly only up to {self.target.largest_index}")
            self.is_bounded = False

    def _add_total(self) -> bool:
        """Add one sum over the spatial axes, if the window is the whole input. Return whether that was done."""
        total = act.Total([self.letters.index(letter) for letter in self.space])
        is_able = all(axis.is_whole for axis in self.axes) and self._allows(total)
        if is_able:
            self._add(total)
        return is_able

    def _extreme(self, may_fuse: bool = False) -> bool:
        """Add a max of floats, or a min as a max between two negations. Return whether the activation is fused."""
        negations = [act.Unary("negate")] if self.arithmetic.op == "min" else []
        self.actions += negations
        fill = RANGES["float32"][0] if self.has_empty_max else -math.inf
        fused = self._add_pool(next(self._matches("max")), fill, may_fuse and not negations)
        self.actions += negations
        return fused

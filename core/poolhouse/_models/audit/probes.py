"""A layer of any size, as the few kinds of window that it has.

A probe is one window as a layer of its own, with a channel for each case to try. It keeps the arithmetic that was
resolved for the real shape, so it rounds as the real channels do and divides as the real borders do.
"""

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..._explaining.sums import Sums
from ..._frameworks.dialect import Roundings
from ..._layer.arithmetic import Arithmetic, Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._layer.windows import Axis, count_below

MOST_WINDOWS = 512
"""The kinds that are looked at in one layer."""
_MOST_ENDS = 64
"""The windows that are looked at, at each end of an axis."""


def _cells_between(axis: Axis, start: int, stop: int) -> int:
    taps = axis.taps(0)
    return count_below(taps, stop) - count_below(taps, start)


class Window(NamedTuple):
    axes: tuple[Axis, ...]
    """The spatial ones, each with one output."""
    share: float
    """Of the layer's outputs, those with a window like it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cost(self) -> int:
        """Of one case: its cells, or its taps where padding makes those more."""
        return math.prod(max(axis.size, axis.ksize) for axis in self.axes)

    @property
    def taps(self) -> tuple[slice, ...]:
        """Its cells on the input."""
        firsts = [axis.taps(0)[count_below(axis.taps(0), 0) :] for axis in self.axes]
        return tuple(slice(one.start, max(one.stop, 0), one.step) for one in firsts)

    def cells(self, with_padding: bool = False) -> int:
        ends = [(-axis.before, axis.size + axis.after) if with_padding else (0, axis.size) for axis in self.axes]
        return math.prod(_cells_between(axis, *end) for axis, end in zip(self.axes, ends, strict=True))

    def divisor(self, arithmetic: Arithmetic) -> int:
        return arithmetic.fixed_divisor or self.cells(arithmetic.counts_padding)

    def sums(self, arithmetic: Arithmetic) -> Sums:
        return Sums(arithmetic, self.cells(), self.divisor(arithmetic))

    def probe(self, layer: Layer, arithmetic: Arithmetic, cases: int) -> Layer:
        """For an input of this window's shape, and then an axis of cases."""
        letters = spatial(layer.windows.data_format)
        axes = {**layer.axes, "N": Axis(1, 1), "C": Axis(cases, cases), **dict(zip(letters, self.axes, strict=True))}
        windows = replace(layer.windows, data_format=f"{letters}C", output_format=f"{letters}C")
        return Layer(windows, arithmetic, axes, None, layer.long_sums)

    def aligned(self, theirs: Arithmetic, ours: Arithmetic) -> Arithmetic:
        """`theirs`, but with our rules wherever this window cannot tell them apart."""
        if ours.kind is Kind.EXTREME or self.divisor(theirs) == self.divisor(ours):
            theirs = replace(theirs, counts_padding=ours.counts_padding, fixed_divisor=ours.fixed_divisor)
        if self.cells() and all(axis.dilation == 1 for axis in self.axes):
            theirs = replace(theirs, replicates_border=ours.replicates_border)
        return theirs


def _likeness(axis: Axis, kind: Kind) -> Hashable:
    """Windows that are alike in this are computed alike."""
    if axis.dilation > 1:
        return axis
    cells = _cells_between(axis, 0, axis.size)
    return bool(cells) if kind is Kind.EXTREME else (cells, _cells_between(axis, -axis.before, axis.size + axis.after))


def _kinds_along(axis: Axis, kind: Kind) -> list[tuple[Axis, float]]:
    """Each kind of window with its share, the commonest first."""
    near = _MOST_ENDS if axis.adaptive else min(axis.edges, _MOST_ENDS)
    counts = dict.fromkeys([*range(min(near, axis.outputs)), *range(max(axis.outputs - near, 0), axis.outputs)], 1)
    if inside := axis.outputs - len(counts):
        counts[axis.outputs // 2] = inside
    kinds: dict[Hashable, tuple[Axis, float]] = {}
    for index, count in counts.items():
        one = axis.cropped(range(index, index + 1))[0]
        first, share = kinds.get(_likeness(one, kind), (one, 0.0))
        kinds[_likeness(one, kind)] = first, share + count / axis.outputs
    return sorted(kinds.values(), key=lambda one: -one[1])


def windows_of(layer: Layer) -> Iterator[Window]:
    for kinds in itertools.product(*(_kinds_along(axis, layer.arithmetic.kind) for axis in layer.spatial_axes)):
        yield Window(tuple(axis for axis, _ in kinds), math.prod(share for _, share in kinds))


def lists_every_window(layer: Layer) -> bool:
    return all((axis.outputs if axis.adaptive else axis.edges) <= _MOST_ENDS for axis in layer.spatial_axes)


def _at_channel(arithmetic: Arithmetic, channel: int) -> Arithmetic:
    if not (roundings := arithmetic.roundings):
        return arithmetic
    return replace(arithmetic, roundings=Roundings(roundings.at(channel)))


def channel_groups(ours: Layer, theirs: Layer) -> list[tuple[Arithmetic, Arithmetic, float]]:
    """The two arithmetics of each run of channels in which neither changes its rounding, and that run's share."""
    channels, both = ours.axes["C"].size, (ours.arithmetic, theirs.arithmetic)
    cuts = sorted({0, channels, *(one.roundings.grouped for one in both if one.roundings)})
    other = replace(theirs.arithmetic, nan=ours.arithmetic.nan, finite=ours.arithmetic.finite)  # input is finite
    return [
        (_at_channel(ours.arithmetic, start), _at_channel(other, start), (stop - start) / channels)
        for start, stop in itertools.pairwise(cuts)
    ]

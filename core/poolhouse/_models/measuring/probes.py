"""Reduce a layer of any size to the few kinds of window that it has.

A probe is one window as a layer of its own, with a channel for each case to try. It keeps the arithmetic that was
resolved for the real shape, so it rounds as the real channels do and divides as the real borders do.
"""

import itertools
import math
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._explaining.sums import Sums
from ..._frameworks.dialect import Roundings
from ..._layer.arithmetic import Arithmetic, Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._layer.windows import Axis
from ..._types import DTYPES, Array
from ..._verifying.inputs.windows import near_the_ends

_MOST_WINDOWS = 512
"""At most this many kinds are looked at in one layer."""
_MOST_ENDS = 64
"""At most this many windows are looked at, at each end of an axis."""


class Probe(NamedTuple):
    """One window that stands for all of its kind."""

    axes: tuple[Axis, ...]
    """Its spatial axes, each with one output."""
    share: float
    """The share of the layer's outputs that have a window like it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cost(self) -> int:
        """The work for one case: its cells, or its taps where padding makes those more."""
        return math.prod(max(axis.size, axis.ksize) for axis in self.axes)

    def cells(self, with_padding: bool = False) -> int:
        return math.prod(axis.reach(0).counted(with_padding) for axis in self.axes)

    def divisor(self, arithmetic: Arithmetic) -> int:
        return arithmetic.fixed_divisor or self.cells(arithmetic.counts_padding)

    def sums(self, arithmetic: Arithmetic) -> Sums:
        return Sums(arithmetic, self.cells(), self.divisor(arithmetic))

    def input_of(self, rows: Array, dtype: str) -> Array:
        """Return an input with a case for each row. A row holds a value for each tap, or one for all the cells."""
        x = np.zeros((*self.shape, len(rows)), DTYPES[dtype])
        if rows.shape[1] == 1:
            x[...] = rows[:, 0]
        else:
            cells = (axis.reach(0).cells for axis in self.axes)
            taps = x[tuple(slice(one.start, one.stop, one.step) for one in cells)]
            taps[...] = rows.T.reshape(taps.shape)
        return x

    def as_layer(self, layer: Layer, arithmetic: Arithmetic, cases: int) -> Layer:
        """Return a layer whose input has this window's shape, and then an axis of cases."""
        letters = spatial(layer.windows.data_format)
        axes = {**layer.axes, "N": Axis(1, 1), "C": Axis(cases, cases), **dict(zip(letters, self.axes, strict=True))}
        windows = replace(layer.windows, data_format=f"{letters}C", output_format=f"{letters}C")
        return Layer(windows, arithmetic, axes, None, layer.long_sums, layer.is_global)

    def aligned(self, theirs: Arithmetic, ours: Arithmetic) -> Arithmetic:
        """Return `theirs`, but with our rules wherever this window cannot tell them apart."""
        if ours.kind is Kind.EXTREME or self.divisor(theirs) == self.divisor(ours):
            theirs = replace(theirs, counts_padding=ours.counts_padding, fixed_divisor=ours.fixed_divisor)
        if self.cells() and all(axis.dilation == 1 for axis in self.axes):
            theirs = replace(theirs, replicates_border=ours.replicates_border)
        return theirs


def _likeness(axis: Axis, kind: Kind) -> Hashable:
    """Return a key for an axis of one window. Windows with equal keys are computed alike."""
    if axis.dilation > 1:
        return axis
    reach = axis.reach(0)
    return bool(reach.cells) if kind is Kind.EXTREME else (len(reach.cells), reach.with_padding)


def _kinds_along(axis: Axis, kind: Kind) -> list[tuple[Axis, float]]:
    """Return each kind of window with its share, the commonest first."""
    counts = dict.fromkeys(near_the_ends(axis, _MOST_ENDS if axis.adaptive else min(axis.edges, _MOST_ENDS)), 1)
    if inside := axis.outputs - len(counts):
        counts[axis.outputs // 2] = inside
    kinds: dict[Hashable, tuple[Axis, float]] = {}
    for index, count in counts.items():
        one = axis.cropped(range(index, index + 1))[0]
        first, share = kinds.get(key := _likeness(one, kind), (one, 0.0))
        kinds[key] = first, share + count / axis.outputs
    return sorted(kinds.values(), key=lambda one: -one[1])


def windows_of(layer: Layer) -> tuple[list[Probe], bool]:
    """Return a probe for each kind of window that the layer has, up to a limit, and whether those are all its kinds."""
    kinds = itertools.product(*(_kinds_along(axis, layer.arithmetic.kind) for axis in layer.spatial_axes))
    first = itertools.islice(kinds, _MOST_WINDOWS)
    probes = [Probe(tuple(axis for axis, _ in kind), math.prod(share for _, share in kind)) for kind in first]
    has_few_ends = all((axis.outputs if axis.adaptive else axis.edges) <= _MOST_ENDS for axis in layer.spatial_axes)
    return probes, has_few_ends and next(kinds, None) is None


def _at_channel(arithmetic: Arithmetic, channel: int) -> Arithmetic:
    if not (roundings := arithmetic.roundings):
        return arithmetic
    return replace(arithmetic, roundings=Roundings(roundings.at(channel)))


def channel_groups(ours: Layer, theirs: Layer) -> list[tuple[Arithmetic, Arithmetic, float]]:
    """Return both arithmetics, and the share, of each run of channels in which neither changes its rounding."""
    channels, both = ours.axes["C"].size, (ours.arithmetic, theirs.arithmetic)
    cuts = sorted({0, channels, *(one.roundings.grouped for one in both if one.roundings)})
    other = replace(theirs.arithmetic, nan=ours.arithmetic.nan, finite=ours.arithmetic.finite)  # input is finite
    return [
        (_at_channel(ours.arithmetic, start), _at_channel(other, start), (stop - start) / channels)
        for start, stop in itertools.pairwise(cuts)
    ]

"""Compare which cells two layers read and what they divide by, for every output and without any input."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.windows import Axis
from ..._types import RANGES, Array
from .layers import Pads

MOST_OUTPUTS = 1 << 20
"""The windows of a longer axis are not listed."""


class Padded(NamedTuple):
    """A layer with the padding node before it. The layer's input includes those cells."""

    layer: Layer
    pads: Pads
    fill: float | str
    """The real value of those cells, or the name of the rule by which they repeat the input's."""
    factors: Array
    """The constants by which the model multiplies the result next. They broadcast over its spatial axes."""

    @property
    def outputs(self) -> list[int]:
        return [self.layer.axes["C"].outputs, *(axis.outputs for axis in self.layer.spatial_axes)]

    @property
    def shape_in_words(self) -> str:
        return f"{'x'.join(map(str, self.outputs[1:]))} cells in each of {self.outputs[0]} channels"


class _Listed(NamedTuple):
    """Each array has a number for every window of one axis."""

    cells: Array
    """The first cell that it reads, how many it reads, and the step between them, as three rows."""
    filled: Array
    """How many of its taps lie on the outer pad."""
    divisor: Array
    overhangs: bool


def _listed(axis: Axis, pad: tuple[int, int], counts_padding: bool) -> _Listed:
    places = np.arange(axis.outputs)
    if axis.adaptive:
        start = places * axis.whole // axis.parts
        taps = -(-(places + 1) * axis.whole // axis.parts) - start
    else:
        start, taps = places * axis.stride - axis.before, np.full(axis.outputs, axis.ksize)

    def before(cell: int) -> Array:
        return np.clip(-((start - cell) // axis.dilation), 0, taps)

    skipped, inside = before(pad[0]), before(axis.size) - before(0)
    count = before(axis.size - pad[1]) - skipped
    cells = np.stack([(start + skipped * axis.dilation - pad[0]) * (count > 0), count, axis.dilation * (count > 1)])
    divisor = before(axis.size + axis.after) if counts_padding else inside
    return _Listed(cells, inside - count, divisor, axis.end > axis.size + axis.after)


def _axes(side: Padded) -> list[_Listed]:
    counts_padding = side.layer.arithmetic.counts_padding
    return [_listed(axis, pad, counts_padding) for axis, pad in zip(side.layer.spatial_axes, side.pads, strict=True)]


def _divisors(side: Padded, along: list[Array]) -> Array:
    arithmetic = side.layer.arithmetic
    counted: Array = functools.reduce(np.multiply.outer, [one.astype(float) for one in along])
    if arithmetic.op == "avg" and not arithmetic.fixed_divisor:
        return counted
    return np.full_like(counted, arithmetic.fixed_divisor or 1)


def _is_idle(side: Padded, lowest: float, highest: float) -> bool:
    """Return whether an outer pad's value changes no window that also holds input, which lies within these bounds."""
    numbers, fill = side.layer.arithmetic, side.fill
    if isinstance(fill, str):
        is_dilated = any(axis.dilation > 1 for axis in side.layer.spatial_axes)
        return fill == "edge" and numbers.kind is Kind.EXTREME and not is_dilated
    ends = RANGES[numbers.in_type] if numbers.in_quant is None else (lowest, highest)
    return {"max": fill <= max(lowest, ends[0]), "min": fill >= min(highest, ends[1])}.get(numbers.op, fill == 0)


class WindowDifference:
    """How the windows of a port's layer differ from the wanted ones. Both have the same outputs."""

    def __init__(self, wanted: Padded, port: Padded) -> None:
        self._pairs = list(zip(_axes(wanted), _axes(port), strict=True))
        self._wanted, self._port = wanted, port

    @property
    def reads_other_cells(self) -> bool:
        return not all(np.array_equal(ours.cells, theirs.cells) for ours, theirs in self._pairs)

    @property
    def overhangs(self) -> bool:
        return any(one.overhangs for pair in self._pairs for one in pair)

    @property
    def has_padding(self) -> bool:
        """Whether some layer pads before its first cell, which ceil_mode never does."""
        sides = self._wanted, self._port
        return any(
            axis.before or pad[0] for one in sides for axis, pad in zip(one.layer.spatial_axes, one.pads, strict=True)
        )

    def has_other_fill(self, lowest: float, highest: float) -> bool:
        """Return whether the cells of an outer pad can show in one layer's result, and not alike in the other's."""
        shown = []
        for side, axes in zip((self._wanted, self._port), zip(*self._pairs, strict=True), strict=True):
            adds = side.layer.arithmetic.kind is Kind.SUM
            is_idle = _is_idle(side, lowest, highest) and (adds or all(one.cells[1].all() for one in axes))
            filled = [one.filled if adds else one.filled > 0 for one in axes]
            is_read = not is_idle and any(one.any() for one in filled)
            shown.append((side.fill, [one.tobytes() for one in filled]) if is_read else None)
        return shown[0] != shown[1]

    def divisors(self) -> tuple[Array, Array]:
        """Return the wanted divisor and the port's for each kind of window, or for each window if a factor varies."""
        kinds = [np.stack([ours.divisor, theirs.divisor]) for ours, theirs in self._pairs]
        if self._wanted.factors.size == self._port.factors.size == 1:
            kinds = [np.unique(one, axis=1) for one in kinds]
        if math.prod(one.shape[1] for one in kinds) > MOST_OUTPUTS:
            raise OverflowError
        wanted, port = ([one[row] for one in kinds] for row in (0, 1))
        return _divisors(self._wanted, wanted), _divisors(self._port, port)

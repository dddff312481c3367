"""The windows of some output cells as NumPy arrays, for the faults that no kernel has."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._cached import cached_property
from ..._explaining.pieces import pieces
from ..._frameworks.dialect import UNSCALED
from ..._layer.arithmetic import Arithmetic
from ..._layer.layer import Layer
from ..._layer.windows import Axis
from ..._types import Array

MOST_TAPS = 1 << 18
"""The windows that are held at once have at most this many taps in all."""
_SPARE_TAPS = 1 << 14
TAP_AXES = 1, 2, 3
AXIS_WORDS = {"N": "image", "C": "channel", "D": "slice", "H": "row", "W": "column"}


class Units(NamedTuple):
    """How stored values are rescaled: a mean of `input - in_zero`, times `ratio`, is `output - out_zero`."""

    ratio: float
    in_zero: int
    out_zero: int

    @classmethod
    def of(cls, arithmetic: Arithmetic) -> "Units":
        in_quant, out_quant = arithmetic.in_quant or UNSCALED, arithmetic.out_quant or UNSCALED
        return cls(in_quant.scale / out_quant.scale, in_quant.zero_point, out_quant.zero_point)

    @property
    def are_kept(self) -> bool:
        return self.ratio == 1 and self.in_zero == self.out_zero


def window_taps(layer: Layer) -> int:
    return math.prod(axis.ksize for axis in layer.axes.values())


def full_divisor(layer: Layer) -> int:
    """Return the divisor of a window that lies wholly on the input."""
    return layer.arithmetic.fixed_divisor or (window_taps(layer) if layer.arithmetic.divides else 1)


def are_inner(axis: Axis, outputs: Array) -> Array:
    """Return whether the window of each of these outputs lies wholly on the input."""
    starts = outputs * axis.stride - axis.before
    return np.asarray(((starts >= 0) & (starts + axis.span <= axis.size)) | axis.adaptive)


def extreme_of(arithmetic: Arithmetic) -> np.ufunc:
    """Return NumPy's function for a max or a min, which keeps or skips NaN as the runtime does."""
    join: np.ufunc = getattr(np, f"{arithmetic.op}imum" if arithmetic.nan == "propagates" else f"f{arithmetic.op}")
    return join


def search_bytes(outputs: int, taps: int) -> int:
    """Return the memory that running slips takes beside the tensors: their lists, and the gathered windows."""
    return (4 << 20) + 8 * (12 * min(taps, MOST_TAPS) + 16 * min(outputs, MOST_TAPS))


def can_gather(layer: Layer) -> bool:
    return window_taps(layer) <= MOST_TAPS and layer.windows.channel_window == 1


def most_windows(layer: Layer, taps: int) -> int:
    """Return how many windows of so many taps `search_bytes` has room for."""
    return max(min(layer.taps + _SPARE_TAPS, MOST_TAPS) // max(taps, window_taps(layer)), 1)


def in_pieces(layer: Layer, taps: int = 0) -> Iterator[Array]:
    """Yield every output's row-major position, in pieces small enough to gather. A port may read more `taps`."""
    for piece in pieces(math.prod(layer.output_shape), most_windows(layer, taps)):
        yield np.arange(piece.start, piece.stop)


def _taps_of(axis: Axis, outputs: Array) -> tuple[Array, Array, Array]:
    """Return each tap's cell, whether that is on the input, and whether it is on the input or its padding."""
    outputs, steps = outputs[:, None], np.arange(axis.ksize)
    if axis.adaptive:
        cells = (axis.phase + outputs * axis.whole) // axis.parts + steps
        inside = cells * axis.parts < axis.phase + (outputs + 1) * axis.whole
        return cells, inside, inside
    cells = outputs * axis.stride - axis.before + steps * axis.dilation
    return cells, (cells >= 0) & (cells < axis.size), cells < axis.size + axis.after


def by_letter(x: Array, data_format: str) -> Array:
    """Return a view with the axes N, C, D, H and W."""
    letters = data_format + "".join(letter for letter in "NCDHW" if letter not in data_format)
    return x[(..., *[None] * (5 - x.ndim))].transpose([letters.index(letter) for letter in "NCDHW"])


def _spread(by_axis: list[Array]) -> list[Array]:
    """Return the arrays of (output, tap) for D, H and W, shaped to broadcast against each other."""
    d, h, w = by_axis
    return [d[:, :, None, None], h[:, None, :, None], w[:, None, None, :]]


class WindowArrays:
    """Some windows of a layer. The arrays have an axis for the outputs, and then one each for D, H and W."""

    def __init__(self, layer: Layer, x: Array, outputs: Array) -> None:
        inside, padded = self._locate(layer, outputs)
        self.on_input = inside[0] & inside[1] & inside[2]
        self.on_padding = padded[0] & padded[1] & padded[2] & ~self.on_input
        nearest = [np.clip(cells, 0, layer.axes[at].size - 1) for at, cells in zip("DHW", self.cells, strict=True)]
        planes = [self.places[letter][:, None, None, None] for letter in "NC"]
        self.values = by_letter(x, layer.windows.data_format)[(*planes, *nearest)]
        """A tap outside the input holds the nearest cell."""
        self.are_known = np.ones(len(outputs), bool)
        """This tells for each window whether the input settles its result."""

    def _locate(self, layer: Layer, outputs: Array) -> tuple[list[Array], list[Array]]:
        """Return, by axis, the taps that are on the input, and those on it or its padding."""
        self.layer, arithmetic = layer, layer.arithmetic
        places = dict(zip(layer.windows.output_format, np.unravel_index(outputs, layer.output_shape), strict=True))
        self.places = {letter: places.get(letter, np.zeros_like(outputs)) for letter in "NCDHW"}
        by_axis = [_taps_of(layer.axes[letter], self.places[letter]) for letter in "DHW"]
        self.cells, inside, padded = (_spread(list(one)) for one in zip(*by_axis, strict=True))
        self.counted = padded if arithmetic.counts_padding else inside
        """These are the taps that the divisor counts, by axis."""
        self.units = Units.of(arithmetic)
        return inside, padded

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The bounds to which an integer result is clamped."""
        return self.layer.arithmetic.stored_bounds()

    @cached_property
    def counts(self) -> Array:
        """How many cells each window has on the input."""
        return np.asarray(self.on_input.sum(TAP_AXES))

    @cached_property
    def terms(self) -> Array:
        """Each integer tap less the zero point, or 0 for a tap outside the input."""
        return np.where(self.on_input, self.values.astype(np.int64) - self.units.in_zero, 0)

    @cached_property
    def totals(self) -> Array:
        """Each window's sum or extreme of `terms`."""
        op = self.layer.arithmetic.op
        if op in ("max", "min"):
            loser = 2**62 if op == "min" else -(2**62)
            return np.asarray(getattr(self.terms, op)(TAP_AXES, where=self.on_input, initial=loser))
        return np.asarray(self.terms.sum(TAP_AXES))

    @cached_property
    def divisors(self) -> Array:
        arithmetic = self.layer.arithmetic
        if arithmetic.fixed_divisor or not arithmetic.divides:
            return np.full(len(self.places["N"]), arithmetic.fixed_divisor or 1)
        return np.asarray(math.prod(counted.sum(TAP_AXES) for counted in self.counted))

    @property
    def are_ties(self) -> Array:
        """Whether each exact result lies halfway between two integers."""
        return np.asarray(np.abs(self.totals * self.units.ratio / self.divisors % 1 - 0.5) < 1e-4)

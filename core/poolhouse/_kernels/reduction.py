"""Everything that the kernels are told about their work."""

import math
from typing import NamedTuple

from .._layer.arithmetic import Arithmetic, Kind
from .._layer.layer import Layer
from .._layer.windows import Axis
from .._types import Array, is_float

ONE_CELL = Axis(1, 1)
_ABSENT = dict.fromkeys("NCDHW", ONE_CELL)
BLOCK_CELLS = 512
"""An interleaved sum adds so many cells in their own type, and the sums of these blocks in float64."""
_FEWEST_INTERLEAVED = 16


def _interleaved_cells(layer: Layer) -> int:
    """Return the cells of a global layer's window if their sum is interleaved, and else 0."""
    numbers = layer.arithmetic
    if numbers.kind is not Kind.SUM or numbers.row_major or numbers.power or not is_float(numbers.in_type):
        return 0
    cells = math.prod(len(axis.reach(0).cells) * (axis.outputs == 1) for axis in layer.spatial_axes)
    return cells if cells >= _FEWEST_INTERLEAVED else 0


class Shares(NamedTuple):
    """It marks blocks whose cells count unequally. It is the same for every part of an input, so their sums are too."""

    last_axis: int
    """The axis along which a block's sums are added last."""
    block_units: int
    """The product of the factors' numerators: a whole block's size, in units of which every share is a whole number."""
    has_weights: bool


class Reduction(NamedTuple):
    """What to compute, and over which windows. It decides every bit of the result, whichever kernels run it."""

    arithmetic: Arithmetic
    axes: tuple[Axis, ...]
    """The windows of each of the input's axes, of which there may be any number."""
    letters: str = ""
    """Which of N, C, D, H and W each axis is, or empty. Indices, sums by columns and quantization need them."""
    output_letters: str = ""
    """The same letters in the order of the output's axes. Without letters, it has the order of the input."""
    index_steps: tuple[int, ...] = ()
    """What one step along each axis adds to an index. It is empty if no indices are wanted."""
    long_sums: bool = False
    """Whether a float sum has so many terms that its total is kept in float64."""
    interleaves: bool = False
    """Whether it is a global sum of floats, which is added in the order of summing/order.hpp and not by columns."""
    shares: Shares | None = None

    @staticmethod
    def of(layer: Layer) -> "Reduction":
        letters, steps = layer.windows.data_format, layer.index_steps
        axes = tuple(map(layer.axes.__getitem__, letters))
        index_steps = tuple(map(steps.__getitem__, letters)) if steps else ()
        cells = _interleaved_cells(layer) if layer.is_global else 0
        long_sums = cells > BLOCK_CELLS if cells else layer.long_sums
        output_letters = layer.windows.output_format
        return Reduction(layer.arithmetic, axes, letters, output_letters, index_steps, long_sums, cells > 0)

    def by_letter(self) -> dict[str, Axis]:
        """Return the axes by all of N, C, D, H and W. One that the input lacks has a single cell."""
        axes = _ABSENT.copy()
        for at, letter in enumerate(self.letters):
            axes[letter] = self.axes[at]
        return axes


class Arrays(NamedTuple):
    """The arrays of one call. They are native and not empty, and no output overlaps an input.

    A validity is either a mask, which is true where a cell is missing, or int64 counts, which say how many valid cells
    of some earlier input each cell stands for.
    """

    x: Array
    validity: Array | None
    out: Array
    out_validity: Array | None = None
    indices: Array | None = None
    weights: Array | None = None
    """They have the shape of `x`, and are finite and not negative."""
    out_weights: Array | None = None
    """It receives each block's total weight, as float64, and has the strides of `out_validity`."""


Layout = tuple[tuple[int, ...], int]
"""The strides of an array, and the bytes of one cell."""
Layouts = tuple[Layout, Layout | None, Layout, Layout | None]
"""The layouts of the first four Arrays, which are all that a choice of method needs to know about them."""

"""Everything that the kernels are told about their work."""

from typing import NamedTuple

from .._layer.arithmetic import Arithmetic
from .._layer.layer import Layer
from .._layer.windows import Axis
from .._types import Array

ONE_CELL = Axis(1, 1)
_ABSENT = dict.fromkeys("NCDHW", ONE_CELL)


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
    """Whether a sum by columns has so many terms that it is taken in float64."""
    allows_passes: bool = False
    """Whether the caller has set aside as much memory as the input has, for results between two passes."""

    @staticmethod
    def of(layer: Layer) -> "Reduction":
        letters, steps = layer.windows.data_format, layer.index_steps
        axes = tuple(map(layer.axes.__getitem__, letters))
        index_steps = tuple(map(steps.__getitem__, letters)) if steps else ()
        return Reduction(layer.arithmetic, axes, letters, layer.windows.output_format, index_steps, layer.long_sums)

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


Layout = tuple[tuple[int, ...], int]
"""The strides of an array, and the bytes of one cell."""
Layouts = tuple[Layout, Layout | None, Layout, Layout | None]
"""The layouts of the first four Arrays, which are all that a choice of method needs to know about them."""

"""What each window of an axis reads. Windows that read alike need to be tried only once."""

from collections.abc import Callable
from typing import NamedTuple

from ..._layer.windows import Axis, count_below
from ..._types import Array


class Reach(NamedTuple):
    """How one window of an axis lies on the input."""

    cells: range
    """Its taps on the input."""
    skipped: int
    """How many of its taps come before the input."""
    with_padding: int
    """How many of its taps are on the input or on its padding."""

    @classmethod
    def of(cls, axis: Axis, output: int) -> "Reach":
        taps = axis.taps(output)
        skipped = count_below(taps, 0)
        return cls(taps[skipped : count_below(taps, axis.size)], skipped, count_below(taps, axis.size + axis.after))

    def counted(self, counts_padding: bool) -> int:
        """Return how many of its taps an average's divisor counts."""
        return self.with_padding if counts_padding else len(self.cells)


def near_the_ends(axis: Axis, count: int) -> list[int]:
    """Return the first and the last `count` outputs of an axis, where its windows differ from each other."""
    return sorted({*range(min(count, axis.outputs)), *range(max(axis.outputs - count, 0), axis.outputs)})


class Directed(NamedTuple):
    """A numbered series of values for one kind of window. They are made only when they are asked for."""

    size: int
    rows: Callable[[Array], Array]
    """This returns a row for each given number. A row has a value for every tap on the input, or one for all."""

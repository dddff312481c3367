"""What each window of an axis reads. Windows that read alike need to be tried only once."""

from collections.abc import Callable
from typing import NamedTuple

from ..._layer.windows import Axis
from ..._types import Array


def near_the_ends(axis: Axis, count: int) -> list[int]:
    """Return the first and the last `count` outputs of an axis, where its windows differ from each other."""
    return sorted({*range(min(count, axis.outputs)), *range(max(axis.outputs - count, 0), axis.outputs)})


class Directed(NamedTuple):
    """A numbered series of values for one kind of window. They are made only when they are asked for."""

    size: int
    rows: Callable[[Array], Array]
    """This returns a row for each given number. A row has a value for every tap on the input, or one for all."""

"""What the reader of a model file reports of an unpool, and of the integers that number its cells.

Sizes here are plain integers even where the file leaves them open. An open size is a huge number that its name
decides, so two products of sizes are the same number only if they are the same product.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from .._types import Array
from .findings import Handle, Unmodelled

LONGEST_WAY = 16
"""A search for an unpool's tensors goes through at most this many nodes."""
_LEAST_OPEN = 1 << 100
NOT_ZEROS = "It scatters by the indices of a max, but not into a tensor that is known to be of zeros."
NOT_AN_UNPOOL = "It scatters by the indices of a max, but not in a form that poolhouse can read as an unpool."

Arithmetic = Literal["+", "-", "*", "%"]


def open_size(name: str) -> int:
    """Return the number that stands for the open size of this name."""
    return _LEAST_OPEN + int.from_bytes(hashlib.shake_128(name.encode(errors="replace")).digest(12))


def is_open(size: int) -> bool:
    return abs(size) >= _LEAST_OPEN >> 20


class Reshaped(NamedTuple):
    """The cells of `source` in their order."""

    source: Any
    shape: Callable[[list[int]], list[int]]
    """It gives the new shape for the old, or raises Unmodelled."""


class Combined(NamedTuple):
    """Arithmetic, cell by cell. Each operand is a tensor or a `Table`."""

    operation: Arithmetic
    first: Any
    second: Any


class Counted(NamedTuple):
    """The integers from `start`, as `range` gives them."""

    start: int
    step: int
    length: int


class Table(NamedTuple):
    values: Array | None
    """They are None if they are external data that was not read."""
    shape: list[int]


Making = Reshaped | Combined | Counted | Table


class Integers(Protocol):
    """The shapes and the integer arithmetic of one graph."""

    def sizes(self, tensor: Any) -> list[int] | None:
        """Return a tensor's shape, or None if even its rank is unknown."""

    def making(self, tensor: Any) -> Making | None:
        """Return how a tensor is made, or None if that is in any other way."""


class UnpoolWindow(NamedTuple):
    """The window by which an operator works out the least size of its output."""

    ksize: list[int]
    strides: list[int]
    pads: list[int]
    """For each spatial axis, the cells of both ends together."""

    def size(self, axis: int, pooled: int) -> int:
        return (pooled - 1) * self.strides[axis] + self.ksize[axis] - self.pads[axis]


@dataclass
class FoundUnpool:
    """A node that puts values into zeros. The handle has its own tensors, without any reshapes around it."""

    framework: str
    handle: Handle
    indices: Any
    integers: Integers
    shape: list[int] | None
    """That of its result. It is None if `window` decides it."""
    kept_axes: int = 0
    """A value keeps its place on so many leading axes. Its index counts the cells of the others, row by row."""
    window: UnpoolWindow | None = None
    is_scatter: bool = False
    keeps_last: bool = True
    """Of two values with one index, its runtime keeps the last, at least on one thread."""
    notes: list[str] = field(default_factory=list)
    refusal: str = ""
    """If its runtime cannot run it in its type, this is a sentence that says so."""


def reshaped(old: list[int], new: list[int]) -> list[int]:
    """Return the shape `new` with a size in the place of any -1."""
    cells, known = math.prod(old), math.prod(size for size in new if size != -1)
    if new.count(-1) > 1 or min(new, default=1) < -1 or known < 1 or (-1 in new and cells % known):
        raise Unmodelled("A reshape next to it has sizes that cannot be worked out.")
    return [cells // known if size == -1 else size for size in new]


def before_reshapes(integers: Integers, tensor: Any) -> list[Any]:
    """Return a tensor, and then what it was before each reshape."""
    way = [tensor]
    while len(way) < LONGEST_WAY and isinstance(making := integers.making(way[-1]), Reshaped):
        way.append(making.source)
    return way


def adds_plane_offsets(integers: Integers, indices: Any) -> bool:
    """Return whether a scatter's indices have had a number added for each plane, as those of an unpool have."""
    making = integers.making(before_reshapes(integers, indices)[-1])
    if not isinstance(making, Combined) or making.operation != "+" or any(isinstance(one, Table) for one in making):
        return False
    whole, offsets = (integers.sizes(one) or [] for one in (making.first, making.second))
    return len(whole) == len(offsets) > 2 and set(offsets[2:]) == {1} != set(whole[2:])

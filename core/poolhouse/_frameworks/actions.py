"""The actions that a translation applies to its tensor, in no framework's words."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._types import RANGES, is_float
from .expressions import Size
from .quantization import Quantization


class Table(NamedTuple):
    """A large constant with few different values. Along each axis, `repeats` says how often each entry stands.

    An axis with one entry has size 1.
    """

    values: list[Any]
    repeats: list[list[int]]


Numbers = float | list[Any] | Table
"""A constant: one number, nested lists of numbers, or a table."""


@dataclass(frozen=True)
class Expand:
    """Insert an axis of size 1."""

    axis: int


@dataclass(frozen=True)
class Squeeze:
    """Remove an axis of size 1."""

    axis: int


@dataclass(frozen=True)
class Transpose:
    order: list[int]


@dataclass(frozen=True)
class Reshape:
    shape: list[Size]


@dataclass(frozen=True)
class Pad:
    """Add cells before and after each spatial axis."""

    pads: list[list[int]]
    fill: float
    for_max: bool
    """Whether a max reads the new cells. If a sum does, `fill` stands for zero."""


@dataclass(frozen=True)
class Crop:
    """Drop so many cells from the end of each spatial axis."""

    cells: list[int]


@dataclass(frozen=True)
class Gather:
    """Pick these cells along an axis."""

    axis: int
    cells: list[int]


@dataclass(frozen=True)
class Pool:
    """Run one pooling operator, on a batch in the target's own layout."""

    op: str
    ksize: list[int]
    strides: list[int]
    dilations: list[int]
    padding: str = "VALID"
    pads: list[list[int]] = field(default_factory=list)
    ceil_mode: bool = False
    counts_padding: bool = False
    divisor: int | None = None
    p: float = 2.0
    output_size: list[int] = field(default_factory=list)
    channel_window: int = 1
    indices: bool = False
    activation: str = "NONE"
    quantization: Quantization | None = None
    """This is set if the operator runs on stored integers."""
    output_quantization: Quantization | None = None
    overfills: bool = False
    """Whether the window is larger than the input without its padding."""
    channels_last: bool = False
    """Whether the source keeps channels last in memory. A target's rounding may depend on that."""

    @property
    def dilated(self) -> bool:
        return max(self.dilations) > 1

    @property
    def skips(self) -> bool:
        """Whether some stride is larger than the window."""
        return any(stride > size for stride, size in zip(self.strides, self.ksize, strict=True))

    def fits_in(self, pads: list[list[int]]) -> bool:
        """Return whether a whole window fits in one of these pads."""
        return any(max(pair) >= size for pair, size in zip(pads, self.ksize, strict=False))


@dataclass(frozen=True)
class AddTaps:
    """Add up the cells of each window one by one, in row-major order. There is no padding."""

    ksize: list[int]
    strides: list[int]
    dilations: list[int]


@dataclass(frozen=True)
class Convolve(AddTaps):
    """Add up the stored integers of each window as int32, by convolving each of so many channels with ones."""

    channels: int


@dataclass(frozen=True)
class Total:
    """Sum over these axes in any order, and keep them with size 1."""

    axes: list[int]


@dataclass(frozen=True)
class Unary:
    """Apply a function to each value. `round` takes a half to the even neighbour."""

    function: Literal["negate", "abs", "round", "floor", "truncate"]


BinaryFunction = Literal["add", "multiply", "divide", "power"]


@dataclass(frozen=True)
class Binary:
    """Combine each value with a constant, which is broadcast over the tensor's last axes.

    A quotient of integers is rounded down, or toward zero if it is negative and the target prefers that.
    """

    function: BinaryFunction
    operand: Numbers


@dataclass(frozen=True)
class Clip:
    lowest: float
    highest: float


@dataclass(frozen=True)
class Cast:
    dtype: str
    quantization: Quantization | None = None
    """What the new integers stand for, if they are not yet those of the layer's result."""


@dataclass(frozen=True)
class Dequantize:
    """Turn stored integers into the float32 values that they stand for."""

    quantization: Quantization


@dataclass(frozen=True)
class Quantize:
    """Turn float32 values into stored integers of this type."""

    quantization: Quantization
    dtype: str


@dataclass(frozen=True)
class Rescale:
    """Multiply what stored integers stand for by a factor, and store the nearest integers of this type."""

    given: Quantization
    wanted: Quantization
    factor: float
    dtype: str

    @property
    def ratio(self) -> float:
        """How many steps of the result one step of the input makes."""
        return self.given.scale * self.factor / self.wanted.scale


@dataclass(frozen=True)
class LookUp:
    """Replace each int32 by the entry of a table at that position."""

    table: Table
    dtype: str


class Digit(NamedTuple):
    """One coordinate of an index: `index // step % size`, looked up in `cells` if they are given, times `weight`."""

    step: Size
    size: Size | None
    cells: list[int] | None
    weight: Size


@dataclass(frozen=True)
class Renumber:
    """Replace each index by the sum of its digits and of the output's weighted positions."""

    digits: list[Digit]
    places: list[tuple[int, Size]]
    """Each is an axis that the given indices leave out, and the weight of the output's position along it."""


@dataclass(frozen=True)
class Unpool:
    """Run the target's unpooling operator, on a batch in its own layout and with indices in its own numbering."""

    shape: list[Size]
    """The shape of the result."""
    ksize: list[int]
    strides: list[int]
    pads: list[list[int]]
    surplus: list[int]
    """For each spatial axis, how many more cells the result has than the windows span without the pads."""


@dataclass(frozen=True)
class Scatter:
    """Write each row of a matrix where its indices point, into a row that `fill` fills.

    A target that cannot scatter by rows gets a vector instead of a matrix.
    """

    shape: list[Size]
    """The shape of the result."""
    fill: int
    finds_last: bool = False
    """Whether to find the last position that names each cell, and then to gather. No order of writes matters then."""


Placement = Unpool | Scatter
Rearrangement = Expand | Squeeze | Transpose | Reshape | Pad | Crop | Gather
Conversion = Cast | Dequantize | Quantize | Rescale | LookUp
Action = Rearrangement | Conversion | Pool | AddTaps | Total | Unary | Binary | Clip | Renumber | Placement


def result_type(action: Action, dtype: str) -> str:
    """Return the type of the action's result, given that of its input."""
    if isinstance(action, Dequantize):
        return "float32"
    if isinstance(action, Convolve):
        return "int32"
    return action.dtype if isinstance(action, Cast | Quantize | Rescale | LookUp) else dtype


def clipping(lowest: float, highest: float, dtype: str, maximum: str, minimum: str) -> list[tuple[str, float]]:
    """Return a clip as the operators `maximum` and `minimum` with their operands, but not one that changes nothing."""
    least, most = (-math.inf, math.inf) if is_float(dtype) else RANGES[dtype]
    return [(maximum, lowest)] * (lowest > least) + [(minimum, highest)] * (highest < most)

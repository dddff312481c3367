"""What a dialect may decide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .quantization import Quantization as Quantization
from .rounding import HalfEven, Rounding

NanRule = Literal["skipped", "propagates", "kept_if_first"]
TieRule = Literal["first", "first_by_columns", "near", "equal"]
"""Which cells get the gradient of a max or a min.

`first` gives it to the cell that the layer's index names, and `first_by_columns` to the first in the leftmost column.
`near` gives all of it to every cell that is close to the extreme, and `equal` splits it among the cells that equal it.
"""

UNSCALED = Quantization(1.0, 0)


@dataclass(frozen=True)
class Roundings:
    """`first` rounds the channels below `grouped`, and `rest` the others."""

    rest: Rounding
    first: Rounding | None = None
    grouped: int = 0

    def at(self, channel: int) -> Rounding:
        """Return the rounding of this channel."""
        return self.first if self.first and channel < self.grouped else self.rest


@dataclass(frozen=True)
class Average:
    """It holds all that a framework's choice of rounding can depend on."""

    in_quant: Quantization
    out_quant: Quantization
    channels: int = 1
    channels_last: bool = True
    rank: int = 2
    adaptive: bool = False
    one_cell: bool = False
    fixed_divisor: bool = False
    in_type: str = "int8"


class Fusion(NamedTuple):
    """One operator that stands in for dequantizing, averaging and quantizing.

    It counts overhang wherever it counts padding, and adds the output's zero point before it rounds.
    """

    types: tuple[str, ...]
    """The types that it takes and gives."""
    whole_input: Callable[[Average], Roundings]
    """It returns the roundings for a window that is the whole input, which the operator sums in integers."""


@dataclass(frozen=True)
class Dialect:
    name: str
    variant: str = ""
    """It names one of the framework's kernels, and is empty if the framework has only one kind."""
    is_global_average: bool = False
    """A global average is the only layer that it takes."""
    channels_first: bool = False
    default_ranks: tuple[int, ...] = (4, 5)
    """The numbers of axes for which data_format may be left out."""
    unit_strides: bool = False
    counts_padding: bool = False
    begins_then_ends: bool = False
    """The framework lists its pads in another order, so a flat list would be ambiguous."""
    channel_windows: bool = False
    keeps_last_window: bool = False
    """With ceil_mode it keeps a last window that starts past the input. A max gives the lowest value there."""
    counts_overhang_if_padded: bool = False
    """Where padding counts in a divisor and some pad is not 0, overhang counts too."""
    adaptive: "Dialect | None" = None
    """The rules of adaptive pooling, if they are not the same."""

    nan: NanRule = "skipped"
    """Where NaN is skipped, a max is never below the lowest finite value, and a min is never above the highest."""
    nan_with_indices: NanRule = "kept_if_first"
    finite_results: bool = False
    adds_in_own_type: bool = False
    """It may average 16-bit floats in 16 bits. `pool` never does, and `compare` passes either answer."""
    may_flush: bool = False
    """It may flush subnormal numbers to zero. `pool` never does, and `vectors` leaves them out."""
    replicates_border: bool = False
    index_order: Literal["channels_last", "per_plane", "channels_first"] = "channels_last"
    lp: Literal["norm", "mean", "signed"] = "norm"
    ties: Callable[[int, tuple[int, ...]], TieRule] | None = None
    """It chooses the tie rule from the number of spatial axes and any output_size. Without it the rule is `first`."""

    plain_average: type[Rounding] = HalfEven
    """The formula that rounds an average of integers that have no scale."""
    byte_average: type[Rounding] | None = None
    """The formula that takes its place for 8-bit integers in a window without dilation, if there is one."""
    lacks_quantized_average: str = ""
    """If an average of integers that have a scale follows no rule of its own, a clause that says why."""
    quantized_average: Callable[[Average], Roundings] | None = None
    """It chooses the roundings. It is None if quantized input is dequantized and pooled as float32."""
    fusion: Fusion | None = None
    quantizer: Literal["quantize", "half_up"] = "quantize"
    keeps_quantization: bool = True
    """The output has the input's scale and zero point unless the user sets others."""
    check_quantization: Callable[[Quantization, Quantization], None] | None = None

"""What a runtime must say about itself to be the target of a translation."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .actions import Placement, Pool, Rescale, Unpool
from .dialect import Quantization
from .graph import TargetGraph, WriteAction, WritePlacement


class Inexpressible(Exception):
    """The target cannot express the layer in one way. If it can in none, `translate` makes a refusal of the message."""


class Usage(NamedTuple):
    """A pooling operator on its input."""

    pool: Pool
    dtype: str
    sizes: list[int]
    """The sizes of the input's spatial axes."""
    is_whole: bool
    """Whether its one window is the whole input, with no padding."""
    is_ported: bool = False
    """Whether it comes from another framework, so that what surrounds it in the graph is not known."""
    states_dilations: bool = False
    """Whether it has an attribute for dilations, even if they are all 1."""


class Departure(NamedTuple):
    """A case in which a runtime, with its default settings, does not keep to its dialect."""

    reason: str
    """A clause that says what the runtime does."""
    params: dict[str, Any] | None = None
    """The parameters that then give its answer, if any do."""


class Unpooler(NamedTuple):
    """How a runtime puts values where their indices point."""

    write: WritePlacement
    operators: Mapping[str, str]
    """The operators, and their attributes, that only an unpooling layer may have. They are listed as in `Target`."""
    has_operator: Callable[[Unpool, str], bool] = lambda unpool, dtype: False
    """It returns whether the runtime has an unpooling operator that takes this layer and this type."""
    scatters_rows: bool = True
    """Whether it can scatter each row of a matrix. If not, it scatters a vector, and must know `finds_last`."""
    scatters: Callable[[str, int], bool] = lambda dtype, fill: True
    """It returns whether its plain scatter takes this type, and can leave this value in the other cells."""
    on_repeats: Callable[[Placement], str | None] = lambda action: None
    """It returns a clause on what the action does with values that share an index, unless it keeps the last."""
    forbids_repeats: bool = False
    widens: Mapping[str, str] = {}
    """For each type that it cannot move, one that it can, and that holds every value of the first."""
    lacks: tuple[str, ...] = ()
    """The types that it cannot move unchanged in any way, besides the target's `foreign_types`."""
    index_type: str = "int64"
    most_cells: int = 2**63 - 1
    """The number of cells that its indices and sizes can count."""


class Target(NamedTuple):
    """Which operators and types a runtime has, and how a translation is written for it."""

    limits: Callable[[Pool], dict[str, Any]]
    """It returns what the runtime's pooling lacks, in words for a refusal, and whether this operator needs that."""
    write: WriteAction
    snippet: Callable[[TargetGraph], str]
    """It prints a graph as Python that defines `pool(x)`, or `unpool(y, indices)` if the graph takes indices."""
    operators: Mapping[str, str] = {}
    """Each operator that `write` may add, with the names of its attributes and constants between spaces."""
    stated_defaults: Mapping[str, Any] = {}
    """The attributes that `write` states even at these, their default values. They are left out if they are avoided."""
    variable: str = "y"
    """The snippet's name for the values on their way from the input to the result."""
    also_runs_as: tuple[str, ...] = ()
    """A user may get these runtimes in its place, so an exact translation must be exact on them too."""
    borrows: tuple[str, ...] = ()
    """It can run the operators of these runtimes as well."""
    gathers: bool = True
    fits_exactly: bool = False
    """Whether the last window must end on the last cell of the padded input."""
    has_default_strides: bool = False
    """Whether its operators may leave their strides out, to get those of the dialect."""
    ranks: tuple[int, ...] = (1, 2, 3)
    """The spatial ranks of its operators. A 1-D layer runs as 2-D where 1 is missing."""
    channels_first: bool = False

    floats: tuple[str, ...] = ("float32",)
    """The float types that it pools in."""
    has_float64: bool = True
    """Whether it has float64 for arithmetic other than pooling."""
    foreign_types: tuple[str, ...] = ()
    """Its Python interface cannot take or give these types."""
    sums_in_order: bool = True
    """Whether its float average adds in row-major order, and then divides."""
    casts_truncate: bool = True
    """Whether a cast from floats to integers truncates. If it rounds, the writer must know the function `truncate`."""
    passes_nan: bool = True
    """Whether a NaN from one operator always comes out of the next."""
    raises_negatives: bool = True
    """Whether its power is defined for a negative base."""
    fuses_activation: bool = False
    largest_index: int = 2**63
    """Its arithmetic on indices is exact up to this."""

    integer_maxima: tuple[str, ...] = ()
    integer_averages: tuple[str, ...] = ()
    adapts_integer_maxima: bool = True
    """Whether an adaptive max takes `integer_maxima` too."""
    averages_plain_integers: bool = True
    """Whether an average takes `integer_averages` even if they have no scale."""
    requantizes: Callable[[Quantization, Quantization], bool] = lambda given, wanted: False
    """It returns whether an integer average can lead from the first quantization to the second."""
    departs: Callable[[Usage], Departure | None] = lambda usage: None
    """It returns how its own operator, with default settings and on finite input, may not give the dialect's answer."""

    computes_in_int32: bool = False
    """Whether it can cast to int32 and back, do exact arithmetic there, and look the results up in a table."""
    convolves: tuple[str, ...] = ()
    """The types whose windows it can add up by a convolution."""
    rescaling_error: Callable[[Rescale, str], float | None] = lambda action, dtype: None
    """It returns by how many steps a rescaling of this type may miss the real value, or None if it has no such one."""
    without_floats: Mapping[str, Any] = {}
    """The fields that have other values where a translation may use only integers."""
    device_lacks: Callable[[TargetGraph], str | None] = lambda graph: None
    """It returns a clause on what the framework's runtime for small devices lacks for this graph, if anything."""
    device_note: Callable[[TargetGraph], str | None] = lambda graph: None
    """It returns a sentence on where that runtime's answer may differ although `exact` holds."""

    quantizes: tuple[str, ...] = ()
    """It has operators that convert between floats and these types. Other types take plain arithmetic."""
    symmetric: tuple[str, ...] = ()
    """The types whose zero point must be 0."""
    quantizer: str | None = None
    """How those operators round floats to stored integers. This is None if their kernels disagree."""
    fuses_quantization: bool = False
    """Whether its optimizer rewrites what lies between dequantizing and quantizing."""

    unpooler: Unpooler | None = None

    def lacks(self, pool: Pool) -> str | None:
        """Return the first limit that keeps the runtime from having this operator, or None if it has it."""
        return next((words for words, applies in self.limits(pool).items() if applies), None)

    def can_quantize(self, dtype: str, quantization: Quantization | None) -> bool:
        """Return whether its own operators can convert between floats and these stored integers."""
        if quantization is None or dtype not in self.quantizes:
            return False
        return not (dtype in self.symmetric and quantization.zero_point)

"""What a runtime must say about itself to be the target of a translation."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .actions import Pool
from .dialect import Quantization
from .writing import Action, Ends, Translation


class Inexpressible(Exception):
    """Why the target cannot express the layer in one way. If it can in none, `translate` makes a refusal of it."""


class Usage(NamedTuple):
    """A pooling operator on its input."""

    pool: Pool
    dtype: str
    sizes: list[int]
    """Of the input's spatial axes."""
    is_whole: bool
    """Its one window is the whole input, with no padding."""
    is_ported: bool = False
    """It comes from another framework, so what surrounds it in the graph is not known."""
    states_dilations: bool = False
    """It has that attribute, if only with ones."""


class Departure(NamedTuple):
    """A runtime, as it is run by default, does not keep to its dialect here."""

    reason: str
    """A clause that says what it does."""
    params: dict[str, Any] | None = None
    """Those that then give its answer, if any do."""


class Target(NamedTuple):
    lacks: Callable[[Pool], str | None]
    """What keeps it from having this operator, in words for a refusal; None if it has it."""
    write: Callable[[list[Action], Ends], Translation]
    also_runs_as: tuple[str, ...] = ()
    """Runtimes that a user may get in its place. An exact translation is exact on them too."""
    borrows: tuple[str, ...] = ()
    """Runtimes whose operators it can run as well."""
    gathers: bool = True
    fits_exactly: bool = False
    """The last window must end on the last cell of the padded input."""
    ranks: tuple[int, ...] = (1, 2, 3)
    """The spatial ranks of its operators. A 1-D layer runs as 2-D where 1 is missing."""
    channels_first: bool = False

    floats: tuple[str, ...] = ("float32",)
    """The float types that it pools in."""
    has_float64: bool = True
    """For arithmetic other than pooling."""
    foreign_types: tuple[str, ...] = ()
    sums_in_order: bool = True
    """Its float average adds in row-major order, and then divides."""
    casts_truncate: bool = True
    """If not, a cast from floats rounds, and it writes the action `truncate`."""
    passes_nan: bool = True
    """A NaN from one operator always comes out of the next."""
    raises_negatives: bool = True
    """Its power is defined for a negative base."""
    fuses_activation: bool = False

    integer_maxima: tuple[str, ...] = ()
    integer_averages: tuple[str, ...] = ()
    adapts_integer_maxima: bool = True
    """An adaptive max takes `integer_maxima` too."""
    averages_plain_integers: bool = True
    """An average takes `integer_averages` even if they have no scale."""
    requantizes: Callable[[Quantization, Quantization], bool] = lambda given, wanted: False
    """Whether an integer average can lead from the one to the other."""
    departs: Callable[[Usage], Departure | None] = lambda usage: None
    """Where its own operator, with default settings and on finite input, may not give the dialect's answer."""

    quantizes: tuple[str, ...] = ("int8", "uint8", "int16", "uint16")
    symmetric: tuple[str, ...] = ()
    """The types whose zero point must be 0."""
    quantizer: str | None = "quantize"
    """None if its kernels disagree."""
    fuses_quantization: bool = False
    """Its optimizer rewrites what lies between dequantizing and quantizing."""


def first_limit(limits: dict[str, Any]) -> str | None:
    """For `Target.lacks`, from each limit's words and whether it applies."""
    return next((words for words, applies in limits.items() if applies), None)

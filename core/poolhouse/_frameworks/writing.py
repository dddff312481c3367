"""The actions that a translation is made of, and what a target must say about them."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .dialect import Quantization

ActionKind = Literal[
    "expand", "squeeze", "transpose", "pad", "pool", "multiply", "negate", "abs", "power", "clip", "round", "cast",
    "dequantize", "quantize", "add", "divide", "floor", "truncate", "gather", "crop", "total", "add_taps", "renumber",
]  # fmt: skip


class Inexpressible(Exception):
    """Why the target cannot express the layer in one way. If it can in none, `translate` makes a refusal of it."""


@dataclass(frozen=True)
class Pool:
    """One pooling operator, on a batch in the target's own layout."""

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
    """Set if it runs on stored integers."""
    output_quantization: Quantization | None = None
    overfills: bool = False
    """The window is larger than the input without its padding."""
    channels_last: bool = False
    """How the source lays out memory, on which a target's rounding may depend."""

    @property
    def dilated(self) -> bool:
        return max(self.dilations) > 1

    @property
    def skips(self) -> bool:
        """Whether some stride is above the window."""
        return any(stride > size for stride, size in zip(self.strides, self.ksize, strict=True))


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


class Table(NamedTuple):
    """A large constant with few different values. Along each axis, every entry is repeated so many times."""

    values: list[Any]
    repeats: list[list[int]]


class Digit(NamedTuple):
    """One coordinate of an index: `index // step % size`, looked up in `cells` if given, times `weight`."""

    step: int
    size: int | None
    cells: list[int] | None
    weight: int


class Renumbering(NamedTuple):
    """A new index is the sum of the digits, and of the output's position along some axes, each times a weight."""

    digits: list[Digit]
    places: list[tuple[int, int]]
    rank: int

    @property
    def attributes(self) -> dict[str, Any]:
        """In lists of integers. A size of 0 takes no remainder."""
        steps, sizes, cells, weights = map(list, zip(*self.digits, strict=True))
        attributes = {"steps": steps, "sizes": [size or 0 for size in sizes], "weights": weights}
        attributes |= {"cells": [one or [] for one in cells]} if any(cells) else {}
        return attributes | ({"axes_and_weights": list(map(list, self.places))} if self.places else {})

    @property
    def eager_operators(self) -> int:
        """How many `code` applies. A place takes two to make its positions."""
        steps = sum((one.step > 1) + bool(one.size) + bool(one.cells) + (one.weight != 1) for one in self.digits)
        return steps + sum(2 + (weight != 1) for _, weight in self.places) + len(self.digits) + len(self.places) - 1

    def code(self, look_up: str, positions: str) -> str:
        """For an eager framework. The templates take `cells` and `at`, and `axis` and `shape`."""
        terms = []
        for step, size, cells, weight in self.digits:
            at = "indices" + f" // {step}" * (step > 1) + f" % {size}" * bool(size)
            terms.append((look_up.format(cells=cells, at=at) if cells else at, weight))
        for axis, weight in self.places:
            terms.append((positions.format(axis=axis, shape=[-1] + [1] * (self.rank - axis - 1)), weight))
        return "indices = " + " + ".join(term + f" * {weight}" * (weight != 1) for term, weight in terms)


class Ends(NamedTuple):
    """The input's type, and what the integers of the input and of the result mean."""

    dtype: str
    in_quant: Quantization | None
    out_quant: Quantization | None


class Action(NamedTuple):
    """One thing that a translation does to its tensor, in no framework's words."""

    kind: ActionKind
    value: Any
    """The axis of expand and squeeze; the order of transpose; the operand, exponent, bounds or type; the Quantization;
    the Renumbering; the axis and cells of gather; the axes that total sums; the last cells that crop drops, by spatial
    axis; the Pool, also for add_taps, which adds its windows' cells in row-major order; or for pad, the pads by spatial
    axis, their value, and whether a max reads them."""
    dtype: str
    """Of its result."""

    @property
    def makes_indices(self) -> bool:
        return self.kind == "pool" and self.value.indices

    @property
    def moves_indices(self) -> bool:
        """Whether indices that were made before it must go through it too."""
        return self.kind in ("transpose", "squeeze")


class Operator(NamedTuple):
    """An action in a framework's words."""

    name: str
    attributes: dict[str, Any]
    code: str
    repeated: int | None = None
    """How many operators the code makes, if not one for each name. Constants do not count."""

    @property
    def number(self) -> int:
        return len(self.name.split(", ")) if self.repeated is None else self.repeated


Translation = tuple[list[Operator], str]
"""The operators, and the snippet that runs them."""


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


def operator_count(actions: list[Action], operators: list[Operator]) -> int:
    """Of a translation. An action that also moves the indices is a second operator for them."""
    after_indices = list(itertools.dropwhile(lambda action: not action.makes_indices, actions))
    return sum(operator.number for operator in operators) + sum(action.moves_indices for action in after_indices)


def first_limit(limits: dict[str, Any]) -> str | None:
    """For `Target.lacks`, from each limit's words and whether it applies."""
    return next((words for words, applies in limits.items() if applies), None)


def literal(value: Any) -> str:
    """Python source for a number or a nested list of them, or for a Table."""
    if isinstance(value, Table):
        repeats = [f".repeat({counts}, {axis})" for axis, counts in enumerate(value.repeats) if len(counts) > 1]
        return f"np.array({value.values}){''.join(repeats)}"
    return f'float("{value}")' if isinstance(value, float) and math.isinf(value) else repr(value)


def keywords(attributes: dict[str, Any]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in attributes.items())


def window_of(pool: Pool) -> dict[str, Any]:
    return {"window": pool.ksize, "strides": pool.strides, "dilations": pool.dilations}


def sum_of_slices(name: str, pool: Pool, before: str, after: str) -> Operator:
    """`add_taps` for an eager framework, between the subscripts of the other axes."""
    names = "ijk"[: len(pool.ksize)]
    slices, loops = [], []
    for at, size, stride, dilation in zip(names, pool.ksize, pool.strides, pool.dilations, strict=True):
        last = (size - 1) * dilation
        slices.append(f"{at} : {at} - {last} or None : {stride}")
        loops.append(f"for {at} in range(0, {last + 1}, {dilation})")
    code = f"x = sum(x[{before}{', '.join(slices)}{after}] {' '.join(loops)})"
    return Operator(name, window_of(pool), code, 2 * math.prod(pool.ksize))


def as_function(head: str, first: str, actions: list[Action], write: Callable[[Action, str], Operator]) -> Translation:
    """For a framework that runs eagerly. `write` writes an action as statements that update the named variable."""
    operators = [write(action, "x") for action in actions]
    lines, has_indices = [first], False
    for action, written in zip(actions, operators, strict=True):
        lines += written.code.splitlines()
        if has_indices and action.moves_indices:
            lines.append(write(action, "indices").code)
        has_indices |= action.makes_indices
    lines.append("return x, indices" if has_indices else "return x")
    if any(isinstance(action.value, Table) for action in actions):
        head = f"import numpy as np\n{head}"
    return operators, f"{head}\n\n\ndef pool(x):\n" + "".join(f"    {line}\n" for line in lines)

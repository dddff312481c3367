"""The actions that a translation is made of, and what a target must say about them."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

from . import actions as typed
from .actions import Digit, Pool, Table
from .dialect import Quantization

ActionKind = Literal[
    "expand", "squeeze", "transpose", "pad", "pool", "multiply", "negate", "abs", "power", "clip", "round", "cast",
    "dequantize", "quantize", "add", "divide", "floor", "truncate", "gather", "crop", "total", "add_taps", "renumber",
]  # fmt: skip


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


def operator_count(actions: list[Action], operators: list[Operator]) -> int:
    """Of a translation. An action that also moves the indices is a second operator for them."""
    after_indices = list(itertools.dropwhile(lambda action: not action.makes_indices, actions))
    return sum(operator.number for operator in operators) + sum(action.moves_indices for action in after_indices)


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


def in_words(actions: list[typed.Action], dtype: str) -> list[Action]:
    """Return the actions as the writers read them."""
    words = []
    for action in actions:
        dtype, kind, values = typed.result_type(action, dtype), type(action).__name__.lower(), [*vars(action).values()]
        value: Any = tuple(values) if kind in ("pad", "gather", "clip") else values[0]
        match action:
            case Pool():
                value = action
            case typed.AddTaps():
                kind, value = "add_taps", Pool("avg", *values)
            case typed.Unary() | typed.Binary():
                kind, value = action.function, getattr(action, "operand", None)
            case typed.Renumber():
                value = Renumbering(*values)
        words.append(Action(cast(ActionKind, kind), value, dtype))
    return words

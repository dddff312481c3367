"""A node's operator with its arguments and results, and what those alone say of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...._types import Array
from ...flow import MOST_VISITS, Bounds, FlowNode, GraphTensor, Padding, Role
from .roles import CASTS, CONCATENATIONS, COPIES, DROPOUTS, PAD_MODES, RESTRIDES, ROLES

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_COMPUTES = Role.OTHER | Role.WEIGHS | Role.JOINS | Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


class Symbol(NamedTuple):
    """A value that is known only when the model runs, or is of a kind that is not read."""

    expression: str | None = None


@dataclass(eq=False, slots=True)
class Tensor:
    """A tensor of a graph. It is its own key in a `Flow`, as names repeat in subgraphs."""

    described: GraphTensor
    symbols: list[Symbol | None]
    """For each axis, the expression of its size if that is open."""
    maker: FlowNode | None = None
    readers: list[FlowNode | None] = field(default_factory=list)
    is_constant: bool = False
    values: Callable[[], Array | None] = lambda: None
    """It returns a constant's cells in any order, if they can be read."""


def number(value: Any) -> float | None:
    """Return an argument that is one number, or a constant of one cell."""
    if isinstance(value, Tensor):
        values = value.values()
        return float(values.item()) if values is not None and values.size == 1 else None
    return float(value) if isinstance(value, int | float) else None


def integers(value: Any) -> list[int] | None:
    """Return an argument that is an integer or a short list of them, as a list."""
    listed = value if isinstance(value, list) else [value]
    return listed if len(listed) <= 2 * MOST_VISITS and all(type(one) is int for one in listed) else None


class Call(NamedTuple):
    name: str
    operator: str
    """Its namespace and its name, such as `aten.max`."""
    arguments: dict[str, Any]
    """They go by their names, and lack those that are None or were left at their defaults."""
    inputs: list[Tensor]
    results: list[Tensor]

    def role(self) -> Role:
        operator, given = self.operator, self.arguments
        role = ROLES.get(operator, Role.OTHER)
        if role is Role.MEASURES:
            return role
        if not self.inputs or not self.results or (operator in DROPOUTS and given.get("train") is not False):
            return Role.OTHER
        if operator in ("aten.max", "aten.min") and "other" in given:
            return Role.JOINS
        if operator in RESTRIDES and self._only_restrides():
            return Role.MOVES
        if role is Role.PICKS and given.get("step", 1) != 1:
            return Role.STRIDES
        if (role is Role.CLAMPS and self.clamp() is None) or "rounding_mode" in given:
            return Role.OTHER
        is_cast = operator in CASTS and self.inputs[0].described.dtype != self.results[0].described.dtype
        is_filled = operator in PAD_MODES and number(given.get("value", 0)) != 0
        has_constants = operator in CONCATENATIONS and any(one.is_constant for one in self.inputs)
        return Role.ALTERS if is_cast or is_filled or has_constants else role

    def _only_restrides(self) -> bool:
        """Return whether it views, or writes to, all of a decomposed global average as if channels were last."""
        shape, strides = self.inputs[0].described.shape or [], self.arguments.get("stride")
        is_global = shape == self.results[0].described.shape and set(shape[2:]) == {1}
        is_dense = is_global and isinstance(strides, list) and strides[:2] == [shape[1], 1]
        return is_dense and not self.arguments.get("storage_offset")

    def operands(self, role: Role) -> list[Tensor]:
        """Return the tensors whose values it works on, without constants."""
        if self.operator in ("aten.where", "aten.as_strided_scatter") and role is not Role.OTHER:
            tensors = self.inputs[1:]
        else:
            tensors = self.inputs if role in _COMPUTES or self.operator in CONCATENATIONS else self.inputs[:1]
        return [one for one in tensors if not one.is_constant]

    def clamp(self) -> Bounds | None:
        """Return the bounds of an operator that clamps, if they are two numbers in order."""
        usual = {"aten.relu": (0, math.inf), "aten.relu6": (0, 6), "aten.hardtanh": (-1, 1)}
        low, high = (
            number(self.arguments.get(name, self.arguments.get(f"{name}_val", default)))
            for name, default in zip(("min", "max"), usual.get(self.operator, (-math.inf, math.inf)), strict=True)
        )
        return (low, high) if low is not None and high is not None and low <= high else None

    def padding(self, rank: int) -> Padding | None:
        given = self.arguments
        sizes = integers(given.get("pad", given.get("padding")))
        if self.operator not in PAD_MODES or sizes is None or len(sizes) % 2 or not 0 < len(sizes) <= 2 * rank:
            return None
        mode = str(given.get("mode", PAD_MODES[self.operator]))
        value = number(given.get("value", 0)) if mode == "constant" else _NUMPY_MODES.get(mode)
        pairs = list(zip(sizes[::2], sizes[1::2], strict=True))[::-1]  # the last axis comes first in the file
        return None if value is None else Padding([(0, 0)] * (rank - len(pairs)) + pairs, value)

    def permutation(self, rank: int) -> list[int] | None:
        """Return the operand's axis for each axis of the result, for an operator that moves values."""
        order, operator = list(range(rank)), self.operator.removesuffix("_copy")
        if self.operator in COPIES:
            return order
        if operator in ("aten.t", "aten.numpy_T"):
            return order[::-1]
        if operator == "aten.mT":
            return order[:-2] + order[-2:][::-1]
        named = [integers(value) for value in self.arguments.values() if not isinstance(value, Tensor)]
        if not all(axes and all(-rank <= axis < rank for axis in axes) for axes in named):
            return None
        match operator, [[axis % rank for axis in axes or ()] for axes in named]:
            case "aten.permute", [axes]:
                return axes if sorted(axes) == order else None
            case "aten.transpose" | "aten.swapaxes" | "aten.swapdims", [[one], [other]]:
                order[one], order[other] = other, one
                return order
            case "aten.movedim" | "aten.moveaxis", [sources, places]:
                order = [axis for axis in order if axis not in sources]
                for place, axis in sorted(zip(places, sources, strict=False)):
                    order.insert(place, axis)
                return order if sorted(order) == list(range(rank)) else None
        return None

    def factors(self, role: Role) -> Array | None:
        first, second = self.arguments.get("self"), self.arguments.get("other")
        if role is Role.MULTIPLIES and isinstance(first, Tensor) and first.is_constant:
            second = first
        if isinstance(second, Tensor):
            values = second.values()
        else:
            values = None if (value := number(second)) is None else np.array([value])
        if values is None or role not in Role.MULTIPLIES | Role.DIVIDES:
            return None
        with np.errstate(all="ignore"):
            return 1 / values if role is Role.DIVIDES else values

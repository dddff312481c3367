"""The nodes that compute shapes and indices."""

import contextlib
import math
from typing import Any

import numpy as np
from onnx import NodeProto

from ...._checkpoint import checkpoint
from ...._types import Array
from ...findings import Unmodelled
from ...patterns import need
from ...scattering import Arithmetic, Combined, Counted, Making, Reshaped, Table, open_size, reshaped
from .graph import OnnxGraph, attributes_of, is_a, operand, result_of
from .inference import MISFITS, computed, is_short, quotient

_MOST_NODES = 96
_LONGEST_TABLE = 1 << 20
_ARITHMETIC: dict[str, Arithmetic] = {"Add": "+", "Sub": "-", "Mul": "*", "Mod": "%"}
_RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_REARRANGES = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Gather")
_WIDE = ("int32", "int64")
_UNKNOWN = "A size that it needs is computed in a way that poolhouse cannot follow."


class OnnxIntegers:
    """The `Integers` of a graph."""

    def __init__(self, graph: OnnxGraph) -> None:
        self._graph, self._left = graph, _MOST_NODES

    def sizes(self, tensor: str) -> list[int] | None:
        if (shape := self._graph.numbered_shape(tensor)) is None:
            return None
        return [open_size(f"{at} of {tensor}") if size is None else abs(size) for at, size in enumerate(shape)]

    def _computed(self, node: NodeProto) -> Any:
        given, first = attributes_of(node), operand(node, 0)
        if is_a(node, "Shape"):
            return need(self.sizes(first))[given.get("start") : given.get("end")]
        if is_a(node, "Cast") and self._graph.tensor(result_of(node)).dtype in _WIDE:
            return self._numbers(first)
        if is_a(node, "ReduceProd"):
            sizes = self._numbers(first)
            need(sizes.ndim == 1 and not given.get("noop_with_empty_axes"))
            return sizes.prod(keepdims=bool(given.get("keepdims", 1)))
        if is_a(node, *_REARRANGES):
            others = [self._graph.constant(name, "shape") for name in node.input[1:5]]
            return computed(node, [self._numbers(first), *others], given)
        if is_a(node, "Div"):
            sizes, divisors = (self._numbers(name) for name in node.input[:3])
            need(sizes.min() >= 0 and divisors.min() > 0)
            return np.frompyfunc(quotient, 2, 1)(sizes, divisors)
        need(is_a(node, "Concat", "Add", "Sub", "Mul"))
        return computed(node, [self._numbers(name) for name in node.input], given)

    def _numbers(self, name: str) -> Array:
        graph, value = self._graph, None
        self._left -= 1
        checkpoint()
        with contextlib.suppress(Unmodelled):
            value = graph.constant(name, "shape") if graph.is_constant(name) else None
        if value is not None and value.dtype.kind in "iu":
            return value.astype(object)
        if value is None and self._left > 0 and (node := graph.owner(name).makers.get(name)):
            with contextlib.suppress(Unmodelled, *MISFITS):
                if (found := self._computed(node)) is not None and is_short(np.shape(found)):
                    return np.array(found, object)
        raise Unmodelled(_UNKNOWN)

    def _short(self, name: str) -> Array:
        """Return a few integers that are computed from constants and shapes, or raise Unmodelled."""
        self._left = _MOST_NODES
        return self._numbers(name)

    def listed(self, name: str) -> list[int]:
        """Return such integers as a flat list."""
        return [*map(int, self._short(name).ravel())]

    def _new_shape(self, node: NodeProto, old: list[int]) -> list[int]:
        given = attributes_of(node)
        try:
            if is_a(node, "Reshape"):
                sizes = enumerate(self.listed(operand(node, 1)))
                return reshaped(old, [size if size or given.get("allowzero") else old[at] for at, size in sizes])
            if is_a(node, "Flatten"):
                return [math.prod(old[: given.get("axis", 1)]), math.prod(old[given.get("axis", 1) :])]
            if not is_a(node, "Squeeze", "Unsqueeze"):
                return old
            # An array with the same axes of one cell, and no cells, shows where NumPy puts those.
            axes = [self._graph.constant(name, "list of axes") for name in node.input[1:2]]
            marks = computed(node, [np.empty([int(size == 1) for size in old]), *axes], given).shape
        except MISFITS:
            raise Unmodelled(_UNKNOWN) from None
        long = (size for size in old if size != 1)
        return [1 if mark else next(long) for mark in marks]

    def _table(self, name: str) -> Table | None:
        graph, shape = self._graph, self.sizes(name)
        with contextlib.suppress(Unmodelled):
            return Table(values := self._short(name), list(values.shape))
        if graph.is_stored(name) and graph.tensor(name).dtype in _WIDE and shape and math.prod(shape) <= _LONGEST_TABLE:
            with contextlib.suppress(Unmodelled):
                return Table(graph.table(name), shape)
        return None

    def making(self, tensor: str) -> Making | None:
        graph = self._graph
        if table := self._table(tensor):
            return table
        if not (node := graph.makers.get(tensor)) or not is_a(node, node.op_type):
            return None
        types = {graph.tensor(name).dtype for name in (operand(node, 0), tensor)}
        if is_a(node, *_RESHAPES) or (is_a(node, "Cast") and types <= {*_WIDE}):
            return Reshaped(operand(node, 0), lambda old: self._new_shape(node, old))
        if is_a(node, *_ARITHMETIC) and len(node.input) == 2:
            return Combined(_ARITHMETIC[node.op_type], *node.input)
        with contextlib.suppress(Unmodelled, ValueError):
            if is_a(node, "Range"):
                (start,), (limit,), (step,) = map(self.listed, node.input[:4])
                return (
                    Counted(start, step, (limit - start) // step) if step > 0 and not (limit - start) % step else None
                )
        return None

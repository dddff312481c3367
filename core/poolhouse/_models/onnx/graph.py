"""One graph: who makes and who reads each tensor, its type, and its value if that is constant."""

import itertools
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, TensorProto

from ..._checkpoint import checkpoint
from ..._types import Array
from ..findings import Tensor, Unmodelled
from ..memory import Ledger
from .functions import with_inner_nodes
from .inference import Types

_MOST_VALUES = 64
_TYPES = {number: name.lower() for name, number in TensorProto.DataType.items() if number}
_TYPES |= {TensorProto.FLOAT: "float32", TensorProto.DOUBLE: "float64"}
_SCALARS = {AttributeProto.INT: "i", AttributeProto.FLOAT: "f"}
_LISTS = {AttributeProto.INTS: "ints", AttributeProto.FLOATS: "floats"}


class Versions(NamedTuple):
    ir: int
    opset: int


def type_named(number: int) -> str | None:
    return _TYPES.get(number)


def is_a(node: NodeProto | None, *operators: str) -> bool:
    return node is not None and node.op_type in operators and node.domain in ("", "ai.onnx", "com.microsoft")


def operand(node: NodeProto, index: int) -> str:
    """The name of an input; empty if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def result_of(node: NodeProto) -> str:
    return node.output[0] if node.output else ""


def _value(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.STRING:
        return attribute.s[:_MOST_VALUES].decode(errors="replace")
    if attribute.type in _SCALARS:
        return getattr(attribute, _SCALARS[attribute.type])
    if attribute.type in _LISTS and len(values := getattr(attribute, _LISTS[attribute.type])) <= _MOST_VALUES:
        return list(values)
    raise Unmodelled("An attribute is neither a number, a word nor a short list.")


def attributes_of(node: NodeProto) -> dict[str, Any]:
    if len(node.attribute) > _MOST_VALUES:
        raise Unmodelled(f"A node has {len(node.attribute)} attributes.")
    return {attribute.name: _value(attribute) for attribute in node.attribute}


def _array(tensor: TensorProto, what: str) -> Array:
    if len(tensor.dims) > 8 or math.prod(max(abs(size), 1) for size in tensor.dims) > _MOST_VALUES:
        raise Unmodelled(f"Its {what} has too many values: pool takes one scale, not one per axis or per block.")
    if tensor.data_location == TensorProto.EXTERNAL:
        raise Unmodelled(f"Its {what} is large, or is external data, which is never opened.")
    if not any(kind in _TYPES.get(tensor.data_type, "") for kind in ("int", "float")):
        raise Unmodelled(f"Its {what} is not of numbers.")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise Unmodelled(f"Its {what} has data that does not fit its shape.") from None


class Graph:
    def __init__(
        self, proto: onnx.GraphProto, types: Types, outer: "Graph | None", versions: Versions, ledger: Ledger
    ) -> None:
        self._types, self._outer, self.opset = types, outer, versions.opset
        self._has_defaults = versions.ir >= 4  # until then, every initializer had to be an input
        self._initializers = {ledger.entry(tensor.name): tensor for tensor in proto.initializer}
        self._inputs = {ledger.entry(value.name) for value in proto.input}
        self.outputs = {ledger.entry(value.name) for value in proto.output}
        self.makers: dict[str, NodeProto] = {}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        """Once for each input that names it. A node also reads what its subgraphs do."""
        for node in proto.node:
            self.makers.update({name: node for name in map(ledger.entry, node.output) if name})
            within = itertools.islice(with_inner_nodes([node]), 1, None)
            read_within = {ledger.entry(name) for one in within for name in one.input}
            for name in itertools.chain(map(ledger.entry, node.input), read_within):
                checkpoint()
                self.readers[name].append(node)

    def owner(self, name: str) -> "Graph":
        """This graph, or the one around it that has the tensor."""
        is_here = name in self.makers or name in self._initializers or name in self._inputs
        return self if is_here or self._outer is None else self._outer.owner(name)

    def only_reader(self, name: str) -> NodeProto | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def is_overridable(self, name: str) -> bool:
        """An initializer that is also an input is only a default."""
        owner = self.owner(name)
        return owner._has_defaults and name in owner._inputs

    def tensor(self, name: str) -> Tensor:
        number, shape = self.owner(name)._types.get(name, (0, None))
        return Tensor(name, None if shape is None else list(shape), type_named(number))

    def constant(self, name: str, what: str) -> Array:
        """`what` is its part in the layer, for the reason to skip that."""
        for _ in range(8):
            owner = self.owner(name)
            if name in owner._initializers:
                return _array(owner._initializers[name], what)
            node = owner.makers.get(name)
            if node and is_a(node, "Constant") and len(node.attribute) == 1:
                given = node.attribute[0]
                if given.HasField("t"):
                    return _array(given.t, what)
                if given.type != AttributeProto.STRING:
                    return np.array(_value(given), "float32" if "float" in given.name else "int64")
            if not node or not is_a(node, "Identity"):
                break
            name = operand(node, 0)
        raise Unmodelled(f"Its {what} is not a constant in the file.")

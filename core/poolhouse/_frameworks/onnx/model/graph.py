"""One graph: who makes and who reads each tensor, its type, and its value if that is constant."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, TensorProto

from ...._checkpoint import checkpoint
from ...._types import Array
from ...findings import Unmodelled
from ...flow import MOST_VISITS, Flow, FlowNode, GraphTensor, Role
from ...memory import Ledger
from .external import external_integers
from .functions import with_inner_nodes
from .inference import MOST_VALUES, Types, folded, is_short, plain_shape
from .roles import OTHER, ROLES
from .wire import raw_data

FARTHEST = 12
"""A search from a tensor goes through at most this many nodes."""
MOST_READERS = 16
"""A search looks at this many of a tensor's readers."""
_DEEPEST_CONSTANT = 48
_VALUE_BYTES = 1024
TYPE_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items() if number}
TYPE_NAMES |= {TensorProto.FLOAT: "float32", TensorProto.DOUBLE: "float64"}
_NUMERIC = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.INTS, AttributeProto.FLOATS)

GraphPath = tuple[tuple[str, int, int], ...]
"""The way to a subgraph. Each step has a node's result, the position of its attribute, and that of the graph in it."""


class ModelFacts(NamedTuple):
    """What all the graphs of one model share."""

    content: memoryview
    ir: int
    opset: int
    ledger: Ledger
    types: Iterator[tuple[int, Types]]
    """It gives the number and the types of each graph in turn, in the order of `graphs_in`."""
    folder: str | None = None


def is_a(node: NodeProto | None, *operators: str) -> bool:
    return node is not None and node.op_type in operators and node.domain in ("", "ai.onnx", "com.microsoft")


def operand(node: NodeProto, index: int) -> str:
    """Return the name of a node's input, or an empty string if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def result_of(node: NodeProto) -> str:
    return node.output[0] if node.output else ""


def _value(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.STRING:
        return attribute.s[:MOST_VALUES].decode(errors="replace")
    is_plain = attribute.type in _NUMERIC and not attribute.ref_attr_name
    if is_plain and len(attribute.ints) + len(attribute.floats) <= MOST_VALUES:
        return onnx.helper.get_attribute_value(attribute)
    raise Unmodelled("An attribute is neither a number, a word nor a short list.")


def attributes_of(node: NodeProto) -> dict[str, Any]:
    if len(node.attribute) > MOST_VALUES:
        raise Unmodelled(f"A node has {len(node.attribute)} attributes.")
    return {attribute.name: _value(attribute) for attribute in node.attribute}


def _array(tensor: TensorProto, what: str) -> Array:
    if not is_short(tensor.dims):
        raise Unmodelled(f"Its {what} has too many values: pool takes one scale, not one per axis or per block.")
    if tensor.data_location == TensorProto.EXTERNAL:
        raise Unmodelled(f"Its {what} is large, or is external data that was not read.")
    if not any(kind in TYPE_NAMES.get(tensor.data_type, "") for kind in ("int", "float", "bool")):
        raise Unmodelled(f"Its {what} is not of numbers.")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise Unmodelled(f"Its {what} has data that does not fit its shape.") from None


class OnnxGraph(Flow):
    """Its tensors go by their names. Only the methods of `Flow` give a `FlowNode`; the others give a `NodeProto`."""

    def __init__(self, proto: onnx.GraphProto, outer: "OnnxGraph | None", model: ModelFacts, path: GraphPath) -> None:
        self.model, self._outer, self.path, ledger = model, outer, path, model.ledger
        self.number, self._types = next(model.types)
        self._values: dict[str, Array | None] = {}
        """The constants that were folded, and None for tensors that could not be."""
        self._external: dict[str, Array | None] = {}
        self._computed: set[str] = set()
        """The tensors that nodes make from constants alone."""
        self._initializers = {ledger.entry(tensor.name): tensor for tensor in proto.initializer}
        self._inputs = {ledger.entry(value.name) for value in proto.input}
        self.outputs = {ledger.entry(value.name) for value in proto.output}
        self.makers: dict[str, NodeProto] = {}
        self.read_by: dict[str, list[NodeProto]] = defaultdict(list)
        """A node is listed once for each input that names the tensor. It also reads what its subgraphs read."""
        for node in proto.node:
            self.makers.update({name: node for name in map(ledger.entry, node.output) if name})
            within = itertools.islice(with_inner_nodes([node]), 1, None)
            read_within = {ledger.entry(name) for one in within for name in one.input}
            for name in itertools.chain(map(ledger.entry, node.input), read_within):
                checkpoint()
                self.read_by[name].append(node)
            if not read_within and all(self.is_constant(name) for name in node.input if name):
                self._computed.update(map(ledger.entry, node.output))

    def owner(self, name: str) -> "OnnxGraph":
        """Return the graph that has a tensor: this one, or one around it."""
        is_here = name in self.makers or name in self._initializers or name in self._inputs
        return self if is_here or self._outer is None else self._outer.owner(name)

    def given_by(self, name: str, *operators: str) -> NodeProto | None:
        """Return the node of this graph that gives a tensor, if it is of one of these operators."""
        return self.makers[name] if is_a(self.makers.get(name), *operators) else None

    def only_reader(self, name: str, *operators: str) -> NodeProto | None:
        """Return the node that is a tensor's only use, if it is of one of these operators or none are named."""
        readers = self.read_by[name]
        node = readers[0] if len(readers) == 1 and name not in self.outputs else None
        return node if not operators or is_a(node, *operators) else None

    def uses(self, name: str, passes_on: Callable[[NodeProto], bool]) -> list[NodeProto | None]:
        """Return the nodes that read a tensor, looking through those that only pass it on.

        None stands for an output of the graph, and for any uses that are too many or too far to list.
        """
        waiting, uses = [name], list[NodeProto | None]()
        for _ in range(FARTHEST):
            readers = self.read_by.get(name := waiting.pop(), [])
            if name in self.outputs or len(readers) > MOST_READERS:
                uses.append(None)
            for node in readers[:MOST_READERS]:
                if passes_on(node):
                    waiting.append(result_of(node))
                else:
                    uses.append(node)
            if not waiting:
                return uses
        return [*uses, None]

    def pads_with_a_number(self, pad: NodeProto) -> bool:
        """Return whether a Pad has a constant other than 0."""
        name = operand(pad, 2)
        return bool(self.constant(name, "padding").any() if name else attributes_of(pad).get("value"))

    def keeps_type(self, node: NodeProto) -> bool:
        return self.tensor(operand(node, 0)).dtype == self.tensor(result_of(node)).dtype

    def flow_node(self, node: NodeProto) -> FlowNode:
        """Describe a node in the terms that every format shares. The role of a few depends on their settings."""
        operator = node.op_type if is_a(node, node.op_type) else ""
        role, places = ROLES.get(operator, OTHER)
        with contextlib.suppress(Unmodelled):
            match node.op_type:
                case "Slice" if operand(node, 4) and (self.constant(operand(node, 4), "steps") > 1).any():
                    role = Role.STRIDES
                case "Pad" if not self.pads_with_a_number(node):
                    role = Role.MOVES
                case "Cast" if self.keeps_type(node):
                    role = Role.MOVES
                case "Resize" if attributes_of(node).get("mode", "nearest") == "nearest":
                    role = Role.MOVES
        operands = [name for name in node.input[places] if name and not self.is_constant(name)]
        return FlowNode(operator, role, operands, node.output[: MOST_VISITS if node.op_type == "Split" else 1], node)

    def maker(self, tensor: str) -> FlowNode | None:
        node = self.owner(tensor).makers.get(tensor)
        return None if node is None else self.flow_node(node)

    def readers(self, tensor: str) -> Iterator[FlowNode | None]:
        readers = self.read_by.get(tensor, [])
        yield from map(self.flow_node, readers[:MOST_VISITS])
        if tensor in self.outputs or len(readers) > MOST_VISITS:
            yield None

    def is_overridable(self, name: str) -> bool:
        """Return whether a constant is only a default, as an initializer is if it is also an input."""
        return self.model.ir >= 4 and name in self.owner(name)._inputs  # until version 4, all of them had to be inputs

    def tensor(self, tensor: str) -> GraphTensor:
        types = self.owner(tensor)._types
        return GraphTensor(tensor, plain_shape(types, tensor), TYPE_NAMES.get(types.get(tensor, (0, None))[0]))

    def numbered_shape(self, tensor: str) -> list[int | None] | None:
        """Return a shape as `Types` has it, in which open sizes can be told apart."""
        return self.owner(tensor)._types.get(tensor, (0, None))[1]

    def is_stored(self, name: str) -> bool:
        """Return whether a tensor is a constant that no node computes."""
        return self.owner(name)._stored(name) is not None

    def is_constant(self, name: str) -> bool:
        owner = self.owner(name)
        return name in owner._initializers or name in owner._computed

    def _stored(self, name: str) -> TensorProto | None:
        node = self.given_by(name, "Constant")
        if node and len(node.attribute) == 1 and node.attribute[0].HasField("t"):
            tensor: TensorProto = node.attribute[0].t
            return tensor
        return self._initializers.get(name)

    def _from_beside(self, name: str, stored: TensorProto) -> Array | None:
        """Return the integers of a tensor of this graph that is external data, if they may be read and can be."""
        model = self.model
        if model.folder is None or stored.data_location != TensorProto.EXTERNAL:
            return None
        if name not in self._external:
            self._external[model.ledger.entry(name)] = external_integers(
                model.content, stored, model.folder, model.ledger
            )
        return self._external[name]

    def _folded(self, node: NodeProto, depth: int) -> Array | None:
        if is_a(node, "Constant") and len(node.attribute) == 1 and node.attribute[0].type != AttributeProto.STRING:
            return np.array(_value(node.attribute[0]), "float32" if "float" in node.attribute[0].name else "int64")
        if is_a(node, "Shape"):
            shape, given = self.shape(operand(node, 0)), attributes_of(node)
            if shape is None or None in shape or not all(isinstance(bound, int) for bound in given.values()):
                return None
            return np.array(shape[given.get("start") : given.get("end")], "int64")
        if not 0 < len(node.input) <= MOST_VALUES or depth > _DEEPEST_CONSTANT:
            return None
        if is_a(node, "CastLike") and (like := self.tensor(operand(node, 1)).dtype) in ("float32", "int64"):
            with np.errstate(all="ignore"):
                return self.constant(operand(node, 0), "constant", depth + 1).astype(like)
        return folded(node, [self.constant(name, "constant", depth + 1) for name in node.input])

    def constant(self, name: str, what: str, depth: int = 0) -> Array:
        """Return a short constant, which nodes may compute. `what` names it in the reason for skipping the layer."""
        owner = self.owner(name)
        if (stored := owner._stored(name)) is not None:
            beside = owner._from_beside(name, stored) if is_short(stored.dims) else None
            return _array(stored, what) if beside is None else beside
        if name not in owner._values:
            self.model.ledger.spend(_VALUE_BYTES)
            owner._values[self.model.ledger.entry(name)] = None
            with contextlib.suppress(Unmodelled):
                owner._values[name] = owner._folded(owner.makers[name], depth) if name in owner.makers else None
        if (value := owner._values[name]) is None:
            raise Unmodelled(f"Its {what} is not a constant in the file.")
        return value

    def table(self, name: str) -> Array | None:
        """Return a constant of any size without copying it, or None if its values cannot be read."""
        stored = self.owner(name)._stored(name)
        try:
            if stored is None:
                return self.constant(name, "table")
            if stored.data_location != TensorProto.EXTERNAL:
                return onnx.numpy_helper.to_array(stored)
            if (data := raw_data(self.model.content, stored)) is None:
                return self.owner(name)._from_beside(name, stored)
            return np.frombuffer(data, onnx.helper.tensor_dtype_to_np_dtype(stored.data_type)).reshape(stored.dims)
        except (ValueError, TypeError, KeyError):
            raise Unmodelled("A table of it has data that does not fit its shape.") from None
        except Unmodelled:
            if self.is_constant(name):
                return None
            raise

    def axes(self, node: NodeProto) -> list[int]:
        """Return the axes that a reduction names, in an input or in an attribute."""
        axes = self.constant(operand(node, 1), "list of axes").ravel().tolist() if operand(node, 1) else None
        axes = attributes_of(node).get("axes", []) if axes is None else axes
        if not isinstance(axes, list) or not all(isinstance(axis, int) for axis in axes):
            raise Unmodelled("Its axes are not a list of integers.")
        rank = self.rank(operand(node, 0))
        if rank and not all(-rank <= axis < rank for axis in axes):
            raise Unmodelled(f"Its list of axes is not a constant that suits an input of {rank} axes.")
        return axes

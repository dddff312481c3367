"""What each ONNX operator does to the values that pass through it."""

import contextlib
from collections.abc import Iterator

from onnx import NodeProto

from ...findings import Unmodelled
from ...flow import MOST_VISITS, Flow, FlowNode, GraphTensor, Role
from .graph import OnnxGraph, attributes_of, is_a, operand, result_of

_FIRST, _ALL, _QUANTIZED = slice(1), slice(MOST_VISITS), slice(0, 4, 3)
_MOVING = (
    *("Identity", "Dropout", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"),
    *("Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
)
_ROLES: dict[str, tuple[Role, slice]] = {
    **dict.fromkeys(_MOVING, (Role.MOVES, _FIRST)),
    "Split": (Role.SPLITS, _FIRST),
    "Concat": (Role.MOVES, _ALL),
    **dict.fromkeys(("Slice", "Gather", "GatherElements"), (Role.PICKS, _FIRST)),
    "GatherND": (Role.GATHERS, _FIRST),
    **dict.fromkeys(("Cast", "CastLike", "Pad"), (Role.ALTERS, _FIRST)),
    "Where": (Role.ALTERS, slice(1, 3)),
    "QLinearWhere": (Role.ALTERS, slice(1, 5, 3)),
    "Resize": (Role.OTHER, _FIRST),
    "MaxPool": (Role.MAXIMIZES, _FIRST),
    **dict.fromkeys(("Relu", "Clip"), (Role.CLAMPS, _FIRST)),
    "QuantizeLinear": (Role.QUANTIZES, _FIRST),
    "DequantizeLinear": (Role.DEQUANTIZES, _FIRST),
    **dict.fromkeys(("Add", "Sum", "Mean", "Max", "Min"), (Role.JOINS, _ALL)),
    "QLinearAdd": (Role.JOINS, _QUANTIZED),
    "ReduceSum": (Role.SUMS, _FIRST),
    **dict.fromkeys(("Mul", "Abs"), (Role.MULTIPLIES, _ALL)),
    "QLinearMul": (Role.MULTIPLIES, _QUANTIZED),
    "Div": (Role.DIVIDES, _ALL),
    **dict.fromkeys(("Sub", "Neg", "Pow", "Sqrt", "Reciprocal"), (Role.NORMALIZES, _ALL)),
    **dict.fromkeys(("Shape", "Size"), (Role.MEASURES, _FIRST)),
}


def pads_with_a_number(graph: OnnxGraph, pad: NodeProto) -> bool:
    """Return whether a Pad has a constant other than 0."""
    return bool(
        graph.constant(operand(pad, 2), "padding").any() if operand(pad, 2) else attributes_of(pad).get("value")
    )


def _refined(graph: OnnxGraph, node: NodeProto, role: Role) -> Role:
    """Return a node's role, where that depends on its settings; else the `role` of its operator."""
    with contextlib.suppress(Unmodelled):
        match node.op_type:
            case "Slice" if operand(node, 4) and (graph.constant(operand(node, 4), "steps") > 1).any():
                return Role.STRIDES
            case "Pad" if not pads_with_a_number(graph, node):
                return Role.MOVES
            case "Cast" if graph.tensor(operand(node, 0)).dtype == graph.tensor(result_of(node)).dtype:
                return Role.MOVES
            case "Resize" if attributes_of(node).get("mode", "nearest") == "nearest":
                return Role.MOVES
    return role


class OnnxFlow(Flow):
    """A graph in the terms that every format shares. Its tensors go by their names."""

    def __init__(self, graph: OnnxGraph) -> None:
        self._graph, self.number = graph, graph.number

    def node(self, node: NodeProto) -> FlowNode:
        operator = node.op_type if is_a(node, node.op_type) else ""
        role, places = _ROLES.get(operator, (Role.OTHER, _FIRST))
        operands = [name for name in node.input[places] if name and not self._graph.is_constant(name)]
        results = node.output[_ALL if node.op_type == "Split" else _FIRST]
        return FlowNode(operator, _refined(self._graph, node, role), operands, results, node)

    def maker(self, tensor: str) -> FlowNode | None:
        node = self._graph.owner(tensor).makers.get(tensor)
        return None if node is None else self.node(node)

    def readers(self, tensor: str) -> Iterator[FlowNode | None]:
        readers = self._graph.readers.get(tensor, [])
        yield from map(self.node, readers[:MOST_VISITS])
        if tensor in self._graph.outputs or len(readers) > MOST_VISITS:
            yield None

    def tensor(self, tensor: str) -> GraphTensor:
        return self._graph.tensor(tensor)

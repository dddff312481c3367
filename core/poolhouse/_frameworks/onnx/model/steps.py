"""The operators that stand for a translation in a model, in the forms of the newest opset."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...dialect import UNSCALED
from ...flow import Sizes
from ...graph import Constant, Edge, GraphNode, TargetGraph
from ...quantization import Quantization
from ...unrolling import StoredConstant, evaluated, unrolled, variables_of
from ..snippet import TYPE_CODES

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
AVERAGES = ("AveragePool", "GlobalAveragePool")
_MORE_TYPES_FROM = 12
_INDICES = "the indices of"
"""While a graph is unrolled, a node of this name stands for the second result of the node before it."""


class NewNode(NamedTuple):
    """One operator. Its constants have the names that the specification gives those inputs."""

    operator: str
    inputs: list[Edge | StoredConstant]
    outputs: list[Edge]
    attributes: Mapping[str, Any] = {}


def pooled_axes(graph: TargetGraph) -> list[int]:
    """Return the axes of a graph's output that are neither the batch nor the channels."""
    only_space = {**variables_of(graph, [1] * len(graph.input.shape)), "n": None, "c": None}
    return [axis for axis, size in enumerate(evaluated(graph.outputs[0].shape, only_space)) if size is not None]


def plain_nodes(graph: TargetGraph) -> list[NewNode]:
    """Return the nodes of a graph that has no loops, and no variable in its constants or attributes."""

    def stored(one: Edge | Constant) -> Edge | StoredConstant:
        return one if isinstance(one, Edge) else StoredConstant(one.name, np.array(one.numbers, one.dtype))

    return [NewNode(one.operator, [*map(stored, one.inputs)], one.outputs, one.attributes) for one in graph.nodes]


def _with_one_result(node: GraphNode) -> list[GraphNode]:
    values, *indices = node.outputs
    takers = [GraphNode(_INDICES, [values], [one], {}, node.action, node.loops) for one in indices]
    return [node._replace(outputs=[values]), *takers]


def _scale_and_zero(stored: Edge) -> list[StoredConstant]:
    assert stored.quantization
    scale, zero = stored.quantization
    return [StoredConstant("scale", np.array(scale, "float32")), StoredConstant("zero", np.array(zero, stored.dtype))]


def _dequantizing(stored: Edge, floats: Edge) -> NewNode:
    return NewNode(DEQUANTIZE, [stored, *_scale_and_zero(stored)], [floats])


def _quantizing(floats: Edge, stored: Edge) -> NewNode:
    return NewNode(QUANTIZE, [floats, *_scale_and_zero(stored)], [stored])


def _nudged(quantization: Quantization) -> Quantization:
    """Return the quantization with the next larger scale, which gives the same 8-bit integers.

    A session removes a dequantize and a quantize node of one scale before it looks for operators to fuse.
    """
    return quantization._replace(scale=float(np.nextafter(np.float32(quantization.scale), np.float32(np.inf))))


def _casting(source: Edge, result: Edge) -> NewNode:
    return NewNode("Cast", [source], [result], {"to": TYPE_CODES[result.dtype]})


def _as_real(operand: Edge | StoredConstant, stored: Edge) -> Edge | StoredConstant:
    """Return an operand that is in the units of `stored`, such as a pad's value, as floats. Others are unchanged."""
    if isinstance(operand, Edge) or operand.values.dtype != stored.dtype or not stored.quantization:
        return operand
    scale, zero = stored.quantization
    return StoredConstant(operand.name, np.asarray((operand.values.astype("float32") - zero) * np.float32(scale)))


class Steps:
    """The nodes from `input` to `outputs`, in the order in which they run. The methods change them in place."""

    def __init__(self, graph: TargetGraph, shape: Sizes, ranks: list[int]) -> None:
        """`ranks` has the rank of each output in the file. Pooled axes are dropped until the graph's have it too."""
        self._numbers, sizes = itertools.count(), variables_of(graph, shape)
        self.input = self._like(graph.input._replace(shape=evaluated(graph.input.shape, sizes)))
        self.nodes: list[NewNode] = []
        edges, latest = [self.input], {}
        nodes = [one for node in graph.nodes for one in _with_one_result(node)]
        for operator, inputs, attributes, result in unrolled(graph._replace(nodes=nodes), sizes):
            edges.append(self._like(result._replace(shape=evaluated(result.shape, sizes))))
            latest[result.number] = edges[-1]
            if operator == _INDICES:
                self.nodes[-1].outputs.append(edges[-1])
            else:
                operands = [edges[one] if isinstance(one, int) else one for one in inputs]
                self.nodes.append(NewNode(operator, operands, [edges[-1]], attributes))
        # A total of one term has no node of its own, and is the last result.
        outputs = zip((latest.get(one.number, edges[-1]) for one in graph.outputs), ranks, strict=True)
        self.outputs = [self._squeezed(one, pooled_axes(graph), rank) for one, rank in outputs]

    def _like(self, edge: Edge) -> Edge:
        return edge._replace(number=next(self._numbers))

    def _floats(self, stored: Edge) -> Edge:
        return self._like(stored._replace(dtype="float32", quantization=None))

    def _squeezed(self, edge: Edge, pooled: list[int], rank: int) -> Edge:
        if rank >= len(edge.shape):
            return edge
        axes = pooled[rank - len(edge.shape) :]
        result = self._like(edge._replace(shape=[size for axis, size in enumerate(edge.shape) if axis not in axes]))
        self.nodes.append(NewNode("Squeeze", [edge, StoredConstant("axes", np.array(axes, "int64"))], [result]))
        return result

    def maker(self, edge: Edge) -> NewNode:
        return next(node for node in self.nodes if node.outputs[0].number == edge.number)

    def _in_float32(self, node: NewNode, x: Edge) -> list[NewNode]:
        y, *indices = node.outputs
        given, result = self._floats(x), self._floats(y)
        bounds = [_as_real(one, x._replace(quantization=UNSCALED)) for one in node.inputs[1:]]
        inner = node._replace(inputs=[given, *bounds], outputs=[result, *indices])
        return [_casting(x, given), inner, _casting(result, y)]

    def suit(self, opset: int) -> None:
        """Replace the maxima and clamps whose types onnxruntime runs only in later opsets."""
        nodes, self.nodes = self.nodes, []
        for node in nodes:
            x, is_old = node.inputs[0], opset < _MORE_TYPES_FROM and node.operator in ("MaxPool", "Clip")
            if is_old and isinstance(x, Edge) and x.dtype in ("int8", "uint8"):
                self.nodes += self._in_float32(node, x)
            elif is_old and isinstance(x, Edge) and (node.operator, x.dtype) == ("Clip", "float64"):
                raised, (lowest, highest) = self._like(x), node.inputs[1:]
                self.nodes += [NewNode("Max", [x, lowest], [raised]), NewNode("Min", [raised, highest], node.outputs)]
            else:
                self.nodes.append(node)

    def as_qdq(self) -> None:
        """Put each operator on stored integers between a dequantize and a quantize node, as a quantizer does."""
        nodes, self.nodes = self.nodes, []
        for node in nodes:
            (x, *others), (y, *indices) = node.inputs, node.outputs
            if not (isinstance(x, Edge) and x.quantization and y.quantization) or node.operator.startswith("QLinear"):
                self.nodes.append(node)
                continue
            given, result = self._floats(x), self._floats(y)
            inner = node._replace(inputs=[given, *(_as_real(one, x) for one in others)], outputs=[result, *indices])
            self.nodes += [_dequantizing(x, given), inner, _quantizing(result, y)]

    def as_qlinear(self) -> None:
        """Make one of onnxruntime's own operators of an average between a dequantize and a quantize node."""
        for at in range(len(self.nodes) - 2):
            first, pool, last = self.nodes[at : at + 3]
            if (first.operator, last.operator) == (DEQUANTIZE, QUANTIZE) and pool.operator in AVERAGES:
                inputs = [*first.inputs, *last.inputs[1:]]
                self.nodes[at : at + 3] = [NewNode(f"QLinear{pool.operator}", inputs, last.outputs, pool.attributes)]
                return

    def start_at_floats(self, may_skip: bool) -> None:
        """Take the input as dequantized floats. With `may_skip`, they are not quantized only to be dequantized."""
        if may_skip and self.nodes[0].operator == DEQUANTIZE:
            self.input = self.nodes.pop(0).outputs[0]
        else:
            stored, self.input = self.input, self._floats(self.input)
            self.nodes.insert(0, _quantizing(self.input, stored))

    def end_at_floats(self, may_skip: bool) -> None:
        """Give floats, which other nodes quantize. With `may_skip`, they are not rounded before that."""
        last = self.maker(stored := self.outputs[0])
        if may_skip and last.operator == QUANTIZE and isinstance(floats := last.inputs[0], Edge):
            self.nodes, self.outputs[0] = [node for node in self.nodes if node is not last], floats
        else:
            self.outputs[0] = self._floats(stored)
            self.nodes.append(_dequantizing(stored, self.outputs[0]))

    def start_with_a_pair(self, quantization: Quantization) -> None:
        """Dequantize the input and quantize it again, which changes no value."""
        inner = self.input._replace(quantization=_nudged(quantization))
        self.input, floats = self._like(inner._replace(quantization=quantization)), self._floats(inner)
        self.nodes[:0] = [_dequantizing(self.input, floats), _quantizing(floats, inner)]

    def end_with_a_pair(self, quantization: Quantization) -> None:
        """Dequantize the output and quantize it again, which changes no value."""
        inner = self.outputs[0]._replace(quantization=_nudged(quantization))
        self.outputs[0], floats = self._like(inner._replace(quantization=quantization)), self._floats(inner)
        self.nodes += [_dequantizing(inner, floats), _quantizing(floats, self.outputs[0])]

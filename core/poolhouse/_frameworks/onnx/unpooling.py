"""How an unpooling layer is written in ONNX."""

from typing import Any

from ..actions import Placement, Unpool
from ..graph import Constant, Edge, GraphBuilder
from ..sizes import Expression, Size
from ..target import Unpooler

GIVEN = "given"
"""The snippet's variable that keeps the first input, whose sizes a node may need at any time."""
OPERATOR_TYPES = ("float32", "float16")
"""onnxruntime has a MaxUnpool of float32 alone, and puts casts around it for float16."""
_ARITHMETIC = {"+": "Add", "-": "Sub", "*": "Mul"}
_OPERATORS = {
    "MaxUnpool": "kernel_shape strides pads output_shape", "ScatterElements": "axis", "Expand": "input shape",
    "Reshape": "shape", "Range": "start limit delta", "Shape": "", "Concat": "inputs axis", "Sub": "B",
}  # fmt: skip


def _size(graph: GraphBuilder, size: Size) -> Edge | Constant:
    """Return a scalar that holds the size. A model is built before its input is seen, so that may take nodes."""
    if isinstance(size, int):
        return Constant("B", size, "int64")
    if size not in graph.sizes:
        if size.operands:
            operator, inputs = _ARITHMETIC[size.symbol], [_size(graph, one) for one in size.operands]
        else:
            source = graph.source
            shape = graph.add("Shape", [source.named(GIVEN)], Edge("shape", "int64", [len(source.shape)]))
            operator, inputs = "Gather", [shape, Constant("indices", source.shape.index(size), "int64")]
        name = f"size{len(graph.sizes)}" if size.operands else size.symbol
        graph.sizes[size] = graph.add(operator, inputs, Edge(name, "int64", []))
    return graph.sizes[size]


def as_input(graph: GraphBuilder, constant: Constant) -> Edge | Constant:
    """Return a size or a list of sizes as it is, or else the result of the nodes that work it out."""
    numbers = constant.numbers
    if isinstance(numbers, Expression):
        return _size(graph, numbers)
    if not isinstance(numbers, list) or Expression not in map(type, numbers):
        return constant
    parts: list[Edge | Constant] = []
    for at, size in enumerate(numbers):
        if isinstance(size, int):
            parts.append(Constant("inputs", [size], "int64"))
        else:
            inputs = [_size(graph, size), Constant("axes", [0], "int64")]
            parts.append(graph.add("Unsqueeze", inputs, Edge(f"part{at}", "int64", [1])))
    listed = {"axis": 0, "inputs": numbers}
    return graph.add("Concat", parts, Edge("shape", "int64", [len(parts)]), {"axis": 0}, listed=listed)


def reshape(graph: GraphBuilder, x: Edge, y: Edge) -> Edge:
    """Add a Reshape. It can find one unknown size by itself."""
    shape = y.shape
    if sum(isinstance(size, Expression) for size in shape) == 1:
        shape = [size if isinstance(size, int) else -1 for size in shape]
    return graph.add("Reshape", [x, as_input(graph, Constant("shape", shape, "int64"))], y)


def count_up(graph: GraphBuilder, like: Edge) -> Edge:
    limit = as_input(graph, Constant("limit", like.shape[0], "int64"))
    inputs = [Constant("start", 0, "int64"), limit, Constant("delta", 1, "int64")]
    return reshape(graph, graph.add("Range", inputs, like._replace(shape=like.shape[:1])), like)


def _pads(unpool: Unpool) -> list[int]:
    """onnxruntime refuses an output_shape that is less than the attributes give, so wider pads take cells off."""
    ends = [after - min(surplus, 0) for (_, after), surplus in zip(unpool.pads, unpool.surplus, strict=True)]
    return [before for before, _ in unpool.pads] + ends


def _has_operator(unpool: Unpool, dtype: str) -> bool:
    return dtype in OPERATOR_TYPES and all(
        pad < size for pad, size in zip(_pads(unpool), unpool.ksize * 2, strict=True)
    )


def _write(graph: GraphBuilder, action: Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    if isinstance(action, Unpool):
        attributes: dict[str, Any] = {"kernel_shape": action.ksize}
        attributes |= {"strides": action.strides} if max(action.strides) > 1 else {}
        attributes |= {"pads": _pads(action)} if any(_pads(action)) else {}
        shape = [as_input(graph, Constant("output_shape", y.shape, "int64"))] if max(action.surplus) > 0 else []
        return graph.add("MaxUnpool", [values, indices, *shape], y, attributes)
    inputs = [Constant("input", action.fill, y.dtype), as_input(graph, Constant("shape", y.shape, "int64"))]
    zeros = graph.add("Expand", inputs, y.named("zeros"))
    return graph.add("ScatterElements", [zeros, indices, values], y, {"axis": 1})


UNPOOLER = Unpooler(_write, _OPERATORS, _has_operator)

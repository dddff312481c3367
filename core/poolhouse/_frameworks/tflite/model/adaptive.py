"""Keras's adaptive pooling. Along each axis it slides windows of two sizes, joins the results and gathers from them."""

from typing import Any, NamedTuple

from ...._errors import PoolError
from ...findings import FoundLayer, Handle, Unmodelled
from ...flow import FlowNode
from .file import item
from .graph import Subgraph
from .operators import options_of, quantization_of, window_of

_NAMES = {"AVERAGE_POOL_2D": "AdaptiveAveragePooling", "MAX_POOL_2D": "AdaptiveMaxPooling"}
_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_MOST_OUTPUTS = 4096


class _AxisPooling(NamedTuple):
    """The pooling of one axis."""

    source: int
    result: int
    operator: str
    axis: int
    outputs: int
    pools: list[FlowNode]


def _only_reader(graph: Subgraph, tensor: int) -> FlowNode | None:
    readers = list(graph.readers(tensor))
    return readers[0] if len(readers) == 1 else None


def _other_view(graph: Subgraph, tensor: int) -> int:
    """Return the tensor that this one is reshaped from, if they are a row and that row as an image; else this one."""
    node = graph.maker(tensor)
    if node and node.operands and node.operator in _RESHAPES:
        row, image = sorted((graph.shape(one) or [] for one in (tensor, node.operands[0])), key=len)
        if len(row) == 3 and image[1:] == [1, *row[1:]]:
            return int(node.operands[0])
    return tensor


def _sliding_size(pool: FlowNode, axis: int) -> int | None:
    """Return the size of a node's window, if all that it does is slide cell by cell along this axis of an image."""
    window = window_of(pool)
    is_plain = window["strides"] == [1, 1] and window.get("padding", "VALID") == "VALID"
    is_plain &= window.get("activation", "NONE") == "NONE" and window["ksize"][2 - axis] == 1
    return window["ksize"][axis - 1] if is_plain else None


def _stage(graph: Subgraph, gather: FlowNode) -> _AxisPooling | None:
    """Return the pooling of one axis that ends with this GATHER, if its nodes are just as Keras writes them."""
    if not gather.operands or not gather.results:
        return None
    join, picking = graph.maker(gather.operands[0]), options_of(gather, "GatherOptions")
    if not join or join.operator != "CONCATENATION" or _only_reader(graph, gather.operands[0]) is not gather:
        return None
    parts, joining = [_other_view(graph, one) for one in join.operands], options_of(join, "ConcatenationOptions")
    pools = [pool for pool in map(graph.maker, parts) if pool and len(pool.operands) == 1 and pool.operator in _NAMES]
    if not (picking and joining and len(pools) == join.raw.InputsLength() == 2):
        return None
    rank, axis = graph.rank(gather.results[0]), picking.Axis()
    if rank not in (3, 4) or not 0 < axis < rank - 1 or joining.Axis() != axis or joining.FusedActivationFunction():
        return None
    sources = {_other_view(graph, pool.operands[0]) if rank == 3 else pool.operands[0] for pool in pools}
    source, operators = min(sources), {pool.operator for pool in pools}
    if len(sources) > 1 or len(operators) > 1 or graph.rank(source) != rank or picking.BatchDims():
        return None
    tensors = [source, *parts, *join.operands, *gather.operands, *gather.results]
    kinds = {(graph.tensor(one).dtype, *quantization_of(graph.table(one), "input").values()) for one in tensors}
    size, (small, big) = (graph.shape(source) or [])[axis], (_sliding_size(one, axis + 4 - rank) for one in pools)
    if len(kinds) > 1 or not (size and small and big and all(_only_reader(graph, one) for one in tensors[1:-1])):
        return None
    picks = graph.file.integers(graph.table(item(gather.raw, "Inputs", 1)), _MOST_OUTPUTS)
    for at, pick in enumerate(picks):
        start, length = (pick, small) if pick <= size - small else (pick - (size - small + 1), big)
        if (start, start + length) != (at * size // len(picks), -(-(at + 1) * size // len(picks))):
            return None
    return _AxisPooling(source, gather.results[0], operators.pop(), axis, len(picks), pools)


def _stage_of(graph: Subgraph, pool: FlowNode | None) -> _AxisPooling | None:
    """Return the pooling of one axis of which this pooling node is a part."""
    node = pool
    for _ in range(3):
        node = _only_reader(graph, node.results[0]) if node and node.results else None
        if node and node.operator == "GATHER":
            stage = _stage(graph, node)
            return stage if stage and any(one is pool for one in stage.pools) else None
    return None


def _stages(graph: Subgraph, pool: FlowNode) -> list[_AxisPooling]:
    if not (first := _stage_of(graph, pool)):
        return []
    if graph.rank(first.source) == 3:
        return [first]
    readers = list(graph.readers(first.result))
    second = _stage_of(graph, readers[0]) if len(readers) == 2 else None
    if not second or (first.axis, second.axis, second.operator) != (1, 2, first.operator):
        return []
    rounds_twice = first.operator == "AVERAGE_POOL_2D" and "int" in str(graph.tensor(first.source).dtype)
    return [] if rounds_twice else [first, second]


def adaptive(graph: Subgraph, pool: FlowNode) -> FoundLayer | None:
    """Return the adaptive layer that starts with this pooling node, if there is one.

    An integer average over two axes rounds after each, so its operators remain layers of their own.
    """
    try:
        stages = _stages(graph, pool)
    except (Unmodelled, PoolError):
        return None
    if not stages:
        return None
    first, result = stages[0], stages[-1].result
    params: dict[str, Any] = {"op": window_of(pool)["op"], "dialect": "tflite"}
    params |= {"data_format": "NHWC" if stages[1:] else "NWC", "output_size": [one.outputs for one in stages]}
    params |= quantization_of(graph.table(first.source), "input") | quantization_of(graph.table(result), "output")
    note = f"The file has it as two {first.operator}, a CONCATENATION and a GATHER for each axis."
    operator = f"{_NAMES[first.operator]}{len(stages)}D"
    return FoundLayer(Handle(graph, first.source, result), params, [note], operator)

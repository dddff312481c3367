"""Keras's adaptive pooling. Along each axis it slides windows of two sizes, joins the results and gathers from them."""

from typing import Any, NamedTuple

from ...._errors import PoolError
from ...findings import FoundLayer, Handle, Unmodelled
from ...flow import FlowNode
from ...patterns import adaptive_windows, need
from .file import item
from .graph import Subgraph
from .operators import options_of, window_of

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


def _only_reader(graph: Subgraph, tensor: int) -> FlowNode:
    readers = list(graph.readers(tensor))
    return need(readers[0] if len(readers) == 1 else None)


def _other_view(graph: Subgraph, tensor: int) -> int:
    """Return the tensor that this one is reshaped from, if they are a row and that row as an image; else this one."""
    node = graph.maker(tensor)
    if node and node.operands and node.operator in _RESHAPES:
        row, image = sorted((graph.shape(one) or [] for one in (tensor, node.operands[0])), key=len)
        if len(row) == 3 and image[1:] == [1, *row[1:]]:
            return int(node.operands[0])
    return tensor


def _sliding_size(pool: FlowNode, axis: int) -> int:
    """Return the size of a node's window. All that it may do is slide cell by cell along this axis of an image."""
    window = window_of(pool)
    need(window["strides"] == [1, 1] and window.get("padding", "VALID") == "VALID")
    need(window.get("activation", "NONE") == "NONE" and window["ksize"][2 - axis] == 1)
    return int(need(window["ksize"][axis - 1]))


def _ending_with(graph: Subgraph, gather: FlowNode) -> _AxisPooling:
    """Return the pooling of one axis that ends with this GATHER. Its nodes must be just as Keras writes them."""
    join, picking = need(graph.maker(need(gather.operands)[0])), need(options_of(gather, "GatherOptions"))
    need(graph.maker(need(gather.results)[0]) is gather)
    need(join.operator == "CONCATENATION" and _only_reader(graph, gather.operands[0]) is gather)
    parts, joining = [_other_view(graph, one) for one in join.operands], need(options_of(join, "ConcatenationOptions"))
    pools = [pool for pool in map(graph.maker, parts) if pool and len(pool.operands) == 1 and pool.operator in _NAMES]
    need(len(pools) == join.raw.InputsLength() == 2)
    rank, axis = graph.rank(gather.results[0]), picking.Axis()
    need(rank in (3, 4) and 0 < axis < rank - 1 and joining.Axis() == axis and not joining.FusedActivationFunction())
    sources = {_other_view(graph, pool.operands[0]) if rank == 3 else pool.operands[0] for pool in pools}
    source, operators = min(sources), {pool.operator for pool in pools}
    need(len(sources) == len(operators) == 1 and graph.rank(source) == rank and not picking.BatchDims())
    tensors = [source, *parts, *join.operands, *gather.operands, *gather.results]
    kinds = {(graph.tensor(one).dtype, *graph.quantization(one, "input").values()) for one in tensors}
    need(len(kinds) == 1 and all(_only_reader(graph, one) for one in tensors[1:-1]))
    size, (small, big) = need(need(graph.shape(source))[axis]), (_sliding_size(one, axis + 4 - rank) for one in pools)
    picks = graph.integers(item(gather.raw, "Inputs", 1), _MOST_OUTPUTS)
    smalls = size - small + 1  # the results of the small window come first
    windows = [(pick, small) if pick < smalls else (pick - smalls, big) for pick in picks]
    need(windows == list(zip(*adaptive_windows(size, len(picks)), strict=True)))
    return _AxisPooling(source, gather.results[0], operators.pop(), axis, len(picks), pools)


def _stage_of(graph: Subgraph, pool: FlowNode) -> _AxisPooling:
    """Return the pooling of one axis of which this pooling node is a part."""
    node = pool
    for _ in range(3):  # a reshape, the CONCATENATION and the GATHER
        if (node := _only_reader(graph, need(node.results)[0])).operator == "GATHER":
            break
    need(node.operator == "GATHER")
    stage = _ending_with(graph, node)
    need(any(one is pool for one in stage.pools))
    return stage


def _stages(graph: Subgraph, pool: FlowNode) -> list[_AxisPooling]:
    first = _stage_of(graph, pool)
    if graph.rank(first.source) == 3:
        return [first]
    readers = list(graph.readers(first.result))
    second = _stage_of(graph, need(readers[0] if len(readers) == 2 else None))
    need((first.axis, second.axis, second.operator) == (1, 2, first.operator))
    need(first.operator != "AVERAGE_POOL_2D" or "int" not in str(graph.tensor(first.source).dtype))
    return [first, second]


def adaptive(graph: Subgraph, pool: FlowNode) -> FoundLayer | None:
    """Return the adaptive layer that starts with this pooling node, if there is one.

    An integer average over two axes rounds after each, so its operators remain layers of their own.
    """
    try:
        stages = _stages(graph, pool)
    except (Unmodelled, PoolError):
        return None
    first, result = stages[0], stages[-1].result
    params: dict[str, Any] = {"op": window_of(pool)["op"], "dialect": "tflite"}
    params |= {"data_format": "NHWC" if stages[1:] else "NWC", "output_size": [one.outputs for one in stages]}
    params |= graph.quantization(first.source, "input") | graph.quantization(result, "output")
    note = f"The file has it as two {first.operator}, a CONCATENATION and a GATHER for each axis."
    operator = f"{_NAMES[first.operator]}{len(stages)}D"
    return FoundLayer(Handle(graph, first.source, result), params, [note], operator)

"""Keras's adaptive pooling. Along each axis it slides windows of two sizes, joins the results and gathers from them."""

from typing import Any, NamedTuple

from ..._errors import PoolError
from ..findings import Pooling, Unmodelled
from ..flow import Step
from .file import item
from .graph import Graph
from .operators import options_of, quantization_of, window_of

_NAMES = {"AVERAGE_POOL_2D": "AdaptiveAveragePooling", "MAX_POOL_2D": "AdaptiveMaxPooling"}
_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_MOST_OUTPUTS = 4096


class _Stage(NamedTuple):
    """The pooling of one axis."""

    source: int
    result: int
    operator: str
    axis: int
    outputs: int
    pools: list[Step]


def _only_reader(graph: Graph, tensor: int) -> Step | None:
    readers = list(graph.readers(tensor))
    return readers[0] if len(readers) == 1 else None


def _other_view(graph: Graph, tensor: int) -> int:
    """The tensor that it is reshaped from, if one is a row and the other the same row as an image; else itself."""
    step = graph.maker(tensor)
    if step and step.operands and graph.operator(step) in _RESHAPES:
        row, image = sorted((graph.tensor(one).shape or [] for one in (tensor, step.operands[0])), key=len)
        if len(row) == 3 and image[1:] == [1, *row[1:]]:
            return int(step.operands[0])
    return tensor


def _slid(graph: Graph, pool: Step, axis: int) -> int | None:
    """The size of its window, if it slides cell by cell along this axis of an image and does nothing else."""
    window = window_of(graph.operator(pool), pool.node)
    is_plain = window["strides"] == [1, 1] and window.get("padding", "VALID") == "VALID"
    is_plain &= window.get("activation", "NONE") == "NONE" and window["ksize"][2 - axis] == 1
    return window["ksize"][axis - 1] if is_plain else None


def _stage(graph: Graph, gather: Step | None) -> _Stage | None:
    if not gather or graph.operator(gather) != "GATHER" or not gather.operands or not gather.results:
        return None
    join, picking = graph.maker(gather.operands[0]), options_of(gather.node, "GatherOptions")
    if not join or graph.operator(join) != "CONCATENATION" or _only_reader(graph, gather.operands[0]) is not gather:
        return None
    parts, joining = [_other_view(graph, one) for one in join.operands], options_of(join.node, "ConcatenationOptions")
    pools = [pool for pool in map(graph.maker, parts) if pool and pool.operands and graph.operator(pool) in _NAMES]
    if not (picking and joining and len(pools) == join.node.InputsLength() == 2):
        return None
    rank, axis = graph.rank(gather.results[0]), picking.Axis()
    if rank not in (3, 4) or not 0 < axis < rank - 1 or joining.Axis() != axis or joining.FusedActivationFunction():
        return None
    sources = {_other_view(graph, pool.operands[0]) if rank == 3 else pool.operands[0] for pool in pools}
    source, operators = min(sources), {graph.operator(pool) for pool in pools}
    if len(sources) > 1 or len(operators) > 1 or graph.rank(source) != rank or picking.BatchDims():
        return None
    tensors = [source, *parts, *join.operands, *gather.operands, *gather.results]
    kinds = {(graph.tensor(one).dtype, *quantization_of(graph.table(one), "input").values()) for one in tensors}
    size, (small, big) = (graph.tensor(source).shape or [])[axis], (_slid(graph, one, axis + 4 - rank) for one in pools)
    if len(kinds) > 1 or not (size and small and big and all(_only_reader(graph, one) for one in tensors[1:-1])):
        return None
    picks = graph.file.axes(graph.table(item(gather.node, "Inputs", 1)), _MOST_OUTPUTS)
    for at, pick in enumerate(picks):
        start, length = (pick, small) if pick <= size - small else (pick - (size - small + 1), big)
        if (start, start + length) != (at * size // len(picks), -(-(at + 1) * size // len(picks))):
            return None
    return _Stage(source, gather.results[0], operators.pop(), axis, len(picks), pools)


def _stage_of(graph: Graph, pool: Step | None) -> _Stage | None:
    """The stage that this pooling operator is a part of."""
    step = pool
    for _ in range(3):
        step = _only_reader(graph, step.results[0]) if step and step.results else None
        if graph.operator(step) == "GATHER":
            stage = _stage(graph, step)
            return stage if stage and any(one is pool for one in stage.pools) else None
    return None


def _stages(graph: Graph, pool: Step) -> list[_Stage]:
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


def adaptive(graph: Graph, pool: Step) -> tuple[Pooling, list[Step]] | None:
    """The layer that starts with this pooling operator, if there is one, and all of its pooling operators.

    An integer average over two axes rounds after each, so its operators remain layers of their own.
    """
    try:
        stages = _stages(graph, pool)
    except (Unmodelled, PoolError):
        return None
    if not stages:
        return None
    first, result = stages[0], stages[-1].result
    params: dict[str, Any] = {"op": window_of(first.operator, pool.node)["op"], "dialect": "tflite"}
    params |= {"data_format": "NHWC" if stages[1:] else "NWC", "output_size": [one.outputs for one in stages]}
    params |= quantization_of(graph.table(first.source), "input") | quantization_of(graph.table(result), "output")
    note = f"The file has it as two {first.operator}, a CONCATENATION and a GATHER for each axis."
    pooling = Pooling(graph.tensor(first.source), graph.tensor(result).name, params, [note])
    pooling.operator = f"{_NAMES[first.operator]}{len(stages)}D"
    return pooling, [one for stage in stages for one in stage.pools]

"""How an unpooling layer is written in TFLite, which has no builtin operator for one."""

from ..actions import Placement, Scatter
from ..graph import Constant, Edge, GraphBuilder
from ..sizes import Size
from ..target import Unpooler

_OPERATORS = {
    "SCATTER_ND": "shape", "RESHAPE": "shape", "RANGE": "start limit delta", "UNSORTED_SEGMENT_MAX": "num_segments"
}  # fmt: skip


def reshape(graph: GraphBuilder, x: Edge, y: Edge) -> Edge:
    return graph.add("RESHAPE", [x, Constant("shape", y.shape, "int32")], y)


def _range(graph: GraphBuilder, name: str, start: int, length: Size) -> Edge:
    bounds = {"start": start, "limit": length + start, "delta": 1}
    return graph.add("RANGE", [Constant(*one, "int32") for one in bounds.items()], Edge(name, "int32", [length]))


def count_up(graph: GraphBuilder, like: Edge) -> Edge:
    return reshape(graph, _range(graph, like.name, 0, like.shape[0]), like)


def _scatters(dtype: str, fill: int) -> bool:
    return not fill and dtype in ("float32", "int8", "uint8", "int32", "int64")


def _on_repeats(action: Placement) -> str | None:
    return None if isinstance(action, Scatter) and action.finds_last else "SCATTER_ND adds them up"


def _gather_last(graph: GraphBuilder, fill: int, values: Edge, indices: Edge, y: Edge) -> Edge:
    """Positions count from 1, so that a cell that no index names can take the fill from position 0."""
    (count,), last = values.shape, Edge("last", "int32", y.shape)
    positions = _range(graph, "positions", 1, count)
    last = graph.add("UNSORTED_SEGMENT_MAX", [positions, indices, Constant("num_segments", y.shape, "int32")], last)
    last = graph.add("MAXIMUM", [last, Constant("y", 0, "int32")], last)
    pad = Constant("paddings", [[1, 0]], "int32"), Constant("constant_values", fill, y.dtype)
    return graph.add("GATHER", [graph.add("PADV2", [values, *pad], values._replace(shape=[count + 1])), last], y)


def _write(graph: GraphBuilder, action: Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    assert isinstance(action, Scatter)
    if action.finds_last:
        return _gather_last(graph, action.fill, values, indices, y)
    column = reshape(graph, indices, indices._replace(shape=[*indices.shape, 1]))
    return graph.add("SCATTER_ND", [column, values, Constant("shape", y.shape, "int32")], y)


UNPOOLER = Unpooler(
    _write,
    _OPERATORS,
    scatters_rows=False,
    scatters=_scatters,
    on_repeats=_on_repeats,
    widens={"float16": "float32", "uint16": "int32"},
    lacks=("float64",),
    index_type="int32",
    most_cells=2**31 - 2,
)

"""How an unpooling layer is written in TensorFlow, which has no operator for one."""

from ..actions import Placement, Scatter
from ..graph import Constant, Edge, GraphBuilder
from ..target import Unpooler

_OPERATORS = {
    "Fill": "dims value", "TensorScatterUpdate": "", "UnsortedSegmentMax": "num_segments", "Maximum": "y",
    "Range": "start",
}  # fmt: skip


def _on_repeats(action: Placement) -> str | None:
    return None if isinstance(action, Scatter) and action.finds_last else "TensorScatterUpdate may keep any"


def _gather_last(graph: GraphBuilder, fill: int, values: Edge, indices: Edge, y: Edge) -> Edge:
    """Positions count from 1, so that a cell that no index names can take the fill from position 0."""
    (count,), last = values.shape, Edge("last", "int64", y.shape)
    bounds = Constant("start", 1, "int64"), Constant("limit", count + 1, "int64")
    positions = graph.add("Range", [*bounds], indices.named("positions"))
    last = graph.add("UnsortedSegmentMax", [positions, indices], last, {"num_segments": y.shape[0]})
    last = graph.add("Maximum", [last, Constant("y", 0, "int64")], last)
    attributes = {"paddings": [[1, 0]], **({"constant_values": fill} if fill else {})}
    padded = graph.add("PadV2" if fill else "Pad", [values], values._replace(shape=[count + 1]), attributes)
    return graph.add("GatherV2", [padded, last], y)


def _write(graph: GraphBuilder, action: Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    assert isinstance(action, Scatter)
    if action.finds_last:
        return _gather_last(graph, action.fill, values, indices, y)
    zeros = graph.add("Fill", [Constant("value", action.fill, y.dtype)], y.named("zeros"), {"dims": y.shape})
    column = graph.add("ExpandDims", [indices], indices._replace(shape=[*indices.shape, 1]), {"axis": 1})
    return graph.add("TensorScatterUpdate", [zeros, column, values], y)


UNPOOLER = Unpooler(_write, _OPERATORS, scatters_rows=False, on_repeats=_on_repeats)

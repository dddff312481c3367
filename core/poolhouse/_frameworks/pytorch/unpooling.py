"""How an unpooling layer is written in PyTorch."""

from typing import Any

from ..._types import is_float
from ..actions import Placement, Unpool
from ..graph import Edge, GraphBuilder
from ..target import Unpooler

_OPERATORS = {
    **{f"max_unpool{rank}d": "kernel_size stride padding output_size" for rank in (1, 2, 3)},
    "full": "size fill_value dtype",
    "scatter": "dim",
}


def _surplus(unpool: Unpool) -> list[int]:
    """Return the cells beyond the default size, where each axis has the lesser of its pads on both sides."""
    return [more - abs(before - after) for more, (before, after) in zip(unpool.surplus, unpool.pads, strict=True)]


def _has_operator(unpool: Unpool, dtype: str) -> bool:
    """An output_size must be less than a stride from the default."""
    return is_float(dtype) and all(
        abs(more) < step for more, step in zip(_surplus(unpool), unpool.strides, strict=True)
    )


def _on_repeats(action: Placement) -> str | None:
    """The threads of `max_unpool` may share a plane, while those of `scatter` take whole rows."""
    return "max_unpool may keep any, as its threads race" if isinstance(action, Unpool) else None


def _write(graph: GraphBuilder, action: Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    if isinstance(action, Unpool):
        padding = [min(pair) for pair in action.pads]
        attributes: dict[str, Any] = {"kernel_size": action.ksize}
        attributes |= {"stride": action.strides} if action.strides != action.ksize else {}
        attributes |= {"padding": padding} if any(padding) else {}
        attributes |= {"output_size": y.shape[2:]} if any(_surplus(action)) else {}
        return graph.add(f"max_unpool{len(padding)}d", [values, indices], y, attributes)
    zeros = graph.add("full", [], y.named("zeros"), {"size": y.shape, "fill_value": action.fill, "dtype": y.dtype})
    return graph.add("scatter", [zeros, indices, values], y, {"dim": 1})


UNPOOLER = Unpooler(_write, _OPERATORS, _has_operator, on_repeats=_on_repeats, widens={"uint16": "int32"})

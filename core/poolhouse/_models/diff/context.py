"""Nodes near a layer that make it one step of something else, so that it cannot be compared or replaced alone.

A converter may rescale the border of an average with slices, and a porter may write one large max as a row of small
ones. The layer then differs from its partner in a right port, and can equal it in a wrong one.
"""

from collections import Counter
from collections.abc import Container, Hashable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import CONVERTS, MOST_VISITS, PARTS, Flow, FlowNode, Role
from .surroundings import carried_axes

_PASSES_ON = Role.MOVES | Role.ALTERS | Role.CLAMPS | CONVERTS
_MAPS = Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


class Cut(IntEnum):
    """What the slices next to a layer take a part of."""

    NONE = 0
    CHANNELS = 1
    UNKNOWN = 2
    SPACE = 3

    def outdoes(self, other: "Cut") -> bool:
        """Return whether these slices may take cells of the spatial axes, and the other model has none like them."""
        return other < Cut.UNKNOWN if self is Cut.SPACE else (self, other) == (Cut.UNKNOWN, Cut.NONE)


class Context(NamedTuple):
    cut_after: Cut = Cut.NONE
    cut_before: Cut = Cut.NONE
    """It is looked for only where sizes are open, as it shows in known ones."""
    is_wrapped: bool = False
    """Whether a function is applied before it and undone after it, as in `-max(-x)` or `sqrt(avg(x * x))`."""
    pools_channels: bool | None = None
    """Whether its windows run along the channels of the convolution before it. It is None if that is not known."""
    feeder: int | None = None
    """The number of the pooling layer whose output it pools, if nothing computes between the two."""


def _before(flow: Flow, tensor: Hashable, roles: Role) -> Iterator[tuple[Hashable, FlowNode | None]]:
    """Yield a tensor with its maker, and go on to the maker's operand as long as it has one of these roles."""
    for _ in range(MOST_VISITS):
        yield tensor, (node := flow.maker(tensor))
        if not node or node.role not in roles or len(set(node.operands)) != 1:
            return
        tensor = node.operands[0]


def uses(flow: Flow, tensor: Hashable, roles: Role) -> Iterator[FlowNode]:
    """Yield the nodes that use a tensor's values, and go on past each that has one of these roles."""
    tensors = [tensor]
    for one in tensors:
        for node in flow.readers(one):
            if node and one in node.operands:
                yield node
                if node.role in roles and len(node.operands) == 1 and len(tensors) < MOST_VISITS:
                    tensors += node.results


def _cut(flow: Flow, node: FlowNode | None, channels: int | None, sides: Container[int | None]) -> Cut:
    if not node or node.role not in PARTS or not node.operands or not node.results:
        return Cut.NONE
    whole, part = (flow.shape(tensors[0]) for tensors in (node.operands, node.results))
    if not whole or not part or None in part[1:]:
        return Cut.UNKNOWN
    changed = set(Counter(whole) - Counter(part))
    if changed == {channels}:
        return Cut.UNKNOWN if channels in sides else Cut.CHANNELS
    return Cut.SPACE if changed else Cut.NONE


def _is_wrapped(flow: Flow, layer: FoundLayer) -> bool:
    def maps(node: FlowNode | None) -> bool:
        return node is not None and node.role in _MAPS and len(set(node.operands)) == 1

    def undoes(node: FlowNode) -> bool:
        factors = flow.factors(node) if node.role is not Role.NORMALIZES else None
        return node.role is Role.NORMALIZES or (factors is not None and bool((factors < 0).all()))

    *_, (_, first) = _before(flow, layer.handle.input, _PASSES_ON)
    return maps(first) and any(maps(one) and undoes(one) for one in uses(flow, layer.handle.output, _PASSES_ON))


def _pools_channels(flow: Flow, layer: FoundLayer) -> bool | None:
    """Follow the layer's channel axis back to a convolution, and return whether that has its channels elsewhere."""
    axis: int | None = str(layer.params["data_format"]).find("C")
    for tensor, node in _before(flow, layer.handle.input, ~Role.WEIGHS):
        if not node or axis is None or axis < 0:
            break
        if node.role is Role.WEIGHS:
            own, shape = flow.channel_axis(node), flow.shape(tensor) or []
            is_known = own is not None and abs(own) < len(shape) and shape[own] != 1
            return (own or 0) % len(shape) != axis if is_known else None
        axes = carried_axes(flow, node) if node.operands and node.results[:1] == [tensor] else None
        axis = axes[axis] if axes and axis < len(axes) else None
    return None


def context_of(
    layer: FoundLayer,
    channels: int | None,
    sides: tuple[list[int | None], list[int | None]],
    outputs: Mapping[Hashable, int],
    inner: Container[Hashable],
) -> Context:
    """Return the context of a layer, whose input and output have these spatial `sides`.

    `outputs` has the number of each layer in its graph, by its output. `inner` has the tensors within those layers.
    """
    flow = layer.handle.graph
    users = (one for one in uses(flow, layer.handle.output, _PASSES_ON | _MAPS) if one.results)
    cuts = (_cut(flow, one, channels, sides[1]) for one in users if one.results[0] not in inner)
    after = Cut.NONE if set(sides[1]) == {1} else max(cuts, default=Cut.NONE)
    way = list(_before(flow, layer.handle.input, _PASSES_ON))
    feeder = next((outputs[tensor] for tensor, _ in way if tensor in outputs), None)
    before = _cut(flow, way[-1][1], channels, sides[0]) if feeder is None and None in sides[0] else Cut.NONE
    return Context(after, before, _is_wrapped(flow, layer), _pools_channels(flow, layer), feeder)

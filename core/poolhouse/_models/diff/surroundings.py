"""The nodes around a layer that can stand for a part of it: a pad before it, and a clamp or a factor after it."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import MOST_VISITS, UNBOUNDED, Bounds, Flow, FlowNode, Role
from ..._layer.arithmetic import within
from ..._layer.geometry import spatial

_FARTHEST = 8
_CONVERTS = Role.QUANTIZES | Role.DEQUANTIZES
_KEEPS_VALUES = Role.MOVES | Role.SPLITS | Role.PICKS | Role.STRIDES | Role.MAXIMIZES | Role.CLAMPS | _CONVERTS


class OuterPad(NamedTuple):
    """A padding node before a layer."""

    cells: dict[str, tuple[int, int]]
    """What it adds before and after each spatial axis, by the axis's letter."""
    value: float | str
    source: Hashable
    """The tensor that it pads."""
    entry: tuple[Hashable, str] | None
    """A tensor before it that is stored as the layer's input is, and that tensor's layout."""


def _without_unit_axis(flow: Flow, node: FlowNode, letters: str) -> str | None:
    """Return the layout of a node's operand, if the node only gives it a spatial axis of one cell."""
    before, after = flow.shape(node.operands[0]), flow.shape(node.results[0])
    if node.role is not Role.MOVES or not before or not after or len(after) != len(letters):
        return None
    places = (letters.index(letter) for letter in spatial(letters))
    at = next((at for at in places if after[at] == 1 and after[:at] + after[at + 1 :] == before), None)
    return None if at is None else letters[:at] + letters[at + 1 :]


def _entry(layer: FoundLayer, tensor: Hashable, ranges: set[Bounds]) -> Hashable | None:
    """Return `tensor`, or what it was converted from, if that has the type and the scale of the layer's input."""
    flow = layer.handle.graph
    if flow.tensor(tensor).dtype != layer.dtype and (node := flow.maker(tensor)) and node.role in _CONVERTS:
        tensor, ranges = next(iter(node.operands), tensor), {*ranges, flow.bounds(node)}
    return tensor if flow.tensor(tensor).dtype == layer.dtype and len(ranges) <= 1 else None


def has_unread_pad(layer: FoundLayer, pad: OuterPad | None) -> bool:
    """Return whether a padding node other than `pad` may add cells to a layer's spatial axes."""
    flow, tensor = layer.handle.graph, pad.source if pad else layer.handle.input
    for _ in range(_FARTHEST):
        node = flow.maker(tensor)
        if not node or not node.operands or node.role not in Role.MOVES | Role.ALTERS | _CONVERTS:
            break
        if "pad" in node.operator.lower():
            padding = flow.padding(node)
            # Where it is not known which axes are spatial, cells on any but the first may be.
            axes = list(range(1, len(padding.cells) if padding else 0))
            if tensor == layer.handle.input:
                axes = [*map(layer.params["data_format"].index, spatial(layer.params["data_format"]))]
            if not padding or any(any(pair) for at, pair in enumerate(padding.cells) if at in axes):
                return True
        elif len(node.operands) > 1:
            break
        tensor = node.operands[0]
    return False


def outer_pad(layer: FoundLayer) -> OuterPad | None:
    """Return the node that pads a layer's spatial axes, if only transposes and quantization lie between."""
    flow, tensor, letters = layer.handle.graph, layer.handle.input, layer.params["data_format"]
    ranges: set[Bounds] = set()
    for _ in range(_FARTHEST):
        node = flow.maker(tensor)
        if not node or len(node.operands) != 1:
            break
        tensor = node.operands[0]
        if padding := flow.padding(node):
            cells = dict(zip(letters, padding.cells, strict=False))
            others = [cells.pop(letter, (0, 0)) for letter in "NC"]
            if len(padding.cells) != len(letters) or any(map(any, others)) or min(map(min, padding.cells)) < 0:
                break
            if not any(map(any, cells.values())):
                break
            entry = _entry(layer, tensor, ranges) if len(letters) == layer.rank else None
            return OuterPad(cells, padding.value, tensor, None if entry is None else (entry, letters))
        if node.role in _CONVERTS:
            ranges.add(flow.bounds(node))
        elif (order := flow.permutation(node)) and sorted(order) == list(range(len(letters))):
            letters = "".join(letters[order.index(axis)] for axis in range(len(order)))
        elif not (letters := _without_unit_axis(flow, node, letters)):
            break
    return None


def value_range(flow: Flow, tensor: Hashable) -> Bounds:
    """Return bounds that the nodes before a tensor put on its values, such as 0 and 6 after a ReLU6."""
    visits = 0

    def range_of(one: Hashable) -> Bounds:
        nonlocal visits
        visits += 1
        if visits > MOST_VISITS or not (node := flow.maker(one)):
            return UNBOUNDED
        if node.role not in _KEEPS_VALUES or not node.operands:
            return flow.bounds(node)
        lows, highs = zip(*map(range_of, node.operands), strict=True)
        zeros = [0.0] if node.role is Role.MOVES else []
        return within((min([*lows, *zeros]), max([*highs, *zeros])), flow.bounds(node))

    return range_of(tensor)


def _only_uses(flow: Flow, tensor: Hashable) -> list[FlowNode]:
    """Return the nodes that follow a tensor in a line, each as the only use of the one before."""
    nodes: list[FlowNode] = []
    while len(nodes) < _FARTHEST:
        readers = [node for node in flow.readers(tensor) if not node or node.role is not Role.MEASURES]
        if len(readers) != 1 or not (node := readers[0]) or node.operands != [tensor] or len(node.results) != 1:
            break
        nodes.append(node)
        tensor = node.results[0]
    return nodes


def next_clamp(layer: FoundLayer) -> Bounds:
    """Return the range to which a layer's output is clamped before anything computes with it."""
    bounds, flow = UNBOUNDED, layer.handle.graph
    for node in _only_uses(flow, layer.handle.output):
        if node.role not in Role.MOVES | Role.CLAMPS | _CONVERTS:
            break
        bounds = within(bounds, flow.bounds(node))
    return bounds


def next_factor(layer: FoundLayer, channels: int | None) -> float:
    """Return the constant by which a layer's output is multiplied next, or NaN if that may differ from cell to cell.

    A factor for each channel is a normalization, and counts as none.
    """
    flow = layer.handle.graph
    uses = (node for node in _only_uses(flow, layer.handle.output) if node.role not in Role.MOVES | _CONVERTS)
    node = next(uses, None)
    if not node or node.role not in Role.MULTIPLIES | Role.DIVIDES:
        return 1.0
    if (factors := flow.factors(node)) is None or not factors.size:
        return math.nan
    if factors.min() == factors.max():
        return float(factors.min())
    return 1.0 if factors.size == channels else math.nan

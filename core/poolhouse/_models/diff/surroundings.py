"""The nodes around a layer that can stand for a part of it: a pad before it, and a clamp or a factor after it."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import CONVERTS, MOST_VISITS, UNBOUNDED, Bounds, Flow, FlowNode, Role
from ..._layer.arithmetic import within
from ..._layer.geometry import spatial
from ..._types import Array

_FARTHEST = 8
SAME_FACTOR = 1e-6
"""Two quotients count as one if they differ by less than this part, as a factor is stored in float32."""
_QUANTIZED_FACTORS: dict[str | None, float] = {"int8": 0.02, "uint8": 0.02, "int16": 1e-4, "uint16": 1e-4}
"""A factor that is stored in one of these types may be off by this part."""
_KEEPS_VALUES = Role.MOVES | Role.SPLITS | Role.PICKS | Role.STRIDES | Role.MAXIMIZES | Role.CLAMPS | CONVERTS


class OuterPad(NamedTuple):
    """A padding node before a layer."""

    cells: dict[str, tuple[int, int]]
    """What it adds before and after each spatial axis, by the axis's letter."""
    value: float | str
    source: Hashable
    """The tensor that it pads."""
    entry: tuple[Hashable, str] | None
    """A tensor before it that is stored as the layer's input is, and that tensor's layout."""


def carried_axes(flow: Flow, node: FlowNode) -> list[int | None] | None:
    """Return the operand's axis for each axis of a node's result, or None if the node mixes axes.

    A new axis of one cell has None.
    """
    before, after = flow.shape(node.operands[0]), flow.shape(node.results[0])
    if (order := flow.permutation(node)) is not None:
        return [*order]
    if not before or not after:
        return None
    keeps_axes = before == after and "trans" not in node.operator.lower()
    if keeps_axes or (len(before) == len(after) and flow.padding(node)):
        return [*range(len(after))]
    kept = [at for at, size in enumerate(before) if size != 1]
    if node.role is not Role.MOVES or [before[at] for at in kept] != [size for size in after if size != 1]:
        return None
    return [None if size == 1 else kept.pop(0) for size in after]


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
    if flow.tensor(tensor).dtype != layer.dtype and (node := flow.maker(tensor)) and node.role in CONVERTS:
        tensor, ranges = next(iter(node.operands), tensor), {*ranges, flow.bounds(node)}
    return tensor if flow.tensor(tensor).dtype == layer.dtype and len(ranges) <= 1 else None


def has_unread_pad(layer: FoundLayer, pad: OuterPad | None) -> bool:
    """Return whether a padding node other than `pad` may add cells to a layer's spatial axes."""
    flow, tensor = layer.handle.graph, pad.source if pad else layer.handle.input
    for _ in range(_FARTHEST):
        node = flow.maker(tensor)
        if not node or not node.operands or node.role not in Role.MOVES | Role.ALTERS | CONVERTS:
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
        if node.role in CONVERTS:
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
        if node.role not in Role.MOVES | Role.CLAMPS | CONVERTS:
            break
        bounds = within(bounds, flow.bounds(node))
    return bounds


def factor_tolerance(layer: FoundLayer) -> float:
    """Return the part by which the next factors of a layer may be off, for the way in which they are stored."""
    flow = layer.handle.graph
    node = next((one for one in _only_uses(flow, layer.handle.output) if one.role not in Role.MOVES | CONVERTS), None)
    has_factors = node is not None and node.role in Role.MULTIPLIES | Role.DIVIDES
    return _QUANTIZED_FACTORS.get(flow.factor_type(node) if node and has_factors else None, SAME_FACTOR)


def next_factors(layer: FoundLayer, letters: str, channels: int | None) -> Array:
    """Return the constants by which a layer's output, which has these axes, is multiplied next.

    The array has an axis for each spatial one. It holds NaN if the constants cannot be read. A factor for each channel
    is a normalization, and counts as none.
    """
    flow, space = layer.handle.graph, spatial(letters)
    ones = np.ones([1] * len(space))
    for node in _only_uses(flow, layer.handle.output):
        if node.role in Role.MOVES | CONVERTS:
            letters = "".join("1" if at is None else letters[at : at + 1] for at in carried_axes(flow, node) or ())
            continue
        if node.role not in Role.MULTIPLIES | Role.DIVIDES:
            break
        if (factors := flow.factors(node)) is None or not factors.size:
            return ones * math.nan
        if factors.min() == factors.max():
            return ones * float(factors.min())
        sizes = {letter: size for letter, size in zip(letters[::-1], factors.shape[::-1], strict=False) if size != 1}
        if factors.ndim > 1 and math.prod(sizes.values()) == factors.size and sizes.keys() <= set(space):
            grid = factors.reshape([*sizes.values()][::-1])
            grid = grid.transpose([[*sizes][::-1].index(letter) for letter in space if letter in sizes])
            return grid.reshape([sizes.get(letter, 1) for letter in space]).astype(float)
        return ones if factors.size == channels else ones * math.nan
    return ones

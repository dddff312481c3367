"""How values flow around a pooling operator, in terms that hold for every format of model."""

import math
from collections.abc import Hashable, Iterable
from enum import Flag, auto
from typing import Any, NamedTuple, Protocol

from .._checkpoint import checkpoint
from .._types import Array
from .memory import Ledger

MOST_VISITS = 64
"""One search around a node visits at most this many others."""
_MOST_CARRIERS = 6
"""Two nodes count as neighbours if at most this many lie between them, and those only carry values."""
_TRACE_BYTES = 320

Sizes = list[int | None]
Bounds = tuple[float, float]
UNBOUNDED = -math.inf, math.inf


class Role(Flag):
    """What an operator does to the values of its operands."""

    OTHER = auto()
    MOVES = auto()
    """It lays them out anew, and may add zeros."""
    SPLITS = auto()
    """It cuts them into parts, and gives each."""
    PICKS = auto()
    """It takes a part of them."""
    STRIDES = auto()
    """It takes every second one or fewer."""
    GATHERS = auto()
    """It takes cells by their coordinates."""
    ALTERS = auto()
    """It casts them, or puts constants among them."""
    MAXIMIZES = auto()
    """It is a max pooling."""
    CLAMPS = auto()
    QUANTIZES = auto()
    DEQUANTIZES = auto()
    JOINS = auto()
    """It gives the sum or the extreme of its operands, cell by cell."""
    SUMS = auto()
    """It adds them along whole axes."""
    MULTIPLIES = auto()
    DIVIDES = auto()
    NORMALIZES = auto()
    """It subtracts, or takes a power or a root."""
    WEIGHS = auto()
    """It is a convolution or a matrix product."""
    MEASURES = auto()
    """It reads only their shape."""


PARTS = Role.SPLITS | Role.PICKS | Role.STRIDES | Role.GATHERS
_KEEPS_SCALE = Role.MOVES | PARTS | Role.MAXIMIZES | Role.CLAMPS
CONVERTS = Role.QUANTIZES | Role.DEQUANTIZES
_CARRIES = Role.MOVES | Role.SPLITS | Role.ALTERS | CONVERTS
_CELL_BY_CELL = _CARRIES | Role.CLAMPS | Role.JOINS | Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


class GraphTensor(NamedTuple):
    name: str
    shape: Sizes | None
    """It is None if even the rank is unknown."""
    dtype: str | None


class FlowNode(NamedTuple):
    operator: str
    """The name of its operator, or an empty string if that is a custom one."""
    role: Role
    operands: list[Any]
    """The tensors whose values it works on, without constants."""
    results: list[Any]
    raw: Any
    """The node as its format's own package gives it."""


class Padding(NamedTuple):
    cells: list[tuple[int, int]]
    """What is added before and after each axis."""
    value: float | str
    """The real value of the new cells, or one of NumPy's modes: `reflect`, `symmetric`, `edge` or `wrap`."""


class Flow(Protocol):
    """One graph of a model. Each format has its own key for a tensor, such as a name or a number."""

    number: int
    """Its position among the model's graphs. The main graph is number 0."""

    def tensor(self, tensor: Any) -> GraphTensor: ...

    def maker(self, tensor: Any) -> FlowNode | None:
        """Return the node that gives a tensor, or None for an input of the graph."""

    def readers(self, tensor: Any) -> Iterable[FlowNode | None]:
        """Yield the nodes that read a tensor, and None if it is an output of the graph or has too many readers."""

    def padding(self, node: FlowNode) -> Padding | None:
        """Return what a node adds, if it pads by sizes and with a value that the file has."""

    def permutation(self, node: FlowNode) -> list[int] | None:
        """Return the operand's axis for each axis of the result, if the node only transposes or copies."""

    def bounds(self, node: FlowNode) -> Bounds:
        """Return the range of real values to which a node holds its result, by an activation or by a quantization."""

    def factors(self, node: FlowNode) -> Array | None:
        """Return the real constant by which a node multiplies, if the file has it. A divisor gives its reciprocal.

        It has the constant's shape if that is known, and is flat otherwise.
        """

    def factor_type(self, node: FlowNode) -> str | None:
        """Return the type in which those factors are stored, if the format can quantize them."""
        return None

    def channel_axis(self, node: FlowNode) -> int | None:
        """Return the axis on which a convolution gives its channels, or None for any other node."""

    def reorders(self, node: FlowNode) -> bool:
        """Return whether a node may reorder the cells along an axis, as a slice or a gather that keeps them all may."""
        if node.role not in PARTS or node.role is Role.SPLITS:
            return False
        shape = self.shape(node.results[0])
        return shape is not None and None not in shape[1:] and shape == self.shape(node.operands[0])

    def shape(self, tensor: Any) -> Sizes | None:
        return self.tensor(tensor).shape

    def rank(self, tensor: Any) -> int:
        """Return the number of a tensor's axes, or 0 if that is unknown."""
        return len(self.shape(tensor) or ())


Route = tuple[FlowNode, ...]
"""The nodes from a layer to a quantization of its input or output, which is the last of them."""


def dequantizations(flow: Flow, tensor: Hashable) -> list[Route]:
    """Return the routes to where a tensor was dequantized, if all of it was and was then only moved or clamped."""
    routes: list[Route] = []
    waiting: list[tuple[Hashable, Route]] = [(tensor, ())]
    seen = {tensor}
    while waiting:
        tensor, route = waiting.pop()
        node = flow.maker(tensor)
        if node and node.role is Role.DEQUANTIZES:
            routes.append((*route, node))
        elif node and node.role in _KEEPS_SCALE and node.operands and len(seen) <= MOST_VISITS:
            waiting += [(one, (*route, node)) for one in node.operands if one not in seen]
            seen.update(node.operands)
        else:
            return []
    return routes


def quantizations(flow: Flow, tensor: Hashable) -> list[Route]:
    """Return the routes to where a tensor's values are quantized after they have only been moved or clamped."""
    routes: list[Route] = []
    waiting: list[tuple[Hashable, Route]] = [(tensor, ())]
    for _ in range(MOST_VISITS):
        if not waiting:
            break
        tensor, route = waiting.pop(0)
        for node in flow.readers(tensor):
            if node and tensor in node.operands and node.role is Role.QUANTIZES:
                routes.append((*route, node))
            elif node and tensor in node.operands and node.role in _KEEPS_SCALE:
                waiting += [(one, (*route, node)) for one in node.results][: max(MOST_VISITS - len(waiting), 0)]
    return routes


def _ancestry(flow: Flow, tensor: Hashable) -> set[Hashable]:
    """Return a tensor and the nearest ones from which it is computed cell by cell."""
    family = [tensor]
    for one in family:
        node = flow.maker(one)
        if node and node.role in _CELL_BY_CELL and len(family) < MOST_VISITS // 4:
            family += node.operands
    return set(family)


def is_statistic(flow: Flow, source: Hashable, result: Hashable) -> bool:
    """Return whether a reduction only normalizes what it reduces, as in a layer norm, an RMS norm or a softmax."""
    family, waiting, left, is_used = _ancestry(flow, source), [(result, False)], MOST_VISITS, False
    while waiting:
        tensor, normalizes = waiting.pop()
        for node in flow.readers(tensor):
            if node and node.role is Role.MEASURES:
                continue
            if not node or node.role not in _CELL_BY_CELL or tensor not in node.operands or not (left := left - 1):
                return False
            has_normalized = normalizes or node.role in Role.DIVIDES | Role.NORMALIZES
            if not any(family & _ancestry(flow, other) for other in node.operands[:2] if other != tensor):
                waiting += [(one, has_normalized) for one in node.results]
            elif has_normalized:
                is_used = True
            else:
                return False
    return is_used


def origin(flow: Flow, tensor: Hashable, through: Role = _CARRIES) -> Hashable:
    """Return what a tensor was before it was only moved, cast or quantized."""
    for _ in range(_MOST_CARRIERS):
        node = flow.maker(tensor)
        if not node or node.role not in through or len(node.operands) != 1:
            break
        tensor = node.operands[0]
    return tensor


def made_by(flow: Flow, tensor: Hashable, roles: Role) -> FlowNode | None:
    """Return the node that computed a tensor's values, if it has one of these roles."""
    node = flow.maker(origin(flow, tensor))
    return node if node and node.role in roles and node.operands else None


def next_use(flow: Flow, tensor: Hashable) -> tuple[FlowNode, list[Hashable]] | None:
    """Return the first node that computes with a tensor's values, and that node's other operands."""
    for _ in range(_MOST_CARRIERS):
        node = next((one for one in flow.readers(tensor) if one and one.role is not Role.MEASURES), None)
        if not node or not node.results or tensor not in node.operands:
            break
        if node.role not in _CARRIES:
            is_divisor = node.role is Role.DIVIDES and node.operands[0] != tensor
            return None if is_divisor else (node, [one for one in node.operands if one != tensor])
        tensor = node.results[0]
    return None


def is_given(flow: Flow, tensor: Hashable) -> bool:
    """Return whether a tensor is computed cell by cell from a cast or an input of the graph, as a mask is."""
    return any(not node or node.role is Role.ALTERS for node in map(flow.maker, _ancestry(flow, tensor)))


def former_shape(flow: Flow, tensor: Hashable) -> Sizes | None:
    """Return a tensor's shape before the node that laid it out, if one did."""
    node = flow.maker(origin(flow, tensor, CONVERTS))
    return flow.shape(node.operands[0]) if node and node.role is Role.MOVES and len(node.operands) == 1 else None


def counts_blocks(shape: Sizes, former: Sizes | None, axis: int) -> bool:
    """Return whether a reshape has cut an axis into blocks, such as heads or directions, and `axis` counts those."""
    if not former or len(shape) != len(former) + 1:
        return False
    return shape[:axis] == former[:axis] and shape[axis + 1 :] != former[axis:]


class JoinedParts(NamedTuple):
    """A tensor in which each cell is the sum or the extreme of some cells of `source`."""

    source: Hashable
    cells: int = 1
    parts: Role = Role(0)
    """The ways in which parts of `source` were taken."""
    is_rounded: bool = False
    """A partial result was quantized."""
    last: Hashable = None
    """The result of the last node that joined."""
    cut: tuple[Hashable, Hashable] | None = None
    """The operand and the result of the last node that took a part."""

    @property
    def reason(self) -> str:
        """Return why these nodes are skipped, if they are no known layer."""
        count = f"at least {self.cells}" if self.cells >= MOST_VISITS else self.cells
        start = f"It joins {count} parts of one tensor cell by cell, as pooling does, but"
        if self.is_rounded:
            return f"{start} it quantizes its partial results, which no pooling operator does."
        return f"{start} not in a form that poolhouse can read as a layer."


def _joined(parts: list[JoinedParts], result: Hashable) -> JoinedParts | None:
    if not all(one.parts and one.source == parts[0].source for one in parts):
        return None
    cells = min(sum(one.cells for one in parts), 1 << 62)
    return JoinedParts(
        parts[0].source, cells, parts[0].parts | parts[1].parts, any(one.is_rounded for one in parts), result
    )


def _is_half_a_window(flow: Flow, whole: Hashable, part: Hashable) -> bool:
    """Return whether two such parts may be neighbours, and not the corners of a box or the halves of the channels."""
    shape, sizes = flow.shape(whole), flow.shape(part)
    if shape is None or sizes is None:
        return True
    axis = next((at for at, size in enumerate(shape) if sizes[at : at + 1] != [size]), None)
    if axis is None or (size := shape[axis]) is None:
        return axis != 0  # an open size is that of the batch or of a spatial axis
    taken = sizes[axis] if len(sizes) == len(shape) else 1
    if size != 2:
        return taken is not None and 2 * taken > size  # they overlap
    is_of_products = made_by(flow, whole, Role.MULTIPLIES | Role.NORMALIZES) and not former_shape(flow, whole)
    return axis > 1 and not is_of_products and not counts_blocks(shape, former_shape(flow, whole), axis)


def _is_window(flow: Flow, joined: JoinedParts, first: JoinedParts) -> bool:
    if joined.cells > 2 or joined.parts not in Role.PICKS | Role.SPLITS:
        return True
    return first.cut is not None and _is_half_a_window(flow, *first.cut)


def spelled_out(flow: Flow, nodes: Iterable[FlowNode], ledger: Ledger) -> dict[Hashable, JoinedParts]:
    """Find pooling that has no operator of its own: sums or extremes of parts of one tensor.

    There is one entry for each tensor that is pooled so. Its key is the result of the last node that joins.
    """
    traces: dict[Hashable, JoinedParts] = {}
    found: dict[Hashable, JoinedParts] = {}
    for node in nodes:
        checkpoint()
        if not node.results or not node.operands or node.role not in _CARRIES | PARTS | Role.CLAMPS | Role.JOINS:
            continue
        parts, result, trace = [traces.get(one) or JoinedParts(one) for one in node.operands], node.results[0], None
        if node.role is Role.JOINS and len(parts) > 1:
            trace = _joined(parts, result)
            if trace and _is_window(flow, trace, parts[0]):
                found[trace.source] = trace
        elif node.role is Role.GATHERS:
            trace = JoinedParts(result, parts=node.role)
        elif node.role in PARTS:
            trace = parts[0]._replace(parts=parts[0].parts | node.role, cut=(node.operands[0], result))
        elif len(parts) == len(node.results) == 1:
            is_rounded = parts[0].is_rounded or (node.role is Role.QUANTIZES and parts[0].cells > 1)
            trace = parts[0]._replace(is_rounded=is_rounded)
        if trace:
            ledger.spend(_TRACE_BYTES * len(node.results))
            traces |= dict.fromkeys(node.results, trace)
    return {one.last: one for one in found.values() if (shape := flow.shape(one.source)) is None or len(shape) > 2}

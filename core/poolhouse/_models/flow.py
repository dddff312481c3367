"""How values flow around a pooling operator, in terms that hold for every format of model."""

from collections.abc import Hashable, Iterable, Iterator
from enum import Flag, auto
from typing import Any, NamedTuple, Protocol

from .._checkpoint import checkpoint
from .memory import Ledger

MOST_STEPS = 64
"""That one search around an operator visits."""
_MOST_CARRIERS = 6
"""Between two steps that count as neighbours."""
_TRACE_BYTES = 320

Sizes = list[int | None]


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
    MEASURES = auto()
    """It reads only their shape."""


_PARTS = Role.SPLITS | Role.PICKS | Role.STRIDES | Role.GATHERS
_KEEPS_STEPS = Role.MOVES | _PARTS | Role.MAXIMIZES | Role.CLAMPS
_CONVERTS = Role.QUANTIZES | Role.DEQUANTIZES
_CARRIES = Role.MOVES | Role.SPLITS | Role.ALTERS | _CONVERTS
_CELL_BY_CELL = _CARRIES | Role.CLAMPS | Role.JOINS | Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


class Step(NamedTuple):
    role: Role
    operands: list[Any]
    """The tensors whose values it works on, without constants."""
    results: list[Any]
    node: Any
    """The operator, as its format has it."""


class Flow(Protocol):
    def maker(self, tensor: Any) -> Step | None:
        """None for an input of the graph."""

    def readers(self, tensor: Any) -> Iterable[Step | None]:
        """None stands for being an output of the graph."""

    def shape(self, tensor: Any) -> Sizes | None:
        """None if even its rank is unknown."""


Route = tuple[Step, ...]
"""The steps from a layer to a quantization of its input or output, which is the last of them."""


def dequantizations(flow: Flow, tensor: Hashable) -> list[Route]:
    """Where a tensor's values were dequantized, if all of them were and have since only been moved or clamped."""
    routes: list[Route] = []
    waiting: list[tuple[Hashable, Route]] = [(tensor, ())]
    seen = {tensor}
    while waiting:
        tensor, route = waiting.pop()
        step = flow.maker(tensor)
        if step and step.role is Role.DEQUANTIZES:
            routes.append((*route, step))
        elif step and step.role in _KEEPS_STEPS and step.operands and len(seen) <= MOST_STEPS:
            waiting += [(one, (*route, step)) for one in step.operands if one not in seen]
            seen.update(step.operands)
        else:
            return []
    return routes


def quantizations(flow: Flow, tensor: Hashable) -> list[Route]:
    """Where a tensor's values are quantized after they have only been moved or clamped."""
    routes: list[Route] = []
    waiting: list[tuple[Hashable, Route]] = [(tensor, ())]
    for _ in range(MOST_STEPS):
        if not waiting:
            break
        tensor, route = waiting.pop(0)
        for step in flow.readers(tensor):
            if step and tensor in step.operands and step.role is Role.QUANTIZES:
                routes.append((*route, step))
            elif step and tensor in step.operands and step.role in _KEEPS_STEPS:
                waiting += [(one, (*route, step)) for one in step.results][: max(MOST_STEPS - len(waiting), 0)]
    return routes


def _ancestry(flow: Flow, tensor: Hashable) -> set[Hashable]:
    """It, and the nearest tensors that it is computed from cell by cell."""
    family = [tensor]
    for one in family:
        step = flow.maker(one)
        if step and step.role in _CELL_BY_CELL and len(family) < MOST_STEPS // 4:
            family += step.operands
    return set(family)


def is_statistic(flow: Flow, source: Hashable, result: Hashable) -> bool:
    """Whether a reduction serves only to normalize what it reduces, as in a layer norm, an RMS norm or a softmax."""
    family, waiting, left, is_used = _ancestry(flow, source), [(result, False)], MOST_STEPS, False
    while waiting:
        tensor, normalizes = waiting.pop()
        for step in flow.readers(tensor):
            if step and step.role is Role.MEASURES:
                continue
            if not step or step.role not in _CELL_BY_CELL or tensor not in step.operands or not (left := left - 1):
                return False
            has_normalized = normalizes or step.role in Role.DIVIDES | Role.NORMALIZES
            if not any(family & _ancestry(flow, other) for other in step.operands[:2] if other != tensor):
                waiting += [(one, has_normalized) for one in step.results]
            elif has_normalized:
                is_used = True
            else:
                return False
    return is_used


def origin(flow: Flow, tensor: Hashable, through: Role = _CARRIES) -> Hashable:
    """The tensor that it was before it was only moved, cast or quantized."""
    for _ in range(_MOST_CARRIERS):
        step = flow.maker(tensor)
        if not step or step.role not in through or len(step.operands) != 1:
            break
        tensor = step.operands[0]
    return tensor


def made_by(flow: Flow, tensor: Hashable, roles: Role) -> Step | None:
    """The step that computed its values, if that has one of these roles."""
    step = flow.maker(origin(flow, tensor))
    return step if step and step.role in roles and step.operands else None


def next_use(flow: Flow, tensor: Hashable) -> tuple[Step, list[Hashable]] | None:
    """The first step that computes with its values, and the other operands of that step."""
    for _ in range(_MOST_CARRIERS):
        step = next((one for one in flow.readers(tensor) if one and one.role is not Role.MEASURES), None)
        if not step or not step.results or tensor not in step.operands:
            break
        if step.role not in _CARRIES:
            is_divisor = step.role is Role.DIVIDES and step.operands[0] != tensor
            return None if is_divisor else (step, [one for one in step.operands if one != tensor])
        tensor = step.results[0]
    return None


def is_given(flow: Flow, tensor: Hashable) -> bool:
    """Whether it is computed cell by cell from a cast or an input of the graph, as a mask is."""
    return any(not step or step.role is Role.ALTERS for step in map(flow.maker, _ancestry(flow, tensor)))


def former_shape(flow: Flow, tensor: Hashable) -> Sizes | None:
    """Its shape before the step that laid it out, if one did."""
    step = flow.maker(origin(flow, tensor, _CONVERTS))
    return flow.shape(step.operands[0]) if step and step.role is Role.MOVES and len(step.operands) == 1 else None


def counts_blocks(shape: Sizes, former: Sizes | None, axis: int) -> bool:
    """Whether a reshape has cut an axis into blocks, such as heads or directions, and `axis` counts those."""
    if not former or len(shape) != len(former) + 1:
        return False
    return shape[:axis] == former[:axis] and shape[axis + 1 :] != former[axis:]


class Taps(NamedTuple):
    """A tensor whose cells each join some cells of `source`."""

    source: Hashable
    cells: int = 1
    parts: Role = Role(0)
    """The ways in which parts of `source` were taken."""
    is_rounded: bool = False
    """A partial result was quantized."""
    last: Hashable = None
    """The result of the last step that joined."""
    cut: tuple[Hashable, Hashable] | None = None
    """The operand and the result of the last step that took a part."""

    @property
    def reason(self) -> str:
        """Why it is skipped, if it is no known layer."""
        count = f"at least {self.cells}" if self.cells >= MOST_STEPS else self.cells
        start = f"It joins {count} parts of one tensor cell by cell, as pooling does, but"
        if self.is_rounded:
            return f"{start} it quantizes its partial results, which no pooling operator does."
        return f"{start} not in a form that poolhouse can read as a layer."


def _joined(parts: list[Taps], result: Hashable) -> Taps | None:
    if not all(one.parts and one.source == parts[0].source for one in parts):
        return None
    cells = min(sum(one.cells for one in parts), 1 << 62)
    return Taps(parts[0].source, cells, parts[0].parts | parts[1].parts, any(one.is_rounded for one in parts), result)


def _is_half_a_window(flow: Flow, whole: Hashable, part: Hashable) -> bool:
    """Whether two such parts may be neighbours, and not the corners of a box or the halves of the channels."""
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


def _is_window(flow: Flow, joined: Taps, first: Taps) -> bool:
    if joined.cells > 2 or joined.parts not in Role.PICKS | Role.SPLITS:
        return True
    return first.cut is not None and _is_half_a_window(flow, *first.cut)


def spelled_out(flow: Flow, steps: Iterable[Step], ledger: Ledger) -> Iterator[Taps]:
    """Pooling that has no operator of its own: sums or extremes of parts of one tensor. One for each such tensor."""
    traces: dict[Hashable, Taps] = {}
    found: dict[Hashable, Taps] = {}
    for step in steps:
        checkpoint()
        if not step.results or not step.operands or step.role not in _CARRIES | _PARTS | Role.CLAMPS | Role.JOINS:
            continue
        parts, result, trace = [traces.get(one) or Taps(one) for one in step.operands], step.results[0], None
        if step.role is Role.JOINS and len(parts) > 1:
            trace = _joined(parts, result)
            if trace and _is_window(flow, trace, parts[0]):
                found[trace.source] = trace
        elif step.role is Role.GATHERS:
            trace = Taps(result, parts=step.role)
        elif step.role in _PARTS:
            trace = parts[0]._replace(parts=parts[0].parts | step.role, cut=(step.operands[0], result))
        elif len(parts) == len(step.results) == 1:
            is_rounded = parts[0].is_rounded or (step.role is Role.QUANTIZES and parts[0].cells > 1)
            trace = parts[0]._replace(is_rounded=is_rounded)
        if trace:
            ledger.spend(_TRACE_BYTES * len(step.results))
            traces |= dict.fromkeys(step.results, trace)
    return (one for one in found.values() if (shape := flow.shape(one.source)) is None or len(shape) > 2)

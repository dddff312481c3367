"""How values flow around a pooling operator, in terms that hold for every format of model."""

from collections.abc import Hashable, Iterable, Iterator
from enum import Flag, auto
from typing import Any, NamedTuple, Protocol

from .._checkpoint import checkpoint
from .memory import Ledger

MOST_STEPS = 64
"""That one search around an operator visits."""
_TRACE_BYTES = 320


class Role(Flag):
    """What an operator does to the values of its operands."""

    OTHER = auto()
    MOVES = auto()
    """It lays them out anew, and may add zeros."""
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
    MULTIPLIES = auto()
    DIVIDES = auto()
    NORMALIZES = auto()
    """It subtracts, or takes a power or a root."""
    MEASURES = auto()
    """It reads only their shape."""


_PARTS = Role.PICKS | Role.STRIDES | Role.GATHERS
_KEEPS_STEPS = Role.MOVES | _PARTS | Role.MAXIMIZES | Role.CLAMPS
_CARRIES = Role.MOVES | Role.ALTERS | Role.QUANTIZES | Role.DEQUANTIZES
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

    def rank(self, tensor: Any) -> int | None:
        """None if it is unknown."""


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


def is_divided(flow: Flow, tensor: Hashable) -> bool:
    """Whether it is the numerator of a division, as the sum of a masked average is."""
    for _ in range(4):
        step = next(iter(flow.readers(tensor)), None)
        if not step or not step.results or step.operands[:1] != [tensor]:
            break
        if step.role not in _CARRIES:
            return step.role is Role.DIVIDES
        tensor = step.results[0]
    return False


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

    @property
    def reason(self) -> str:
        """Why it is skipped, if it is no known layer."""
        start = f"It joins {self.cells} parts of one tensor cell by cell, as pooling does, but"
        if self.is_rounded:
            return f"{start} it quantizes its partial results, which no pooling operator does."
        return f"{start} not in a form that poolhouse can read as a layer."


def _joined(parts: list[Taps], result: Hashable) -> Taps | None:
    if len(parts) < 2 or not all(one.parts and one.source == parts[0].source for one in parts):
        return None
    cells = min(sum(one.cells for one in parts), 1 << 62)
    return Taps(parts[0].source, cells, parts[0].parts | parts[1].parts, any(one.is_rounded for one in parts), result)


def spelled_out(flow: Flow, steps: Iterable[Step], ledger: Ledger) -> Iterator[Taps]:
    """Pooling that has no operator of its own: sums or extremes of parts of one tensor. One for each such tensor."""
    traces: dict[Hashable, Taps] = {}
    found: dict[Hashable, Taps] = {}
    for step in steps:
        checkpoint()
        if not step.results or not step.operands or step.role not in _CARRIES | _PARTS | Role.JOINS:
            continue
        parts, trace = [traces.get(one) or Taps(one) for one in step.operands], None
        if step.role is Role.JOINS:
            trace = _joined(parts, step.results[0])
            # Two plain parts are more often the corners of a box than a window.
            if trace and (trace.cells > 2 or trace.parts != Role.PICKS):
                found[trace.source] = trace
        elif step.role is Role.GATHERS:
            trace = Taps(step.results[0], parts=step.role)
        elif step.role in _PARTS:
            trace = parts[0]._replace(parts=parts[0].parts | step.role)
        elif len(parts) == len(step.results) == 1:
            is_rounded = parts[0].is_rounded or (step.role is Role.QUANTIZES and parts[0].cells > 1)
            trace = parts[0]._replace(is_rounded=is_rounded)
        if trace:
            ledger.spend(_TRACE_BYTES)
            traces[step.results[0]] = trace
    return (one for one in found.values() if flow.rank(one.source) not in (0, 1, 2))

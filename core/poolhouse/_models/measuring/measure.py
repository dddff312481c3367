"""Measure how far other runtimes are from a layer's own, with a bounded amount of work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..._checkpoint import checkpoint
from ..._frameworks.memory import Meter
from ..._layer.arithmetic import Arithmetic, Kind
from ..._layer.layer import Layer
from ..._types import Array, is_float
from ..._verifying.answers import Cause
from ..._verifying.compare import causes_of, described
from ..._verifying.inputs.activations import activations
from ..._verifying.inputs.steps import are_conclusive, every_step
from ..._verifying.outcome import Outcome, Tolerance, run
from ..answers import Verdict
from .probes import Probe, channel_groups, windows_of
from .sized import SizedLayer

_Name = TypeVar("_Name")

CELL_BYTES = 64
"""A cell of a batch takes this much memory, with its making, its copies and the outputs that are compared."""
BATCH_CELLS = 1 << 20
"""A batch has at most this many cells, so no larger window is measured."""
_LAYER_CELLS = 1 << 25
_SAMPLE_CASES = 2048
_BATCH_CASES = 1 << 14
_TOO_LARGE = "their arithmetic differs, and the layer is too large, or has too many unknown sizes, to rule one out"
_NEAR_A_HALF = "one adds floats, and some sums are so near a half that a rare input could move a result by a step"


EXACT: Verdict = {"exact": True, "max_difference": 0, "differing": 0.0, "causes": []}


def differs(*causes: Cause) -> Verdict:
    """Return the verdict on a difference that is not measured."""
    return {"exact": False, "max_difference": None, "differing": None, "causes": list(causes)}


def unproven(reason: str) -> Verdict:
    """Return the verdict where no difference showed, and yet there may be one."""
    return differs({"cause": "unproven", "detail": f"No difference showed, but {reason}."})


@dataclass
class _Tally:
    """A tally holds what the trials have shown of one runtime so far."""

    largest: float = 0
    differing: float = 0.0
    causes: dict[str, None] = field(default_factory=dict)
    open_because: str = ""
    """If a case that could differ was not tried, this says why."""

    def verdict(self) -> Verdict:
        if self.open_because and not self.causes:
            return unproven(self.open_because)
        share, causes = float(f"{self.differing:.3g}"), described(self.causes)
        return {"exact": not self.causes, "max_difference": self.largest, "differing": share, "causes": causes}


_Rivals = dict[tuple[Arithmetic, Arithmetic], list[tuple[_Tally, float]]]
"""Each key has the layer's own arithmetic and one that may differ from it on a window.

Its value lists the runtimes that have the latter, each with the share of its outputs that the pair decides.
"""


def _part(outcome: Outcome, cases: int) -> Outcome:
    return outcome._replace(values=outcome.values[..., :cases])


def _undecided(rivals: _Rivals) -> _Rivals:
    return {pair: runtimes for pair, runtimes in rivals.items() if not all(tally.causes for tally, _ in runtimes)}


def _is_decided_by_sum(window: Probe, arithmetic: Arithmetic) -> bool:
    """Return whether it cannot matter how a sum is spread over the cells."""
    if arithmetic.roundings or arithmetic.kind is Kind.EXTREME or not arithmetic.integer_result:
        return True
    sums = window.sums(arithmetic)
    return sums.are_exact_in_floats or sums.are_clear_of_halves


def _leave_open(rivals: _Rivals, reason: str = _TOO_LARGE) -> None:
    for runtimes in rivals.values():
        for tally, _ in runtimes:
            tally.open_because = tally.open_because or reason


class _Trials:
    """The trials of one layer, which share a budget of cells."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self._cells_left = meter, _LAYER_CELLS

    def _try(self, layer: Layer, window: Probe, rivals: _Rivals, x: Array, typical: int) -> None:
        """Run the cases and tally the differences. The share that differs is that of the first `typical` ones."""
        x, cases = np.ascontiguousarray(x), x.shape[-1]
        self._meter.count(window.cost * cases)
        self._cells_left -= window.cost * cases
        gives_floats = is_float(layer.arithmetic.out_type)
        close = Tolerance.of(window.as_layer(layer, layer.arithmetic, cases), x) if gives_floats else Tolerance()
        references = {ours: run(window.as_layer(layer, ours, cases), x) for ours in {ours for ours, _ in rivals}}
        for (ours, theirs), runtimes in rivals.items():
            own, other = window.as_layer(layer, ours, cases), window.as_layer(layer, theirs, cases)
            reference, outcome = references[ours], run(other, x)
            gap = close.gap(outcome, reference)
            if gap["differences"]:
                causes = causes_of(other, own, x, outcome, reference, close) or ["rounding"]
                count = close.gap(_part(outcome, typical), _part(reference, typical))["differences"]
                for tally, share in runtimes:
                    tally.causes |= dict.fromkeys(causes)
                    tally.largest = max(tally.largest, gap["max_difference"])
                    tally.differing += share * count / max(typical, 1)

    def _fits(self, window: Probe) -> int:
        """Return how many cases a batch may have."""
        return min(min(BATCH_CELLS, max(self._cells_left, 0)) // window.cost, _BATCH_CASES)

    def sample(self, layer: Layer, window: Probe, rivals: _Rivals) -> None:
        """Try activations, fewer for a rare window. The ends of the range go along, to show the largest error."""
        if not (most := self._fits(window)):
            return _leave_open(rivals)
        cases = math.ceil(min(most, _SAMPLE_CASES) * math.sqrt(window.share))
        self._meter.borrow(CELL_BYTES * window.cost * (cases + 2))
        self._try(layer, window, rivals, activations(layer.arithmetic, window.shape, cases), cases)

    def direct(self, layer: Layer, window: Probe, rivals: _Rivals) -> None:
        """Try both sides of every step of the result, for the runtimes that have shown no difference yet."""
        if not (rivals := _undecided(rivals)):
            return
        if not (most := self._fits(window)):
            return _leave_open(rivals)
        if not are_conclusive(layer.arithmetic):
            _leave_open(rivals)
        in_floats = any(arithmetic.roundings is None for pair in rivals for arithmetic in pair)
        self._meter.borrow(CELL_BYTES * window.cost * most)
        for size, rows in every_step(window.sums(layer.arithmetic), in_floats):
            for start in range(0, size, most):
                if self._cells_left <= 0:
                    return _leave_open(rivals)
                x = window.input_of(rows(np.arange(start, min(start + most, size))), layer.arithmetic.in_type)
                self._try(layer, window, rivals, x, 0)
                if not (rivals := _undecided(rivals)):
                    return
        searched = [pair for pair in rivals if not all(_is_decided_by_sum(window, one) for one in pair)]
        _leave_open({pair: rivals[pair] for pair in searched}, _NEAR_A_HALF)


def _unsettled(own: Layer, others: list[tuple[_Tally, Layer]], weight: float) -> Iterator[tuple[Probe, _Rivals]]:
    """Yield each kind of window on which some runtime's arithmetic is not provably the layer's own."""
    groups = [(tally, *group) for tally, other in others for group in channel_groups(own, other)]
    windows, are_all = windows_of(own)
    for window in windows:
        checkpoint()
        rivals: _Rivals = {}
        for tally, ours, theirs, share in groups:
            if (theirs := window.aligned(theirs, ours)) != ours:
                rivals.setdefault((ours, theirs), []).append((tally, weight * window.share * share))
        if rivals:
            yield window, rivals
    for tally, ours, theirs, _ in () if are_all else groups:
        if theirs != ours:
            tally.open_because = _TOO_LARGE


def _numbers_indices_alike(ours: Layer, theirs: Layer) -> bool:
    steps, others = ours.index_steps or {}, theirs.index_steps or {}
    return all(steps[letter] == others[letter] for letter in steps if ours.axes[letter].size > 1)


def measured(source: SizedLayer, moved: dict[_Name, list[Layer]], meter: Meter) -> dict[_Name, Verdict]:
    """Return a verdict for each of `moved`, which holds a layer for every shape that `source` is tried at."""
    tallies, trials = {name: _Tally() for name in moved}, _Trials(meter)
    tasks: list[tuple[Layer, Probe, _Rivals]] = []
    for at, own in enumerate(source.layers):
        others = [(tallies[name], layers[at]) for name, layers in moved.items()]
        tasks += [(own, *one) for one in _unsettled(own, others, weight=float(at == 0))]
    for task in tasks:
        trials.sample(*task)
    for own, window, rivals in tasks:
        trials.direct(own, window, rivals)
        if not source.has_known_divisors and own.arithmetic.divides and own.arithmetic.integer_result:
            _leave_open(rivals)
    for name, layers in moved.items():
        if not all(map(_numbers_indices_alike, source.layers, layers)):
            tallies[name].causes["indices"] = None
    return {name: tally.verdict() for name, tally in tallies.items()}

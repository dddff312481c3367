"""Find the runtime that gives an expected output, or else the mistake that does, or else what its wrong cells share."""

from typing import Any, NamedTuple

import numpy as np

from .._frameworks import RUNTIMES
from .._layer.layer import Layer
from .._types import Array
from .answers import Cause, DiagnosisReport, ReportedSlip
from .expected import Expected
from .faults.nonfinite import Nonfinite, has_nonfinite
from .faults.pattern import pattern
from .faults.port import Port
from .faults.search import Search, Story
from .faults.slips import short_sum_slips
from .leeway import Leeway, in_row_major
from .outcome import Outcome, Tolerance, run, same_indices

FEW_CELLS = 2
BY_CHANCE = "So few cells differ that a cause can fit by chance. To be sure, run your code on the cases of `vectors`."


class Trial(NamedTuple):
    """The layer in one runtime."""

    params: dict[str, Any]
    layer: Layer


def _with_theirs(ours: Outcome, theirs: Outcome, cells: Array) -> Outcome:
    """Return our outcome with their values and indices in these cells."""
    if ours.indices is not None and theirs.indices is not None:
        ours = ours._replace(indices=np.where(cells, theirs.indices, ours.indices))
    is_alike = ours.is_float == theirs.is_float
    return ours._replace(values=np.where(cells, theirs.values, ours.values)) if is_alike else ours


def as_if(stories: list[Story]) -> list[Cause]:
    """Return the slips of the likeliest story, as causes."""
    return [{"cause": one.cause, "detail": f"As if {one.detail}."} for one in stories[0].slips] if stories else []


def reported(stories: dict[str, list[Story]], own: str, are_whole: bool) -> list[ReportedSlip]:
    """Return the stories of all the runtimes, with the fewest changes first. Using another runtime counts as a change.

    One that has all the causes of an earlier one is left out. Those that leave out cells have no parameters to change.
    """
    found = [(name, story) for name, some in stories.items() for story in some]
    found.sort(key=lambda one: len(one[1].slips) + (one[0] != own))
    told: dict[frozenset[str], ReportedSlip] = {}
    for name, story in found:
        causes = frozenset(slip.cause for slip in story.slips)
        if not any(earlier <= causes for earlier in told):
            told[causes] = story.report(name)
            if not are_whole:
                told[causes]["change"] = {}
    return list(told.values())


class Diagnosis:
    """The request's own runtime comes first in `trials` and in `outcomes`. `names` are those that are reported."""

    def __init__(
        self, trials: dict[str, Trial], outcomes: dict[str, Outcome], x: Array, expected: Expected, names: list[str]
    ) -> None:
        self._trials, self._outcomes, self._x, self.expected = trials, outcomes, x, expected
        self._own = next(iter(trials))
        self._runtimes: list[str] = []
        self._bit_for_bit: list[str] = []
        self._short_sums: list[str] = []
        for name in (name for name in RUNTIMES if name in trials):
            outcome = outcomes.get(name) or run(trials[name].layer, x)
            if self._gives_it(name, outcome, expected.leeway, expected.close):
                self._runtimes.append(name)
                self._bit_for_bit += [name] * Tolerance().agree(outcome, self.reference(name))
            elif self._gives_it_in_own_type(name):
                self._runtimes.append(name)
                self._short_sums.append(name)
        self._matches = [name for name in names if name in self._runtimes]
        model = next((name for name in (self._own, *self._matches) if name in self._runtimes), None)
        self.model = trials[model].layer if model else None
        """A layer that gives the expected output: the request's own, or that of a match."""
        multipliers: dict[Any, Any] = {}
        self._stories: dict[str, list[Story]] = {}
        self._measurements: list[str] = []
        for name in () if model else outcomes:
            search = Search(trials[name].params, x, expected, multipliers)
            self._stories[name] = search.stories(is_thorough=name == self._own)
            if name == self._own and not self._stories[name]:
                self._measurements = search.measurements()
        if not model and self._runtimes:  # where no slip explains a runtime's difference, this layer may
            self.model = trials[self._runtimes[0]].layer
        self._nonfinite_notes: list[str] = []
        self._left_out: Array | None = None
        """The cells that the slips and the pattern do not account for."""
        if self._own not in self._runtimes and has_nonfinite(x):
            self._judge_finite_windows()

    def _judge_finite_windows(self) -> None:
        """Judge the finite windows apart, so that a block's own way with NaN and infinity hides nothing else."""
        own, params = self._own, self._trials[self._own].params
        ours, theirs = self.nearest(own), self.reference(own)
        if ours.values.shape != theirs.values.shape:
            return
        nonfinite, wrong = Nonfinite(params, self._x), self.expected.close.differs(ours, theirs)
        if ours.indices is not None and theirs.indices is not None:
            wrong |= ours.indices != theirs.indices
        reached = nonfinite.reach(Port()).reshape(wrong.shape)
        if not (count := int((wrong & reached).sum())):
            return
        if count == wrong.sum():
            others = int((~reached).sum())
            rest = f"the other {others} cells are those of {own}" if others else "there are no others"
            self._nonfinite_notes = [f"Only windows with NaN or infinity differ; {rest}."]
        elif not (self._runtimes or any(self._stories.values())):
            search = Search(params, self._x, self.expected, {}, nonfinite)
            self._stories[own], self._left_out = search.stories(is_thorough=True), reached
            self._measurements = [] if self._stories[own] else search.measurements()
            self._nonfinite_notes = [
                f"This diagnosis is of the finite windows. It leaves out those with NaN or infinity: {count} of the "
                f"{wrong.sum()} that differ."
            ]

    def reference(self, name: str) -> Outcome:
        """Return what is expected, read as an output of this runtime."""
        layer = self._trials[name].layer
        return self.expected.reading(layer, layer.output_shape) or self.expected.whole(layer)

    def nearest(self, name: str) -> Outcome:
        """Return the output, among those that this runtime may give, that has the most cells of what is expected."""
        if name in self._short_sums:
            return self.reference(name)
        layer, expected = self._trials[name].layer, self.expected
        return expected.leeway.toward(layer, self._x, self._outcomes[name], self.reference(name), expected.close)

    def _gives_it(self, name: str, outcome: Outcome, leeway: Leeway, close: Tolerance) -> bool:
        layer, reference = self._trials[name].layer, self.reference(name)
        if not (leeway.rough(layer, close).agree(outcome, reference) and same_indices(outcome, reference)):
            return False
        return close.agree(leeway.toward(layer, self._x, outcome, reference, close), reference)

    def _gives_it_in_own_type(self, name: str) -> bool:
        params, layer = self._trials[name]
        may = RUNTIMES[name].dialect.adds_in_own_type and layer.arithmetic.op == "avg" and name == self._own
        slips = short_sum_slips(layer) if may else ()
        return any(Search(params, self._x, self.expected, {}).reproduces(slip.port) for slip in slips)

    def _allowance(self, name: str) -> str:
        """Describe the smallest allowance with which this runtime gives what is expected."""
        layer, expected, reference = self._trials[name].layer, self.expected, self.reference(name)
        outcome, as_given = run(layer, self._x), Leeway(self._x, layer.arithmetic, Tolerance())
        gap = Tolerance().gap(outcome, reference)
        size = f"{gap['differences']} of {outcome.values.size} cells, by at most {gap['max_difference']:.3g}"
        differs = f"It is not bit for bit: it differs from {name} in {size}"
        if name in self._short_sums:
            return f"{differs}. It adds in {layer.arithmetic.in_type}, as some kernels of {name} do."
        if Tolerance().agree(in_row_major(layer, self._x), reference):
            return f"{differs}. With summation=row_major, the order in which the frameworks add, it is."
        if self._gives_it(name, outcome, as_given, Tolerance()):
            return f"{differs}, which rounding in another order can give."
        if self._gives_it(name, outcome, as_given, expected.close):
            return f"It matches to {expected.digits}."
        return f"{differs}. The input looks printed, and {expected.input_digits} leave that much open."

    def causes(self, name: str) -> list[Cause]:
        """Return the likeliest slips that would make this runtime give what is expected."""
        return as_if(self._stories.get(name, []))

    def report(self) -> DiagnosisReport:
        own, notes = self._own, list(self.expected.notes)
        slips = reported(self._stories, own, are_whole=self._left_out is None)
        giver = own if own in self._runtimes else next(iter(self._bit_for_bit or self._runtimes), None)
        if giver and giver not in self._bit_for_bit:
            notes.append(self._allowance(giver))
        layer, outcome, sentences = self._trials[own].layer, self.nearest(own), []
        if slips and 0 < (self.expected.close.gap(outcome, self.reference(own))["differences"] or 0) <= FEW_CELLS:
            notes.append(BY_CHANCE)
        if not (self._runtimes or slips):
            theirs = self.reference(own)
            outcome = outcome if self._left_out is None else _with_theirs(outcome, theirs, self._left_out)
            sentences = pattern(own, layer, self._x, outcome, theirs, self.expected.close)
            sentences += self._measurements
        return {
            "matches": self._matches,
            "runtimes": self._runtimes,
            "bit_for_bit": self._bit_for_bit,
            "slips": slips,
            "pattern": sentences,
            "notes": notes + self._nonfinite_notes,
        }

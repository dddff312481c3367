"""Who gives an output that is expected; or what mistake does; or else, what its wrong cells share."""

from typing import Any, NamedTuple

from .._frameworks import RUNTIMES
from .._layer.layer import Layer
from .._types import Array
from .expected import Expected
from .faults.pattern import pattern
from .faults.search import Search, Story
from .outcome import Outcome, Tolerance, run, same_indices

_FEW_CELLS = 2


class Trial(NamedTuple):
    """The layer in one runtime."""

    params: dict[str, Any]
    layer: Layer


class Diagnosis:
    """The request's own runtime comes first in `trials` and in `outcomes`. `names` are those that are reported."""

    def __init__(
        self, trials: dict[str, Trial], outcomes: dict[str, Outcome], x: Array, expected: Expected, names: list[str]
    ) -> None:
        self._trials, self._outcomes, self._x, self.expected = trials, outcomes, x, expected
        self._own = next(iter(trials))
        self._runtimes = [name for name in RUNTIMES if name in trials and self._gives_it(name, expected.close)]
        self._matches = [name for name in names if name in self._runtimes]
        model = next((name for name in (self._own, *self._matches) if name in self._runtimes), None)
        self.model = trials[model].layer if model else None
        """A layer that gives it: the request's own, or that of a match."""
        multipliers: dict[Any, Any] = {}
        self._stories: dict[str, list[Story]] = {
            name: Search(trials[name].params, x, expected, multipliers).stories(pairs_parameters=name == self._own)
            for name in (() if model else outcomes)
        }
        if not model and self._runtimes:  # it explains those runtimes that no slip does
            self.model = trials[self._runtimes[0]].layer

    def reference(self, name: str) -> Outcome:
        """What is expected, read as an output of this runtime."""
        layer = self._trials[name].layer
        return self.expected.reading(layer, layer.output_shape) or self.expected.whole(layer)

    def _gives_it(self, name: str, close: Tolerance) -> bool:
        outcome, reference = self._outcomes.get(name) or run(self._trials[name].layer, self._x), self.reference(name)
        return close.agree(outcome, reference) and same_indices(outcome, reference)

    def causes(self, name: str) -> list[dict[str, str]]:
        """The slips of the likeliest story that gives it in this runtime."""
        stories = self._stories.get(name)
        return [{"cause": one.cause, "detail": f"As if {one.detail}."} for one in stories[0].slips] if stories else []

    def _slips(self) -> list[dict[str, Any]]:
        """Those that change least come first, where another runtime counts as a change. None repeats an earlier one."""
        found = [(name, story) for name, stories in self._stories.items() for story in stories]
        found.sort(key=lambda one: len(one[1].slips) + (one[0] != self._own))
        told: dict[frozenset[str], dict[str, Any]] = {}
        for name, story in found:
            causes = frozenset(slip.cause for slip in story.slips)
            if not any(earlier <= causes for earlier in told):
                told[causes] = {"dialect": name} | story.report()
        return list(told.values())

    def report(self, close: Tolerance) -> dict[str, Any]:
        """`close` is the tolerance before any allowance for a printout."""
        own, notes, slips = self._own, list(self.expected.notes), self._slips()
        if self.expected.digits and self._runtimes and not any(self._gives_it(name, close) for name in self._runtimes):
            notes.append(f"It matches to {self.expected.digits}.")
        layer, outcome, sentences = self._trials[own].layer, self._outcomes[own], []
        if slips and 0 < (self.expected.close.gap(outcome, self.reference(own))["differences"] or 0) <= _FEW_CELLS:
            notes.append("So few cells differ that a cause can fit by chance. The cases of `vectors` would settle it.")
        if not (self._runtimes or slips):
            sentences = pattern(own, layer, self._x, outcome, self.reference(own), self.expected.close)
        return {
            "matches": self._matches,
            "runtimes": self._runtimes,
            "slips": slips,
            "pattern": sentences,
            "notes": notes,
        }

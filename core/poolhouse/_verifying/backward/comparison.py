"""What the comparisons of a gradient and of an unpooling share. Their answer has the form of a layer's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, cast

import numpy as np

from ..._errors import PoolError, refusal
from ..._explaining.answers import DialectRefusal, ResolvedParams
from ..._frameworks import RUNTIMES
from ..._layer.cost import Cost
from ..._types import Array, is_float
from .. import digits
from ..answers import Cause, CompareAnswer, DiagnosisReport, DialectResult, Differences, ListedOutput
from ..compare import LISTED_BYTES, groups_of, names_of
from ..diagnosis import as_if, reported
from ..expected import can_be_read_as, checked_printed, is_whole, tensors_of
from ..faults.pattern import along_axes, how_many, sizes_of_errors
from ..faults.search import Story
from ..faults.windows import by_letter
from ..outcome import Outcome, Tolerance

_COPIES = 8
"""This allows for the temporaries of `Tolerance`, and for the wrong cells."""


def not_ruled_out(cause: str, detail: str) -> str:
    return f"These data do not rule out the cause `{cause}`: the result is the same if {detail}."


class Findings(NamedTuple):
    """What is known of an expected result that the request's own runtime does not give."""

    stories: dict[str, list[Story]]
    notes: list[str]
    left_out: Array | None = None
    """The cells that the stories do not account for."""


class BackwardComparison(ABC):
    """It compares runtimes on one request. A caller can learn the cost before any of the work is done."""

    cost: Cost
    """The cost of one run."""
    runs: int
    """Its work, in runs."""

    def __init__(
        self, own: str, shape: tuple[int, ...], letters: str, dialects: Any, expected: Any, printed: Any
    ) -> None:
        """`shape` and `letters` are those of the result."""
        self._own, self._shape, self._letters = own, shape, letters
        self._printed, self._names = checked_printed(printed), names_of(dialects)
        tensors = None if expected is None else tensors_of(expected, False)
        self._expected = tensors[0] if tensors else None
        if tensors and tensors[1] is not None:
            raise refusal("expected", "one array, as a backward kernel gives no indices", "a pair")
        self._digits: digits.Digits | None = None
        self._close = Tolerance()
        """This allows for the rounding of a printed `expected`."""

    @property
    def bytes_per_output(self) -> int:
        """The memory for each cell of the result. What every runtime gives is kept to the end."""
        return 8 * (_COPIES + (len(self._names) + 1 if self._expected is None else 2 * len(RUNTIMES)))

    @property
    def listed_bytes(self) -> int:
        """The memory that `with_outputs` adds."""
        return LISTED_BYTES * len(self._names) * math.prod(self._shape)

    @property
    @abstractmethod
    def input_bytes(self) -> int:
        """The memory for copies of the tensors that it was given, and for a search."""

    @abstractmethod
    def _rules(self, name: str) -> Hashable:
        """Return all that this runtime's result depends on, or raise its refusal."""

    @abstractmethod
    def _result(self, name: str) -> Array:
        """Return what this runtime gives, or raise its refusal."""

    @abstractmethod
    def _resolved(self, name: str) -> ResolvedParams: ...

    @abstractmethod
    def _between(self) -> Tolerance:
        """Return the tolerance between runtimes."""

    @abstractmethod
    def _causes(self, name: str, other: str, outcomes: dict[str, Outcome]) -> list[Cause]:
        """Return why two runtimes differ."""

    @abstractmethod
    def _nearest(self, name: str, ours: Outcome, theirs: Outcome) -> Outcome:
        """Return the runtime's result, moved to `theirs` in the cells where a right kernel could have given that."""

    @abstractmethod
    def _findings(self, nearest: dict[str, Outcome], theirs: Outcome, searches: bool) -> Findings:
        """Look into what these runtimes do not give. It `searches` for slips unless a reported runtime gives it."""

    @abstractmethod
    def _notes_on_a_pass(self, name: str, ours: Outcome, theirs: Outcome) -> list[str]:
        """Return what allowance the runtime needs to give `theirs`, and which faults the data could not have shown."""

    def _places(self, wrong: Array) -> list[str]:
        """Return sentences on which cells are wrong."""
        return list(along_axes(by_letter(wrong, self._letters)))

    def _input_digits(self, tensor: Array) -> digits.Digits | None:
        return digits.of_input(tensor, self._digits) if self._printed in ("both", "input") else None

    def _read(self, values: Array, dtype: np.dtype[Any], notes: list[str]) -> Outcome:
        """Return what is expected, in the result's shape if it fits, and as floats or integers like the result."""
        if self._printed in ("both", "expected") and is_float(dtype.name):
            self._digits = digits.of_output(values)
            self._close = self._digits.close_in(values.dtype) if self._digits else Tolerance()
        if values.shape != self._shape and can_be_read_as(values.shape, self._shape):
            notes.append(f"expected has the shape {list(values.shape)}, and is read as {list(self._shape)}.")
            values = values.reshape(self._shape)
        if dtype.kind not in "iu":
            return Outcome(values if is_float(values.dtype.name) else values.astype(np.float64), None)
        return Outcome(values.astype(np.int64) if values.dtype.kind not in "iu" and is_whole(values) else values, None)

    def _tried(self) -> tuple[dict[str, Outcome], dict[str, PoolError], dict[str, str]]:
        """Return the results, the refusals, and for each runtime with a result the first one that has its rules."""
        outcomes, refusals, twins, firsts = dict[str, Outcome](), {}, {}, dict[Hashable, str]()
        for name in dict.fromkeys([self._own, *self._names, *(() if self._expected is None else RUNTIMES)]):
            try:
                twin = firsts.setdefault(self._rules(name), name)
                outcomes[name] = outcomes[twin] if twin in outcomes else Outcome(self._result(name), None)
                twins[name] = twin
            except PoolError as error:
                refusals[name] = error
        if not outcomes.keys() & {self._own, *self._names}:
            raise refusals[self._own]
        return outcomes, refusals, twins

    def _pattern(self, name: str, ours: Outcome, theirs: Outcome, left_out: Array | None) -> list[str]:
        if theirs.values.shape != self._shape:
            return [f"The shape is {list(theirs.values.shape)}, where {name} gives {list(self._shape)}."]
        if left_out is not None:
            ours = Outcome(np.where(left_out, theirs.real(), ours.real()), None)
        wrong = self._close.differs(ours, theirs)
        return [how_many(name, ours, theirs, self._close), *self._places(wrong), *sizes_of_errors(ours, theirs, wrong)]

    def _diagnosis(
        self, first: str, outcomes: dict[str, Outcome], twins: dict[str, str], theirs: Outcome, notes: list[str]
    ) -> tuple[DiagnosisReport, dict[str, Outcome], dict[str, list[Cause]]]:
        """Return the report, with each runtime's nearest result and the likeliest slips that part it from `theirs`."""
        fits = theirs.values.shape == self._shape
        distinct = {name: outcomes[name] for name in dict.fromkeys(twins.values())}
        nearest = {name: self._nearest(name, ours, theirs) if fits else ours for name, ours in distinct.items()}
        givers = [name for name, ours in nearest.items() if self._close.agree(ours, theirs)]
        runtimes = [name for name in RUNTIMES if twins.get(name) in givers]
        exact = [name for name in givers if Tolerance().agree(outcomes[name], theirs)]
        matches, found = [name for name in self._names if name in runtimes], Findings({}, [])
        if givers:
            notes += self._notes_on_a_pass(givers[0], outcomes[givers[0]], theirs)
        if fits and first not in givers:
            asked = {twins[name] for name in (first, *self._names) if name in twins}
            found = self._findings({name: nearest[name] for name in nearest if name in asked}, theirs, not matches)
        slips = reported(found.stories, self._own, found.left_out is None)
        report: DiagnosisReport = {
            "matches": matches,
            "runtimes": runtimes,
            "bit_for_bit": [name for name in runtimes if twins[name] in exact],
            "slips": slips,
            "pattern": [] if runtimes or slips else self._pattern(first, nearest[first], theirs, found.left_out),
            "notes": notes + found.notes,
        }
        causes = {name: as_if(found.stories.get(twin, [])) for name, twin in twins.items()}
        return report, {name: nearest[twin] for name, twin in twins.items()}, causes

    @np.errstate(all="ignore")
    def answer(self, with_outputs: bool = False) -> CompareAnswer:
        outcomes, refusals, twins = self._tried()
        first, notes, between = next(iter(outcomes)), list[str](), self._between()
        groups = groups_of({name: one for name, one in outcomes.items() if name in self._names}, between)
        answer = CompareAnswer(reference=first, groups=groups, dialects={})
        model: str | None = first
        reference, close, nearest, slips = outcomes[first], between, outcomes, dict[str, list[Cause]]()
        if self._expected is not None:
            notes += [f"{self._own} refuses the request: {refusals[self._own]}"] if first != self._own else []
            reference = self._read(self._expected, outcomes[first].values.dtype, notes)
            report, nearest, slips = self._diagnosis(first, outcomes, twins, reference, notes)
            model, close = next((name for name in outcomes if name in report["runtimes"]), None), self._close
            answer = {**answer, "reference": "expected", **report}
        results: dict[str, DialectResult | DialectRefusal] = {}
        outputs: dict[str, ListedOutput] = {}
        for name in self._names:
            if name in refusals:
                results[name] = {"refused": str(refusals[name]), "parameter": refusals[name].parameter}
                continue
            ours, gap, causes = outcomes[name], close.gap(nearest[name], reference), slips.get(name, [])
            if gap["differences"] is None:
                causes = [{"cause": "output size", "detail": "The shapes differ."}]
            elif gap["differences"] and model and not causes:
                causes = self._causes(name, model, outcomes)
            shape, dtype = list(self._shape), ours.values.dtype.name
            results[name] = DialectResult(shape=shape, dtype=dtype, **cast(Differences, gap), causes=causes)
            if with_outputs:
                data, gaps = (
                    (ours.real() if ours.is_float else ours.values).ravel(),
                    close.gaps(nearest[name], reference),
                )
                outputs[name] = {"params": self._resolved(name), "data": data.tolist(), "gaps": gaps, "notes": []}
        answer["dialects"] = results
        if with_outputs:
            answer["outputs"] = outputs
        return answer

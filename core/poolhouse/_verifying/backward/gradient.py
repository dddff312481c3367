"""One gradient in several dialects, and the fault of a backward kernel that gives another."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._backward.gradient import Gradient
from ..._cached import cached_property
from ..._explaining.answers import ResolvedParams
from ..._explaining.shape import resolved_params
from ..._frameworks import RUNTIMES
from ..._layer.arithmetic import Kind
from ..._layer.layer import checked
from ..._layer.params import Params
from ..._types import DTYPES, Array
from ..answers import Cause
from ..compare import CAUSES, described, shared_params
from ..diagnosis import BY_CHANCE, FEW_CELLS
from ..faults.handing import TIE_RULES
from ..faults.pattern import is_telling
from ..faults.windows import search_bytes
from ..leeway import Leeway, share
from ..outcome import Outcome, Tolerance
from .bench import Allowance, GradientBench, bench_bytes, gradient_of, run_backward, summed
from .comparison import BackwardComparison, Findings
from .search import GradientSearch

_RUNS, _RUNS_WITH_A_SEARCH = 32, 128


class GradientComparison(BackwardComparison):
    def __init__(
        self, params: Params, x: Array, given: Array, dialects: Any, expected: Any = None, printed: Any = None
    ) -> None:
        self.layer = layer = gradient_of(params, x.shape, x.dtype).layer
        self.cost = Gradient.of(params, x.shape, x.dtype, given.shape, given.dtype).cost
        super().__init__(params.runtime.name, x.shape, layer.windows.data_format, dialects, expected, printed)
        self.runs = _RUNS if expected is None else _RUNS_WITH_A_SEARCH
        self._x, self._as_given = x, given
        self._shared = shared_params(params, layer) | {"return_indices": False}
        self._gradients: dict[str, Gradient] = {}

    @property
    def input_bytes(self) -> int:
        if self._expected is None:
            return 8 * self._as_given.size
        return (
            bench_bytes(self.layer) + search_bytes(self._as_given.size, self.layer.taps) + 8 * 4 * self._expected.size
        )

    @cached_property
    def _given(self) -> Array:
        return self._as_given.astype(DTYPES[self.layer.arithmetic.in_type], copy=False)

    @cached_property
    def _reach(self) -> Array | None:
        """How far the output's gradient may be from the true one, if it looks printed."""
        printed = self._input_digits(self._given)
        return (
            Leeway(self._given, self.layer.arithmetic, printed.close).reach(self._given.astype(float))
            if printed
            else None
        )

    def _params(self, name: str) -> dict[str, Any]:
        return self._shared | RUNTIMES[name].params

    def _gradient(self, name: str) -> Gradient:
        if name not in self._gradients:
            x, given = self._x, self._given
            self._gradients[name] = Gradient.of(checked(self._params(name)), x.shape, x.dtype, given.shape, given.dtype)
        return self._gradients[name]

    def _bench(self, name: str) -> GradientBench:
        return GradientBench(self._params(name), self._gradient(name).backward, self._x, self._given, self._reach)

    def _rules(self, name: str) -> Hashable:
        gradient = self._gradient(name)
        own, axes = gradient.backward.arithmetic, tuple(gradient.layer.axes.values())
        if own.kind is Kind.EXTREME:
            return axes, gradient.backward.ties, own.nan, own.replicates_border
        return axes, own.divides, own.counts_padding, own.fixed_divisor, own.power

    def _result(self, name: str) -> Array:
        return run_backward(self._gradient(name), self._x, self._given)

    def _resolved(self, name: str) -> ResolvedParams:
        return resolved_params(checked(self._params(name)), self._gradient(name).layer)

    def _between(self) -> Tolerance:
        """Every runtime adds in the same order here, so only the formulas of lp round apart."""
        arithmetic = self.layer.arithmetic
        return Tolerance(float(share(arithmetic, 0))) if arithmetic.power else Tolerance()

    def _causes(self, name: str, other: str, outcomes: dict[str, Outcome]) -> list[Cause]:
        """Adopt the other dialect's rules one at a time; those that change the gradient are the causes."""
        layer, ours, theirs = self._gradient(name).layer, self._gradient(name).backward, self._gradient(other).backward
        mine, causes = outcomes[name], list[Cause]()
        for cause in ("tie rule", *CAUSES):
            rules = {field: getattr(theirs.arithmetic, field) for field in CAUSES.get(cause, ())}
            swapped = replace(ours, arithmetic=replace(ours.arithmetic, **rules), ties=theirs.ties)
            if swapped != ours:
                before, mine = mine, Outcome(run_backward(Gradient(layer, swapped), self._x, self._given), None)
                differs = self._between().differs(before, mine)
                if cause == "tie rule" and differs.any():  # each tie rule has its own way with NaN and infinity
                    is_odd = self._bench(name).nonfinite()
                    detail = f"In {name}, {TIE_RULES[ours.ties]}; in {other}, {TIE_RULES[theirs.ties]}."
                    causes += [{"cause": cause, "detail": detail}] if (differs & ~is_odd).any() else []
                    causes += described(["NaN"] * bool((differs & is_odd).any()))
                elif differs.any():
                    causes += [one for one in described([cause]) if one not in causes]
                ours = swapped
        return causes

    def _nearest(self, name: str, ours: Outcome, theirs: Outcome) -> Outcome:
        if Tolerance().agree(ours, theirs):
            return ours
        wrong = self._bench(name).unexplained(theirs.values, self._close.differs(ours, theirs), self._close)
        return Outcome(np.where(wrong, ours.real(), theirs.real()), None)

    def _allowance(self, name: str, ours: Outcome, theirs: Outcome) -> str:
        """Describe the smallest allowance with which this runtime gives what is expected."""
        gap, bench = Tolerance().gap(ours, theirs), self._bench(name)
        size = f"{gap['differences']} of {ours.values.size} cells, by at most {gap['max_difference']:.3g}"
        differs = f"It is not bit for bit: it differs from {name} in {size}"

        in_type = self.layer.arithmetic.in_type

        def suffices(allowance: Allowance, close: Tolerance) -> bool:
            return not bench.unexplained(theirs.values, close.differs(ours, theirs), close, allowance).any()

        if suffices("order", Tolerance()):
            return f"{differs}, which rounding in another order can give."
        if bench.is_short and suffices("own type", Tolerance()):
            return f"{differs}, which computing in {in_type} can give."
        if bench.is_short and suffices("short sums", Tolerance()):
            sizes = np.abs(ours.real())
            return (
                f"{differs}, where the largest gradient is {sizes.max(initial=0, where=np.isfinite(sizes)):.3g}. That "
                f"is more than a few roundings, and passes only as it is near what adding in {in_type} gives, with the "
                "windows in row-major order or its reverse. Adding in float32 would be more accurate."
            )
        if suffices("short sums", self._close):
            return f"It matches to {self._digits}."
        return f"{differs}. output_gradient looks printed, and its digits leave that much open."

    def _notes_on_a_pass(self, name: str, ours: Outcome, theirs: Outcome) -> list[str]:
        notes = [] if Tolerance().agree(ours, theirs) else [self._allowance(name, ours, theirs)]
        if not ours.values.size:
            return ["The input is empty, so nothing was checked."]
        return notes + GradientSearch(self._bench(name), theirs.values, ours.values != 0, self._close).left_open()

    def _findings(self, nearest: dict[str, Outcome], theirs: Outcome, searches: bool) -> Findings:
        own, close, bench = self._own, self._close, self._bench(self._own)
        wrong = {name: close.differs(ours, theirs) for name, ours in nearest.items()}
        found, is_odd = Findings({}, []), bench.nonfinite()
        count, odd_count = int(wrong[own].sum()), int((wrong[own] & is_odd).sum())
        if odd_count == count:
            rest = f"the other {others} are those of {own}" if (others := (~is_odd).sum()) else "there are no others"
            found.notes.append(f"Only cells of windows with NaN or infinity differ; {rest}.")
        if not searches:
            return found
        is_in_doubt = bench.is_short and bench.some_order_may_give(theirs.values, wrong[own], close)
        for name in nearest:
            found.stories[name] = GradientSearch(self._bench(name), theirs.values, wrong[name], close).stories(
                name == own
            )
        if not any(found.stories.values()) and 0 < odd_count < count:
            search = GradientSearch(bench, theirs.values, wrong[own] & ~is_odd, close, only_finite=True)
            note = "This diagnosis is of the finite windows. It leaves out the cells of those with NaN or infinity"
            found = Findings({own: search.stories(True)}, [f"{note}: {odd_count} of the {count} that differ."], is_odd)
        if any(found.stories.values()) and count <= FEW_CELLS:
            found.notes.append(BY_CHANCE)
        if is_in_doubt and not any(found.stories.values()):
            found.notes.append(
                f"Computing in {self.layer.arithmetic.in_type} in an unusual order might move the cells this far, but "
                "so might a gross error, so it does not pass. Add in float32 to tell the two apart."
            )
        arithmetic = self.layer.arithmetic
        if (arithmetic.kind is Kind.EXTREME or arithmetic.power) and self._input_digits(self._x):
            found.notes.append(
                "The input looks printed, so its lost digits may be the cause. Give it with all its digits."
            )
        return found

    def _places(self, wrong: Array) -> list[str]:
        if self._given.itemsize > 2:  # data whose planes differ in their bits would point to some channels
            is_fine = summed(self.layer, self._given != self._given.astype(DTYPES["bfloat16"])) > 0
            if is_telling(is_fine, wrong):
                return ["Only cells whose output_gradient needs more than 16 bits are wrong, as if precision is lost."]
        counts, ours = summed(self.layer, np.ones(self.layer.output_shape)), self._result(self._own)
        traits = {
            "that no window holds": counts == 0,
            "that should get no gradient": ours == 0,
            "that several windows hold": counts > 1,
        }
        told = [f"Only cells {words} are wrong." for words, trait in traits.items() if is_telling(trait, wrong)]
        return told[:1] + super()._places(wrong)

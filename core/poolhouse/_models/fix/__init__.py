"""Rewrite a port's pooling so that it gives the source's answers.

No form is taken on trust. Each is written into the model, which is then read and compared as `diff` would. So what is
reported as corrected is what `diff` of the result says, and a second run finds nothing better. The pooling layers
are corrected first, and then the unpools, each for the max that it then has.
"""

import copy
import importlib
import math
from collections.abc import Mapping

from ..._errors import PoolError, renaming
from ..._frameworks import MODEL_FORMATS
from ..._frameworks.memory import Meter
from ..._frameworks.rewriting import Replacement, Rewritten, UnpoolReplacement, Unwritable
from ..._translating.answers import ErrorBound
from ..._translating.limits import checked_limits
from ..answers import FixAnswer, LayerChange, LeftLayer
from ..diff import Diff, PlacedModel, placed, read_as
from ..diff.comparison import LayerComparison
from ..diff.unpools import UnpoolComparison
from ..source import GivenModel
from .forms import NOT_ALONE, Candidate, Unfixable, candidates
from .unpools import unpool_replacement

_OF_ROUNDING = {"rounding", "unproven"}
_CALIBRATED = "The port keeps its scales. If they were calibrated with the faulty layer, they may now clip its values."
_NO_BETTER = "No operators that can be written in this model come closer to the source."
_OPEN_SIZES = " Exporting the model with fixed sizes may allow closer ones."
_NO_INTEGER_FORM = "No operators without floats come closer to the source."
_RESIZES = "Correcting it would change the shapes of later layers, and one of those cannot be corrected."
_UNTIES = "Correcting it would leave an unpool with indices that do not suit it."
_STILL_WRONG = "Replacing the unpool does not correct this."
_OF_ITS_MAX = "It needs no change of its own. Correct the max that gives its indices."


def _only_rounds(pair: LayerComparison) -> bool:
    return pair.is_fixable and {one["cause"] for one in pair.verdict["causes"]} <= _OF_ROUNDING


def _severity(pair: LayerComparison | None) -> tuple[float, ...]:
    """Return a key that is smaller for a better layer. Of two that differ in more than rounding, neither is better."""
    if pair is None or not _only_rounds(pair):
        return (math.inf,)
    largest, share = pair.unproven_steps or pair.verdict["max_difference"], pair.verdict["differing"]
    return not pair.verdict["exact"], 1 if largest is None else largest, 1 if share is None else share


def _unpool_change(before: UnpoolComparison, operators: list[str], after: UnpoolComparison) -> LayerChange:
    return {
        "name": before.port.description["name"],
        "source": before.source.description["name"],
        "causes": before.own_causes,
        "operators": operators,
        "former_operator_count": before.port.unpool.operator_count,
        "uses_floats": True,
        "exact": after.verdict["exact"],
        "notes": [],
    }


class _Fix:
    """Layers go by the number of their partner in the source."""

    def __init__(self, port: GivenModel, like: GivenModel, integer_only: bool, meter: Meter) -> None:
        self._port, self._meter, self._integer_only = read_as("port", port, meter), meter, integer_only
        if not (rewriter := self._port.format.rewriter):
            kinds = " or ".join(f".{suffix}" for suffix, one in MODEL_FORMATS.items() if one.rewriter)
            raise PoolError("port", f"port must be a {kinds} file; this is a .{self._port.format.suffix} file.")
        self._rewrite = importlib.import_module(rewriter).rewrite
        self._source = placed("source", read_as("like", like, meter))
        self._before = Diff(self._source, placed("port", self._port), meter)
        self._reasons: dict[int, str] = {}
        self._candidates: dict[int, list[Candidate]] = {}
        for at, pair in self._before.pairs.items():
            try:
                if not pair.verdict["exact"]:
                    self._candidates[at] = candidates(pair, self._port.format, integer_only)
            except (Unfixable, PoolError) as error:
                self._reasons[at] = str(error)
        self._last: tuple[dict[int, Candidate], Rewritten, Diff] | None = None

    def _written(
        self, content: memoryview, replacements: Mapping[int, Replacement | UnpoolReplacement]
    ) -> tuple[list[int], Rewritten]:
        """Make as many of the replacements as can be, and return their layers with the new model."""
        layers = list(replacements)
        while True:
            try:
                with renaming(model="port"):
                    return layers, self._rewrite(content, [replacements[at] for at in layers])
            except Unwritable as error:
                self._reasons[layers.pop(error.index)] = error.reason

    def _diff(self, rewritten: Rewritten) -> Diff:
        port = read_as("port", rewritten.content, self._meter, self._port.folder)
        return Diff(self._source, placed("port", port), self._meter)

    def _tried(self, forms: dict[int, Candidate]) -> tuple[dict[int, Candidate], Rewritten, Diff]:
        """Write as many of the forms as can be, and return those with the new model and its differences."""
        if self._last and {*map(id, self._last[0].values())} == {*map(id, forms.values())}:
            return self._last
        self._last = None  # only one copy of the model is held at a time
        written, rewritten = self._written(self._port.content, {at: one.replacement for at, one in forms.items()})
        self._last = {at: forms[at] for at in written}, rewritten, self._diff(rewritten) if written else self._before
        return self._last

    def _with_unpools(self, rewritten: Rewritten, before: Diff) -> tuple[list[int], Rewritten, Diff]:
        """Replace the unpools that are at fault once the maxes are corrected, and return those that this corrects."""
        replacements = {}
        for at, pair in before.unpools.items():
            try:
                if pair.own_causes:
                    replacements[at] = unpool_replacement(pair, self._port.format)
            except Unfixable as error:
                self._reasons[at] = str(error)
        while replacements:
            written, corrected = self._written(memoryview(rewritten.content), replacements)
            after = self._diff(corrected) if written else before
            wrong = [at for at in written if at not in after.unpools or after.unpools[at].own_causes]
            if not wrong:
                return written, corrected, after
            self._reasons |= dict.fromkeys(wrong, _STILL_WRONG)
            replacements = {at: replacements[at] for at in written if at not in wrong}
        return [], rewritten._replace(operators=[]), before

    def _untied(self, after: Diff) -> set[int]:
        """Return the maxes whose unpools suited them in the port, and do so no more."""

        def sound(model: PlacedModel) -> dict[str, int]:
            unpools = (one for one in model.unpools if not one.unpool.faults)
            return {one.description["output"]["name"]: one.unpool.max.number for one in unpools}

        still = sound(after.port)
        maxes = {number for name, number in sound(self._before.port).items() if name not in still}
        return {at for at, number in self._before.partners.items() if number in maxes}

    def _best_forms(self) -> dict[int, Candidate]:
        """Try each layer's forms in turn until one is exact, and keep the best. All layers are tried at once."""
        chosen: dict[int, Candidate] = {}
        best = {at: _severity(self._before.pairs[at]) for at in self._candidates}
        waiting = {at: self._worth_trying(at) for at in self._candidates}
        while trial := {at: forms.pop(0) for at, forms in waiting.items() if forms and best[at][0]}:
            written, _, after = self._tried(dict(sorted((chosen | trial).items())))
            for at in trial.keys() & written.keys():
                if (severity := _severity(after.pairs.get(at))) < best[at]:
                    chosen[at], best[at] = trial[at], severity
            del after
        return dict(sorted(chosen.items()))

    def _worth_trying(self, at: int) -> list[Candidate]:
        """Where rounding counts, a form that is known to be inexact is tried only after the exact ones."""
        counts_rounding = self._before.pairs[at].has_same_numbers
        return sorted(self._candidates[at], key=lambda one: counts_rounding and bool(one.form.reasons))

    def _without_half_resizing(self, chosen: dict[int, Candidate]) -> dict[int, Candidate]:
        """Change shapes only if every layer that changes one is corrected, as the model might otherwise not load."""
        pairs = self._before.pairs
        if all(at in chosen for at, pair in pairs.items() if pair.changes_shape):
            return chosen
        dropped = {at for at in chosen if pairs[at].changes_shape or pairs[at].has_other_input}
        self._reasons |= dict.fromkeys(dropped, _RESIZES)
        return {at: form for at, form in chosen.items() if at not in dropped}

    def _bound(self, at: int, pair: LayerComparison, form: Candidate | None) -> ErrorBound | None:
        """Return how far off a layer that only rounds otherwise can be. The plainest form's bound holds for it too."""
        forms = [form] if form else self._candidates.get(at, [])
        bound = next((one.form.bound for one in forms if one.form.bound), None)
        if not bound and pair.unproven_steps:
            bound = {"absolute": pair.unproven_steps, "relative": 0}
        if not (bound and _only_rounds(pair)) or pair.has_two_sources:
            return None
        return bound | {"absolute": max(bound["absolute"], pair.verdict["max_difference"] or 0)}

    def _left(self, at: int, pair: LayerComparison, form: Candidate | None) -> LeftLayer:
        details = " ".join(one["detail"] for one in pair.verdict["causes"])
        why = self._reasons.get(at) or (_NO_INTEGER_FORM if self._integer_only else _NO_BETTER)
        why += _OPEN_SIZES * (at not in self._reasons and None in pair.port.sides)
        name, operator = pair.port.description["name"], pair.port.description["operator"]
        bound = self._bound(at, pair, form)
        return {"file": "port", "name": name, "operator": operator, "reason": f"{details} {why}", "bound": bound}

    def _change(self, at: int, form: Candidate, operators: list[str], after: Diff) -> LayerChange:
        pair = self._before.pairs[at]
        is_calibrated = bool(pair.port.params.output_scale) and not pair.has_same_numbers and not _only_rounds(pair)
        return {
            "name": pair.port.description["name"],
            "source": pair.source.description["name"],
            "causes": pair.verdict["causes"],
            "operators": operators,
            "former_operator_count": len(form.replacement.handle.nodes()),
            "uses_floats": form.form.graph.uses_floats,
            "exact": at in after.pairs and after.pairs[at].verdict["exact"],
            "notes": [*(form.form.device_notes if self._integer_only else []), *[_CALIBRATED] * is_calibrated],
        }

    def _left_unpool(self, at: int, pair: UnpoolComparison) -> LeftLayer:
        details = " ".join(one["detail"] for one in pair.verdict["causes"])
        why = NOT_ALONE if pair.is_rearranged else _OF_ITS_MAX
        why = self._reasons.get(at, _STILL_WRONG) if pair.own_causes else why
        name, operator = pair.port.description["name"], pair.port.description["operator"]
        return {"file": "port", "name": name, "operator": operator, "reason": f"{details} {why}", "bound": None}

    def answer(self) -> FixAnswer:
        chosen = self._best_forms()
        while True:
            forms, pooled, between = self._tried(self._without_half_resizing(chosen))
            unpools, rewritten, after = self._with_unpools(pooled, between)
            if not (untied := self._untied(after) & forms.keys()):
                break
            self._reasons |= dict.fromkeys(untied, _UNTIES)
            chosen = {at: form for at, form in chosen.items() if at not in untied}
        changes = [self._change(*one, names, after) for one, names in zip(forms.items(), pooled.operators, strict=True)]
        for at, names in zip(unpools, rewritten.operators, strict=True):
            changes.append(_unpool_change(between.unpools[at], names, after.unpools[at]))
        left = [self._left(at, pair, forms.get(at)) for at, pair in after.pairs.items() if not pair.verdict["exact"]]
        left += [self._left_unpool(at, pair) for at, pair in after.unpools.items() if not pair.verdict["exact"]]
        for layer in after.unpaired + after.skipped:
            left.append({**layer, "bound": None})
        return {"model": rewritten.content, "changes": changes, "left": left, "external_data": rewritten.external_data}


def fix_within(port: GivenModel, like: GivenModel, integer_only: bool, meter: Meter) -> FixAnswer:
    return _Fix(port, like, checked_limits(integer_only, None).integer_only, meter).answer()


def fix(port: GivenModel, *, like: GivenModel, integer_only: bool = False) -> FixAnswer:
    """Return an `.onnx` or `.tflite` port whose pooling gives the answers of the model `like`.

    The answer has the new `model` as bytes, the `changes` with their operators, and what is `left`: each difference
    that remains, with its `reason` and any `bound`. With `integer_only`, no form that needs floats is written. The
    files of `external_data` are not copied, so put the new model where it finds those files.
    """
    return copy.deepcopy(fix_within(port, like, integer_only, Meter()))

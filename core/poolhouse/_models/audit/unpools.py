"""All that an audit says of an unpool, which moves to another runtime together with its max."""

from typing import cast

from ..._checkpoint import checkpoint
from ..._errors import PoolError
from ..._explaining.answers import DialectRefusal
from ..._frameworks.framework import Runtime
from ..._layer.unpooling import checked_unpooling
from ..._translating.answers import TranslateAnswer
from ..._translating.translate import unpooling_translation
from ..answers import AuditedLayer, Fault, TargetAnswer, Verdict
from ..measuring.measure import EXACT, differs, unproven
from ..reading import ModelUnpool
from ..unpools.tying import Unpool
from .judgement import refused

_OPEN = "output_shape is open, and a translation needs it; fix the model's spatial sizes."
_RENUMBERED = "the file renumbers its indices for an output of another size, which the translation does not"


def _translation(layer: ModelUnpool, to: Runtime) -> TranslateAnswer | DialectRefusal:
    checkpoint()
    unpool, given = layer.unpool, layer.description["input"]
    sides = unpool.max_sides if unpool.faults or unpool.doubt else unpool.sides
    try:
        if None in sides:
            raise PoolError("output_shape", _OPEN)
        return unpooling_translation(checked_unpooling(unpool.params(sides)), given["shape"], given["dtype"], to)
    except PoolError as error:
        return refused(error)


def _verdict(
    unpool: Unpool, to: Runtime, of_max: TargetAnswer, form: TranslateAnswer | DialectRefusal
) -> Verdict | DialectRefusal:
    """Judge the pair in a runtime, given the answer for its max there and the form that the unpool has there."""
    if not to.target.unpooler and "refused" in form:
        return form
    if unpool.faults:
        return differs(*unpool.faults)
    if "refused" in of_max:
        return {"refused": f"Its max is refused: {of_max['refused']}", "parameter": of_max["parameter"]}
    if "refused" in (lacking := of_max["translation"]) and to.dialect.name != unpool.found.framework:
        return {"refused": f"Its max has no translation: {lacking['refused']}", "parameter": lacking["parameter"]}
    if not of_max["exact"]:
        return differs(*of_max["causes"])
    if unpool.doubt:
        return unproven(unpool.doubt)
    if not unpool.keeps_size and unpool.max.steps["C"]:
        return unproven(_RENUMBERED)
    if "refused" in form:
        return EXACT if form["refused"] == _OPEN else form
    return EXACT if form["exact"] else differs({"cause": "unproven", "detail": " ".join(form["reasons"])})


def audited_unpool(layer: ModelUnpool, of_max: dict[str, TargetAnswer], runtimes: list[Runtime]) -> AuditedLayer:
    """Return the answer for an unpool, given the `targets` of its max. A fault is the first note."""
    unpool, description = layer
    targets: dict[str, TargetAnswer] = {}
    for to in runtimes:
        form = _translation(layer, to)
        verdict = _verdict(unpool, to, of_max[to.name], form)
        targets[to.name] = cast(TargetAnswer, {**verdict, "translation": form})
    fault: Fault | None = None
    if unpool.faults:
        lead = ["It does not put the values back where its max found them."] * any(
            one["cause"] != "type" for one in unpool.faults
        )
        fault = {
            "runtime": unpool.found.framework,
            "detail": " ".join([*lead, *(one["detail"] for one in unpool.faults)]),
            "params": unpool.params(unpool.max_sides),
            "max_difference": None,
            "differing": None,
        }
    notes = [*([fault["detail"]] if fault else []), *description["notes"]]
    return {**description, "notes": notes, "replaced": {}, "fault": fault, "targets": targets}

"""An audit, for a person to read."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from poolhouse._internal import (
    MODEL_FORMATS,
    NOT_SEEN,
    AuditedLayer,
    Form,
    ListedOperator,
    StreamedAudit,
    TargetAnswer,
)

from .layer_text import LONGEST_CHAIN, amount_of, chain_of, description_of, difference_of, is_unpool, line, name_of
from .text import counted

_OUTCOMES = ("changed", "unproven", "refused", "exact")
_RUNNERS = {one.framework: one.runner for one in MODEL_FORMATS.values()}


def framework_of(answer: StreamedAudit) -> str:
    """Return the framework of the audited file. A newer service may read a format that this command does not know."""
    known = MODEL_FORMATS.get(answer["format"])
    return known.framework if known else ""


def _causes(target: TargetAnswer) -> dict[str, str]:
    """Return the detail of each cause, by the cause's name."""
    return {} if "refused" in target else {one["cause"]: one["detail"] for one in target["causes"]}


def _verdict(layer: AuditedLayer, target: TargetAnswer) -> str:
    if "refused" in target:
        is_of_scales = target["parameter"] in ("output_scale", "output_zero_point")
        why = "its pooling cannot make this change of scale or zero point" if is_of_scales else target["refused"]
        return f"refused: {why.removesuffix('.')}"
    if target["exact"]:
        return "exact"
    return f"{difference_of(layer, target, _causes(target))} ({', '.join(_causes(target))})"


def _operator(layer: AuditedLayer, operator: ListedOperator, target: TargetAnswer) -> str:
    """Return an operator's name, with the attribute that corrects a wrong divisor."""
    attributes = operator["attributes"]
    counts = attributes.get("count_include_pad") if "divisor" in _causes(target) else None
    if layer["fault"] and "ceil_mode" in attributes and "kernel_shape" in attributes:
        counts = attributes.get("count_include_pad", 0)
    return f"{operator['name']}{'' if counts is None else f'(count_include_pad={counts})'}"


def _chain(layer: AuditedLayer, form: Form, target: TargetAnswer) -> str:
    return chain_of([_operator(layer, operator, target) for operator in form["operators"]])


def _accuracy(layer: AuditedLayer, form: Form) -> str:
    bound = form["bound"]
    if form["exact"]:
        return "exact"
    return f"off by at most {amount_of(layer, bound['absolute'])}" if bound and not bound["relative"] else "not exact"


def _costs(layer: AuditedLayer, form: Form, with_size: bool) -> list[str]:
    """Return a form's true size, if that is wanted or its chain hides it, and whether an integer layer needs floats."""
    count = form["operator_count"]
    is_hidden = count > min(len(form["operators"]), LONGEST_CHAIN)
    size = [counted(count, "operator")] if with_size or is_hidden else []
    if any("float" in side["dtype"] for side in (layer["input"], layer["output"])):
        return size
    return size + (["needs floats"] if form["uses_floats"] else ["no floats"] * with_size)


def _advice(layer: AuditedLayer, target: TargetAnswer) -> str:
    """Return what to write: the plain form with its accuracy, and then any longer form that is exact."""
    translation = target["translation"]
    if "refused" in translation:
        return f"no translation: {translation['refused'].partition('this layer: ')[2] or translation['refused']}"
    first = translation["plain"] or translation
    goes_without_saying = target.get("exact") and first["exact"]
    remarks = ", ".join([*([] if goes_without_saying else [_accuracy(layer, first)]), *_costs(layer, first, False)])
    text = f"write {_chain(layer, first, target)}" + (f" ({remarks})" if remarks else "")
    if first is not translation:
        costs = ", ".join(["exact", *_costs(layer, translation, True)])
        text += f", or else {_chain(layer, translation, target)} ({costs})"
    # Its arithmetic is the layer's, but its own operator may run on other kernels too.
    return f"but not on every kernel that may run it, so {text}" if target.get("exact") and not first["exact"] else text


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, text in pairs:
        groups.setdefault(text, []).append(name)
    return groups


def _own_runtime(layer: AuditedLayer) -> str:
    params = layer["params"]
    return f"{params['dialect']}/{params['variant']}" if "variant" in params else f"{params['dialect']}"


def _framework(runtime: str) -> str:
    return runtime.partition("/")[0]


def _is_kept(layer: AuditedLayer, name: str, framework: str) -> bool:
    """Return whether the file, which is of `framework`, already has the layer as this runtime needs it."""
    target, own = layer["targets"][name], _own_runtime(layer)
    if layer["fault"] or _framework(name) != framework:
        return False
    if is_unpool(layer):
        return bool(target.get("exact"))
    if name == own:
        return not target.get("max_difference")
    # The file's own operators do what no single operator of its framework does.
    return bool(target.get("exact")) and ("refused" in target["translation"] or _framework(own) != framework)


def _outcome(target: TargetAnswer) -> str:
    if "refused" in target:
        return "refused"
    return "exact" if target["exact"] else "unproven" if [*_causes(target)] == ["unproven"] else "changed"


def failure(layer: AuditedLayer, name: str, framework: str) -> str | None:
    """Return why a layer fails the check in a runtime, if it does."""
    target = layer["targets"][name]
    if (outcome := _outcome(target)) != "exact":
        return outcome
    has_form = "refused" not in target["translation"] or _is_kept(layer, name, framework)
    return None if has_form else "without a translation"


def failure_summary(failures: Mapping[tuple[str, str], int]) -> str:
    """Return why the check fails. `failures` counts layers by failure and runtime; a skipped one has no runtime."""
    groups = _grouped(
        (name, f"{counted(count, 'layer')} {'is' if count == 1 else 'are'} {why}")
        for (why, name), count in failures.items()
    )
    parts = [f"{text} in {', '.join(names)}" if any(names) else text for text, names in groups.items()]
    return line(f"The check fails: {'; '.join(parts)}.")


def _staying(layer: AuditedLayer, framework: str, indent: int) -> list[str]:
    """Say that a layer can stay, if it fails in a runtime of its own framework and its own runtime is not shown."""
    targets, own = layer["targets"], _own_runtime(layer)
    fails = any(_framework(name) == framework and failure(layer, name, framework) for name in targets)
    if not fails or own in targets or layer["fault"] or is_unpool(layer) or _framework(own) != framework:
        return []
    return [line(f"it can stay as it is in {_RUNNERS[framework]}, which runs it as {own}", indent)]


def _targets(layer: AuditedLayer, framework: str, indent: int, unasked: Collection[str]) -> Iterator[str]:
    """Yield a line for each verdict. What to write follows it, or goes below if that varies among its runtimes."""
    targets = layer["targets"]
    verdicts = _grouped((name, _verdict(layer, target)) for name, target in targets.items())
    for verdict, names in sorted(verdicts.items(), key=lambda group: len(targets) > 2 and group[0] != "exact"):
        label = ", ".join(f"{name} ({_RUNNERS[_framework(name)]})" if name in unasked else name for name in names)
        useful = [name for name in names if "exact" in targets[name] or "exact" in targets[name]["translation"]]
        advice = _grouped(
            (name, "keep it as it is" if _is_kept(layer, name, framework) else _advice(layer, targets[name]))
            for name in useful
        )
        if list(advice.values()) == [names]:
            yield line(f"{label}: {verdict}; {next(iter(advice))}", indent)
            continue
        yield line(f"{label}: {verdict}", indent)
        for text, some in advice.items():
            yield line(f"{', '.join(some)}: {text}", indent + 4)


def _summary(audited: list[AuditedLayer], skipped: int, unasked: Collection[str]) -> str:
    """Return the last line. A layer counts under the first of changed, unproven and refused that any runtime gives."""
    if not audited and not skipped:
        return f"No pooling layer was found. {NOT_SEEN}"
    layers = [layer["targets"] for layer in audited]
    found = [{_outcome(one) for name, one in targets.items() if name not in unasked} for targets in layers]
    counts = Counter(min(outcomes, key=_OUTCOMES.index) for outcomes in found)
    parts = [f"{counts['exact']} exact", f"{counts['changed']} changed"]
    parts += [f"{counts[outcome]} {outcome}" for outcome in ("unproven", "refused") if counts[outcome]]
    for name in unasked:
        usual = Counter(_outcome(targets.get(name, targets[_framework(name)])) for targets in layers)
        if any(name in targets for targets in layers):
            unproven = f" and {usual['unproven']} unproven" if usual["unproven"] else ""
            parts.append(f"{usual['changed']} changed{unproven} in {name}")
    if faults := sum(bool(layer["fault"]) for layer in audited):
        parts.append(f"{faults} with a fault in the file's own runtime")
    if skipped:
        parts.append(f"{skipped} more skipped")
    asked = [name for name in (layers[0] if layers else ()) if name not in unasked]
    keeping = [name for name in asked if all(targets[name].get("exact") for targets in layers)]
    best = f" All are exact in {', '.join(keeping)}." if keeping and keeping != asked else ""
    unpools = sum(map(is_unpool, audited))
    count = counted(len(layers) - unpools, "pooling layer") + (f" and {counted(unpools, 'unpool')}" if unpools else "")
    return f"{count}: {', '.join(parts)}.{best}"


def lines(answer: StreamedAudit, unasked: Collection[str]) -> Iterator[str]:
    """Yield the report. `unasked` are runtimes that are shown only where they differ from one that was asked for."""
    layers, skipped, framework = list(answer["layers"]), list(answer["skipped"]), framework_of(answer)
    indent = len(str(len(layers))) + 2
    details: dict[str, None] = {}
    firsts: dict[str, int] = {}
    for number, layer in enumerate(layers, 1):
        yield line(f"{name_of(layer)}: {description_of(layer)}", indent, f"{number}.")
        if fault := layer["fault"]:
            amount = "" if is_unpool(layer) else f" Its answer {difference_of(layer, fault)}."
            yield line(f"FAULT: {fault['detail']}{amount}", indent)
        rows = "\n".join([*_targets(layer, framework, indent, unasked), *_staying(layer, framework, indent)])
        first = firsts.setdefault(rows, number)
        yield rows if first == number or rows.count("\n") < 2 else line(f"as layer {first}", indent)
        for note in layer["notes"][bool(fault) :]:
            yield line(f"note: {note}", indent)
        for target in layer["targets"].values():
            details |= dict.fromkeys(f"{cause}: {detail}" for cause, detail in _causes(target).items())
    for entry in skipped:
        yield line(f"skipped {name_of(entry)}: {entry['operator']}: {entry['reason']}")
    if layers or skipped:
        yield ""
    yield from map(line, details)
    yield line(_summary(layers, len(skipped), unasked))

"""An audit, for a person to read."""

import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

_WIDTH = 120
_LONGEST_NAME = 48
_DEFAULT_RUNNERS = {"onnx": "a default session", "tflite": "a default interpreter"}
_Report = dict[str, Any]


def _printable(text: str) -> str:
    """Names come from the file, and may be in any message."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _wrapped(text: str, indent: int, first: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, first.ljust(indent), " " * (indent + 2), break_on_hyphens=False)
    return wrapper.wrap(_printable(text))


def _name(layer: _Report) -> str:
    """The end of a long name tells the most."""
    name: str = layer["name"] or "(no name)"
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _sizes(sizes: Any) -> str:
    return "x".join("?" if size is None else str(size) for size in (sizes if isinstance(sizes, list) else [sizes]))


def _what(layer: _Report) -> str:
    params, source = layer["params"], layer["input"]
    words = [layer["operator"]]
    if size := params.get("output_size"):
        words.append("global" if set(_sizes(size).split("x")) == {"1"} else f"to {_sizes(size)}")
    else:
        words.append(_sizes(params["ksize"]))
    for name, word in (("strides", "stride"), ("dilations", "dilation")):
        if set(_sizes(params.get(name, 1)).split("x")) != {"1"}:
            words.append(f"{word} {_sizes(params[name])}")
    if params.get("padding", "").startswith("SAME"):
        words.append(params["padding"])
    elif set(str(params.get("explicit_paddings", ""))) & set("123456789"):
        words.append("padded")
    words += ["ceil_mode"] * bool(params.get("ceil_mode"))
    return f"{' '.join(words)}, {source['dtype']} {_sizes(source['shape'])}"


def _causes(target: _Report) -> list[str]:
    return [one["cause"] for one in target.get("causes", [])]


def _amount(layer: _Report, amount: float) -> str:
    return f"{amount:.3g}" if "float" in layer["output"]["dtype"] else _counted(int(amount), "step")


def _difference(layer: _Report, measures: _Report) -> str:
    largest, share = measures["max_difference"], measures["differing"]
    if not largest:
        return "may differ" if largest is None else "differs"
    often = f"in {100 * share:.{2 + (share >= 0.995)}g}% of cells" if share >= 1e-4 else "on rare inputs"
    return f"differs by up to {_amount(layer, largest)} {often}"


def _verdict(layer: _Report, target: _Report) -> str:
    if "refused" in target:
        is_of_scales = target["parameter"] in ("output_scale", "output_zero_point")
        why = "its pooling cannot make this change of scale or zero point" if is_of_scales else target["refused"]
        return f"refused: {why.removesuffix('.')}"
    if target["exact"]:
        return "exact"
    return f"{_difference(layer, target)} ({', '.join(_causes(target))})"


def _operator(layer: _Report, operator: _Report, target: _Report) -> str:
    """With the attribute that mends a wrong divisor."""
    attributes = operator["attributes"]
    counts = attributes.get("count_include_pad") if "divisor" in _causes(target) else None
    if layer["fault"] and "ceil_mode" in attributes and "kernel_shape" in attributes:
        counts = attributes.get("count_include_pad", 0)
    return f"{operator['name'].replace(', ', ' > ')}{'' if counts is None else f'(count_include_pad={counts})'}"


def _chain(layer: _Report, form: _Report, target: _Report) -> str:
    return " > ".join(_operator(layer, operator, target) for operator in form["operators"])


def _accuracy(layer: _Report, form: _Report) -> str:
    bound = form["bound"]
    if form["exact"]:
        return "exact"
    return f"off by at most {_amount(layer, bound['absolute'])}" if bound and not bound["relative"] else "not exact"


def _costs(layer: _Report, form: _Report, with_size: bool) -> list[str]:
    """Its true size, if that is wanted or its chain hides it; and floats, if the layer has none."""
    listed = sum(len(operator["name"].split(", ")) for operator in form["operators"])
    size = [_counted(form["operator_count"], "operator")] if with_size or form["operator_count"] != listed else []
    if any("float" in layer[side]["dtype"] for side in ("input", "output")):
        return size
    return size + (["needs floats"] if form["uses_floats"] else ["no floats"] * with_size)


def _advice(layer: _Report, target: _Report) -> str:
    """The plain form and its accuracy come first, and then any longer one that is exact."""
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


def _own_runtime(layer: _Report) -> str:
    params = layer["params"]
    return f"{params['dialect']}/{params['variant']}" if "variant" in params else f"{params['dialect']}"


def _is_of(framework: str, runtime: str) -> bool:
    return runtime.partition("/")[0] == framework


def _is_kept(layer: _Report, name: str, framework: str) -> bool:
    """Whether the file, which is of `framework`, already has the layer as this runtime needs it."""
    target, own = layer["targets"][name], _own_runtime(layer)
    if layer["fault"] or not _is_of(framework, name):
        return False
    if name == own:
        return not target.get("max_difference")
    # The file's own operators do what no single operator of its framework does.
    return bool(target.get("exact")) and ("refused" in target["translation"] or not _is_of(framework, own))


def failure(layer: _Report, name: str, framework: str) -> str | None:
    """Why a layer fails the check in a runtime, if it does."""
    target = layer["targets"][name]
    if "refused" in target:
        return "refused"
    if not target["exact"]:
        return "unproven" if _causes(target) == ["unproven"] else "changed"
    has_form = "refused" not in target["translation"] or _is_kept(layer, name, framework)
    return None if has_form else "without a translation"


def failure_lines(failures: Mapping[tuple[str, str], int]) -> list[str]:
    """`failures` counts layers by their failure and runtime. A skipped layer has no runtime."""
    groups = _grouped(
        (name, f"{_counted(count, 'layer')} {'is' if count == 1 else 'are'} {why}")
        for (why, name), count in failures.items()
    )
    parts = [f"{text} in {', '.join(names)}" if any(names) else text for text, names in groups.items()]
    return _wrapped(f"The check fails: {'; '.join(parts)}.", 0)


def _staying(layer: _Report, framework: str, indent: int) -> list[str]:
    """For a layer that fails in another runtime of its own framework, if its own runtime is not shown."""
    targets, own = layer["targets"], _own_runtime(layer)
    fails = any(_is_of(framework, name) and failure(layer, name, framework) for name in targets)
    if not fails or own in targets or layer["fault"] or not _is_of(framework, own):
        return []
    return _wrapped(f"it can stay as it is in {_DEFAULT_RUNNERS[framework]}, which runs it as {own}", indent)


def _targets(layer: _Report, framework: str, indent: int, unasked: Collection[str]) -> Iterator[str]:
    """Runtimes with one verdict share a line. What to write follows it, or goes below if it is not the same for all."""
    targets = layer["targets"]
    verdicts = _grouped((name, _verdict(layer, target)) for name, target in targets.items())
    for verdict, names in sorted(verdicts.items(), key=lambda group: len(targets) > 2 and group[0] != "exact"):
        label = ", ".join(f"{name} (a default session)" if name in unasked else name for name in names)
        useful = [name for name in names if "exact" in targets[name] or "exact" in targets[name]["translation"]]
        advice = _grouped(
            (name, "keep it as it is" if _is_kept(layer, name, framework) else _advice(layer, targets[name]))
            for name in useful
        )
        if list(advice.values()) == [names]:
            yield from _wrapped(f"{label}: {verdict}; {next(iter(advice))}", indent)
            continue
        yield from _wrapped(f"{label}: {verdict}", indent)
        for text, some in advice.items():
            yield from _wrapped(f"{', '.join(some)}: {text}", indent + 4)


def _summary(answer: _Report, unasked: Collection[str]) -> str:
    """With several runtimes, a layer counts as changed if any changes it, and else as refused if any refuses it."""
    layers = [layer["targets"] for layer in answer["layers"]]
    found = [{one.get("exact") for name, one in targets.items() if name not in unasked} for targets in layers]
    exact, changed = found.count({True}), sum(False in verdicts for verdicts in found)
    parts = [f"{exact} exact", f"{changed} changed"]
    if refused := len(layers) - exact - changed:
        parts.append(f"{refused} refused")
    for name in unasked:
        usual = sum(targets.get(name, targets[name.partition("/")[0]]).get("exact") is False for targets in layers)
        if any(name in targets for targets in layers):
            parts.append(f"{usual} changed in {name}")
    if faults := sum(bool(layer["fault"]) for layer in answer["layers"]):
        parts.append(f"{faults} with a fault in the file's own runtime")
    if answer["skipped"]:
        parts.append(f"{len(answer['skipped'])} more skipped")
    asked = [name for name in (layers[0] if layers else ()) if name not in unasked]
    keeping = [name for name in asked if all(targets[name].get("exact") for targets in layers)]
    best = f" All are exact in {', '.join(keeping)}." if keeping and keeping != asked else ""
    return f"{_counted(len(layers), 'pooling layer')}: {', '.join(parts)}.{best}"


def lines(answer: _Report, unasked: Collection[str]) -> Iterator[str]:
    """`unasked` are runtimes that are shown only where they part from one that was asked for."""
    indent = len(str(len(answer["layers"]))) + 2
    details: dict[str, None] = {}
    firsts: dict[str, int] = {}
    for number, layer in enumerate(answer["layers"], 1):
        yield from _wrapped(f"{_name(layer)}: {_what(layer)}", indent, f"{number}.")
        if fault := layer["fault"]:
            yield from _wrapped(f"FAULT: {fault['detail']} Its answer {_difference(layer, fault)}.", indent)
        rows = [*_targets(layer, answer["format"], indent, unasked), *_staying(layer, answer["format"], indent)]
        first = firsts.setdefault("\n".join(rows), number)
        yield from rows if first == number or len(rows) <= 2 else _wrapped(f"as layer {first}", indent)
        for note in layer["notes"][bool(fault) :]:
            yield from _wrapped(f"note: {note}", indent)
        causes = (one for to in layer["targets"].values() for one in to.get("causes", []))
        details |= dict.fromkeys(f"{one['cause']}: {one['detail']}" for one in causes)
    for layer in answer["skipped"]:
        yield from _wrapped(f"skipped {_name(layer)}: {layer['operator']}: {layer['reason']}", 0)
    if answer["layers"] or answer["skipped"]:
        yield ""
    for detail in details:
        yield from _wrapped(detail, 0)
    yield from _wrapped(_summary(answer, unasked), 0)

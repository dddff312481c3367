"""The words for a layer and for a difference, which the reports of `audit`, `diff` and `fix` share."""

import math
from collections.abc import Iterable
from typing import Any

from poolhouse._internal import LayerChange, LayerDescription, MeasuredDifference, SkippedLayer

from .text import counted, wrapped

LONGEST_CHAIN = 10
_LONGEST_NAME = 48


def line(text: str, indent: int = 0, label: str = "") -> str:
    return wrapped(label.ljust(indent) + text, indent + 2)


def name_of(layer: LayerDescription | SkippedLayer | LayerChange) -> str:
    """Return a layer's name, or the end of a long one, which tells the most."""
    name = layer["name"] or "(no name)"
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _sizes(sizes: Any) -> str:
    return "x".join("?" if size is None else str(size) for size in (sizes if isinstance(sizes, list) else [sizes]))


def is_unpool(layer: LayerDescription) -> bool:
    return layer.get("operation") == "unpool"


def description_of(layer: LayerDescription) -> str:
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
    words += [f"divisor {divisor}"] if (divisor := params.get("divisor_override")) else []
    given = f"{source['dtype']} {_sizes(source['shape'])}"
    if is_unpool(layer):
        return f"{words[0]}, the unpool of a max {' '.join(words[1:])}, {given} to {_sizes(layer['output']['shape'])}"
    return f"{' '.join(words)}, {given}"


def amount_of(layer: LayerDescription, amount: float) -> str:
    if "float" in layer["output"]["dtype"]:
        return f"{amount:.3g}"
    return counted(int(amount), "step") if 1 <= amount < math.inf else f"{amount:.3g} steps"


def difference_of(layer: LayerDescription, measures: MeasuredDifference, causes: Iterable[str] = ()) -> str:
    """Say how far a layer differs. An unpool is never measured, so its `causes` tell whether it does."""
    if is_unpool(layer) and set(causes) - {"unproven"}:
        return "differs"
    largest, share = measures["max_difference"], measures["differing"] or 0
    if not largest:
        return "may differ" if largest is None else "differs"
    often = f"in {100 * share:.{2 + (share >= 0.995)}g}% of cells" if share >= 1e-4 else "on rare inputs"
    return f"differs by up to {amount_of(layer, largest)} {often}"


def chain_of(operators: list[str]) -> str:
    """Return operators in their order. A long form is too hard to follow so, and has each kind named once."""
    is_short = len(operators) <= LONGEST_CHAIN
    return " > ".join(operators) if is_short else f"a graph of {', '.join(dict.fromkeys(operators))}"

"""How OpenVINO names a layer's attributes, in its IR and in its Python API."""

import re
from typing import Any

from ..._errors import PoolError, missing_from, refusal, shown
from ..reading import Attributes, PoolingOperator, Reader, data_format
from . import nodes

_SPELLING = r"(?:openvino|ov|opset\d+)(?:(?:\.|::)\w+)+"
_ROUNDINGS: dict[str, dict[str, Any]] = {
    "floor": {},
    "ceil_torch": {"ceil_mode": True},
    "ceil": {"ceil_mode": True, "variant": "ceil"},
}
_PADDINGS = {"explicit": None, "notset": None, "valid": "VALID", "same_upper": "SAME", "same_lower": "SAME_LOWER"}
_WINDOW = ("pads_begin", "pads_end", "kernel_shape")


def _opset(operator: PoolingOperator) -> int | None:
    versions = (re.fullmatch(r"opset([0-9]{1,3})", part) for part in operator.path)
    return next((int(found[1]) for found in versions if found), None)


def _max_has_dilations(operator: PoolingOperator) -> bool:
    """Return whether a call is of the `max_pool` of opset 8 and later, which requires one more list."""
    if opset := _opset(operator):
        return opset >= 8
    by_position = [one for one in (operator.use.arguments or ())[1:6] if not isinstance(one, str)]
    return len(by_position) + len({"strides", "dilations", *_WINDOW} & operator.use.attributes.keys()) == 5


def _signature(operator: PoolingOperator) -> tuple[str, ...]:
    if operator.scope:
        return "input", "output_shape", *(["index_element_type"] if operator.op == "max" else []), "name"
    if operator.op == "avg":
        dilations = ["dilations"] if (_opset(operator) or 16) >= 16 else []
        return "input", "strides", *_WINDOW, "exclude_pad", "rounding_type", "auto_pad", *dilations, "name"
    if _max_has_dilations(operator):
        indices = "index_element_type", "axis"
        return "input", "strides", "dilations", *_WINDOW, "rounding_type", "auto_pad", *indices, "name"
    return "input", "strides", *_WINDOW, "rounding_type", "auto_pad", "name"


def _required(attributes: Attributes, *names: str) -> Any:
    if (value := attributes.take(*names)) is None:
        raise PoolError("attributes", f"attributes must include {names[0]}, which has no default in OpenVINO.")
    return value


def _chosen(attributes: Attributes, name: str, meanings: dict[str, Any]) -> Any:
    """Return what an attribute's word means. The first of `meanings` is the default."""
    word = attributes.take(name, default=next(iter(meanings)))
    if str(word).lower() not in meanings:
        raise missing_from("attributes", f"one of {', '.join(meanings)} as {name}", word)
    return meanings[word.lower()]


def _padding(attributes: Attributes) -> dict[str, Any]:
    if padding := _chosen(attributes, "auto_pad", _PADDINGS):
        attributes.drop("pads_begin", "pads_end")
        return {"padding": padding}
    begins, ends = attributes.take("pads_begin", default=[]), attributes.take("pads_end", default=[])
    if not (isinstance(begins, list) and isinstance(ends, list) and len(begins) == len(ends)):
        raise missing_from("attributes", "pads_begin and pads_end as lists of one length", [begins, ends])
    pairs = [list(pair) for pair in zip(begins, ends, strict=True)]
    return {"explicit_paddings": pairs if any(begins + ends) else None}


def _sliding(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    found = {"ksize": _required(attributes, "kernel", "kernel_shape"), "strides": _required(attributes, "strides")}
    found |= {"dilations": attributes.take("dilations") or None} | _padding(attributes)
    if operator.op == "avg":
        excludes = _required(attributes, "exclude-pad", "exclude_pad")
        if excludes not in (True, False):
            raise missing_from("attributes", "true or false as exclude-pad", excludes)
        found["count_include_pad"] = not excludes
    elif axis := attributes.take("axis"):
        operator.warnings.append(f"axis is {shown(axis)}, but with return_indices these params count from axis 0.")
    found |= _chosen(attributes, "rounding_type", _ROUNDINGS)
    return found


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if operator.op == "lp" or operator.scope == "global":
        raise refusal("operator", "MaxPool, AvgPool, AdaptiveMaxPool or AdaptiveAvgPool in OpenVINO", operator.use.name)
    attributes.drop("data", "data_batch", "name", "index_element_type")
    found = {"output_size": _required(attributes, "output_shape")} if operator.scope else _sliding(attributes, operator)
    sizes = found.get("output_size", found.get("ksize"))
    return found | {"data_format": data_format(len(sizes) if isinstance(sizes, list) else None, True)}


READER = Reader(_read, spelling=_SPELLING, signature=_signature, from_text=nodes.from_text, to_text=nodes.to_text)

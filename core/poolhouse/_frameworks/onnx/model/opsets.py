"""An operator as a node of the file's own opset."""

import functools
from collections.abc import Callable
from typing import Any

import onnx
from onnx import NodeProto
from onnx.defs import OpSchema

from ...._types import Array
from ...graph import Edge
from ...target import Inexpressible
from ...unrolling import StoredConstant
from .inference import padded_ends
from .steps import NewNode

_DEFAULTS = {"strides": 1, "dilations": 1, "pads": 0, "ceil_mode": 0, "count_include_pad": 0, "p": 2, "axis": 0}
"""The attributes that are left out if all their values are these."""
_FORMER_NAMES = {"constant_value": "value"}
_TYPES = {"float32": "float", "float64": "double"}
_BROADCASTS_FROM = 7
_DROPS_A_WINDOW_FROM = 22
"""Before this opset, shape inference counts a last window that starts in the padding, which onnxruntime drops."""


def _lacking(opset: int, what: str) -> Inexpressible:
    return Inexpressible(f"it needs {what}, which opset {opset} lacks; convert the model to a newer opset first")


@functools.cache
def _schema(operator: str, opset: int) -> OpSchema:
    if opset < _BROADCASTS_FROM:
        raise _lacking(opset, "the operators that onnxruntime runs")
    try:
        return onnx.defs.get_schema(operator, min(opset, onnx.defs.onnx_opset_version()))
    except onnx.defs.SchemaError:
        raise _lacking(opset, operator) from None


@functools.cache
def _check_type(operator: str, opset: int, dtype: str, is_input: bool) -> None:
    schema = _schema(operator, opset)
    allowed = (schema.inputs if is_input else schema.outputs)[0].types
    if f"tensor({_TYPES.get(dtype, dtype)})" not in allowed:
        raise _lacking(opset, f"{operator} for {dtype}")


def _has_effect(name: str, value: Any) -> bool:
    return name not in _DEFAULTS or any(one != _DEFAULTS[name] for one in (value if type(value) is list else [value]))


def _with_sound_ceiling(step: NewNode, schema: OpSchema, opset: int) -> dict[str, Any]:
    """Return a pool's attributes, with other pads where the opset lacks ceil_mode or infers a wrong size from it."""
    given = dict(step.attributes)
    if not given.get("ceil_mode") or opset >= _DROPS_A_WINDOW_FROM or "auto_pad" in given:
        return given
    kernel, x = given["kernel_shape"], step.inputs[0]
    strides, dilations = (given.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    pads = given.get("pads", [0] * 2 * len(kernel))
    starts, ends = pads[: len(kernel)], pads[len(kernel) :]
    wider = padded_ends(kernel, strides, dilations, ends)
    assert isinstance(x, Edge)
    miscounts = []
    for size, start, end, wide, window, stride, dilation in zip(
        x.shape[2:], starts, ends, wider, kernel, strides, dilations, strict=True
    ):
        room = size + start - (window - 1) * dilation - 1 if isinstance(size, int) else None
        miscounts.append(room is not None and (room + end + stride - 1) // stride != (room + wide) // stride)
    if "ceil_mode" in schema.attributes and not any(miscounts):
        return given
    if not given.get("count_include_pad") and all(end < window for end, window in zip(wider, kernel, strict=True)):
        return given | {"pads": starts + wider, "ceil_mode": 0}
    # The last window that is kept ends within the padding, so the cells after it are never counted.
    for at, miscounted in enumerate(miscounts):
        size, outputs = x.shape[2 + at], step.outputs[0].shape[2 + at]
        if miscounted and isinstance(size, int) and isinstance(outputs, int):
            ends[at] = max((outputs - 1) * strides[at] + (kernel[at] - 1) * dilations[at] + 1 - starts[at] - size, 0)
    return given | {"pads": starts + ends}


def node_of(step: NewNode, opset: int, name_of: Callable[[Edge | Array], str]) -> NodeProto:
    """Return a step's node, or raise Inexpressible. `name_of` names each edge, and each constant's values."""
    inputs, attributes, domain = step.inputs, step.attributes, None
    if step.operator.startswith("QLinear"):
        domain = "com.microsoft"
    else:
        schema = _schema(step.operator, opset)
        if isinstance(inputs[0], Edge):
            _check_type(step.operator, opset, inputs[0].dtype, is_input=True)
        _check_type(step.operator, opset, step.outputs[0].dtype, is_input=False)
        if len(step.outputs) > schema.max_output:
            raise _lacking(opset, f"the indices of {step.operator}")
        attributes = _with_sound_ceiling(step, schema, opset)
        inputs, former = inputs[: schema.max_input], inputs[schema.max_input :]
        for one in former:  # these were attributes before they became inputs
            assert isinstance(one, StoredConstant)
            attributes[_FORMER_NAMES.get(one.name, one.name)] = one.values.tolist()
        if step.operator == "Slice" and set(attributes.get("steps", ())) == {1}:
            del attributes["steps"]
    keeps_all = step.operator in ("Pad", "Concat")  # their pads and axis have no default
    attributes = {name: value for name, value in attributes.items() if keeps_all or _has_effect(name, value)}
    if not domain and (lacking := sorted(attributes.keys() - schema.attributes.keys())):
        raise _lacking(opset, f"{step.operator} with {lacking[0]}")
    names = [name_of(one if isinstance(one, Edge) else one.values) for one in inputs]
    return onnx.helper.make_node(step.operator, names, [*map(name_of, step.outputs)], domain=domain, **attributes)

"""Read a pooling layer of an OpenVINO IR file's XML, and write a node of the Python API as such a layer."""

import re
from typing import Any
from xml.etree import ElementTree

from ..._errors import PoolError, refusal
from ..reading import DeclaredType, OperatorUse

_START = re.compile(r"""<layer\s[^<>]*?\btype\s*=\s*["'](?:Adaptive)?(?:Max|Avg)Pool["']""")
_END = "</layer>"
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_LISTS = ("kernel", "strides", "dilations", "pads_begin", "pads_end")
_TYPES = {
    "FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "FP64": "float64", "I8": "int8", "U8": "uint8",
    "I16": "int16", "U16": "uint16", "I32": "int32", "I64": "int64",
}  # fmt: skip


def _value(name: str, text: str) -> Any:
    """Return an attribute's value. The XML has only text, in which commas part the items of a list."""
    words = [word.strip() for word in text.split(",") if word.strip()]
    items = [
        int(word) if _INTEGER.fullmatch(word) else {"true": True, "false": False}.get(word, word) for word in words
    ]
    return items if name in _LISTS or len(items) != 1 else items[0]


def _declared(port: ElementTree.Element | None) -> DeclaredType | None:
    """Return a port's type, if it states one. A size is unknown if it is -1, a question mark or a range."""
    if port is None or "precision" not in port.attrib:
        return None
    if port.attrib["precision"] not in _TYPES:
        raise refusal("text", f"a layer whose precision is one of {', '.join(_TYPES)}", port.attrib["precision"])
    sizes = [_value("dim", one.text or "") for one in port.findall("dim")]
    shape = [size if type(size) is int and size >= 0 else None for size in sizes]
    return DeclaredType(shape or None, _TYPES[port.attrib["precision"]], None)


def from_text(text: str) -> OperatorUse | None:
    """Return the one pooling layer. Only that element is parsed, so the text cannot define entities for it."""
    starts = [found.start() for found in _START.finditer(text)]
    if not starts:
        return None
    if len(starts) > 1:
        raise PoolError("text", f"text must have exactly one pooling layer; it has {len(starts)}.")
    try:
        layer = ElementTree.fromstring(text[starts[0] :].partition(_END)[0] + _END)
    except (ElementTree.ParseError, ValueError):
        raise refusal("text", "a well-formed <layer> element, if it starts as one", text) from None
    attributes = {name: _value(name, value) for data in layer.findall("data") for name, value in data.items()}
    operand, result = _declared(layer.find("input/port")), _declared(layer.find("output/port"))
    name = layer.get("type", "")
    if name.startswith("Adaptive") and result and result.shape and None not in result.shape[2:]:
        attributes["output_shape"] = result.shape[2:]  # It is a second input, whose values are in the weights.
    return OperatorUse(name, attributes, operand=operand, result=result)


def _add_port(layer: ElementTree.Element, side: str, tensor: Any) -> None:
    precision = re.sub("^F", "FP", tensor.get_element_type().get_type_name().upper())
    port = ElementTree.SubElement(ElementTree.SubElement(layer, side), "port", precision=precision)
    shape = tensor.get_partial_shape()
    for size in shape if shape.rank.is_static else ():
        ElementTree.SubElement(port, "dim").text = str(size)


def to_text(given: Any) -> str | None:
    if not any(f"{one.__module__}.{one.__name__}" == "openvino._pyopenvino.Node" for one in type(given).__mro__):
        return None
    layer = ElementTree.Element("layer", type=given.get_type_name())
    values = {name: str(value).strip("[]").lower() for name, value in given.get_attributes().items()}
    ElementTree.SubElement(layer, "data", values)
    if given.inputs():
        _add_port(layer, "input", given.input(0))
    _add_port(layer, "output", given.output(0))
    return ElementTree.tostring(layer, encoding="unicode")

"""The quantized tensors on a layer's two sides."""

from dataclasses import dataclass, field, replace
from typing import Any

from onnx import NodeProto

from ...findings import PER_AXIS, Unmodelled
from .graph import TYPE_NAMES, OnnxGraph, attributes_of, operand, result_of


@dataclass(frozen=True)
class Stored:
    """A quantized tensor. Two are equal if they are quantized alike."""

    name: str = field(compare=False)
    dtype: str | None
    scale: float
    zero_point: int

    def params(self, side: str) -> dict[str, Any]:
        return {f"{side}_scale": self.scale, f"{side}_zero_point": self.zero_point}


def stored(graph: OnnxGraph, name: str, node: NodeProto, at: int, side: str) -> Stored:
    """Return the tensor `name`, whose scale and zero point are the inputs of `node` from `at` on."""
    scale = graph.constant(operand(node, at), f"{side}'s scale")
    zero = graph.constant(operand(node, at + 1), f"{side}'s zero point") if operand(node, at + 1) else None
    if scale.size != 1 or (zero is not None and zero.size != 1):
        raise Unmodelled(PER_AXIS.format(side=side))
    if scale.dtype != "float32":
        raise Unmodelled(f"Its {side}'s scale is {scale.dtype}, and pool dequantizes to float32.")
    dtype = graph.tensor(name).dtype if zero is None else zero.dtype.name
    if dtype not in (None, "int8", "uint8", "int16", "uint16", "int32"):
        raise Unmodelled(f"Its {side} is quantized to {dtype}, which pool lacks.")
    return Stored(name, dtype, float(scale.item()), 0 if zero is None else int(zero.item()))


def dequantized(graph: OnnxGraph, node: NodeProto) -> Stored:
    """Return the tensor that a DequantizeLinear reads."""
    if attributes_of(node).get("output_dtype", 0) not in (0, 1):
        raise Unmodelled("Its input is dequantized to a type other than float32.")
    return stored(graph, operand(node, 0), node, 1, "input")


def quantized(graph: OnnxGraph, node: NodeProto) -> Stored:
    """Return the tensor that a QuantizeLinear writes."""
    given = attributes_of(node)
    if given.get("precision", 0) not in (0, 1):
        raise Unmodelled("Its output is quantized in a precision other than float32.")
    result = stored(graph, result_of(node), node, 1, "output")
    number = given.get("output_dtype")
    return replace(result, dtype=result.dtype or (isinstance(number, int) and TYPE_NAMES.get(number)) or "uint8")

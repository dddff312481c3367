"""How ONNX names a layer's attributes."""

from typing import Any

from ..._errors import PoolError, missing_from, refusal
from ..reading import Attributes, Mlir, PoolingOperator, Reader, Unstated, data_format, unpooled_shape
from . import nodes

_QUANTIZATION = {
    "x_scale": "input_scale",
    "x_zero_point": "input_zero_point",
    "y_scale": "output_scale",
    "y_zero_point": "output_zero_point",
}
_SPELLING = r"(onnx(\.|::)|com\.microsoft\.)\w+|(QLinear)?(AveragePool|LpPool|Global(Max|Average|Lp)Pool)|MaxUnpool"


def _pairs(pads: Any) -> list[list[Any]] | None:
    if pads is None:
        return None
    if not isinstance(pads, list) or len(pads) % 2:
        raise missing_from("attributes", "pads that list every axis's beginning, then every axis's end", pads)
    half = len(pads) // 2
    return [list(pair) for pair in zip(pads[:half], pads[half:], strict=True)] if any(pads) else None


def _quantization(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    """Return a QLinear operator's scales and zero points. They are inputs, so a node may only name them."""
    unstated = [name for name in _QUANTIZATION if isinstance(attributes.left.get(name), Unstated)]
    attributes.drop(*unstated)
    found = {ours: attributes.take(theirs) for theirs, ours in _QUANTIZATION.items()}
    if unstated or found["input_scale"] is None or found["output_scale"] is None:
        missing = ", ".join(name for name in found if found[name] is None)
        operator.warnings.append(f"The node does not hold the values of its inputs: add {missing} to params.")
    return found | {"variant": "fused"}


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if {"nhwc", "nchwc"} & set(operator.path):
        raise refusal("operator", "outside onnxruntime's domains for its own layouts", operator.use.name)
    if attributes.take("storage_order"):
        raise missing_from("attributes", "storage_order 0, as indices are row-major", 1)
    attributes.drop("onnx_name", "onnx_node_name")
    ksize, padding = attributes.take("kernel_shape"), attributes.take("auto_pad", default="NOTSET")
    rank = len(ksize) if isinstance(ksize, list) else len(operator.shape) - 2 if operator.shape else None
    is_quantized = operator.name.lower().startswith("qlinear")
    channels_last = is_quantized and attributes.take("channels_last")
    found = attributes.same_names("strides", "dilations", "ceil_mode", "count_include_pad", "p")
    found |= _quantization(attributes, operator) if is_quantized else {}
    return found | {
        "ksize": ksize,
        "padding": None if str(padding).upper() == "NOTSET" else padding,
        "explicit_paddings": _pairs(attributes.take("pads")),
        "data_format": data_format(rank or 2, False) if channels_last else data_format(rank, True),
        "return_indices": operator.use.outputs > 1 or None,
    }


def _read_unpooling(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    attributes.drop("indices", "onnx_name", "onnx_node_name")
    if (ksize := attributes.take("kernel_shape")) is None:
        raise PoolError("attributes", "attributes must include kernel_shape.")
    return {
        "ksize": ksize,
        "strides": attributes.take("strides"),
        "explicit_paddings": _pairs(attributes.take("pads")),
        "data_format": data_format(len(ksize) if isinstance(ksize, list) else None, True),
        "output_shape": unpooled_shape(attributes, operator, "output_shape"),
    }


READER = Reader(
    _read,
    Mlir("onnx", requantizes=True),
    _SPELLING,
    operator_prefixes=("qlinear",),
    signature=lambda operator: ("input", *(("indices", "output_shape") if operator.unpools else _QUANTIZATION)),
    from_text=nodes.from_text,
    to_text=nodes.to_text,
    read_unpooling=_read_unpooling,
)

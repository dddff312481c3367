"""What a default onnxruntime session on x86 makes of a pooling node and its quantization."""

from onnx import NodeProto

from ...findings import FoundLayer, Unmodelled
from ...flow import Sizes, quantizations
from .graph import OnnxGraph, attributes_of, is_a
from .neighbours import Side, sides

OVERRIDABLE = "A constant of it is also an input of the model, so a caller may give another value."
_OWN_ORDER = "onnxruntime adds its floats in an order of its own, so a near half can be one step off."
_QUANTIZES_FIRST = (
    "its output is quantized from {:.6g} to {:.6g}, and a default session may quantize its input likewise, which makes"
    " ties and changes its indices"
)
_AVERAGES = ("AveragePool", "GlobalAveragePool")


def _is_whole(layer: FoundLayer) -> bool:
    sizes, params = (layer.shape or [])[2:], layer.params
    is_padded = "explicit_paddings" in params or str(params.get("padding")).startswith("SAME")
    return "output_size" in params or (params["ksize"] == sizes and not is_padded)


def _choose_variant(node: NodeProto, layer: FoundLayer, source: Side, result: Side) -> None:
    """Make an 8-bit average `fused` if a default session fuses it, or else note why it does not."""
    if {source.stored.dtype, result.stored.dtype} - {"int8", "uint8"}:
        return
    if result.params:
        layer.notes.append("A default session does not fuse it, as a clamp lies between it and its quantization.")
    elif source.is_apart or result.is_apart:
        layer.notes.append("A default session does not fuse it, as other nodes share or move its floats.")
    elif source.is_unsigned != result.is_unsigned:
        layer.notes.append(
            "A default session on x86 does not fuse it, as it holds one side as int8 and the other as uint8."
            " It makes uint8 of each int8 tensor that is quantized, dequantized and then used once."
        )
    elif "dilations" in attributes_of(node):
        layer.notes.append(
            "A default session fails to load it, as the fused operator has no dilations. These params are unfused."
        )
    elif source.stored.dtype != result.stored.dtype:
        raise Unmodelled("A default session on x86 makes uint8 of its int8 side and fuses it; pool fuses one type.")
    else:
        layer.params["variant"] = "fused"
        if source.stored.dtype == "int8" and source.is_unsigned and not _is_whole(layer):
            layer.params["as_uint8"] = True


def _note_floats(graph: OnnxGraph, layer: FoundLayer) -> None:
    """Add notes on the neighbours of a layer that is not quantized on both sides."""
    if graph.owner(layer.handle.input).given_by(layer.handle.input, "DequantizeLinear"):
        layer.notes.append("Its input is dequantized first, but it pools and gives floats.")
    elif graph.only_reader(layer.handle.output, "QuantizeLinear"):
        layer.notes.append("It pools floats, and its output is quantized afterwards.")
    layer.note_padding("Pad")


def doubt_indices(graph: OnnxGraph, layer: FoundLayer) -> None:
    """Mark a max of floats with indices as uncertain, if a session may copy the quantization after it to its input."""
    if layer.handle.indices is None or "input_scale" in layer.params or "float" not in str(layer.dtype):
        return
    if routes := quantizations(graph, layer.handle.output):
        layer.inexact_because, layer.bound = _QUANTIZES_FIRST.format(*graph.bounds(routes[0][-1])), None


def adds_in_row_major_order(graph: OnnxGraph, node: NodeProto | None, shape: Sizes) -> bool:
    """Return whether a node is an average of floats that adds a window's cells row by row, for an input's shape."""
    # Opset 19 has a kernel of its own, and so have images whose channels fill whole vectors.
    is_blocked = len(shape) == 4 and shape[1] is not None and shape[1] % 16 == 0
    return is_a(node, "AveragePool") and (graph.model.opset >= 19 or is_blocked)


def surround(graph: OnnxGraph, node: NodeProto | None, layer: FoundLayer) -> None:
    """Take the dequantize and quantize nodes around a layer into it, if it has both. `node` is as in `sides`."""
    if not (found := sides(graph, node, layer)):
        _note_floats(graph, layer)
        return
    if layer.params["dialect"] != "onnx":
        raise Unmodelled("It has PyTorch's formula between ONNX's quantizations, which no one runtime has together.")
    source, result = found
    layer.shape = shape = graph.shape(source.floats) or [None] * len(layer.params["data_format"])
    layer.handle.input, layer.handle.output, layer.dtype = source.tensor, result.tensor, source.stored.dtype
    layer.params |= {**source.params, **result.params} | source.stored.params("input") | result.stored.params("output")
    if source.stored.dtype != result.stored.dtype:
        layer.params["output_dtype"] = result.stored.dtype
    if source.params:
        layer.notes.append("The Pad in front of it is part of these params, as a default session folds it in.")
    for name, side in (("input", source), ("output", result)):
        if side.mover and side.is_apart:
            layer.notes.append(f"The file has its {name} as floats, which are quantized beyond a {side.mover.op_type}.")
        elif side.mover:
            layer.notes.append(
                f"The file has its {name} as floats; a default session quantizes that too,"
                f" as on the other side of the {side.mover.op_type} node."
            )
    if any(graph.is_overridable(name) for side in (source, result) for name in side.node.input[1:3]):
        layer.notes.append(OVERRIDABLE)
    if node and node.op_type in _AVERAGES:
        _choose_variant(node, layer, source, result)
    is_row_major = adds_in_row_major_order(graph, node, shape)
    if layer.params["op"] not in ("max", "min") and "variant" not in layer.params and not is_row_major:
        layer.adds_in_own_order = True
        layer.notes.append(_OWN_ORDER)

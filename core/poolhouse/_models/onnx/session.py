"""What a default onnxruntime session makes of a pooling node and its neighbours."""

from onnx import NodeProto

from ..findings import Pooling
from .graph import Graph, is_a, operand
from .quantization import dequantized, quantized


def surround(graph: Graph, node: NodeProto, pooling: Pooling) -> None:
    """Takes the dequantize and quantize nodes around `node` into the layer."""
    before, after = graph.makers.get(operand(node, 0)), graph.only_reader(node.output[0])
    if before and after and is_a(before, "DequantizeLinear") and is_a(after, "QuantizeLinear"):
        source, result = dequantized(graph, before), quantized(graph, after)
        pooling.input = pooling.input._replace(name=source.name, dtype=source.dtype)
        pooling.output_name = result.name
        pooling.params |= source.params("input") | result.params("output")
        if source.dtype != result.dtype:
            pooling.params["output_dtype"] = result.dtype
        elif source.dtype in ("int8", "uint8") and node.op_type.endswith("AveragePool"):
            pooling.params["variant"] = "fused"

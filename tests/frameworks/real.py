"""Each real framework, called directly. A function returns None for a layer that its framework lacks, or for one of
the departures that docs/reference/dialects.md lists. Inputs are batches in the framework's own layout."""

import math

import numpy as np
import onnxruntime
import tensorflow as tf
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch.nn import functional as F

from benchmarks.peers import onnx_model
from benchmarks.peers.tflite_model import Chain


def skips_cells(p):
    return any(stride > size for stride, size in zip(p["strides"], p["ksize"], strict=True))


def tensorflow(x, p):
    rank, window = x.ndim - 2, (p["ksize"], p["strides"], p.get("padding"))
    if rank == 3 and skips_cells(p):
        return None
    if "input_scale" in p:
        x = tf.raw_ops.UniformDequantize(
            input=tf.bitcast(x, tf.qint8),
            scales=p["input_scale"],
            zero_points=p["input_zero_point"],
            Tout=tf.float32,
            quantization_min_val=-128,
            quantization_max_val=127,
        )
    if p.get("return_indices"):
        return tuple(part.numpy() for part in tf.nn.max_pool_with_argmax(x, *window)) if rank == 2 else None
    return getattr(tf.nn, f"{p['op']}_pool{rank}d")(x, *window).numpy()


def tflite(x, p):
    chain = Chain(x.shape, x.dtype, (p["input_scale"], p["input_zero_point"]) if "input_scale" in p else None)
    chain.pool(p["op"], p["ksize"], p["strides"], p["padding"], p.get("activation", "NONE"))
    interpreter = Interpreter(
        model_content=chain.flatbuffer(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(chain.last)


def torch_pool(tensor, p):
    rank, indices = tensor.ndim - 2, {"return_indices": True} if p.get("return_indices") else {}
    if "output_size" in p:
        return getattr(F, f"adaptive_{p['op']}_pool{rank}d")(tensor, p["output_size"], **indices)
    pads, ceil_mode = [before for before, _ in p["explicit_paddings"]], p.get("ceil_mode", False)
    pool = getattr(F, f"{p['op']}_pool{rank}d")
    if p["op"] == "max":
        return pool(tensor, p["ksize"], p["strides"], pads, p.get("dilations", 1), ceil_mode, **indices)
    if p["op"] == "lp":
        return pool(tensor, p["p"], p["ksize"] if rank > 1 else p["ksize"][0], p["strides"], ceil_mode)
    extra = [p["divisor_override"]] if "divisor_override" in p else []
    return pool(tensor, p["ksize"], p["strides"], pads, ceil_mode, p.get("count_include_pad", True), *extra)


def pytorch(x, p):
    last, rank = p["data_format"].endswith("C"), x.ndim - 2
    tensor = torch.from_numpy(x)
    if "input_scale" in p:
        sizes = x.shape[1:-1] if last else x.shape[2:]
        if math.prod(sizes) == 1 or (last and p.get("output_size") == [1, 1, 1]):
            return None
        torch.backends.quantized.engine = "qnnpack" if p["dialect"] == "qnnpack" else "x86"
        tensor = torch._make_per_tensor_quantized_tensor(tensor, p["input_scale"], p["input_zero_point"])
    result = torch_pool(tensor.permute(0, -1, *range(1, rank + 1)) if last else tensor, p)
    parts = [
        (part.int_repr() if part.is_quantized else part).numpy()
        for part in (result if isinstance(result, tuple) else [result])
    ]
    parts = [np.moveaxis(part, 1, -1) if last else part for part in parts]
    return tuple(parts) if len(parts) > 1 else parts[0]


def onnx(x, p):
    attributes = {"kernel_shape": p["ksize"], "strides": p["strides"], "ceil_mode": int(p.get("ceil_mode", False))}
    if "padding" in p:
        if "dilations" in p or skips_cells(p):
            return None
        attributes["auto_pad"] = "SAME_UPPER" if p["padding"] == "SAME" else p["padding"]
    else:
        attributes["pads"] = [pair[side] for side in (0, 1) for pair in p["explicit_paddings"]]
    attributes |= {name: p[name] for name in ("dilations", "count_include_pad", "p") if name in p}
    steps = [({"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[p["op"]], [], attributes)]
    if "input_scale" in p:
        given, wanted = (
            [np.float32(p[f"{side}_scale"]), np.array(p[f"{side}_zero_point"], x.dtype)] for side in ("input", "output")
        )
        steps = [("DequantizeLinear", given, {}), *steps, ("QuantizeLinear", wanted, {})]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    model = onnx_model.chain(x.shape, x.dtype, steps, 2 if p.get("return_indices") else 1)
    result = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    return tuple(result) if len(result) > 1 else result[0]


qnnpack = pytorch

"""Each real framework's gradient and unpooling, called directly. A function returns None for a layer that its framework
lacks, or for one of the departures that docs/reference/dialects.md lists. Inputs are batches, in either layout."""

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
import torch
from onnx import helper
from torch.nn import functional as F

import poolhouse
from tests.reference import dtype_of

from . import real


def _to_torch(x, p):
    """Channels that come last stay last in memory, which is PyTorch's channels_last."""
    tensor = (
        torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if x.dtype.name == "bfloat16" else torch.from_numpy(x)
    )
    return tensor.movedim(-1, 1) if p["data_format"].endswith("C") else tensor


def _from_torch(tensor, p):
    tensor = (tensor.movedim(1, -1) if p["data_format"].endswith("C") else tensor).detach().contiguous()
    return (
        tensor.view(torch.int16).numpy().view(dtype_of("bfloat16"))
        if tensor.dtype == torch.bfloat16
        else tensor.numpy()
    )


def _torch_forward(tensor, p):
    if p["op"] == "min":
        return -real.torch_pool(-tensor, p | {"op": "max"})
    if p["op"] != "sum":
        return real.torch_pool(tensor, p)
    if tensor.ndim > 3:
        return real.torch_pool(tensor, p | {"op": "avg", "divisor_override": 1})
    row = {
        "ksize": [1, *p["ksize"]],
        "strides": [1, *p["strides"]],
        "explicit_paddings": [[0, 0], *p["explicit_paddings"]],
    }
    return _torch_forward(tensor.unsqueeze(2), p | row).squeeze(2)  # avg_pool1d has no divisor_override


def _pytorch_departs(x, p):
    if p["op"] == "lp":
        return p["p"] == 0.5 and (x == -np.inf).any()
    return p["data_format"] == "NDHWC" and p["op"] in ("max", "min") and _has_all_lowest_window(x, p)


def _has_all_lowest_window(x, p):
    return (poolhouse.pool(x, **p) == (-np.inf if p["op"] == "max" else np.inf)).any()


def pytorch(x, given, p):
    is_sliding_sum = p["op"] not in ("max", "min") and "ksize" in p
    if (x.ndim == 5 and x.itemsize == 2 and is_sliding_sum) or _pytorch_departs(x, p):
        return None
    tensor = _to_torch(x, p).requires_grad_()
    return _from_torch(torch.autograd.grad(_torch_forward(tensor, p), tensor, _to_torch(given, p))[0], p)


def _tensorflow_forward(tensor, p):
    rank, kind = len(tensor.shape) - 2, {"max": "Max", "avg": "Average"}[p["op"]]
    if set(p.get("output_size", ())) == {1}:
        return getattr(keras.layers, f"Global{kind}Pooling{rank}D")(keepdims=True, dtype=tensor.dtype.name)(tensor)
    if "output_size" in p:
        size = tuple(p["output_size"]) if rank > 1 else p["output_size"][0]
        return getattr(keras.layers, f"Adaptive{kind}Pooling{rank}D")(size, dtype=tensor.dtype.name)(tensor)
    if "dilations" in p:
        return tf.nn.pool(tensor, p["ksize"], p["op"].upper(), p["strides"], p["padding"], dilations=p["dilations"])
    padding = p.get("padding") or [[0, 0], *p["explicit_paddings"], [0, 0]]
    return getattr(tf.nn, f"{p['op']}_pool{rank}d")(tensor, p["ksize"], p["strides"], padding)


def tape_gradient(tensor, given, p):
    with tf.GradientTape() as tape:
        tape.watch(tensor)
        y = -_tensorflow_forward(-tensor, p | {"op": "max"}) if p["op"] == "min" else _tensorflow_forward(tensor, p)
    return tf.convert_to_tensor(tape.gradient(y, tensor, given))


def _tensorflow_departs(x, p):
    is_extreme, has_nan = p["op"] != "avg", np.isnan(x).any()
    if "output_size" in p:
        return is_extreme and (1 in p["output_size"] or (x.ndim > 3 and has_nan))
    return x.ndim == 5 and is_extreme and (has_nan or (p["padding"] == "SAME" and real.skips_cells(p)))


def tensorflow(x, given, p):
    is_global, lacks_type = set(p.get("output_size", ())) == {1}, x.ndim == 5 and x.dtype.name in ("float16", "float64")
    if not is_global and (lacks_type or _tensorflow_departs(x, p)):
        return None
    return tape_gradient(tf.constant(x), tf.constant(given), p).numpy()


def pytorch_indices(x, p):
    return tuple(_from_torch(part, p) for part in real.torch_pool(_to_torch(x, p), p | {"return_indices": True}))


def pytorch_unpool(y, indices, p, shape=None):
    sizes = shape and list(shape[1:-1] if p["data_format"].endswith("C") else shape[2:])
    unpool, pads = getattr(F, f"max_unpool{y.ndim - 2}d"), [before for before, _ in p["explicit_paddings"]]
    return _from_torch(unpool(_to_torch(y, p), _to_torch(indices, p), p["ksize"], p["strides"], pads, sizes), p)


def tensorflow_unpool(y, indices, shape):
    """TensorFlow has no unpooling operator, so its users scatter each image's values."""
    images = [
        tf.scatter_nd(places.reshape(-1, 1), values.ravel(), [np.prod(shape[1:])])
        for values, places in zip(y, indices, strict=True)
    ]
    return np.reshape(images, shape)


def onnx_indices(x, p):
    return real.onnx(x, p | {"return_indices": True})


def onnx_unpool(y, indices, p, shape=None):
    inputs = {"y": y, "indices": indices} | ({} if shape is None else {"shape": np.array(shape, np.int64)})
    pads = [pair[side] for side in (0, 1) for pair in p["explicit_paddings"]]
    node = helper.make_node("MaxUnpool", list(inputs), ["x"], kernel_shape=p["ksize"], strides=p["strides"], pads=pads)
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape)
        for name, one in inputs.items()
    ]
    graph = helper.make_graph([node], "unpool", described, [helper.make_empty_tensor_value_info("x")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)[0]

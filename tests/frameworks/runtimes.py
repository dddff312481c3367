"""Each runtime, called as people run it. Inputs are batches in the runtime's own layout. A function returns None for
one of the departures that docs/reference/dialects.md lists."""

import math

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnxruntime import InferenceSession, SessionOptions
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException
from tflite_micro.python.tflite_micro import runtime as micro
from tosa_tools import tosa_reference_model as reference
from tosa_tools import tosa_serializer as ts

from benchmarks.peers import onnx_model
from benchmarks.peers.tflite_model import Chain


def _sides(p):
    """The input's scale and zero point, and the output's."""
    given = p["input_scale"], p["input_zero_point"]
    return given, (p.get("output_scale", given[0]), p.get("output_zero_point", given[1]))


def _onnx_pool(p):
    operator = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[p["op"]]
    if "output_size" in p:
        return f"Global{operator}", [], {}
    attributes = {"kernel_shape": p["ksize"], "strides": p["strides"]}
    attributes |= {name: p[name] for name in ("dilations", "ceil_mode", "count_include_pad") if name in p}
    if "padding" in p:
        attributes["auto_pad"] = "SAME_UPPER" if p["padding"] == "SAME" else p["padding"]
    if "explicit_paddings" in p:
        attributes["pads"] = [pair[side] for side in (0, 1) for pair in p["explicit_paddings"]]
    return operator, [], attributes


def _default_session(x, steps):
    options = SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    model = onnx_model.chain(x.shape, x.dtype, steps)
    return InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def onnxruntime(x, p, quantizes_input=False, dequantizes_output=False):
    """The two options put the layer between its neighbours, as it is inside a model. The result is still integers."""
    if "input_scale" not in p:
        return _default_session(x, [_onnx_pool(p)])
    if p["op"] == "avg" and ("dilations" if x.itemsize == 1 else "output_size") in p:
        return None
    dtype, (given, wanted) = x.dtype, ([np.float32(scale), np.array(zero, x.dtype)] for scale, zero in _sides(p))
    steps = [("DequantizeLinear", given, {}), _onnx_pool(p), ("QuantizeLinear", wanted, {})]
    if quantizes_input:
        x, steps = (x.astype(np.float32) - given[1]) * given[0], [("QuantizeLinear", given, {}), *steps]
    if dequantizes_output:
        steps.append(("DequantizeLinear", wanted, {}))
    try:
        y = _default_session(x, steps)
    except RuntimeException as error:
        assert "out of computation range" in str(error), error
        assert not 2**-32 <= given[0] / (wanted[0] * math.prod(x.shape[2:])) < 256, p
        return None
    return (np.rint(y / wanted[0]) + wanted[1]).astype(dtype) if dequantizes_output else y


def tflite_model(x, p):
    given, wanted = _sides(p) if "input_scale" in p else (None, None)
    chain = Chain(x.shape, x.dtype, given)
    chain.quantization = wanted
    if "output_size" in p:
        chain.mean(range(1, x.ndim - 1))
    else:
        chain.pool(p["op"], p["ksize"], p["strides"], p["padding"], p["activation"])
    return chain


def litert(x, p):
    return _interpret(x, p, "AUTO")


def _interpret(x, p, kernels):
    chain = tflite_model(x, p)
    interpreter = Interpreter(model_content=chain.flatbuffer(), experimental_op_resolver_type=OpResolverType[kernels])
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(chain.last)


def litert_reference(x, p):
    return _interpret(x, p, "BUILTIN_REF")


def tflite_micro(x, p):
    interpreter = micro.Interpreter.from_bytes(tflite_model(x, p).flatbuffer(), arena_size=8 * x.nbytes + 2**16)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


def tosa(x, p, nan_mode="PROPAGATE"):
    names = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16"}
    dtype = getattr(ts.DType, names.get(x.dtype.name, x.dtype.name.upper()))
    axes = zip(x.shape[1:3], p["explicit_paddings"], p["ksize"], p["strides"], strict=True)
    shape = [x.shape[0], *((n + sum(pair) - k) // s + 1 for n, pair, k, s in axes), x.shape[3]]
    window = p["ksize"], p["strides"], [pad for pair in p["explicit_paddings"] for pad in pair]

    graph = ts.TosaSerializer(targetMajor=1, targetMinor=0, targetDraft=False)
    attribute, inputs = ts.TosaSerializerAttribute(), ["x"]
    graph.addInputTensor(graph.currRegion.currBasicBlock.addTensor("x", x.shape, dtype))
    if p["op"] == "max":
        attribute.MaxPool2dAttribute(*window, getattr(ts.NanPropagationMode, nan_mode))
    else:
        attribute.AvgPool2dAttribute(*window, ts.DType.INT32 if x.dtype.kind == "i" else ts.DType.FP32)
        for name in ("input_zero_point", "output_zero_point"):
            graph.addConst([1], dtype, np.array([p.get(name, 0)], x.dtype), name)
            inputs.append(name)
    output = graph.addOutput(shape, dtype, "y")
    graph.addOperator(getattr(ts.Op, f"{p['op'].upper()}_POOL2D"), inputs, [output.name], attribute)
    outputs, status = reference.run(graph.serialize(), [x.view(np.uint16) if x.dtype.name == "bfloat16" else x])
    assert status == reference.GraphStatus.TOSA_VALID, p
    return np.frombuffer(outputs[0].tobytes(), x.dtype).reshape(shape)

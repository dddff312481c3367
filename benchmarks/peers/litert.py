"""LiteRT with its default delegate, XNNPACK. The input is already in its arena."""

from ai_edge_litert.interpreter import Interpreter

from ..layers import pair
from .padding import valid_or_same
from .tflite_model import Chain

GLOBAL_FORMS = ["window", "mean"]


def _pool(chain, layer):
    pads, padding = valid_or_same(layer)
    if layer.layout == "NCHW":
        chain.transpose([0, 2, 3, 1])
    if pads:
        chain.pad(pads, lowest=layer.op == "max")
    chain.pool(layer.op, pair(layer.ksize), pair(layer.stride), padding)
    if layer.layout == "NCHW":
        chain.transpose([0, 3, 1, 2])


def prepare(layer, x, threads, form):
    chain = Chain(x.shape, x.dtype, None if layer.dtype == "float32" else layer.quantization)
    if form == "mean":
        chain.mean(layer.spatial_axes)
    else:
        _pool(chain, layer)
    interpreter = Interpreter(model_content=chain.flatbuffer(), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    return interpreter.invoke, lambda: interpreter.get_tensor(chain.last)

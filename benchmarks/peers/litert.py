"""LiteRT with its default delegate, XNNPACK. The input is already in its arena."""

from ai_edge_litert.interpreter import Interpreter

from .tflite_model import Chain


def prepare(layer, x):
    chain = Chain(x.shape, x.dtype, None if layer.dtype == "float32" else layer.quantization)
    padding = layer.padding
    if padding == "HALF" and layer.op == "max":
        padding = "SAME"  # its nearest form; the check of the output drops it where the two differ
    if layer.layout == "NCHW":
        chain.transpose([0, 2, 3, 1])
    if padding == "HALF":
        chain.pad(layer.pads)
    chain.pool(layer.op, [layer.ksize] * 2, [layer.stride] * 2, padding.replace("HALF", "VALID"))
    if layer.layout == "NCHW":
        chain.transpose([0, 3, 1, 2])
    interpreter = Interpreter(model_content=chain.flatbuffer(), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    return interpreter.invoke, lambda: interpreter.get_tensor(chain.last)

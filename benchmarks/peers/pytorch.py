"""PyTorch's operators. Integers are quantized tensors, on the engine that is asked for."""

import functools
import warnings

import torch
from torch.nn import functional

GLOBAL_FORMS = ["window", "global", "mean"]

warnings.filterwarnings("ignore", message=".*quantized.*")


def window_of(layer):
    """The size, the stride, the padding and ceil_mode, which stands in for SAME's odd cell at the end."""
    ceil_mode = layer.ceil_mode or any(before != after for before, after in layer.pads)
    return layer.ksize, layer.stride, [before for before, _ in layer.pads], ceil_mode


def prepare(layer, x, threads, form, engine="x86"):
    torch.set_num_threads(threads)
    tensor = torch.from_numpy(x)
    if layer.dtype != "float32":
        tensor = torch._make_per_tensor_quantized_tensor(tensor, *layer.quantization)
    if engine == "qnnpack" and layer.dtype != "uint8":
        raise NotImplementedError("QNNPACK pools only uint8")
    if layer.layout == "NHWC":
        tensor = tensor.permute(0, 3, 1, 2)
    *window, ceil_mode = window_of(layer)
    if layer.op == "max":
        pool = functools.partial(functional.max_pool2d, tensor, *window, ceil_mode=ceil_mode)
    elif form == "mean":
        pool = functools.partial(torch.mean, tensor, (2, 3), True)
    elif form == "global":
        pool = functools.partial(functional.adaptive_avg_pool2d, tensor, 1)
    else:
        counted = layer.counts_padding or layer.padding == "VALID"
        pool = functools.partial(functional.avg_pool2d, tensor, *window, ceil_mode, counted)

    def run():
        if layer.dtype != "float32" and torch.backends.quantized.engine != engine:
            torch.backends.quantized.engine = engine
        return pool()

    def fetch():
        y = run().int_repr() if layer.dtype != "float32" else run()
        return (y.permute(0, 2, 3, 1) if layer.layout == "NHWC" else y).numpy()

    return run, fetch

"""The backward kernels of PyTorch and TensorFlow, called directly, as that is quicker than their autograd.

Each function returns a peer's forms of one layer by name. A form is a call, and a function that makes an array of
its result. A max finds its indices within the call.
"""

import math

import tensorflow as tf
import torch

from ..layers import pair
from .padding import valid_or_same
from .pytorch import window_of

tf.config.threading.set_inter_op_parallelism_threads(1)
aten = torch.ops.aten


def _torch_tensors(layer, threads, *arrays):
    torch.set_num_threads(threads)
    return [torch.from_numpy(one).permute([layer.layout.index(letter) for letter in "NCHW"]) for one in arrays]


def _torch_forms(layer, calls):
    order = ["NCHW".index(letter) for letter in layer.layout]
    return {form: (call, lambda result: result.permute(order).numpy()) for form, call in calls.items()}


def pytorch_gradient(layer, x, given, threads):
    x, given = _torch_tensors(layer, threads, x, given)
    *window, ceil_mode = window_of(layer)
    window = [list(pair(one)) for one in window]
    if layer.op == "max":
        forward, backward = aten.max_pool2d_with_indices.default, aten.max_pool2d_with_indices_backward.default
        window += [[1, 1], ceil_mode]
        return _torch_forms(layer, {"window": lambda: backward(given, x, *window, forward(x, *window)[1])})
    counted = layer.counts_padding or layer.padding == "VALID"
    calls = {"window": lambda: aten.avg_pool2d_backward.default(given, x, *window, ceil_mode, counted, None)}
    if layer.is_global_average:
        shape, cells = x.shape, math.prod(layer.nchw[2:])
        calls["global"] = lambda: aten._adaptive_avg_pool2d_backward.default(given, x)
        calls["mean"] = lambda: given.expand(shape) / cells
    return _torch_forms(layer, calls)


def pytorch_unpool(layer, y, indices, threads):
    y, indices = _torch_tensors(layer, threads, y, indices)
    return _torch_forms(layer, {"window": lambda: torch._C._nn.max_unpool2d(y, indices, layer.nchw[2:])})


def tensorflow_gradient(layer, x, given, threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    ops, (pads, padding) = tf.raw_ops, valid_or_same(layer)
    window = {"ksize": [1, *pair(layer.ksize), 1], "strides": [1, *pair(layer.stride), 1], "padding": padding}
    x, given = tf.constant(x), tf.constant(given)
    there, back = tf.constant([0, 2, 3, 1]), tf.constant([0, 3, 1, 2])

    def last(tensor):
        return tensor if layer.layout == "NHWC" else ops.Transpose(x=tensor, perm=there)

    def own(tensor):
        return tensor if layer.layout == "NHWC" else ops.Transpose(x=tensor, perm=back)

    calls = {}
    if layer.op == "max":
        if pads:
            window |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *pads[0], *pads[1], 0, 0]}
        y = ops.MaxPool(input=last(x), **window)  # MaxPoolGrad finds the indices again
        calls["window"] = lambda: own(ops.MaxPoolGrad(orig_input=last(x), orig_output=y, grad=last(given), **window))
    else:
        sizes, start = last(x).shape.as_list(), tf.constant([0, *(before for before, _ in pads or [[0, 0]] * 2), 0])
        padded = tf.constant(
            [size + sum(sides) for size, sides in zip(sizes, [[], *(pads or [[], []]), []], strict=True)]
        )

        def average():
            result = ops.AvgPoolGrad(orig_input_shape=padded, grad=last(given), **window)
            return own(ops.Slice(input=result, begin=start, size=sizes) if pads else result)

        calls["window"] = average
    if layer.is_global_average:
        shape, cells = tf.constant(x.shape), tf.constant(math.prod(layer.nchw[2:]), tf.float32)
        calls["mean"] = lambda: ops.RealDiv(x=ops.BroadcastTo(input=given, shape=shape), y=cells)
    return {form: (call, lambda result: result.numpy()) for form, call in calls.items()}

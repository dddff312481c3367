"""TensorFlow's operators, called eagerly on a prepared tensor: for one operator that is quicker than a graph."""

import tensorflow as tf

from ..layers import pair
from .padding import valid_or_same

GLOBAL_FORMS = ["window", "mean"]

tf.config.threading.set_inter_op_parallelism_threads(1)


def _pool(layer):
    """A function of an NHWC tensor."""
    pads, padding = valid_or_same(layer)
    window = {"ksize": [1, *pair(layer.ksize), 1], "strides": [1, *pair(layer.stride), 1], "padding": padding}
    if layer.op == "max":
        if pads:
            window |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *pads[0], *pads[1], 0, 0]}
        return lambda y: tf.raw_ops.MaxPool(input=y, **window)
    if not pads:
        return lambda y: tf.raw_ops.AvgPool(value=y, **window)
    cells = tf.constant([[0, 0], *pads, [0, 0]])
    return lambda y: tf.raw_ops.AvgPool(value=tf.raw_ops.Pad(input=y, paddings=cells), **window)


def prepare(layer, x, threads, form):
    tf.config.threading.set_intra_op_parallelism_threads(threads)  # a process can have only one value
    if layer.op == "avg" and layer.dtype != "float32":
        raise NotImplementedError("TensorFlow averages only floats")
    tensor, pool = tf.constant(x), None if form == "mean" else _pool(layer)
    axes, there, back = map(tf.constant, (layer.spatial_axes, [0, 2, 3, 1], [0, 3, 1, 2]))

    def run():
        if form == "mean":
            return tf.raw_ops.Mean(input=tensor, axis=axes, keep_dims=True)
        if layer.layout == "NHWC":
            return pool(tensor)
        return tf.raw_ops.Transpose(x=pool(tf.raw_ops.Transpose(x=tensor, perm=there)), perm=back)

    return run, lambda: run().numpy()

"""TensorFlow's operators, called eagerly on a prepared tensor: for one operator that is quicker than a graph."""

import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)


def prepare(layer, x):
    if layer.op == "avg" and layer.dtype != "float32":
        raise NotImplementedError("TensorFlow averages only floats")
    tensor, turns = tf.constant(x), layer.layout == "NCHW"
    pads = [[0, 0], *layer.pads, [0, 0]]
    window = {"ksize": [1, layer.ksize, layer.ksize, 1], "strides": [1, layer.stride, layer.stride, 1]}

    def run():
        y = tf.transpose(tensor, [0, 2, 3, 1]) if turns else tensor
        if layer.op == "max":
            y = tf.nn.max_pool2d(y, **window, padding=pads if layer.padding == "HALF" else layer.padding)
        else:
            y = tf.pad(y, pads) if layer.padding == "HALF" else y
            y = tf.raw_ops.AvgPool(value=y, **window, padding=layer.padding.replace("HALF", "VALID"))
        return tf.transpose(y, [0, 3, 1, 2]) if turns else y

    return run, lambda: run().numpy()

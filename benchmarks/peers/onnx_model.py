"""A chain of ONNX operators."""

import numpy as np
from onnx import helper, numpy_helper

from ..layers import pair


def chain(shape, dtype, steps, outputs=1):
    """Each step is (operator, constant inputs, attributes). The last one may have a second output."""
    nodes, constants, last = [], [], "x"
    for index, (operator, values, attributes) in enumerate(steps):
        names = [f"constant{index}_{place}" for place in range(len(values))]
        constants += [
            numpy_helper.from_array(np.asarray(value), name) for value, name in zip(values, names, strict=True)
        ]
        made = ["y", "indices"][:outputs] if index == len(steps) - 1 else [f"step{index}"]
        nodes.append(helper.make_node(operator, [last, *names], made, **attributes))
        last = made[0]
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    graph = helper.make_graph(nodes, "pool", [given], list(map(helper.make_empty_tensor_value_info, made)), constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)


def of_layer(layer, form="window"):
    attributes = {
        "kernel_shape": pair(layer.ksize),
        "strides": pair(layer.stride),
        "pads": [sides[side] for side in (0, 1) for sides in layer.pads],
        "ceil_mode": int(layer.ceil_mode),
    }
    if form == "mean":
        steps = [("ReduceMean", [np.int64(layer.spatial_axes)], {})]
    elif form == "global":
        steps = [("GlobalAveragePool", [], {})]
    elif layer.op == "max":
        steps = [("MaxPool", [], attributes)]
    else:
        steps = [("AveragePool", [], attributes | {"count_include_pad": int(layer.counts_padding)})]
    if layer.op == "avg" and layer.dtype != "float32":
        constants = [np.float32(layer.quantization[0]), np.array(layer.quantization[1], layer.dtype)]
        steps = [("DequantizeLinear", constants, {}), *steps, ("QuantizeLinear", constants, {})]
    if layer.layout == "NHWC" and form != "mean":
        steps = [("Transpose", [], {"perm": [0, 3, 1, 2]}), *steps, ("Transpose", [], {"perm": [0, 2, 3, 1]})]
    return chain(layer.shape, layer.dtype, steps)

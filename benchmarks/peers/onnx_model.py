"""A chain of ONNX operators."""

import numpy as np
from onnx import helper, numpy_helper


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


def of_layer(layer):
    attributes = {
        "kernel_shape": [layer.ksize] * 2,
        "strides": [layer.stride] * 2,
        "pads": [pair[side] for side in (0, 1) for pair in layer.pads],
    }
    if layer.op == "max":
        steps = [("MaxPool", [], attributes)]
    elif layer.nchw[2:] == (layer.ksize, layer.ksize) and layer.padding == "VALID":
        steps = [("GlobalAveragePool", [], {})]
    else:
        steps = [("AveragePool", [], attributes | {"count_include_pad": int(layer.padding == "HALF")})]
    if layer.op == "avg" and layer.dtype != "float32":
        constants = [np.float32(layer.quantization[0]), np.array(layer.quantization[1], layer.dtype)]
        steps = [("DequantizeLinear", constants, {}), *steps, ("QuantizeLinear", constants, {})]
    if layer.layout == "NHWC":
        steps = [("Transpose", [], {"perm": [0, 3, 1, 2]}), *steps, ("Transpose", [], {"perm": [0, 2, 3, 1]})]
    return chain(layer.shape, layer.dtype, steps)

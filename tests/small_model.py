"""Small ONNX files for the tests of the routes, methods and commands that take models."""

from onnx import TensorProto, helper


def small_model(name="smooth", sizes=(10, 10), layers=1):
    """Float averages that count their padding, and a max. Then a quantized average with overhang."""
    nodes = [
        helper.make_node(
            "AveragePool", ["x"], [f"a{at}"], name, kernel_shape=[3, 3 + at], pads=[1] * 4, count_include_pad=1
        )
        for at in range(layers)
    ]
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes += [
        helper.make_node("MaxPool", ["x"], ["b"], "halve", **window),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["real"]),
        helper.make_node("AveragePool", ["real"], ["mean"], "ragged", ceil_mode=1, count_include_pad=1, **window),
        helper.make_node("QuantizeLinear", ["mean", "scale", "zero"], ["c"]),
    ]
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 4, *sizes]),
        helper.make_tensor_value_info("q", TensorProto.UINT8, [1, 4, 3, 3]),
    ]
    constants = [
        helper.make_tensor("scale", TensorProto.FLOAT, [], [0.5]),
        helper.make_tensor("zero", TensorProto.UINT8, [], [0]),
    ]
    outputs = [helper.make_empty_tensor_value_info(one) for one in ("a0", "b", "c")]
    graph = helper.make_graph(nodes, "small", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()


def one_average(name="smooth", counts_padding=1, weights=(), sizes=(6, 6)):
    """A padded float average. Of two with different `counts_padding`, one is a faulty port of the other."""
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": counts_padding}
    x, y = (helper.make_tensor_value_info(one, TensorProto.FLOAT, [1, 2, *sizes]) for one in "xy")
    outputs = [y, *(helper.make_tensor_value_info(one.name, one.data_type, one.dims) for one in weights)]
    graph = helper.make_graph(
        [helper.make_node("AveragePool", ["x"], ["y"], name, **window)], "one", [x], outputs, weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10).SerializeToString()

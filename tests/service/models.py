"""ONNX files that are small on the wire, and large or slow once they are read."""

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

OPSETS = [helper.make_opsetid("", 19), helper.make_opsetid("local", 1)]
EMPTY_TENSORS = AttributeProto(name="load", type=AttributeProto.TENSORS, tensors=[TensorProto()] * 1000)


def model_of(nodes, functions=(), source="x", **fields):
    """The nodes, and then a max of the tensor `source`."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 4, 8, 8])
    pool = helper.make_node("MaxPool", [source], ["y"], kernel_shape=[2, 2])
    graph = GraphProto(node=[*nodes, pool], input=[x], output=[helper.make_empty_tensor_value_info("y")], **fields)
    return helper.make_model(graph, opset_imports=OPSETS, functions=functions).SerializeToString()


def multiplied(attribute=EMPTY_TENSORS, calls=16, by_reference=False):
    """Three levels of local functions make calls**3 copies of one node, which has this attribute."""
    inner = AttributeProto(name="load", type=attribute.type, ref_attr_name="load") if by_reference else attribute

    def node(operator, attributes):
        return NodeProto(op_type=operator, domain="local", input=["x"], output=["b"], attribute=attributes)

    bodies = [[node("Leaf", [inner])], *([node(f"F{at}", [inner] * by_reference)] * calls for at in range(3))]
    functions = [helper.make_function("local", f"F{at}", ["x"], ["b"], body, OPSETS) for at, body in enumerate(bodies)]
    return model_of([node("F3", [attribute] * by_reference)], functions)


def chain(length):
    """A model like a real one, whose last shape is known only by inference through so many nodes."""
    names = ["x", *(f"/model/layers.{at}/activation/LeakyRelu_output_0" for at in range(length))]
    nodes = [
        helper.make_node("LeakyRelu", [names[at]], [names[at + 1]], names[at + 1][:-9], alpha=0.5)
        for at in range(length)
    ]
    return model_of(nodes, source=names[-1])


def identical_layers(count):
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    return model_of([helper.make_node("AveragePool", ["x"], [f"a{at}"], **window) for at in range(count - 1)])


def doubling(times=40):
    """Shape inference works out a list of integers that doubles at each node."""
    nodes = [helper.make_node("Concat", [f"s{at}"] * 2, [f"s{at + 1}"], axis=0) for at in range(times)]
    return model_of([helper.make_node("Shape", ["x"], ["s0"]), *nodes])

"""How an ONNX graph is printed as Python that builds the model and runs it."""

from ..graph import Constant, GraphNode, TargetGraph
from ..printing import adding, keywords, literal, names, statements

TYPE_CODES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "float16": 10, "float64": 11,
    "bfloat16": 16,
}  # fmt: skip

_HEAD = """\
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

nodes, constants = [], []


def constant(value, dtype):
    constants.append(numpy_helper.from_array(np.array(value, dtype), f"c{len(constants)}"))
    return constants[-1].name


def add(operator, inputs, with_indices=False, **attributes):
    results = [f"t{len(nodes)}", f"indices{len(nodes)}"][: 1 + with_indices]
    nodes.append(helper.make_node(operator, inputs, results, **attributes))
    return results if with_indices else results[0]


y = "x"
"""
_TAIL = """\
inputs = [helper.make_tensor_value_info("x", {type_code}, None)]
outputs = [helper.make_empty_tensor_value_info(name) for name in [{outputs}]]
graph = helper.make_graph(nodes, "pool", inputs, outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
session = onnxruntime.InferenceSession(model.SerializeToString())


def pool(x):
    return {result}
"""


def _constant(constant: Constant) -> str:
    return f'constant({literal(constant.numbers)}, "{constant.dtype}")'


def _node(node: GraphNode, inputs: list[str]) -> str:
    indices = {"with_indices": True} if len(node.outputs) > 1 else {}
    return adding(node, inputs, *keywords(indices | node.attributes))


def snippet(graph: TargetGraph) -> str:
    run = 'session.run(None, {"x": x})'
    result = f"tuple({run})" if len(graph.outputs) > 1 else f"{run}[0]"
    tail = _TAIL.format(type_code=TYPE_CODES[graph.input.dtype], outputs=names(graph.outputs), result=result)
    return _HEAD + statements(graph, _constant, _node, indent="") + tail

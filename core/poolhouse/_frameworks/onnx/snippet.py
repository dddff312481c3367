"""How an ONNX graph is printed as Python that builds the model and runs it."""

from ..graph import Constant, GraphNode, TargetGraph
from ..printing import adding, keywords, literal, names, statements
from .unpooling import GIVEN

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


"""
_TAIL = """\
inputs = [{inputs}]
outputs = [helper.make_empty_tensor_value_info(name) for name in [{outputs}]]
graph = helper.make_graph(nodes, "{function}", inputs, outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
session = onnxruntime.InferenceSession(model.SerializeToString())


def {function}({arguments}):
    return {result}
"""


def _constant(constant: Constant) -> str:
    return f'constant({literal(constant.numbers)}, "{constant.dtype}")'


def _node(node: GraphNode, inputs: list[str]) -> str:
    indices = {"with_indices": True} if len(node.outputs) > 1 else {}
    return adding(node, inputs, *keywords(indices | node.attributes))


def snippet(graph: TargetGraph) -> str:
    inputs = {"y": graph.input, "indices": graph.indices} if graph.indices else {"x": graph.input}
    declared = [f'helper.make_tensor_value_info("{name}", {TYPE_CODES[x.dtype]}, None)' for name, x in inputs.items()]
    run = "session.run(None, {" + ", ".join(f'"{name}": {name}' for name in inputs) + "})"
    result = f"tuple({run})" if len(graph.outputs) > 1 else f"{run}[0]"
    tail = _TAIL.format(
        inputs=", ".join(declared),
        outputs=names(graph.outputs),
        function="unpool" if graph.indices else "pool",
        arguments=", ".join(inputs),
        result=result,
    )
    variables = "".join(f'{edge.name} = "{name}"\n' for name, edge in inputs.items())
    kept = f"{GIVEN} = y\n" * any(node.operator == "Shape" for node in graph.nodes)
    return _HEAD + variables + kept + statements(graph, _constant, _node, indent="") + tail

"""How an OpenVINO graph is printed as Python that builds the model for its input's shape, and runs it on the CPU."""

import re
from typing import Any

from ..graph import Constant, GraphNode, TargetGraph
from ..printing import call, keywords, literal, statements, unknown_sizes

_HEAD = """\
import sys

sys.modules.setdefault("openvino_telemetry", None)  # Importing OpenVINO would otherwise send a report of its use.

import numpy as np
import openvino as ov
from openvino import opset16 as ops

SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}  # On some CPUs the default is bf16 or f16.


"""
_FED = """\
    def fed(value):  # The compiler regroups arithmetic on constants, which changes its rounding. It leaves inputs be.
        parameters.append(ops.parameter(value.shape, value.dtype))
        inputs.append(value)
        return parameters[-1]

"""
_MARKED = """\
    def marked(node, rt_info):  # Without its mark, a Divide is compiled as a product with the reciprocal.
        node.get_rt_info()[rt_info] = True
        return node

"""
_POOL = """\
def pool(x):
{helpers}\
    y = ops.parameter(x.shape, x.dtype)
    parameters, inputs = [y], [x]
"""
_UNPOOL = """\
def unpool(y, indices):
{sizes}\
    inputs = [y, indices]
    parameters = y, indices = [ops.parameter(one.shape, one.dtype) for one in inputs]
"""
_BODY = """\
{statements}\
    results = ov.compile_model(ov.Model([{outputs}], parameters), "CPU", SETTINGS)(inputs)
    return {result}
"""


def _constant(constant: Constant) -> str:
    array = f'np.array({literal(constant.numbers)}, "{constant.dtype}")'
    return call("fed", array) if constant.is_fed else array


def _required(node: GraphNode) -> dict[str, Any]:
    """Return the arguments that the node's function requires even where they have no effect."""
    if node.operator == "Gather":
        return {"axis": 0}
    if node.operator not in ("MaxPool", "AvgPool"):
        return {}
    rank = len(node.attributes["kernel_shape"])
    # `avg_pool` accepts a call without dilations, but compiling that node crashes the process.
    neutral = {"dilations": [1] * rank, "pads_begin": [0] * rank, "pads_end": [0] * rank}
    return neutral | ({"exclude_pad": True} if node.operator == "AvgPool" else {})


def _node(node: GraphNode, inputs: list[str]) -> str:
    function = re.sub("(?<=.)(?=[A-Z])", "_", node.operator).lower()
    attributes = node.attributes | {name: one for name, one in _required(node).items() if name not in node.attributes}
    if node.operator == "Pad":  # Its function takes the mode before the last input.
        inputs = [*inputs[:-1], f"arg_pad_value={inputs[-1]}"]
    mark = attributes.pop("rt_info", None)
    made = call(f"ops.{function}", *inputs, *keywords(attributes))
    if node.operator.endswith("MaxPool"):
        return f"{made}.outputs()" if len(node.outputs) > 1 else f"{made}.output(0)"
    return call("marked", made, repr(mark)) if mark else made


def snippet(graph: TargetGraph) -> str:
    lines = statements(graph, _constant, _node)
    outputs = ", ".join(f"ops.result({edge.name})" for edge in graph.outputs)
    result = "results.to_tuple()" if len(graph.outputs) > 1 else "results[0]"
    helpers = _FED * ("fed(" in lines) + _MARKED * ("marked(" in lines)
    start = _UNPOOL.format(sizes=unknown_sizes(graph, "y.shape")) if graph.indices else _POOL.format(helpers=helpers)
    return _HEAD + start + _BODY.format(statements=lines, outputs=outputs, result=result)

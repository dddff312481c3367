"""How a TFLite graph is printed as Python that builds the model and runs it.

A snippet writes the flatbuffer of builtin operators itself, as the converter would choose its own scales.
"""

from ..graph import Constant, Edge, GraphNode, TargetGraph
from ..printing import adding, call, literal, names, statements, unknown_sizes

OPTIONS = {
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"), "Pool2DOptions"),
    "MEAN": "ReducerOptions", "SUM": "ReducerOptions", "ADD": "AddOptions", "MUL": "MulOptions", "DIV": "DivOptions",
    "GATHER": "GatherOptions", "SQUEEZE": "SqueezeOptions", "STRIDED_SLICE": "StridedSliceOptions",
}  # fmt: skip
"""The schema's table that holds each operator's attributes."""
_ENUMS = {"padding": "Padding", "fused_activation_function": "ActivationFunctionType"}

_HEAD = """\
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def {signature}:
    tensors, buffers, operators, codes, feeds = [], [table("Buffer")], [], [], {feeds}

    def tensor(dtype, shape=(), quantization=None, value=None, fed=None):
        tensors.append(table("Tensor", shape=list(shape), type=getattr(schema.TensorType, dtype.upper())))
        if quantization:
            scale, zero_point = quantization
            tensors[-1].quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])
        if value is not None:
            tensors[-1].shape, tensors[-1].buffer = list(np.shape(value)), len(buffers)
            buffers.append(table("Buffer", data=np.array(value, dtype).ravel().view(np.uint8)))
        if fed is not None:
            tensors[-1].shape, feeds[len(tensors) - 1] = [len(fed)], np.array(fed, dtype)
        return len(tensors) - 1

    def add(name, inputs, result, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        operators.append(table("Operator", opcodeIndex=len(codes), inputs=inputs, outputs=[result]))
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        if options:
            operators[-1].builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operators[-1].builtinOptions = table(options, **fields)
        return result

"""
_TAIL = """\
    graph = table("SubGraph", tensors=tensors, operators=operators, inputs=list(feeds), outputs=[{result}])
    builder = flatbuffers.Builder()
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    for at, value in feeds.items():
        interpreter.set_tensor(at, value)
    interpreter.invoke()
    return interpreter.get_tensor({result})
"""


def _tensor(like: Edge | Constant, *more: str) -> str:
    quantization = [f"quantization={list(like.quantization)}"] if like.quantization else []
    return call("tensor", f'"{like.dtype}"', *quantization, *more)


def _constant(constant: Constant) -> str:
    return _tensor(constant, f"{'fed' if constant.is_fed else 'value'}={literal(constant.numbers)}")


def _field(name: str, value: object) -> str:
    """Return an attribute as a keyword of the schema's Python classes, which spell it in camel case."""
    first, *others = name.split("_")
    source = f"schema.{_ENUMS[name]}.{value}" if name in _ENUMS else literal(value)
    return f"{first}{''.join(map(str.title, others))}={source}"


def _node(node: GraphNode, inputs: list[str]) -> str:
    options = [f'"{OPTIONS[node.operator]}"'] if node.operator in OPTIONS else []
    fields = [_field(name, value) for name, value in node.attributes.items()]
    return adding(node, inputs, _tensor(node.outputs[0]), *options, *fields)


def snippet(graph: TargetGraph) -> str:
    if graph.indices:
        head = _HEAD.format(signature="unpool(y, indices)", feeds='{0: y, 1: np.asarray(indices, "int32")}')
        inputs = ", ".join(_tensor(edge, "shape=y.shape") for edge in (graph.input, graph.indices))
        head += f"{unknown_sizes(graph, 'y.shape')}    y, indices = {inputs}\n"
    else:
        head = _HEAD.format(signature="pool(x)", feeds="{0: x}") + f"    y = {_tensor(graph.input, 'shape=x.shape')}\n"
    return head + statements(graph, _constant, _node) + _TAIL.format(result=names(graph.outputs))

"""How a TOSA graph is printed as Python that builds it and runs it on the reference model.

A graph states every tensor's shape, so a snippet builds it for the input that it is given.
"""

from ..graph import Constant, Edge, GraphNode, TargetGraph
from ..printing import adding, literal, statements, unknown_sizes

_HEAD = """\
from collections import namedtuple

import numpy as np
from tosa_tools import tosa_reference_model as reference
from tosa_tools import tosa_serializer as ts

Value = namedtuple("Value", "name shape dtype")
TYPES = {"int8": "INT8", "int16": "INT16", "int32": "INT32", "float16": "FP16", "float32": "FP32", "bool": "BOOL"}


"""
_HELPERS = """\
    graph = ts.TosaSerializer()
    block, names = graph.currRegion.currBasicBlock, (f"t{at}" for at in range(2**31))

    def tensor(shape, dtype, data=None):
        made = Value(next(names), list(shape), dtype)
        block.addTensor(made.name, made.shape, getattr(ts.DType, TYPES[dtype]), data)
        return made

    def add(name, inputs, result=None, **attributes):  # By default, the result is like the first input.
        result = result or tensor(inputs[0].shape, inputs[0].dtype)
        attribute = ts.TosaSerializerAttribute()
        attribute.setAttribute(getattr(ts.Op, name), *attributes.values())
        block.addOperator(getattr(ts.Op, name), [one.name for one in inputs], [result.name], attribute)
        return result

    def constant(value, dtype, rank):
        value = np.array(value, dtype, ndmin=rank)
        return add("CONST", [], tensor(value.shape, dtype, value.ravel()))

    def sizes(values):
        made = Value(next(names), [len(values)], "shape")
        block.addShape(made.name, len(values), np.array(values, "int64"))
        return add("CONST_SHAPE", [], made)

"""
_POOL = """\
def pool(x):
{helpers}\
    {sizes} = x.shape
    y = tensor(x.shape, "{given}")
    block.addInput(y.name)
"""
_UNPOOL = """\
def unpool(y, indices):
{helpers}{sizes}\
    inputs = [np.ascontiguousarray(y).view("{given}"), np.ascontiguousarray(indices, "int32")]
    y, indices = tensor(y.shape, "{given}"), tensor(y.shape, "int32")
    block.addInput(y.name)
    block.addInput(indices.name)
"""
_BODY = """\
{statements}\
    block.addOutput({result}.name)
    (result,), status = reference.run(graph.serialize(), {inputs})
    assert status == reference.GraphStatus.TOSA_VALID, status
    return np.frombuffer(result, "{wanted}").reshape({result}.shape)
"""
_ENUMS = {"nan_mode": "NanPropagationMode", "acc_type": "DType", "rounding_mode": "RoundingMode"}


def _signed(edge: Edge) -> str:
    """Return the type in which the edge's bits travel, as TOSA has no unsigned integers."""
    return edge.dtype.removeprefix("u")


def _constant(constant: Constant) -> str:
    if constant.dtype == "shape":
        return f"sizes({constant.numbers})"
    return f'constant({literal(constant.numbers)}, "{constant.dtype}", {constant.rank})'


def _attribute(name: str, value: object, dtype: str) -> str:
    if name in ("min_val", "max_val"):
        return f"{name}=list(np.{dtype}({literal(value)}).tobytes())"
    return f"{name}=ts.{_ENUMS[name]}.{value}" if name in _ENUMS else f"{name}={value}"


def _node(node: GraphNode, inputs: list[str]) -> str:
    first, (result,) = node.inputs[0], node.outputs
    has_its_shape = isinstance(first, Edge) and result.shape == first.shape
    shape = f"{first.name}.shape" if has_its_shape else result.shape
    is_like_first = has_its_shape and result.dtype == first.dtype
    tensor = [] if is_like_first else [f'tensor({shape}, "{_signed(result)}")']
    attributes = [_attribute(name, value, result.dtype) for name, value in node.attributes.items()]
    return adding(node, inputs, *tensor, *attributes)


def snippet(graph: TargetGraph) -> str:
    (result,) = graph.outputs
    given, lines = _signed(graph.input), statements(graph, _constant, _node)
    if graph.indices:
        start, inputs = _UNPOOL.format(helpers=_HELPERS, sizes=unknown_sizes(graph, "y.shape"), given=given), "inputs"
    else:
        start = _POOL.format(helpers=_HELPERS, sizes=graph.input.shape, given=given)
        inputs = f'[np.ascontiguousarray(x).view("{given}")]'
    return _HEAD + start + _BODY.format(statements=lines, inputs=inputs, result=result.name, wanted=result.dtype)

"""How a layer is written in TensorFlow."""

from functools import partial
from typing import Any

from .. import actions as act
from .. import eager
from ..actions import Action, Pool
from ..graph import Constant, Edge, GraphBuilder, GraphNode, TargetGraph
from ..indices import IndexOperators, renumber
from ..printing import call, keywords, statements
from ..target import Departure, Target, Usage
from .unpooling import UNPOOLER

_COUNT_UP = partial(eager.count_up, "Range", "Reshape")
_ON_INDICES = IndexOperators("FloorDiv", "FloorMod", "GatherV2", "Mul", "AddV2", "y", _COUNT_UP)
_FUNCTIONS = {"add": "AddV2", "multiply": "Mul", "divide": "RealDiv", "power": "Pow", "negate": "Neg"}
_SIGNS = {"AddV2": "+", "Mul": "*", "RealDiv": "/", "FloorDiv": "//", "FloorMod": "%"}
_CALLS = {
    "MaxPool": "nn.max_pool2d", "MaxPool3D": "nn.max_pool3d", "AvgPool": "nn.avg_pool2d", "AvgPool3D": "nn.avg_pool3d",
    "MaxPoolWithArgmax": "nn.max_pool_with_argmax", "tf.nn.pool": "nn.pool",
    "Mean": "reduce_mean", "Max": "reduce_max", "Sum": "reduce_sum",
    "ExpandDims": "expand_dims", "PadV2": "pad", "GatherV2": "gather",
    "ClipByValue": "clip_by_value", "Neg": "negative",
    "TensorScatterUpdate": "tensor_scatter_nd_update", "UnsortedSegmentMax": "math.unsorted_segment_max",
}  # fmt: skip
"""The function of `tf` that runs each operator, where that is not the operator's name in small letters."""
_OPERATORS = {
    **dict.fromkeys(("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D", "MaxPoolWithArgmax"), "ksize strides padding"),
    "tf.nn.pool": "window_shape pooling_type dilations",
    **dict.fromkeys(("Mean", "Max", "Sum"), "axis keepdims"),
    "ExpandDims": "axis", "Squeeze": "axis", "Transpose": "perm", "Pad": "paddings",
    "PadV2": "paddings constant_values", "GatherV2": "params indices cells axis", "StridedSlice": "begin end strides",
    "ClipByValue": "clip_value_min clip_value_max", "Cast": "dtype", "Range": "limit", "Reshape": "shape",
    **dict.fromkeys((*_SIGNS, "Pow"), "y"),
    **dict.fromkeys(("Neg", "Abs", "Round", "Floor"), ""),
}  # fmt: skip


def _limits(pool: Pool) -> dict[str, Any]:
    is_same = pool.padding == "SAME" and not (pool.skips and len(pool.ksize) == 3) and not pool.dilated
    return {
        "lp": pool.op == "lp",
        "this divisor": pool.divisor or pool.counts_padding,
        "integers in 3-D": pool.quantization and len(pool.ksize) == 3,
        "indices in 3-D": pool.indices and len(pool.ksize) == 3,
        "indices of such windows": pool.indices and (pool.dilated or pool.output_size),
        "adaptive windows": set(pool.output_size) - {1},
        "dilation with a stride": pool.dilated and set(pool.strides) != {1},
        "this padding": pool.ceil_mode or not (pool.padding == "VALID" or is_same),
    }


def _departs(usage: Usage) -> Departure | None:
    pool = usage.pool
    if pool.op == "avg" and usage.dtype in ("float16", "bfloat16"):
        return Departure("TensorFlow averages 16-bit floats in 16 bits")
    if pool.padding == "SAME" and pool.skips and len(pool.ksize) == 3:
        return Departure("TensorFlow's 3-D kernels differ in SAME padding where the stride is above the window")
    return None


def _pool(pool: Pool) -> tuple[str, dict[str, Any]]:
    """Return the name and the attributes of the operator."""
    rank = len(pool.ksize)
    if pool.output_size:
        return "Mean" if pool.op == "avg" else "Max", {"axis": list(range(1, rank + 1)), "keepdims": True}
    if pool.dilated:
        return "tf.nn.pool", {"window_shape": pool.ksize, "pooling_type": pool.op.upper(), "dilations": pool.dilations}
    ksize, strides = ([1, *sizes, pool.channel_window] for sizes in (pool.ksize, pool.strides))
    attributes = {"ksize": ksize, "strides": strides, "padding": pool.padding}
    return "MaxPoolWithArgmax" if pool.indices else f"{pool.op.title()}Pool{'3D' * (rank == 3)}", attributes


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    def add(operator: str, *constants: Constant, **attributes: Any) -> Edge:
        return graph.add(operator, [x, *constants], y, attributes)

    match action:
        case Pool():
            name, attributes = _pool(action)
            return add(name, **attributes)
        case act.Expand(axis) | act.Squeeze(axis):
            return add("ExpandDims" if isinstance(action, act.Expand) else "Squeeze", axis=axis)
        case act.Transpose(order):
            return add("Transpose", perm=order)
        case act.Reshape(shape):
            return add("Reshape", shape=shape)
        case act.Pad(pads, fill):
            paddings = [[0, 0], *pads, [0, 0]]
            return add("PadV2", paddings=paddings, constant_values=fill) if fill else add("Pad", paddings=paddings)
        case act.Gather(axis, cells):
            return add("GatherV2", indices=cells, axis=axis)
        case act.Total(axes):
            return add("Sum", axis=axes, keepdims=True)
        case act.AddTaps():
            return eager.add_taps(graph, action, x, y, "StridedSlice", "AddV2")
        case act.Renumber():
            return renumber(graph, action, x, _ON_INDICES)
        case act.Unary(function):
            return add(_FUNCTIONS.get(function, function.title()))
        case act.LookUp(table, dtype):
            return graph.add("GatherV2", [Constant("params", table, dtype), x], y)
        case act.Binary("divide", divisors) if x.dtype == "int32":
            return add("FloorDiv", Constant("y", divisors, x.dtype))
        case act.Binary(function, operand):
            return add(_FUNCTIONS[function], Constant("y", operand, x.dtype))
        case act.Clip(lowest, highest):
            bounds = Constant("clip_value_min", lowest, x.dtype), Constant("clip_value_max", highest, x.dtype)
            return add("ClipByValue", *bounds)
        case act.Cast(dtype):
            return add("Cast", dtype=dtype)
    raise AssertionError(action)


def _expression(node: GraphNode, inputs: list[str]) -> str:
    if node.operator in _SIGNS:
        return eager.infix(_SIGNS[node.operator], node, inputs)
    if node.operator == "StridedSlice":
        return f"{inputs[0]}[:, {eager.spatial_slices(node)}, :]"
    if node.operator == "Fill":
        return f"tf.fill({node.attributes['dims']}, tf.constant({inputs[0]}, tf.{node.outputs[0].dtype}))"
    if node.operator == "Range" and inputs[-1].isdigit():  # A Python integer would make it count in int32.
        return call("tf.range", *inputs, "dtype=tf.int64")
    return call(f"tf.{_CALLS.get(node.operator, node.operator.lower())}", *inputs, *keywords(node.attributes))


def _snippet(graph: TargetGraph) -> str:
    body = statements(graph, partial(eager.constant, "tf.constant({}, tf.{})"), _expression)
    sizes = "tf.unstack(tf.shape({}, tf.int64))"
    return eager.function(graph, "import tensorflow as tf", "tf.convert_to_tensor({})", sizes, body)


_TARGET = Target(
    _limits,
    _write,
    _snippet,
    _OPERATORS,
    variable="x",
    ranks=(2, 3),
    departs=_departs,
    computes_in_int32=True,
    unpooler=UNPOOLER,
    # Only the CPU has these kernels, so floats serve wherever they may.
    without_floats={"integer_maxima": ("int8", "uint8", "int16", "uint16", "int32", "int64")},
)

TARGETS = {"": _TARGET}

"""How a layer is written in OpenVINO."""

import math
from typing import Any

from .. import actions as act
from ..actions import Action, Pool
from ..graph import Constant, Edge, GraphBuilder
from ..indices import IndexOperators, renumber
from ..sizes import Expression
from ..target import Target, Unpooler
from .departures import departure
from .snippet import snippet

_FUNCTIONS = {
    "add": "Add", "multiply": "Multiply", "divide": "Divide", "power": "Power",
    "negate": "Negative", "abs": "Abs", "floor": "Floor",
}  # fmt: skip
_TYPES = {
    "float16": "f16", "float32": "f32", "float64": "f64", "int8": "i8", "uint8": "u8", "int16": "i16", "uint16": "u16",
    "int32": "i32",
}  # fmt: skip
_ON_INDICES = IndexOperators("Divide", "Mod", "Gather", "Multiply", "Add", operand="right")
_WINDOW = "kernel_shape strides dilations pads_begin pads_end auto_pad rounding_type"
_OPERATORS = {
    "MaxPool": _WINDOW, "AvgPool": f"{_WINDOW} exclude_pad", "ReduceSum": "axes keep_dims",
    "AdaptiveMaxPool": "output_shape index_element_type", "AdaptiveAvgPool": "output_shape",
    "Unsqueeze": "axes", "Squeeze": "axes", "Transpose": "input_order", "Pad": "pads_begin pads_end pad_value pad_mode",
    "Gather": "indices cells axis", "Slice": "start stop step axes", "Clamp": "min_value max_value",
    "Convert": "destination_type", "Round": "mode", "Divide": "right rt_info",
    **dict.fromkeys(("Add", "Multiply", "Power", "Mod", "Maximum"), "right"),
    **dict.fromkeys(("Negative", "Abs", "Floor", "Sign"), ""),
}  # fmt: skip
_UNPOOLING = {"Reshape": "output_shape special_zero", "Broadcast": "data target_shape", "ScatterElementsUpdate": "axis"}
_PAST_THE_END = 2**31 - 1


def _limits(pool: Pool) -> dict[str, Any]:
    return {
        "channel windows": pool.channel_window > 1,
        "lp": pool.op == "lp",
        # A window that holds only the lowest integer would get the first index of its plane.
        "indices of integers": pool.indices and pool.quantization,
        "adaptive windows": pool.output_size and (pool.indices or pool.quantization),
        # With padding counted, it would count the overhang too.
        "this divisor": pool.divisor or (pool.ceil_mode and pool.counts_padding),
        # It refuses a window that is larger than the padded input, even with ceil_torch.
        "this padding": pool.fits_in(pool.pads) or (pool.ceil_mode and (pool.overfills or pool.dilated)),
    }


def _limits_without_ceil_torch(pool: Pool) -> dict[str, Any]:
    """Return the limits of a model that has only `ceil`. That would keep a last window that `ceil_mode` drops."""
    return _limits(pool) | {"ceil_torch": pool.ceil_mode}


def _pool(graph: GraphBuilder, pool: Pool, x: Edge, y: Edge) -> Edge:
    name = "MaxPool" if pool.op == "max" else "AvgPool"
    if pool.output_size:
        # The CPU plugin cannot compile an AdaptiveMaxPool whose indices are 64 bits wide, even if they are not used.
        narrow = {"index_element_type": "i32"} if pool.op == "max" else {}
        return graph.add(f"Adaptive{name}", [x, Constant("output_shape", pool.output_size, "int32")], y, narrow)
    attributes: dict[str, Any] = {"kernel_shape": pool.ksize, "strides": pool.strides}
    attributes |= {"dilations": pool.dilations} if pool.dilated else {}
    if pool.pads:
        attributes |= {"pads_begin": [pair[0] for pair in pool.pads], "pads_end": [pair[1] for pair in pool.pads]}
    if pool.padding.startswith("SAME"):
        attributes["auto_pad"] = "same_upper" if pool.padding == "SAME" else "same_lower"
    attributes |= {"rounding_type": "ceil_torch"} if pool.ceil_mode else {}
    attributes |= {"exclude_pad": not pool.counts_padding} if pool.op == "avg" and pool.padding != "VALID" else {}
    return graph.add(name, [x], y, attributes)


def _add_taps(graph: GraphBuilder, taps: act.AddTaps, x: Edge, y: Edge) -> Edge:
    starts, stops = graph.loop_over_window(taps)
    ends = [Expression("or", (stop, _PAST_THE_END)) for stop in stops]
    limits: dict[str, Any] = {"start": starts, "stop": ends, "step": taps.strides, "axes": [*range(2, len(x.shape))]}
    inputs = [Constant(name, numbers, "int64") for name, numbers in limits.items()]
    return graph.add_up("Add", graph.add("Slice", [x, *inputs], y.named("part")))


def _arithmetic(graph: GraphBuilder, action: act.Binary, x: Edge, y: Edge) -> Edge:
    """Add one operation in such a way that the compiler keeps its rounding.

    It would turn a division into a product, and merge or reorder neighbouring sums and products of constants.
    Scaling by a power of two rounds nothing, and so needs no such care.
    """
    function, operand = action.function, action.operand
    following = graph.following.function if isinstance(graph.following, act.Binary) else None
    is_exact = function != "add" and isinstance(operand, float) and math.frexp(operand)[0] == 0.5
    is_fed = not is_exact and (function == "add" or (function == "multiply" and following is not None))
    mark = {"rt_info": "nonconvertable_divide_0"} if function == "divide" and not is_exact else {}
    result = graph.add(_FUNCTIONS[function], [x, Constant("right", operand, x.dtype, is_fed=is_fed)], y, mark)
    if function == "multiply" and is_fed and following == "add":
        remark = "This keeps the product and the sum from being fused, and so rounded only once."
        return graph.add("Maximum", [result, Constant("right", -math.inf, x.dtype, is_fed=True)], y, remark=remark)
    return result


def _scatter(graph: GraphBuilder, action: act.Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    assert isinstance(action, act.Scatter)
    fill, shape = Constant("data", action.fill, y.dtype), Constant("target_shape", y.shape, "int64")
    zeros = graph.add("Broadcast", [fill, shape], y.named("zeros"))
    return graph.add("ScatterElementsUpdate", [zeros, indices, values, Constant("axis", 1, "int64")], y)


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    def add(operator: str, *constants: Constant, **attributes: Any) -> Edge:
        return graph.add(operator, [x, *constants], y, attributes)

    match action:
        case Pool():
            return _pool(graph, action, x, y)
        case act.Expand(axis) | act.Squeeze(axis):
            return add("Unsqueeze" if isinstance(action, act.Expand) else "Squeeze", Constant("axes", [axis], "int64"))
        case act.Transpose(order):
            return add("Transpose", Constant("input_order", order, "int64"))
        case act.Reshape(shape):
            return add("Reshape", Constant("output_shape", shape, "int64"), special_zero=False)
        case act.Pad(pads, fill):
            begins, ends = ([0, 0, *(pair[side] for pair in pads)] for side in (0, 1))
            cells = Constant("pads_begin", begins, "int64"), Constant("pads_end", ends, "int64")
            return add("Pad", *cells, Constant("pad_value", fill, x.dtype), pad_mode="constant")
        case act.Gather(axis, cells):
            return add("Gather", Constant("indices", cells, "int64"), axis=axis)
        case act.Total(axes):
            return add("ReduceSum", Constant("axes", axes, "int64"), keep_dims=True)
        case act.AddTaps():
            return _add_taps(graph, action, x, y)
        case act.Renumber():
            return renumber(graph, action, x, _ON_INDICES)
        case act.Unary("round"):
            return add("Round", mode="half_to_even")
        case act.Unary("truncate"):
            whole = graph.add("Floor", [graph.add("Abs", [x], y.named("whole"))], y.named("whole"))
            return graph.add("Multiply", [whole, graph.add("Sign", [x], y.named("sign"))], y)
        case act.Unary(function):
            return add(_FUNCTIONS[function])
        case act.Binary():
            return _arithmetic(graph, action, x, y)
        case act.Clip(lowest, highest):
            return add("Clamp", min_value=lowest, max_value=highest)
        case act.Cast(dtype):
            return add("Convert", destination_type=_TYPES[dtype])
    raise AssertionError(action)


_TARGET = Target(
    _limits,
    _write,
    snippet,
    _OPERATORS,
    channels_first=True,
    has_float64=False,
    foreign_types=("bfloat16", "int64"),  # The plugin narrows int64 to 32 bits on its way in.
    casts_truncate=False,  # A Convert truncates, but the plugin may drop it for a change of layout that rounds.
    passes_nan=False,
    integer_maxima=("int8", "uint8"),
    departs=departure,
    largest_index=2**23,  # It divides integers as float32.
    unpooler=Unpooler(_scatter, _UNPOOLING, lacks=("float64",), most_cells=2**31 - 1),
)

TARGETS = {"ceil_torch": _TARGET, "ceil": _TARGET._replace(limits=_limits_without_ceil_torch)}

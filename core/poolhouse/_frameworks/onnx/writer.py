"""How a layer is written in ONNX."""

from typing import Any

import numpy as np

from .. import actions as act
from ..actions import Action, Pool
from ..dialect import Quantization
from ..graph import Constant, Edge, GraphBuilder
from ..indices import IndexOperators, renumber
from ..sizes import Expression
from ..target import Target
from . import unpooling
from .departures import departure, fused_departure
from .snippet import TYPE_CODES, snippet

_FUNCTIONS = {
    "add": "Add", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "negate": "Neg", "abs": "Abs", "round": "Round", "floor": "Floor",
}  # fmt: skip
_ON_INDICES = IndexOperators("Div", "Mod", "Gather", "Mul", "Add", "B", unpooling.count_up, unpooling.as_input)
_WINDOW = "kernel_shape strides dilations pads auto_pad ceil_mode"
_OPERATORS = {
    "MaxPool": _WINDOW, "AveragePool": f"{_WINDOW} count_include_pad", "LpPool": f"{_WINDOW} p",
    "GlobalMaxPool": "", "GlobalAveragePool": "", "ReduceSum": "axes", "ConvInteger": "w group strides dilations",
    "Unsqueeze": "axes", "Squeeze": "axes", "Transpose": "perm", "Pad": "pads constant_value",
    "Gather": "data indices cells axis", "Slice": "starts ends axes steps", "Clip": "min max", "Cast": "to",
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), "scale zero_point"),
    **dict.fromkeys(("Add", "Mul", "Div", "Pow", "Mod"), "B"),
    **dict.fromkeys(("Neg", "Abs", "Round", "Floor"), ""),
}  # fmt: skip
_PAST_THE_END = 2**62


def _limits(pool: Pool) -> dict[str, Any]:
    is_global = set(pool.output_size) == {1} and pool.op != "lp"  # There is no kernel for opset 22's GlobalLpPool.
    return {
        "channel windows": pool.channel_window > 1,
        "this divisor": pool.divisor,
        "a fractional p": not float(pool.p).is_integer(),
        "adaptive windows": pool.output_size
        and (not is_global or pool.indices or (pool.quantization and pool.op == "max")),
        "dilation in a fused average": pool.quantization and pool.op == "avg" and pool.dilated,
        # onnxruntime's SAME is not the specification's in these cases.
        "this padding": pool.fits_in(pool.pads) or (pool.padding.startswith("SAME") and (pool.dilated or pool.skips)),
    }


def _steps(window: Pool | act.Convolve) -> dict[str, Any]:
    """Return the strides and the dilations, each unless it is the default."""
    steps = {"strides": window.strides, "dilations": window.dilations}
    return {name: cells for name, cells in steps.items() if max(cells) > 1}


def _pool(pool: Pool) -> tuple[str, dict[str, Any]]:
    """Return the name and the attributes of the operator."""
    name = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[pool.op]
    attributes: dict[str, Any] = {"p": int(pool.p)} if pool.op == "lp" and pool.p != 2 else {}
    if pool.output_size:
        return f"Global{name}", attributes
    attributes |= {"kernel_shape": pool.ksize} | _steps(pool)
    attributes |= {"pads": [pair[side] for side in (0, 1) for pair in pool.pads]} if pool.pads else {}
    if pool.padding.startswith("SAME"):
        attributes["auto_pad"] = "SAME_UPPER" if pool.padding == "SAME" else pool.padding
    attributes |= {"ceil_mode": 1} if pool.ceil_mode else {}
    return name, attributes | ({"count_include_pad": 1} if pool.counts_padding and pool.op == "avg" else {})


def _scale_and_zero(quantization: Quantization, stored: str) -> list[Constant]:
    return [Constant("scale", quantization.scale, "float32"), Constant("zero_point", quantization.zero_point, stored)]


def _integer_average(graph: GraphBuilder, pool: Pool, x: Edge, y: Edge) -> Edge:
    """Add three nodes, which a default session fuses into one."""
    assert pool.quantization and pool.output_quantization
    name, attributes = _pool(pool)
    floats = _write(graph, act.Dequantize(pool.quantization), x, Edge(y.name, "float32", x.shape))
    floats = graph.add(name, [floats], Edge(y.name, "float32", y.shape), attributes)
    return _write(graph, act.Quantize(pool.output_quantization, y.dtype), floats, y)


def _add_taps(graph: GraphBuilder, taps: act.AddTaps, x: Edge, y: Edge) -> Edge:
    starts, stops = graph.loop_over_window(taps)
    ends = [Expression("or", (stop, _PAST_THE_END)) for stop in stops]
    limits: dict[str, Any] = {"starts": starts, "ends": ends, "axes": [*range(2, len(x.shape))], "steps": taps.strides}
    inputs = [Constant(name, numbers, "int64") for name, numbers in limits.items()]
    return graph.add_up("Add", graph.add("Slice", [x, *inputs], y.named("part")))


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    def add(operator: str, *constants: Constant, **attributes: Any) -> Edge:
        return graph.add(operator, [x, *constants], y, attributes)

    match action:
        case Pool(op="avg") if action.quantization:
            return _integer_average(graph, action, x, y)
        case Pool():
            name, attributes = _pool(action)
            return add(name, **attributes)
        case act.Expand(axis) | act.Squeeze(axis):
            return add("Unsqueeze" if isinstance(action, act.Expand) else "Squeeze", Constant("axes", [axis], "int64"))
        case act.Transpose(order):
            return add("Transpose", perm=order)
        case act.Reshape():
            return unpooling.reshape(graph, x, y)
        case act.Pad(pads, fill):
            pool = graph.following
            if fill == 0 and isinstance(pool, Pool) and not pool.quantization and pool.fits_in(pads):
                fill = -0.0  # The optimizer would fold a pad of 0.0 into the operator, which cannot take so wide a one.
            cells = [pair[side] for side in (0, 1) for pair in [[0, 0], [0, 0], *pads]]
            return add("Pad", Constant("pads", cells, "int64"), Constant("constant_value", fill, x.dtype))
        case act.Gather(axis, cells):
            return add("Gather", Constant("indices", cells, "int64"), axis=axis)
        case act.Total(axes):
            return add("ReduceSum", Constant("axes", axes, "int64"))
        case act.Convolve():
            repeats = [[1, size - 1] if size > 1 else [1] for size in (action.channels, 1, *action.ksize)]
            ones = act.Table(np.ones([*map(len, repeats)], int).tolist(), repeats)
            groups = {"group": action.channels} if action.channels > 1 else {}
            return add("ConvInteger", Constant("w", ones, x.dtype), **groups, **_steps(action))
        case act.LookUp(table, dtype):
            return graph.add("Gather", [Constant("data", table, dtype), x], y)
        case act.AddTaps():
            return _add_taps(graph, action, x, y)
        case act.Renumber():
            return renumber(graph, action, x, _ON_INDICES)
        case act.Unary(function):
            return add(_FUNCTIONS[function])
        case act.Binary(function, operand):
            return add(_FUNCTIONS[function], Constant("B", operand, x.dtype))
        case act.Clip(lowest, highest):
            return add("Clip", Constant("min", lowest, x.dtype), Constant("max", highest, x.dtype))
        case act.Cast(dtype):
            return add("Cast", to=TYPE_CODES[dtype])
        case act.Dequantize(quantization):
            return add("DequantizeLinear", *_scale_and_zero(quantization, x.dtype))
        case act.Quantize(quantization, dtype):
            return add("QuantizeLinear", *_scale_and_zero(quantization, dtype))
    raise AssertionError(action)


_FUSED = Target(
    _limits,
    _write,
    snippet,
    _OPERATORS,
    has_default_strides=True,
    channels_first=True,
    foreign_types=("bfloat16",),
    integer_maxima=("int8", "uint8"),
    integer_averages=("int8", "uint8"),
    averages_plain_integers=False,
    requantizes=lambda given, wanted: True,
    departs=fused_departure,
    computes_in_int32=True,
    convolves=("int8", "uint8"),
    quantizes=("int8", "uint8", "int16", "uint16"),
    quantizer="quantize",
    fuses_quantization=True,
    unpooler=unpooling.UNPOOLER,
)

TARGETS = {"unfused": _FUSED._replace(also_runs_as=("onnx/fused",), departs=departure), "fused": _FUSED}

"""How a layer is written in TFLite."""

from typing import Any

from ..._types import float32
from .. import actions as act
from ..actions import Action, Numbers, Pool, clipping
from ..graph import Constant, Edge, GraphBuilder
from ..indices import IndexOperators, renumber
from ..quantization import Quantization
from ..sizes import Expression, Size
from ..target import Target
from . import unpooling
from .departures import departure
from .integers import micro_lacks, micro_note, rescaling_error
from .snippet import snippet

_POOLS = {"max": "MAX_POOL_2D", "avg": "AVERAGE_POOL_2D", "lp": "L2_POOL_2D"}
_FUNCTIONS = {"multiply": "MUL", "power": "POW", "divide": "DIV", "negate": "NEG"}
_ON_INDICES = IndexOperators("FLOOR_DIV", "FLOOR_MOD", "GATHER", "MUL", "ADD", "y", unpooling.count_up)
_OPERATORS = {
    **dict.fromkeys(_POOLS.values(), "filter_height filter_width stride_h stride_w padding fused_activation_function"),
    "MEAN": "axis keep_dims", "SUM": "axis keep_dims", "EXPAND_DIMS": "axis", "SQUEEZE": "squeeze_dims",
    "TRANSPOSE": "perm", "PAD": "paddings", "PADV2": "paddings constant_values", "GATHER": "params indices axis",
    "STRIDED_SLICE": "begin end strides end_mask",
    **dict.fromkeys(("DEQUANTIZE", "QUANTIZE"), "scale zero_point"),
    **dict.fromkeys(("ADD", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM"), "y"),
    **dict.fromkeys(("CAST", "NEG", "ABS", "ROUND", "FLOOR"), ""),
}  # fmt: skip


def _limits(pool: Pool) -> dict[str, Any]:
    return {
        "indices": pool.indices,
        "channel windows": pool.channel_window > 1,
        "dilation": pool.dilated,
        "adaptive windows": pool.output_size,
        "this divisor": pool.counts_padding or pool.divisor,
        "this padding": pool.ceil_mode or pool.padding not in ("VALID", "SAME"),
        "any p but 2": pool.p != 2,
    }


def _mean_limits(pool: Pool) -> dict[str, Any]:
    is_global_average = pool.op == "avg" and set(pool.output_size) == {1} and not pool.divisor
    return {"all but global averages": not is_global_average}


def _add_taps(graph: GraphBuilder, taps: act.AddTaps, x: Edge, y: Edge) -> Edge:
    starts, stops = graph.loop_over_window(taps)
    limits: dict[str, Any] = {"begin": [0, *starts, 0], "end": [0, *stops, 0], "strides": [1, *taps.strides, 1]}
    # A slice runs to the end of each axis whose bit is set: the batch, the channels, and any that stops at 0.
    mask: Size = 0b1001
    for axis, stop in enumerate(stops, 1):
        mask = Expression("+", (mask, Expression("==", (stop, 0)) * 2**axis))
    inputs = [Constant(name, numbers, "int32") for name, numbers in limits.items()]
    return graph.add_up("ADD", graph.add("STRIDED_SLICE", [x, *inputs], y.named("part"), {"end_mask": mask}))


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    def add(operator: str, *constants: Constant, **attributes: Any) -> Edge:
        return graph.add(operator, [x, *constants], y, attributes)

    def operand(name: str, numbers: Numbers) -> Constant:
        return Constant(name, numbers, x.dtype, x.quantization)

    match action:
        case Pool() if action.output_size:
            return add("MEAN", Constant("axis", [1, 2], "int32"), keep_dims=True)
        case Pool(op, [height, width], [down, across]):
            window = {"filter_height": height, "filter_width": width, "stride_h": down, "stride_w": across}
            modes = {"padding": action.padding, "fused_activation_function": action.activation}
            return add(_POOLS[op], **window, **modes)
        case act.Expand(axis):
            return add("EXPAND_DIMS", Constant("axis", axis, "int32"))
        case act.Squeeze(axis):
            return add("SQUEEZE", squeeze_dims=[axis])
        case act.Transpose(order):
            return add("TRANSPOSE", Constant("perm", order, "int32"))
        case act.Reshape():
            return unpooling.reshape(graph, x, y)
        case act.Renumber():
            return renumber(graph, action, x, _ON_INDICES)
        case act.Pad(pads, fill, for_max):  # PAD fills with the zero point, as an average needs.
            paddings = Constant("paddings", [[0, 0], *pads, [0, 0]], "int32")
            return add("PADV2", paddings, operand("constant_values", fill)) if for_max else add("PAD", paddings)
        case act.Gather(axis, cells):
            return add("GATHER", Constant("indices", cells, "int32"), axis=axis)
        case act.Total(axes):
            return add("SUM", Constant("axis", axes, "int32"), keep_dims=True)
        case act.AddTaps():
            return _add_taps(graph, action, x, y)
        case act.Unary(function):
            return add(_FUNCTIONS.get(function, function.upper()))
        case act.Binary(function, numbers):
            return add(_FUNCTIONS.get(function, function.upper()), operand("y", numbers))
        case act.Clip(lowest, highest):
            for name, bound in clipping(lowest, highest, x.dtype, "MAXIMUM", "MINIMUM"):
                x = graph.add(name, [x, operand("y", bound)], y)
            return x
        case act.Rescale(factor=1):
            return graph.add("QUANTIZE", [x], y, listed=action.wanted._asdict())
        case act.Rescale():  # The constant is one step of a scale that is the factor.
            return add("MUL", Constant("y", 1, x.dtype, Quantization(float32(action.factor), 0)))
        case act.LookUp(table, dtype):
            return graph.add("GATHER", [Constant("params", table, dtype, y.quantization), x], y)
        case act.Cast():
            return add("CAST")
        case act.Dequantize(quantization) | act.Quantize(quantization):  # The scale belongs to the tensor of integers.
            name = "QUANTIZE" if isinstance(action, act.Quantize) else "DEQUANTIZE"
            return graph.add(name, [x], y, listed=quantization._asdict())
    raise AssertionError(action)


def _write_for_reference(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    """Write a MEAN of bytes so that a default interpreter runs the reference kernel.

    It has two faster kernels, which round in their own ways. Neither runs if the axes are an input and are not kept.
    """
    if not (isinstance(action, Pool) and x.dtype in ("int8", "uint8")):
        return _write(graph, action, x, y)
    batch, _, _, channels = y.shape
    axes = Constant("axis", [1, 2], "int32", is_fed=True)
    remark = "A default interpreter runs the reference MEAN if the axes are an input and are not kept."
    mean = graph.add("MEAN", [x, axes], y._replace(shape=[batch, channels]), remark=remark)
    return _write(graph, act.Expand(1), _write(graph, act.Expand(1), mean, y._replace(shape=[batch, 1, channels])), y)


_INTEGERS = ("int8", "uint8", "int16")

_POOL = Target(
    _limits,
    _write,
    snippet,
    _OPERATORS,
    stated_defaults={"fused_activation_function": "NONE"},
    borrows=("tflite/mean",),
    ranks=(2,),
    has_float64=False,
    foreign_types=("bfloat16",),
    sums_in_order=False,
    passes_nan=False,
    fuses_activation=True,
    integer_maxima=_INTEGERS,
    integer_averages=_INTEGERS,
    departs=departure,
    computes_in_int32=True,
    rescaling_error=rescaling_error,
    device_lacks=micro_lacks,
    quantizes=_INTEGERS,
    symmetric=("int16",),
    unpooler=unpooling.UNPOOLER,
)
_MEAN = _POOL._replace(
    limits=_mean_limits,
    gathers=False,
    fuses_activation=False,
    integer_maxima=(),
    requantizes=lambda given, wanted: True,
)
# A device takes the axes as a constant. The kernel then depends on the interpreter, so `exact` must hold on both.
_FOR_DEVICES = {"write": _write, "also_runs_as": ("tflite/mean_xnnpack",)}

TARGETS = {
    "pool": _POOL,
    "mean": _MEAN._replace(write=_write_for_reference, borrows=("tflite",), without_floats=_FOR_DEVICES),
    "mean_xnnpack": _MEAN._replace(borrows=("tflite", "tflite/mean"), device_note=micro_note),
}

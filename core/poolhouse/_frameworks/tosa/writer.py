"""How a layer is written in TOSA."""

import math
from typing import Any

import numpy as np

from ..._types import RANGES
from .. import actions as act
from ..actions import Action, Pool
from ..graph import Constant, Edge, GraphBuilder
from ..sizes import Expression
from ..target import Target, Unpooler
from .division import NO_SHIFT, divide
from .snippet import snippet

_UNSIGNED = ("uint8", "uint16")
"""TOSA has no such types, so their bits travel as signed integers."""
_FUNCTIONS = {"add": "ADD", "multiply": "MUL", "power": "POW"}
_OPERATORS = {
    "MAX_POOL2D": "kernel stride pad nan_mode", "AVG_POOL2D": "kernel stride pad acc_type input_zp output_zp",
    "RESHAPE": "shape new_axis drop_axis", "TRANSPOSE": "perms", "PAD": "padding pad_const",
    "SLICE": "start size drop_last", "GATHER": "values indices", "REDUCE_SUM": "axis", "CAST": "type",
    "RESCALE": "multiplier shift input_zp output_zp scale32 rounding_mode per_channel input_unsigned output_unsigned",
    "CLAMP": "min_val max_val nan_mode", "MUL": "input2 shift splitter high low reciprocal larger_reciprocal",
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), "input2 nan_mode"),
    **dict.fromkeys(("ADD", "POW", "INTDIV", "BITWISE_AND"), "input2"),
    **dict.fromkeys(("SUB", "ABS", "FLOOR", "CEIL", "GREATER", "SELECT"), ""),
}  # fmt: skip


def _limits(pool: Pool) -> dict[str, Any]:
    return {
        "indices": pool.indices,
        "channel windows": pool.channel_window > 1,
        "lp": pool.op == "lp",
        "dilation": pool.dilated,
        "adaptive windows": pool.output_size,
        "this divisor": pool.counts_padding or pool.divisor,
        "this padding": pool.ceil_mode or pool.padding.startswith("SAME") or pool.fits_in(pool.pads),
    }


def _pool(graph: GraphBuilder, pool: Pool, x: Edge, y: Edge) -> Edge:
    pad = [cells for pair in pool.pads or [[0, 0], [0, 0]] for cells in pair]
    window: dict[str, Any] = {"kernel": pool.ksize, "stride": pool.strides, "pad": pad}
    if pool.op == "max":
        return graph.add("MAX_POOL2D", [x], y, window | {"nan_mode": "PROPAGATE"})
    sides = {"input_zp": pool.quantization, "output_zp": pool.output_quantization}
    zeros = [Constant(name, quant.zero_point if quant else 0, x.dtype, rank=1) for name, quant in sides.items()]
    return graph.add("AVG_POOL2D", [x, *zeros], y, window | {"acc_type": "INT32" if pool.quantization else "FP32"})


def _cast(graph: GraphBuilder, x: Edge, y: Edge) -> Edge:
    """Cast `x` to the type of `y`. Unsigned integers go through int32, where a mask clears the extended sign."""

    def cast(source: Edge, dtype: str) -> Edge:
        result = y._replace(dtype=dtype)
        return source if source.dtype == dtype else graph.add("CAST", [source], result, listed={"type": dtype})

    if x.dtype in _UNSIGNED:
        wide = cast(x, "int32")
        x = graph.add("BITWISE_AND", [wide, Constant("input2", RANGES[x.dtype][1], "int32", rank=4)], wide)
    elif y.dtype in _UNSIGNED:
        x = cast(x, "int32")
    return cast(x, y.dtype)


def _reshape(graph: GraphBuilder, x: Edge, y: Edge, listed: dict[str, int] | None = None) -> Edge:
    return graph.add("RESHAPE", [x, Constant("shape", y.shape, "shape")], y, listed=listed)


def _gather(graph: GraphBuilder, x: Edge, axis: int, cells: list[int] | Expression, y: Edge) -> Edge:
    """Pick cells along an axis. GATHER picks along the second of three axes, with indices for each of the first."""
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    flat = _reshape(graph, x, y._replace(shape=[before, x.shape[axis], after]))
    indices = Constant("indices", Expression("*", ([cells], before)), "int32", rank=2)
    picked = y._replace(shape=[before, y.shape[axis], after])
    return _reshape(graph, graph.add("GATHER", [flat, indices], picked, listed={"indices": cells}), y)


def _add_taps(graph: GraphBuilder, taps: act.AddTaps, x: Edge, y: Edge) -> Edge:
    """SLICE has no strides, so each tap's rows are gathered, and then its columns from those."""
    for axis, name in ((1, "rows"), (2, "part")):
        start, stride = graph.loop(taps, axis - 1), taps.strides[axis - 1]
        cells = Expression("range", (start, Expression("+", (start, y.shape[axis] * stride)), stride))
        x = _gather(graph, x, axis, cells, Edge(name, x.dtype, [*y.shape[: axis + 1], *x.shape[axis + 1 :]]))
    return graph.add_up("ADD", x)


def _look_up(graph: GraphBuilder, table: act.Table, x: Edge, y: Edge) -> Edge:
    """GATHER takes one row of positions, and a table of one column. Its entries are stated as signed integers."""
    signed, count = y.dtype.removeprefix("u"), math.prod(x.shape)
    column = np.array(table.values, y.dtype).view(signed).reshape(1, -1, 1).tolist()
    values = Constant("values", act.Table(column, [[1], *table.repeats, [1]]), signed)
    positions = _reshape(graph, x, x._replace(shape=[1, count]))
    return _reshape(graph, graph.add("GATHER", [values, positions], y._replace(shape=[1, count, 1])), y)


def _scatter(graph: GraphBuilder, action: act.Placement, values: Edge, indices: Edge, y: Edge) -> Edge:
    """SCATTER moves cells of any number of channels, here one. Its fill is stated as a signed integer."""
    assert isinstance(action, act.Scatter)
    signed, cells = y.dtype.removeprefix("u"), y._replace(shape=[*y.shape, 1])
    fill = Constant("input1", np.array(action.fill, y.dtype).view(signed).item(), signed, rank=3)
    zeros = graph.add("TILE", [fill, Constant("multiples", cells.shape, "shape")], cells.named("zeros"))
    column = _reshape(graph, values, values._replace(shape=[*values.shape, 1]))
    return graph.add("SCATTER", [zeros, indices, column], cells)


def _rescaling_error(action: act.Rescale, dtype: str) -> float | None:
    """RESCALE rounds once, after a product with 31 bits. Its shift must leave room for any input of the type."""
    sides = (dtype, action.given), (action.dtype, action.wanted)
    is_able = all(kind == "int8" or (kind == "int16" and not quant.zero_point) for kind, quant in sides)
    return 0.501 if is_able and 2**-30 <= action.ratio <= 2**12 else None


def _rescale(graph: GraphBuilder, action: act.Rescale, x: Edge, y: Edge) -> Edge:
    fraction, exponent = math.frexp(action.ratio)
    constants = [
        Constant("multiplier", int(fraction * 2**31), "int32", rank=1),
        Constant("shift", 31 - exponent, "int8", rank=1),
        Constant("input_zp", action.given.zero_point, x.dtype, rank=1),
        Constant("output_zp", action.wanted.zero_point, y.dtype, rank=1),
    ]
    flags = dict.fromkeys(("per_channel", "input_unsigned", "output_unsigned"), False)
    return graph.add("RESCALE", [x, *constants], y, {"scale32": True, "rounding_mode": "SINGLE_ROUND", **flags})


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    match action:
        case Pool():
            return _pool(graph, action, x, y)
        case act.Expand(axis) | act.Squeeze(axis):
            return _reshape(graph, x, y, {"new_axis" if isinstance(action, act.Expand) else "drop_axis": axis})
        case act.Transpose(order):
            return graph.add("TRANSPOSE", [x], y, {"perms": order})
        case act.Reshape():
            return _reshape(graph, x, y)
        case act.Pad(pads, fill):
            padding = Constant("padding", [cells for pair in [[0, 0], *pads, [0, 0]] for cells in pair], "shape")
            return graph.add("PAD", [x, padding, Constant("pad_const", fill, x.dtype, rank=1)], y)
        case act.Crop(cells):
            limits = Constant("start", [0] * len(y.shape), "shape"), Constant("size", y.shape, "shape")
            return graph.add("SLICE", [x, *limits], y, listed={"drop_last": [0, *cells, 0]})
        case act.Gather(axis, cells):
            return _gather(graph, x, axis, cells, y)
        case act.Total(axes):
            for axis in axes:
                shape = [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
                x = graph.add("REDUCE_SUM", [x], y._replace(shape=shape), {"axis": axis})
            return x
        case act.AddTaps():
            return _add_taps(graph, action, x, y)
        case act.Unary("negate"):
            return _write(graph, act.Binary("multiply", -1.0), x, y)
        case act.Unary("round"):  # A cast to integers rounds a half to the even neighbour.
            return _cast(graph, _cast(graph, x, y._replace(dtype="int32")), y)
        case act.Unary("truncate"):
            above, below = y.named("above"), y.named("below")
            above = graph.add("FLOOR", [_write(graph, act.Clip(0.0, math.inf), x, above)], above)
            below = graph.add("CEIL", [_write(graph, act.Clip(-math.inf, 0.0), x, below)], below)
            return graph.add("ADD", [above, below], y)
        case act.Unary(function):
            return graph.add(function.upper(), [x], y)
        case act.Rescale():
            return _rescale(graph, action, x, y)
        case act.LookUp(table):
            return _look_up(graph, table, x, y)
        case act.Binary("divide", divisors) if x.dtype == "int32":
            return graph.add("INTDIV", [x, Constant("input2", divisors, x.dtype, rank=4)], y)
        case act.Binary("divide", float(divisor)) if math.frexp(divisor)[0] == 0.5:  # It is a power of two.
            return _write(graph, act.Binary("multiply", 1 / divisor), x, y)
        case act.Binary("divide", divisors):
            return divide(graph, x, divisors, y)
        case act.Binary(function, operand):
            inputs = [Constant("input2", operand, x.dtype, rank=4), *([NO_SHIFT] if function == "multiply" else [])]
            return graph.add(_FUNCTIONS[function], [x, *inputs], y, listed={"input2": operand})
        case act.Clip(lowest, highest) if x.dtype == "int32":  # CLAMP does not take this type.
            for name, bound in act.clipping(lowest, highest, x.dtype, "MAXIMUM", "MINIMUM"):
                x = graph.add(name, [x, Constant("input2", bound, x.dtype, rank=4)], y, {"nan_mode": "PROPAGATE"})
            return x
        case act.Clip(lowest, highest):
            bounds = {"min_val": lowest, "max_val": highest}
            return graph.add("CLAMP", [x], y, {**bounds, "nan_mode": "PROPAGATE"}, listed=bounds)
        case act.Cast():
            return _cast(graph, x, y)
    raise AssertionError(action)


TARGETS = {
    "": Target(
        _limits,
        _write,
        snippet,
        _OPERATORS,
        fits_exactly=True,
        ranks=(2,),
        has_float64=False,
        foreign_types=("bfloat16", "float64", "int64"),
        sums_in_order=False,
        casts_truncate=False,
        passes_nan=False,
        raises_negatives=False,
        integer_maxima=("int8", "int16"),
        integer_averages=("int8", "int16"),
        requantizes=lambda given, wanted: given.scale == wanted.scale,
        computes_in_int32=True,
        rescaling_error=_rescaling_error,
        symmetric=("int16",),
        unpooler=Unpooler(
            _scatter,
            {"TILE": "input1 multiples", "SCATTER": ""},
            forbids_repeats=True,
            index_type="int32",
            most_cells=(2**31 - 1) // 4,  # A tensor has less than 2 GiB.
        ),
    )
}

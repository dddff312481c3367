"""How a layer is written in PyTorch."""

from functools import partial
from typing import Any

from .. import actions as act
from .. import eager
from ..actions import Action, Pool
from ..graph import Constant, Edge, GraphBuilder, GraphNode, TargetGraph
from ..indices import IndexOperators, renumber
from ..printing import call, keywords, statements
from ..sizes import Expression
from ..target import Departure, Target, Usage
from .unpooling import UNPOOLER

_COUNT_UP = partial(eager.count_up, "arange", "reshape")
_ON_INDICES = IndexOperators("floor_divide", "remainder", "take", "mul", "add", "other", _COUNT_UP)
_FUNCTIONS = {"multiply": "mul", "divide": "div", "negate": "neg"}
_SIGNS = {"add": "+", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%"}
_POOLS = {
    "max_pool": "kernel_size stride padding dilation ceil_mode return_indices",
    "avg_pool": "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    "lp_pool": "norm_type kernel_size stride",
    "adaptive_max_pool": "output_size return_indices",
    "adaptive_avg_pool": "output_size",
}
OTHER_OPERATORS = {
    "unsqueeze": "dim", "squeeze": "dim", "permute": "dims", "pad": "pad value", "index_select": "index dim",
    "sum": "dim keepdim dtype", "slice": "begin end strides", "pow": "exponent", "clamp": "min max", "to": "dtype",
    "take": "cells", "arange": "limit", "reshape": "shape",
    **dict.fromkeys(_SIGNS, "other"),
    **dict.fromkeys(("neg", "abs", "round", "floor"), ""),
}  # fmt: skip
"""Its operators other than pooling."""


def _limits(pool: Pool) -> dict[str, Any]:
    halves = all(pair[0] == pair[1] <= size // 2 for pair, size in zip(pool.pads, pool.ksize, strict=False))
    is_padded, is_sum = bool(pool.pads or pool.ceil_mode), pool.op != "max"
    return {
        "channel windows": pool.channel_window > 1,
        "padding that is uneven or over half a window": pool.padding.startswith("SAME") or not halves,
        "3-D windows larger than the input": is_sum and len(pool.ksize) == 3 and pool.overfills and is_padded,
        "dilated averages": is_sum and pool.dilated,
        "a padded or adaptive lp": pool.op == "lp" and (is_padded or pool.output_size),
        "this divisor": pool.divisor and (len(pool.ksize) == 1 or pool.output_size),
    }


def _departs(usage: Usage) -> Departure | None:
    pool = usage.pool
    if pool.op != "avg" or not pool.quantization:
        return None
    if set(usage.sizes) == {1} and not usage.is_whole:
        return Departure("PyTorch scrambles the quantized average of a padded image of one cell")
    if len(pool.output_size) == 3 and pool.channels_last:
        return Departure("PyTorch has one more rounding for an adaptive 3-D average with channels last")
    return None


def _pool_attributes(pool: Pool) -> dict[str, Any]:
    extras: dict[str, Any] = {"return_indices": True} if pool.indices else {}
    if pool.output_size:
        return {"output_size": pool.output_size} | extras
    strides = {"stride": pool.strides} if pool.strides != pool.ksize else {}
    if pool.op == "lp":
        ksize = pool.ksize if len(pool.ksize) > 1 else pool.ksize[0]
        return {"norm_type": pool.p, "kernel_size": ksize} | strides
    extras |= {"padding": [before for before, _ in pool.pads]} if pool.pads else {}
    extras |= {"dilation": pool.dilations} if pool.dilated else {}
    extras |= {"ceil_mode": True} if pool.ceil_mode else {}
    skips_padding = pool.op == "avg" and pool.pads and not (pool.counts_padding or pool.divisor)
    extras |= {"count_include_pad": False} if skips_padding else {}
    extras |= {"divisor_override": pool.divisor} if pool.divisor else {}
    return {"kernel_size": pool.ksize} | strides | extras


def _pool_name(pool: Pool) -> str:
    return f"{'adaptive_' * bool(pool.output_size)}{pool.op}_pool{len(pool.ksize)}d"


def write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    def add(operator: str, *constants: Constant, **attributes: Any) -> Edge:
        return graph.add(operator, [x, *constants], y, attributes)

    match action:
        case Pool():
            return add(_pool_name(action), **_pool_attributes(action))
        case act.Expand(axis) | act.Squeeze(axis):
            return add("unsqueeze" if isinstance(action, act.Expand) else "squeeze", dim=axis)
        case act.Transpose(order):
            return add("permute", dims=order)
        case act.Reshape(shape):
            return add("reshape", shape=shape)
        case act.Pad(pads, fill):
            return add(
                "pad", pad=[cells for pair in reversed(pads) for cells in pair], **({"value": fill} if fill else {})
            )
        case act.Gather(axis, cells):
            return add("index_select", Constant("index", cells, "int64"), dim=axis)
        case act.Total(axes):  # A sum of integers would otherwise be int64.
            return add("sum", dim=axes, keepdim=True, **({"dtype": x.dtype} if x.dtype == "int32" else {}))
        case act.AddTaps():
            return eager.add_taps(graph, action, x, y, "slice", "add")
        case act.Renumber():
            return renumber(graph, action, x, _ON_INDICES)
        case act.Unary(function):
            return add(_FUNCTIONS.get(function, function))
        case act.Binary("power", exponent):
            return add("pow", exponent=exponent)
        case act.Binary("divide", divisors) if x.dtype == "int32":
            return add("floor_divide", Constant("other", divisors, x.dtype))
        case act.LookUp(table, dtype):  # `take` wants positions of 64 bits.
            positions = graph.add("to", [x], x._replace(dtype="int64"), {"dtype": "int64"})
            return graph.add("take", [Constant("cells", table, dtype), positions], y)
        case act.Binary(function, operand):
            return add(_FUNCTIONS.get(function, function), Constant("other", operand, x.dtype))
        case act.Clip(lowest, highest):
            return add("clamp", min=lowest, max=highest)
        case act.Cast(dtype):
            return add("to", dtype=dtype)
    raise AssertionError(action)


def snippet(graph: TargetGraph, engine: str = "x86") -> str:
    """Return the snippet, in which quantized pooling runs on this engine."""

    def is_quantized(pool: Pool) -> bool:
        """Return whether it needs a quantized tensor. PyTorch's own max takes the stored integers as they are."""
        return bool(pool.quantization) and (pool.op == "avg" or engine != "x86")

    def preamble(node: GraphNode) -> list[str]:
        pool = node.action
        if not (isinstance(pool, Pool) and pool.quantization):
            return []
        if not is_quantized(pool):  # The channels-last kernel takes only small images of integers.
            return ["x = x.clone(memory_format=torch.contiguous_format)"]
        channels_last = "channels_last_3d" if len(pool.ksize) == 3 else "channels_last"
        layout = channels_last if pool.channels_last or engine != "x86" else "contiguous_format"
        return [
            f'torch.backends.quantized.engine = "{engine}"',
            call("x = torch._make_per_tensor_quantized_tensor", "x", *keywords(pool.quantization._asdict())),
            f"x = x.contiguous(memory_format=torch.{layout})",
        ]

    def expression(node: GraphNode, inputs: list[str]) -> str:
        if isinstance(pool := node.action, Pool):
            pooled = call(f"F.{_pool_name(pool)}", *inputs, *keywords(_pool_attributes(pool)))
            return f"{pooled}.int_repr()" if is_quantized(pool) else pooled
        match node.operator:
            case operator if operator in _SIGNS:
                return eager.infix(_SIGNS[operator], node, inputs)
            case "slice":
                return f"{inputs[0]}[:, :, {eager.spatial_slices(node)}]"
            case "to":
                return f"{inputs[0]}.to(torch.{node.attributes['dtype']})"
            case "index_select" | "scatter":
                return call(f"torch.{node.operator}", inputs[0], node.attributes["dim"], *inputs[1:])
        module = "F" if node.operator == "pad" or isinstance(node.action, act.Unpool) else "torch"
        attributes = {
            name: Expression(f"torch.{one}") if name == "dtype" else one for name, one in node.attributes.items()
        }
        return call(f"{module}.{node.operator}", *inputs, *keywords(attributes))

    body = statements(graph, partial(eager.constant, "torch.tensor({}, dtype=torch.{})"), expression, preamble=preamble)
    return eager.function(
        graph, "import torch\nimport torch.nn.functional as F", "torch.as_tensor({})", "{}.shape", body
    )


TARGET = Target(
    _limits,
    write,
    snippet,
    {f"{name}{rank}d": names for name, names in _POOLS.items() for rank in (1, 2, 3)} | OTHER_OPERATORS,
    variable="x",
    has_default_strides=True,
    channels_first=True,
    floats=("float32", "float64"),
    integer_maxima=("int8", "uint8", "int16", "int32", "int64"),
    integer_averages=("int8", "uint8"),
    adapts_integer_maxima=False,
    averages_plain_integers=False,
    departs=_departs,
    computes_in_int32=True,
    unpooler=UNPOOLER,
)


TARGETS = {"avx2": TARGET._replace(also_runs_as=("pytorch/avx512",)), "avx512": TARGET}

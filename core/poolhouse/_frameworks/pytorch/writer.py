"""How a layer is written in PyTorch."""

from collections.abc import Callable
from typing import Any

from ..._types import RANGES
from ..actions import Pool
from ..target import Departure, Target, Usage, first_limit
from ..writing import Action, Ends, Operator, Translation, as_function, keywords, literal, sum_of_slices


def _lacks(pool: Pool) -> str | None:
    halves = all(pair[0] == pair[1] <= size // 2 for pair, size in zip(pool.pads, pool.ksize, strict=False))
    is_padded, is_sum = bool(pool.pads or pool.ceil_mode), pool.op != "max"
    limits = {
        "channel windows": pool.channel_window > 1,
        "padding that is uneven or over half a window": pool.padding.startswith("SAME") or not halves,
        "3-D windows larger than the input": is_sum and len(pool.ksize) == 3 and pool.overfills and is_padded,
        "dilated averages": is_sum and pool.dilated,
        "a padded or adaptive lp": pool.op == "lp" and (is_padded or pool.output_size),
        "this divisor": pool.divisor and (len(pool.ksize) == 1 or pool.output_size),
    }
    return first_limit(limits)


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
    if pool.op == "lp":
        ksize = pool.ksize if len(pool.ksize) > 1 else pool.ksize[0]
        return {"norm_type": pool.p, "kernel_size": ksize, "stride": pool.strides}
    extras |= {"padding": [before for before, _ in pool.pads]} if pool.pads else {}
    extras |= {"dilation": pool.dilations} if pool.dilated else {}
    extras |= {"ceil_mode": True} if pool.ceil_mode else {}
    extras |= {"count_include_pad": pool.counts_padding} if pool.pads and pool.op == "avg" else {}
    extras |= {"divisor_override": pool.divisor} if pool.divisor else {}
    return {"kernel_size": pool.ksize, "stride": pool.strides} | extras


def pooling(pool: Pool, engine: str = "x86") -> Operator:
    rank, attributes = len(pool.ksize), _pool_attributes(pool)
    name = f"{'adaptive_' * bool(pool.output_size)}{pool.op}_pool{rank}d"
    code = f"{'x, indices' if pool.indices else 'x'} = F.{name}(x, {keywords(attributes)})"
    if pool.quantization and (pool.op == "avg" or engine != "x86"):
        layout = ("channels_last" + "_3d" * (rank == 3)) if pool.channels_last else "contiguous_format"
        code = (
            f'torch.backends.quantized.engine = "{engine}"\n'
            f"x = torch._make_per_tensor_quantized_tensor(x, {keywords(pool.quantization._asdict())})\n"
            f"x = x.contiguous(memory_format=torch.{layout})\n{code}.int_repr()"
        )
    elif pool.quantization:  # the channels-last kernel takes only small images of integers
        code = f"x = x.clone(memory_format=torch.contiguous_format)\n{code}"
    return Operator(name, attributes, code)


def _operator(action: Action, x: str) -> Operator:
    value, dtype = action.value, action.dtype
    match action.kind:
        case "pad":
            pads, fill, _ = value
            attributes = {"pad": [cells for pair in reversed(pads) for cells in pair], "value": fill}
            return Operator("pad", attributes, f"x = F.pad(x, {keywords(attributes)})")
        case "clip":
            attributes = {"min": value[0], "max": value[1]}
            return Operator("clamp", attributes, f"x = torch.clamp(x, {keywords(attributes)})")
        case "cast":
            return Operator("to", {"dtype": value}, f"x = x.to(torch.{value})")
        case "dequantize":
            return Operator("dequantize", value._asdict(), f"x = (x.float() - {value.zero_point}) * {value.scale!r}", 3)
        case "quantize":
            rounded = f"torch.round(x / torch.tensor({value.scale!r})) + {value.zero_point}"
            code = f"x = torch.clamp({rounded}, {RANGES[dtype][0]}, {RANGES[dtype][1]}).to(torch.{dtype})"
            return Operator("quantize", value._asdict(), code, 5)
        case "multiply" | "add" | "divide":
            name = action.kind[:3]
            operand = f"torch.tensor({literal(value)}, dtype=x.dtype)"
            return Operator(name, {"other": value}, f"x = torch.{name}(x, {operand})")
        case "gather":
            axis, cells = value
            code = f"x = torch.index_select(x, {axis}, torch.tensor({cells}))"
            return Operator("index_select", {"dim": axis, "index": cells}, code)
        case "total":
            return Operator("sum", {"dim": value, "keepdim": True}, f"x = torch.sum(x, {value}, keepdim=True)")
        case "add_taps":
            return sum_of_slices("slice, add", value, ":, :, ", "")
        case "renumber":
            code = value.code("torch.tensor({cells})[{at}]", "torch.arange(indices.shape[{axis}]).reshape({shape})")
            return Operator("floor_divide, remainder, mul, add", value.attributes, code, value.eager_operators)
    names = {"expand": "unsqueeze", "transpose": "permute", "power": "pow", "negate": "neg"}
    name = names.get(action.kind, action.kind)
    attribute = {"unsqueeze": "dim", "squeeze": "dim", "permute": "dims", "pow": "exponent"}.get(name)
    if attribute:
        return Operator(name, {attribute: value}, f"{x} = torch.{name}({x}, {literal(value)})")
    return Operator(name, {}, f"{x} = torch.{name}({x})")


def write(actions: list[Action], ends: Ends, pooling: Callable[[Pool], Operator] = pooling) -> Translation:
    """Another engine has a `pooling` of its own, and PyTorch's operators around it."""

    def operator(action: Action, x: str) -> Operator:
        return pooling(action.value) if action.kind == "pool" else _operator(action, x)

    return as_function("import torch\nimport torch.nn.functional as F", "x = torch.as_tensor(x)", actions, operator)


TARGET = Target(
    _lacks,
    write,
    channels_first=True,
    floats=("float32", "float64"),
    integer_maxima=("int8", "uint8", "int16", "int32", "int64"),
    integer_averages=("int8", "uint8"),
    adapts_integer_maxima=False,
    averages_plain_integers=False,
    departs=_departs,
)


TARGETS = {"avx2": TARGET._replace(also_runs_as=("pytorch/avx512",)), "avx512": TARGET}

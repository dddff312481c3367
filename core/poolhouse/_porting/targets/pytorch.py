"""PyTorch, channels first; and QNNPACK, which the snippet reaches through PyTorch's quantized engine."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._types import RANGES
from .target import Operator, Pool, Step, Target, function, keywords, literal


def _even_padding(pool: Pool) -> bool:
    halves = all(pair[0] == pair[1] <= size // 2 for pair, size in zip(pool.pads, pool.ksize, strict=False))
    return pool.padding in ("VALID", "EXPLICIT") and halves and pool.channel_window == 1


def _accepts(pool: Pool) -> bool:
    if pool.op == "max":
        return _even_padding(pool)
    if len(pool.ksize) == 3 and pool.overfills and (pool.pads or pool.ceil_mode):
        return False
    if pool.op == "lp":
        return pool.padding == "VALID" and not (pool.dilated or pool.ceil_mode or pool.output_size)
    return (
        _even_padding(pool) and not pool.dilated and not (pool.divisor and (len(pool.ksize) == 1 or pool.output_size))
    )


def _qnnpack_accepts(pool: Pool) -> bool:
    if pool.indices or pool.divisor or pool.ceil_mode or pool.output_size or math.prod(pool.ksize) == 1:
        return False
    return _accepts(pool) and (pool.op == "max" or pool.counts_padding or pool.padding == "VALID")


def _pool_attributes(pool: Pool) -> dict[str, Any]:
    extras: dict[str, Any] = {"return_indices": True} if pool.indices else {}
    if pool.output_size:
        return {"output_size": pool.output_size} | extras
    if pool.op == "lp":
        return {
            "norm_type": pool.p,
            "kernel_size": pool.ksize if len(pool.ksize) > 1 else pool.ksize[0],
            "stride": pool.strides,
        }
    extras |= {"padding": [before for before, _ in pool.pads]} if pool.pads else {}
    extras |= {"dilation": pool.dilations} if pool.dilated else {}
    extras |= {"ceil_mode": True} if pool.ceil_mode else {}
    extras |= {"count_include_pad": pool.counts_padding} if pool.pads and pool.op == "avg" else {}
    extras |= {"divisor_override": pool.divisor} if pool.divisor else {}
    return {"kernel_size": pool.ksize, "stride": pool.strides} | extras


def _pool(pool: Pool, engine: str) -> Operator:
    rank, attributes = len(pool.ksize), _pool_attributes(pool)
    name = f"{'adaptive_' * bool(pool.output_size)}{pool.op}_pool{rank}d"
    code = f"{'x, indices' if pool.indices else 'x'} = F.{name}(x, {keywords(attributes)})"
    if pool.quantization and (pool.op == "avg" or engine == "qnnpack"):
        layout = ("channels_last" + "_3d" * (rank == 3)) if pool.channels_last else "contiguous_format"
        code = (
            f'torch.backends.quantized.engine = "{engine}"\n'
            f"x = torch._make_per_tensor_quantized_tensor(x, {keywords(pool.quantization._asdict())})\n"
            f"x = x.contiguous(memory_format=torch.{layout})\n{code}.int_repr()"
        )
    elif pool.quantization:  # the channels-last kernel takes only small images of integers
        code = f"x = x.clone(memory_format=torch.contiguous_format)\n{code}"
    return Operator(name, attributes, code)


def _qnnpack_pool(pool: Pool) -> Operator:
    assert pool.quantization
    (top, bottom), (left, right) = pool.pads or [[0, 0], [0, 0]]
    sides = {"top": top, "right": right, "bottom": bottom, "left": left}
    attributes: dict[str, Any] = {f"input_padding_{side}": cells for side, cells in sides.items()}
    pairs = {"pooling": pool.ksize, "stride": pool.strides} | ({"dilation": pool.dilations} if pool.op == "max" else {})
    for name, (height, width) in pairs.items():
        attributes |= {f"{name}_height": height, f"{name}_width": width}
    for side in ("input", "output") if pool.op == "avg" else ():
        attributes |= {f"{side}_{name}": value for name, value in pool.quantization._asdict().items()}
    name = "qnnp_create_max_pooling2d_nhwc_u8" if pool.op == "max" else "qnnp_create_average_pooling2d_nhwc_q8"
    return Operator(name, attributes, _pool(replace(pool, channels_last=True), "qnnpack").code)


def _operator(step: Step, engine: str = "x86") -> Operator:
    value, dtype = step.value, step.dtype
    match step.kind:
        case "pool":
            return _qnnpack_pool(value) if engine == "qnnpack" else _pool(value, engine)
        case "pad":
            given = {"pad": [cells for pair in reversed(value[0]) for cells in pair], "value": value[1]}
            return Operator("pad", given, f"x = F.pad(x, {keywords(given)})")
        case "clip":
            given = {"min": value[0], "max": value[1]}
            return Operator("clamp", given, f"x = torch.clamp(x, {keywords(given)})")
        case "cast":
            return Operator("to", {"dtype": value}, f"x = x.to(torch.{value})")
        case "dequantize":
            return Operator("dequantize", value._asdict(), f"x = (x.float() - {value.zero_point}) * {value.scale!r}")
        case "quantize":
            rounded = f"torch.round(x / torch.tensor({value.scale!r})) + {value.zero_point}"
            return Operator(
                "quantize",
                value._asdict(),
                f"x = torch.clamp({rounded}, {RANGES[dtype][0]}, {RANGES[dtype][1]}).to(torch.{dtype})",
            )
    name, attribute, argument = {
        "expand": ("unsqueeze", "dim", "{}"),
        "squeeze": ("squeeze", "dim", "{}"),
        "transpose": ("permute", "dims", "{}"),
        "multiply": ("mul", "other", "torch.tensor({}, dtype=x.dtype)"),
        "power": ("pow", "exponent", "{}"),
        "negate": ("neg", "", ""),
        "abs": ("abs", "", ""),
        "round": ("round", "", ""),
    }[step.kind]
    arguments = f"x, {argument.format(literal(value))}" if attribute else "x"
    return Operator(name, {attribute: value} if attribute else {}, f"x = torch.{name}({arguments})")


def _snippet(operators: Sequence[Operator], steps: Sequence[Step], dtype: str) -> str:
    return function("import torch\nimport torch.nn.functional as F", operators, steps, "x = torch.as_tensor(x)")


TARGET = Target(
    "pytorch",
    channels_first=True,
    ranks=(1, 2, 3),
    floats=("float32", "float64"),
    integer_maxima=("int8", "uint8", "int16", "int32", "int64"),
    integer_averages=("int8", "uint8"),
    accepts=_accepts,
    operator=_operator,
    snippet=_snippet,
    lacks="dilated averages, channel windows, and indices with padding that is uneven or over half a window",
)

QNNPACK = replace(
    TARGET,
    name="qnnpack",
    ranks=(2,),
    floats=(),
    integer_maxima=("uint8",),
    integer_averages=("uint8",),
    accepts=_qnnpack_accepts,
    operator=functools.partial(_operator, engine="qnnpack"),
    lacks="1x1 and adaptive windows, dilated averages, indices, and any divisor but the whole window",
)

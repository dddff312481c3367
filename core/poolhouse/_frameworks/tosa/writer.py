"""How a layer is written in TOSA.

A graph states every tensor's shape, so a snippet builds it for the input that it is given.
"""

import math
from typing import Any

from ..._types import RANGES
from ..actions import Pool
from ..target import Target, first_limit
from ..writing import Action, Ends, Operator, Translation, keywords, literal, window_of
from .snippet import DIVIDE_OPERATORS, snippet

_UNSIGNED = ("uint8", "uint16")
"""TOSA has no such types: their bits travel as signed integers."""


def _lacks(pool: Pool) -> str | None:
    is_wide = any(max(pair) >= size for pair, size in zip(pool.pads, pool.ksize, strict=False))
    limits = {
        "indices": pool.indices,
        "channel windows": pool.channel_window > 1,
        "lp": pool.op == "lp",
        "dilation": pool.dilated,
        "adaptive windows": pool.output_size,
        "this divisor": pool.counts_padding or pool.divisor,
        "this padding": pool.ceil_mode or pool.padding.startswith("SAME") or is_wide,
    }
    return first_limit(limits)


def _pool(pool: Pool) -> Operator:
    pad = [cells for pair in pool.pads or [[0, 0], [0, 0]] for cells in pair]
    attributes: dict[str, Any] = {"kernel": pool.ksize, "stride": pool.strides, "pad": pad}
    if pool.op == "max":
        return Operator("MAX_POOL2D", attributes | {"nan_mode": "PROPAGATE"}, f"max_pool(y, {keywords(attributes)})")
    given, wanted = (quant.zero_point if quant else 0 for quant in (pool.quantization, pool.output_quantization))
    attributes |= {"acc_type": "INT32" if pool.quantization else "FP32", "input_zp": given, "output_zp": wanted}
    return Operator("AVG_POOL2D", attributes, f"avg_pool(y, {keywords(attributes)})")


def _cast(have: str, want: str) -> Operator:
    if have in _UNSIGNED:
        bits = f'binary("BITWISE_AND", cast(y, "int32"), {RANGES[have][1]})'
        return Operator("CAST, BITWISE_AND, CAST", {"type": want}, f'cast({bits}, "{want}")', 2 + (want != "int32"))
    if want in _UNSIGNED:
        return Operator("CAST, CAST", {"type": want}, f'cast(cast(y, "int32"), "{want[1:]}")', 1 + (have != "int32"))
    return Operator("CAST", {"type": want}, f'cast(y, "{want}")')


def _operator(action: Action, have: str) -> Operator:
    value = action.value
    match action.kind:
        case "pool":
            return _pool(value)
        case "cast":
            return _cast(have, value)
        case "pad":
            pads = [cells for pair in [[0, 0], *value[0], [0, 0]] for cells in pair]
            return Operator("PAD", {"padding": pads, "pad_const": value[1]}, f"pad(y, {pads}, {literal(value[1])})")
        case "crop":
            return Operator("SLICE", {"drop_last": [0, *value, 0]}, f"crop(y, {[0, *value, 0]})")
        case "gather":
            attributes = {"axis": value[0], "indices": value[1]}
            return Operator("RESHAPE, GATHER, RESHAPE", attributes, f"gather(y, {keywords(attributes)})")
        case "add_taps":
            rows, taps = value.ksize[0], math.prod(value.ksize)
            code = f"add_taps(y, {keywords(window_of(value))})"
            return Operator("RESHAPE, GATHER, ADD", window_of(value), code, 3 * (rows + taps) + taps - 1)
        case "total":
            return Operator("REDUCE_SUM", {"axes": value}, f"reduce_sum(y, {value})", len(value))
        case "transpose":
            return Operator("TRANSPOSE", {"perms": value}, f"transpose(y, {value})")
        case "expand":
            return Operator("RESHAPE", {"new_axis": value}, f"reshape(y, np.insert(y.shape, {value}, 1))")
        case "squeeze":
            return Operator("RESHAPE", {"drop_axis": value}, f"reshape(y, np.delete(y.shape, {value}))")
        case "clip":
            bounds = {"min_val": value[0], "max_val": value[1]}
            return Operator("CLAMP", bounds, f"clamp(y, {keywords(bounds)})")
        case "multiply" | "add" | "power":
            name = action.kind[:3].upper()
            return Operator(name, {"input2": value}, f'binary("{name}", y, {literal(value)})')
        case "divide" if isinstance(value, float) and math.frexp(value)[0] == 0.5:
            return _operator(action._replace(kind="multiply", value=1 / value), have)
        case "divide":
            code = f"divide(y, {literal(value)})"
            return Operator("MUL, SUB, ADD, ABS, GREATER, SELECT", {"divisor": value}, code, DIVIDE_OPERATORS)
        case "negate":
            return Operator("MUL", {"input2": -1.0}, 'binary("MUL", y, -1.0)')
        case "round":
            return Operator("CAST, CAST", {"through": "int32"}, 'cast(cast(y, "int32"), "float32")')
        case "truncate":
            parts = 'unary("FLOOR", clamp(y, 0, np.inf)), unary("CEIL", clamp(y, -np.inf, 0))'
            return Operator("CLAMP, FLOOR, CEIL, ADD", {}, f'binary("ADD", {parts})', 5)
    return Operator(action.kind.upper(), {}, f'unary("{action.kind.upper()}", y)')


def _write(actions: list[Action], ends: Ends) -> Translation:
    types = [ends.dtype, *(action.dtype for action in actions)]
    operators = [_operator(action, have) for action, have in zip(actions, types, strict=False)]
    return operators, snippet([operator.code for operator in operators], ends.dtype.removeprefix("u"), types[-1])


TARGETS = {
    "": Target(
        _lacks,
        _write,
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
        quantizes=(),
        symmetric=("int16",),
    )
}

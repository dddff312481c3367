"""How a layer is written in TensorFlow."""

from typing import Any

from ..._types import RANGES
from ..actions import Pool
from ..reading import data_format
from ..target import Departure, Target, Usage, first_limit
from ..writing import Action, Operator, as_function, keywords, literal, sum_of_slices


def _lacks(pool: Pool) -> str | None:
    is_same = pool.padding == "SAME" and not (pool.skips and len(pool.ksize) == 3) and not pool.dilated
    limits = {
        "lp": pool.op == "lp",
        "this divisor": pool.divisor or pool.counts_padding,
        "indices in 3-D": pool.indices and len(pool.ksize) == 3,
        "indices of such windows": pool.indices and (pool.dilated or pool.output_size),
        "adaptive windows": set(pool.output_size) - {1},
        "dilation with a stride": pool.dilated and set(pool.strides) != {1},
        "this padding": pool.ceil_mode or not (pool.padding == "VALID" or is_same),
    }
    return first_limit(limits)


def _departs(usage: Usage) -> Departure | None:
    pool = usage.pool
    if pool.op == "avg" and usage.dtype in ("float16", "bfloat16"):
        return Departure("TensorFlow averages 16-bit floats in 16 bits")
    if pool.padding == "SAME" and pool.skips and len(pool.ksize) == 3:
        return Departure("TensorFlow's 3-D kernels differ in SAME padding where the stride is above the window")
    return None


def _call(name: str, function: str, attributes: dict[str, Any], results: str = "x") -> Operator:
    return Operator(name, attributes, f"{results} = tf.{function}(x, {keywords(attributes)})")


def _pool(pool: Pool) -> Operator:
    rank = len(pool.ksize)
    if pool.output_size:
        name = "Mean" if pool.op == "avg" else "Max"
        return _call(name, f"reduce_{name.lower()}", {"axis": list(range(1, rank + 1)), "keepdims": True})
    if pool.dilated:
        window = {"window_shape": pool.ksize, "pooling_type": pool.op.upper(), "dilations": pool.dilations}
        return _call("tf.nn.pool", "nn.pool", window)
    ksize, strides = ([1, *sizes, pool.channel_window] for sizes in (pool.ksize, pool.strides))
    attributes = {"ksize": ksize, "strides": strides, "padding": pool.padding, "data_format": data_format(rank, False)}
    if pool.indices:
        return _call("MaxPoolWithArgmax", "nn.max_pool_with_argmax", attributes, results="x, indices")
    return _call(f"{pool.op.title()}Pool{'3D' * (rank == 3)}", f"nn.{pool.op}_pool{rank}d", attributes)


def _operator(action: Action, x: str) -> Operator:
    value, dtype = action.value, action.dtype
    match action.kind:
        case "pool":
            return _pool(value)
        case "pad":
            pads, fill, _ = value
            attributes = {"paddings": [[0, 0], *pads, [0, 0]], "constant_values": fill}
            return _call("PadV2" if fill else "Pad", "pad", attributes)
        case "clip":
            lo, hi = value
            code = f"x = tf.clip_by_value(x, tf.constant({literal(lo)}, x.dtype), tf.constant({literal(hi)}, x.dtype))"
            return Operator("ClipByValue", {"clip_value_min": lo, "clip_value_max": hi}, code)
        case "dequantize":
            code = f"x = (tf.cast(x, tf.float32) - {value.zero_point}) * {value.scale!r}"
            return Operator("UniformDequantize", value._asdict(), code, 3)
        case "quantize":
            rounded = f"tf.floor(x * (1 / tf.constant({value.scale!r})) + 0.5) + {value.zero_point}"
            code = f"x = tf.cast(tf.clip_by_value({rounded}, {RANGES[dtype][0]}, {RANGES[dtype][1]}), tf.{dtype})"
            return Operator("UniformQuantize", value._asdict(), code, 6)
        case "gather":
            return _call("GatherV2", "gather", {"indices": value[1], "axis": value[0]})
        case "total":
            return _call("Sum", "reduce_sum", {"axis": value, "keepdims": True})
        case "add_taps":
            return sum_of_slices("StridedSlice, AddV2", value, ":, ", ", :")
        case "renumber":
            positions = "tf.reshape(tf.range(tf.shape(indices, tf.int64)[{axis}]), {shape})"
            code = value.code("tf.gather(tf.constant({cells}, tf.int64), {at})", positions)
            return Operator("FloorDiv, FloorMod, Mul, AddV2", value.attributes, code, value.eager_operators)
    argument = literal(value)
    name, attribute, call = {
        "expand": ("ExpandDims", "axis", f"tf.expand_dims({x}, {argument})"),
        "squeeze": ("Squeeze", "axis", f"tf.squeeze({x}, {argument})"),
        "transpose": ("Transpose", "perm", f"tf.transpose({x}, {argument})"),
        "multiply": ("Mul", "y", f"{x} * tf.constant({argument}, {x}.dtype)"),
        "add": ("AddV2", "y", f"{x} + tf.constant({argument}, {x}.dtype)"),
        "divide": ("RealDiv", "y", f"{x} / tf.constant({argument}, {x}.dtype)"),
        "floor": ("Floor", "", f"tf.floor({x})"),
        "power": ("Pow", "y", f"tf.pow({x}, {argument})"),
        "cast": ("Cast", "dtype", f"tf.cast({x}, {argument})"),
        "negate": ("Neg", "", f"-{x}"),
        "abs": ("Abs", "", f"tf.abs({x})"),
        "round": ("Round", "", f"tf.round({x})"),
    }[action.kind]
    return Operator(name, {attribute: value} if attribute else {}, f"{x} = {call}")


TARGET = Target(
    _lacks,
    lambda actions, ends: as_function("import tensorflow as tf", "x = tf.convert_to_tensor(x)", actions, _operator),
    ranks=(2, 3),
    departs=_departs,
    quantizer="half_up",
)


TARGETS = {"": TARGET}

"""TensorFlow, channels last."""

from collections.abc import Sequence

from ..._types import RANGES
from .target import Operator, Pool, Step, Target, function, keywords, literal


def _accepts(pool: Pool) -> bool:
    if pool.op == "lp" or pool.divisor or pool.counts_padding or pool.ceil_mode:
        return False
    if pool.indices and (len(pool.ksize) != 2 or pool.dilated or pool.output_size or pool.quantization):
        return False
    if pool.output_size:
        return set(pool.output_size) == {1}
    if pool.dilated:
        return pool.padding == "VALID" and set(pool.strides) == {1}
    skips = any(stride > size for stride, size in zip(pool.strides, pool.ksize, strict=True))
    return pool.padding == "VALID" or (pool.padding == "SAME" and not (skips and len(pool.ksize) == 3))


def _pool(pool: Pool) -> Operator:
    rank, name = len(pool.ksize), pool.op.title()
    if pool.output_size:
        name, axes = name.replace("Avg", "Mean"), {"axis": list(range(1, rank + 1)), "keepdims": True}
        return Operator(name, axes, f"x = tf.reduce_{name.lower()}(x, {keywords(axes)})")
    if pool.dilated:
        given = {"window_shape": pool.ksize, "pooling_type": name.upper(), "dilations": pool.dilations}
        return Operator("tf.nn.pool", given, f"x = tf.nn.pool(x, {keywords(given)})")
    attributes = {
        "ksize": [1, *pool.ksize, pool.channel_window],
        "strides": [1, *pool.strides, pool.channel_window],
        "padding": pool.padding,
        "data_format": "NHWC" if rank == 2 else "NDHWC",
    }
    if pool.indices:
        return Operator(
            "MaxPoolWithArgmax", attributes, f"x, indices = tf.nn.max_pool_with_argmax(x, {keywords(attributes)})"
        )
    return Operator(
        f"{name}Pool{'3D' * (rank == 3)}", attributes, f"x = tf.nn.{pool.op}_pool{rank}d(x, {keywords(attributes)})"
    )


def _operator(step: Step) -> Operator:
    value, dtype = step.value, step.dtype
    match step.kind:
        case "pool":
            return _pool(value)
        case "pad":
            given = {"paddings": [[0, 0], *value[0], [0, 0]], "constant_values": value[1]}
            return Operator("PadV2" if value[1] else "Pad", given, f"x = tf.pad(x, {keywords(given)})")
        case "clip":
            lo, hi = value
            code = f"x = tf.clip_by_value(x, tf.constant({literal(lo)}, x.dtype), tf.constant({literal(hi)}, x.dtype))"
            return Operator("ClipByValue", {"clip_value_min": lo, "clip_value_max": hi}, code)
        case "dequantize":
            code = f"x = (tf.cast(x, tf.float32) - {value.zero_point}) * {value.scale!r}"
            return Operator("UniformDequantize", value._asdict(), code)
        case "quantize":
            rounded = f"tf.floor(x * (1 / tf.constant({value.scale!r})) + 0.5) + {value.zero_point}"
            code = f"x = tf.cast(tf.clip_by_value({rounded}, {RANGES[dtype][0]}, {RANGES[dtype][1]}), tf.{dtype})"
            return Operator("UniformQuantize", value._asdict(), code)
    name, attribute, call = {
        "expand": ("ExpandDims", "axis", "tf.expand_dims(x, {})"),
        "squeeze": ("Squeeze", "axis", "tf.squeeze(x, {})"),
        "transpose": ("Transpose", "perm", "tf.transpose(x, {})"),
        "multiply": ("Mul", "y", "x * tf.constant({}, x.dtype)"),
        "power": ("Pow", "y", "tf.pow(x, {})"),
        "cast": ("Cast", "dtype", "tf.cast(x, {})"),
        "negate": ("Neg", "", "-x"),
        "abs": ("Abs", "", "tf.abs(x)"),
        "round": ("Round", "", "tf.round(x)"),
    }[step.kind]
    return Operator(name, {attribute: value} if attribute else {}, "x = " + call.format(literal(value)))


def _snippet(operators: Sequence[Operator], steps: Sequence[Step], dtype: str) -> str:
    return function("import tensorflow as tf", operators, steps, "x = tf.convert_to_tensor(x)")


TARGET = Target(
    "tensorflow",
    channels_first=False,
    ranks=(2, 3),
    floats=("float32",),
    integer_maxima=(),
    integer_averages=(),
    accepts=_accepts,
    operator=_operator,
    snippet=_snippet,
    lacks="uneven adaptive windows, dilation with a stride, and indices except for plain 2-D windows",
    quantizer="half_up",
)

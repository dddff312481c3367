"""How TensorFlow and Keras name a layer's attributes."""

import re
from collections.abc import Mapping
from typing import Any

from ..._errors import PoolError, missing_from, refusal, shown
from ..reading import Attributes, Mlir, PoolingOperator, Reader, Unstated, data_format
from . import layers

_SPELLING = (
    r"(tf|tensorflow|keras|tf_keras)\.[\w.]+"
    r"|(\w+\.)*(Global|Adaptive)?(Max|Average)Pooling[123]D"
    r"|(layers\.)?(Global)?(Max|Avg)Pool[123]D"
)


def _is_layer(operator: PoolingOperator) -> bool:
    """Return whether it is a Keras layer. The name alone does not tell, as MaxPool3D is also a raw operation."""
    is_raw = operator.path == ["tf"] or "raw_ops" in operator.path
    return bool(re.fullmatch(r"[A-Z]\w*[123][Dd]", operator.name)) and not is_raw


def _is_keras(operator: PoolingOperator) -> bool:
    return _is_layer(operator) or "keras" in operator.path or bool(re.search("average|pooling", operator.name))


def _signature(operator: PoolingOperator) -> tuple[str, ...]:
    if operator.op is None:
        fourth = list(operator.use.arguments or [])[3:4]
        if "v1" in operator.path or any(isinstance(one, str) for one in fourth):
            return "input", "window_shape", "pooling_type", "padding", "dilation_rate", "strides", "name", "data_format"
        return "input", "window_shape", "pooling_type", "strides", "padding", "data_format", "dilations", "name"
    if not _is_keras(operator):
        last = ("output_dtype", "include_batch_in_index") if "argmax" in operator.name else ("name",)
        return "input", "ksize", "strides", "padding", "data_format", *last
    names = {
        "global": ("data_format", "keepdims"),
        "adaptive": ("output_size", "data_format"),
        None: ("pool_size", "strides", "padding", "data_format", "name"),
    }[operator.scope]
    return names if _is_layer(operator) else ("input", *names)


def _rank(operator: PoolingOperator, *sizes: Any) -> int:
    """Return the spatial rank of an operator that takes any. A list has 1 entry, or 1 per spatial axis or per axis."""
    if operator.shape and 3 <= len(operator.shape) <= 5:
        return len(operator.shape) - 2
    lists = [one for one in sizes if isinstance(one, list) and len(one) > 1]
    lengths = {len(one) for one in lists}
    if lengths == {3} and not _is_keras(operator) and all(str(one[0]) == str(one[2]) == "1" for one in lists):
        operator.warnings.append(f"{shown(lists[0])} is read as NWC. For a 3-D layer, state data_format.")
        return 1
    return 3 if lengths & {3, 5} else 2


def _windows(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    """Return the windows. By default Keras steps by the window's size, and the functions of `tf.nn` by 1."""
    if operator.scope == "adaptive":
        return attributes.same_names("output_size")
    is_keras = _is_keras(operator) or "pool_size" in attributes.names
    default = 2 if _is_layer(operator) and not operator.scope else None
    ksize, strides = attributes.take("ksize", "pool_size", default=default), attributes.take("strides")
    if strides is None and not is_keras and not operator.scope:
        if operator.name[0].isupper():
            operator.warnings.append(f"{operator.name} requires strides; the window's size is assumed.")
        elif operator.use.arguments is not None and "strides" not in attributes.names:
            raise PoolError("text", f"text must state strides, which {operator.name} requires.")
        else:
            strides = 1
    return {"ksize": ksize, "strides": strides}


def _pool_windows(attributes: Attributes) -> dict[str, Any]:
    """Return the op and the windows of `tf.nn.pool`."""
    kind, ksize = attributes.take("pooling_type"), attributes.take("window_shape")
    if str(kind).upper() not in ("MAX", "AVG"):
        raise missing_from("attributes", "a pooling_type of MAX or AVG", kind)
    if not isinstance(ksize, list) or not 1 <= len(ksize) <= 3:
        raise missing_from("attributes", "a window_shape that lists 1 to 3 sizes", ksize)
    steps = {
        "strides": attributes.take("strides", default=1),
        "dilations": attributes.take("dilations", "dilation_rate"),
    }
    return {"op": kind, "ksize": ksize} | steps


def _check_policy(attributes: Attributes, operator: PoolingOperator) -> None:
    policy = attributes.left.pop("dtype", "float32")
    if isinstance(policy, Mapping) and isinstance(policy.get("config"), Mapping):
        policy = policy["config"].get("name")
    name = shown(policy.source if isinstance(policy, Unstated) else policy)
    if "float32" not in name:
        operator.warnings.append(f"Keras first casts the input as its dtype {name} says; do the same.")


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if {"contrib", "slim"} & set(operator.path):
        raise refusal("text", "outside tf.contrib and slim, whose defaults differ", operator.use.name)
    found = _windows(attributes, operator) if operator.op else _pool_windows(attributes)
    layout = attributes.take("data_format", default="channels_last")
    if str(layout).lower() in ("channels_last", "channels_first"):
        rank = (operator.rank or _rank(operator, *found.values())) if operator.op else len(found["ksize"])
        layout = data_format(rank, layout.lower() == "channels_first")
    padding, pads = attributes.take("padding"), attributes.take("explicit_paddings")
    if isinstance(padding, list):
        padding, pads = "EXPLICIT", padding
    if attributes.take("include_batch_in_index"):
        raise missing_from("attributes", "include_batch_in_index false, as indices have no batch term", True)
    operator.drops_axes = not attributes.take("keepdims") and operator.scope == "global"
    _check_policy(attributes, operator)
    attributes.drop("t", "targmax", "output_dtype", "name", "device", "trainable", "value", "inputs")
    attributes.drop("input_shape", "batch_input_shape")
    return found | {"data_format": layout, "padding": padding, "explicit_paddings": pads or None}


READER = Reader(
    _read,
    Mlir("tf", requantizes=True),
    _SPELLING,
    other_operators=("pool",),
    signature=_signature,
    from_text=layers.from_text,
    to_text=layers.to_text,
)

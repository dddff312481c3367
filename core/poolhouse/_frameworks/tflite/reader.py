"""How TFLite names a layer's attributes."""

from typing import Any

from ..._errors import missing_from
from ..reading import Attributes, Mlir, PoolingOperator, Reader
from ..reductions import batched_format

# The flatbuffer's enums.
_OPERATORS = {1: "AVERAGE_POOL_2D", 12: "L2_POOL_2D", 17: "MAX_POOL_2D", 40: "MEAN"}
_PADDINGS = {0: "SAME", 1: "VALID"}
_ACTIVATIONS = {0: "NONE", 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH", 5: "SIGN_BIT"}


def _named(given: Any, names: dict[int, str]) -> Any:
    return names.get(given, given) if type(given) is int else given


def _mean(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    given = attributes.take("axis", "axes")
    axes = given if isinstance(given, list) else [given]
    rank = len(operator.shape) if operator.shape else len(axes) + 2
    operator.drops_axes = not attributes.take("keep_dims", "keepdims")
    if all(type(axis) is int for axis in axes) and (layout := batched_format(axes, rank)):
        return {"op": "avg", "variant": "mean", "output_size": 1, "data_format": layout}
    raise missing_from("attributes", "an axis that lists the spatial axes, such as [1, 2]", given)


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    attributes.drop("name")
    if operator.op is None:
        return _mean(attributes, operator)
    down, across = ("stride_h", "strideh", "stride_height"), ("stride_w", "stridew", "stride_width")
    return {
        "ksize": attributes.pair(("filter_height", "filterheight"), ("filter_width", "filterwidth"), None),
        "strides": attributes.pair(down, across, None),
        "padding": _named(attributes.take("padding", default=0), _PADDINGS),
        "activation": _named(attributes.take("fused_activation_function", "fusedactivationfunction"), _ACTIVATIONS),
        "data_format": "NHWC",
    }


READER = Reader(
    _read,
    Mlir("tfl", requantizes=False),
    r"tfl\.\w+|(AVERAGE|MAX|L2)_POOL_2D",
    other_operators=("mean",),
    operator_codes=_OPERATORS,
    signature=lambda operator: ("input",) if operator.op else ("input", "axis"),
)

"""The parameters that an operator's options give."""

import re
from typing import Any

import tflite

from ...activations import CLAMPS
from ...findings import Unmodelled
from ...flow import UNBOUNDED, Bounds, FlowNode
from ...operators import params_of

COMPILED_NAME = re.compile(r"edgetpu|ethos-u|neutron|^DISPATCH_OP$|^DELEGATE$", re.IGNORECASE)
_FUSED_CLAMPS = {getattr(tflite.ActivationFunctionType, name): bounds for name, bounds in CLAMPS.items()}
_ACTIVATIONS = CLAMPS | {"RELU_0_TO_1": (0.0, 1.0), "LOGISTIC": (0.0, 1.0), "TANH": (-1.0, 1.0)}
_FUSING = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), "Pool2DOptions"),
    "CONV_2D": "Conv2DOptions", "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions", "CONV_3D": "Conv3DOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions", "FULLY_CONNECTED": "FullyConnectedOptions",
    "ADD": "AddOptions", "SUB": "SubOptions", "MUL": "MulOptions", "DIV": "DivOptions",
}  # fmt: skip
"""These operators apply the activation in their options to their result. An LSTM, for one, applies it elsewhere."""


def options_of(node: FlowNode, kind: str, union: str = "BuiltinOptions") -> Any:
    """Return a node's table of options, or None unless it is of this kind."""
    table = getattr(node.raw, union)()
    if table is None or getattr(node.raw, f"{union}Type")() != getattr(getattr(tflite, union), kind):
        return None
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    return options


def activation_bounds(node: FlowNode) -> Bounds:
    """Return the range of an activation, or of the one that is fused into a node."""
    if node.operator in _FUSING and (options := options_of(node, _FUSING[node.operator])):
        return _FUSED_CLAMPS.get(options.FusedActivationFunction(), UNBOUNDED)
    return _ACTIVATIONS.get(node.operator, UNBOUNDED)


def window_of(node: FlowNode) -> dict[str, Any]:
    options = options_of(node, "Pool2DOptions")
    if options is None:
        raise Unmodelled("It has no Pool2DOptions.")
    attributes = {
        "filter_height": options.FilterHeight(),
        "filter_width": options.FilterWidth(),
        "stride_h": options.StrideH(),
        "stride_w": options.StrideW(),
        "padding": options.Padding(),
        "fused_activation_function": options.FusedActivationFunction(),
    }
    return params_of("tflite", node.operator, attributes)

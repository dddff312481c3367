"""The parameters that an operator's options give."""

from typing import Any

import tflite

from ...findings import Unmodelled
from ...flow import FlowNode
from ...operators import params_of


def options_of(node: FlowNode, kind: str, union: str = "BuiltinOptions") -> Any:
    """Return a node's table of options, or None unless it is of this kind."""
    table = getattr(node.raw, union)()
    if table is None or getattr(node.raw, f"{union}Type")() != getattr(getattr(tflite, union), kind):
        return None
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    return options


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

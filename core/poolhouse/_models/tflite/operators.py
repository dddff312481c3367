"""The parameters that an operator's options and its tensors' scales give."""

from typing import Any

import tflite

from ..._frameworks.operators import params_of
from ..findings import Unmodelled
from .file import names_of, tensor_of

_PADDINGS, _ACTIVATIONS = names_of(tflite.Padding), names_of(tflite.ActivationFunctionType)


def options_of(operation: Any, kind: str, union: str = "BuiltinOptions") -> Any:
    table = getattr(operation, union)()
    if table is None or getattr(operation, f"{union}Type")() != getattr(getattr(tflite, union), kind):
        return None
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    return options


def quantization_of(table: Any, side: str) -> dict[str, Any]:
    given = table.Quantization()
    if "int" not in str(tensor_of(table).dtype):
        return {}
    if given is None or not given.ScaleLength():
        return {}
    if given.ScaleLength() > 1 or given.ZeroPointLength() > 1 or given.DetailsType():
        raise Unmodelled(f"Its {side} is quantized per axis or per block, and pool takes one scale.")
    return {f"{side}_scale": given.Scale(0), f"{side}_zero_point": given.ZeroPoint(0) if given.ZeroPointLength() else 0}


def window_of(operator: str, operation: Any) -> dict[str, Any]:
    options = options_of(operation, "Pool2DOptions")
    if options is None:
        raise Unmodelled("It has no Pool2DOptions.")
    activation = options.FusedActivationFunction()
    attributes = {
        "filter_height": options.FilterHeight(),
        "filter_width": options.FilterWidth(),
        "stride_h": options.StrideH(),
        "stride_w": options.StrideW(),
        "padding": _PADDINGS.get(options.Padding(), options.Padding()),
        "fused_activation_function": _ACTIVATIONS.get(activation, activation),
    }
    return params_of("tflite", operator, attributes)

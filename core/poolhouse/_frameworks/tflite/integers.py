"""What LiteRT and TFLite Micro can do with integers, apart from pooling them."""

from ..._types import RANGES
from ..actions import Rescale
from ..graph import TargetGraph

_REQUANTIZED = {"int8": ("int8", "uint8", "int16"), "uint8": ("int8", "uint8"), "int16": ("int8", "int16")}
"""For each type, those to which QUANTIZE can lead."""
_MICRO_TYPES = {
    "GATHER": ("int8",),
    **dict.fromkeys(("SCATTER_ND", "RANGE", "UNSORTED_SEGMENT_MAX"), ()),
    **dict.fromkeys(("SUM", "TRANSPOSE", "EXPAND_DIMS"), ("int8", "int16")),
}
"""The integers that an operator can give in TFLite Micro, where they are fewer than `_USUAL_MICRO_TYPES`."""
_USUAL_MICRO_TYPES = ("int8", "int16", "int32")


def rescaling_error(action: Rescale, dtype: str) -> float | None:
    """Return the error of QUANTIZE, or of MUL where there is a factor, on the least accurate of their kernels."""
    types = _REQUANTIZED.get(dtype, ())
    is_able = action.dtype in types and (action.factor == 1 or action.dtype == dtype)
    sides = (dtype, action.given), (action.dtype, action.wanted)
    has_offset_int16 = any(kind == "int16" and quant.zero_point for kind, quant in sides)
    if not is_able or has_offset_int16 or not 2**-8 <= action.ratio <= 2**7:
        return None
    error = 0.75 if action.ratio < 0.5 else 0.5  # The reference kernels round a small product twice.
    if action.factor == 1 and action.dtype == dtype != "int16":  # XNNPACK keeps only 8 bits of the ratio's fraction.
        reach = max(abs(end - action.given.zero_point) for end in RANGES[dtype])
        error = max(error, 0.5 + reach * abs(round(256 * action.ratio) / 256 - action.ratio))
    return error + 0.01


def micro_lacks(graph: TargetGraph) -> str | None:
    """Return a clause on the first operator for which TFLite Micro has no kernel, or None if it can run the graph."""
    for node in graph.nodes:
        for dtype in (node.inputs[0].dtype, node.outputs[0].dtype):
            if dtype not in _MICRO_TYPES.get(node.operator, _USUAL_MICRO_TYPES):
                return f"TFLite Micro has no {node.operator} of {dtype}"
    return None


def micro_note(graph: TargetGraph) -> str | None:
    """Return a warning for a graph that was judged by XNNPACK's MEAN alone."""
    if not any(node.operator == "MEAN" and node.outputs[0].dtype == "int8" for node in graph.nodes):
        return None
    return "`exact` speaks of a default interpreter. TFLite Micro rounds MEAN otherwise, and may be 1 step off."

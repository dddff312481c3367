"""Where two layers stand among unlike nodes, and what that means for their comparison."""

from ..._verifying.answers import Cause
from .layers import PlacedLayer

_UNREAD_PAD = "A padding node before the {}'s layer could not be read as a part of it."
_CUT = "Only the {} has slices next to the layer. They may be a part of it, as where a converter rescales a border."
_WRAPPED = "Only the {} applies a function before the layer and undoes it after, as in -max(-x)."
_ALONG_CHANNELS = "The {} pools along the channels of the convolution before it, and the other model does not."
_CLAMPS_FIRST = "The {} has its ReLU before the layer, and the other model after it."


def _clamps_first(source: PlacedLayer, port: PlacedLayer) -> str | None:
    """Return the model that has a ReLU before a sum, if the other has it only after. A max would not mind."""
    for name, first, last in (("source", source, port), ("port", port, source)):
        clamps_last = last.input_range[0] < 0 and (
            last.next_clamp[0] == 0 or last.params.activation in ("RELU", "RELU6")
        )
        if clamps_last and first.input_range[0] >= 0 and {first.params.op, last.params.op} <= {"avg", "sum"}:
            return name
    return None


def _has_slices(source: PlacedLayer, port: PlacedLayer) -> str | None:
    """Return the model that alone may cut the spatial axes next to its layer."""
    for name, one, other in (("source", source.context, port.context), ("port", port.context, source.context)):
        is_open = None in source.sides and None in port.sides
        if one.cut_after.outdoes(other.cut_after) or (is_open and one.cut_before.outdoes(other.cut_before)):
            return name
    return None


def why_incomparable(source: PlacedLayer, port: PlacedLayer) -> str | None:
    """Return a sentence on a node that may be a part of one layer, and that the comparison does not take in."""
    if source.context.is_wrapped != port.context.is_wrapped:
        return _WRAPPED.format("source" if source.context.is_wrapped else "port")
    if side := _has_slices(source, port):
        return _CUT.format(side)
    if source.has_unread_pad or port.has_unread_pad:
        return _UNREAD_PAD.format("source" if source.has_unread_pad else "port")
    return None


def misplacement(source: PlacedLayer, port: PlacedLayer) -> Cause | None:
    """Return the cause for which two layers differ whatever their parameters, as they get other values."""
    ours, theirs = source.context.pools_channels, port.context.pools_channels
    if {ours, theirs} == {True, False}:
        return {"cause": "window", "detail": _ALONG_CHANNELS.format("source" if ours else "port")}
    side = _clamps_first(source, port)
    return {"cause": "activation", "detail": _CLAMPS_FIRST.format(side)} if side else None

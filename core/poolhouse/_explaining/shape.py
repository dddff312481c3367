"""A layer's output shape and resolved parameters, without data."""

from collections.abc import Collection, Sequence
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import DTypeLike

from .._errors import refusal
from .._layer.geometry import spatial, windowing
from .._layer.layer import Layer, checked, resolve
from .._layer.params import LARGEST, Keywords, Params
from .._layer.windows import Axis
from .._types import plain, type_name
from .answers import ResolvedParams, ShapeAnswer

PartialShape = Sequence[int | None]
"""A shape in which None stands for an unknown size."""
_LONGEST_LISTED = 1 << 14
"""The unread cells of a longer axis are not listed."""
_KEPT = {
    "op",
    "dialect",
    "variant",
    "memory_format",
    "divisor_override",
    "return_indices",
    "summation",
    "activation",
    "output_min",
    "output_max",
    "nodata",
    "min_valid",
}
"""The parameters that resolving leaves as they are."""


def checked_shape(given: Any) -> PartialShape:
    shape = plain(given)
    if not isinstance(shape, list) or not all(n is None or (type(n) is int and 0 <= n <= LARGEST) for n in shape):
        raise refusal("input", "of a shape that lists sizes from 0 to 2**40, or null for an unknown one", given)
    return shape


def stand_in(params: Params, shape: PartialShape, extra: int = 0) -> list[int]:
    """Return the shape with each unknown size replaced by one that the windows fit. `extra` varies those sizes."""
    windows = windowing(params, params.runtime.dialect, len(shape))
    roomy = {"N": 1 + extra, "C": windows.channel_window * (1 + 8 * extra)}
    for at, letter in enumerate(spatial(windows.data_format)):
        span = (windows.output_size[at] or 2) if windows.output_size else windows.ksize[at] * windows.dilations[at]
        roomy[letter] = span * windows.strides[at] + extra
    return [roomy[letter] if size is None else size for letter, size in zip(windows.data_format, shape, strict=True)]


def _unread(axis: Axis) -> str | None:
    """Describe the cells that no window reads, if there are any."""
    tail = axis.size - max(axis.end, 0)
    gaps = not axis.adaptive and (axis.stride > axis.span or axis.dilation > 1)
    if not gaps or axis.size > _LONGEST_LISTED:
        return "some cells between the taps" if gaps else f"the last {tail} of {axis.size} cells" if tail > 0 else None
    read = np.zeros(axis.size, bool)
    first = max(0, (axis.before - axis.span) // axis.stride)
    for index in range(first, min(axis.outputs, first + 4 * _LONGEST_LISTED)):
        taps = axis.taps(index)
        read[max(taps.start, taps.start % axis.dilation) : max(taps.stop, 0) : axis.dilation] = True
    cells = np.flatnonzero(~read)
    listed = ", ".join(map(str, cells[:6])) + (", ..." if len(cells) > 6 else "")
    return f"{len(cells)} of {axis.size} cells ({listed})" if len(cells) else None


def _window_params(layer: Layer, unknown: Collection[str]) -> dict[str, Any]:
    windows, space = layer.windows, spatial(layer.windows.data_format)
    if windows.output_size:
        return {"output_size": [None if letter in unknown else layer.axes[letter].outputs for letter in space]}
    if windows.channel_window > 1:
        sizes = [layer.axes[letter].ksize for letter in windows.data_format]
        return {"ksize": sizes, "strides": sizes}
    found = {"ksize": list(windows.ksize), "strides": list(windows.strides), "dilations": list(windows.dilations)}
    if windows.padding.startswith("SAME") and any(layer.axes[at].stride > 1 for at in space if at in unknown):
        return found | {"padding": windows.padding}  # its cells depend on the unknown size
    pads = [[axis.before, axis.after] for axis in layer.spatial_axes]
    return found | {"padding": "EXPLICIT", "explicit_paddings": pads, "ceil_mode": windows.ceil_mode}


def resolved_params(params: Params, layer: Layer, unknown: Collection[str] = ()) -> ResolvedParams:
    """Return the same layer with no default left open. `unknown` has the letters of the output's unknown sizes."""
    windows, arithmetic = layer.windows, layer.arithmetic
    found = params.model_dump(include=_KEPT, exclude_none=True) | _window_params(layer, unknown)
    found |= {"as_uint8": True} if params.as_uint8 else {}
    found |= {"data_format": windows.data_format, "output_format": windows.output_format}
    found |= {"count_include_pad": arithmetic.counts_padding, "output_dtype": arithmetic.out_type}
    for side, quantization in (("input", arithmetic.in_quant), ("output", arithmetic.out_quant)):
        if quantization:
            found |= {f"{side}_scale": quantization.scale, f"{side}_zero_point": quantization.zero_point}
    found |= {"p": arithmetic.power.p} if arithmetic.power else {}
    return cast(ResolvedParams, found)


def output_shape(shape: PartialShape, dtype: DTypeLike = "float32", **keywords: Unpack[Keywords]) -> ShapeAnswer:
    """Describe what `pool` would return for an input of this shape and type; None stands for an unknown size.

    The answer has `shape`, `dtype`, the resolved `params` (with the padding actually applied) and `warnings`. If every
    size is known it also has `taps`, the work that the service limits, and with `return_indices`, `index_steps`: what
    one step along each input axis adds to an index.
    """
    params, sizes = checked(keywords), checked_shape(shape)
    layer = resolve(params, stand_in(params, sizes), type_name(dtype))
    windows = layer.windows
    unknown = {letter for letter, size in zip(windows.data_format, sizes, strict=True) if size is None}
    space = spatial(windows.data_format)
    asked = dict(zip(space, windowing(params, params.runtime.dialect, len(sizes)).output_size, strict=False))
    unknown_outputs = {letter for letter in unknown if not asked.get(letter)}
    unread = {letter: _unread(layer.axes[letter]) for letter in space if letter not in unknown}
    answer: ShapeAnswer = {
        "shape": [None if at in unknown_outputs else layer.axes[at].outputs for at in windows.output_format],
        "dtype": layer.arithmetic.out_type,
        "params": resolved_params(params, layer, unknown_outputs),
        "warnings": [f"No window reads {cells} of axis {letter}." for letter, cells in unread.items() if cells],
    }
    if not unknown:
        answer["taps"] = layer.taps
        if layer.index_steps:
            answer["index_steps"] = [layer.index_steps[letter] for letter in windows.data_format]
    return answer

"""A layer's output shape and resolved parameters, without data."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from .._errors import refusal
from .._layer.geometry import Windowing, spatial, windowing
from .._layer.layer import Layer, checked, resolve
from .._layer.params import LARGEST, Keywords, Params
from .._layer.windows import Axis
from .._types import plain, type_name

Shape = Sequence[int | None]
_LONGEST_LISTED = 1 << 14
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


def checked_shape(given: Any) -> Shape:
    shape = plain(given)
    if not isinstance(shape, list) or not all(n is None or (type(n) is int and 0 <= n <= LARGEST) for n in shape):
        raise refusal("input", "of a shape that lists sizes from 0 to 2**40, or null for an unknown one", given)
    return shape


def stand_in(params: Params, shape: Shape, extra: int = 0) -> list[int]:
    """The shape with roomy sizes in place of the unknown ones. `extra` gives other such sizes."""
    windows = windowing(params, params.runtime.dialect, len(shape))
    roomy = {"N": 1 + extra, "C": windows.channel_window * (1 + 8 * extra)}
    for at, letter in enumerate(spatial(windows.data_format)):
        span = (windows.output_size[at] or 2) if windows.output_size else windows.ksize[at] * windows.dilations[at]
        roomy[letter] = span * windows.strides[at] + extra
    return [roomy[letter] if size is None else size for letter, size in zip(windows.data_format, shape, strict=True)]


def _unread(axis: Axis) -> str | None:
    """The cells that no window reads, in words."""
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


def _window_params(windows: Windowing, layer: Layer, sized: bool) -> dict[str, Any]:
    if windows.output_size:
        return {"output_size": list(windows.output_size)}
    if windows.channel_window > 1:
        sizes = [layer.axes[letter].ksize for letter in windows.data_format]
        return {"ksize": sizes, "strides": sizes}
    found = {"ksize": list(windows.ksize), "strides": list(windows.strides), "dilations": list(windows.dilations)}
    if not sized:
        return found | {"padding": windows.padding}
    pads = [[axis.before, axis.after] for axis in layer.spatial_axes]
    return found | {"padding": "EXPLICIT", "explicit_paddings": pads, "ceil_mode": windows.ceil_mode}


def resolved_params(params: Params, layer: Layer, sized: bool = True) -> dict[str, Any]:
    """The same layer with no default left open. Unless `sized`, SAME cannot be spelled out."""
    windows, arithmetic = layer.windows, layer.arithmetic
    found = params.model_dump(include=_KEPT, exclude_none=True) | _window_params(windows, layer, sized)
    found |= {"as_uint8": True} if params.as_uint8 else {}
    found |= {"data_format": windows.data_format, "output_format": windows.output_format}
    found |= {"count_include_pad": arithmetic.counts_padding, "output_dtype": arithmetic.out_type}
    for side, quantization in (("input", arithmetic.in_quant), ("output", arithmetic.out_quant)):
        if quantization:
            found |= {f"{side}_scale": quantization.scale, f"{side}_zero_point": quantization.zero_point}
    return found | ({"p": arithmetic.power.p} if arithmetic.power else {})


def output_shape(shape: Shape, dtype: DTypeLike = "float32", **keywords: Unpack[Keywords]) -> dict[str, Any]:
    """What `pool` would return for an input of this shape and type; None stands for an unknown size.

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
    fixed = {letter for letter in asked if asked[letter]}
    sized = not windows.padding.startswith("SAME") or all(layer.axes[at].stride == 1 for at in unknown & set(space))
    unread = {letter: _unread(layer.axes[letter]) for letter in space if letter not in unknown}
    answer: dict[str, Any] = {
        "shape": [None if at in unknown - fixed else layer.axes[at].outputs for at in windows.output_format],
        "dtype": layer.arithmetic.out_type,
        "params": resolved_params(params, layer, sized),
        "warnings": [f"No window reads {cells} of axis {letter}." for letter, cells in unread.items() if cells],
    }
    if kept := unknown & (asked.keys() - fixed):
        answer["params"]["output_size"] = [None if at in kept else layer.axes[at].outputs for at in space]
    if not unknown:
        answer["taps"] = layer.taps
        if layer.index_steps:
            answer["index_steps"] = [layer.index_steps[letter] for letter in windows.data_format]
    return answer

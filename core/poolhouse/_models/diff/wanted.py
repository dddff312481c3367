"""The source's layer, written for the port's input: what the port's layer would be if it were right."""

import math
from typing import Any, NamedTuple, TypeVar

from ..._frameworks.flow import UNBOUNDED, Bounds, Sizes
from ..._layer.arithmetic import ACTIVATIONS, within
from ..._layer.geometry import counts_padding, spatial, windowing
from ..._layer.params import Params
from ..._types import RANGES, is_float
from .layers import Pads, PlacedLayer

T = TypeVar("T")

_QUANTIZATION = ("input_scale", "input_zero_point", "output_scale", "output_zero_point", "output_dtype")
_CLAMP = ("activation", "output_min", "output_max")
_KERNEL = ("dialect", "variant", "as_uint8", "memory_format", "summation")


class Incomparable(Exception):
    """The two layers pool different axes. The message is a sentence that says so."""


class Wanted(NamedTuple):
    keywords: dict[str, Any]
    sides: Sizes
    """The spatial sizes at which the layers are compared, before any outer pad. They are the source's where known."""
    pads: Pads
    """What the source's outer pad adds to each of those axes."""
    has_same_numbers: bool
    """Whether both layers have the same types, scales and zero points, so that their rounding counts."""
    has_other_clamp: bool
    is_flattened: bool
    """Whether the port holds the cells of a global layer on another number of axes."""


def _some(params: Params, names: tuple[str, ...]) -> dict[str, Any]:
    return params.model_dump(include=set(names), exclude_unset=True)


def _numbers(layer: PlacedLayer) -> tuple[Any, ...]:
    params, types = layer.params, (layer.description["input"]["dtype"], layer.description["output"]["dtype"])
    return *types, params.input_scale, params.input_zero_point or 0, params.output_scale, params.output_zero_point or 0


def _real(layer: PlacedLayer, bounds: Bounds) -> Bounds:
    """Return bounds on a layer's stored output in real units."""
    scale, zero = layer.params.output_scale or 1, layer.params.output_zero_point or 0
    return (bounds[0] - zero) * scale, (bounds[1] - zero) * scale


def _own_clamp(layer: PlacedLayer) -> Bounds:
    low, high = layer.params.output_min, layer.params.output_max
    stored = -math.inf if low is None else low, math.inf if high is None else high
    return within(ACTIVATIONS[layer.params.activation], _real(layer, stored))


def _output_range(layer: PlacedLayer, clamp: Bounds) -> Bounds:
    """Return the values that go on from a layer, if it has this clamp."""
    dtype, (low, high) = layer.description["output"]["dtype"], layer.input_range
    keeps_range = layer.params.op in ("max", "min", "avg") and not layer.params.divisor_override
    given = (min(low, 0), max(high, 0)) if keeps_range else UNBOUNDED
    stored = UNBOUNDED if is_float(dtype) else _real(layer, RANGES[dtype])
    return within(within(within(given, clamp), stored), layer.next_clamp)


def _is_kept(clamp: Bounds, owner: PlacedLayer, other: PlacedLayer) -> bool:
    """Return whether a layer's clamp does nothing, or the other model has the same bounds in another place."""
    for layer, (low, high) in (
        (owner, _output_range(owner, UNBOUNDED)),
        (other, _output_range(other, _own_clamp(other))),
    ):
        slack = (layer.params.output_scale or 0) / 2
        if low >= clamp[0] - slack and high <= clamp[1] + slack:
            return True
    return False


def _partner_axes(source: PlacedLayer, port: PlacedLayer) -> list[int | None] | None:
    """Return the source's spatial axis for each of the port's. Converters add axes of one cell, which have none."""
    if len(source.sides) == len(port.sides):
        return list(range(len(source.sides)))
    ours, theirs = ([at for at, size in enumerate(one.sides) if size != 1] for one in (source, port))
    if len(ours) != len(theirs) or any(
        pair[0] == 1 != pair[1] for pair in zip(source.sides, source.output_sides, strict=True)
    ):
        return None
    return [dict(zip(theirs, ours, strict=True)).get(at) for at in range(len(port.sides))]


def _spread(values: list[T] | tuple[T, ...], axes: list[int | None], neutral: T) -> list[T]:
    return [neutral if at is None else values[at] for at in axes]


def _windows(source: PlacedLayer, axes: list[int | None], letters: str) -> dict[str, Any]:
    params = source.params
    windows = windowing(params, params.runtime.dialect, len(source.letters))
    if windows.output_size:
        return {"output_size": [size or None for size in _spread(windows.output_size, axes, 1)]}
    if windows.channel_window > 1:
        sizes = [windows.channel_window if letter == "C" else 1 for letter in letters]
        return {"ksize": sizes, "strides": sizes}
    found: dict[str, Any] = {
        name: _spread(getattr(windows, name), axes, 1) for name in ("ksize", "strides", "dilations")
    }
    if windows.padding == "EXPLICIT":
        found["explicit_paddings"] = [list(pair) for pair in _spread(windows.pads, axes, (0, 0))]
    return found | {"padding": windows.padding, "ceil_mode": windows.ceil_mode}


def _arithmetic(source: PlacedLayer, port: PlacedLayer, has_same_numbers: bool, is_global: bool) -> dict[str, Any]:
    """Return the source's operation. Where the port's integers are its own, so is its rounding."""
    found = _some(source.params, ("op", "p", "divisor_override", "return_indices")) | _some(port.params, _QUANTIZATION)
    if source.params.op == "avg":
        found["count_include_pad"] = counts_padding(source.params, source.params.runtime.dialect)
    if has_same_numbers:
        return found | _some(source.params, _KERNEL)
    if is_float(port.description["input"]["dtype"]) or source.params.op == "lp" or source.params.return_indices:
        return found | {"dialect": source.params.dialect}
    dialect = port.params.runtime.dialect
    is_unsuited = dialect.is_global_average and not (is_global and source.params.op == "avg")
    counts_overhang = dialect.fusion and source.params.ceil_mode and found.get("count_include_pad")
    return found | _some(port.params, ("dialect",) if is_unsuited or counts_overhang else _KERNEL)


def wanted_of(source: PlacedLayer, port: PlacedLayer) -> Wanted:
    """Return the source's layer in the port's layout and types."""
    is_global = all(size == 1 for size in source.output_sides) and source.params.output_size is not None
    if (axes := _partner_axes(source, port)) is not None:
        windows, pads = _windows(source, axes, port.letters), _spread(source.pads, axes, (0, 0))
        sides = [ours or theirs for ours, theirs in zip(_spread(source.sides, axes, 1), port.sides, strict=True)]
    elif is_global and not source.pad:
        windows, sides, pads = {"output_size": 1}, port.sides, [(0, 0)] * len(spatial(port.letters))
    else:
        raise Incomparable(f"The source pools axes of sizes {source.sides}, and the port of sizes {port.sides}.")
    has_same_numbers = _numbers(source) == _numbers(port)
    ours, theirs = _own_clamp(source), _own_clamp(port)
    has_other_clamp = ours != theirs and not (_is_kept(ours, source, port) and _is_kept(theirs, port, source))
    clamp = _some(port.params, _CLAMP)
    if has_other_clamp or (ours == theirs and has_same_numbers):
        clamp = _some(source.params, _CLAMP if has_same_numbers else ("activation",))
    keywords = windows | clamp | _arithmetic(source, port, has_same_numbers, is_global)
    return Wanted(
        keywords | {"data_format": port.letters}, sides, pads, has_same_numbers, has_other_clamp, axes is None
    )

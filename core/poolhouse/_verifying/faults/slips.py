"""Every mistake that a port of a layer could have. Within a cause, the likelier forms come first."""

import functools
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, get_args

import numpy as np

from ..._layer.arithmetic import ACTIVATIONS, Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, RANGES, is_float
from .integers import ROUNDERS, Accumulator, Half, HalfThenDivide, Multiplier, RoundsFirst, Way, is_of_integers
from .port import Port, Slip, other_sign
from .reducer import Reducer, can_reduce
from .windows import Units, full_divisor, window_taps

_SMALL_COPY = 1 << 16
"""A padded copy of the input may be twice its size, and so many cells more."""
_BOUNDS = "output_min", "output_max"
_AXIS_NAMES = {"D": "depth", "H": "height", "W": "width"}


def _changing(cause: str, detail: str, **change: Any) -> Slip:
    return Slip(cause, detail, Port(tuple(change.items())))


def _has_padding(layer: Layer) -> bool:
    return any(axis.before or (axis.after and axis.end > axis.size) for axis in layer.spatial_axes)


def _has_overhang(layer: Layer) -> bool:
    return any(axis.end > axis.size + axis.after for axis in layer.spatial_axes)


def _slides(layer: Layer) -> bool:
    return not layer.windows.output_size and layer.windows.channel_window == 1


def divisor_slips(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    if _slides(layer) and arithmetic.divides:
        how = "is left out of" if arithmetic.counts_padding else "is counted in"
        yield _changing("divisor", f"the padding {how} the divisor", count_include_pad=not arithmetic.counts_padding)


def _overhang_slips(layer: Layer) -> Iterator[Slip]:
    if layer.arithmetic.op == "avg" and not layer.arithmetic.fixed_divisor and _has_overhang(layer):
        also = " as padding does," * (_has_padding(layer) and not layer.arithmetic.counts_padding)
        detail = f"the overhang of ceil_mode counts in the divisor,{also} so every window is divided by its full size"
        yield _changing("overhang", detail, divisor_override=window_taps(layer))


def _padding_slips(layer: Layer) -> Iterator[Slip]:
    windows = layer.windows
    pads = tuple((axis.after, axis.before) for axis in layer.spatial_axes)
    if windows.padding == "EXPLICIT" and any(before != after for before, after in pads):
        yield _changing("padding side", "the padding is on the other side", explicit_paddings=pads)
    unset = {"explicit_paddings": None} if windows.padding == "EXPLICIT" else {}
    for mode in ("SAME_LOWER", "SAME", "VALID"):
        if mode != windows.padding and "VALID" in (mode, windows.padding):
            yield _changing("padding", f"the padding is {mode}", padding=mode, **unset)
        elif mode != windows.padding:
            yield _changing("padding side", f"the padding is on the other side, as in {mode}", padding=mode, **unset)
    if windows.padding.startswith("SAME"):
        half = tuple((axis.span // 2,) * 2 for axis in layer.spatial_axes)
        detail = "half a window of padding on each side stands in for SAME"
        yield _changing("padding side", detail, padding="EXPLICIT", explicit_paddings=half)
    yield from _odd_cell_slips(layer)


def _odd_cell_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the slips in which the padding of one axis goes to another, or is lost."""
    names = [_AXIS_NAMES[letter] for letter in spatial(layer.windows.data_format)]
    pads = [(axis.before, axis.after) for axis in layer.spatial_axes]
    even = [(min(pair), min(pair)) for pair in pads]
    odd = [at for at, (before, after) in enumerate(pads) if abs(after - before) == 1]
    found: dict[tuple[tuple[int, ...], ...], str] = {}
    for source, target in itertools.product(odd, range(len(pads))):
        moved, is_last = pads.copy(), pads[source][1] > pads[source][0]
        moved[source] = even[source]
        moved[target] = moved[target][0] + (not is_last), moved[target][1] + is_last
        found[tuple(moved)] = f"the odd cell of padding went from the {names[source]} to the {names[target]}"
    if odd:
        found.setdefault(tuple(even), "the odd cell of padding is left out")
    found.setdefault(tuple(pads[::-1]), "the axes have each other's padding")
    for changed, detail in found.items():
        if changed != tuple(pads):
            yield _changing("padding side", detail, padding="EXPLICIT", explicit_paddings=changed)


def _factor_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the wrong factors that other parameters would give. Any other factor is measured."""
    arithmetic, taps = layer.arithmetic, window_taps(layer)
    if arithmetic.op == "avg" and (fixed := arithmetic.fixed_divisor):
        detail = f"divisor_override is dropped, so a full window gives the right result times {Fraction(fixed, taps)}"
        yield _changing("factor", detail, divisor_override=None)
    if arithmetic.op == "avg" and (divisor := arithmetic.fixed_divisor or taps) > 1:
        detail = f"a sum stands for the average, so a full window gives the right result times {divisor}"
        yield _changing("factor", detail, divisor_override=1)
    if arithmetic.op == "sum" and taps > 1:
        detail = f"an average stands for the sum, so a full window gives the right result times 1/{taps}"
        yield _changing("factor", detail, op="avg")


def _layout_slips(layer: Layer) -> Iterator[Slip]:
    windows = layer.windows
    ksize, strides = windows.ksize[::-1], windows.strides[::-1]
    if _slides(layer) and (ksize, strides) != (windows.ksize, windows.strides):
        yield _changing("layout", "the window's axes are swapped", ksize=ksize, strides=strides)
    if "C" in windows.data_format and windows.channel_window == 1:
        batch, space = "N" * ("N" in windows.data_format), spatial(windows.data_format)
        other = f"{batch}C{space}" if windows.data_format.endswith("C") else f"{batch}{space}C"
        for letters in sorted({other, windows.data_format} - {windows.output_format}):
            yield _changing("layout", f"the output is laid out as {letters}", output_format=letters)
        both = (("data_format", other), ("output_format", other))
        yield Slip("layout", f"the input's axes are taken for {other}", Port(both))
        yield Slip("layout", f"the input's bytes are taken for {other}, without a transpose", Port(both, misreads=True))


def _activation_slips(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    ends = (-math.inf, math.inf) if is_float(arithmetic.out_type) else RANGES[arithmetic.out_type]
    bounds = {name: None for name, *pair in zip(_BOUNDS, arithmetic.clamp, ends, strict=True) if pair[0] != pair[1]}
    name = next(name for name, limits in ACTIVATIONS.items() if limits == arithmetic.activation)
    if name != "NONE":
        yield _changing("activation", f"the activation {name} is left out", activation="NONE")
    if arithmetic.activation == ACTIVATIONS["RELU6"]:
        yield _changing("activation", "RELU6 lacks its upper bound", activation="RELU")
    for some in dict.fromkeys([tuple(bounds), *((one,) for one in bounds)] if bounds else []):
        yield _changing("activation", f"the clamp to {' and '.join(some)} is left out", **dict.fromkeys(some))
    if bounds and name != "NONE":
        yield _changing("activation", f"the activation {name} and the clamp are left out", activation="NONE", **bounds)


def parameter_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the slips that are the right answer to other parameters."""
    windows = layer.windows
    yield from divisor_slips(layer)
    yield from _overhang_slips(layer)
    if _slides(layer):
        way = "down" if windows.ceil_mode else "up"
        yield _changing("ceil_mode", f"the output size is rounded {way}", ceil_mode=not windows.ceil_mode)
        yield from _padding_slips(layer)
        for strides in dict.fromkeys([(1,) * len(windows.ksize), windows.ksize]):
            if strides != windows.strides:
                detail = f"the strides took another framework's default, {list(strides)}"
                yield _changing("strides", detail, strides=strides)
    yield from _layout_slips(layer)
    yield from _activation_slips(layer)
    yield from _factor_slips(layer)


def _padding_value_slips(layer: Layer) -> Iterator[Slip]:
    zero_point = Units.of(layer.arithmetic).in_zero
    if layer.arithmetic.kind is Kind.SUM:
        if zero_point and _has_padding(layer):
            yield Slip("padding value", f"the padding is a stored 0, not the zero point {zero_point}", Port(fill=0))
        return
    fills = {zero_point: f"a real 0 (stored as {zero_point})"} | {0: "a stored 0" if zero_point else "0"}
    padded = math.prod(axis.before + max(axis.end, axis.size + axis.after) for axis in layer.axes.values())
    if padded > 2 * math.prod(axis.size for axis in layer.axes.values()) + _SMALL_COPY:
        return
    for fill, words in fills.items():
        detail = f"holds {words}, which can win the {layer.arithmetic.op}"
        if _has_overhang(layer):
            yield Slip("padding value", f"all past the input {detail}", Port(fill=fill, fills_overhang=True))
        if _has_padding(layer):
            yield Slip("padding value", f"the padding {detail}", Port(fill=fill))


def _extra_window_slips(layer: Layer) -> Iterator[Slip]:
    def drops_one(axis: Axis) -> bool:
        return ceil_div(axis.size + axis.before + axis.after - axis.span, axis.stride) + 1 > axis.outputs

    letters = "".join(letter for letter in spatial(layer.windows.data_format) if drops_one(layer.axes[letter]))
    if layer.windows.ceil_mode and letters:
        detail = f"ceil_mode keeps a last window that starts in the padding, on axis {' and '.join(letters)}"
        yield Slip("extra window", detail, Port(empty_windows=tuple((letter, (0, 1)) for letter in letters)))


def _adaptive_slips(layer: Layer) -> Iterator[Slip]:
    axes, letters = layer.spatial_axes, spatial(layer.windows.data_format)
    if not any(axis.adaptive for axis in axes):
        return
    low = tuple(max(axis.size // axis.outputs, 1) for axis in axes)
    high = tuple(ceil_div(axis.size, axis.outputs) for axis in axes)
    to_the_end = tuple(max(axis.size - (axis.outputs - 1) * step, 1) for axis, step in zip(axes, low, strict=True))
    for ksize, strides in dict.fromkeys([(to_the_end, low), (low, low), (high, high), (high, low)]):
        detail = f"a fixed window of {list(ksize)} with strides {list(strides)} stands in for the adaptive ones"
        yield _changing("adaptive", detail, output_size=None, ksize=ksize, strides=strides)
        fixed = [Axis(axis.size, axis.outputs, k, step) for axis, k, step in zip(axes, ksize, strides, strict=True)]
        if all(axis.taps(axis.outputs - 1).start < axis.size for axis in fixed):  # it keeps the output's size
            yield Slip("adaptive", detail, Port(axes=tuple(zip(letters, fixed, strict=True))))


def _moved(axis: Axis, first: int, last: int, pads_more: bool) -> tuple[Axis, tuple[int, int]] | None:
    """Return the axis with each window's first and last tap moved on by so many cells, or None if that is impossible.

    Windows that this leaves with no input are taken off, and their number at each end is returned too.
    """
    step = 1 if first == last else axis.dilation
    moved = axis._replace(before=axis.before - first * step, ksize=axis.ksize + last - first)
    if axis.adaptive or moved.ksize < 1:
        return None
    if pads_more and axis.end <= axis.size + axis.after:  # what it now reads past the input is padding, not overhang
        moved = moved._replace(after=max(axis.after, moved.end - axis.size))
    lead, trail = int(moved.taps(0)[-1] < 0), int(moved.taps(moved.outputs - 1).start >= axis.size)
    moved = moved._replace(outputs=moved.outputs - lead - trail, before=moved.before - lead * axis.stride)
    is_possible = moved.outputs >= 1 and moved.taps(moved.outputs - 1).start < axis.size
    return (moved, (lead, trail)) if is_possible and not moved.has_empty_window() else None


def _with_moved_windows(layer: Layer, letters: str, move: tuple[int, int], pads_more: bool) -> Port | None:
    moved = {letter: one for letter in letters if (one := _moved(layer.axes[letter], *move, pads_more))}
    if len(moved) < len(letters) or layer.windows.channel_window > 1:
        return None
    empty = tuple((letter, ends) for letter, (_, ends) in moved.items() if any(ends))
    return Port(axes=tuple((letter, axis) for letter, (axis, _) in moved.items()), empty_windows=empty)


def _window_slips(layer: Layer) -> Iterator[Slip]:
    moves = {
        (0, -1): "lacks its last cell",
        (0, 1): "has a cell too many at its end",
        (1, 1): "is shifted on by one cell",
        (-1, -1): "is shifted back by one cell",
        (1, 0): "lacks its first cell",
        (-1, 0): "has a cell too many at its start",
    }
    space = spatial(layer.windows.data_format)
    for letters, (move, words) in itertools.product(dict.fromkeys([*reversed(space), space]), moves.items()):
        detail = f"the window {words} in {' and '.join(_AXIS_NAMES[letter] for letter in letters)}"
        paddings = (True, False) if layer.arithmetic.divides else (True,)
        for port in filter(None, dict.fromkeys(_with_moved_windows(layer, letters, move, one) for one in paddings)):
            unchecked = " (windows left with no input are not checked)" if port.empty_windows else ""
            yield Slip("window", detail + unchecked, port)


def full_divisor_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the wrong windows and paddings with a constant divisor. That is two changes, but one mistake."""
    if layer.arithmetic.op == "avg" and not layer.arithmetic.fixed_divisor:
        full_size = (("divisor_override", window_taps(layer)),)
        for slip in _padding_value_slips(layer):
            detail = f"the divisor is the full size, and {slip.detail}"
            yield Slip("divisor", detail, slip.port._replace(change=full_size))
        for slip in _window_slips(layer):
            detail = f"{slip.detail}, while the divisor is the full size"
            yield Slip("window", detail, slip.port._replace(change=full_size))


def _type_slips(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    stays_in_range = arithmetic.op != "sum" and not (arithmetic.power or arithmetic.fixed_divisor)
    stays_in_range &= arithmetic.in_type == arithmetic.out_type and Units.of(arithmetic).are_kept
    if not (is_float(arithmetic.out_type) or arithmetic.out_type == "int64" or stays_in_range):
        yield Slip("wraparound", f"the result is cast to {arithmetic.out_type} without a clamp", Port(wraps=True))
    if arithmetic.in_type in ("int8", "uint8", "int16", "uint16"):
        read = f"{arithmetic.in_type} is read as {other_sign(arithmetic.in_type)}"
        if arithmetic.in_type == arithmetic.out_type:
            yield Slip("signedness", read, Port(other_sign=True, moves_zero_point=True))
            yield Slip("signedness", f"{read}, and the result is cast back", Port(other_sign=True, wraps=True))
        yield Slip("signedness", f"the input's {read}", Port(other_sign=True))


def short_sum_slips(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    if arithmetic.in_type.endswith("float16") and arithmetic.kind is Kind.SUM and can_reduce(layer):
        detail = f"the sum is kept in {arithmetic.in_type}"
        yield Slip("accumulator", detail, Port(reducer=Reducer(adds_in_own_type=True)))


def _accumulator_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the accumulators that can overflow, the widest first."""
    in_type, zero_point = layer.arithmetic.in_type, Units.of(layer.arithmetic).in_zero
    if layer.arithmetic.kind is not Kind.SUM or in_type == "int64":
        return
    largest = max(abs(bound) for bound in RANGES[in_type]) + abs(zero_point)
    for bits in range((largest * window_taps(layer)).bit_length(), 8 * DTYPES[in_type].itemsize - 1, -1):
        for saturates, of_stored, is_signed in itertools.product((False, True), (True, False), (False, True)):
            if (of_stored or zero_point) and (is_signed or (of_stored and RANGES[in_type][0] == 0)):
                kind = f"{'a signed' if is_signed else 'an unsigned'} accumulator of {bits} bits"
                terms = ", adding the stored values" if of_stored else ", adding values less the zero point"
                detail = f"{kind} {'saturates' if saturates else 'wraps'}{terms if zero_point else ''}"
                yield Slip("accumulator", detail, Port(accumulator=Accumulator(bits, is_signed, saturates, of_stored)))


def rounding_slips(layer: Layer) -> Iterator[Slip]:
    if is_of_integers(layer):
        yield from (Slip(rounder.cause, rounder.detail, Port(divider=rounder)) for rounder in ROUNDERS)
        if layer.arithmetic.op == "avg" and Units.of(layer.arithmetic).ratio == 1:
            detail = "half the divisor is added before a division that truncates, even to a negative sum"
            yield from (Slip("rounding", detail, Port(divider=HalfThenDivide(one))) for one in (True, False))


def _pass_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the averages that round twice. The details do not say how halves go, as an odd divisor has none."""
    letters = "".join(letter for letter in "WHD" if layer.axes[letter].ksize > 1)
    if layer.arithmetic.op != "avg" or layer.arithmetic.fixed_divisor:
        return
    rescales = Units.of(layer.arithmetic).ratio != 1
    for rounder in ROUNDERS:
        verb = "rounds" if rounder.cause == "rounding" else "truncates"
        rounds_first = Port(divider=RoundsFirst(rounder))
        if rescales:
            yield Slip("two passes", f"it {verb} the mean before it rescales it", rounds_first)
        for order in (letters, letters[::-1]) if len(letters) > 1 else ():
            detail = f"it averages over {', then '.join(_AXIS_NAMES[at] for at in order)}, and {verb} each time"
            yield Slip("two passes", detail, Port(divider=rounder, passes=order))
            if rescales:
                yield Slip("two passes", f"{detail}, before it rescales", rounds_first._replace(passes=order))


@functools.lru_cache(8)
def _multipliers(units: Units, divisor: int, varies: bool, can_be_negative: bool) -> list[Slip]:
    """Return the multipliers, the narrowest first. The search, which knows what goes wrong, adds their details.

    One that is exact for the only divisor is no fault, and an exact 1 is only a shift, so those are left out.
    """
    found, factor = [], units.ratio / divisor
    for form in itertools.product(range(4, 25), (False, True)[: 1 + varies], get_args(Way)):
        multiplier = Multiplier(*form)
        whole, shift = map(int, multiplier.fixed_point(np.array(factor)))
        if not whole or (math.ldexp(whole, -shift) == factor and (whole == 1 or not varies)):
            continue
        sums = (True, False) if units.are_kept and units.in_zero else (False,)
        for rest in itertools.product(get_args(Half), sums, (False, True)[: 1 + can_be_negative]):
            found.append(Slip("multiplier", "", Port(divider=Multiplier(*form, *rest))))
    return found


def multiplier_slips(layer: Layer) -> list[Slip]:
    units, arithmetic = Units.of(layer.arithmetic), layer.arithmetic
    varies = not arithmetic.fixed_divisor and any(axis.edges or axis.adaptive for axis in layer.spatial_axes)
    divisor = full_divisor(layer)
    is_narrow = DTYPES[arithmetic.in_type].itemsize <= 2 and 2**-30 < units.ratio / divisor < 2**8
    is_a_shift = math.frexp(units.ratio / divisor)[0] == 0.5 and all(axis.ksize <= 2 for axis in layer.spatial_axes)
    if is_a_shift or not (arithmetic.op == "avg" and is_of_integers(layer) and is_narrow):
        return []
    return _multipliers(units, divisor, varies, RANGES[arithmetic.in_type][0] < 0 or units.in_zero > 0)


def plain_slips(layer: Layer) -> Iterator[Slip]:
    """Yield every listed slip but the multipliers. Those that change least come first."""
    yield from rounding_slips(layer)
    yield from parameter_slips(layer)
    for slips in (_padding_value_slips, _extra_window_slips, _adaptive_slips, _type_slips, short_sum_slips):
        yield from slips(layer)
    if is_of_integers(layer):
        yield from _accumulator_slips(layer)
        yield from _pass_slips(layer)
    yield from _window_slips(layer)

"""Every mistake that a backward kernel could have. Within a cause, the likelier forms come first."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal

import ml_dtypes
import numpy as np

from ..._layer.arithmetic import Kind
from ..._layer.backward import NEAR, Backward
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, Array
from .handing import TIE_RULES, Narrowing, Overwrite, Scale, Slope, Stale, Start, Ties
from .pattern import listed
from .placing import UNWRITTEN, Placing
from .port import Bench, Port, Slip
from .slips import plain_slips
from .windows import AXIS_WORDS, can_gather

_TOLERANCES = 1e-12, 1e-9, 1e-8, 1e-7, 1e-6, 1e-4, 1e-3, 1e-2
_LARGEST_BATCH = 16
"""A result that is carried from one case to the next is looked for in cases of up to so many images."""
_MOSTLY = 0.9
_LARGE_STARTS = 1e9, 1e4, 1e30, 1e2, 1.0
_TAKERS: dict[Literal["window", "nobody", "plane"], str] = {
    "window": "the window's first cell",
    "nobody": "no cell",
    "plane": "the first cell of the plane",
}
_NARROWER = {"float64": ("float32", "float16", "bfloat16"), "float32": ("float16", "bfloat16")}
IDLE_CELLS = Slip(
    "not cleared", "the result is not cleared, so the cells that get nothing are stale", Port(stale=Stale(None))
)


def shape_of(layer: Layer) -> list[int]:
    """Return the shape of the layer's input, which is that of its gradient."""
    return [layer.axes[letter].size for letter in layer.windows.data_format]


def overlaps(layer: Layer) -> bool:
    """Return whether two windows can hold one cell."""

    def along(axis: Axis) -> bool:
        apart = axis.stride // math.gcd(axis.stride, axis.dilation)  # in taps, the least that windows share
        later = axis.dilation // math.gcd(axis.stride, axis.dilation)
        return axis.outputs > later and (axis.adaptive or apart < axis.ksize)

    return any(map(along, layer.axes.values()))


def tie_slips(layer: Layer, backward: Backward, tolerances: tuple[float, ...] = (NEAR,)) -> Iterator[Slip]:
    if layer.arithmetic.kind is not Kind.EXTREME:
        return
    has_columns = sum(axis.most_taps > 1 for axis in layer.spatial_axes) > 1
    forms = [Ties("first"), Ties("last")] + [Ties("first", True), Ties("last", True)] * has_columns
    forms += [Ties("all"), Ties("split"), *(Ties("all", tolerance=one) for one in tolerances)]
    own = TIE_RULES[backward.ties]
    own = own._replace(by_columns=own.by_columns and has_columns)
    yield from (Slip("tie rule", str(ties), Port(ties=ties)) for ties in forms if ties != own)


def _nan_slips(layer: Layer, backward: Backward) -> Iterator[Slip]:
    if backward.arithmetic.kind is Kind.EXTREME and TIE_RULES[backward.ties].takers == "first":
        if backward.arithmetic.nan == "propagates":
            yield Slip("NaN", "a NaN gets the gradient only as the first cell of a window", Port(nan="kept_if_first"))
        else:
            yield Slip("NaN", "the last NaN of a window gets the gradient", Port(nan="propagates"))
    if backward.arithmetic.kind is Kind.EXTREME and backward.ties != "near" and can_gather(layer):
        yield Slip("NaN", "NaN is ignored, as it is by a plain comparison with the best so far", Port(ignores_nan=True))


def _starting_from(layer: Layer, value: float, words: str) -> Iterator[Slip]:
    for taker, cell in _TAKERS.items():
        detail = (
            f"the {layer.arithmetic.op} starts from {words}, and if no cell beats that, the gradient goes to {cell}"
        )
        yield Slip("initial value", detail, Port(start=Start(value, taker)))


def _start_slips(layer: Layer) -> Iterator[Slip]:
    if layer.arithmetic.kind is Kind.EXTREME:
        is_max, in_type = layer.arithmetic.op == "max", layer.arithmetic.in_type
        yield from _starting_from(layer, 0, "0")
        for dtype in dict.fromkeys(["float32", in_type]) if is_max else ():
            tiny = float(ml_dtypes.finfo(DTYPES[dtype]).tiny)
            yield from _starting_from(layer, tiny, f"{tiny:.3g}, the least positive normal {dtype}")
        end = float(ml_dtypes.finfo(DTYPES[in_type]).max) * (-1 if is_max else 1)
        yield from _starting_from(layer, end, f"the {'lowest' if is_max else 'highest'} finite value")


def _slope_slips(layer: Layer) -> Iterator[Slip]:
    if not (power := layer.arithmetic.power):
        return
    forms: list[tuple[str, Slope, str]] = [
        ("zeros", "unguarded", "a window of zeros has no guard, so its gradient is divided by its value of 0"),
        ("zeros", "over the sum", "a window of zeros has no guard, so its value is divided by its sum of 0"),
        ("zeros", "over the cell", "a cell's power is divided by the cell, which gives NaN where that is 0"),
    ]
    if power.magnitude and power.p == 1:  # its value to the power of 0 needs no guard
        del forms[0]
    if power.magnitude or power.p % 2 == 0:
        forms.append(("sign", "unsigned", "a cell's share lacks the sign of the cell"))
    if power.p % 2:
        forms.append(("sign", "other abs", f"the powers are taken {'without' if power.magnitude else 'with'} abs"))
    yield from (Slip(cause, detail, Port(slope=slope)) for cause, slope, detail in forms)


def _precision_slips(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    for dtype in _NARROWER.get(arithmetic.in_type, ()):
        forms = [Narrowing("output_gradient", dtype), Narrowing("result", dtype)]
        forms += [Narrowing("input", dtype)] * bool(arithmetic.kind is Kind.EXTREME or arithmetic.power)
        yield from (Slip("precision", f"the {one.tensor} is rounded to {dtype}", Port(narrowing=one)) for one in forms)


def overwrite_slips(layer: Layer) -> Iterator[Slip]:
    zeros = (False, True) if layer.arithmetic.kind is Kind.EXTREME else (False,)
    for writes_zeros, last_wins in itertools.product(zeros, (True, False)) if overlaps(layer) else ():
        detail = f"windows overwrite where they should add, and the {'last' if last_wins else 'first'} one wins"
        detail += ", even with the 0 of a cell that loses" * writes_zeros
        yield Slip("overwrite", detail, Port(overwrite=Overwrite(last_wins, writes_zeros)))


def _divisor_slips(layer: Layer) -> Iterator[Slip]:
    """Yield the wrong divisors that a forward port lacks."""
    if layer.arithmetic.op != "avg":
        return
    if overlaps(layer):
        detail = "each cell is divided by its own count of windows, in place of each window by its divisor"
        yield Slip("divisor", detail, Port(scale=Scale(by_own_count=True)))
    if any(axis.adaptive for axis in layer.spatial_axes):
        sizes = [(max(one.size // one.outputs, 1), ceil_div(one.size, one.outputs)) for one in layer.spatial_axes]
        for divisor in dict.fromkeys(map(math.prod, zip(*sizes, strict=True))):
            detail = f"every adaptive window is divided by {divisor}, whatever its size"
            yield Slip("divisor", detail, Port((("op", "sum"),), scale=Scale(1 / divisor)))


def _with_every_window(slip: Slip, own: Layer, layer: Layer) -> Iterator[Slip]:
    """Yield the slip as a kernel has it that takes the number of windows from the output's gradient."""
    axes = {}
    for letter in spatial(own.windows.data_format) if layer.windows.data_format == own.windows.data_format else "":
        axis = layer.axes[letter]
        outputs = min(own.axes[letter].outputs, ceil_div(axis.size + axis.before, axis.stride))
        if outputs > axis.outputs and not (longer := axis._replace(outputs=outputs)).has_empty_window():
            axes[letter] = longer
    if axes and slip.cause != "ceil_mode":
        yield slip._replace(port=slip.port._replace(axes=tuple(axes.items())))


def _forward_slips(bench: Bench) -> Iterator[Slip]:
    """Yield the mistakes in a layer's windows and divisors, which its backward kernel can have too."""
    own = bench.layer(Port())
    for slip in plain_slips(own):
        if slip.cause not in ("accumulator", "extra window") and (layer := bench.possible_layer(slip.port)):
            yield slip
            yield from () if slip.port.axes else _with_every_window(slip, own, layer)


def _result_layout_slips(layer: Layer) -> Iterator[Slip]:
    letters, shape = layer.windows.data_format, shape_of(layer)
    if "C" in letters:
        batch, space = "N" * ("N" in letters), spatial(letters)
        other = f"{batch}C{space}" if letters.endswith("C") else f"{batch}{space}C"
        image = shape[len(batch) :]
        order = [letters.index(letter) - len(batch) for letter in other[len(batch) :]]
        sources = np.arange(math.prod(image)).reshape(image).transpose(order).ravel()
        yield Slip("layout", f"the gradient is laid out as {other}", Port(placing=Placing(sources, 1)))


def handing_slips(layer: Layer, backward: Backward) -> Iterator[Slip]:
    """Yield the mistakes in which cells get a window's gradient, and in how they gather it."""
    if can_gather(layer):
        yield from tie_slips(layer, backward)
        yield from overwrite_slips(layer)
        yield from _start_slips(layer)
        yield from _slope_slips(layer)
    yield from _nan_slips(layer, backward)


def listed_slips(bench: Bench, backward: Backward) -> Iterator[Slip]:
    """Yield every slip that needs no measurement."""
    layer = bench.layer(Port())
    yield from handing_slips(layer, backward)
    yield from _forward_slips(bench)
    yield from _divisor_slips(layer)
    yield from _result_layout_slips(layer)
    yield from _precision_slips(layer)


def factor(times: float) -> Slip:
    near = Fraction(times).limit_denominator(99)
    number = str(near) if float(near) == times else f"{times:.6g}"
    return Slip("factor", f"the gradient is the right one times {number}", Port(scale=Scale(times)))


def starts_from(value: float) -> Slip:
    return Slip(
        "not cleared", f"the result is not cleared: the gradient is added to {value:.7g}", Port(stale=Stale(value))
    )


def unwritten(layer: Layer, letter: str, is_left: Array, fill: float) -> Slip:
    """Return the slip that never writes the flagged images or channels."""
    inner = math.prod(shape_of(layer)[layer.windows.data_format.index(letter) + 1 :])
    what = "the result is" if is_left.all() else f"the {AXIS_WORDS[letter]}s {listed(np.flatnonzero(is_left))} are"
    placing = Placing(np.where(is_left, UNWRITTEN, np.arange(len(is_left))), inner, fill)
    return Slip("unwritten", f"{what} never written, and every cell there holds {fill:.7g}", Port(placing=placing))


def _unwritten_slips(layer: Layer, theirs: Array, wrong: Array) -> Iterator[Slip]:
    letters, fill = layer.windows.data_format, float(theirs[wrong][0])
    is_fill = np.isnan(theirs) if math.isnan(fill) else theirs == fill
    if is_fill.all():
        yield unwritten(layer, letters[0], np.ones(len(theirs), bool), fill)
    for at, letter in enumerate(letters):
        if letter in "NC" and (is_left := is_fill.all(tuple({*range(len(letters))} - {at}))).any():
            yield unwritten(layer, letter, np.asarray(is_left), fill)


def _carried_slips(layer: Layer) -> Iterator[Slip]:
    images, cells = layer.axes["N"].size, math.prod(shape_of(layer))
    for batch in range(1, min(images // 2, _LARGEST_BATCH) + 1):
        if not images % batch:
            earlier = "the image before" if batch == 1 else f"the {batch} images before"
            placing = Placing(np.arange(images // batch), cells // images * batch, carries=np.add)
            yield Slip(
                "not cleared", f"the result is not cleared: it still holds that of {earlier}", Port(placing=placing)
            )


def are_stale(is_idle: Array, wrong: Array) -> bool:
    """Return whether nearly all the cells that get nothing are wrong. If few are, a misplaced term is likelier."""
    return bool(is_idle.sum() > 1 and wrong[is_idle].mean() >= _MOSTLY)


def measured_slips(layer: Layer, backward: Backward, ours: Array, theirs: Array, wrong: Array) -> Iterator[Slip]:
    """Yield the slips that the wrong cells suggest. Both gradients are in float64."""
    if np.ptp(ours[wrong]) or not np.nan_to_num(theirs[wrong][0]):  # one value in place of one other is a factor
        yield from _unwritten_slips(layer, theirs, wrong)
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    right, found = ours[is_finite], theirs[is_finite]
    if np.count_nonzero(right) and math.isfinite(times := float((right * found).sum() / (right * right).sum())):
        simple = (float(Fraction(times).limit_denominator(most)) for most in (1, 16, 128, 4096))
        yield from (factor(one) for one in dict.fromkeys([*simple, times]) if one not in (0, 1))
    if can_gather(layer):
        yield from (
            slip for slip in tie_slips(layer, backward, _TOLERANCES) if slip.port.ties and slip.port.ties.tolerance
        )
    for size in _LARGE_STARTS if can_gather(layer) and layer.arithmetic.kind is Kind.EXTREME else ():
        value = -size if layer.arithmetic.op == "max" else size
        yield from _starting_from(layer, value, f"a finite value such as {value:g}")
    if len(right) > 1:
        nearest = np.abs(right).argmin()  # there, rounding hides least of the start
        start = float(found[nearest] - right[nearest])
        yield from map(starts_from, dict.fromkeys([float(f"{start:.2g}"), float(f"{start:.5g}"), start]))
    yield from _carried_slips(layer)
    if are_stale(ours == 0, wrong):
        yield IDLE_CELLS

"""The slips that a measurement gives. Their usual forms are tried on any data, however little, and by `vectors`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..._layer.arithmetic import Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._types import RANGES, Array, is_float
from .port import Port, Slip
from .reads import Reads, described, own_taps
from .reducer import Reducer, can_reduce
from .windows import Units, full_divisor, window_taps

_MOST_MISREAD = 1 << 12
"""Wrong reads are tried only in windows of up to this many taps."""
_OUTSIDE = {
    "skipped": "is left out",
    "next image": "wraps into the next or the previous row or image",
    "next plane": "wraps into the next or the previous row or channel",
    "nearest": "gets the nearest cell",
    "zero": "gets a stored 0",
    "around": "wraps to the other side",
    "unknown": "wraps into the next or the previous row",
}
"""These are the fates of a read outside the input."""
_SIDE_NAMES = {"D": ("front", "back"), "H": ("top", "bottom"), "W": ("left", "right")}


def _reducing(cause: str, detail: str, reducer: Reducer) -> Slip:
    return Slip(cause, detail, Port(reducer=reducer))


def factor(layer: Layer, times: Fraction, of_stored: bool = False) -> Slip:
    arithmetic = layer.arithmetic
    number = str(times) if max(abs(times.numerator), times.denominator) < 100 else f"{float(times):.6g}"
    detail = f"the {'stored ' * of_stored}result is the right one times {number}"
    if arithmetic.divides and times > 0:
        divisor = full_divisor(layer)
        detail += f", as if a divisor of {divisor} were {float(divisor / times):.6g}"
    offset = -Units.of(arithmetic).out_zero * of_stored
    return _reducing("factor", detail, Reducer(factor=times, keeps_zero_point=of_stored, offset=offset))


def start(layer: Layer, value: float) -> Slip:
    arithmetic = layer.arithmetic
    what = "sum" if arithmetic.kind is Kind.SUM else arithmetic.op
    if is_float(arithmetic.out_type):
        words = f"{value:.7g}"
    else:
        words = str(int(value) + Units.of(arithmetic).in_zero * (arithmetic.kind is Kind.EXTREME))
    return _reducing("initial value", f"the {what} starts from {words}", Reducer(start=value))


def offset(layer: Layer, steps: int) -> Slip:
    zero = Units.of(layer.arithmetic).out_zero
    detail = f"the output's zero point is taken to be {zero + steps}, not {zero}"
    if steps == -zero:
        detail = f"the output's zero point, {zero}, is not added"
    return _reducing("zero point", detail, Reducer(offset=steps))


def divisors(changed: dict[int, int], own: dict[int, int]) -> Slip:
    told = [
        f"of {count} input cell{'s' * (count != 1)} is divided by {one}, not {own[count]}"
        for count, one in changed.items()
    ]
    return _reducing("divisor", f"a window {'; one '.join(told)}", Reducer(divisors=tuple(changed.items())))


def can_misread(layer: Layer) -> bool:
    is_even = not any(axis.adaptive for axis in layer.spatial_axes)
    return can_reduce(layer) and is_even and window_taps(layer) <= _MOST_MISREAD


def _can_stray(layer: Layer, reads: Reads) -> bool:
    """Return whether a read that passes its gate can lie outside the input."""
    for at, letter in enumerate("DHW", 2):
        axis, moves = layer.axes[letter], reads.taps[:, at] - reads.gates[:, at]
        last = (axis.outputs - 1) * axis.stride - axis.before
        if ((reads.taps[:, at] < axis.before) & ((moves < 0) | ((letter, 0) in reads.open_sides))).any():
            return True
        if ((last + reads.taps[:, at] >= axis.size) & ((moves > 0) | ((letter, 1) in reads.open_sides))).any():
            return True
    return bool(reads.stale[0])


def _reading(layer: Layer, reads: Reads, detail: str, divisor: int | None = None) -> Iterator[Slip]:
    """Yield a slip for each way to treat these reads at the borders and to divide them."""
    divisions: dict[int | None, str] = {None: ""}
    if layer.arithmetic.divides:
        divisions[0] = "; the divisor is the number of cells read"
        divisions |= {one: f"; the divisor is {one}" for one in (len(reads.taps), divisor) if one}
    rules = {rule: f"; a read outside the input {words}" for rule, words in _OUTSIDE.items()}
    if not _can_stray(layer, reads):
        rules = {"skipped": ""}
    elif reads.stale[0]:
        rules = {"next image": " of the previous image", "next plane": " of the previous channel"}
    elif reads.open_sides:  # the other rules are ways to pad, and read no other cell
        rules = {rule: rules[rule] for rule in ("next image", "next plane", "around", "unknown")}
    for (fixed, divided), (rule, ruled) in itertools.product(divisions.items(), rules.items()):
        port = Port(reads=replace(reads, outside=rule, divisor=fixed), reducer=Reducer())
        yield Slip("taps", detail + ruled + divided, port)


def misreadings(layer: Layer, taps: Array, divisor: int | None = None) -> Iterator[Slip]:
    """Yield the slips of a block whose inner windows read these sorted taps."""
    detail, gates = described(layer, taps)
    if detail:
        is_moved = bool((gates[:, 2:] != taps[:, 2:]).any())
        is_masked = is_moved and any(axis.edges for axis in layer.spatial_axes)
        though = ", though padding is masked rightly" if is_masked else ""
        yield from _reading(layer, Reads(taps, gates), detail + though, divisor)
        yield from _reading(layer, Reads(taps, taps), detail, divisor) if is_masked else ()


def _unmasked(layer: Layer) -> Iterator[Slip]:
    """Yield the slips in which the padding of some sides is read from memory."""
    own, sides = own_taps(layer), []
    for letter in spatial(layer.windows.data_format):
        axis = layer.axes[letter]
        sides += [(letter, side) for side, outside in enumerate((axis.before, axis.end - axis.size)) if outside > 0]
    groups = [[side] for side in sides] + [[side for side in sides if side[0] == letter] for letter in "WHD"]
    groups += [[side for side in sides if not side[1]], sides]
    for group in filter(None, dict.fromkeys(map(tuple, groups))):
        names = " and ".join(_SIDE_NAMES[letter][side] for letter, side in group)
        like = ", as with a stale line buffer" if group == (("H", 0),) else ""
        yield from _reading(layer, Reads(own, own, group), f"the padding at the {names} is not masked{like}")


def _stale_rows(layer: Layer) -> Iterator[Slip]:
    """Yield the slips in which a plane starts with what the plane before left in the line buffer."""
    own, axis = own_taps(layer), layer.axes["H"]
    for rows in (rows for rows in dict.fromkeys([1, axis.span - 1]) if 0 < rows < axis.size):
        for back, which in ((rows, "last"), (axis.size, "first")):
            some = "row" if rows == 1 else f"{rows} rows"
            detail = f"a stale line buffer: in place of the input's first {some}, it reads the {which} {some}"
            yield from _reading(layer, Reads(own, own, stale=(rows, back)), detail)


def _usual_taps(layer: Layer) -> Iterator[Slip]:
    own, space = own_taps(layer), spatial(layer.windows.data_format)
    for taps in (own[:-1], own[1:]) if len(own) > 1 else ():
        yield from misreadings(layer, taps)
    yield from _unmasked(layer)
    yield from _stale_rows(layer)
    steps = [tuple(layer.axes[letter].before for letter in "NCDHW")]
    for letters, step in itertools.product([space, *space], (1, -1)):
        steps.append(tuple(step * (letter in letters) for letter in "NCDHW"))
    for one in dict.fromkeys(steps):
        yield from misreadings(layer, own + np.array(one))


def _usual_zero_points(layer: Layer) -> Iterator[Slip]:
    _, in_zero, out_zero = Units.of(layer.arithmetic)
    kept = f"the input's zero point, {in_zero}, is not subtracted"
    if in_zero:
        yield _reducing("zero point", kept, Reducer(keeps_zero_point=True))
    if out_zero:
        yield offset(layer, -out_zero)
    if in_zero and out_zero:
        detail = f"{kept}, and the output's, {out_zero}, is not added"
        if not Units.of(layer.arithmetic).are_kept or layer.arithmetic.op == "sum":
            yield _reducing("zero point", detail, Reducer(keeps_zero_point=True, offset=-out_zero))
        both = (("input_zero_point", 0), ("output_zero_point", 0))
        yield Slip("zero point", "both zero points are taken to be 0", Port(both))


def _usual_starts(layer: Layer) -> Iterator[Slip]:
    arithmetic = layer.arithmetic
    if is_float(arithmetic.out_type):
        yield start(layer, 0)
    else:
        zero, (lowest, highest) = Units.of(arithmetic).in_zero, RANGES[arithmetic.in_type]
        nearly = [lowest + 1 if arithmetic.op == "max" else highest - 1] * (arithmetic.in_type != "int64")
        yield from (start(layer, stored - zero) for stored in dict.fromkeys([0, zero, *nearly]))


def usual_slips(layer: Layer) -> Iterator[Slip]:
    if not can_reduce(layer):
        return
    yield from _usual_zero_points(layer)
    yield from _usual_starts(layer) if layer.arithmetic.kind is Kind.EXTREME else ()
    yield from _usual_taps(layer) if can_misread(layer) else ()

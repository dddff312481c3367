"""Find the operator of a target that has a layer's windows, and what must make up for its divisor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._frameworks import RUNTIMES
from .._frameworks.framework import Runtime
from .._frameworks.writing import Pool
from .._layer.layer import Layer
from .._layer.windows import Axis, count_below, same, sliding

_LONGEST_TABLE = 4096


@dataclass(frozen=True)
class Match:
    pool: Pool
    pads: list[list[int]] = field(default_factory=list)
    """Added before the operator, which then has no padding of its own."""


class Inexpressible(Exception):
    """Why the target cannot express the layer. `translate` makes a refusal of it."""


def _ends(axis: Axis) -> list[int]:
    """Every output, or for a long axis those near its ends."""
    near = min(axis.outputs, _LONGEST_TABLE // 2)
    return sorted({*range(near), *range(axis.outputs - near, axis.outputs)})


def divisors_of(axis: Axis, counts_padding: bool) -> list[int]:
    """This axis's factor of the divisor, for each of `_ends`."""
    lo, hi = (-axis.before, axis.size + axis.after) if counts_padding else (0, axis.size)
    return [count_below(taps, hi) - count_below(taps, lo) for taps in map(axis.taps, _ends(axis))]


def _axes_of(pool: Pool, axes: list[Axis]) -> list[Axis]:
    if pool.output_size:
        return axes
    windows = [(axis.size, axis.ksize, axis.stride, axis.dilation) for axis in axes]
    if pool.padding.startswith("SAME"):
        return [same(*window, lower=pool.padding == "SAME_LOWER") for window in windows]
    pads = pool.pads or [[0, 0]] * len(axes)
    return [sliding(*window, (a, b), pool.ceil_mode) for window, (a, b) in zip(windows, pads, strict=True)]


def _reach(axes: list[Axis]) -> list[list[int]]:
    """Pads that hold every tap, so that no ceil_mode is needed."""
    return [[axis.before, max(axis.end - axis.size, 0)] for axis in axes]


def _paddings(layer: Layer, axes: list[Axis], plain: Pool) -> Iterator[Pool]:
    """The source's own way to pad comes first."""
    windows = layer.windows

    def explicit(pads: list[list[int]], ceil_mode: bool) -> Pool:
        if not any(map(any, pads)):
            return replace(plain, ceil_mode=ceil_mode)
        return replace(plain, padding="EXPLICIT", pads=pads, ceil_mode=ceil_mode)

    if windows.padding.startswith("SAME"):
        yield replace(plain, padding=windows.padding)
    yield explicit([[axis.before, axis.after] for axis in axes], windows.ceil_mode)
    yield plain
    yield replace(plain, padding="SAME")
    yield explicit(_reach(axes), False)
    yield explicit([[axis.before] * 2 for axis in axes], False)
    if plain.op != "max" or plain.indices:  # where a separate pad would change the answer
        yield explicit([[axis.before] * 2 for axis in axes], True)


def matches(layer: Layer, axes: list[Axis], plain: Pool, runtime: Runtime) -> Iterator[Match]:
    """Operators with the layer's windows, the plainest first. `plain` is the operator without padding."""
    arithmetic, target = layer.arithmetic, runtime.target
    if layer.windows.output_size:
        adaptive = replace(plain, output_size=[axis.outputs for axis in axes])
        is_ordered = arithmetic.row_major and plain.op == "avg" and not plain.quantization
        if target.accepts(adaptive) and (not is_ordered or any(axis.adaptive for axis in axes)):
            yield Match(adaptive)
        if any(axis.adaptive for axis in axes):
            return
    # Padding that repeats the border changes a max only with dilation, or where a window is all padding.
    shows_border = plain.op == "max" and plain.dilated and any(axis.edges for axis in axes)
    replicates = arithmetic.replicates_border and (shows_border or any(axis.has_empty_window() for axis in axes))
    own_padding = runtime.dialect.replicates_border == replicates if shows_border or replicates else True
    for pool in _paddings(layer, axes, plain) if own_padding else ():
        theirs = _axes_of(pool, axes)
        if [(axis.outputs, axis.before) for axis in theirs] == [(axis.outputs, axis.before) for axis in axes]:
            for counts in (arithmetic.counts_padding, not arithmetic.counts_padding) if plain.op == "avg" else (False,):
                counted = replace(pool, counts_padding=counts and pool.padding != "VALID")
                if target.accepts(counted) and (counts or not any(axis.has_empty_window() for axis in axes)):
                    yield Match(counted)
    if replicates:
        able = " or ".join(f"{one.title}'s" for one in RUNTIMES.values() if one.dialect.replicates_border)
        reason = f"the source reads the nearest cell for taps outside the input, as only {able} padding does"
        raise Inexpressible(reason)
    if target.accepts(plain) and not plain.indices:
        yield Match(plain, _reach(axes))


def correction(layer: Layer, axes: list[Axis], match: Match) -> tuple[float, dict[int, list[float]]]:
    """What turns the match's average into the layer's result before any root: a factor, and one per output by axis."""
    arithmetic, pool = layer.arithmetic, match.pool
    if pool.divisor:
        return 1.0, {}
    factor = (arithmetic.power.gain if arithmetic.power else 1) / (arithmetic.fixed_divisor or 1)
    counts_cells = arithmetic.divides and not arithmetic.fixed_divisor
    tables = {}
    for at, (ours, theirs) in enumerate(zip(axes, _axes_of(pool, axes), strict=True)):
        used = [ours.ksize] * len(_ends(ours)) if match.pads else divisors_of(theirs, pool.counts_padding)
        wanted = divisors_of(ours, arithmetic.counts_padding) if counts_cells else [1] * len(used)
        ratios = [a / b for a, b in zip(used, wanted, strict=True)]
        if len(set(ratios)) == 1:
            factor *= ratios[0]
        elif ours.outputs > _LONGEST_TABLE:
            raise Inexpressible(f"its divisors differ along an axis of more than {_LONGEST_TABLE} outputs")
        else:
            tables[at] = ratios
    return 1.0 if math.isclose(factor, 1, rel_tol=1e-15) else factor, tables


def nested(values: list[float], trailing: int) -> list[Any]:
    """Values that broadcast along one axis, with `trailing` axes after it."""
    return values if trailing == 0 else nested([[value] for value in values], trailing - 1)  # type: ignore[misc]

"""Plan a reduction for the gathering kernels, which take any number of axes, and can skip and rank cells."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._layer.arithmetic import Arithmetic, Kind, full_range
from ..._layer.missing import Detour
from ..._layer.windows import Axis
from ..._machine import default_threads
from ..._types import is_float
from ..compiled import Gathering, InstructionSet
from ..planner.recipe import accumulator_type
from ..reduction import ONE_CELL, Layout, Layouts, Reduction

TAPS_PER_THREAD = 1 << 17
_FEWEST_LANES = 8
_MOST_PACKED_BYTES = 32
_MOST_BAND_CHANNELS, _MOST_BAND_CELLS = 256, 1 << 16
"""A band keeps tallies for at least a row of one block. These limits hold them within `gathering_bytes`."""
_LEAST_BAND_BYTES = 16

Arrangement = tuple[int, int, int, bool, list[int]]
"""The fields lane_axis, row_axis, packed_axis, is_banded and nearest of gathering.h."""


def can_finish(numbers: Arithmetic) -> bool:
    """Return whether these kernels give the final result. They neither requantize, nor round twice as a cast does."""
    adds, keeps_type = numbers.kind is Kind.SUM, numbers.out_type == numbers.in_type
    if numbers.rounds_once:
        return True
    if numbers.roundings and (adds or numbers.roundings.rest.formula == "exact"):
        return adds or (keeps_type and numbers.in_quant == numbers.out_quant)
    return keeps_type if is_float(numbers.in_type) else adds


def _summation(reduction: Reduction) -> tuple[str, str]:
    """Return the type of a sum, and its order. Floats are added as the pooling kernels add them."""
    numbers = reduction.arithmetic
    is_as_pooled = numbers.kind is Kind.SUM and not (numbers.always_gathers or numbers.rounds_once)
    if is_as_pooled and is_float(acc_type := accumulator_type(reduction)):
        if reduction.interleaves:
            return acc_type, "interleaved"
        has_columns = reduction.by_letter()["W"].most_taps > 1
        return acc_type, "by_columns" if has_columns and not numbers.row_major else "row_major"
    return "float64" if is_float(numbers.in_type) else "int128", "row_major"


@functools.lru_cache(256)
def limits_of(numbers: Arithmetic) -> tuple[bool, tuple[Any, Any], Detour | None]:
    """Return whether results are clamped, their bounds in the type that a kernel stores, and their detour."""
    clamps = numbers.result_bounds() != full_range(numbers.out_type)
    stored = numbers.out_type if numbers.kind is Kind.SUM else numbers.in_type
    return clamps, numbers.result_bounds() if clamps else full_range(stored), numbers.detour


def _row_axis(axes: Sequence[Axis], choices: Sequence[int], lane: int) -> int:
    return next((at for at in choices if at != lane and axes[at].outputs > 1), -1)


def _is_quicker_in_lines(kind: Kind, taps: int, rows: int) -> bool:
    """Return whether a block is too small for a band, or so flat that it gains nothing from going down its columns."""
    return taps <= 4 if kind is Kind.EXTREME else taps <= 16 or (rows == 1 and taps < 128)


def _in_bands(kind: Kind, axes: Sequence[Axis], layout: Layout, nearest: list[int]) -> Arrangement | None:
    """Return the arrangement for the kernels of bands.hpp, if they suit the blocks and a row's cells are adjacent."""
    (strides, itemsize), first, size = layout, nearest[0], axes[nearest[0]].size
    has_channels = len(axes) > 1 and axes[first] == Axis(size, size) and size <= _MOST_BAND_CHANNELS
    is_packed = has_channels and strides[nearest[1]] == size * itemsize
    packed, channels, choices = (first, size, nearest[1:]) if is_packed else (-1, 1, nearest)
    lane, taps = axes[choices[0]], math.prod(axis.most_taps for axis in axes)
    is_of_blocks = lane.ksize == lane.stride and lane.dilation == 1 and not lane.adaptive
    fits = lane.ksize * channels <= _MOST_BAND_CELLS and lane.size * channels * itemsize >= _LEAST_BAND_BYTES
    if strides[first] != itemsize or not (is_of_blocks and fits):
        return None
    if _is_quicker_in_lines(kind, taps, taps // lane.most_taps):
        return None
    return choices[0], _row_axis(axes, choices, choices[0]), packed, True, nearest


def _in_lines(axes: Sequence[Axis], inputs: Sequence[Layout], nearest: list[int]) -> Arrangement:
    """Return the arrangement for the kernels of strips.cpp, which want many windows in a row."""
    first, rest, size = nearest[0], nearest[1:], axes[nearest[0]].size
    is_packed = all(steps[first] == cell for steps, cell in inputs)
    is_few = axes[first] == Axis(size, size) and size * inputs[0][1] <= _MOST_PACKED_BYTES
    packed, choices = (first, rest) if rest and is_packed and is_few else (-1, nearest)
    lane = max(choices, key=lambda at: 0 if axes[at].adaptive else min(axes[at].outputs, _FEWEST_LANES))
    return lane, _row_axis(axes, choices, lane), packed, False, nearest


def plan(reduction: Reduction, isa: InstructionSet, layouts: Layouts) -> Gathering:
    """Return a job for arrays with these layouts. It leaves out the axes of one cell."""
    numbers, letters = reduction.arithmetic, reduction.letters
    kept = [at for at, axis in enumerate(reduction.axes) if axis != ONE_CELL] or [0]
    in_output = [reduction.output_letters.index(letters[at]) for at in kept] if letters else kept
    steps = [
        (tuple(layout[0][at] for at in places), layout[1]) if layout else None
        for layout, places in zip(layouts, (kept, kept, in_output, in_output), strict=True)
    ]
    axes = [reduction.axes[at] for at in kept]
    taps = math.prod(axis.most_taps for axis in axes)
    threads = math.prod(axis.outputs for axis in axes) * taps // TAPS_PER_THREAD
    gathering = Gathering(isa, threads, default_threads)
    sum_type, order = _summation(reduction)
    clamps, bounds, detour = limits_of(numbers)
    gathering.set_rule(numbers, steps, sum_type, order, clamps, bounds, detour)
    inputs = [layout for layout in steps[:2] if layout]
    nearest = sorted(range(len(axes)), key=lambda at: abs(inputs[0][0][at]))
    in_bands = _in_bands(numbers.kind, axes, inputs[0], nearest) if gathering.has_band_kernel(taps) else None
    gathering.set_axes(axes, steps, in_bands or _in_lines(axes, inputs, nearest))
    return gathering

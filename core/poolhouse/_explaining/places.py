"""Which cells a window reads, and which windows read a cell."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._errors import refusal
from .._layer.windows import Axis, ceil_div
from .._types import Array, plain


def checked_index(given: Any, shape: tuple[int, ...], what: str) -> list[int]:
    """Return a place in this shape, with one integer for each axis. `what` names such a place in a refusal."""
    index = plain(given)
    if type(index) is int and 0 <= index < math.prod(shape):
        return [index // math.prod(shape[at + 1 :]) % size for at, size in enumerate(shape)]
    fits = isinstance(index, list) and len(index) == len(shape)
    if not fits or not all(type(at) is int and -size <= at < size for at, size in zip(index, shape, strict=True)):
        raise refusal("index", f"{what}, whose shape is {list(shape)}", given)
    return [at % size for at, size in zip(index, shape, strict=True)]


def cells_read(axis: Axis, output: int, replicates: bool) -> Array:
    """Return the cells of the axis that a window reads. A tap outside reads the nearest cell if `replicates`."""
    taps, inside = axis.taps(output), axis.reach(output).cells
    ends = [0] * (replicates and taps[0] < 0), [axis.size - 1] * (replicates and taps[-1] >= axis.size)
    return np.concatenate([ends[0], np.arange(inside.start, inside.stop, inside.step), ends[1]]).astype(np.intp)


def most_cells_read(axes: Iterable[Axis]) -> int:
    """Return the most cells that one window reads. A dilated axis may also read the cell at each of its ends."""
    return math.prod(axis.most_taps + 2 * (axis.dilation > 1) for axis in axes)


def windows_holding(axis: Axis, cell: int, replicates: bool) -> range:
    """Return the outputs whose windows read this cell. A tap outside reads the nearest cell if `replicates`."""
    if axis.adaptive:
        return range(cell * axis.parts // axis.whole, ceil_div((cell + 1) * axis.parts, axis.whole))
    is_first, is_last = replicates and cell == 0, replicates and cell == axis.size - 1
    start = 0 if is_first else max(ceil_div(cell + axis.before - axis.span + 1, axis.stride), 0)
    stop = axis.outputs if is_last else min((cell + axis.before) // axis.stride + 1, axis.outputs)
    if is_first or is_last:
        return range(start, stop)
    # A window has a tap on the cell if the distance from its start is a multiple of the dilation.
    common, distance = math.gcd(axis.stride, axis.dilation), cell + axis.before - start * axis.stride
    if distance % common:
        return range(0)
    period = axis.dilation // common
    return range(start + distance // common * pow(axis.stride // common, -1, period) % period, stop, period)


def around(axis: Axis, cell: int, holding: range) -> tuple[Axis, slice, slice]:
    """Return a part of the axis with this cell and all the windows that hold it, then its cells and its outputs.

    An adaptive axis is cut only where its pattern repeats, as the backward kernels take no phase.
    """
    if axis.adaptive:
        period = axis.parts // math.gcd(axis.whole, axis.parts)
        first = holding[0] // period * period
        outputs = range(first, first + period)
    elif holding:
        outputs = range(holding[0], holding[-1] + 1)
    else:  # a kernel needs some window, so take the last that starts before the cell
        last = min((cell + axis.before) // axis.stride, axis.outputs - 1)
        outputs = range(last, last + 1)
    part, cells = axis.cropped(outputs)
    stop = max(cells.stop, cell + 1)
    return part._replace(size=stop - cells.start), slice(cells.start, stop), slice(outputs.start, outputs.stop)


def largest_around(axis: Axis, replicates: bool) -> Axis:
    """Return an axis with as many cells and outputs as `around` can give for any cell."""
    if axis.adaptive:
        return around(axis, 0, range(1))[0]
    reach = axis.span + (max(axis.before, axis.end - axis.size) if replicates else 0)
    cells = max(2 * axis.span - 1, axis.span + axis.stride - 1)
    return axis._replace(size=min(cells, axis.size), outputs=min(ceil_div(reach, axis.stride), axis.outputs))

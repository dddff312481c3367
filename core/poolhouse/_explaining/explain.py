"""How one output element came about."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .._arrays.dispatch import as_array
from .._arrays.execute import Pooling
from .._arrays.plan import with_own_keywords
from .._errors import refusal
from .._layer.arithmetic import Kind
from .._layer.geometry import spatial
from .._layer.layer import Layer, checked, resolve
from .._layer.params import Keywords, Params
from .._layer.windows import Axis
from .._types import Array, is_float, plain, rounded_to, type_name
from .answers import Cell, CellKind, ExplainAnswer, ExplainedStep
from .steps import WindowValues, gathered, narrate

_BYTES_PER_CELL = 8 * np.dtype(np.float64).itemsize
"""This allows for the eight copies of the window, in the widest type, that `narrate` may make."""
_MOST_CELLS = 1024
"""Only so many of a window's cells are listed."""


def _checked_index(given: Any, shape: tuple[int, ...]) -> list[int]:
    index = plain(given)
    if type(index) is int and 0 <= index < math.prod(shape):
        return [index // math.prod(shape[at + 1 :]) % size for at, size in enumerate(shape)]
    fits = isinstance(index, list) and len(index) == len(shape)
    if not fits or not all(type(at) is int and -size <= at < size for at, size in zip(index, shape, strict=True)):
        raise refusal("index", f"an element of the output, whose shape is {list(shape)}", given)
    return [at % size for at, size in zip(index, shape, strict=True)]


def _cells_read(axis: Axis, output: int, replicates: bool) -> Array:
    """Return the cells of the axis that a window reads. A tap outside reads the nearest cell if `replicates`."""
    taps, inside = axis.taps(output), axis.reach(output).cells
    ends = [0] * (replicates and taps[0] < 0), [axis.size - 1] * (replicates and taps[-1] >= axis.size)
    return np.concatenate([ends[0], np.arange(inside.start, inside.stop, inside.step), ends[1]]).astype(np.intp)


def _number(value: Any, dtype: str) -> float | int:
    return float(value) if is_float(dtype) else int(value)


def _cell(layer: Layer, x: Array, position: tuple[int, ...]) -> Cell:
    places = [(at, layer.axes[letter]) for at, letter in zip(position, layer.windows.data_format, strict=True)]
    is_inside = all(0 <= at < axis.size for at, axis in places)
    overhangs = any(at >= axis.size + axis.after for at, axis in places)
    nearest = tuple(min(max(at, 0), axis.size - 1) for at, axis in places)
    is_read = is_inside or layer.arithmetic.replicates_border
    value = _number(x[nearest], layer.arithmetic.in_type) if is_read else None
    kind: CellKind = "input" if is_inside else "overhang" if overhangs else "padding"
    return {"position": list(position), "kind": kind, "value": value}


def _steps_with_nodata(layer: Layer, window: WindowValues, is_valid: Array, result: float) -> list[ExplainedStep]:
    """Return the steps of the same layer on its valid cells, and a last one if the result moves away from nodata."""
    arithmetic, missing, left = layer.arithmetic, layer.arithmetic.missing, int(is_valid.sum())
    assert missing
    skipping = f"{is_valid.size - left} cells are skipped, which leaves {left}; min_valid is {missing.min_valid}"
    if (left if is_valid.size else 1) < missing.min_valid:  # a window of nothing but padding counts as one cell
        return [{"step": "nodata", "detail": skipping, "value": None}]
    if arithmetic.kind is Kind.SUM and not (arithmetic.roundings or arithmetic.row_major):
        skipping += ". A skipped cell keeps its place in its column, as 0"
        values = np.where(is_valid, window.values, np.zeros(1, window.values.dtype))
    else:
        values = window.values[is_valid]
    steps = narrate(replace(layer, arithmetic=replace(arithmetic, missing=None)), window._replace(values=values))
    last, detour = steps[-1]["value"], arithmetic.detour
    if last is not None and is_float(arithmetic.out_type):
        last = rounded_to(last, arithmetic.out_type)
    if detour and result != last and result in (detour.below, detour.above):
        moving = f"{last} would read as nodata, so it moves to the nearest value that does not"
        steps.append({"step": "nodata", "detail": moving, "value": result})
    return [{"step": "nodata", "detail": skipping, "value": None}, *steps]


class Explanation:
    """It explains a layer's outputs on one input. A caller can learn the cost before any of the work is done."""

    def __init__(self, params: Params, x: Array) -> None:
        self._dialect, self._x, self._layer = params.runtime.name, x, resolve(params, x.shape, type_name(x.dtype))

    def working_bytes(self) -> int:
        """Return the memory that one window needs. A dilated axis may also read the cell at each of its ends."""
        cells = math.prod(axis.most_taps + 2 * (axis.dilation > 1) for axis in self._layer.axes.values())
        return cells * _BYTES_PER_CELL + self._layer.scratch_bytes

    def answer(self, index: Any) -> ExplainAnswer:
        layer, x = self._layer, self._x
        arithmetic, letters = layer.arithmetic, layer.windows.data_format
        place = _checked_index(index, layer.output_shape)
        output = dict(zip(layer.windows.output_format, place, strict=True))
        taps = [layer.axes[letter].taps(output[letter]) for letter in letters]
        reaches = {letter: layer.axes[letter].reach(output[letter]) for letter in letters}
        inside = math.prod(len(reach.cells) for reach in reaches.values())
        padded = math.prod(reach.with_padding for reach in reaches.values())

        tensors = Pooling(layer).one_output(x, place)
        value = _number(tensors["output"].ravel()[0], arithmetic.out_type)
        cells = [_cells_read(layer.axes[letter], output[letter], arithmetic.replicates_border) for letter in letters]
        sides = [len(reaches[letter].cells) for letter in spatial(letters)]
        read, is_valid = gathered(x, cells), None
        if missing := arithmetic.missing:
            is_valid = read == read if math.isnan(missing.nodata or 0) else read != missing.nodata
        skipped = 0 if is_valid is None else read.size - int(is_valid.sum())
        divisor = arithmetic.fixed_divisor or (padded if arithmetic.counts_padding else inside) - skipped
        window = WindowValues(read, sides, divisor, output.get("C", 0))
        steps = narrate(layer, window) if is_valid is None else _steps_with_nodata(layer, window, is_valid, value)
        steps.append({"step": "result", "detail": f"stored as {arithmetic.out_type}", "value": value})
        positions = itertools.islice(itertools.product(*(one[:_MOST_CELLS] for one in taps)), _MOST_CELLS)
        answer: ExplainAnswer = {
            "value": value,
            "dtype": arithmetic.out_type,
            "dialect": self._dialect,
            "index": place,
            "cells": [_cell(layer, x, position) for position in positions],
            "counts": {"input": inside, "padding": padded - inside, "overhang": math.prod(map(len, taps)) - padded},
            "sum": next((step["value"] for step in steps if step["step"] == "sum"), None),
            "divisor": divisor if arithmetic.divides else None,
            "steps": steps,
        }
        if "indices" in tensors:
            answer["source_index"] = tensors["indices"].item()
        return answer


def explain(x: Any, *, index: int | Sequence[int], **keywords: Unpack[Keywords]) -> ExplainAnswer:
    """Return the window and the arithmetic behind one element of `pool(x, **keywords)`.

    `index` has one integer per output axis, or is a row-major position. The answer has the `value`; the window's
    `cells` (the first 1024), each with its `position` in the input, its `kind` (input, padding or overhang) and its
    `value`; their `counts` by kind; the `sum` and the `divisor` where they apply; and the `steps` to the value.
    """
    cells, own = with_own_keywords(x, checked(keywords).stated)
    return Explanation(checked({**keywords, **own}), as_array(cells)).answer(index)

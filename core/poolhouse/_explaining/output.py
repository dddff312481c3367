"""How one output element came about."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.execute import Pooling
from .._layer.arithmetic import Kind
from .._layer.cost import Cost
from .._layer.geometry import spatial
from .._layer.layer import Layer, resolve
from .._layer.params import Params
from .._types import Array, is_float, rounded_to, type_name
from .answers import MOST_LISTED, Cell, CellKind, ExplainAnswer, ExplainedStep
from .places import cells_read, checked_index, most_cells_read
from .steps import WindowValues, gathered, narrate

_BYTES_PER_CELL = 8 * np.dtype(np.float64).itemsize
"""This allows for the eight copies of the window, in the widest type, that `narrate` may make."""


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


class OutputExplanation:
    """It explains a layer's outputs on one input."""

    def __init__(self, params: Params, x: Array) -> None:
        self._dialect, self._x, self._layer = params.runtime.name, x, resolve(params, x.shape, type_name(x.dtype))

    @property
    def cost(self) -> Cost:
        layer, cells = self._layer, most_cells_read(self._layer.axes.values())
        return Cost(1, 0, cells, cells * _BYTES_PER_CELL + layer.scratch_bytes, "input", layer.cost.working_parameter)

    def answer(self, index: Any) -> ExplainAnswer:
        layer, x = self._layer, self._x
        arithmetic, letters = layer.arithmetic, layer.windows.data_format
        place = checked_index(index, layer.output_shape, "an element of the output")
        output = dict(zip(layer.windows.output_format, place, strict=True))
        taps = [layer.axes[letter].taps(output[letter]) for letter in letters]
        reaches = {letter: layer.axes[letter].reach(output[letter]) for letter in letters}
        inside = math.prod(len(reach.cells) for reach in reaches.values())
        padded = math.prod(reach.with_padding for reach in reaches.values())

        tensors = Pooling(layer).one_output(x, place)
        value = _number(tensors["output"].ravel()[0], arithmetic.out_type)
        cells = [cells_read(layer.axes[letter], output[letter], arithmetic.replicates_border) for letter in letters]
        sides = [len(reaches[letter].cells) for letter in spatial(letters)]
        read, is_valid = gathered(x, cells), None
        if missing := arithmetic.missing:
            is_valid = read == read if math.isnan(missing.nodata or 0) else read != missing.nodata
        skipped = 0 if is_valid is None else read.size - int(is_valid.sum())
        divisor = arithmetic.fixed_divisor or (padded if arithmetic.counts_padding else inside) - skipped
        window = WindowValues(read, sides, divisor, output.get("C", 0))
        steps = narrate(layer, window) if is_valid is None else _steps_with_nodata(layer, window, is_valid, value)
        steps.append({"step": "result", "detail": f"stored as {arithmetic.out_type}", "value": value})
        positions = itertools.islice(itertools.product(*(one[:MOST_LISTED] for one in taps)), MOST_LISTED)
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

"""How the gradient of one cell came about."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._backward.gradient import Gradient
from .._layer.arithmetic import Kind
from .._layer.backward import check_gradient
from .._layer.cost import Cost
from .._layer.params import Params
from .._layer.scratch import gradient_bytes
from .._types import Array
from .answers import MOST_LISTED, ExplainAnswer, ExplainedStep
from .places import around, checked_index, largest_around, most_cells_read, windows_holding
from .shares import Shares

_BYTES_PER_CELL = 8 * np.dtype(np.float64).itemsize
"""This allows for eight copies, in the widest type, of the cells that the kernel or one window needs."""
_BYTES_PER_LISTED = 2048
_PASSES = 8
"""Telling a window's share takes about so many passes over its cells."""


class GradientExplanation:
    """It explains a layer's gradient on one input, for one gradient of the output."""

    def __init__(self, params: Params, x: Array, given: Array) -> None:
        check_gradient(params)
        whole = Gradient.of(params, x.shape, x.dtype, given.shape, given.dtype)
        self._dialect, self._x, self._given = params.runtime.name, x, given
        self._layer, self._backward = whole.layer, whole.backward
        self._replicates = whole.backward.arithmetic.replicates_border

    @property
    def cost(self) -> Cost:
        layer, arithmetic = self._layer, self._backward.arithmetic
        axes = [largest_around(axis, self._replicates) for axis in layer.axes.values()]
        cells, windows = math.prod(axis.size for axis in axes), math.prod(axis.outputs for axis in axes)
        listed, read = min(windows, MOST_LISTED), most_cells_read(layer.axes.values())
        reads_windows = arithmetic.kind is Kind.EXTREME or arithmetic.power is not None
        taps = cells + (windows + reads_windows * listed * _PASSES) * read
        needed = (max(cells, read) + windows) * _BYTES_PER_CELL + listed * _BYTES_PER_LISTED + gradient_bytes(axes)
        return Cost(1, 0, taps, needed, "input", layer.cost.working_parameter)

    def _value(self, cell: Mapping[str, int], holding: Mapping[str, range]) -> float:
        """Run the kernel on just the windows that hold the cell."""
        layer, axes, reads, outputs = self._layer, dict(self._layer.axes), {}, {}
        for letter, at in cell.items():
            axes[letter], reads[letter], outputs[letter] = around(axes[letter], at, holding[letter])
        given = self._given[tuple(outputs[letter] for letter in layer.windows.output_format)]
        inputs = {"input": self._x[tuple(reads.values())], "output_gradient": given}
        part = Gradient(replace(layer, axes=axes), self._backward).compute(inputs, threads=1)["output"]
        return float(part[tuple(at - reads[letter].start for letter, at in cell.items())])

    def answer(self, index: Any) -> ExplainAnswer:
        layer, dtype = self._layer, self._backward.arithmetic.in_type
        place = checked_index(index, self._x.shape, "a cell of the input")
        cell = dict(zip(layer.windows.data_format, place, strict=True))
        holding = {letter: windows_holding(layer.axes[letter], at, self._replicates) for letter, at in cell.items()}
        value, count = self._value(cell, holding), math.prod(map(len, holding.values()))

        shares = Shares(layer, self._backward, self._x, self._given, place)
        listed = itertools.islice(itertools.product(*(one[:MOST_LISTED] for one in holding.values())), MOST_LISTED)
        windows = [shares.of(dict(zip(cell, outputs, strict=True))) for outputs in listed]
        steps = shares.steps(windows, count)
        result: ExplainedStep = {"step": "result", "detail": f"stored as {dtype}", "value": value}
        answer: ExplainAnswer = {
            "value": value,
            "dtype": dtype,
            "dialect": self._dialect,
            "index": place,
            "cells": [{"position": place, "kind": "input", "value": float(self._x[tuple(place)])}],
            "counts": {"input": 1, "padding": 0, "overhang": 0},
            "sum": steps[0]["value"],
            "divisor": None,
            "steps": [*steps, result],
            "windows": windows,
            "window_count": count,
        }
        if layer.arithmetic.kind is Kind.EXTREME:
            answer["tie_rule"] = self._backward.ties
        return answer

"""A layer on the gathering kernels: a mode, a median, or one whose cells may be missing."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._checkpoint import checkpoint
from .._frameworks.dialect import UNSCALED
from .._kernels import Rule, accumulator_type, bind, gather
from .._layer.arithmetic import Arithmetic, Kind
from .._layer.layer import Layer
from .._layer.missing import detour_around
from .._layer.windows import Axis
from .._types import DTYPES, Array, is_float

_PIECE = 1 << 15
"""The results that are checked for nodata at once: few enough to stay in a cache."""


def _rule(layer: Layer) -> tuple[Rule, bool]:
    """And whether it gives the result. If not, its values are still to be requantized or cast."""
    numbers, missing = layer.arithmetic, layer.arithmetic.missing
    is_padded = any(axis.before or axis.after for axis in layer.axes.values())
    rule = Rule(
        numbers.op,
        numbers.in_type,
        numbers.out_type,
        min_valid=0,
        formula=numbers.roundings.rest.formula if numbers.roundings else "even",
        nan=numbers.nan,
        divisor=numbers.fixed_divisor or 0,
        counts_padding=numbers.counts_padding and is_padded,
    )
    if missing:
        rule = rule._replace(nodata=missing.nodata, fill=missing.fill, min_valid=missing.min_valid, reserves_fill=True)
    adds, keeps_type = numbers.kind is Kind.SUM, numbers.out_type == numbers.in_type
    if adds and not numbers.always_gathers and is_float(acc_type := accumulator_type(layer)):
        rule = rule._replace(acc_type=acc_type, by_columns=not numbers.row_major and layer.axes["W"].most_taps > 1)
    if numbers.roundings and (adds or rule.formula == "exact"):
        is_whole = adds or (keeps_type and numbers.in_quant == numbers.out_quant)
    else:
        is_whole = keeps_type if is_float(numbers.in_type) else adds
    if is_whole:
        clamp = numbers.result_bounds()
    else:
        rule = rule._replace(out_type=numbers.in_type, fill=0, reserves_fill=False)
        clamp = numbers.finite if is_float(numbers.in_type) else rule.bounds
    return rule._replace(clamp=None if clamp == rule.bounds else clamp), is_whole


def _finish(layer: Layer, values: Array, output: Array, threads: int | None) -> None:
    """Each value is a window of its own, whose maximum gets all that the layer does to a result."""
    numbers = replace(
        layer.arithmetic, op="max", kind=Kind.EXTREME, divides=False, fixed_divisor=None, nan="propagates", missing=None
    )
    windows = replace(layer.windows, data_format=layer.windows.output_format)
    axes = {letter: Axis(axis.outputs, axis.outputs) for letter, axis in layer.axes.items()}
    cells = Layer(windows, numbers, axes, None, False)
    bind(cells, values.shape, values.strides, output.strides).fill(values, output, None, threads)


def _mark_missing(numbers: Arithmetic, fill: float, values: Array, lacking: Array, output: Array) -> None:
    """Give the fill to the windows that lack cells, and to no other. `values` are the results before `_finish`."""
    if detour := detour_around(fill, numbers.out_type, numbers.result_bounds()):
        in_scale, in_zero = numbers.in_quant or UNSCALED
        out_scale, out_zero = UNSCALED if is_float(numbers.out_type) else numbers.out_quant or UNSCALED
        level = (fill - out_zero) * out_scale / in_scale + in_zero  # the value that the fill stands for
        access: Any = [["readwrite"], ["readonly"]]
        with np.nditer([output, values], ["external_loop", "buffered"], access, buffersize=_PIECE) as pieces:
            for results, before in pieces:
                checkpoint()
                detour.move(results, before, level)
    output[lacking] = fill


def execute_gathered(layer: Layer, x: Array, output: Array, threads: int | None) -> None:
    rule, is_whole = _rule(layer)
    missing, letters = layer.arithmetic.missing, layer.windows.data_format
    axes, order = [layer.axes[at] for at in letters], [layer.windows.output_format.index(at) for at in letters]
    if is_whole:
        gather(rule, axes, (x, None, output.transpose(order), None), threads)
        return
    values, lacking = np.zeros(output.shape, DTYPES[rule.out_type]), np.zeros(output.shape, bool)
    gather(rule, axes, (x, None, values.transpose(order), lacking.transpose(order)), threads)
    _finish(layer, values, output, threads)
    if missing:
        _mark_missing(layer.arithmetic, missing.fill, values, lacking, output)

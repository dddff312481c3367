"""The cases for a backward kernel, and the faults that they are shown to expose."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._backward.gradient import Gradient
from ..._explaining.pieces import pieces
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.params import Params
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, Array
from ..answers import VectorsAnswer
from ..backward.bench import GradientBench, run_backward, summed
from ..compare import shared_params
from ..faults.backward import factor, listed_slips, overlaps, shape_of, starts_from, unwritten
from ..faults.port import Bench, Port, Slip
from ..inputs.values import Pattern
from ..outcome import Tolerance
from .coverage import NOT_HERE, as_one_batch, blind_spots
from .planes import Planes, Series

_CELLS_AT_ONCE = 1 << 16
_NOT_HERE = {
    "tie rule": "no window chooses among several cells",
    "NaN": "no window picks one cell, of which NaN could take the place",
    "initial value": "no window has a running max or min whose start could win",
    "zeros": "no window's gradient is divided by its value or by a cell",
    "sign": "no cell's share turns on its sign",
    "precision": "the type has only 16 bits, or a narrower one gives the same",
    "overwrite": "no cell gets a gradient from two windows",
    **{cause: NOT_HERE[cause] for cause in ("divisor", "overhang", "padding", "padding side", "padding value")},
    "ceil_mode": "rounding the output size the other way drops no window",
    **{cause: NOT_HERE[cause] for cause in ("strides", "window", "adaptive", "layout", "factor")},
    "not cleared": "no result changes when 1 is added to it",
    "unwritten": "every gradient is 0",
}
"""This lists every cause of a wrong gradient, with the reason why a layer may be unable to show it."""
_WITHOUT_NAN = "No case has NaN, as the framework's own answer to it changes with the number of channels."
_IN_EVERY_FORM = "tie rule", "initial value", "overwrite", "zeros", "sign"
"""Every form of these is run, and a note names those that did not show."""


def cases_at_once(layer: Layer) -> int:
    """Return how many cases each fault is run on at a time."""
    return ceil_div(_CELLS_AT_ONCE, max(math.prod(shape_of(layer)), math.prod(layer.output_shape)))


class BackwardPlanes(Planes):
    """The inputs are those of the layer, less the series for sums, on which no gradient turns."""

    def __init__(self, layer: Layer, most_cases: int, seed: int, flushes: bool) -> None:
        super().__init__(layer, most_cases, seed, flushes)
        self.is_cut_short |= len(self._patterns) > self.cases * self._per_case

    def _all_series(self, every_sum: bool) -> list[Series]:
        return super()._all_series(every_sum) if self._layer.arithmetic.kind is Kind.EXTREME else []

    def _each_pattern(self) -> list[Pattern]:
        """Return the patterns, the most telling first. For a max or a min those have ties, and shared winners."""
        patterns, layer = super()._each_pattern(), self._layer
        if layer.arithmetic.power:
            return [patterns[0], self._values.zeros, self._values.rectified, *patterns[1:]]
        if layer.arithmetic.kind is not Kind.EXTREME:
            return patterns

        def shared_winners(shape: tuple[int, ...]) -> Array:
            plane = replace(layer, axes={**layer.axes, "N": Axis(1, 1), "C": Axis(1, 1)})
            return self._values.peaks(summed(plane, np.ones(plane.output_shape)))(shape)

        return [self._values.ties, shared_winners, *patterns, self._values.worst]

    def output_gradients(self) -> Array:
        """Return the gradients of the output, with a leading axis for the cases. They are drawn after the inputs."""
        layer, patterns = self._layer, self._values.gradient_patterns()
        count = self.cases * layer.axes["N"].outputs * layer.axes["C"].outputs
        planes = np.empty(
            (count, math.prod(axis.outputs for axis in layer.spatial_axes)), DTYPES[layer.arithmetic.in_type]
        )
        turns = np.add(*np.divmod(np.arange(count), layer.axes["C"].outputs))  # so each channel gets each pattern
        for at, pattern in enumerate(patterns):
            some = np.flatnonzero(turns % len(patterns) == at)
            for piece in pieces(len(some), ceil_div(_CELLS_AT_ONCE, planes.shape[1])):
                planes[some[piece]] = pattern((len(some[piece]), planes.shape[1]))
        return self._laid_out(planes, layer.windows.output_format, layer.output_shape)

    def notes(self) -> list[str]:
        some = "a sample of these, as more would not fit: " * self.is_cut_short
        if self._layer.arithmetic.kind is Kind.EXTREME:
            held = "the winner at each tap, ties and near ties, borders that must lose, and values that are not finite"
            inputs = f"Beside noise, the inputs hold {some}{held}."
        else:
            zeros = "windows of zeros, single zeros, " * bool(self._layer.arithmetic.power)
            inputs = f"The inputs are {some}{zeros}noise of each sign and constants, with no NaN or infinity."
        return [
            inputs,
            "The output gradients are finite and never 0, and some use every bit.",
            "Fill the kernel's result with ones before each case, or one that does not clear it cannot show.",
        ]


def _slips(bench: GradientBench) -> Iterator[Slip]:
    layer = bench.layer
    yield from listed_slips(bench.forward, bench.backward)
    yield from (factor(2), starts_from(1), unwritten(layer, "N", np.ones(layer.axes["N"].size, bool), 0))


def _run_faults(
    params: dict[str, Any], gradient: Gradient, inputs: Array, given: Array
) -> tuple[dict[tuple[str, str], bool], set[str]]:
    """Return whether each form of each cause showed, and the causes that did. Most stop at their first form."""
    layer, forms, shown = gradient.layer, dict[tuple[str, str], bool](), set[str]()
    of_a_case = {slip.cause for slip in listed_slips(Bench(params, inputs[0]), gradient.backward)}
    of_a_case |= {"factor", "not cleared", "unwritten"}  # a batch has layouts that one case may lack
    letters = layer.windows.output_format
    for piece in pieces(len(inputs), cases_at_once(layer)):
        batched, x = as_one_batch(params, layer, inputs[piece])
        joined = np.concatenate(list(given[piece]), letters.index("N")) if "N" in letters else given[piece]
        shape = Bench(batched, x).layer(Port()).output_shape
        bench = GradientBench(batched, gradient.backward, x, joined.reshape(shape))
        for cause, detail, port in _slips(bench):
            is_settled = forms.get((cause, detail)) if cause in _IN_EVERY_FORM else cause in shown
            if cause in of_a_case and not is_settled and (result := bench.result(port)) is not None:
                forms[cause, detail] = is_shown = not bench.gives(Port(), result, Tolerance())
                shown |= {cause} if is_shown else set()
    return forms, shown


def _miss(cause: str, gradient: Gradient, was_run: bool, is_cut_short: bool) -> str:
    layer, is_extreme = gradient.layer, gradient.layer.arithmetic.kind is Kind.EXTREME
    has_a_place = {
        "tie rule": is_extreme,
        "NaN": is_extreme,
        "initial value": is_extreme,
        "zeros": bool(layer.arithmetic.power),
        "sign": bool(layer.arithmetic.power),
        "overwrite": overlaps(layer),
        "window": True,
        "padding value": is_extreme and any(axis.edges for axis in layer.spatial_axes if not axis.adaptive),
    }
    if not was_run and has_a_place.get(
        cause, layer.windows.channel_window > 1 and cause in ("padding", "strides", "layout")
    ):
        return "It was not tried, as poolhouse cannot simulate this fault for this kind of layer."
    or_else = ", or it takes more cases" * is_cut_short
    if layer.arithmetic.in_type.endswith("float16") and overlaps(layer) and not is_extreme:
        or_else += ", or what a right kernel may lose by adding in 16 bits hides it"
    return f"Either {_NOT_HERE[cause]}{or_else}." if was_run and or_else else f"It cannot show: {_NOT_HERE[cause]}."


def backward_vectors(params: Params, gradient: Gradient, planes: BackwardPlanes) -> VectorsAnswer:
    layer, inputs = gradient.layer, planes.inputs()
    has_nan = not (layer.arithmetic.kind is Kind.EXTREME and gradient.backward.ties == "near")
    if not has_nan:
        inputs[np.isnan(inputs)] = 0
    given, outputs = planes.output_gradients(), np.empty_like(inputs)
    for at, (x, its_given) in enumerate(zip(inputs, given, strict=True)):
        outputs[at] = run_backward(gradient, x, its_given)
    outputs[np.isnan(outputs)] = np.nan  # the bits of a computed NaN differ between machines
    shared = shared_params(params, layer) | {"return_indices": False}
    forms, shown = _run_faults(shared, gradient, inputs, given)
    were_run = {cause for cause, _ in forms}
    hidden = [
        f"The cases cannot show the form of `{cause}` in which {detail}."
        for (cause, detail), is_shown in forms.items()
        if cause in _IN_EVERY_FORM and cause in shown and not is_shown
    ]
    return {
        "inputs": inputs,
        "output_gradients": given,
        "outputs": outputs,
        "catches": [cause for cause in _NOT_HERE if cause in shown],
        "misses": {
            cause: _miss(cause, gradient, cause in were_run, planes.is_cut_short)
            for cause in _NOT_HERE
            if cause not in shown
        },
        "notes": planes.notes() + [_WITHOUT_NAN] * (not has_nan) + hidden + blind_spots(layer),
    }

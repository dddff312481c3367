"""One input through several dialects: who agrees, and why the others do not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .._arrays.tensors import keywords_of
from .._errors import PoolError
from .._frameworks import FRAMEWORKS, RUNTIMES, runtimes_named
from .._layer.layer import Layer, checked, resolve
from .._layer.params import Keywords, Params
from .._types import Array, as_array, type_name
from .outcome import Outcome, Tolerance, run
from .slips import Variants, find_slips

_USUAL = [name for name, framework in FRAMEWORKS.items() if framework.is_compared]

_RUNS = 32
"""Allows for a run in each runtime, and those that test causes and slips."""
_WIDEST = np.dtype(np.float64).itemsize
_INPUT_COPIES = 3
"""Tolerance and the rounding slips each turn the input into real numbers."""
_OUTPUT_COPIES = 14
"""Allows for the trial outcomes of a cause or a slip, and the temporaries of `Tolerance.gap`."""
_EXPECTED_COPIES = 8
"""Allows for a slip's outcome in the shape expected, and for measuring it."""

_CAUSES = {
    "divisor": ("counts_padding",),
    "overhang": ("fixed_divisor",),
    "NaN": ("nan", "finite"),
    "border": ("replicates_border",),
    "lp formula": ("power", "divides"),
}
"""A cause, and the fields of Arithmetic behind it. What is left when all of these are alike is rounding."""

_DETAILS = {
    "divisor": "One counts padded cells in the divisor and the other does not; count_include_pad sets this.",
    "overhang": "One counts the cells that ceil_mode adds past the padding in the divisor, and the other does not.",
    "NaN": "They treat NaN or infinity differently.",
    "border": "One reads the nearest cell for a tap outside the input, which shows with dilation.",
    "lp formula": "Their lp differs: a norm or a mean, with or without abs().",
    "rounding": "They round the same real result to different integers.",
    "output type": "One returns floats and the other integers; they are compared in real units.",
    "output scale": "The outputs have different scales or zero points.",
    "indices": "They number or choose the indices differently.",
    "output size": "The shapes differ.",
}


def _names(given: Any) -> list[str]:
    return _USUAL if given is None else [runtime.name for runtime in runtimes_named(given, "dialects")]


def shared_params(params: Params, layer: Layer) -> dict[str, Any]:
    """The parameters with the defaults that decide the windows filled in, so that every dialect sees one layer."""
    windows = layer.windows
    shared = params.model_dump(exclude_unset=True) | {"data_format": windows.data_format}
    if windows.output_size or windows.channel_window > 1:
        return shared
    shared |= {"ksize": list(windows.ksize), "strides": list(windows.strides), "dilations": list(windows.dilations)}
    return shared | ({"explicit_paddings": list(map(list, windows.pads))} if windows.padding == "EXPLICIT" else {})


def causes_of(ours: Layer, theirs: Layer, x: Array, mine: Outcome, reference: Outcome, close: Tolerance) -> list[str]:
    """Adopt the other dialect's rules one at a time; those that change the answer are the causes."""
    causes = []
    for cause, fields in _CAUSES.items():
        arithmetic = replace(ours.arithmetic, **{name: getattr(theirs.arithmetic, name) for name in fields})
        if arithmetic != ours.arithmetic:
            ours = replace(ours, arithmetic=arithmetic)
            before, mine = mine, run(ours, x)
            causes += [] if close.agree(before, mine) else [cause]
    if mine.is_float != reference.is_float:
        causes.append("output type")
    elif mine.quantization != reference.quantization and not mine.is_float:
        causes.append("output scale")
    elif not close.agree(mine, reference):
        causes.append("rounding")
    return causes


def described(causes: Iterable[str]) -> list[dict[str, str]]:
    return [{"cause": cause, "detail": _DETAILS[cause]} for cause in causes]


def _same_indices(ours: Outcome, theirs: Outcome) -> bool:
    return ours.indices is None or theirs.indices is None or np.array_equal(ours.indices, theirs.indices)


def _groups(outcomes: dict[str, Outcome], close: Tolerance) -> list[list[str]]:
    groups: dict[str, list[str]] = {}  # by their first members
    for name, ours in outcomes.items():
        alike = (one for one in groups if close.agree(ours, outcomes[one]) and _same_indices(ours, outcomes[one]))
        groups.setdefault(next(alike, name), []).append(name)
    return list(groups.values())


class Comparison:
    """A layer on an input. Its cost is known before any of it is spent."""

    def __init__(self, params: Params, x: Array, dialects: Any) -> None:
        self._names = _names(dialects)
        self._params, self._x, self.layer = params, x, resolve(params, x.shape, type_name(x.dtype))

    @property
    def bytes_per_output(self) -> int:
        """Every runtime's values and indices are kept to the end."""
        return (2 * max(len(self._names), len(_USUAL)) + _OUTPUT_COPIES) * _WIDEST

    def runs(self, expected_size: int) -> int:
        """Its work, in runs of the layer. A slip is run only if it gives the shape expected, which may be larger."""
        return _RUNS * max(expected_size // max(math.prod(self.layer.output_shape), 1), 1)

    def input_bytes(self, expected_size: int) -> int:
        """For the copies of the input, and of what is expected."""
        return (_INPUT_COPIES * self._x.size + _EXPECTED_COPIES * expected_size) * _WIDEST

    def answer(self, expected: Any) -> dict[str, Any]:
        params, x, own, names = self._params, self._x, self.layer, self._names
        own_name = params.runtime.name
        shared, close = shared_params(params, own), Tolerance.of(own, x)
        variants: Variants = {}
        report: dict[str, dict[str, Any]] = {name: {} for name in names}
        for name in sorted(names, key=lambda name: name != own_name):
            try:
                variant = shared | RUNTIMES[name].params
                layer = own if name == own_name else resolve(checked(variant), x.shape, x.dtype.name)
                variants[name] = variant, layer
            except PoolError as error:
                report[name] = {"refused": str(error), "parameter": error.parameter}
        outcomes = {name: run(layer, x) for name, (_, layer) in variants.items()}
        answer: dict[str, Any] = {"reference": own_name, "groups": _groups(outcomes, close), "dialects": report}

        model: Layer | None = own
        if expected is None:
            reference = outcomes.get(own_name) or run(own, x)
        else:
            values = as_array(expected, "expected")
            type_name(values.dtype, "expected")
            reference = Outcome(values, own.arithmetic.out_quant or own.arithmetic.in_quant)
            matches = [name for name in names if name in outcomes and close.agree(outcomes[name], reference)]
            slips = [] if matches else find_slips(variants, x, reference, close)
            answer |= {"reference": "expected", "matches": matches, "slips": slips}
            model = variants[matches[0]][1] if matches else None

        slipped = [{"cause": slip["cause"], "detail": f"As if {slip['detail']}."} for slip in answer.get("slips", [])]
        for name, outcome in outcomes.items():
            causes = [] if outcome.values.shape == reference.values.shape else ["output size"]
            if model and not close.agree(outcome, reference):
                causes += causes_of(variants[name][1], model, x, outcome, reference, close)
            causes += [] if _same_indices(outcome, reference) else ["indices"]
            report[name] = {"shape": list(outcome.values.shape), "dtype": outcome.values.dtype.name}
            report[name] |= close.gap(outcome, reference) | {"causes": described(causes) + slipped}
        return answer


def compare(
    x: Any, *, dialects: str | Sequence[str] | None = None, expected: Any = None, **keywords: Unpack[Keywords]
) -> dict[str, Any]:
    """Pool `x` in several runtimes, and measure each against the request's own or `expected`.

    `dialects` names them, or is "all". The default is five frameworks, each on its default variant.

    `groups` lists the dialects that agree. `dialects` has, for each, its `differences`, `max_difference`,
    `first_difference` and `causes`, or why it `refused`. With `expected`, `matches` lists the dialects that give it; if
    none does, `slips` names the usual mistakes that do.
    """
    return Comparison(checked({**keywords, **keywords_of(x, keywords)}), as_array(x), dialects).answer(expected)

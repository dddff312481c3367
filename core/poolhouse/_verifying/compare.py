"""One input through several dialects: who agrees, and why the others do not."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._errors import PoolError
from .._explaining.answers import DialectRefusal
from .._explaining.shape import resolved_params
from .._frameworks import FRAMEWORKS, RUNTIMES, runtimes_named
from .._layer.cost import Cost
from .._layer.geometry import Windowing, windowing
from .._layer.layer import Layer, checked, resolve
from .._layer.params import Params
from .._layer.scope import framework_type
from .._types import Array, is_float, type_name
from .answers import Cause, CompareAnswer, DialectResult, Differences, ListedOutput
from .diagnosis import Diagnosis, Trial
from .expected import Expected, checked_printed, is_whole, tensors_of
from .faults.nonfinite import Nonfinite, has_nonfinite
from .faults.windows import search_bytes
from .outcome import Outcome, Tolerance, run, same_indices

_USUAL = [name for name, framework in FRAMEWORKS.items() if framework.is_compared]

_RUNS = 32
"""This allows for a run in each runtime, and for those that test causes and slips."""
_WIDEST = np.dtype(np.float64).itemsize
_INPUT_COPIES = 3
"""Tolerance turns the input into real numbers, and a slip pads it."""
_OUTPUT_COPIES = 14
"""This allows for the trial outcomes of a cause or a slip, and the temporaries of `Tolerance.gap`."""
_EXPECTED_COPIES = 8
"""This allows for a slip's outcome in the shape expected, and for measuring it."""
LISTED_BYTES = 256

CAUSES = {
    "divisor": ("counts_padding",),
    "overhang": ("fixed_divisor",),
    "NaN": ("nan", "finite"),
    "border": ("replicates_border",),
    "lp formula": ("power", "divides"),
}
"""Each cause, with the fields of Arithmetic behind it."""
_ROUNDING = ("roundings", "to_integer", "early_zero", "row_major", "out_quant", "integer_result", "clamp")

_DETAILS = {
    "divisor": "One counts padded cells in the divisor and the other does not; count_include_pad sets this.",
    "overhang": "One counts the cells that ceil_mode adds past the padding in the divisor, and the other does not.",
    "NaN": "They treat NaN or infinity differently.",
    "border": "Where a window leaves the input, only one reads the nearest cell. That shows with dilation.",
    "lp formula": "Their lp differs: a norm or a mean, with or without abs().",
    "rounding": "They round the same real result to different integers.",
    "output type": "One returns floats and the other integers; they are compared in real units.",
    "output scale": "The outputs have different scales or zero points.",
    "indices": "They number or choose the indices differently.",
    "output size": "The shapes differ.",
}


def names_of(dialects: Any) -> list[str]:
    """Return the names of the runtimes that a request asks for."""
    return _USUAL if dialects is None else [one.name for one in runtimes_named(dialects, "dialects")]


def shared_params(params: Params, layer: Layer) -> dict[str, Any]:
    """Return the parameters with every default that decides the windows, so that all dialects see one layer."""
    return with_windows(params, layer.windows)


def with_windows(params: Params, windows: Windowing) -> dict[str, Any]:
    shared = params.stated | {"data_format": windows.data_format}
    if windows.output_size or windows.channel_window > 1:
        return shared
    shared |= {"ksize": list(windows.ksize), "strides": list(windows.strides), "dilations": list(windows.dilations)}
    return shared | ({"explicit_paddings": list(map(list, windows.pads))} if windows.padding == "EXPLICIT" else {})


def causes_of(ours: Layer, theirs: Layer, x: Array, mine: Outcome, reference: Outcome, close: Tolerance) -> list[str]:
    """Adopt the other dialect's rules one at a time; those that change the answer are the causes."""
    causes = []
    for cause, fields in CAUSES.items():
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
        rounded = replace(ours.arithmetic, **{name: getattr(theirs.arithmetic, name) for name in _ROUNDING})
        causes += ["rounding"] if close.agree(run(replace(ours, arithmetic=rounded), x), reference) else []
    return causes


def described(causes: Iterable[str]) -> list[Cause]:
    return [{"cause": cause, "detail": _DETAILS[cause]} for cause in causes]


def groups_of(outcomes: dict[str, Outcome], close: Tolerance) -> list[list[str]]:
    groups: dict[str, list[str]] = {}  # by their first members
    for name, ours in outcomes.items():
        alike = (one for one in groups if close.agree(ours, outcomes[one]) and same_indices(ours, outcomes[one]))
        groups.setdefault(next(alike, name), []).append(name)
    return list(groups.values())


def _as_expected(params: Params, x: Array, values: Array, indices: Array | None) -> Params:
    """Return the parameters with what the expected output implies.

    If it has indices, they are wanted. If it has fractions for a plain integer input, that was pooled as floats.
    """
    more: dict[str, Any] = {"return_indices": True} if indices is not None else {}
    is_plain = not is_float(type_name(x.dtype)) and not (params.input_scale or params.input_range)
    if is_plain and not params.output_dtype and not is_whole(values):
        more["output_dtype"] = "float32"
    return checked(params.stated | more) if more else params


class Comparison:
    """It compares runtimes on one layer and input. A caller can learn the cost before any of the work is done."""

    def __init__(self, params: Params, x: Array, dialects: Any, expected: Any = None, printed: Any = None) -> None:
        self._printed = checked_printed(printed)
        self._names = names_of(dialects)
        self._x, in_type = x, framework_type(params, x.dtype)
        self._expected = None if expected is None else tensors_of(expected, params.return_indices)
        if self._expected:
            params = _as_expected(params, x, *self._expected)
        self._params, self.layer = params, resolve(params, x.shape, in_type)
        self._expected_size = self._expected[0].size if self._expected else 0

    @property
    def cost(self) -> Cost:
        """The cost of one run."""
        return self.layer.cost

    @property
    def bytes_per_output(self) -> int:
        """The memory for each output cell. Every runtime's values and indices are kept to the end."""
        return (2 * max(len(self._names), len(_USUAL)) + _OUTPUT_COPIES) * _WIDEST

    @property
    def listed_bytes(self) -> int:
        """The memory that `with_outputs` adds: each cell and its gap, as Python objects and as text."""
        return LISTED_BYTES * len(self._names) * math.prod(self.layer.output_shape)

    @property
    def runs(self) -> int:
        """Its work, in runs of the layer. A slip is run only if it gives the shape expected, which may be larger."""
        return _RUNS * max(self._expected_size // max(math.prod(self.layer.output_shape), 1), 1)

    @property
    def input_bytes(self) -> int:
        """The memory for copies of the input, of what is expected, and of the windows that a search gathers."""
        search = search_bytes(math.prod(self.layer.output_shape), self.layer.taps) if self._expected else 0
        benches = 1 + Nonfinite.BENCHES * bool(self._expected and has_nonfinite(self._x))
        cells = benches * _INPUT_COPIES * self._x.size + _EXPECTED_COPIES * self._expected_size
        return cells * _WIDEST + benches * search

    def _trials(self) -> dict[str, Trial | PoolError]:
        """Return the layer, or its refusal, in every runtime that is needed. The request's own comes first."""
        own, shared = self._params.runtime.name, shared_params(self._params, self.layer)
        trials: dict[str, Trial | PoolError] = {own: Trial(shared, self.layer)}
        for name in [*self._names, *(RUNTIMES if self._expected else ())]:
            try:
                params = shared | RUNTIMES[name].params
                if name not in trials:
                    trials[name] = Trial(params, resolve(checked(params), self._x.shape, type_name(self._x.dtype)))
            except PoolError as error:
                trials[name] = error
        return trials

    def _output(self, trial: Trial, outcome: Outcome, gaps: list[Any] | None) -> ListedOutput:
        params, shared, notes = checked(trial.params), trial.layer.windows, []
        if self._params.strides is None and not shared.output_size and shared.channel_window == 1:
            own = windowing(params.model_copy(update={"strides": None}), params.runtime.dialect, self._x.ndim).strides
            if own != shared.strides:
                whose = self._params.runtime.name
                notes.append(f"Here it has {whose}'s default strides, {list(shared.strides)}; its own are {list(own)}.")
        data = (outcome.real() if outcome.is_float else outcome.values).ravel().tolist()
        return {"params": resolved_params(params, trial.layer), "data": data, "gaps": gaps, "notes": notes}

    @np.errstate(all="ignore")
    def answer(self, with_outputs: bool = False) -> CompareAnswer:
        x, own, close, tried = self._x, self._params.runtime.name, Tolerance.of(self.layer, self._x), self._trials()
        trials = {name: trial for name, trial in tried.items() if isinstance(trial, Trial)}
        outcomes = {name: run(trial.layer, x) for name, trial in trials.items() if name in (own, *self._names)}
        diagnosis = None
        if self._expected:
            expected = Expected(*self._expected, self.layer, x, outcomes[own], self._printed)
            diagnosis = Diagnosis(trials, outcomes, x, expected, self._names)
        results: dict[str, DialectResult | DialectRefusal] = {}
        outputs = {}
        for name in self._names:
            trial = tried[name]
            if isinstance(trial, PoolError):
                results[name] = {"refused": str(trial), "parameter": trial.parameter}
                continue
            model: Layer | None = self.layer
            outcome, reference, measure, slips = outcomes[name], outcomes[own], close, []
            if diagnosis:
                model, reference, measure = diagnosis.model, diagnosis.reference(name), diagnosis.expected.close
                outcome, slips = diagnosis.nearest(name), diagnosis.causes(name)
            causes = [] if outcome.values.shape == reference.values.shape else ["output size"]
            if model and not causes and not measure.agree(outcome, reference):
                rules = Tolerance(*map(max, close, measure))
                causes += causes_of(trial.layer, model, x, outcomes[name], reference, rules)
            causes += ["indices"] if model and not same_indices(outcome, reference) else []
            shape, dtype = list(outcome.values.shape), outcomes[name].values.dtype.name
            gap = cast(Differences, measure.gap(outcome, reference))
            results[name] = DialectResult(shape=shape, dtype=dtype, **gap, causes=slips or described(causes))
            if with_outputs:
                outputs[name] = self._output(trial, outcomes[name], measure.gaps(outcome, reference))
        groups = groups_of({name: outcome for name, outcome in outcomes.items() if name in self._names}, close)
        answer = CompareAnswer(reference="expected" if diagnosis else own, groups=groups, dialects=results)
        if diagnosis:
            answer = {**answer, **diagnosis.report()}
        if with_outputs:
            answer["outputs"] = outputs
        return answer

"""What the wrong cells have in common, for an output that no slip gives."""

import math
from collections.abc import Iterator

import numpy as np

from ..._layer.layer import Layer
from ..._types import Array
from ..outcome import Outcome, Tolerance
from .integers import is_of_integers
from .windows import AXIS_WORDS, Units, WindowArrays, are_inner, by_letter, in_pieces

_CHANCE = 0.02
"""A trait is named only if wrong cells that were strewn at random would seldom all have it."""


def is_telling(trait: Array, wrong: Array) -> bool:
    return bool(trait[wrong].all()) and float(trait.mean()) ** int(wrong.sum()) < _CHANCE


def listed(numbers: Array) -> str:
    if len(numbers) > 3 and (np.diff(numbers) == 1).all():
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers[:8])) + (", ..." if len(numbers) > 8 else "")


def _places(layer: Layer, wrong: Array) -> Iterator[str]:
    """Yield sentences on where the wrong cells lie. `wrong` has the axes N, C, D, H and W."""
    reaches_out, outermost = np.zeros(wrong.shape[2:], bool), np.zeros(wrong.shape[2:], bool)
    for at, letter in enumerate("DHW"):
        axis, outputs = layer.axes[letter], np.arange(layer.axes[letter].outputs).reshape(-1, *[1] * (2 - at))
        reaches_out |= ~are_inner(axis, outputs)
        outermost |= ((outputs == 0) | (outputs == axis.outputs - 1)) & (axis.outputs > 1)
    if is_telling(np.broadcast_to(reaches_out, wrong.shape), wrong):
        yield "Only borders are wrong: the windows that reach past the input."
    elif is_telling(np.broadcast_to(outermost, wrong.shape), wrong):
        yield "Only the borders of the output are wrong."
    yield from along_axes(wrong)


def along_axes(wrong: Array) -> Iterator[str]:
    """Yield a sentence for each of N, C, D, H and W on which only some places are wrong."""
    for at, word in enumerate(AXIS_WORDS.values()):
        hit, size = np.flatnonzero(wrong.any(tuple({0, 1, 2, 3, 4} - {at}))), wrong.shape[at]
        # Any so many could have been the ones, so the chance is that of one choice, times the choices.
        choices = math.lgamma(size + 1) - math.lgamma(len(hit) + 1) - math.lgamma(size - len(hit) + 1)
        if choices + int(wrong.sum()) * math.log(len(hit) / size) < math.log(_CHANCE):
            yield f"Only some {word}s are wrong: {listed(hit)} ({len(hit)} of {size})."


def sizes_of_errors(ours: Outcome, theirs: Outcome, wrong: Array) -> Iterator[str]:
    if ours.is_float or theirs.is_float:
        if not np.isfinite(theirs.real()[wrong]).any():
            yield "Every wrong cell is NaN or infinite."
    else:
        errors = theirs.values[wrong].astype(np.int64) - ours.values[wrong]
        if (np.abs(errors) == 1).all():
            way = " too high" if errors.min() > 0 else " too low" if errors.max() < 0 else ", up or down"
            yield f"The error is always one step{way}."
        elif len(errors) > 2 and errors.min() == errors.max():
            yield f"The error is always {errors[0]:+} steps."
    values = theirs.values[wrong]
    if len(values) > 2 and (values == values[0]).all() and not (ours.values[wrong] == ours.values[wrong][0]).all():
        held, right = theirs.real()[wrong].flat[0], ours.real()
        is_bound = np.array_equal(wrong, right < held) or np.array_equal(wrong, right > held)
        hint = ", and so does all that should pass it: a clamp, or the value that a max or min starts from" * is_bound
        yield f"Every wrong cell holds {values[0]}{hint}."


def _sums(layer: Layer, x: Array, wrong: Array) -> Iterator[str]:
    """Yield sentences on the sums of the wrong cells' windows. `wrong` is flat."""
    units, is_tie, totals = Units.of(layer.arithmetic), np.zeros(wrong.size, bool), np.zeros(wrong.size, np.int64)
    stored = np.zeros_like(totals)
    for cells in in_pieces(layer):
        windows = WindowArrays(layer, x, cells)
        totals[cells], stored[cells] = windows.totals, windows.totals + units.in_zero * windows.counts
        is_tie[cells] = windows.are_ties
    if is_telling(is_tie, wrong):
        yield "Only ties are wrong: the cells whose exact result is at a half."
    for sums, what in ((stored, "sum"), (totals, "sum, less the zero point,"))[: 1 + bool(units.in_zero)]:
        for measure, words in ((sums, "{} or more"), (-sums, "{} or less"), (np.abs(sums), "{} or more from zero")):
            edge = int(measure[wrong].min())
            is_past = measure >= edge
            if wrong.sum() > 2 and is_past.mean() < 0.8 and wrong[is_past].mean() > 0.5 and is_telling(is_past, wrong):
                bound = words.format(-edge if "less" in words else edge)
                yield f"Only cells past some sum are wrong: their {what} is {bound}."
                return


def how_many(name: str, ours: Outcome, theirs: Outcome, close: Tolerance) -> str:
    gap = close.gap(ours, theirs)
    size = "with a NaN on one side" if math.isnan(gap["max_difference"]) else f"by at most {gap['max_difference']:.6g}"
    return f"{gap['differences']} of {ours.values.size} cells differ from {name}, {size}."


def pattern(name: str, layer: Layer, x: Array, ours: Outcome, theirs: Outcome, close: Tolerance) -> list[str]:
    """Return sentences on how `theirs` differs from `ours`, which the runtime `name` gives."""
    if ours.values.shape != theirs.values.shape:
        return [f"The shape is {list(theirs.values.shape)}, where {name} gives {list(ours.values.shape)}."]
    wrong = close.differs(ours, theirs)
    if not wrong.any():
        if ours.is_float != theirs.is_float or ours.indices is None or theirs.indices is None:
            return [f"The values are those of {name}, in another type."]
        errors = (theirs.indices - ours.indices)[theirs.indices != ours.indices]
        always = f", always by {errors[0]:+}" if len(errors) > 2 and errors.min() == errors.max() else ""
        return [f"The values are those of {name}; {len(errors)} of {wrong.size} indices differ{always}."]
    found = [how_many(name, ours, theirs, close)]
    found += [*_places(layer, by_letter(wrong, layer.windows.output_format)), *sizes_of_errors(ours, theirs, wrong)]
    if is_of_integers(layer) and layer.arithmetic.op in ("avg", "sum") and not theirs.is_float:
        found += _sums(layer, x, wrong.ravel())
    return found

"""Run every fault on the cases, to learn which they expose; and say why the others cannot show."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._types import Array, is_float
from ..faults import forms
from ..faults.indices import numberings
from ..faults.integers import Divider, Multiplier
from ..faults.order import delays, first_channels, first_images
from ..faults.port import Bench, Port, Slip
from ..faults.reducer import can_reduce
from ..faults.slips import multiplier_slips, plain_slips
from ..faults.windows import Units, in_pieces, window_taps
from ..outcome import Outcome, Tolerance, run

NOT_HERE = {
    "divisor": "no window has padding that could enter a divisor",
    "padding": "no other padding mode gives another output",
    "padding side": "the output is the same whichever side takes the odd cell of padding",
    "padding value": "no window has padding where a 0 would change it",
    "ceil_mode": "rounding the output size either way gives the same windows",
    "overhang": "no average has a window that passes the input and its padding, and a divisor that this would change",
    "extra window": "ceil_mode drops no last window",
    "strides": "every default for the strides gives this same output",
    "window": "no window that is a cell short, long or shifted gives another output",
    "adaptive": "the windows are fixed ones",
    "layout": "no other layout gives other bytes",
    "truncation": "every exact result is a whole number, or is truncated by the runtime itself",
    "rounding": "no exact result is at a half",
    "multiplier": "even a multiplier of few bits gives the same results",
    "accumulator": "an accumulator as narrow as the input's type gives the same results",
    "wraparound": "no result falls outside the range of an integer output",
    "signedness": "the input is not of 8- or 16-bit integers whose sign could change a result",
    "two passes": "rounding after each axis gives the same results, as when only one has several taps",
    "activation": "no activation or clamp changes a result",
    "zero point": "no zero point changes a result",
    "initial value": "no start of 0, or of one step from the right one, changes a result",
    "factor": "no result changes when it is doubled",
    "taps": "no window changes when a tap is dropped or moved",
    "output order": "a case has only one output, or only equal ones",
    "unwritten": "a batch of 1 has no second image to leave out, and no channels are left over from groups of 8",
    "indices": "the layer gives no indices that could differ",
}
"""This lists every cause, with the reason why a layer may be unable to show it."""
_OF_INTEGERS = ("truncation", "rounding", "multiplier", "accumulator", "two passes")
_OF_AVERAGES = ("multiplier", "two passes")
_OF_SLIDING = ("padding", "padding side", "ceil_mode", "strides", "window")
_MEASURED = ("initial value", "factor", "taps")
_GROUP = 8
"""A block often takes this many channels at once."""
_MOST_FORMS = 64
"""Only this many of the narrowest multipliers are run. If none of them shows, a wider one will not."""


def _ruled_out(cause: str, layer: Layer) -> str | None:
    """Return why this kind of layer cannot have the cause, or None if it can."""
    arithmetic = layer.arithmetic
    if cause == "accumulator" and arithmetic.in_type.endswith("float16") and arithmetic.kind is Kind.SUM:
        return None
    if cause in _OF_INTEGERS and (is_float(arithmetic.in_type) or is_float(arithmetic.out_type)):
        return "the layer does not pool integers into integers"
    if cause in _OF_AVERAGES and arithmetic.op != "avg":
        return "the layer is not an average"
    if cause == "accumulator" and arithmetic.kind is not Kind.SUM:
        return f"a {arithmetic.op} has no accumulator"
    return None


def _has_a_place(cause: str, layer: Layer) -> bool:
    """Return whether the layer could have a cause, although no form of it was run."""
    arithmetic, units = layer.arithmetic, Units.of(layer.arithmetic)
    match cause:
        case "padding value":
            is_padded = any(axis.edges for axis in layer.spatial_axes if not axis.adaptive)
            return is_padded and (arithmetic.kind is Kind.EXTREME or bool(units.in_zero))
        case "zero point":
            return bool(units.in_zero or units.out_zero)
        case "two passes":
            return sum(axis.ksize > 1 for axis in layer.spatial_axes) + (units.ratio != 1) > 1
        case "multiplier":  # a power of two needs only a shift
            return math.frexp(units.ratio / (arithmetic.fixed_divisor or window_taps(layer)))[0] != 0.5
    return cause in (*_OF_INTEGERS, *_MEASURED, "window") or (cause in _OF_SLIDING and layer.windows.channel_window > 1)


def _can_hide(params: dict[str, Any], layer: Layer) -> bool:
    """Return whether what follows the pooling can make different results equal."""
    arithmetic = layer.arithmetic
    is_clamped = any(params.get(name) is not None for name in ("output_min", "output_max"))
    is_converted = arithmetic.out_type != arithmetic.in_type or not Units.of(arithmetic).are_kept
    return is_clamped or is_converted or any(map(math.isfinite, arithmetic.activation))


def _miss(cause: str, layer: Layer, was_run: bool, or_else: str) -> str:
    if reason := _ruled_out(cause, layer):
        return f"It cannot show: {reason}."
    if not was_run and _has_a_place(cause, layer):
        return "It was not tried, as poolhouse cannot simulate this fault for this kind of layer."
    return f"Either {NOT_HERE[cause]}{or_else}." if was_run and or_else else f"It cannot show: {NOT_HERE[cause]}."


def _rounds(divider: Divider | None) -> bool:
    """Return whether it is a multiplier that rounds. One that truncates would show by that alone."""
    return isinstance(divider, Multiplier) and divider.half != "never"


def as_one_batch(params: dict[str, Any], layer: Layer, inputs: Array) -> tuple[dict[str, Any], Array]:
    letters, out_letters = layer.windows.data_format, layer.windows.output_format
    if "N" in letters:
        return params, inputs.reshape(-1, *inputs.shape[2:])
    if layer.windows.channel_window > 1:
        listed = [name for name in ("ksize", "strides") if np.size(params.get(name, 1)) > 1]
        params = params | {name: [1, *params[name]] for name in listed}
    if letters == spatial(letters):
        inputs, letters, out_letters = inputs[..., None], f"{letters}C", f"{out_letters}C"
    return params | {"data_format": f"N{letters}", "output_format": f"N{out_letters}"}, inputs


def _measured_slips(layer: Layer, batched: Layer) -> Iterator[Slip]:
    """Yield a few forms of each cause that `compare` measures. A block sees one case at a time, which is `layer`."""
    for _, slips in itertools.groupby(forms.usual_slips(batched), lambda slip: slip.cause):
        yield from itertools.islice(slips, 4)
    if can_reduce(batched):
        yield forms.factor(batched, Fraction(2))
        yield from [forms.start(batched, 1)] * (layer.arithmetic.kind is Kind.SUM)
    if math.prod(layer.output_shape) > 1:
        yield from delays(batched, 1)
    if (batch := layer.axes["N"].outputs) > 1:
        yield first_images(batched, batch, 0)
    if (channels := layer.axes["C"].outputs) % _GROUP and "C" in layer.windows.output_format:
        yield first_channels(batched, channels // _GROUP * _GROUP, 0)


def blind_spots(layer: Layer) -> list[str]:
    """Return notes on the forms of a fault that no values can show on this shape, though its other forms may show."""
    letters, channels, found = layer.windows.data_format, layer.axes["C"].outputs, []
    if "N" in letters and layer.axes["N"].size == 1:
        found.append("A batch of 1 cannot show a block that computes only the first image; also test a batch of 2.")
    if "C" in letters and channels == 1:
        found.append("One channel cannot show a block that mixes channels up, or computes only one; also test 3.")
    elif "C" in letters and not channels % _GROUP:
        block = f"a block that computes only whole groups of {_GROUP}"
        found.append(f"{channels} channels cannot show {block}; also test an odd number.")
    if "H" in letters and layer.axes["H"] == layer.axes["W"]:
        found.append("An equal height and width cannot show a block that mixes them up; also test unequal ones.")
    return found


def _shown(bench: Bench, slips: list[Slip], right: Outcome, close: Tolerance) -> set[str]:
    """Return the causes that give another output."""
    layer, found = bench.layer(Port()), set[str]()
    gathered = [slip for slip in slips if bench.gathers(slip.port)]
    for slip in (slip for slip in slips if not bench.gathers(slip.port)):
        is_resized = slip.port.empty_windows or math.prod(bench.layer(slip.port).output_shape) != right.values.size
        if slip.cause not in found and (is_resized or close.differs(bench.outputs(slip.port), right).any()):
            found.add(slip.cause)
    for cells in in_pieces(layer) if gathered else ():
        for slip in gathered:
            checkpoint()
            if slip.cause not in found:
                differs = close.differs(bench.outputs(slip.port, cells), right._replace(values=right.values[cells]))
                if (differs & bench.are_known(slip.port, cells)).any():
                    found.add(slip.cause)
    return found


def coverage(
    params: dict[str, Any], layer: Layer, inputs: Array, is_cut_short: bool
) -> tuple[list[str], dict[str, str]]:
    """Return the causes that the cases expose, and a reason for each other one."""
    params, x = as_one_batch(params, layer, inputs)
    bench = Bench(params, x)
    batched = bench.layer(Port())
    possible = {slip.cause for slip in plain_slips(layer)}  # a batch has layouts that one case may lack
    slips = [slip for slip in plain_slips(batched) if slip.cause in possible and bench.can_run(slip.port)]
    slips += [slip for slip in multiplier_slips(batched) if _rounds(slip.port.divider)][:_MOST_FORMS]
    slips += [slip for slip in _measured_slips(layer, batched) if bench.can_run(slip.port)]
    right = run(batched, x)
    found = _shown(bench, slips, Outcome(right.values.ravel(), right.quantization), Tolerance.of(batched, x))
    wrong_ways = numberings(batched, params)
    if right.indices is not None and not all(bench.gives_indices(one, right.indices.ravel()) for one in wrong_ways):
        found.add("indices")
    were_run = {slip.cause for slip in slips}
    or_else = ", or the output's bounds or steps hide it" * _can_hide(params, layer)
    or_else += ", or it takes more cases" * is_cut_short
    misses = {cause: _miss(cause, layer, cause in were_run, or_else) for cause in NOT_HERE if cause not in found}
    return [cause for cause in NOT_HERE if cause in found], misses

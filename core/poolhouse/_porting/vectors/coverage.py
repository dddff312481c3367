"""Run every fault on the cases, to learn which they expose; and say why the others cannot show."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.geometry import spatial
from ..._layer.layer import INDEX_ORDERS, Layer, checked
from ..._types import Array
from ..faults.indices import numberings
from ..faults.integers import Divider, Multiplier, is_of_integers
from ..faults.port import Bench, Port
from ..faults.slips import Slip, multiplier_slips, plain_slips
from ..faults.windows import in_pieces
from ..outcome import Outcome, Tolerance, run

_NOT_HERE = {
    "divisor": "no window has padding that could enter a divisor",
    "padding": "VALID and SAME give the same windows",
    "padding side": "the windows are the same whichever side takes the odd cell of padding",
    "padding value": "no window has padding where a 0 would change it",
    "ceil_mode": "rounding the output size either way gives the same windows",
    "overhang": "no average has a window that passes the input and its padding",
    "extra window": "ceil_mode drops no last window",
    "strides": "every default for the strides gives these same windows",
    "window": "no other window gives another answer",
    "adaptive": "the windows are fixed ones",
    "layout": "every layout gives the same bytes",
    "truncation": "every exact result is a whole number",
    "rounding": "no exact result is at a half",
    "multiplier": "a shift alone divides exactly",
    "accumulator": "no sum passes the range of the input's own type",
    "wraparound": "no result falls outside the output's range",
    "signedness": "the input is not of 8- or 16-bit integers whose sign could change a result",
    "two passes": "the window extends along one axis only, or its divisor is fixed",
    "indices": "the layer gives no indices that could differ",
}
"""Every cause, and why a layer cannot show it."""
_OF_INTEGERS = ("truncation", "rounding", "multiplier", "accumulator", "two passes")
_OF_AVERAGES = ("multiplier", "two passes")
_MOST_FORMS = 64
"""Of a multiplier: those of the fewest bits. If none of them shows, one with more will not."""


def _reason(cause: str, layer: Layer) -> str:
    arithmetic = layer.arithmetic
    if cause in _OF_INTEGERS and not is_of_integers(layer):
        return "the layer does not pool integers into integers"
    if (cause in _OF_AVERAGES and arithmetic.op != "avg") or (
        cause == "accumulator" and arithmetic.kind is not Kind.SUM
    ):
        return f"a {arithmetic.op} has no {'accumulator' if cause == 'accumulator' else 'division'}"
    return _NOT_HERE[cause]


def _rounds(divider: Divider | None) -> bool:
    """A multiplier that truncates would show by that alone."""
    return isinstance(divider, Multiplier) and divider.half != "never"


def _as_one_batch(params: dict[str, Any], layer: Layer, inputs: Array) -> tuple[dict[str, Any], Array]:
    letters, out_letters = layer.windows.data_format, layer.windows.output_format
    if "N" in letters:
        return params, inputs.reshape(-1, *inputs.shape[2:])
    if layer.windows.channel_window > 1:
        params = params | {
            name: [1, *params[name]] for name in ("ksize", "strides") if np.size(params.get(name, 1)) > 1
        }
    if letters == spatial(letters):
        inputs, letters, out_letters = inputs[..., None], f"{letters}C", f"{out_letters}C"
    return params | {"data_format": f"N{letters}", "output_format": f"N{out_letters}"}, inputs


def _shown(bench: Bench, slips: list[Slip], right: Outcome, close: Tolerance) -> Iterator[str]:
    """The causes that give another output."""
    layer, found = bench.layer(Port()), set[str]()
    assert layer
    gathered = [slip for slip in slips if bench.gathers(slip.port)]
    for slip in (slip for slip in slips if not bench.gathers(slip.port)):
        theirs = bench.layer(slip.port)
        assert theirs
        is_resized = slip.port.extra_windows or math.prod(theirs.output_shape) != right.values.size
        if slip.cause not in found and (is_resized or close.differs(bench.outputs(slip.port), right).any()):
            found.add(slip.cause)
    for cells in in_pieces(layer) if gathered else ():
        for slip in gathered:
            checkpoint()
            if slip.cause not in found and (bench.outputs(slip.port, cells).values != right.values[cells]).any():
                found.add(slip.cause)
    yield from found


def coverage(
    params: dict[str, Any], layer: Layer, inputs: Array, is_cut_short: bool
) -> tuple[list[str], dict[str, str]]:
    """The causes that the cases expose, and a reason for each other one."""
    params, x = _as_one_batch(params, layer, inputs)
    bench = Bench(params, x)
    batched = bench.layer(Port())
    assert batched
    possible = {slip.cause for slip in plain_slips(layer)}  # a batch has layouts that one case may lack
    slips = [slip for slip in plain_slips(batched) if slip.cause in possible and bench.can_run(slip.port)]
    slips += [slip for slip in multiplier_slips(batched) if _rounds(slip.port.divider)][:_MOST_FORMS]
    right = run(batched, x)
    found = set(_shown(bench, slips, Outcome(right.values.ravel(), right.quantization), Tolerance.of(batched, x)))
    for numbering in numberings(batched, INDEX_ORDERS[checked(params).runtime.dialect.index_order]):
        assert right.indices is not None
        pieces = ((cells, bench.windows(Port(), cells)) for cells in in_pieces(batched))
        if any((numbering.indices(windows) != right.indices.ravel()[cells]).any() for cells, windows in pieces):
            found.add("indices")
            break
    too_few = {slip.cause for slip in slips} if is_cut_short else set()
    misses = {
        cause: f"Either {_reason(cause, layer)}, or it takes more cases."
        if cause in too_few
        else f"It cannot show: {_reason(cause, layer)}."
        for cause in _NOT_HERE
        if cause not in found
    }
    return [cause for cause in _NOT_HERE if cause in found], misses

"""Run two layers whose windows differ on the same input, to see by how much and how often their answers do."""

import math

import numpy as np

from ..._frameworks.dialect import UNSCALED, Quantization
from ..._frameworks.flow import Bounds
from ..._frameworks.memory import Meter
from ..._types import RANGES, Array, is_float
from ..._verifying.inputs.activations import activations
from ..._verifying.outcome import Outcome, Tolerance, run
from ..answers import MeasuredDifference
from ..measuring.measure import BATCH_CELLS, CELL_BYTES
from ..measuring.probes import Probe
from .windows import Padded

_MOST_CASES = 256
_MOST_TAPS = 1 << 28
UNMEASURED: MeasuredDifference = {"max_difference": None, "differing": None}


def stored(value: float, dtype: str, quantization: Quantization | None) -> float:
    """Return what stands for a real value in a tensor."""
    (scale, zero), (lowest, highest) = quantization or UNSCALED, RANGES[dtype]
    steps = min(max(value / scale + zero, lowest), highest)
    return steps if is_float(dtype) else round(steps)


def _stored(side: Padded, value: float) -> float:
    return stored(value, side.layer.arithmetic.in_type, side.layer.arithmetic.in_quant)


def _outcome(side: Padded, x: Array) -> tuple[Outcome, Tolerance]:
    widths = [*side.pads, (0, 0)]
    if isinstance(side.fill, str):
        x = np.pad(x, widths, side.fill)  # type: ignore[call-overload]
    else:
        x = np.pad(x, widths, constant_values=_stored(side, side.fill))
    layer = Probe(tuple(side.layer.spatial_axes), 1).as_layer(side.layer, side.layer.arithmetic, x.shape[-1])
    outcome = run(layer, x)
    return outcome._replace(values=outcome.values[..., :-2]), Tolerance.of(layer, x)


def sampled(wanted: Padded, port: Padded, given: Bounds, meter: Meter) -> MeasuredDifference:
    """Measure on values like activations, which lie within the bounds `given`. Both layers have the same outputs."""
    cells = max(math.prod(max(axis.size, axis.outputs) for axis in side.layer.spatial_axes) for side in (wanted, port))
    taps = max(math.prod(axis.outputs * axis.ksize for axis in side.layer.spatial_axes) for side in (wanted, port))
    cases = min(4 * BATCH_CELLS // cells - 2, _MOST_TAPS // taps - 2, _MOST_CASES)
    if cases < 1:
        return UNMEASURED
    meter.borrow(CELL_BYTES * cells * (cases + 2))
    meter.count(taps * (cases + 2))
    sides = tuple(axis.size - sum(pad) for axis, pad in zip(wanted.layer.spatial_axes, wanted.pads, strict=True))
    x = activations(wanted.layer.arithmetic, sides, cases)
    x = np.clip(x, _stored(wanted, given[0]), _stored(wanted, given[1])).astype(x.dtype)
    (ours, close), (theirs, _) = _outcome(wanted, x), _outcome(port, x)
    gap = close.gap(theirs, ours)
    return {"max_difference": gap["max_difference"], "differing": float(f"{gap['differences'] / ours.values.size:.3g}")}

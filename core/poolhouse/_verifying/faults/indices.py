"""The ways in which a port numbers and chooses the indices of its extremes."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._layer.arithmetic import Arithmetic
from ..._layer.layer import INDEX_ORDERS, Layer, checked
from ..._types import Array, is_float
from .windows import WindowArrays, can_gather

ORDERS = {
    "DHW": "within a plane",
    "DHWC": "within an image, channels last",
    "NCDHW": "through the whole tensor, channels first",
    "NDHWC": "through the whole tensor, channels last",
    "CDHW": "within an image, channels first",
    "NCWHD": "through the whole tensor, with each plane column by column",
    "padded": "within a padded plane",
    "window": "within their window",
}


def _last(flags: Array) -> Array:
    return np.asarray(flags.shape[1] - 1 - flags[:, ::-1].argmax(1))


def winners(arithmetic: Arithmetic, values: Array, on_input: Array, last_wins: bool) -> Array:
    """Return each window's winning tap, counted in row-major order. A NaN wins as it does in the runtime."""
    values = values.reshape(len(values), -1)
    is_read = on_input.reshape(values.shape) | arithmetic.replicates_border
    is_nan = is_read & (values != values)
    ranks = values.astype(np.float64) if is_float(arithmetic.in_type) else values
    first = np.take_along_axis(ranks, is_read.argmax(1)[:, None], 1)
    best = (np.fmax if arithmetic.op == "max" else np.fmin).reduce(np.where(is_read, ranks, first), 1)
    is_best = is_read & (ranks == best[:, None])
    taps = _last(is_best) if last_wins else is_best.argmax(1)
    if arithmetic.nan == "propagates":
        return np.where(is_nan.any(1), _last(is_nan), taps)
    return np.where(is_nan.any(1) & (is_nan.argmax(1) == is_read.argmax(1)), is_read.argmax(1), taps)


class Numbering(NamedTuple):
    order: str
    last_wins: bool
    detail: str

    def indices(self, windows: WindowArrays) -> Array:
        layer, values = windows.layer, windows.values
        taps = winners(layer.arithmetic, values, windows.on_input, self.last_wins)
        if self.order == "window":
            return np.asarray(taps)
        places, sizes = dict(windows.places), {letter: axis.size for letter, axis in layer.axes.items()}
        for letter, cells, tap in zip("DHW", windows.cells, np.unravel_index(taps, values.shape[1:]), strict=True):
            places[letter] = cells.reshape(len(taps), -1)[np.arange(len(taps)), tap].clip(0, sizes[letter] - 1)
            if self.order == "padded":
                places[letter] += layer.axes[letter].before
                sizes[letter] += layer.axes[letter].before + layer.axes[letter].after
        order = self.order.replace("padded", "DHW")
        steps = [math.prod(sizes[later] for later in order[at + 1 :]) for at in range(len(order))]
        return np.asarray(sum(places[letter] * step for letter, step in zip(order, steps, strict=True)))


def numberings(layer: Layer, params: Mapping[str, Any]) -> Iterator[Numbering]:
    """Yield the wrong ways to give indices. Those that change least come first."""
    if not (layer.index_steps and can_gather(layer)):
        return
    own_order = INDEX_ORDERS[checked(params).runtime.dialect.index_order]
    last = "the last of equal values wins"
    yield Numbering(own_order, True, last)
    for last_wins, (order, words) in itertools.product((False, True), ORDERS.items()):
        if order != own_order:
            yield Numbering(order, last_wins, f"indices count {words}" + f", and {last}" * last_wins)

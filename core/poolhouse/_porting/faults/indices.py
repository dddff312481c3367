"""The ways in which a port numbers and chooses the indices of its extremes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._layer.layer import Layer
from ..._types import Array
from .windows import Windows, can_gather

_ORDERS = {
    "DHW": "within a plane",
    "DHWC": "within an image, channels last",
    "NCDHW": "through the whole tensor, channels first",
    "NDHWC": "through the whole tensor, channels last",
    "CDHW": "within an image, channels first",
    "NCWHD": "through the whole tensor, with each plane column by column",
    "padded": "within a padded plane",
    "window": "within their window",
}


class Numbering(NamedTuple):
    order: str
    last_wins: bool
    detail: str

    def indices(self, windows: Windows) -> Array:
        layer, values = windows.layer, windows.values.astype(np.float64)
        ranks = np.where(
            windows.on_input, np.nan_to_num(values if layer.arithmetic.op == "max" else -values, nan=np.inf), -np.inf
        )
        ranks = ranks.reshape(len(ranks), -1)
        taps = ranks.shape[1] - 1 - ranks[:, ::-1].argmax(1) if self.last_wins else ranks.argmax(1)
        if self.order == "window":
            return np.asarray(taps)
        places, sizes = dict(windows.places), {letter: axis.size for letter, axis in layer.axes.items()}
        for letter, cells, tap in zip("DHW", windows.cells, np.unravel_index(taps, values.shape[1:]), strict=True):
            places[letter] = cells.reshape(len(taps), -1)[np.arange(len(taps)), tap]
            if self.order == "padded":
                places[letter] += layer.axes[letter].before
                sizes[letter] += layer.axes[letter].before + layer.axes[letter].after
        order = self.order.replace("padded", "DHW")
        steps = [math.prod(sizes[later] for later in order[at + 1 :]) for at in range(len(order))]
        return np.asarray(sum(places[letter] * step for letter, step in zip(order, steps, strict=True)))


def numberings(layer: Layer, own_order: str) -> Iterator[Numbering]:
    """Those that change least come first."""
    if not (layer.index_steps and can_gather(layer)):
        return
    last = "the last of equal values wins"
    yield Numbering(own_order, True, last)
    for last_wins, (order, words) in itertools.product((False, True), _ORDERS.items()):
        if order != own_order:
            yield Numbering(order, last_wins, f"indices count {words}" + f", and {last}" * last_wins)

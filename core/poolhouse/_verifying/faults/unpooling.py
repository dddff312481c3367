"""The mistakes of a kernel that unpools: how it reads an index, and what it does where indices repeat."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ..._layer.geometry import spatial
from ..._layer.unpooling import Unpooled
from ..._types import Array
from .indices import ORDERS
from .port import Port, Slip

Repeats = Literal["last", "first", "added", "largest"]
REPEATS: dict[Repeats, str] = {
    "added": "values are added where indices repeat, as scatter_nd does",
    "first": "the first value wins where indices repeat, and not the last",
    "largest": "the largest value wins where indices repeat, and not the last",
}


def _within(order: str, letters: str) -> str:
    return "".join(letter for letter in order if letter in letters)


def order_of(target: Unpooled) -> str:
    """Return the first key of ORDERS that numbers these cells as the target does."""
    return next(order for order in ORDERS if _within(order, target.windows.data_format) == target.numbered)


class Scatter(NamedTuple):
    """One way to unpool."""

    order: str
    """A key of ORDERS."""
    repeats: Repeats = "last"

    def cells(self, target: Unpooled, indices: Array) -> Array | None:
        """Return the row-major position in the result that each index names, or None if one names no cell."""
        windows, letters = target.windows, target.windows.data_format
        sizes = dict(zip(letters, target.shape, strict=True))
        places = dict[str, Array](zip(windows.output_format, np.indices(indices.shape, sparse=True), strict=True))
        axes = {letter: windows.axis(at, sizes[letter]) for at, letter in enumerate(spatial(letters))}
        if self.order == "window":
            counted = {letter: axis.ksize for letter, axis in axes.items()}
        elif self.order == "padded":
            counted = {letter: axis.before + axis.size + axis.after for letter, axis in axes.items()}
        else:
            counted = {letter: sizes[letter] for letter in _within(self.order, letters)}
        if indices.min() < 0 or indices.max() >= math.prod(counted.values()):
            return None
        rest = indices.astype(np.int64)
        for letter in reversed(counted):
            rest, place = np.divmod(rest, counted[letter])
            if self.order == "window":
                place = places[letter] * axes[letter].stride + place * axes[letter].dilation
            places[letter] = place - axes[letter].before if self.order in ("window", "padded") else place
        if any(places[letter].min() < 0 or places[letter].max() >= sizes[letter] for letter in letters):
            return None
        return np.asarray(np.ravel_multi_index([places[letter] for letter in letters], target.shape))

    def __call__(self, target: Unpooled, y: Array, indices: Array) -> Array | None:
        """Return the result, or None if an index names no cell. A right kernel takes the values plane by plane."""
        if (cells := self.cells(target, indices)) is None:
            return None
        letters = target.windows.output_format
        planes = target.numbered if "C" in target.numbered else "NC" + target.numbered
        order = sorted(range(y.ndim), key=lambda at: f"N{planes}C".index(letters[at]))
        cells, values = cells.transpose(order).ravel(), y.transpose(order).ravel()
        result = np.full(math.prod(target.shape), target.zero, y.dtype)
        if self.repeats == "added":
            result[cells] = 0
            np.add.at(result, cells, values)
        else:
            turns = (
                np.argsort(values)
                if self.repeats == "largest"
                else slice(None, None, 1 - 2 * (self.repeats == "first"))
            )
            result[cells[turns]] = values[turns]
        return result.reshape(target.shape)


def scatters(target: Unpooled) -> Iterator[tuple[tuple[Slip, ...], Scatter]]:
    """Yield each wrong way to unpool with its slips. Those with one slip come first."""
    own, windows, letters = order_of(target), target.windows, target.windows.data_format
    orders = [order for order in ORDERS if order.isupper() and _within(order, letters) != target.numbered]
    if not windows.output_size:
        orders += ["padded"] * (windows.padding != "VALID") + ["window"]
    numberings = {order: Slip("indices", f"indices count {ORDERS[order]}", Port()) for order in orders}
    repeats = {way: Slip("repeats", detail, Port()) for way, detail in REPEATS.items()}
    yield from (((slip,), Scatter(own, way)) for way, slip in repeats.items())
    yield from (((slip,), Scatter(order)) for order, slip in numberings.items())
    for order, way in itertools.product(numberings, repeats):
        yield (numberings[order], repeats[way]), Scatter(order, way)

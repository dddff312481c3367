"""How the windows of a backward kernel hand out their gradient, in NumPy, for the faults that our kernels lack."""

from typing import Literal, NamedTuple

import numpy as np

from ..._frameworks.dialect import TieRule
from ..._layer.arithmetic import Kind
from ..._layer.backward import NEAR
from ..._layer.layer import Layer
from ..._types import Array
from .indices import winners
from .windows import TAP_AXES, WindowArrays, in_pieces


class Ties(NamedTuple):
    """Which cells get the gradient of a max or a min."""

    takers: Literal["first", "last", "all", "split"]
    by_columns: bool = False
    tolerance: float = 0
    """With `all`, a cell that is less than this from the extreme counts as tied."""

    def __str__(self) -> str:
        if self.takers == "split":
            return "the gradient is split evenly among tied cells"
        if self.takers == "all":
            cells = f"cell within {self.tolerance:g} of the extreme" if self.tolerance else "tied cell"
            return f"every {cells} gets the whole gradient"
        return f"the {self.takers} of tied cells{', column by column,' * self.by_columns} gets the gradient"


TIE_RULES: dict[TieRule, Ties] = {
    "first": Ties("first"),
    "first_by_columns": Ties("first", by_columns=True),
    "near": Ties("all", tolerance=NEAR),
    "equal": Ties("split"),
}


class Overwrite(NamedTuple):
    """Each window stores its terms where it should add them. The windows go in row-major order."""

    last_wins: bool
    writes_zeros: bool = False
    """A window of a max or a min also stores a 0 in each cell that loses."""


class Scale(NamedTuple):
    times: float = 1
    by_own_count: bool = False
    """Each cell's sum is divided by the number of windows that hold the cell, and no window has a divisor."""


class Stale(NamedTuple):
    """The result was not cleared."""

    value: float | None
    """The gradient is added to this. With None it is stored, and the cells that get none may hold anything."""


def _of_extremes(windows: WindowArrays, ties: Ties) -> Array:
    arithmetic, values, on_input = windows.layer.arithmetic, windows.values, windows.on_input
    if ties.takers in ("first", "last"):
        order = (0, 3, 2, 1) if ties.by_columns else (0, 1, 2, 3)
        values, on_input = values.transpose(order), on_input.transpose(order)
        taps = winners(arithmetic, values, on_input, ties.takers == "last")
        return np.asarray((np.arange(values[0].size) == taps[:, None]).reshape(values.shape).transpose(order), float)
    values = np.where(on_input, values if arithmetic.op == "max" else -values, -np.inf)
    best = (np.maximum if ties.takers == "split" else np.fmax).reduce(values, TAP_AXES, keepdims=True)
    is_tied = on_input & (best - values < ties.tolerance if ties.tolerance else values == best)
    return np.asarray(is_tied / is_tied.sum(TAP_AXES, keepdims=True) if ties.takers == "split" else is_tied, float)


def _shares(windows: WindowArrays, ties: Ties) -> Array:
    """Return the part of its window's gradient that each tap gets."""
    arithmetic, values = windows.layer.arithmetic, windows.values
    if arithmetic.kind is Kind.EXTREME:
        return _of_extremes(windows, ties)
    divisors = windows.divisors[:, None, None, None]
    if not (power := arithmetic.power):
        return np.asarray(windows.on_input / divisors)
    bases = np.abs(values) if power.magnitude else values
    sums = (bases**power.p).sum(TAP_AXES, keepdims=True, where=windows.on_input)
    slopes = bases ** (power.p - 1) * (np.sign(values) if power.magnitude else 1)
    return np.where(sums == 0, 0, (sums * power.gain / divisors) ** (1 / power.p) / sums * slopes)


def handed(layer: Layer, x: Array, given: Array, ties: Ties, overwrite: Overwrite | None) -> Array:
    """Return the gradient of `x` in float64, for the output's gradient `given`."""
    total, is_stored, flat = np.zeros(x.size), np.zeros(x.size, bool), given.ravel()
    is_extreme = layer.arithmetic.kind is Kind.EXTREME
    for outputs in in_pieces(layer):
        windows = WindowArrays(layer, x, outputs)
        shares = _shares(windows, ties)
        places = {letter: windows.places[letter][:, None, None, None] for letter in "NC"}
        places |= dict(zip("DHW", windows.cells, strict=True))
        cells = np.ravel_multi_index([places[letter] for letter in layer.windows.data_format], x.shape, "clip")
        is_written = windows.on_input
        if is_extreme and not (overwrite and overwrite.writes_zeros):
            is_written = (shares != 0) & (is_written | (ties.takers in ("first", "last")))
        terms = np.where(shares == 0, 0, shares * flat[outputs, None, None, None])[is_written]
        cells = np.broadcast_to(cells, shares.shape)[is_written]
        if not overwrite:
            np.add.at(total, cells, terms)
        elif overwrite.last_wins:
            total[cells] = terms
        else:
            is_new = ~is_stored[cells]
            total[cells[is_new][::-1]], is_stored[cells] = terms[is_new][::-1], True
    return total.reshape(x.shape)

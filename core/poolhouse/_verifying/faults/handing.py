"""How the windows of a backward kernel hand out their gradient, in NumPy, for the faults that our kernels lack."""

from typing import Literal, NamedTuple

import numpy as np

from ..._frameworks.dialect import TieRule
from ..._layer.arithmetic import Kind, Power
from ..._layer.backward import NEAR
from ..._layer.layer import Layer
from ..._types import DTYPES, Array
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


class Start(NamedTuple):
    """A running max or min starts from a value, and some windows have no cell that beats it."""

    value: float
    taker: Literal["window", "nobody", "plane"]
    """The gradient of such a window goes to the first cell of this."""


Slope = Literal["unguarded", "over the sum", "over the cell", "unsigned", "other abs"]
"""The wrong formulas for a cell's part in the gradient of lp."""


class Narrowing(NamedTuple):
    """One tensor passes through a narrower type."""

    tensor: Literal["output_gradient", "input", "result"]
    dtype: str


class Handing(NamedTuple):
    """How a kernel's windows hand out their gradient."""

    ties: Ties
    overwrite: Overwrite | None = None
    start: Start | None = None
    ignores_nan: bool = False
    slope: Slope | None = None


def _ranks(windows: WindowArrays) -> Array:
    """Return the taps' values, negated for a min. Those outside the input lose."""
    return np.where(
        windows.on_input, windows.values if windows.layer.arithmetic.op == "max" else -windows.values, -np.inf
    )


def _unbeaten(windows: WindowArrays, handing: Handing) -> Array:
    """Return whether each window's running extreme keeps the value that it starts from."""
    ranks, sign = _ranks(windows), 1 if windows.layer.arithmetic.op == "max" else -1
    start = sign * handing.start.value if handing.start else -np.inf
    beats = ranks > start if handing.ties.takers == "first" else (ranks >= start) & windows.on_input
    return ~np.asarray((beats if handing.ignores_nan else beats | np.isnan(ranks)).any(TAP_AXES))


def _of_extremes(windows: WindowArrays, ties: Ties, ignores_nan: bool) -> Array:
    arithmetic, values, on_input = windows.layer.arithmetic, windows.values, windows.on_input
    if ignores_nan:
        on_input = on_input & ~np.isnan(values)
        values = np.where(np.isnan(values), -np.inf if arithmetic.op == "max" else np.inf, values)
    if ties.takers in ("first", "last"):
        order = (0, 3, 2, 1) if ties.by_columns else (0, 1, 2, 3)
        values, on_input = values.transpose(order), on_input.transpose(order)
        taps = winners(arithmetic, values, on_input, ties.takers == "last")
        return np.asarray((np.arange(values[0].size) == taps[:, None]).reshape(values.shape).transpose(order), float)
    values = np.where(on_input, values if arithmetic.op == "max" else -values, -np.inf)
    best = (np.maximum if ties.takers == "split" else np.fmax).reduce(values, TAP_AXES, keepdims=True)
    is_tied = on_input & (best - values < ties.tolerance if ties.tolerance else values == best)
    return np.asarray(is_tied / is_tied.sum(TAP_AXES, keepdims=True) if ties.takers == "split" else is_tied, float)


def _of_powers(windows: WindowArrays, power: Power, slope: Slope | None) -> Array:
    values, takes_abs = windows.values, power.magnitude != (slope == "other abs")
    bases = np.abs(values) if takes_abs else values
    sums = (bases**power.p).sum(TAP_AXES, keepdims=True, where=windows.on_input)
    gains = power.gain / windows.divisors[:, None, None, None]
    weights = (
        (sums * gains) ** (1 / power.p) / sums
        if slope == "over the sum"
        else gains * (sums * gains) ** (1 / power.p - 1)
    )
    slopes = np.where(values == 0, 0, bases ** (power.p - 1) * np.sign(values)) if takes_abs else bases ** (power.p - 1)
    if slope in ("unguarded", "over the sum"):
        return np.asarray(weights * slopes)
    is_stopped = ~(np.abs(sums) > 0) if power.p == 1 and not takes_abs else sums == 0
    if slope == "over the cell":
        return np.where(is_stopped, 0, weights * bases**power.p / values)
    shares = np.where(is_stopped, 0, weights) * (np.abs(slopes) if slope == "unsigned" else slopes)
    return np.where(is_stopped | (values == 0), 0, shares) if takes_abs else np.asarray(shares)


def _shares(windows: WindowArrays, handing: Handing) -> Array:
    """Return the part of its window's gradient that each tap gets."""
    arithmetic = windows.layer.arithmetic
    if arithmetic.kind is Kind.EXTREME:
        return _of_extremes(windows, handing.ties, handing.ignores_nan)
    if arithmetic.power:
        return _of_powers(windows, arithmetic.power, handing.slope)
    return np.asarray(windows.on_input / windows.divisors[:, None, None, None])


def _terms(layer: Layer, x: Array, given: Array, outputs: Array, handing: Handing) -> tuple[Array, Array]:
    """Return the flat cells to which these windows write, in their order, and what they write there."""
    windows, start = WindowArrays(layer, x, outputs), handing.start
    shares, is_written = _shares(windows, handing), windows.on_input
    places = {letter: windows.places[letter][:, None, None, None] for letter in "NC"}
    places |= dict(zip("DHW", windows.cells, strict=True))
    if start or handing.ignores_nan:
        is_lost = _unbeaten(windows, handing)[:, None, None, None]
        is_first = is_written & (is_written.reshape(len(outputs), -1).cumsum(1) == 1).reshape(shares.shape)
        shares = np.where(is_lost, is_first & (not start or start.taker != "nobody"), shares)
        if start and start.taker == "plane":
            places |= {letter: np.where(is_lost, 0, places[letter]) for letter in "DHW"}
    cells = np.ravel_multi_index([places[letter] for letter in layer.windows.data_format], x.shape, "clip")
    if layer.arithmetic.kind is Kind.EXTREME and not (handing.overwrite and handing.overwrite.writes_zeros):
        is_written = (shares != 0) & (is_written | (handing.ties.takers in ("first", "last")))
    terms = np.where(shares == 0, 0, shares * given[outputs, None, None, None])
    return np.broadcast_to(cells, shares.shape)[is_written], terms[is_written]


def handed(layer: Layer, x: Array, given: Array, handing: Handing, dtype: str = "float64", step: int = 1) -> Array:
    """Return the gradient of `x` for the output's gradient `given`, added in `dtype`. A `step` of -1 goes backwards."""
    total, is_stored, flat = np.zeros(x.size, DTYPES[dtype]), np.zeros(x.size, bool), given.ravel()
    for outputs in list(in_pieces(layer))[::step]:
        cells, terms = _terms(layer, x, flat, outputs[::step], handing)
        if not handing.overwrite:
            np.add.at(total, cells, terms.astype(total.dtype, copy=False))
        elif handing.overwrite.last_wins:
            total[cells] = terms
        else:
            is_new = ~is_stored[cells]
            total[cells[is_new][::-1]], is_stored[cells] = terms[is_new][::-1], True
    return total.reshape(x.shape)

"""Measure a block from its output: the cells that it reads, its divisor, its offset, its start and its order.

A measurement only proposes. Each one becomes a slip, which is named only if it then reproduces the whole output.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..._cached import cached_property
from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._types import Array
from ..expected import Expected
from ..leeway import half_step
from ..outcome import Outcome
from . import forms
from .port import Slip
from .reads import MisreadWindows, Reads, described, own_taps
from .reducer import Reducer, can_reduce, real_terms
from .windows import (
    MOST_TAPS,
    Units,
    WindowArrays,
    are_inner,
    full_divisor,
    in_pieces,
    most_windows,
    window_taps,
)

FEWEST = 4
"""A number is fitted to at least this many wrong cells, as it could fit fewer by chance."""
_MOST_UNKNOWNS = 256
_MOST_DIVISORS = 32
_FEWEST_WINDOWS = 16

_Range = tuple[float, float]


class _Observed(NamedTuple):
    """Some outputs, with what the block gave for them. Numbers are in the input's units, less its zero point."""

    windows: WindowArrays
    right: Array
    """The layer's exact results."""
    lowest: Array
    highest: Array
    """Exact results from `lowest` to `highest` would be rounded and clamped to what the block gave."""

    def errors(self, times: Array | float) -> tuple[Array, Array]:
        return (self.lowest - self.right) * times, (self.highest - self.right) * times


class _Fit(NamedTuple):
    """A fit says what the inner windows read. For a sum, it also gives the divisor and what is then added."""

    taps: Array
    divisor: float = 1
    offset: float = 0


def _simplest(lowest: Fraction, highest: Fraction) -> Fraction:
    """Return the fraction between the two that has the least denominator."""
    if highest < 0:
        return -_simplest(-highest, -lowest)
    if math.ceil(lowest) <= highest:
        return Fraction(max(math.ceil(lowest), 0))
    whole = math.floor(lowest)
    return whole + 1 / _simplest(1 / (highest - whole), 1 / (lowest - whole))


def _integers(bounds: _Range) -> list[int]:
    """Return the likeliest integers between the bounds. One at a bound may fail, as that is a tie."""
    first, last = math.ceil(bounds[0] - 1e-6), math.floor(bounds[1] + 1e-6)
    return list(dict.fromkeys([(first + last) // 2, first, last])) if first <= last and abs(first) < 2**53 else []


def _factors(right: Array, lowest: Array, highest: Array) -> tuple[Array, Array]:
    """Return the range of factors that each cell allows. It is NaN where the right result is 0, which says nothing."""
    ends = np.where(right == 0, np.nan, [lowest / right, highest / right])
    return ends.min(0), ends.max(0)


def _least_squares(terms: Array, results: Array) -> Array:
    """Return each column's weight in a fit that also has a constant, or 0 for a column that adds nothing.

    The equations are solved here because LAPACK would start threads.
    """
    table = np.column_stack([terms, results])
    table -= table.mean(0)
    products = np.einsum("ij,ik->jk", table[:, :-1], table)
    floors, is_used = 1e-9 * products.diagonal(), np.zeros(len(products), bool)
    for at in range(len(products)):
        if products[at, at] > floors[at]:
            row, is_used[at] = products[at] / products[at, at], True
            products -= products[:, at, None] * row
            products[at] = row
    return np.where(is_used, products[:, -1], 0)


def spread(cells: Array, count: int) -> Array:
    return cells[np.linspace(0, len(cells) - 1, min(count, len(cells)), dtype=np.intp)]


class Measurement:
    """A measurement of the block that gave `want`, a flat output that differs from the layer's at the cells `wrong`."""

    def __init__(self, layer: Layer, x: Array, want: Outcome, wrong: Array, expected: Expected) -> None:
        self._layer, self._x, self._want, self._wrong, self._expected = layer, x, want, wrong, expected
        self._units = Units(1, 0, 0) if want.is_float else Units.of(layer.arithmetic)
        self._is_sum = layer.arithmetic.kind is Kind.SUM
        self._roundings = ("nearest",) if want.is_float else ("nearest", "toward zero", "down")

    def _theirs(self, cells: Array, rounding: str) -> tuple[Array, Array]:
        """Return the least and the greatest exact result that each of the block's values can stand for."""
        arithmetic, values = self._layer.arithmetic, self._want.values[cells].astype(np.float64)
        if self._want.is_float:
            close = self._expected.close
            below = above = half_step(arithmetic, values) + close.absolute + close.relative * np.abs(values)
        elif rounding == "toward zero":
            below, above = np.where(values <= 0, 1.0, 0), np.where(values >= 0, 1.0, 0)
        else:
            below = np.full(len(values), 0.5 * (rounding == "nearest"))
            above = 1 - below
        floor, ceiling = arithmetic.result_bounds()
        lowest = np.where(values - below <= floor if self._want.is_float else values <= floor, -np.inf, values - below)
        highest = np.where(values >= ceiling, np.inf, values + above)
        return (lowest - self._units.out_zero) / self._units.ratio, (highest - self._units.out_zero) / self._units.ratio

    def _cells(self, cells: Array, rounding: str) -> _Observed:
        windows, (lowest, highest) = WindowArrays(self._layer, self._x, cells), self._theirs(cells, rounding)
        if not self._want.is_float:
            return _Observed(windows, windows.totals / windows.divisors, lowest, highest)
        right = Reducer().reals(windows)
        moved = Reducer().leeway(windows, self._expected.leeway)
        moved *= np.maximum(np.abs(np.where(np.isfinite(highest / right), highest / right, 1)), 1)
        return _Observed(windows, np.where(np.isfinite(right), right, np.nan), lowest - moved, highest + moved)

    def _pieces(self, rounding: str) -> Iterator[_Observed]:
        """Yield all the outputs in pieces. A small sample comes first, as most guesses already fail there."""
        count = max(min(32, MOST_TAPS // window_taps(self._layer) // 2), 1)
        some = np.concatenate([spread(self._wrong, count), spread(np.arange(len(self._want.values)), count)])
        return (self._cells(cells, rounding) for cells in itertools.chain([some], in_pieces(self._layer)))

    def _common(self, bounds_of: Callable[[_Observed], tuple[Array, Array]]) -> Iterator[_Range]:
        """Yield for each rounding the range of an unknown that every cell allows. A bound of NaN allows anything."""
        for rounding in self._roundings:
            lowest, highest = -math.inf, math.inf
            for cells in self._pieces(rounding):
                lows, highs = bounds_of(cells)
                lowest, highest = np.fmax.reduce(lows, initial=lowest), np.fmin.reduce(highs, initial=highest)
                if lowest > highest + 1e-12 * abs(highest):
                    break
            else:
                if math.isfinite(lowest) and math.isfinite(highest):
                    yield float(min(lowest, highest)), float(highest)

    def _scalings(self) -> Iterator[Slip]:
        """Yield the factors that fit the real values, or the stored ones if the block ignores the zero point."""
        zero = self._units.in_zero
        for moved in (0, zero) if zero and self._units.are_kept and self._is_sum else (0,):

            def bounds_of(cells: _Observed, moved: int = moved) -> tuple[Array, Array]:
                right = cells.right + moved * cells.windows.counts / cells.windows.divisors
                return _factors(right, cells.lowest + moved, cells.highest + moved)

            for lowest, highest in self._common(bounds_of):
                if lowest <= 1 <= highest or lowest <= 0 <= highest or not 2**-20 < abs(highest) < 2**20:
                    continue
                simplest = _simplest(Fraction(lowest * (1 - 1e-12)), Fraction(highest * (1 + 1e-12)))
                middle = Fraction((lowest + highest) / 2).limit_denominator(1 << (40 if self._want.is_float else 20))
                is_plain = 1 in (abs(simplest.numerator), simplest.denominator) and not 0.5 < abs(simplest) < 2
                if self._has_evidence(2 if is_plain else FEWEST):
                    fitting = (one for one in (simplest, middle) if one.denominator <= 1 << 40)
                    yield from (forms.factor(self._layer, one, bool(moved)) for one in fitting)

    def _has_evidence(self, fewest: int = FEWEST) -> bool:
        """Return whether enough cells are wrong to fit a number. Errors of one step fit easily, so it takes more."""
        if len(self._wrong) >= 4 * FEWEST or len(self._wrong) < fewest:
            return len(self._wrong) >= fewest
        if self._want.is_float or len(self._wrong) * window_taps(self._layer) > MOST_TAPS:
            return self._want.is_float
        cells = self._cells(self._wrong, "nearest")
        return bool((np.maximum(cells.lowest - cells.right, cells.right - cells.highest) * self._units.ratio > 1).any())

    def _starts(self) -> Iterator[Slip]:
        if self._is_sum:
            ranges = self._common(lambda one: one.errors(one.windows.divisors))
        else:  # every wrong cell holds it
            ends = self._theirs(self._wrong[:1], "nearest")
            ranges = iter([(float(ends[0][0]), float(ends[1][0]))])
        for lowest, highest in ranges:
            if not (math.isfinite(lowest) and math.isfinite(highest)) or (self._is_sum and lowest <= 0 <= highest):
                continue
            starts: list[float] = [*_integers((lowest, highest))]
            if self._want.is_float:
                held = float(self._want.values[self._wrong[0]])
                simplest = float(_simplest(Fraction(lowest), Fraction(highest)))
                starts = [simplest, (lowest + highest) / 2] if self._is_sum else [held]
            yield from (forms.start(self._layer, one) for one in starts)

    def _offsets(self) -> Iterator[Slip]:
        for bounds in self._common(lambda one: one.errors(self._units.ratio)):
            yield from (forms.offset(self._layer, one) for one in _integers(bounds) if one)

    def _divisors(self) -> Iterator[Slip]:
        """Yield the divisors that fit, with one for each number of cells that a window has on the input."""
        for rounding in self._roundings:
            found: dict[int, _Range] = {}
            own: dict[int, int] = {}
            fitting: dict[int, list[int]] = {}
            for windows, right, lowest, highest in self._pieces(rounding):
                lows, highs = _factors(right * windows.divisors, lowest, highest)
                for count in np.unique(windows.counts)[: _MOST_DIVISORS + 1].tolist():
                    chosen = windows.counts == count
                    low, high = found.get(count, (1e-9, 1))
                    low, high = np.fmax.reduce(lows[chosen], initial=low), np.fmin.reduce(highs[chosen], initial=high)
                    found[count], own[count] = (low, high), int(windows.divisors[chosen].max())
                    fitting[count] = _integers((1 / high, 1 / low)) if high > 0 else []
                if len(found) > _MOST_DIVISORS or not all(fitting.values()):
                    break
            else:
                changed = {n: one[0] for n, one in sorted(fitting.items()) if not min(one) <= own[n] <= max(one)}
                if changed and self._has_evidence(FEWEST * len(changed)):
                    yield forms.divisors(changed, own)

    def _neighbourhoods(self) -> Iterator[Array]:
        """Yield sets of cells among which to seek the reads. Small ones come first, as they need fewer outputs."""
        own, axes = own_taps(self._layer), [self._layer.axes[letter] for letter in "NCDHW"]
        space = ["NCDHW".index(letter) for letter in spatial(self._layer.windows.data_format)]
        far = {at: max(axes[at].span, axes[at].stride, 2) for at in space}
        for margins in [{}, dict.fromkeys(space, 1), *({at: far[at]} for at in space), dict.fromkeys(space, 2)]:
            sides = [range(-margins.get(at, 0), axis.span + margins.get(at, 0)) for at, axis in enumerate(axes)]
            if math.prod(map(len, sides)) <= _MOST_UNKNOWNS:
                yield np.array(list(itertools.product(*sides)))
        for at, step in ((0, -1), (1, -1), (1, 1)):
            if axes[at].size > 1 and 2 * len(own) <= _MOST_UNKNOWNS:
                yield np.unique([*own, *(own + step * np.eye(5, dtype=int)[at])], axis=0)

    def _inner_cells(self) -> Array:
        """Return a sample of the outputs whose own windows have no padding, half of them wrong."""
        random, size = np.random.RandomState(0), len(self._want.values)
        pools = (
            one if len(one) <= 1 << 13 else one[random.randint(len(one), size=1 << 13)]
            for one in (self._wrong, np.arange(size))
        )
        chosen = []
        for cells in pools:
            places = np.unravel_index(cells, self._layer.output_shape)
            is_inner = np.isfinite(self._want.values[cells].astype(np.float64))
            for letter, place in zip(self._layer.windows.output_format, places, strict=True):
                is_inner &= are_inner(self._layer.axes[letter], place)
            chosen.append(random.permutation(cells[is_inner])[:384])
        return np.unique(np.concatenate(chosen))

    def _of_an_extreme(
        self, taps: Array, terms: Array, is_there: Array, lowest: Array, highest: Array
    ) -> Iterator[_Fit]:
        """Yield the taps of a max or a min. A cell that is read never beats the result, and sometimes equals it."""
        if self._layer.arithmetic.op == "min":
            terms, lowest, highest = -terms, -highest, -lowest
        never_beats = ~(is_there & (terms > highest[:, None])).any(0)
        equals = is_there & never_beats & (terms >= lowest[:, None]) & np.isfinite(lowest)[:, None]
        is_settled = is_there[:, never_beats].all(1) & np.isfinite(lowest)
        if equals[is_settled].any(1).all():
            for is_read in (equals.any(0), equals[equals.sum(1) == 1].any(0)):
                yield from [_Fit(taps[is_read])] * bool(is_read.any())

    def _of_a_sum(self, taps: Array, terms: Array, lowest: Array, highest: Array) -> Iterator[_Fit]:
        """Yield the taps of a sum, by least squares. Each weight must be a small multiple of one over the divisor."""
        usable = np.isfinite(lowest + highest) & np.isfinite(terms).all(1)
        if usable.sum() < len(taps) + _FEWEST_WINDOWS // 2:
            return
        terms, results, slack = terms[usable], (lowest + highest)[usable] / 2, (highest - lowest)[usable]
        weights = _least_squares(terms, results)
        if not weights.max() > 0:
            return
        counts = np.rint(weights / weights[weights > weights.max() / 5].min()).astype(np.int64)
        if counts.min() < 0 or counts.sum() > 2 * window_taps(self._layer):
            return
        totals = (terms * counts).sum(1)
        (share,) = _least_squares(totals[:, None], results)
        offset = (results - share * totals).mean()
        rough = self._expected.leeway.rough(self._layer, self._expected.close).absolute
        if share > 0 and (np.abs(share * totals + offset - results) <= slack + slack.mean() + rough).all():
            offset *= abs(offset) > slack.mean() + rough
            yield _Fit(np.repeat(taps, counts, axis=0), float(1 / share), float(offset * self._units.ratio))

    def _fits_among(self, taps: Array, cells: Array) -> Iterator[_Fit]:
        cells = spread(cells, most_windows(self._layer, len(taps)))
        lowest, highest = self._theirs(cells, "nearest")
        everywhere = tuple(itertools.product("DHW", (0, 1)))
        for outside in ("skipped", "next image") if self._is_sum else ("skipped",):
            checkpoint()
            windows = MisreadWindows(self._layer, self._x, cells, Reads(taps, taps, everywhere, outside))
            terms = real_terms(windows) if self._want.is_float else windows.terms.astype(np.float64)
            terms = np.where(windows.is_known, terms[:, 0, 0], 0)
            if not self._is_sum:
                moved = self._expected.leeway.reach(np.where(np.isfinite(highest), highest, 0))
                yield from self._of_an_extreme(taps, terms, windows.is_known, lowest - moved, highest + moved)
                continue
            for rows in (windows.are_known & ~windows.strays, windows.are_known)[outside != "skipped" :]:
                yield from self._of_a_sum(taps, terms[rows], lowest[rows], highest[rows])

    @cached_property
    def _fits(self) -> list[_Fit]:
        if not (forms.can_misread(self._layer) and len(self._wrong) >= FEWEST):
            return []
        cells = self._inner_cells()
        neighbourhoods = self._neighbourhoods() if len(cells) >= _FEWEST_WINDOWS else ()
        found: dict[bytes, _Fit] = {}
        for fit in (fit for taps in neighbourhoods for fit in self._fits_among(taps, cells)):
            found.setdefault(fit.taps.tobytes(), fit)
        return list(found.values())

    def slips(self) -> Iterator[Slip]:
        if not can_reduce(self._layer):
            return
        yield from self._scalings()
        if self._has_evidence(FEWEST if self._is_sum else 2):
            yield from self._starts()
        if self._has_evidence() and self._layer.arithmetic.out_quant:
            yield from self._offsets()
        if self._layer.arithmetic.divides:
            yield from self._divisors()
        for fit in self._fits:
            yield from forms.misreadings(self._layer, fit.taps, round(fit.divisor))

    def sentences(self) -> list[str]:
        """Return how a sum's inner windows differ from the layer's, for an output that no slip gives."""
        if not (self._is_sum and self._fits):
            return []
        fit, divisor = self._fits[0], full_divisor(self._layer)
        found = [described(self._layer, fit.taps)[0]]
        found += [f"the divisor is about {fit.divisor:.3g}, not {divisor}"] * (abs(fit.divisor / divisor - 1) > 0.02)
        found += [f"about {fit.offset:.3g} is added to the result"] * bool(fit.offset)
        told = "; ".join(filter(None, found))
        return [f"Measured on a sample of the windows that have no padding: {told}."] * bool(told)

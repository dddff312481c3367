"""The slips that misplace right values, and a measurement of where a block's values went."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.layer import Layer
from ..._types import RANGES, Array
from ..outcome import Outcome, Tolerance
from .measure import FEWEST, spread
from .pattern import listed
from .placing import UNKNOWN, UNWRITTEN, Placing
from .port import Port, Slip
from .windows import AXIS_WORDS, extreme_of

_LONGEST_DELAY = 2048
_LONGEST_AXIS = 1024
_PROBES = 16


def _inner_size(layer: Layer, letter: str) -> int:
    """Return how many cells of the output one step along this axis passes."""
    return math.prod(layer.output_shape[layer.windows.output_format.index(letter) + 1 :])


def _reordered(detail: str, sources: Array, inner: int) -> Slip:
    return Slip("output order", detail, Port(placing=Placing(sources, inner)))


def _unwritten(detail: str, sources: Array, inner: int, fill: Any) -> Slip:
    return Slip("unwritten", detail, Port(placing=Placing(sources, inner, fill)))


def delays(layer: Layer, cells: int) -> Iterator[Slip]:
    """Yield the outputs late by so many cells, or early if negative: as one stream, or in each image or channel."""
    letters, sizes = layer.windows.output_format, {math.prod(layer.output_shape): ""}
    for letter in "NC":
        if letter in letters[:2]:
            sizes.setdefault(_inner_size(layer, letter), f" in each {AXIS_WORDS[letter]}")
    channels = layer.axes["C"].outputs if letters.endswith("C") else 0
    count, unit = (abs(cells) // channels, "pixel") if channels > 1 and not cells % channels else (abs(cells), "cell")
    for size, where in sizes.items():
        if 2 * abs(cells) <= size:
            sources = np.arange(size) - cells
            sources[(sources < 0) | (sources >= size)] = UNKNOWN
            late = f"{count} {unit}{'s' * (count > 1)} {'late' if cells > 0 else 'early'}"
            yield _reordered(f"the output is {late}{where}", sources, 1)


def _running_extremes(layer: Layer) -> Iterator[Slip]:
    """Yield the ways not to reset a max or a min between windows: for each channel or for all, and for how long."""
    op, letters = layer.arithmetic.op, layer.windows.output_format
    sizes = [math.prod(layer.output_shape[at:]) for at in range(len(letters))]
    inners = [layer.output_shape[-1], 1] if letters.endswith("C") else [1]
    for inner, size in itertools.product(inners, dict.fromkeys(sizes)) if op in ("max", "min") else ():
        if size > inner:
            detail = f"the {op} starts from the result of the window before, and is reset only every {size // inner}"
            placing = Placing(np.arange(size // inner), inner, carries=extreme_of(layer.arithmetic))
            yield Slip("initial value", f"{detail} windows", Port(placing=placing))


def first_images(layer: Layer, batch: int, fill: Any) -> Slip:
    """Return a block that computes only the first image of each batch. With no `fill`, the others repeat it."""
    images = np.arange(layer.axes["N"].outputs)
    sources = images - images % batch if fill is None else np.where(images % batch, UNWRITTEN, images)
    which = "the first image" + f" of every {batch}" * (batch < len(images))
    rest = "repeat it" if fill is None else f"hold {fill}"
    return _unwritten(f"only {which} is computed, and the others {rest}", sources, _inner_size(layer, "N"), fill or 0)


def first_channels(layer: Layer, count: int, fill: Any) -> Slip:
    channels = np.arange(layer.axes["C"].outputs)
    groups = [size for size in (8, 4, 16, 32, 64, 2) if len(channels) // size * size == count]
    which = f"whole groups of {groups[0]} channels" if groups else f"the first {count} of {len(channels)} channels"
    rest = f"channel {count} holds" if count + 1 == len(channels) else f"channels {count} to {channels[-1]} hold"
    sources = np.where(channels < count, channels, UNWRITTEN)
    return _unwritten(f"it computes only {which}, and {rest} {fill}", sources, _inner_size(layer, "C"), fill)


class OrderMeasurement:
    """A measurement of where the right values went.

    `right` and `want` are flat, and differ at `wrong`. `close` tells whether one value may be another.
    """

    def __init__(self, layer: Layer, right: Outcome, want: Outcome, wrong: Array, close: Tolerance) -> None:
        self._layer, self._right, self._want, self._wrong, self._close = layer, right, want, wrong, close

    def _scores(self, sources: Array, cells: Array) -> Array:
        """Return, for each row of `sources`, how many of `cells` hold the right values from there."""
        checkpoint()
        ours = self._right._replace(values=self._right.values[sources])
        theirs = self._want._replace(values=np.broadcast_to(self._want.values[cells], sources.shape))
        return np.asarray((~self._close.differs(ours, theirs)).sum(1))

    def _delays(self) -> Iterator[Slip]:
        size, cells = len(self._want.values), spread(self._wrong, _PROBES)
        lags = (np.arange(1, min(size // 2, _LONGEST_DELAY) + 1)[:, None] * [1, -1]).ravel()
        scores = self._scores((cells - lags[:, None]) % size, cells)
        for at in np.argsort(-scores, kind="stable")[:4]:
            if 2 * scores[at] >= len(cells):
                yield from delays(self._layer, int(lags[at]))

    def _permutation(self, letter: str) -> Iterator[Slip]:
        size, inner = self._layer.axes[letter].outputs, _inner_size(self._layer, letter)
        places, word = np.arange(size), AXIS_WORDS[letter]
        yield _reordered(f"the {word}s are in reverse order", places[::-1], inner)
        lines = np.unique(self._wrong - self._wrong // inner % size * inner)
        if size > _LONGEST_AXIS or len(lines) < FEWEST:
            return
        cells, sources = places[:, None] * inner + spread(lines, _PROBES), []
        for place in places:
            scores = self._scores(cells, cells[place])
            if scores.max() < cells.shape[1]:
                return
            sources.append(place if scores[place] == scores.max() else scores.argmax())
        if len(set(sources)) == size:
            yield _reordered(f"the {word}s come in the order {listed(np.array(sources))}", np.array(sources), inner)

    def _misplaced(self) -> Iterator[Slip]:
        if len(self._wrong) < FEWEST - 1:
            return
        yield from self._delays()
        letters = self._layer.windows.output_format
        for letter in letters if len(self._wrong) >= FEWEST else ():
            yield from self._permutation(letter) if self._layer.axes[letter].outputs > 1 else ()
        if "HW" in letters:
            rows, columns = (self._layer.axes[letter].outputs for letter in "HW")
            sources = np.arange(rows * columns).reshape(rows, columns).T.ravel()
            yield _reordered("the output is written column by column", sources, _inner_size(self._layer, "W"))

    def _never_written(self) -> Iterator[Slip]:
        """Yield the images or channels that may never have been written, and so hold one value or repeat an image."""
        layer, fill = self._layer, self._want.values[self._wrong[0]].item()
        lowest, highest = RANGES[layer.arithmetic.out_type]
        if len(self._wrong) < 2 or not (self._want.is_float or lowest <= fill <= highest):
            return
        is_blank = fill == 0 or fill != fill
        for letter in (letter for letter in "NC" if letter in layer.windows.output_format):
            size, inner = layer.axes[letter].outputs, _inner_size(layer, letter)
            hit = np.unique(self._wrong // inner % size)
            if not (is_blank or len(self._wrong) >= FEWEST):
                continue
            if letter == "N" and hit[0]:
                batches = [one for one in range(2, min(size, 65)) if not size % one and (hit % one).all()]
                for batch, held in itertools.product([size, *batches[::-1]], (fill, None)):
                    yield first_images(layer, batch, held)
            elif letter == "C" and (hit[0] or (is_blank and size < 8 and len(self._wrong) >= 4 * FEWEST)):
                for count in dict.fromkeys([int(hit[0]) // 8 * 8 or int(hit[0]), int(hit[0])]):
                    yield first_channels(layer, count, fill)
            if len(hit) < size and len(self._wrong) >= FEWEST * len(hit):
                sources = np.where(np.isin(np.arange(size), hit), UNWRITTEN, np.arange(size))
                detail = f"some {AXIS_WORDS[letter]}s are never computed, and hold {fill}: {listed(hit)}"
                yield _unwritten(detail, sources, inner, fill)

    def slips(self) -> Iterator[Slip]:
        yield from self._never_written()
        yield from self._misplaced()
        yield from _running_extremes(self._layer) if len(self._wrong) >= FEWEST else ()

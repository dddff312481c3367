"""Measure where a block's values went: how late they are, in what order, and which never came."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.layer import Layer
from ..._types import RANGES, Array
from ..outcome import Outcome, Tolerance
from .measure import FEWEST, spread
from .pattern import listed
from .placing import UNWRITTEN, Placing, delays, first_channels, first_images, inner_size
from .windows import AXIS_WORDS

_LONGEST_DELAY = 2048
_LONGEST_AXIS = 1024
_PROBES = 16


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

    def _delays(self) -> Iterator[tuple[Placing, str]]:
        size, cells = len(self._want.values), spread(self._wrong, _PROBES)
        lags = (np.arange(1, min(size // 2, _LONGEST_DELAY) + 1)[:, None] * [1, -1]).ravel()
        scores = self._scores((cells - lags[:, None]) % size, cells)
        for at in np.argsort(-scores, kind="stable")[:4]:
            if 2 * scores[at] >= len(cells):
                yield from delays(self._layer, int(lags[at]))

    def _permutation(self, letter: str) -> Iterator[tuple[Placing, str]]:
        size, inner = self._layer.axes[letter].outputs, inner_size(self._layer, letter)
        places, word = np.arange(size), AXIS_WORDS[letter]
        yield Placing(places[::-1], inner), f"the {word}s are in reverse order"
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
            yield Placing(np.array(sources), inner), f"the {word}s come in the order {listed(np.array(sources))}"

    def misplaced(self) -> Iterator[tuple[Placing, str]]:
        if len(self._wrong) < FEWEST - 1:
            return
        yield from self._delays()
        letters = self._layer.windows.output_format
        for letter in letters if len(self._wrong) >= FEWEST else ():
            yield from self._permutation(letter) if self._layer.axes[letter].outputs > 1 else ()
        if "HW" in letters:
            rows, columns = (self._layer.axes[letter].outputs for letter in "HW")
            sources = np.arange(rows * columns).reshape(rows, columns).T.ravel()
            yield Placing(sources, inner_size(self._layer, "W")), "the output is written column by column"

    def unwritten(self) -> Iterator[tuple[Placing, str]]:
        """Yield the images or channels that may never have been written, and so hold one value or repeat an image."""
        layer, fill = self._layer, self._want.values[self._wrong[0]].item()
        lowest, highest = RANGES[layer.arithmetic.out_type]
        if len(self._wrong) < 2 or not (self._want.is_float or lowest <= fill <= highest):
            return
        is_blank = fill == 0 or fill != fill
        for letter in (letter for letter in "NC" if letter in layer.windows.output_format):
            size, inner = layer.axes[letter].outputs, inner_size(layer, letter)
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
                yield Placing(sources, inner, fill), detail

"""Right values that go to the wrong places of the output, are never written, or carry over to the next window."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._layer.layer import Layer
from ..._types import Array
from .windows import AXIS_WORDS, extreme_of

UNKNOWN, UNWRITTEN = -1, -2


@dataclass(frozen=True, eq=False)
class Placing:
    """A disturbance of the output. That is seen as an array of three axes, and only the middle one is disturbed."""

    sources: Array
    """Each place on the middle axis gets the value of the place named here, or is `UNKNOWN` or `UNWRITTEN`."""
    inner: int
    """The size of the last axis."""
    fill: Any = 0
    """The value that an unwritten cell holds."""
    carries: np.ufunc | None = None
    """The function, if any, that joins each value to the one before it along the middle axis."""

    def _by_place(self, flat: Array) -> Array:
        return flat.reshape(-1, len(self.sources), self.inner)

    def __call__(self, flat: Array) -> Array:
        placed = self._by_place(flat)[:, np.maximum(self.sources, 0)]
        placed[:, self.sources == UNWRITTEN] = self.fill
        return np.asarray(self.carries.accumulate(placed, 1) if self.carries else placed).ravel()

    def are_known(self, cells: Array) -> Array:
        return np.asarray(self.sources[cells // self.inner % len(self.sources)] != UNKNOWN)


def inner_size(layer: Layer, letter: str) -> int:
    """Return how many cells of the output one step along this axis passes."""
    return math.prod(layer.output_shape[layer.windows.output_format.index(letter) + 1 :])


def delays(layer: Layer, cells: int) -> Iterator[tuple[Placing, str]]:
    """Yield the outputs late by so many cells, or early if negative: as one stream, or in each image or channel."""
    letters, sizes = layer.windows.output_format, {math.prod(layer.output_shape): ""}
    for letter in "NC":
        if letter in letters[:2]:
            sizes.setdefault(inner_size(layer, letter), f" in each {AXIS_WORDS[letter]}")
    channels = layer.axes["C"].outputs if letters.endswith("C") else 0
    count, unit = (abs(cells) // channels, "pixel") if channels > 1 and not cells % channels else (abs(cells), "cell")
    for size, where in sizes.items():
        if 2 * abs(cells) <= size:
            sources = np.arange(size) - cells
            sources[(sources < 0) | (sources >= size)] = UNKNOWN
            late = f"{count} {unit}{'s' * (count > 1)} {'late' if cells > 0 else 'early'}"
            yield Placing(sources, 1), f"the output is {late}{where}"


def running_extremes(layer: Layer) -> Iterator[tuple[Placing, str]]:
    """Yield the ways not to reset a max or a min between windows: for each channel or for all, and for how long."""
    op, letters = layer.arithmetic.op, layer.windows.output_format
    sizes = [math.prod(layer.output_shape[at:]) for at in range(len(letters))]
    inners = [layer.output_shape[-1], 1] if letters.endswith("C") else [1]
    for inner, size in itertools.product(inners, dict.fromkeys(sizes)) if op in ("max", "min") else ():
        if size > inner:
            detail = f"the {op} starts from the result of the window before, and is reset only every {size // inner}"
            yield Placing(np.arange(size // inner), inner, carries=extreme_of(layer.arithmetic)), f"{detail} windows"


def first_images(layer: Layer, batch: int, fill: Any) -> tuple[Placing, str]:
    """Return a block that computes only the first image of each batch. With no `fill`, the others repeat it."""
    images = np.arange(layer.axes["N"].outputs)
    sources = images - images % batch if fill is None else np.where(images % batch, UNWRITTEN, images)
    which = "the first image" + f" of every {batch}" * (batch < len(images))
    rest = "repeat it" if fill is None else f"hold {fill}"
    return Placing(sources, inner_size(layer, "N"), fill or 0), f"only {which} is computed, and the others {rest}"


def first_channels(layer: Layer, count: int, fill: Any) -> tuple[Placing, str]:
    channels = np.arange(layer.axes["C"].outputs)
    groups = [size for size in (8, 4, 16, 32, 64, 2) if len(channels) // size * size == count]
    which = f"whole groups of {groups[0]} channels" if groups else f"the first {count} of {len(channels)} channels"
    rest = f"channel {count} holds" if count + 1 == len(channels) else f"channels {count} to {channels[-1]} hold"
    placing = Placing(np.where(channels < count, channels, UNWRITTEN), inner_size(layer, "C"), fill)
    return placing, f"it computes only {which}, and {rest} {fill}"

"""Right values that reach the wrong places of the output, or none, or that linger."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._layer.layer import Layer
from ..._types import Array

UNKNOWN, UNWRITTEN = -1, -2


@dataclass(frozen=True, eq=False)
class Placing:
    """The output is seen as an array of three axes, and only the middle one is disturbed."""

    sources: Array
    """For each place on that axis, the one whose value it gets; or `UNKNOWN`, or `UNWRITTEN`."""
    inner: int
    """The size of the last axis."""
    fill: Any = 0
    """What an unwritten cell holds."""
    carries: np.ufunc | None = None
    """What joins each value to the one before, along that axis."""

    def _by_place(self, flat: Array) -> Array:
        return flat.reshape(-1, len(self.sources), self.inner)

    def __call__(self, flat: Array) -> Array:
        placed = self._by_place(flat)[:, np.maximum(self.sources, 0)]
        placed[:, self.sources == UNWRITTEN] = self.fill
        return np.asarray(self.carries.accumulate(placed, 1) if self.carries else placed).ravel()

    def are_known(self, cells: Array) -> Array:
        return np.asarray(self.sources[cells // self.inner % len(self.sources)] != UNKNOWN)


def inner_size(layer: Layer, letter: str) -> int:
    """The cells of the output that one step along this axis passes."""
    return int(np.prod(layer.output_shape[layer.windows.output_format.index(letter) + 1 :]))


def delays(layer: Layer, cells: int) -> Iterator[tuple[Placing, str]]:
    """The stream of outputs is late by so many cells, or early if they are negative. It may start anew in each part."""
    letters, sizes = layer.windows.output_format, {int(np.prod(layer.output_shape)): ""}
    for letter, word in (("N", "image"), ("C", "channel")):
        if letter in letters[:2]:
            sizes.setdefault(inner_size(layer, letter), f" in each {word}")
    channels = layer.axes["C"].outputs if letters.endswith("C") else 0
    count, unit = (abs(cells) // channels, "pixel") if channels > 1 and not cells % channels else (abs(cells), "cell")
    for size, where in sizes.items():
        if 2 * abs(cells) <= size:
            sources = np.arange(size) - cells
            sources[(sources < 0) | (sources >= size)] = UNKNOWN
            late = f"{count} {unit}{'s' * (count > 1)} {'late' if cells > 0 else 'early'}"
            yield Placing(sources, 1), f"the output is {late}{where}"


def running_extremes(layer: Layer) -> Iterator[tuple[Placing, str]]:
    """A max or a min is not reset between windows. There may be one for each channel, and a reset now and then."""
    op, letters = layer.arithmetic.op, layer.windows.output_format
    sizes = [int(np.prod(layer.output_shape[at:])) for at in range(len(letters))]
    inners = [layer.output_shape[-1], 1] if letters.endswith("C") else [1]
    join = getattr(np, f"{op}imum" if layer.arithmetic.nan == "propagates" else f"f{op}", None)
    for inner, size in itertools.product(inners, dict.fromkeys(sizes)) if op in ("max", "min") else ():
        if size > inner:
            detail = f"the {op} starts from the result of the window before, and is reset only every {size // inner}"
            yield Placing(np.arange(size // inner), inner, carries=join), f"{detail} windows"


def first_images(layer: Layer, batch: int, fill: Any) -> tuple[Placing, str]:
    """Only the first image of each batch is computed. With no `fill`, the others repeat it."""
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

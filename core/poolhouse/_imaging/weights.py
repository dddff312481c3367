"""A file of weights, laid over the cells of an image."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.cf import equal_to
from .._errors import PoolError, renaming
from .._types import Array
from .axes import are_named
from .image import Image, Slices
from .meaning import Meaning
from .opening import open_image
from .reducing import calibrated
from .request import Reading


@dataclasses.dataclass(frozen=True)
class _LinedUp:
    """Weights with the axes of their image, of which those that they lack have one cell. A missing weight is 0."""

    weights: Image
    places: Sequence[int]
    """The image's axis that each of the weights' own lies along."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, slices: Slices) -> Array:
        with renaming(input="weights"):
            cells: Array = np.ma.filled(self.weights.read(tuple(slices[at] for at in self.places)), 0)
        if (nodata := self.weights.meaning.nodata) is not None:
            cells = np.where(equal_to(cells, nodata), cells.dtype.type(0), cells)
        absent = [at for at in range(len(self.shape)) if at not in self.places]
        return np.expand_dims(cells.transpose(np.argsort(self.places)), absent)


def _places(weights: Image, image: Image) -> list[int]:
    """Match axes by name if both files name them, and else from the last, where a pixel's samples may be left out."""
    own, theirs = (one.meaning.letters.replace("S", "C") for one in (weights, image))
    if are_named(weights.meaning.axes) and len(set(own)) == len(own) and all(theirs.count(one) == 1 for one in own):
        return [theirs.index(letter) for letter in own]
    end = len(theirs) - (theirs.endswith("C") and len(own) < len(theirs))
    return list(range(end - len(own), end))


def _lie_apart(weights: Image, image: Image) -> bool:
    """Return whether two rasters differ, at a corner, by more than a hundredth of a cell."""
    own, theirs = (one.meaning.placement and one.meaning.placement.transform for one in (weights, image))
    if not (own and theirs):
        return False
    drift = np.abs(np.subtract(own, theirs)).reshape(2, 3) @ [1, *[max(image.shape)] * 2]
    return bool(drift.max() > np.abs(np.take(theirs, [1, 2, 4, 5])).max() / 100)


def weights_for(image: Image, path: Path | None, reading: Reading) -> Image | None:
    """Open the file of `--weights`, as an image with as many axes as `image` has."""
    if path is None:
        return None
    with renaming(input="weights", series="weights"):
        weights = open_image(path, Reading(max_image_bytes=reading.max_image_bytes))
        weights = calibrated(weights) if weights.meaning.is_calibrated else weights
    places = _places(weights, image)
    sizes, chunks = dict(zip(places, weights.shape, strict=True)), dict(zip(places, weights.chunks, strict=False))
    if any(at < 0 or size not in (1, image.shape[at]) for at, size in sizes.items()):
        shapes = f"{path} has the shape {list(weights.shape)}, and {image.path} has {list(image.shape)}"
        raise PoolError("weights", f"weights must have the size of IN, or one cell, along each axis: {shapes}.")
    if _lie_apart(weights, image):
        raise PoolError("weights", f"weights must lie on the grid of IN, but {path} has another geotransform.")
    shape = tuple(sizes.get(at, 1) for at in range(len(image.shape)))
    cells = _LinedUp(weights, places, shape, weights.dtype)
    return Image(path, cells, Meaning(image.meaning.axes), [chunks.get(at, 1) for at in range(len(shape))])

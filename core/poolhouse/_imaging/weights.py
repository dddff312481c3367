"""A file of weights, laid over the cells of an image."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.cf import missing_as_zero
from .._errors import PoolError, renaming
from .._types import Array
from .axes import are_named
from .image import Image, Slices, naming
from .meaning import Meaning
from .opening import open_image
from .optional import optional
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
            stored = self.weights.read(tuple(slices[at] for at in self.places))
        cells = missing_as_zero(stored, self.weights.meaning.nodata)
        absent = [at for at in range(len(self.shape)) if at not in self.places]
        return np.expand_dims(cells.transpose(np.argsort(self.places)), absent)


def _places(weights: Image, image: Image) -> list[int]:
    """Match axes by name if both files name them, and else from the last, where a pixel's samples may be left out."""
    names, known = ([axis.name for axis in one.meaning.axes] for one in (weights, image))
    if all(names) and len(set(names)) == len(names) and all(known.count(name) == 1 for name in names):
        return [known.index(name) for name in names]
    own, theirs = (one.meaning.letters.replace("S", "C") for one in (weights, image))
    if are_named(weights.meaning.axes) and len(set(own)) == len(own) and all(theirs.count(one) == 1 for one in own):
        return [theirs.index(letter) for letter in own]
    if all(names) and all(known):
        has = f"{weights.path} has {', '.join(names)}, and {image.path} has {', '.join(known)}"
        raise PoolError("weights", f"weights must lie along the axes of IN, by the same names: {has}.")
    end = len(theirs) - (theirs.endswith("C") and len(own) < len(theirs))
    return list(range(end - len(own), end))


def _lie_apart(weights: Image, image: Image) -> bool:
    """Return whether two rasters differ, at a corner, by more than a hundredth of a cell."""
    own, theirs = (one.meaning.placement and one.meaning.placement.transform for one in (weights, image))
    if not (own and theirs):
        return False
    drift = np.abs(np.subtract(own, theirs)).reshape(2, 3) @ [1, *[max(image.shape)] * 2]
    return bool(drift.max() > np.abs(np.take(theirs, [1, 2, 4, 5])).max() / 100)


def _positions(image: Image, at: int) -> Array | None:
    """Return where the cells of one axis lie, by xarray's coordinates or by a geotransform."""
    axis, transform = image.meaning.axes[at], image.meaning.placement and image.meaning.placement.transform
    if axis.name in image.coordinates:
        with naming(image.path):
            return np.asarray(image.coordinates[axis.name][:])
    if not transform or axis.letter not in "YX" or transform[2] or transform[4]:
        return None
    start, step = transform[3::2] if axis.letter == "Y" else transform[:2]
    return start + step * (np.arange(image.shape[at]) + 0.5)


def _differ(own: Array | None, theirs: Array | None) -> bool:
    if own is None or theirs is None or len(own) < 2:
        return False
    if own.dtype.kind not in "iuf" or theirs.dtype.kind not in "iuf":
        return not np.array_equal(own, theirs)
    return not np.allclose(own, theirs, 0, np.abs(np.diff(theirs.astype(float))).min() / 100)


def _check_grid(weights: Image, image: Image, places: Sequence[int]) -> None:
    own, theirs = (one.meaning.placement and one.meaning.placement.crs for one in (weights, image))
    others = ["another geotransform"] * _lie_apart(weights, image)
    if own and theirs and own != theirs and not optional("rasters").is_one_crs(own, theirs):
        others.append("another coordinate reference system")
    for along, at in enumerate(places):
        if _differ(_positions(weights, along), _positions(image, at)):
            others.append(f"other coordinates along {image.meaning.axes[at].label}, or has them in another order")
    if others:
        raise PoolError("weights", f"weights must lie on the grid of IN, but {weights.path} has {others[0]}.")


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
    _check_grid(weights, image, places)
    shape = tuple(sizes.get(at, 1) for at in range(len(image.shape)))
    cells = _LinedUp(weights, places, shape, weights.dtype)
    return Image(path, cells, Meaning(image.meaning.axes), [chunks.get(at, 1) for at in range(len(shape))])

"""The part of an image's meaning that changes a value: which cells are valid, their calibration, and alpha."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import cf
from .._downsampling.operation import Downsampling
from .._downsampling.params import checked_downsample
from .._downsampling.placement import Stride
from .._errors import PoolError
from .._layer.missing import stored_nodata
from .._types import Array, Tensors, type_name
from .alpha import Alpha
from .image import Converted, Image, Slices
from .meaning import Meaning


def check_early(keywords: dict[str, Any]) -> None:
    """Refuse bad keywords of `downsample` before a large image is decoded. Sizes need the image's axes."""
    checked_downsample(keywords | {name: 1 for name in ("factors", "output_shape") if keywords.get(name) is not None})


def with_nodata(image: Image, keywords: dict[str, Any], given: Any) -> Image:
    """Let `--nodata`, whose checked value is `given`, take the place of what the file says."""
    if "nodata" not in keywords:
        return image
    return image.meaning_with(nodata=None if given is None else stored_nodata(given, type_name(image.dtype), "input"))


def explaining_nodata(image: Image, keywords: dict[str, Any]) -> AbstractContextManager[None]:
    whence = f"It is what {image.path} marks its missing cells with; --nodata none turns it off."
    return cf.explaining_nodata("nodata" not in keywords and image.meaning.nodata is not None, whence)


def _measured(meaning: Meaning, dtype: np.dtype[Any], cells: Array, slices: Slices) -> Array:
    scales, offsets = np.transpose([band.calibration for band in meaning.bands])
    if meaning.bands[1:] and meaning.band_axis is not None:
        along = tuple(part if at == meaning.band_axis else None for at, part in enumerate(slices))
        scales, offsets = scales[along], offsets[along]
    return cf.measured(cells, scales, offsets, meaning.nodata, dtype)


def calibrated(image: Image) -> Image:
    """Return the image with the values that its cells measure, as floats. Its missing cells are NaN."""
    meaning = image.meaning
    if meaning.curve:
        detail = f"{image.path} has a calibration curve, which only an ImageJ TIFF of the same cells' type can keep"
        raise PoolError("OUT", f"{detail}, and not for a sum; --ignore calibration uses the stored values.")
    dtype = np.result_type(*(calibration.dtype(image.dtype) for calibration in meaning.calibrations))
    nodata = math.nan if meaning.has_mask or meaning.nodata is not None else None
    note = f"its calibration is applied, so its values are {dtype}; --ignore calibration uses the stored values."
    return replace(
        image,
        cells=Converted(image.cells, dtype, functools.partial(_measured, meaning, dtype)),
        meaning=replace(meaning.without_calibration(is_applied=True).rescaled(), nodata=nodata, has_mask=False),
        notes=[*image.notes, note],
    )


def calibration_survives(meaning: Meaning, op: str, strides: Sequence[Stride]) -> bool:
    """Return whether the calibration still holds for the `op` of stored values."""
    mixes_bands = meaning.band_axis is not None and strides[meaning.band_axis] != Stride()
    if (meaning.curve and op in ("sum", "lp")) or (mixes_bands and len(meaning.calibrations) > 1):
        return False
    return all(calibration.survives(op) for calibration in meaning.calibrations)


def notes_on_op(meaning: Meaning, op: str) -> Iterator[str]:
    if op in ("mode", "median") and meaning.roles[1:] and meaning.roles[0] != "gray":
        yield f"the {op} is taken of each sample by itself, so it may give a new colour."
    if meaning.holds_labels and op in ("avg", "sum", "lp"):
        yield f"its values are labels or a palette's indices, which the {op} mixes; mode suits them."
    elif meaning.palette is not None:
        yield f"its values are a palette's indices, and the {op} is taken of those."
    if meaning.curve and op == "avg":
        yield "its stored values are averaged, and its calibration curve is kept, as in ImageJ."


@dataclasses.dataclass(frozen=True)
class DownsampledImage:
    """An image, and the operation that downsamples it."""

    image: Image
    """The image has its calibration applied, if the output cannot carry that."""
    keywords: dict[str, Any]
    """All the keywords of `downsample`, with a factor or a size for each axis."""
    work: Downsampling
    alpha: Alpha | None
    weights: Image | None
    """The user's weights, with the image's axes. Along each they have its size or one cell."""

    @property
    def strides(self) -> list[Stride]:
        """A projection's one cell is as deep as the stack was. Rows and columns keep their proportions."""
        sides = zip(self.image.meaning.letters, self.work.factors, self.image.shape, strict=True)
        steps = [factor if letter in "YX" else min(factor, size or 1) for letter, factor, size in sides]
        return [Stride(int(step) if step.denominator == 1 else float(step)) for step in steps]

    @property
    def result(self) -> Meaning:
        """What the downsampled cells mean."""
        numbers = self.work.arithmetic
        meaning = self.image.meaning.after(numbers.op, numbers.out_type == numbers.in_type)
        nodata = numbers.fill if numbers.nodata is not None or math.isnan(numbers.fill) else None
        return replace(meaning.resampled(self.strides, self.work.output_shape), nodata=nodata)

    def least_piece(self, sizes: Sequence[int]) -> list[int]:
        """Return these sizes of a piece of the image, with all the samples of a pixel if its alpha weighs them."""
        return [self.image.shape[at] if self.alpha and at == self.alpha.axis else n for at, n in enumerate(sizes)]

    @property
    def bytes_per_cell(self) -> int:
        """The memory that a cell takes while it is reduced, with its weights."""
        return self.image.dtype.itemsize * (2 if self.alpha else 1) + (8 if self.weights else 0)

    def inputs(self, cells: Array, region: Slices) -> Tensors:
        """Return what the operation takes for these cells, which lie in this region of the image."""
        weights = [self.alpha.weights(cells)] if self.alpha and self.alpha.is_weight else []
        if self.weights:
            sides = zip(region, self.weights.shape, strict=True)
            weights.append(self.weights.read(tuple(part if size > 1 else slice(0, 1) for part, size in sides)))
        inputs = {"input": self.alpha.masked(cells) if self.alpha else cells}
        return inputs | {"weights": product(*weights)} if weights else inputs


def product(first: Any, second: Any = None) -> Any:
    """Multiply weights, which may be lazy, in a type that does not overflow."""
    return first if second is None else first * second.astype(np.float64)


def _resolved(image: Image, keywords: dict[str, Any], weighs: bool, weights: Image | None) -> DownsampledImage:
    meaning = image.meaning
    params = checked_downsample(keywords | {"nodata": meaning.nodata})
    work = Downsampling.of(params, image.shape, image.dtype, meaning.has_mask, weights is not None)
    axis, alpha = meaning.sample_axis, None
    has_alpha = "alpha" in meaning.roles and axis is not None and len(meaning.roles) == image.shape[axis] > 1
    if weighs and has_alpha and axis is not None and work.factors[axis] == 1 and max(work.factors) > 1:
        alpha = Alpha(axis, meaning.roles.index("alpha"), params.op == "avg", work.arithmetic.nodata, meaning.has_mask)
        work = Downsampling.of(params, image.shape, image.dtype, True, alpha.is_weight or weights is not None)
    unused = "output_shape" if params.output_shape is None else "factors"
    return DownsampledImage(image, params.model_dump(exclude={unused}), work, alpha, weights)


def reduction(
    image: Image,
    keywords: dict[str, Any],
    weighs: bool,
    holds: Callable[[DownsampledImage], bool],
    weights: Image | None = None,
) -> DownsampledImage:
    """Decide how to downsample an image. `holds` says whether the output of a reduction can carry a calibration.

    `weighs` says whether an alpha channel weighs the colours.
    """
    params = checked_downsample(keywords)
    image, op, notes = with_nodata(image, keywords, params.nodata), params.op, [*notes_on_op(image.meaning, params.op)]
    if image.meaning.holds_labels and keywords.get("op") is None:
        op, notes = "mode", ["its values are labels or a palette's indices, so op is mode."]
    image, keywords = replace(image, notes=[*image.notes, *notes]), keywords | {"op": op}
    with explaining_nodata(image, keywords):
        found = _resolved(image, keywords, weighs, weights)
        survives = calibration_survives(image.meaning, op, found.strides)
        if image.meaning.is_calibrated and not (survives and holds(found)):
            return _resolved(calibrated(image), keywords, weighs, weights)
        return found

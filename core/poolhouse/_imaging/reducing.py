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
from .._downsampling.operation import Downsampling, checked_downsample
from .._downsampling.placement import Stride
from .._errors import PoolError
from .._layer.missing import stored_nodata
from .._types import Array, type_name
from .alpha import Weighing
from .image import Converted, Image, Slices
from .meaning import Meaning


def check_early(keywords: dict[str, Any]) -> None:
    """Refuse bad keywords of `downsample` before a large image is decoded. Factors need the image's axes."""
    checked_downsample(keywords | ({"factors": 1} if keywords.get("factors") is not None else {}))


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
    """All the keywords of `downsample`, with a factor for each axis."""
    work: Downsampling
    weighing: Weighing | None

    @property
    def strides(self) -> list[Stride]:
        """A projection's one cell is as deep as the stack was. Rows and columns keep their proportions."""
        sides = zip(self.image.meaning.letters, self.work.factors, self.image.shape, strict=True)
        return [Stride(factor if letter in "YX" else min(factor, size or 1)) for letter, factor, size in sides]

    @property
    def result(self) -> Meaning:
        """What the downsampled cells mean."""
        numbers = self.work.arithmetic
        meaning = self.image.meaning.after(numbers.op, numbers.out_type == numbers.in_type)
        nodata = None if numbers.nodata is None else numbers.fill
        return replace(meaning.resampled(self.strides, self.work.output_shape), nodata=nodata)

    @property
    def block(self) -> list[int]:
        """A piece of the image must hold whole blocks, and all the samples of a pixel if its alpha weighs them."""
        whole = self.weighing and self.weighing.axis
        return [self.image.shape[at] if at == whole else factor for at, factor in enumerate(self.work.factors)]

    @property
    def bytes_per_cell(self) -> int:
        return self.weighing.copies * self.weighing.dtype.itemsize if self.weighing else self.image.dtype.itemsize


def _resolved(image: Image, keywords: dict[str, Any], weighs: bool) -> DownsampledImage:
    meaning = image.meaning
    params = checked_downsample(keywords | {"nodata": meaning.nodata})
    work = Downsampling.of(params, image.shape, image.dtype, meaning.has_mask)
    axis, weighing = meaning.sample_axis, None
    has_alpha = "alpha" in meaning.roles and axis is not None and len(meaning.roles) == image.shape[axis] > 1
    if weighs and has_alpha and axis is not None and work.factors[axis] == 1 and max(work.factors) > 1:
        weighing = Weighing(work.arithmetic, axis, meaning.roles.index("alpha"), meaning.has_mask)
    return DownsampledImage(image, params.model_dump(), work, weighing)


def reduction(
    image: Image, keywords: dict[str, Any], weighs: bool, holds: Callable[[DownsampledImage], bool]
) -> DownsampledImage:
    """Decide how to downsample an image. `holds` says whether the output of a reduction can carry a calibration."""
    params = checked_downsample(keywords)
    image, op, notes = with_nodata(image, keywords, params.nodata), params.op, [*notes_on_op(image.meaning, params.op)]
    if image.meaning.holds_labels and keywords.get("op") is None:
        op, notes = "mode", ["its values are labels or a palette's indices, so op is mode."]
    image, keywords = replace(image, notes=[*image.notes, *notes]), keywords | {"op": op}
    with explaining_nodata(image, keywords):
        found = _resolved(image, keywords, weighs)
        survives = calibration_survives(image.meaning, op, found.strides)
        if image.meaning.is_calibrated and not (survives and holds(found)):
            return _resolved(calibrated(image), keywords, weighs)
        return found

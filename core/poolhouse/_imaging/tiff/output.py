"""An array and its meaning as a TIFF, in ImageJ's form, OME's, or tifffile's own."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile

from ..._errors import PoolError
from ..._types import Array
from ..compression import JPEG_QUALITY
from ..meaning import Meaning
from ..optional import optional
from . import imagej, ome, tags

LARGEST_CLASSIC = 2**32 - 2**25


def check(shape: list[int], dtype: str) -> None:
    if dtype == "bfloat16" or len(shape) < 2 or not all(shape):
        raise PoolError("OUT", f"OUT must be .npy for {dtype} of shape {shape}, which no TIFF holds.")


def suits(form: str | None, shape: Sequence[int], dtype: str, meaning: Meaning) -> bool:
    if form == "imagej":
        return imagej.suits(shape, dtype, meaning)
    return form == "ome" and ome.suits(shape, dtype, meaning.letters)


def _description_options(pixels: Array, meaning: Meaning) -> dict[str, Any]:
    if meaning.form == "imagej":
        return imagej.options(pixels, meaning)
    options = tags.resolution_options(meaning.axes) | {"ome": False, "bigtiff": pixels.nbytes > LARGEST_CLASSIC}
    if meaning.form == "ome":
        return options | {"description": ome.description(pixels, meaning), "metadata": None}
    own = json.loads(json.dumps(tags.other_tags(meaning), default=str))
    own = {key: value for key, value in own.items() if key not in ("shape", "truncated")}
    text = str(meaning.tags.get(tags.DESCRIPTION, "")).encode() or None
    return options | {"description": text, "metadata": own | {"axes": meaning.letters, **ome.as_sizes(meaning.axes)}}


def write(file: BinaryIO, pixels: Array, meaning: Meaning) -> None:
    """`meaning.form` is one that suits the array, or None."""
    named = zip(meaning.axes, pixels.shape, strict=True)  # a Q of one cell would not be read
    axes = tuple(axis._replace(letter="I") if (axis.letter, size) == ("Q", 1) else axis for axis, size in named)
    meaning = replace(meaning, axes=axes)
    options: dict[str, Any] = {"shape": pixels.shape, "dtype": pixels.dtype}
    options |= tags.colour_options(pixels, meaning) | _description_options(pixels, meaning)
    geotiff = optional("rasters.writing").geotiff_tags(meaning) if meaning.placement else []
    options |= {"software": tags.software(pixels.shape, meaning), "extratags": tags.extra_tags(meaning) + geotiff}
    # tifffile would copy an uncompressed array whole before it writes it. It packs the bits of booleans itself.
    pieces = (piece.tobytes() for piece in np.array_split(pixels.ravel(), 1 + pixels.nbytes // 2**24))
    codec, has_predictor = meaning.compression
    data = pixels.reshape(options["shape"]) if pixels.dtype == bool or codec != "none" else pieces
    if codec != "none":
        options |= {"compression": "zlib" if codec == "deflate" else codec, "predictor": has_predictor}
        options |= {"compressionargs": {"level": JPEG_QUALITY}} if codec == "jpeg" else {}
    with warnings.catch_warnings(action="ignore"):  # that an ImageJ file of over 4 GB has one directory
        tifffile.imwrite(file, data, **options)

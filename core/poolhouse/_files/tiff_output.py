"""An array and its metadata as an uncompressed TIFF."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile

from .._errors import PoolError
from .._types import Array
from .georeferencing import GEO_TYPES
from .metadata import Colours, Metadata
from .spacing import as_imagej, as_ome, as_resolution

_ORIENTATION, _NODATA = 274, 42113
_OME_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_LARGEST_CLASSIC = 2**32 - 2**25


def check_tiff(shape: list[int], dtype: str, parameter: str) -> None:
    if dtype == "bfloat16" or len(shape) < 2 or not all(shape):
        raise PoolError(parameter, f"{parameter} must be .npy for {dtype} of shape {shape}, which no TIFF holds.")


def _colour_options(pixels: Array, axes: str, colours: Colours | None) -> dict[str, Any]:
    has_samples = pixels.ndim > 2 and axes[-1] in "SC" and pixels.dtype != bool and pixels.shape[-1] < 2**16
    samples = pixels.shape[-1] if has_samples else 1
    colours = colours if colours and colours.samples == samples else Colours.usual(samples)
    options: dict[str, Any] = {"photometric": colours.photometric}
    if samples > 1:
        options |= {"planarconfig": "contig", "extrasamples": colours.extras}
    if colours.palette is not None:
        options["colormap"] = np.zeros((3, 256**pixels.itemsize), np.uint16)
        options["colormap"][:, : colours.palette.shape[1]] = colours.palette[:, : 256**pixels.itemsize]
    return options


def suits_ome(shape: Sequence[int], dtype: str, axes: str) -> bool:
    return min(shape) > 1 and dtype in _OME_TYPES and bool(re.fullmatch("[TZC]*YXS?", axes))


def _flavour_options(pixels: Array, axes: str, metadata: Metadata, photometric: str) -> dict[str, Any]:
    """The source's flavour where it holds this array. Neither ImageJ's nor OME's keeps an axis of one cell."""
    dtype, spacing = pixels.dtype.name, metadata.spacing
    if min(pixels.shape) > 1 and metadata.flavour == "imagej" and re.fullmatch("T?Z?C?YXS?", axes):
        is_rgb = photometric == "rgb" and dtype == "uint8"
        if is_rgb or ("S" not in axes and dtype in ("uint8", "uint16", "int16", "float32")):
            resolution, stated = as_imagej(spacing)
            return {"imagej": True, "resolution": resolution, "metadata": {"axes": axes, **stated}}
    return as_resolution(spacing) | {
        "ome": metadata.flavour == "ome" and suits_ome(pixels.shape, dtype, axes),
        "bigtiff": pixels.nbytes > _LARGEST_CLASSIC,
        "metadata": {"axes": axes, **as_ome(spacing)},
    }


def _tags(metadata: Metadata) -> list[tuple[int, str, int, Any, bool]]:
    tags = [(code, GEO_TYPES[code], len(value), value, True) for code, value in metadata.georeferencing.items()]
    if metadata.nodata is not None:
        tags.append((_NODATA, "s", 0, repr(metadata.nodata + 0), False))  # True is written as 1
    if metadata.orientation != 1:
        tags.append((_ORIENTATION, "H", 1, metadata.orientation, False))
    return tags


def write_tiff(file: BinaryIO, pixels: Array, metadata: Metadata) -> None:
    named = zip(metadata.for_shape(pixels.shape).axes or "", pixels.shape, strict=True)
    axes = "".join("I" if one == ("Q", 1) else one[0] for one in named)  # a Q of one cell would not be read
    options = _colour_options(pixels, axes, metadata.colours)
    options |= _flavour_options(pixels, axes, metadata, options["photometric"])
    # tifffile would copy an array whole before it writes it. It packs the bits of booleans itself.
    pieces = (piece.tobytes() for piece in np.array_split(pixels.ravel(), 1 + pixels.nbytes // 2**24))
    data = pixels if pixels.dtype == bool else pieces
    with warnings.catch_warnings(action="ignore"):  # that an ImageJ file of over 4 GB has one directory
        tifffile.imwrite(file, data, shape=pixels.shape, dtype=pixels.dtype, extratags=_tags(metadata), **options)

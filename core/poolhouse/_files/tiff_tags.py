"""What a TIFF's tags say of its values."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile

from .._errors import shown
from .georeferencing import geo_tags
from .metadata import PALETTE_NOTE, Colours, Metadata
from .spacing import spacing_of

_JPEG = (6, 7, 33007, 34892)
_SAMPLES = {"miniswhite": 1, "minisblack": 1, "palette": 1, "rgb": 3, "ycbcr": 3, "cielab": 3, "separated": 4}
"""The photometric interpretations that an output keeps, and the samples that each explains."""


def nodata_of(page: Any) -> int | float | None:
    """tifffile's own is 0 where there is none, and for some that there are, such as 32767 in int16."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).replace(",", ".").strip()
    try:
        value = int(text) if text.lstrip("-").isdecimal() else float(text)
        with np.errstate(over="raise"):
            held: int | float = page.dtype.type(value).item()
    except (ValueError, OverflowError, FloatingPointError):
        return None
    return held if page.dtype.kind == "f" or held == value else None


def _photometric(page: Any) -> str:
    """Of the samples as tifffile gives them."""
    if "PhotometricInterpretation" not in page.tags:
        return "minisblack"
    name = page.photometric.name.lower() if isinstance(page.photometric, tifffile.PHOTOMETRIC) else "unknown"
    return "rgb" if name == "ycbcr" and page.compression in _JPEG and page.planarconfig == 1 else name


def _colours(page: Any) -> Colours:
    name, samples = _photometric(page), page.samplesperpixel
    palette = page.colormap if name == "palette" and samples == 1 and page.dtype.name in ("uint8", "uint16") else None
    if _SAMPLES.get(name, samples + 1) > samples or (name == "palette" and getattr(palette, "ndim", 0) != 2):
        name, palette = "minisblack", None
    count = samples - _SAMPLES[name]
    extras = tuple(map(int, page.extrasamples)) if len(page.extrasamples) == count else (0,) * count
    return Colours(name, samples, extras, palette)


def metadata_of(file: Any, series: Any, axes: str) -> Metadata:
    page = series.keyframe
    orientation = page.tags.valueof("Orientation")
    return Metadata(
        axes,
        nodata_of(page),
        spacing_of(file, series),
        geo_tags(page),
        _colours(page),
        int(orientation) if orientation in range(1, 9) else 1,
        series.kind,
    )


def notes_on(file: Any, series: Any, metadata: Metadata) -> Iterator[str]:
    name = _photometric(series.keyframe)
    if name == "palette":
        yield PALETTE_NOTE
    elif name not in ("minisblack", "miniswhite", "rgb"):
        yield f"its samples are stored as {name}, and are used as they are."
    tag, dtype = series.keyframe.tags.valueof("GDAL_NODATA"), series.keyframe.dtype
    if tag and metadata.nodata is None:
        yield f"its nodata tag, {shown(tag)}, is no value of {dtype}, and is ignored."
    elif metadata.nodata and dtype.kind == "f" and 0.9999 < abs(metadata.nodata) / float(np.finfo(dtype).max) < 1:
        end = math.copysign(np.finfo(dtype).max, metadata.nodata)
        yield f"its nodata tag, {shown(tag)}, may be {end} cut short; if cells hold that, give --nodata={end}."
    if metadata.orientation != 1:
        yield f"its rows and columns are used as stored; its orientation tag, {metadata.orientation}, is not applied."
    if any(one.keyframe.is_mask for one in file.series if one is not series):
        yield "its transparency mask is not applied."

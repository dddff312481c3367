"""What the tags of a TIFF's page mean, for reading and for writing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tifffile

from ..._errors import shown
from ..._types import Array
from .. import units
from ..axes import ImageAxis
from ..meaning import INVERTED, PREMULTIPLIED, RGB, Meaning, is_grey_ramp, usual_roles

_JPEG = (6, 7, 33007, 34892)
_ROLES = {
    "minisblack": ("gray",),
    "miniswhite": (INVERTED,),
    "rgb": RGB,
    "ycbcr": ("Y", "Cb", "Cr"),
    "cielab": ("L*", "a*", "b*"),
    "separated": ("cyan", "magenta", "yellow", "black"),
}
"""The photometric interpretations that an output keeps, and the samples that each explains."""
_EXTRA_SAMPLES = {1: PREMULTIPLIED, 2: "alpha"}
_RESOLUTION_UNITS = {1: None, 2: "inch", 3: "centimeter", 4: "millimeter", 5: "micrometer"}
_ORIENTATION, _NODATA, _ICC_PROFILE = 274, 42113, 34675
_COORDINATE_EPOCH = 5120  # a key of GeoTIFF's
DESCRIPTION = "TIFFTAG_IMAGEDESCRIPTION"
_TEXTS = {
    269: "TIFFTAG_DOCUMENTNAME",
    270: DESCRIPTION,
    271: "TIFFTAG_MAKE",
    272: "TIFFTAG_MODEL",
    285: "TIFFTAG_PAGENAME",
    306: "TIFFTAG_DATETIME",
    315: "TIFFTAG_ARTIST",
    316: "TIFFTAG_HOSTCOMPUTER",
    33432: "TIFFTAG_COPYRIGHT",
}
"""These tags have the names that GDAL gives them."""
GDAL_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844}
"""The tags of GeoTIFF, of GDAL's metadata, and of RPCs."""
_OF_STORAGE = {*range(254, 267), 273, *range(277, 285), *range(292, 294), 296, 297, 305, 317, *range(320, 342), 347}
_OF_CODECS = {*range(512, 533), *range(32995, 32999), 50674}
_UNDERSTOOD = {*_OF_STORAGE, *_OF_CODECS, *_TEXTS, *GDAL_TAGS, _ORIENTATION, _NODATA, _ICC_PROFILE, 50838, 50839}


def nodata_of(page: Any) -> int | float | None:
    """Read GDAL's tag. tifffile's own value is 0 where there is none, and for some that there are, such as 32767."""
    text = str(page.tags.valueof(_NODATA, "")).replace(",", ".").strip()
    try:
        value = int(text) if text.lstrip("-").isdecimal() else float(text)
        with np.errstate(over="raise"):
            held: int | float = page.dtype.type(value).item()
    except (ValueError, OverflowError, FloatingPointError):
        return None
    return held if page.dtype.kind == "f" or held == value else None


def _photometric(page: Any) -> str:
    """Return that of the samples as tifffile gives them."""
    if "PhotometricInterpretation" not in page.tags:
        return "minisblack"
    name = page.photometric.name.lower() if isinstance(page.photometric, tifffile.PHOTOMETRIC) else "unknown"
    return "rgb" if name == "ycbcr" and page.compression in _JPEG and page.planarconfig == 1 else name


def _roles(page: Any) -> tuple[str, ...]:
    colours = _ROLES.get(_photometric(page), ())
    colours = colours if 0 < len(colours) <= page.samplesperpixel else ("gray",)
    count = page.samplesperpixel - len(colours)
    extras = page.extrasamples if len(page.extrasamples) == count else [0] * count
    return (*colours, *(_EXTRA_SAMPLES.get(extra, "undefined") for extra in extras))


def _palette(page: Any) -> Array | None:
    """A colour map counts whatever the photometric interpretation is, as GDAL may add one later."""
    is_colour = len(_ROLES.get(_photometric(page), "")) > 1
    if getattr(page.colormap, "ndim", 0) != 2 or page.dtype.kind not in "ub" or is_colour:
        return None
    colours = page.colormap.T.astype(np.uint16) * (257 if page.colormap.max() < 256 else 1)
    palette = np.column_stack([colours, np.full(len(colours), 0xFFFF, np.uint16)])
    return None if is_grey_ramp(palette) else palette


def with_resolution(axis: ImageAxis, page: Any, unit: Any) -> ImageAxis:
    """Return the axis with the size that the page's resolution tags give it, in this unit."""
    ratios = {letter: page.tags.valueof(f"{letter}Resolution") for letter in "XY"}
    sizes = {letter: one[1] / one[0] for letter, one in ratios.items() if isinstance(one, tuple) and one[0]}
    if not unit and set(sizes.values()) == {1}:  # what writers put when they know nothing
        return axis
    return axis.sized(sizes.get(axis.letter), unit)


def meaning_of(page: Any, letters: str) -> Meaning:
    orientation, palette = page.tags.valueof(_ORIENTATION), _palette(page)
    texts = {name: page.tags.valueof(code) for code, name in _TEXTS.items()}
    profile = page.tags.valueof(_ICC_PROFILE)
    unread = [f"TIFF tag {tag.name}" for tag in page.tags.values() if tag.code not in _UNDERSTOOD]
    if _COORDINATE_EPOCH in np.ravel(page.tags.valueof("GeoKeyDirectoryTag", ()))[4::4]:
        unread.append("coordinate epoch")  # rasterio does not give it
    if page.dtype.kind == "u" and page.bitspersample != 8 * page.dtype.itemsize and palette is None:
        unread.append(f"depth of {page.bitspersample} bits, without which it looks darker")
    return Meaning(
        tuple(with_resolution(ImageAxis(one), page, _RESOLUTION_UNITS.get(page.resolutionunit)) for one in letters),
        nodata=nodata_of(page),
        holds_labels=palette is not None or recorded(page)[1],
        roles=_roles(page),
        palette=palette,
        icc_profile=profile if isinstance(profile, bytes) else None,
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        tags={name: text for name, text in texts.items() if text and isinstance(text, str)},
        extras=frozenset(unread),
    )


def notes_on(page: Any, meaning: Meaning) -> Iterator[str]:
    name = _photometric(page)
    if name not in ("minisblack", "miniswhite", "rgb", "palette") and meaning.roles[:3] != RGB:
        yield f"its samples are stored as {name}, and are used as they are."
    if (tag := page.tags.valueof(_NODATA)) and nodata_of(page) is None and not meaning.has_mask:
        yield f"its nodata tag, {shown(tag)}, is no value of {page.dtype}, and is ignored."
    if meaning.orientation != 1:
        yield f"its rows and columns are used as stored; its orientation tag, {meaning.orientation}, is not applied."


def recorded(page: Any) -> tuple[str, bool]:
    """Return the letters of the axes and whether the cells are labels, if `software` recorded these."""
    found = re.fullmatch(r"poolhouse(?:, axes ([A-Z]+))?(, labels)?", str(page.tags.valueof("Software")))
    return (found[1] or "", bool(found[2])) if found else ("", False)


def software(shape: Sequence[int], meaning: Meaning) -> str:
    """Return the Software tag. It records what no description can: axes of one cell, and that the cells are labels."""
    return "poolhouse" + f", axes {meaning.letters}" * (1 in shape) + ", labels" * meaning.holds_labels


def colour_options(pixels: Array, meaning: Meaning) -> dict[str, Any]:
    """Return tifffile's keywords for what the samples are."""
    has_samples = pixels.ndim > 2 and meaning.letters[-1] in "SC" and pixels.dtype != bool
    samples = pixels.shape[-1] if has_samples and pixels.shape[-1] < 2**16 else 1
    roles = meaning.roles if len(meaning.roles) == samples else usual_roles(samples)
    name = next((name for name, colours in _ROLES.items() if roles[: len(colours)] == colours), "minisblack")
    options: dict[str, Any] = {"photometric": name, "iccprofile": meaning.icc_profile}
    if samples > 1:
        codes = {role: code for code, role in _EXTRA_SAMPLES.items()}
        options |= {"planarconfig": "contig", "extrasamples": [codes.get(one, 0) for one in roles[len(_ROLES[name]) :]]}
    elif meaning.palette is not None and pixels.dtype.name in ("uint8", "uint16"):
        colormap = np.zeros((3, 256**pixels.itemsize), np.uint16)
        colormap[:, : len(meaning.palette)] = meaning.palette[: colormap.shape[1], :3].T
        options |= {"photometric": "palette", "colormap": colormap}
    return options


def cells_per_unit(sizes: Mapping[str, float | None]) -> tuple[float, float] | None:
    """Return the resolution along X and Y, if a TIFF's ratios of 32-bit integers can hold it."""
    across, down = sizes.get("X") or 0, sizes.get("Y") or 0
    return (1 / across, 1 / down) if all(2**-31 < size < 2**31 for size in (across, down)) else None


def resolution_options(axes: Sequence[ImageAxis]) -> dict[str, Any]:
    """Return tifffile's keywords for the size of a pixel, in one of the three units that every reader knows."""
    code = {None: 1, "inch": 2}.get(next((axis.unit for axis in axes if axis.letter == "X"), None), 3)
    sizes = {
        axis.letter: axis.scale and units.converted(axis.scale, axis.unit, _RESOLUTION_UNITS[code]) for axis in axes
    }
    return {"resolution": resolution, "resolutionunit": code} if (resolution := cells_per_unit(sizes)) else {}


def other_tags(meaning: Meaning) -> dict[str, Any]:
    """Return the tags that TIFF has no place of its own for."""
    return {key: value for key, value in meaning.tags.items() if key not in _TEXTS.values()}


def extra_tags(meaning: Meaning) -> list[tuple[int, Any, int, Any, bool]]:
    """Return the tags that tifffile has no keyword for."""
    named = [(code, name) for code, name in _TEXTS.items() if name in meaning.tags and name != DESCRIPTION]
    tags: list[Any] = [(code, "s", 0, str(meaning.tags[name]).encode(), True) for code, name in named]
    if meaning.nodata is not None:
        tags.append((_NODATA, "s", 0, repr(meaning.nodata + 0), False))  # True is written as 1
    if meaning.orientation != 1:
        tags.append((_ORIENTATION, "H", 1, meaning.orientation, False))
    return tags

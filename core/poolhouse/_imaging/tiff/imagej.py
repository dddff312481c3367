"""ImageJ's conventions: a description of `key=value` lines, and a tag with LUTs, labels and display ranges."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays.cf import Calibration
from ..._types import Array
from .. import units
from ..axes import ImageAxis
from ..meaning import RGB, Band, Meaning
from . import tags

_SIZES = {"Z": "spacing", "T": "finterval"}
_CENTRES = {"X": 0.5, "Y": 0.5, "Z": 0}
"""ImageJ puts the centre of the first cell here, counted in cells."""
_DISPLAY = ("mode", "loop", "hyperstack", "active")
_UNREAD = {"ROI": "ROI", "Overlays": "overlays", "Plot": "plot"}
_UNDERSTOOD = re.compile(
    r"ImageJ|SCIFIO|images|channels|slices|frames|order|[xyztv]?unit|[xyz]origin|spacing|finterval|min|max|cf|c\d+|zeroclip"
    r"|Labels|LUTs|Ranges|" + "|".join([*_DISPLAY, *_UNREAD])
)
_STRAIGHT_LINE, _NO_FUNCTION = 0, 20
_STEEPEST_RAMP = 32
_COMPOSITE = ("FF0000", "00FF00", "0000FF", "FFFFFF", "00FFFF", "FF00FF", "FFFF00")
"""The colours of a composite's channels that have no LUT."""


def _listed(value: Any) -> list[Any]:
    """tifffile gives a list of one as its item."""
    return [] if value is None else value if isinstance(value, list) else [value]


def _axis(axis: ImageAxis, page: Any, stated: dict[str, Any]) -> ImageAxis:
    unit = stated.get(f"{axis.letter.lower()}unit", "sec" if axis.letter == "T" else stated.get("unit"))
    if axis.letter in _SIZES:
        default = 1 if axis.letter == "Z" and units.is_known(units.named(unit)) else None  # a spacing of 1 is left out
        axis = axis.sized(stated.get(_SIZES[axis.letter], default), unit)
    elif unit:
        axis = tags.with_resolution(axis, page, units.named(unit))
    origin = stated.get(f"{axis.letter.lower()}origin")
    if axis.letter in _CENTRES and isinstance(origin, int | float):
        return axis._replace(offset=(_CENTRES[axis.letter] - origin) * (axis.scale or 1))
    return axis


def _ramp(colour: str) -> Array:
    return np.outer(list(bytes.fromhex(colour)), np.linspace(0, 1, 256)).round().astype(np.uint8)


def _shown_by(lut: Array) -> Band:
    """Describe a LUT of 3 by 256 bytes by its colour, if it is a ramp from black to that."""
    colour = bytes(lut[:, -1]).hex().upper()
    return Band(colour=colour) if np.allclose(lut, _ramp(colour), atol=1) else Band(lut=lut.tobytes())


def with_palette_as_lut(meaning: Meaning, dtype: np.dtype[Any]) -> Meaning:
    """A microscope's smooth colour map only shows intensities. A jagged one stands for classes or for colours."""
    if meaning.palette is None:
        return meaning
    size = len(meaning.palette)
    lut = (meaning.palette[np.linspace(0, size - 1, 256).astype(int), :3].T >> 8).astype(np.uint8)
    is_jagged = bool(np.abs(np.diff(lut[:, 1:-1].astype(int))).max() > _STEEPEST_RAMP)  # the ends may mark saturation
    if is_jagged and size == 256**dtype.itemsize:  # or else it is stretched over the display range
        return meaning
    shown = _shown_by(lut)
    bands = [
        one if one.colour or one.lut else replace(one, colour=shown.colour, lut=shown.lut) for one in meaning.bands
    ]
    return replace(meaning, palette=None, holds_labels=is_jagged, bands=tuple(bands) or (shown,))


def _bands(stated: dict[str, Any], count: int, calibration: Calibration) -> tuple[Band, ...]:
    luts, ranges = _listed(stated.get("LUTs")), stated.get("Ranges", (stated.get("min"), stated.get("max")))
    unit = stated.get("vunit") if stated.get("vunit") != "Gray Value" else None
    defaults = dict(enumerate(_COMPOSITE)) if count > 1 and stated.get("mode") in ("composite", "color") else {}
    bands = []
    for at in range(count):
        window = tuple(ranges[2 * at : 2 * at + 2])
        has_lut = at < len(luts) and np.shape(luts[at]) == (3, 256)
        band = _shown_by(luts[at]) if has_lut else Band(colour=defaults.get(at))
        is_window = len(window) == 2 and all(isinstance(end, int | float) for end in window)
        bands.append(replace(band, calibration=calibration, unit=unit, window=window if is_window else None))
    return tuple(bands)


def _plane_shape(letters: str, shape: Sequence[int]) -> list[int]:
    return [1 if letter in "YXS" else size for letter, size in zip(letters, shape, strict=True)]


def read(meaning: Meaning, page: Any, stated: dict[str, Any], shape: Sequence[int]) -> Meaning:
    letters, function = meaning.letters, stated.get("cf", _NO_FUNCTION)
    calibration, curve = Calibration(), {}
    if function == _STRAIGHT_LINE and not stated.get("zeroclip"):
        calibration = Calibration(float(stated.get("c1", 1)), float(stated.get("c0", 0)))
    elif function != _NO_FUNCTION:
        curve = {key: value for key, value in stated.items() if re.fullmatch(r"cf|c\d+|zeroclip", key)}
    bands = _bands(stated, shape[letters.index("C")] if "C" in letters else 1, calibration)
    labels, planes, sizes = _listed(stated.get("Labels")), {}, _plane_shape(letters, shape)
    if len(labels) == math.prod(sizes) and any(labels):
        planes = {"label": np.reshape(np.array(labels, object), sizes)}
        by_channel = np.moveaxis(planes["label"], letters.find("C"), 0).reshape(len(bands), -1)
        if "C" in letters and all(len(set(names)) == 1 for names in by_channel):
            bands = tuple(replace(band, name=names[0] or None) for band, names in zip(bands, by_channel, strict=True))
            planes = {}
    unread = {f"ImageJ {name}" for key, name in _UNREAD.items() if key in stated}
    return replace(
        meaning,
        axes=tuple(_axis(axis, page, stated) for axis in meaning.axes),
        bands=bands if any(band != Band() for band in bands) else (),
        curve=curve,
        planes=planes,
        tags=dict(meaning.tags) | {key: value for key, value in stated.items() if not _UNDERSTOOD.fullmatch(key)},
        native={"imagej": {key: stated[key] for key in _DISPLAY if key in stated}},
        extras=meaning.extras | unread | ({"slice labels"} if labels and len(labels) != math.prod(sizes) else set()),
    )


def suits(shape: Sequence[int], dtype: str, meaning: Meaning) -> bool:
    if "S" in meaning.letters:
        is_held = dtype == "uint8" and meaning.roles[:3] == RGB and shape[-1] == len(meaning.roles) <= 4
    else:
        is_held = dtype in ("uint8", "uint16", "int16", "float32")
    return is_held and bool(re.fullmatch("T?Z?C?YXS?", meaning.letters))


def _of_axes(axes: Sequence[ImageAxis]) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for axis in axes:
        name = axis.letter.lower()
        if axis.scale:
            stated["unit" if name == "x" else f"{name}unit"] = units.for_imagej(axis.unit)
        if axis.scale and axis.letter in _SIZES:
            stated[_SIZES[axis.letter]] = axis.scale
        if axis.offset is not None and axis.letter in _CENTRES:
            stated[f"{name}origin"] = _CENTRES[axis.letter] - axis.offset / (axis.scale or 1)
    return stated


def _lut(band: Band) -> Array:
    return np.frombuffer(band.lut, np.uint8).reshape(3, 256) if band.lut else _ramp(band.colour or "FFFFFF")


def _of_bands(meaning: Meaning, shape: Sequence[int]) -> dict[str, Any]:
    bands, sizes = meaning.bands, _plane_shape(meaning.letters, shape)
    stated: dict[str, Any] = dict(meaning.curve)
    if meaning.is_calibrated and not meaning.curve:
        stated |= {"cf": _STRAIGHT_LINE, "c0": bands[0].calibration.offset, "c1": bands[0].calibration.scale}
    if meaning.is_calibrated or (bands and bands[0].unit):
        stated["vunit"] = bands[0].unit if bands and bands[0].unit else "Gray Value"
    if any(band.colour or band.lut for band in bands):
        stated["LUTs"] = [_lut(band) for band in bands]
    if bands and bands[0].window:
        stated |= dict(zip(("min", "max"), bands[0].window, strict=True))
    if bands[1:] and all(band.window for band in bands):
        stated["Ranges"] = [end for band in bands for end in band.window or ()]
    if "label" in meaning.planes:
        stated["Labels"] = np.broadcast_to(meaning.planes["label"], sizes).ravel().tolist()
    elif "C" in meaning.letters and any(band.name for band in bands):
        stated["Labels"] = [band.name or "" for band in bands] * (math.prod(sizes) // len(bands))
    return stated


def _as_line(value: Any) -> Any:
    """The description is ASCII, and ImageJ reads Java's escapes in it."""
    return re.sub(r"[^ -~]", lambda found: f"\\u{ord(found[0]):04X}", value) if isinstance(value, str) else value


def options(pixels: Array, meaning: Meaning) -> dict[str, Any]:
    """Return tifffile's keywords."""
    own = {
        key: value for key, value in tags.other_tags(meaning).items() if re.fullmatch("[a-z]\\w*|Info|Properties", key)
    }
    stated = own | meaning.native.get("imagej", {}) | _of_axes(meaning.axes) | _of_bands(meaning, pixels.shape)
    lines = {key: value if key == "Info" else _as_line(value) for key, value in stated.items()}
    found: dict[str, Any] = {
        "imagej": True,
        "resolution": tags.cells_per_unit({axis.letter: axis.scale for axis in meaning.axes}),
        # Without an axis of samples, tifffile would take a single column for one.
        "shape": pixels.shape if "S" in meaning.letters else (*pixels.shape, 1),
        "metadata": lines | {"axes": meaning.letters.removesuffix("S") + "S"},
    }
    if len(lines.get("LUTs", ())) == 1 and "S" not in meaning.letters:  # ImageJ takes a lone one from the colour map
        found["colormap"] = _lut(meaning.bands[0]).astype(np.uint16) * 257
        found |= {"photometric": "palette"} if pixels.dtype == np.uint8 else {}
    return found

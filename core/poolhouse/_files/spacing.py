"""The size of a cell along each axis, as TIFF, ImageJ and OME each spell it."""

import math
from typing import Any
from xml.etree import ElementTree

Spacing = dict[str, tuple[float, str | None]]
"""By an axis's letter: the size of one cell, and OME-NGFF's name for its unit."""

_SPELLINGS = {  # OME's comes first
    "angstrom": ("\N{LATIN CAPITAL LETTER A WITH RING ABOVE}", "\N{ANGSTROM SIGN}", "\\u00C5", "\\u212B"),
    "picometer": ("pm",),
    "nanometer": ("nm",),
    "micrometer": ("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "\\u00B5m", "um", "micron", "microns"),
    "millimeter": ("mm",),
    "centimeter": ("cm",),
    "meter": ("m",),
    "kilometer": ("km",),
    "inch": ("in", "inches"),
    "nanosecond": ("ns",),
    "microsecond": ("\N{MICRO SIGN}s", "us"),
    "millisecond": ("ms", "msec"),
    "second": ("s", "sec"),
    "minute": ("min",),
    "hour": ("h", "hr"),
    "day": ("d",),
}
_UNITS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in (name, f"{name}s", *spellings)}
_RESOLUTION_UNITS = {1: None, 2: "inch", 3: "centimeter", 4: "millimeter", 5: "micrometer"}
_OME_KEYS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}


def _stated(sizes: dict[str, tuple[Any, Any]]) -> Spacing:
    numbers = {letter: (float(size), _UNITS.get(unit)) for letter, (size, unit) in sizes.items() if size}
    return {letter: one for letter, one in numbers.items() if 0 < one[0] < math.inf}


def _of_resolution(page: Any, units: dict[str, Any]) -> Spacing:
    ratios = {letter: page.tags.valueof(f"{letter}Resolution") for letter in "XY"}
    sizes = {letter: one[1] / one[0] for letter, one in ratios.items() if isinstance(one, tuple) and one[0]}
    if not any(units.values()) and set(sizes.values()) == {1}:  # what writers put when they know nothing
        return {}
    return _stated({letter: (size, units[letter]) for letter, size in sizes.items()})


def _of_imagej(page: Any, stated: dict[str, Any]) -> Spacing:
    unit = stated.get("unit")
    depth = stated.get("spacing", 1 if unit in _UNITS else None)  # ImageJ leaves out a spacing of 1
    others = {"Z": (depth, stated.get("zunit", unit)), "T": (stated.get("finterval"), stated.get("tunit", "sec"))}
    return _stated(others) | (_of_resolution(page, {"X": unit, "Y": stated.get("yunit", unit)}) if unit else {})


def _of_ome(stated: dict[str, Any]) -> Spacing:
    units = {axis: stated.get(f"{key}Unit", "s" if axis == "T" else "um") for axis, key in _OME_KEYS.items()}
    return _stated({axis: (stated.get(key), units[axis]) for axis, key in _OME_KEYS.items()})


def spacing_of(file: Any, series: Any) -> Spacing:
    page = series.keyframe
    spacing = _of_resolution(page, dict.fromkeys("XY", _RESOLUTION_UNITS.get(page.resolutionunit)))
    if series.kind == "imagej":
        spacing |= _of_imagej(page, file.imagej_metadata)
    elif series.kind == "ome":
        images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
        if len(images) == len(file.series):
            spacing |= _of_ome(images[file.series.index(series)].attrib)
    elif series.kind == "shaped":
        spacing |= _of_ome(file.shaped_metadata[file.series.index(series)])
    return {letter: spacing[letter] for letter in series.axes if letter in spacing}

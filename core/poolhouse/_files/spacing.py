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
    "micrometer": ("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "um", "\\u00B5m", "micron", "microns"),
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
_IMAGEJ_KEYS = {"Z": "spacing", "T": "finterval"}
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


def _per_unit(spacing: Spacing) -> tuple[float, float] | None:
    """Cells per unit along X and Y, if a TIFF's ratios of 32-bit integers can hold them."""
    if not all(letter in spacing and 2**-31 < spacing[letter][0] < 2**31 for letter in "XY"):
        return None
    return 1 / spacing["X"][0], 1 / spacing["Y"][0]


def as_resolution(spacing: Spacing) -> dict[str, Any]:
    """tifffile's keywords, if the unit is one of the three that every reader knows."""
    for code in (1, 2, 3):
        if (resolution := _per_unit(spacing)) and spacing["X"][1] == spacing["Y"][1] == _RESOLUTION_UNITS[code]:
            return {"resolution": resolution, "resolutionunit": code}
    return {}


def as_imagej(spacing: Spacing) -> tuple[tuple[float, float] | None, dict[str, Any]]:
    """The resolution, and the lines of the description."""
    stated: dict[str, Any] = {key: spacing[axis][0] for axis, key in _IMAGEJ_KEYS.items() if axis in spacing}
    for axis, (_, unit) in spacing.items():
        key = "unit" if axis == "X" else f"{axis.lower()}unit"
        stated[key] = next(filter(str.isascii, _SPELLINGS[unit])) if unit else "pixel"
    return _per_unit(spacing), stated


def as_ome(spacing: Spacing) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for axis, (size, unit) in spacing.items():
        if unit:
            stated |= {_OME_KEYS[axis]: size, f"{_OME_KEYS[axis]}Unit": _SPELLINGS[unit][0]}
    return stated

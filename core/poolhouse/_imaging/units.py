"""Units of length and time. Inside poolhouse they have the names that OME-Zarr gives them."""

from typing import Any

_LENGTHS = {  # in metres; then OME-XML's spelling, and other programs'
    "angstrom": (1e-10, "\N{LATIN CAPITAL LETTER A WITH RING ABOVE}", "\N{ANGSTROM SIGN}", "\\u00C5", "\\u212B"),
    "picometer": (1e-12, "pm"),
    "nanometer": (1e-9, "nm"),
    "micrometer": (1e-6, "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "um", "\\u00B5m", "micron", "microns"),
    "millimeter": (1e-3, "mm"),
    "centimeter": (1e-2, "cm"),
    "meter": (1.0, "m", "metre"),
    "kilometer": (1e3, "km"),
    "inch": (0.0254, "in", "inches"),
    "foot": (0.3048, "ft"),
}
_TIMES = {  # in seconds
    "nanosecond": (1e-9, "ns"),
    "microsecond": (1e-6, "\N{MICRO SIGN}s", "us"),
    "millisecond": (1e-3, "ms", "msec"),
    "second": (1.0, "s", "sec"),
    "minute": (60.0, "min"),
    "hour": (3600.0, "h", "hr"),
    "day": (86400.0, "d"),
}
_UNITS: dict[str, tuple[Any, ...]] = _LENGTHS | _TIMES
_NAMES = {spelling: name for name, (_, *spellings) in _UNITS.items() for spelling in (name, f"{name}s", *spellings)}


def named(spelling: Any) -> str | None:
    """Return our name for a unit. One that we do not know keeps its spelling, and pixels are no unit."""
    if not isinstance(spelling, str) or spelling.strip().lower() in ("", "pixel", "pixels", "px"):
        return None
    return _NAMES.get(spelling, spelling)


def suits(unit: str | None, letter: str) -> bool:
    """Return whether the unit is a time for the axis T, or a length for any other axis."""
    return unit in (_TIMES if letter == "T" else _LENGTHS)


def is_known(unit: str | None) -> bool:
    return unit in _UNITS


def converted(value: float, unit: str | None, to: str | None) -> float | None:
    """Return None unless both units are lengths, or both are times."""
    if unit == to:
        return value
    if {unit, to} <= _LENGTHS.keys() or {unit, to} <= _TIMES.keys():
        return float(value * _UNITS[str(unit)][0] / _UNITS[str(to)][0])
    return None


def in_base_units(value: float, unit: str | None) -> float:
    """Return metres or seconds, or the value itself if its unit is unknown."""
    return float(value * _UNITS.get(str(unit), (1.0,))[0])


def for_ome(unit: str) -> str:
    return str(_UNITS[unit][1])


def for_imagej(unit: str | None) -> str:
    return next(filter(str.isascii, _UNITS[unit][1:])) if unit in _UNITS else unit or "pixel"

"""What an output lacks of the meaning that it should have. This is found by reading it back, and comparing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays.cf import Calibration
from . import units
from .meaning import Meaning, usual_roles

_Fact = tuple[str, Any, Any]
"""A fact is its name in a note, which one of that kind it is, and its value (True if it only has to be there)."""
_SIZES = {"X": "pixel size", "Y": "pixel size", "Z": "z spacing", "T": "time interval"}
_MOST_NAMED_TAGS = 5


def _of_axes(meaning: Meaning) -> Iterator[_Fact]:
    for axis in meaning.axes:
        if axis.scale:
            name = _SIZES.get(axis.letter, f"spacing of {axis.label}")
            yield name, axis.letter, units.in_base_units(axis.scale, axis.unit)
            yield name, (axis.letter, "unit"), units.is_known(axis.unit) or axis.unit
        yield "position", axis.letter, bool(axis.offset)
    for name, values in meaning.planes.items():
        if name.startswith("Position") and not name.endswith("Unit"):
            yield "position", name[-1], bool(values.any())
            yield "position of each plane", name, name[-1] != "Z" and len(np.unique(values)) > 1
        elif not name.endswith("Unit"):
            yield f"{name} of each plane", None, True


def _of_bands(meaning: Meaning) -> Iterator[_Fact]:
    for at, band in enumerate(meaning.bands):
        yield "names", at, band.name
        yield "calibration", at, band.calibration != Calibration()
        yield "unit of the values", at, band.unit
        yield "channel colours", at, band.colour != "FFFFFF" and band.colour
        yield "LUTs", at, band.lut
        yield "display ranges", at, band.window is not None
        yield from (("band tags", (at, key), True) for key in (*band.tags, *band.domains))
        yield from ((name, at, True) for name in band.classes)


def _facts(meaning: Meaning) -> Iterator[_Fact]:
    yield "nodata value", None, meaning.nodata is not None and repr(float(meaning.nodata))
    yield "mask", None, meaning.has_mask
    if meaning.placement:
        crs, transform, points, _ = meaning.placement
        yield "georeferencing", "crs", bool(crs)
        yield "georeferencing", "transform", list(transform or ())
        yield "georeferencing", "points", [point[key] for point in points for key in ("row", "col", "x", "y")]
        yield "RPCs", None, bool(meaning.placement.rpcs)
    yield from _of_axes(meaning)
    yield from _of_bands(meaning)
    yield "calibration", "curve", bool(meaning.curve)
    yield "colour roles", None, meaning.roles != usual_roles(len(meaning.roles)) and meaning.roles
    if meaning.palette is not None:
        yield "palette", None, True
        # GDAL makes the entry of nodata transparent by itself.
        alphas = [alpha for at, alpha in enumerate(meaning.palette[:, 3].tolist()) if at != meaning.nodata]
        yield "transparency of the palette", None, any(alpha < 0xFFFF for alpha in alphas)
    yield "ICC profile", None, meaning.icc_profile
    yield "orientation", None, meaning.orientation != 1 and meaning.orientation
    yield "name", None, meaning.name
    yield from (("tags", key, True) for key in meaning.tags)
    yield from ((name, None, True) for name in sorted(meaning.extras))


def _agree(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and np.allclose(wanted, found, rtol=1e-9, atol=1e-4)
    if isinstance(wanted, float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=1e-3)  # a PNG holds whole pixels per metre
    return bool(wanted == found)


def lacking(wanted: Meaning, found: Meaning) -> list[str]:
    """Name each part of `wanted` that `found` does not have."""
    held = {(name, which): value for name, which, value in _facts(found) if value}
    if not found.roles and set(wanted.roles) <= {"gray", "undefined"}:  # a format without roles has plain bands
        held["colour roles", None] = wanted.roles
    lost = [(name, key) for name, key, value in _facts(wanted) if value and not _agree(value, held.get((name, key)))]
    tags = [key for name, key in lost if name == "tags"]
    more = f" and {len(tags) - _MOST_NAMED_TAGS} more" if len(tags) > _MOST_NAMED_TAGS else ""
    listed = ", ".join(tags[:_MOST_NAMED_TAGS]) + more
    better = {"tags": f"tags ({listed})", "names": "band names" if wanted.form == "gdal" else "channel names"}
    return list(dict.fromkeys(better.get(name, name) for name, _ in lost))


def in_words(names: list[str]) -> str:
    return ", ".join(names[:-1]) + " and " * bool(names[1:]) + names[-1]

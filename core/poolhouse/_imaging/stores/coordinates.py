"""Where the cells of a Zarr array lie, by the coordinates and the grid mapping that xarray keeps beside it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import zarr

from ..._downsampling.placement import Placement
from .. import units
from ..axes import ImageAxis, are_named, for_tiff, letters_of
from ..meaning import Meaning

_LETTERS = {"time": "T", "channel": "C", "band": "C"} | {letter.lower(): letter for letter in "TCZYX"}
_ON_THE_GLOBE = {"lat": "Y", "latitude": "Y", "lon": "X", "longitude": "X"}


class _Spacing(NamedTuple):
    first: float
    step: float
    """It is 0 for a single cell."""


def _array_in(group: Any, name: str, shape: Sequence[int]) -> Any:
    found = group.get(name) if group is not None and name else None
    return found if isinstance(found, zarr.Array) and found.shape == tuple(shape) else None


def _spacing(coordinates: Any) -> _Spacing | None:
    """Return the spacing of numbers that are evenly spaced, as far as their type can say. Times have none."""
    if coordinates.dtype.kind not in "iuf" or not coordinates.size or "since" in str(coordinates.attrs.get("units")):
        return None
    stored = coordinates[:]
    values = stored.astype(float)
    step = (values[-1] - values[0]) / max(len(values) - 1, 1)
    rounding = 2 * float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0
    is_even = np.allclose(np.diff(values), step, 1e-3, min(rounding, abs(step) / 4))
    return _Spacing(float(values[0]), float(step)) if is_even and (step or len(values) == 1) else None


def _grid_mapping(group: Any, attributes: dict[str, Any]) -> Placement | None:
    """Read what rioxarray or GDAL wrote."""
    names = [attributes.get("grid_mapping"), *str(attributes.get("coordinates", "")).split()]
    mappings = [group[name].attrs for name in names if group is not None and name and name in group]
    mappings.append({"crs_wkt": attributes.get("_CRS", {}).get("wkt")})
    return next((one for one in map(Placement.of_grid_mapping, mappings) if one.crs), None)


def _of_rotated_grid(stated: Sequence[float], x: Any, y: Any) -> tuple[float, ...] | None:
    """Move a geotransform to the first of the cells that have these coordinates. It must then fit every corner."""
    terms: list[float] = []
    rows, columns = np.ix_([0, x.shape[0] - 1], [0, x.shape[1] - 1])
    for places, (across, down) in ((x, stated[1:3]), (y, stated[4:])):
        origins = places.oindex[rows.ravel(), columns.ravel()] - (columns + 0.5) * across - (rows + 0.5) * down
        if not np.ptp(origins) < (abs(across) + abs(down)) / 100:
            return None
        terms += [float(origins[0, 0]), across, down]
    return tuple(terms)


def _of_upright_grid(stated: Sequence[float], columns: Any, rows: Any) -> tuple[float, ...] | None:
    """Return the geotransform that gives these coordinates, if one does. It is as `stated` where they say nothing."""
    terms = list(stated)
    for coordinates, corner, size in ((columns, 0, 1), (rows, 3, 5)):
        if coordinates is not None:
            if not (spacing := _spacing(coordinates)):
                return None
            terms[corner : corner + 3], step = [0, 0, 0], spacing.step or terms[size]
            terms[corner], terms[size] = spacing.first - step / 2, step
    return tuple(terms) if terms[1] * terms[5] != terms[2] * terms[4] else None


def _placed(mapping: Placement, group: Any, sides: Sequence[Any], shape: Sequence[int]) -> Placement | None:
    """Take the transform from the coordinates of the rows and columns, as a slice leaves the stored one out of date."""
    (rows, columns), stated = sides, mapping.transform or [0] * 6
    if mapping.gcps:
        return mapping._replace(transform=None)  # its coordinates only count the cells
    if rows is not None or columns is not None:
        transform = _of_upright_grid(stated, columns, rows)
    elif None not in (rotated := [_array_in(group, name, shape) for name in ("xc", "yc")]):  # rioxarray's names
        transform = _of_rotated_grid(stated, *rotated)
    else:
        return mapping
    return mapping._replace(transform=transform) if transform else None


def _sized(axis: ImageAxis, coordinates: Any) -> ImageAxis:
    spacing = None if coordinates is None else _spacing(coordinates)
    if not spacing or spacing.step <= 0:
        return axis
    return axis._replace(offset=spacing.first, scale=spacing.step, unit=units.named(coordinates.attrs.get("units")))


def located(group: Any, array: Any, attributes: dict[str, Any]) -> tuple[Meaning, dict[str, Any]]:
    """Return the axes and the georeferencing of an array in this group, and its coordinates by name."""
    given = getattr(array.metadata, "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS")
    names = [name or "" for name in given or [""] * array.ndim]
    found = {name: _array_in(group, name, [size]) for name, size in zip(names, array.shape, strict=True)}
    stored = {name: one for name, one in found.items() if one is not None and name != "band"}
    axes = [ImageAxis(_LETTERS.get(name.lower(), "Q"), name) for name in names]
    mapping, placement, sides = _grid_mapping(group, attributes), None, []
    if mapping and not are_named(axes):
        axes = [axis._replace(letter=_ON_THE_GLOBE.get(axis.name.lower(), axis.letter)) for axis in axes]
    if mapping and {"Y", "X"} <= set(letters := letters_of(for_tiff(axes, array.shape))):
        sides = [letters.index(letter) for letter in "YX"]
        placement = _placed(mapping, group, [stored.get(names[at]) for at in sides], [array.shape[at] for at in sides])
    others = {name: one for name, one in stored.items() if not placement or names.index(name) not in sides}
    axes = [_sized(axis, others.get(axis.name)) for axis in axes]
    unread = {f"coordinates of {axis.name}" for axis in axes if axis.name in others and not axis.scale}
    unread |= {"georeferencing"} if mapping and not placement else set()
    form = "gdal" if placement else None
    return Meaning(tuple(axes), placement=placement, form=form, extras=frozenset(unread)), stored

"""The coordinates of blocks, given those of an xarray object's cells. xarray itself is never imported."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from .._errors import PoolError
from .._layer.arithmetic import plain_arithmetic
from .._layer.missing import Missing
from .._layer.windows import block_count
from .._types import Array
from .operation import Downsampling
from .params import Factors
from .placement import Placement, Stride

ByName = Mapping[Any, int | Fraction]
NEVER = np.iinfo(np.int64).min  # NaT


def _borders(size: int, factor: int | Fraction, trims: bool) -> Array:
    """Return where each block of an axis starts, and where the last ends, in cells."""
    count, factor = block_count(size, factor, trims), min(factor, size + 1)
    return np.minimum(np.arange(count + 1.0) * factor.numerator / factor.denominator, size)


def _between(low: Array, high: Array, share: Array) -> Array:
    """Interpolate numbers or times. A time keeps its unit."""
    if low.dtype.kind not in "mMO":
        return np.asarray(low + (high - low.astype(float)) * share)
    return np.asarray(low + (high - low) * share)


def _at_centres(cells: Array, axis: int, factor: int | Fraction, trims: bool) -> Array:
    """Interpolate along an axis of fractional blocks. A mean would lean towards the cells that a block has whole."""
    size, borders = cells.shape[axis], _borders(cells.shape[axis], factor, trims)
    centres = (borders[:-1] + borders[1:] - 1) / 2
    before = np.clip(centres.astype(int), 0, max(size - 2, 0))
    share = (centres - before).reshape(-1, *[1] * (cells.ndim - axis - 1))
    return _between(cells.take(before, axis), cells.take(before + 1, axis, mode="clip"), share)


def _means(cells: Array, factors: Factors, trims: bool) -> Array:
    """Return the number or the time at the centre of each block."""
    kind, missing = ("int64", Missing(NEVER, NEVER)) if cells.dtype.kind in "mM" else ("float64", Missing())
    whole = tuple(factor if factor.denominator == 1 else 1 for factor in factors)
    averaging = Downsampling(plain_arithmetic("avg", kind, kind, missing), cells.shape, whole, trims)
    means: Array = averaging.apply({"input": cells.astype(kind)})
    means = means.astype(cells.dtype) if kind == "int64" else means
    for axis, factor in enumerate(factors):
        means = means if factor.denominator == 1 else _at_centres(means, axis, factor, trims)
    return means if cells.dtype.kind in "iu" else means.astype(cells.dtype)


def _are_dates(cells: Array) -> bool:
    """Return whether these are cftime's dates, as climate models with their own calendars have."""
    return cells.size > 0 and all(hasattr(one, "calendar") for one in cells.flat)


def _longitudes(cells: Array, factors: Factors, trims: bool) -> Array:
    """Average along one axis at a time, so that a block that crosses the 0th or the 180th meridian stays on it."""
    means, has_wrapped = cells.astype(float), False
    for axis, factor in enumerate(factors):
        if factor > 1:
            turns = np.nan_to_num(np.diff(means, axis=axis, prepend=means.take([0], axis)) / 360).round().cumsum(axis)
            along = tuple(factor if at == axis else 1 for at in range(cells.ndim))
            means, has_wrapped = _means(means - 360 * turns, along, trims), has_wrapped or bool(turns.any())
    if not has_wrapped:
        return _means(cells, factors, trims)
    west = -180 if np.nanmin(cells) < 0 else 0
    return np.asarray((means - west) % 360 + west, cells.dtype if cells.dtype.kind == "f" else float)


def _are_longitudes(coord: Any) -> bool:
    units = str(coord.attrs.get("units", "degrees_east" if str(coord.name).lower() in ("lon", "longitude") else ""))
    is_named = re.fullmatch(r"degrees?_?e(ast)?", units.lower()) or coord.attrs.get("standard_name") == "longitude"
    return bool(is_named and coord.dtype.kind in "iuf" and coord.size)


def _centres(coord: Any, factors: Factors, trims: bool) -> Any:
    """Return the coordinates of the blocks' centres, or None if these are labels that have no mean."""
    if zone := getattr(coord.dtype, "tz", None):
        times = coord.to_index()
        return type(times)(_means(times.tz_convert(None).to_numpy(), factors, trims), tz="UTC").tz_convert(zone)
    if coord.dtype.kind == "O" and _are_dates(dates := coord.values):
        return _means((dates - dates.flat[0]).astype("m8[us]"), factors, trims).astype(object) + dates.flat[0]
    if _are_longitudes(coord):
        return _longitudes(coord.values, factors, trims)
    return _means(coord.values, factors, trims) if coord.dtype.kind in "iufmM" else None


def names_of_bounds(source: Any) -> set[Any]:
    """Return the variables that hold the two ends of each cell of a coordinate, by the CF conventions."""
    stated = (coord.attrs | coord.encoding for coord in source.coords.values())
    return {name for one in stated for key in ("bounds", "climatology") if isinstance(name := one.get(key), str)}


def names_of_measures(source: Any) -> set[str]:
    """Return the variables that hold the area or the volume of each cell, by the CF conventions."""
    variables = source.data_vars.values() if hasattr(source, "data_vars") else [source]
    stated = (str((one.attrs | one.encoding).get("cell_measures", "")) for one in variables)
    return {name for text in stated for name in re.findall(r":\s*(\S+)", text)}


def _totals(coord: Any, factors: Factors, trims: bool) -> Array:
    """Return the area or the volume of each block. An ocean model gives its cells of land none."""
    adding = plain_arithmetic("sum", "float64", "float64", Missing(np.nan, np.nan))
    return np.asarray(Downsampling(adding, coord.shape, factors, trims).apply({"input": coord.values.astype(float)}))


def _bounds(coord: Any, factors: Factors, trims: bool) -> Array:
    """Return the two ends of each block: those of its first and its last cell, or a place within a shared one."""
    if coord.shape[1:] != (2,) or factors[1] != 1:
        advice = f"leave it out with drop_vars({coord.name!r})"
        raise PoolError("input", f"input's {coord.name} holds the corners of cells, which cannot be reduced: {advice}.")
    ends, borders = coord.values, _borders(len(coord), factors[0], trims)
    falls = len(ends) > 1 and (ends[1, 0] < ends[0, 0]) != (ends[0, 1] < ends[0, 0])  # against the order of a pair
    near, far = ends.T[:: -1 if falls else 1]
    first, last = borders[:-1].astype(int), np.ceil(borders[1:]).astype(int) - 1
    found = [near[first], far[last]]
    if factors[0].denominator > 1:
        found = [_between(near[at], far[at], place - at) for at, place in ((first, borders[:-1]), (last, borders[1:]))]
    return np.stack(found[:: -1 if falls else 1], 1)


def _rows_and_columns(source: Any, dims: tuple[Any, ...]) -> list[Any]:
    """Return the names of the axes that a geotransform speaks of, as rioxarray finds them."""
    found = []
    for letter, long_name, default in (("y", "latitude", dims[-2]), ("x", "longitude", dims[-1])):
        stated = [dim for dim in dims if str(source[dim].attrs.get("axis")).lower() == letter]
        found.append(next(dim for dim in (letter, long_name, *stated, default) if dim in dims))
    return found


def _on_the_ground(result: Any, source: Any, dims: tuple[Any, ...], factors: ByName) -> None:
    """Keep a raster in its place. Its grid is regular, so a short last block counts as a whole one."""
    placements = {name: Placement.of_grid_mapping(coord.attrs) for name, coord in source.coords.items()}
    placements = {name: placement for name, placement in placements.items() if any(placement)}
    if not placements or len(dims) < 2:
        return
    sides = _rows_and_columns(source, dims)
    strides = [Stride(float(factors[dim])) for dim in sides]
    for name, placement in placements.items():
        result[name].attrs = source[name].attrs | placement.resampled(*strides).as_grid_mapping()
    transform = next(iter(placements.values())).transform or [0] * 6
    for dim, stride, stated in zip(sides, strides, (transform[5], transform[1]), strict=True):
        old = source[dim].values
        if dim in source.coords and stride.step > 1 and old.size and old.dtype.kind in "iuf":
            size = (float(old[-1]) - float(old[0])) / (len(old) - 1) if len(old) > 1 else stated
            if np.allclose(np.diff(old), size, 1e-3, 0):
                result.coords[dim] = dim, old[0] + size * stride.centre(np.arange(result.sizes[dim])), source[dim].attrs


def of_blocks(source: Any, dims: tuple[Any, ...], factors: ByName, trims: bool) -> Any:
    """Return the coordinates of a DataArray's or a Dataset's blocks. One that has no mean gives its first label.

    `dims` are the axes of the variable that may be a raster.
    """
    firsts = {dim: _borders(size, factors[dim], trims)[:-1].astype(int) for dim, size in source.sizes.items()}
    reduced = {dim: cells for dim, cells in firsts.items() if factors[dim] > 1}
    result = source.coords.to_dataset().isel(reduced, missing_dims="ignore").copy()
    bounds, measures = names_of_bounds(source), names_of_measures(source)
    for name, coord in source.coords.items():
        own = tuple(factors[dim] for dim in coord.dims)
        is_level = name in source.xindexes and source.xindexes.is_multi(name)
        if max(own, default=1) > 1 and not is_level:
            values = (_bounds if name in bounds else _totals if name in measures else _centres)(coord, own, trims)
            if values is not None:
                links = {key: one for key, one in coord.encoding.items() if key in ("bounds", "climatology")}
                result.coords[name] = coord.dims, values, coord.attrs, links
    _on_the_ground(result, source, dims, factors)
    return result.coords

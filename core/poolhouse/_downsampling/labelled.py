"""What an xarray DataArray has beyond its values. xarray itself is never imported."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import cf
from .._errors import refusal
from .._kernels import Rule
from .._types import Array
from .params import Downsampling
from .placement import Placement, Stride
from .step import Step


def in_order(factors: Any, dims: Sequence[Any]) -> Any:
    if not isinstance(factors, Mapping):
        return factors
    if not factors.keys() <= set(dims):
        raise refusal("factors", f"named as the input's axes are: {', '.join(map(str, dims))}", list(factors))
    return [factors.get(dim, 1) for dim in dims]


def _means(cells: Array, factors: tuple[int, ...], trims: bool) -> Array:
    """Return the mean of each block's numbers or times."""
    never = np.iinfo(np.int64).min  # NaT
    rule = (
        Rule("avg", "int64", "int64", never, never) if cells.dtype.kind in "mM" else Rule("avg", "float64", "float64")
    )
    step = Step(rule, factors, trims)
    means = step.new_output(cells, is_masked=False)
    step.fill(cells.astype(rule.in_type), means, None)
    return means if cells.dtype.kind in "iu" else means.astype(cells.dtype)


def _centres(coord: Any, factors: tuple[int, ...], trims: bool) -> Any:
    """Return the coordinates of the blocks' centres, or None if these are labels that have no mean."""
    if zone := getattr(coord.dtype, "tz", None):
        times = coord.to_index()
        return type(times)(_means(times.tz_convert(None).to_numpy(), factors, trims), tz="UTC").tz_convert(zone)
    return _means(coord.values, factors, trims) if coord.dtype.kind in "iufmM" else None


def _rows_and_columns(source: Any) -> list[Any]:
    """Return the names of the axes that a geotransform speaks of, as rioxarray finds them."""
    found = []
    for letter, long_name, default in (("y", "latitude", source.dims[-2]), ("x", "longitude", source.dims[-1])):
        stated = [dim for dim in source.dims if str(source[dim].attrs.get("axis")).lower() == letter]
        found.append(next(dim for dim in (letter, long_name, *stated, default) if dim in source.dims))
    return found


def _with_placement(attributes: dict[str, Any], down: Stride, across: Stride) -> dict[str, Any]:
    """Rescale what rioxarray keeps in the attributes of a grid mapping: a transform, control points and RPCs."""
    attributes = dict(attributes)
    points = attributes.get("gcps") or {"features": []}
    points = json.loads(points if isinstance(points, str) else json.dumps(points))
    transform = tuple(map(float, attributes.get("GeoTransform", "").split()))
    rpcs = json.loads(attributes.get("rpcs", "null"))
    moved = Placement(None, transform, tuple(one["properties"] for one in points["features"]), rpcs).resampled(
        down, across
    )
    for feature, properties in zip(points["features"], moved.gcps, strict=True):
        feature["properties"] = properties
    if moved.gcps:
        attributes["gcps"] = json.dumps(points) if isinstance(attributes["gcps"], str) else points
    if moved.transform:
        attributes["GeoTransform"] = " ".join(map(str, moved.transform))
    return attributes | ({"rpcs": json.dumps(moved.rpcs)} if moved.rpcs else {})


def _on_the_ground(result: Any, source: Any, factors: dict[Any, int]) -> None:
    """Keep a raster in its place. Its grid is regular, so a short last block counts as a whole one."""
    mappings = [
        name
        for name, coord in source.coords.items()
        if coord.attrs.keys() & {"GeoTransform", "gcps", "rpcs", "crs_wkt"}
    ]
    if not mappings or source.ndim < 2:
        return
    dims = _rows_and_columns(source)
    for name in mappings:
        result[name].attrs = _with_placement(source[name].attrs, *(Stride(factors[dim]) for dim in dims))
    for dim in dims:
        old = source[dim].values
        if dim in source.coords and factors[dim] > 1 and len(old) > 1 and old.dtype.kind in "iuf":
            size = (float(old[-1]) - float(old[0])) / (len(old) - 1)
            if np.allclose(np.diff(old), size, 1e-3, 0):
                centres = old[0] + size * Stride(factors[dim]).centre(np.arange(result.sizes[dim]))
                result.coords[dim] = dim, centres, source[dim].attrs


def like(source: Any, values: Any, attributes: dict[str, Any], first: Downsampling, level: int) -> Any:
    """Return a DataArray of the downsampled values. Coordinates that have no mean give each block's first label."""
    step = first.level(level)
    factors = dict(zip(source.dims, step.factors, strict=True))
    firsts = {
        dim: slice(0, size * factors[dim], factors[dim]) for dim, size in zip(source.dims, values.shape, strict=True)
    }
    coords = source.coords.to_dataset().isel(firsts, missing_dims="ignore").copy()
    for name, coord in source.coords.items():
        own = tuple(factors[dim] for dim in coord.dims)
        is_level = name in source.xindexes and source.xindexes.is_multi(name)
        if max(own, default=1) > 1 and not is_level and (centres := _centres(coord, own, step.trims)) is not None:
            coords.coords[name] = coord.dims, centres, coord.attrs
    attributes = dict(attributes)
    if step.rule.nodata is not None:
        fill = values.dtype.type(step.rule.fill)
        attributes |= {name: fill for name in cf.MISSING if name in attributes}
    result = type(source)(values, coords.coords, source.dims, source.name, attributes)
    result.encoding = {key: value for key, value in source.encoding.items() if key == "grid_mapping"}
    if source.encoding.keys() & cf.MISSING and step.rule.nodata is not None and not attributes.keys() & cf.MISSING:
        result.encoding["_FillValue"] = fill
    _on_the_ground(result, source, {dim: f**level for dim, f in zip(source.dims, first.factors, strict=True)})
    return result

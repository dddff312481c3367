"""What an xarray DataArray has beyond its values. xarray itself is never imported."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import cf
from .._errors import refusal
from .._layer.arithmetic import plain_arithmetic
from .._layer.missing import Missing
from .._types import Array
from .operation import Downsampling
from .placement import Placement, Stride


def in_order(factors: Any, dims: Sequence[Any]) -> Any:
    if not isinstance(factors, Mapping):
        return factors
    if not factors.keys() <= set(dims):
        raise refusal("factors", f"named as the input's axes are: {', '.join(map(str, dims))}", list(factors))
    return [factors.get(dim, 1) for dim in dims]


def _means(cells: Array, factors: tuple[int, ...], trims: bool) -> Array:
    """Return the mean of each block's numbers or times."""
    never = np.iinfo(np.int64).min  # NaT
    kind, missing = ("int64", Missing(never, never)) if cells.dtype.kind in "mM" else ("float64", Missing())
    averaging = Downsampling(plain_arithmetic("avg", kind, kind, missing), cells.shape, factors, trims)
    means: Array = averaging.apply({"input": cells.astype(kind)})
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


def _on_the_ground(result: Any, source: Any, factors: dict[Any, int]) -> None:
    """Keep a raster in its place. Its grid is regular, so a short last block counts as a whole one."""
    placements = {name: Placement.of_grid_mapping(coord.attrs) for name, coord in source.coords.items()}
    placements = {name: placement for name, placement in placements.items() if any(placement)}
    if not placements or source.ndim < 2:
        return
    dims = _rows_and_columns(source)
    strides = [Stride(factors[dim]) for dim in dims]
    for name, placement in placements.items():
        result[name].attrs = source[name].attrs | placement.resampled(*strides).as_grid_mapping()
    transform = next(iter(placements.values())).transform or [0] * 6
    for dim, stride, stated in zip(dims, strides, (transform[5], transform[1]), strict=True):
        old = source[dim].values
        if dim in source.coords and stride.step > 1 and old.size and old.dtype.kind in "iuf":
            size = (float(old[-1]) - float(old[0])) / (len(old) - 1) if len(old) > 1 else stated
            if np.allclose(np.diff(old), size, 1e-3, 0):
                result.coords[dim] = dim, old[0] + size * stride.centre(np.arange(result.sizes[dim])), source[dim].attrs


def like(source: Any, values: Any, attributes: dict[str, Any], first: Downsampling, level: int) -> Any:
    """Return a DataArray of the downsampled values. Coordinates that have no mean give each block's first label."""
    factors = dict(zip(source.dims, first.level(level).factors, strict=True))
    firsts = {
        dim: slice(0, size * factors[dim], factors[dim]) for dim, size in zip(source.dims, values.shape, strict=True)
    }
    coords = source.coords.to_dataset().isel(firsts, missing_dims="ignore").copy()
    for name, coord in source.coords.items():
        own = tuple(factors[dim] for dim in coord.dims)
        is_level = name in source.xindexes and source.xindexes.is_multi(name)
        if max(own, default=1) > 1 and not is_level and (centres := _centres(coord, own, first.trims)) is not None:
            coords.coords[name] = coord.dims, centres, coord.attrs
    result = type(source)(values, coords.coords, source.dims, source.name, attributes)
    result.encoding = {key: value for key, value in source.encoding.items() if key == "grid_mapping"}
    if first.arithmetic.nodata is not None:
        fill, stated = values.dtype.type(first.arithmetic.fill), attributes.keys() & cf.MISSING
        result.attrs = attributes | dict.fromkeys(stated, fill)
        if not stated and source.encoding.keys() & {*cf.MISSING, "rasterio_dtype"}:
            result.encoding["_FillValue"] = fill
    _on_the_ground(result, source, {dim: f**level for dim, f in zip(source.dims, first.factors, strict=True)})
    return result

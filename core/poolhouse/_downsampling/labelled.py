"""What an xarray DataArray has beyond its values. xarray itself is never imported."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import cf
from .._arrays.dispatch import package_of
from .._errors import PoolError, refusal
from . import coordinates
from .arrays import Reduced, reduced
from .levels import cumulative

UNCHANGED = {"factors": 1, "output_shape": None}
"""The keywords that may be given by name, with what each is on an axis that is not named."""


def in_order(keywords: dict[str, Any], dims: Sequence[Any]) -> dict[str, Any]:
    """Return the keywords with a list for each that was given by name."""
    named = {name: given for name in UNCHANGED if isinstance(given := keywords.get(name), Mapping)}
    for name, given in named.items():
        if not given.keys() <= set(dims):
            raise refusal(name, f"named as the input's axes are: {', '.join(map(str, dims))}", list(given))
    return keywords | {name: [given.get(dim, UNCHANGED[name]) for dim in dims] for name, given in named.items()}


def check_weights(weights: Any, source: Any) -> None:
    """Refuse a DataArray of weights that does not lie on the cells of a DataArray or a Dataset."""
    if not set(weights.dims) <= set(source.dims):
        raise refusal("weights", f"along the input's axes: {', '.join(map(str, source.dims))}", weights.dims)
    for dim, size in weights.sizes.items():
        is_labelled = dim in weights.indexes and dim in source.indexes
        if size != source.sizes[dim] or (is_labelled and not weights.indexes[dim].equals(source.indexes[dim])):
            advice = "weights.reindex_like(x) puts them in its order"
            raise PoolError("weights", f"weights must have the input's size and coordinates along {dim}: {advice}.")


def _lined_up(weights: Any, source: Any) -> Any:
    """Give a DataArray of weights the axes of `source`, with one cell on those that it lacks."""
    if package_of(weights) != "xarray":
        return weights
    check_weights(weights, source)
    absent = [dim for dim in source.dims if dim not in weights.dims]
    return weights.drop_vars(list(weights.coords)).expand_dims(absent).transpose(*source.dims)


def variables_of(
    source: Any, requests: list[dict[str, Any]], weights: Any, out: Any, threads: int | None
) -> tuple[list[tuple[Any, ...]], Reduced]:
    """Return each level of a DataArray as xarray takes a variable: its axes, values, attributes and encoding."""
    found = reduced(source, [in_order(one, source.dims) for one in requests], _lined_up(weights, source), out, threads)
    attributes, numbers = found.attributes, found.first.arithmetic
    encoding = {key: value for key, value in source.encoding.items() if key == "grid_mapping"}
    if numbers.nodata is not None:
        fill, stated = np.dtype(found.levels[0].dtype).type(numbers.fill), attributes.keys() & cf.MISSING
        attributes = attributes | dict.fromkeys(stated, fill)
        if not stated and source.encoding.keys() & {*cf.MISSING, "rasterio_dtype"}:
            encoding["_FillValue"] = fill
    return [(source.dims, values, attributes, encoding) for values in found.levels], found


def levels_of(source: Any, requests: list[dict[str, Any]], weights: Any, out: Any, threads: int | None) -> list[Any]:
    variables, found = variables_of(source, requests, weights, out, threads)
    results = []
    for (dims, values, attributes, encoding), factors in zip(variables, cumulative(found.steps), strict=True):
        coords = coordinates.of_blocks(source, dims, dict(zip(dims, factors, strict=True)), found.first.trims)
        results.append(type(source)(values, coords, dims, source.name, attributes))
        results[-1].encoding = dict(encoding)
    return results

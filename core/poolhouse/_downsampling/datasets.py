"""An xarray Dataset: each variable is reduced over the named axes that it has."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from .._arrays import cf
from .._arrays.dispatch import package_of
from .._errors import PoolError, refusal
from . import coordinates, labelled
from .levels import cumulative
from .params import checked_downsample, factors_of
from .placement import Placement

_OF_DATES = ("max", "min", "mode", "median")
"""These operations apply to dates. Under any other, a block gets its mean date."""


@contextlib.contextmanager
def _naming(variable: Any) -> Iterator[None]:
    try:
        yield
    except PoolError as error:
        advice = "" if error.parameter == "weights" else ", which drop_vars would leave out"
        raise PoolError(error.parameter, f"{error} That is for the variable {variable}{advice}.") from None


def _describing_cells(source: Any, op: str) -> list[Any]:
    """Return the variables that are treated as coordinates: the cells' bounds and sizes, grid mappings, and dates."""
    named = coordinates.names_of_bounds(source) | coordinates.names_of_measures(source)
    return [
        name
        for name, one in source.data_vars.items()
        if name in named
        or (one.dtype.kind == "M" and op not in _OF_DATES)
        or (not one.ndim and any(Placement.of_grid_mapping(one.attrs)))
    ]


def _for(variable: Any, keywords: dict[str, Any], op: str) -> dict[str, Any]:
    """Return the keywords as they apply to one variable. No integer is NaN, and labels have no mean."""
    own: dict[str, Any] = {
        name: {dim: size for dim, size in given.items() if dim in variable.dims}
        for name in labelled.UNCHANGED
        if (given := keywords.get(name)) is not None
    }
    if "flag_meanings" in variable.attrs and op == "avg":
        own["op"] = "mode"
    nodata = keywords["nodata"]
    is_nan = nodata is not None and math.isnan(float(nodata))
    return keywords | own | {"nodata": None if is_nan and variable.dtype.kind in "iub" else nodata}


def _reduced(variable: Any, requests: list[dict[str, Any]], weights: Any, threads: int | None) -> list[Any]:
    """Return each level of one variable. Dates are reduced as the integers that hold them, and NaT is missing."""
    if variable.dtype.kind != "M":
        return labelled.variables_of(variable, requests, weights, None, threads)[0]
    asked = [one | {"nodata": coordinates.NEVER, "output_dtype": None} for one in requests]
    levels, _ = labelled.variables_of(variable.astype("int64"), asked, weights, None, threads)
    return [(dims, values.astype(variable.dtype), attributes) for dims, values, attributes, _ in levels]


def levels_of(source: Any, requests: list[dict[str, Any]], weights: Any, threads: int | None) -> list[Any]:
    dims = list(source.sizes)
    for name, given in ((name, keywords.get(name)) for keywords in requests for name in labelled.UNCHANGED):
        if given is not None and not isinstance(given, Mapping):
            raise refusal(name, f"a mapping by name for a Dataset, whose axes are {', '.join(map(str, dims))}", given)
    if weights is not None:
        if package_of(weights) != "xarray":
            raise refusal("weights", "a DataArray for a Dataset, so that its axes have names", type(weights).__name__)
        labelled.check_weights(weights, source)
    params = [checked_downsample(labelled.in_order(keywords, dims)) for keywords in requests]
    steps = cumulative([factors_of(one, list(source.sizes.values())) for one in params])
    levels = [dict(zip(dims, factors, strict=True)) for factors in steps]
    order, source = list(source.data_vars), source.set_coords(described := _describing_cells(source, params[0].op))
    variables = {}
    for name, one in source.data_vars.items():
        variables[name] = [one.variable] * len(levels)
        if any(levels[-1][dim] > 1 for dim in one.dims):
            own = weights if weights is not None and set(weights.dims) & set(one.dims) else None
            asked = [_for(one, keywords, params[0].op) for keywords in requests]
            with _naming(name):
                variables[name] = _reduced(one, asked, own, threads)
    widest = max((one.dims for one in source.data_vars.values()), key=len, default=tuple(dims))
    results = []
    for at, factors in enumerate(levels):
        coords = coordinates.of_blocks(source, widest, factors, params[0].edge == "trim")
        result = type(source)({name: one[at] for name, one in variables.items()}, coords, cf.lasting(source.attrs))
        result = result.reset_coords(described)
        results.append(result[[*order, *result.coords]])
    return results

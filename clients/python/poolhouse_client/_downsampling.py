"""The flow of `downsample`: what it reads from its inputs, and where those can be cut."""

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from . import _wire
from ._errors import PoolError
from ._flows import Flow
from ._parts import Blocks, Box, Request, sent
from ._tensors import as_array, own_nodata
from ._wire import Array

_FINEST = 2**20
"""The service takes a fractional factor for the nearest fraction whose denominator is at most this."""


def _in_order(name: str, given: Any, dims: tuple[Any, ...] | None, unchanged: int | None) -> Any:
    if not isinstance(given, Mapping):
        return list(given) if isinstance(given, range) and len(given) <= 64 else given
    if dims is None:
        raise PoolError(name, f"{name} must be a list, unless the input is an xarray DataArray.")
    if not given.keys() <= set(dims):
        raise PoolError(name, f"{name} must be named as the input's axes are, {dims}; got {list(given)}.")
    return [given.get(dim, unchanged) for dim in dims]


def _factors(given: Any, shape: tuple[int, ...]) -> list[Fraction]:
    listed = given if isinstance(given, list) else [given] * min(len(shape), 2)
    if len(listed) != len(shape) or not all(type(n) in (int, float) and 1 <= n <= 2**40 for n in listed):
        allowed = f"a list with a number from 1 to 2**40 for each of the {len(shape)} axes of {list(shape)}"
        raise PoolError("factors", f"factors must be {allowed} (1 keeps an axis); got {given!r:.60}.")
    return [Fraction(factor).limit_denominator(_FINEST) for factor in listed]


def _factors_for(given: Any, shape: tuple[int, ...]) -> list[Fraction]:
    listed = given if isinstance(given, list) else [given]
    pairs = list(zip(listed, shape, strict=False))
    fits = all(n is None or (type(n) in (int, float) and 1 <= n <= size and n % 1 == 0) for n, size in pairs)
    if len(listed) != len(shape) or not fits:
        allowed = f"a list with a size for each axis, at most those of {list(shape)} (None keeps an axis)"
        raise PoolError("output_shape", f"output_shape must be {allowed}; got {given!r:.60}.")
    return [Fraction(size, int(n)) if n else Fraction(1) for n, size in pairs]


def _lined_up(weights: Any, x: Any) -> Any:
    """Give a DataArray of weights the axes of the DataArray `x`."""
    if not set(weights.dims) <= set(x.dims):
        raise PoolError("weights", f"weights must be along the input's axes, {x.dims}; got {weights.dims}.")
    for dim, size in weights.sizes.items():
        is_labelled = dim in weights.indexes and dim in x.indexes
        if size != x.sizes[dim] or (is_labelled and not weights.indexes[dim].equals(x.indexes[dim])):
            raise PoolError("weights", f"weights must have the input's size and coordinates along {dim}.")
    absent = [dim for dim in x.dims if dim not in weights.dims]
    return weights.drop_vars(list(weights.coords)).expand_dims(absent).transpose(*x.dims)


def _weights(given: Any, source: Any, shape: tuple[int, ...]) -> Array:
    """Return weights with as many axes as the input. Those that a broadcast repeats are sent only once."""
    if {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"} & {*getattr(given, "attrs", ())}:
        raise PoolError(
            "weights", "weights must be decoded (xarray's decode_cf does that), as attributes are not sent."
        )
    cells = as_array(
        _lined_up(given, source) if hasattr(given, "dims") and hasattr(source, "dims") else given, "weights"
    )
    if cells.ndim > len(shape) or any(
        n not in (1, size) for n, size in zip(cells.shape[::-1], shape[::-1], strict=False)
    ):
        detail = f"weights must be of a shape that broadcasts to the input's, {list(shape)}; got {list(cells.shape)}."
        raise PoolError("weights", detail)
    return cells[(*[None] * (len(shape) - cells.ndim), *(slice(None) if step else slice(1) for step in cells.strides))]


def _with_own_shape(factors: Sequence[Fraction], part: Request, box: Box) -> Request:
    if part.params["output_shape"] is None:
        return part
    shape = [len(side) * factor.denominator for side, factor in zip(box, factors, strict=True)]
    return part._replace(params={**part.params, "output_shape": shape})


def _blocks(factors: Sequence[Fraction], request: Request) -> Flow[Blocks]:
    """A part must start where a block and a cell both do. With the factor 3/2, that is every 3 cells, or 2 outputs."""
    x, trims = request.x, str(request.params["edge"]).strip().lower() == "trim"
    empties = {name: np.empty([0] * x.ndim, one.dtype) for name, one in request.inputs.items()}
    params = {**request.params, "factors": list(map(float, factors)), "output_shape": None}
    [empty] = yield from request._replace(inputs=empties, params=params).outputs()  # to check them and learn the type
    shape = [size // n if trims else -(-size // n) for size, n in zip(x.shape, factors, strict=True)]
    sizes, outputs = [n.numerator for n in factors], [n.denominator for n in factors]
    sources = {
        name: [at if size == x.shape[at] else -1 for at, size in enumerate(one.shape)]
        for name, one in request.inputs.items()
    }
    taps = math.prod(
        min(n, size) + (made > 1) * min(made, size) for n, made, size in zip(sizes, outputs, x.shape, strict=True)
    )
    restated = functools.partial(_with_own_shape, factors)
    return Blocks(sizes, sources, range(x.ndim), shape, empty.dtype.name, taps, restated=restated, outputs=outputs)


def _nodata(source: Any, x: Array, params: Mapping[str, Any]) -> Any:
    nodata, encoding = own_nodata(source, params["nodata"]), getattr(source, "encoding", {})
    was_masked = any(encoding.get(name) is not None for name in ("_FillValue", "missing_value"))
    was_masked |= "int" in str(encoding.get("rasterio_dtype"))
    gives_floats = x.dtype.kind == "f" and "float" in str(params["output_dtype"] or "float").lower()
    return math.nan if nodata is None and was_masked and gives_floats else nodata  # xarray has put NaN in their place


def _check_packing(source: Any, op: str) -> None:
    """The caller would apply the input's scale and offset to the result, so they must hold for it."""
    attributes = getattr(source, "attrs", {})
    scales = [*np.ravel(attributes.get("scale_factor", [])), *np.ravel(attributes.get("scales", []))]
    offsets = [*np.ravel(attributes.get("add_offset", [])), *np.ravel(attributes.get("offsets", []))]
    is_reversed = any(isinstance(one, np.number) and one < 0 for one in scales)
    has_offset = any(isinstance(one, np.number) and one != 0 for one in offsets)
    if (op == "sum" and has_offset) or (op in ("max", "min", "median") and is_reversed):
        advice = "decode it with xarray (open_zarr, decode_cf or mask_and_scale=True)"
        raise PoolError("input", f"input is packed, and its scale and offset would not hold for its {op}: {advice}.")


def downsample(
    source: Any, weights: Any, out: Any, params: dict[str, Any], concurrency: int, progress: bool
) -> Flow[Array]:
    if hasattr(source, "data_vars"):
        raise PoolError("input", "input must be one array: give each variable of the Dataset in turn.")
    x, dims = as_array(source), getattr(source, "dims", None)
    if not x.ndim:
        raise PoolError("input", "input must be an array with at least one axis; got a single value.")
    _check_packing(source, str(params["op"]).strip().lower())
    listed = _wire.plain("factors", _in_order("factors", params["factors"], dims, 1))
    shape = _wire.plain("output_shape", _in_order("output_shape", params["output_shape"], dims, None))
    if listed is not None and shape is not None:
        raise PoolError("output_shape", "output_shape must be unset if factors is given.")
    factors = _factors(listed, x.shape) if shape is None else _factors_for(shape, x.shape)
    inputs = {"input": x} if weights is None else {"input": x, "weights": _weights(weights, source, x.shape)}
    params = params | {"factors": listed, "output_shape": shape, "nodata": _nodata(source, x, params)}
    request = Request("downsample", inputs, params, out, concurrency, progress)
    result: Array = yield from sent(request, functools.partial(_blocks, factors))
    return result

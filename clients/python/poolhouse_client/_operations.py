"""The flows of the operations: what each reads from its inputs, and how those can be cut."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _unpooling, _wire
from ._errors import PoolError
from ._flows import Flow, post
from ._parts import Blocks, Request, sent
from ._tensors import as_array, own_nodata, with_own_output_params, with_own_params
from ._wire import Array


def _layer_over_batch(request: Request) -> Flow[dict[str, Any] | None]:
    """Return the service's account of the layer, or None unless the input is a batch of several items."""
    x = request.x
    if x.shape[:1] <= (1,) or not x.size:
        return None
    request.call()  # what cannot be sent is refused alike at any size
    about = yield from post("shape", {**request.params, "input": {"shape": x.shape, "dtype": x.dtype.name}})
    return about if about["params"]["data_format"].startswith("N") else None


def _batch_items(request: Request) -> Flow[Blocks | None]:
    if not (about := (yield from _layer_over_batch(request))):
        return None
    place, index_step = about["params"]["output_format"].index("N"), about.get("index_steps", [None])[0]
    taps = about["taps"] / len(request.x)
    return Blocks([1], {"input": [0]}, [place], about["shape"], about["dtype"], taps, index_step)


def pool(x: Any, out: Any, params: Mapping[str, Any], concurrency: int, progress: bool) -> Flow[Any]:
    params = with_own_params(x, params)
    return (yield from sent(Request("pool", {"input": as_array(x)}, params, out, concurrency, progress), _batch_items))


def _gradient_items(request: Request) -> Flow[Blocks | None]:
    if not (about := (yield from _layer_over_batch(request))):
        return None
    x, given = request.x, list(request.inputs["output_gradient"].shape)
    if given != about["shape"]:  # no part would show that its batch is too long
        allowed = f"of the shape of the layer's output, {about['shape']}"
        raise PoolError("output_gradient", f"output_gradient must be {allowed}; got {given}.")
    sources = {"input": [0], "output_gradient": [about["params"]["output_format"].index("N")]}
    return Blocks([1], sources, [0], list(x.shape), x.dtype.name, max(about["taps"], x.size) / len(x))


def gradient(
    x: Any, output_gradient: Any, out: Any, params: Mapping[str, Any], concurrency: int, progress: bool
) -> Flow[Array]:
    params = with_own_params(x, params)
    inputs = {"input": as_array(x), "output_gradient": as_array(output_gradient, "output_gradient")}
    result: Array = yield from sent(Request("gradient", inputs, params, out, concurrency, progress), _gradient_items)
    return result


def unpool(y: Any, indices: Any, out: Any, params: Mapping[str, Any], concurrency: int, progress: bool) -> Flow[Array]:
    params = with_own_output_params(y, params)
    inputs = {"input": as_array(y), "indices": as_array(indices, "indices")}
    result: Array = yield from sent(Request("unpool", inputs, params, out, concurrency, progress), _unpooling.items)
    return result


def _in_order(factors: Any, dims: tuple[Any, ...] | None) -> Any:
    if not isinstance(factors, Mapping):
        return factors
    if dims is None:
        raise PoolError("factors", "factors must be a list, unless the input is an xarray DataArray.")
    if not factors.keys() <= set(dims):
        raise PoolError("factors", f"factors must be named as the input's axes are, {dims}; got {list(factors)}.")
    return [factors.get(dim, 1) for dim in dims]


def _checked_factors(given: Any, shape: tuple[int, ...]) -> list[int]:
    factors = _wire.plain("factors", list(given) if isinstance(given, range) and len(given) == len(shape) else given)
    if not isinstance(factors, list):
        factors = [factors] * min(len(shape), 2)
    if len(factors) != len(shape) or not all(type(n) in (int, float) and n >= 1 and n % 1 == 0 for n in factors):
        allowed = f"a list with a positive integer for each of the {len(shape)} axes of {list(shape)} (1 keeps an axis)"
        raise PoolError("factors", f"factors must be {allowed}; got {given!r:.60}.")
    return [int(factor) for factor in factors]


def _whole_blocks(request: Request) -> Flow[Blocks]:
    x, factors, trims = request.x, request.params["factors"], str(request.params["edge"]).strip().lower() == "trim"
    nothing = request._replace(inputs={"input": np.empty([0] * x.ndim, x.dtype)})
    [empty] = yield from nothing.outputs()  # to check the keywords and learn the type
    shape = [size // n if trims else -(-size // n) for size, n in zip(x.shape, factors, strict=True)]
    axes = range(x.ndim)
    return Blocks(factors, {"input": axes}, axes, shape, empty.dtype.name, math.prod(map(min, factors, x.shape)))


def downsample(x: Any, out: Any, params: dict[str, Any], concurrency: int, progress: bool) -> Flow[Array]:
    nodata, encoding = own_nodata(x, params["nodata"]), getattr(x, "encoding", {})
    factors, x = _in_order(params["factors"], getattr(x, "dims", None)), as_array(x)
    was_masked = any(encoding.get(name) is not None for name in ("_FillValue", "missing_value"))
    was_masked |= "int" in str(encoding.get("rasterio_dtype"))
    gives_floats = x.dtype.kind == "f" and "float" in str(params["output_dtype"] or "float").lower()
    if nodata is None and was_masked and gives_floats:
        nodata = math.nan  # xarray has put it in the place of the missing cells
    if not x.ndim:
        raise PoolError("input", "input must be an array with at least one axis; got a single value.")
    params = params | {"factors": _checked_factors(factors, x.shape), "nodata": nodata}
    request = Request("downsample", {"input": x}, params, out, concurrency, progress)
    result: Array = yield from sent(request, _whole_blocks)
    return result

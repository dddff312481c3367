"""The flows of the operations: what each reads from its inputs, and how those can be cut."""

from collections.abc import Mapping
from typing import Any

from . import _unpooling
from ._errors import PoolError
from ._flows import Flow, post
from ._parts import Blocks, Request, sent
from ._tensors import as_array, with_own_output_params, with_own_params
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

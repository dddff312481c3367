"""How the batch of `unpool` is cut. A part must be given its own `output_shape`, and its own numbering."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _wire
from ._errors import PoolError
from ._flows import Flow, post
from ._parts import Blocks, Box, Request
from ._wire import Array

_NUMBERING = ("dialect", "variant", "data_format", "output_format")


def _numbering(params: Mapping[str, Any], shape: list[int]) -> Flow[dict[str, Any]]:
    """Ask about the simplest layer that has the same axes, and numbers the cells of this shape in the same way.

    The layer itself will not do: /shape describes `pool`, which refuses some of what `unpool` takes.
    """
    layer = {name: params.get(name) for name in _NUMBERING} | {"op": "max", "return_indices": True}
    layer["ksize" if params.get("output_size") is None else "output_size"] = 1
    return post("shape", layer | {"input": {"shape": shape}})


def _with_batch(params: Mapping[str, Any], rank: int, items: int) -> Mapping[str, Any]:
    """Return the parameters for so many items. A shape with a size for every axis starts with the batch."""
    shape = _wire.plain("output_shape", params.get("output_shape"))
    is_whole = isinstance(shape, list) and len(shape) == rank
    return {**params, "output_shape": [items, *shape[1:]]} if is_whole else params


def _result_shape(request: Request, batch: int) -> Flow[list[int]]:
    """Have the service unpool no items, which checks the parameters and the types, and gives the other sizes."""
    y, given = request.x, _wire.plain("output_shape", request.params.get("output_shape"))
    if (shape := request.inputs["indices"].shape) != y.shape:
        raise PoolError("indices", f"indices must be of the input's shape, {list(y.shape)}; got {list(shape)}.")
    items, params = y.shape[batch], _with_batch(request.params, y.ndim, 0)
    if params is not request.params and (isinstance(given[0], bool) or given[0] != items):
        raise PoolError("output_shape", f"output_shape must be {items} on axis N, as the input is; got {given}.")
    inputs = {name: cells[(slice(None),) * batch + (slice(0),)] for name, cells in request.inputs.items()}
    try:
        [empty] = yield from request._replace(inputs=inputs, params=params).outputs()
    except PoolError as error:  # it must quote the caller's shapes
        sent, own = params.get("output_shape"), given
        if error.parameter == "input":
            sent, own = list(inputs["input"].shape), list(y.shape)
        error.args = error.parameter, str(error).replace(str(sent), str(own))
        raise
    return [items, *empty.shape[1:]]


def _outside(indices: Array, limit: int) -> PoolError:
    """Return the refusal of the first index that names no cell."""
    at = next(at for at, row in enumerate(indices) if row.min() < 0 or int(row.max()) >= limit)
    is_outside = (indices[at] < 0) | (indices[at] >= limit)
    position = [at, *map(int, np.unravel_index(is_outside.argmax(), is_outside.shape))]
    found = f"got {indices[tuple(position)]} at position {position}"
    return PoolError("indices", f"indices must be from 0 to {limit - 1}; {found}. Check dialect and output_shape.")


def _restated(step: int, part: Request, box: Box) -> Request:
    """`step` is what each item before the part adds to its indices."""
    indices, offset = part.inputs["indices"], box[0].start * step
    inputs = {**part.inputs, "indices": indices - offset} if offset else part.inputs
    return part._replace(inputs=inputs, params=_with_batch(part.params, indices.ndim, len(box[0])))


def items(request: Request) -> Flow[Blocks | str | None]:
    """Return the items of the batch as blocks, if no index leaves its own item.

    All the indices are checked here. A part could not tell a wrong index from one of another part, and its refusal
    would have the wrong position.
    """
    y, indices = request.x, request.inputs["indices"]
    if not y.size:
        return None
    request.call()  # what cannot be sent is refused alike at any size
    layout = (yield from _numbering(request.params, [1] * y.ndim))["params"]["output_format"]
    if "N" not in layout or y.shape[batch := layout.index("N")] == 1:
        return None
    shape = yield from _result_shape(request, batch)
    steps = (yield from _numbering(request.params, shape))["index_steps"]
    limit = max(step * size for step, size in zip(steps, shape, strict=True))
    others = tuple(at for at in range(y.ndim) if at != batch)
    lowest, highest = indices.min(others), indices.max(others)
    if lowest.min() < 0 or int(highest.max()) >= limit:
        raise _outside(indices, limit)
    if step := steps[0]:
        owners = np.stack([lowest, highest]).astype(np.int64) // step
        if (strays := np.flatnonzero((owners != np.arange(shape[0])).any(0))).size:
            return (
                f"The batch cannot be split, as an index of item {strays[0]} points into another item. In this dialect"
                " indices count through the whole tensor, so check that they are numbered that way."
            )
    taps = (math.prod(shape) + y.size) / shape[0]
    sources = dict.fromkeys(request.inputs, (batch,))
    return Blocks([1], sources, [0], shape, y.dtype.name, taps, restated=functools.partial(_restated, step))

"""The flow of `downsample`. A large input goes in parts of whole blocks, which are independent of each other."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from . import _flows, _wire
from ._errors import LimitError, PoolError
from ._flows import Flow
from ._tensors import as_array, own_nodata
from ._wire import Array, Call

Box = tuple[range, ...]
"""Some blocks: a range of outputs on each axis."""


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


def _cut(box: Box, most: int, strides: tuple[int, ...]) -> Iterator[Box]:
    """Into boxes of at most so many blocks, along the axes whose cells lie furthest apart."""
    lengths = [len(side) for side in box]
    for at in sorted(range(len(box)), key=lambda at: -abs(strides[at])):
        lengths[at] = min(max(lengths[at] * most // math.prod(lengths), 1), lengths[at])
    sides = ([side[at : at + n] for at in range(0, len(side), n)] for side, n in zip(box, lengths, strict=True))
    return itertools.product(*sides)


def _in_parts(x: Array, out: Any, params: dict[str, Any], concurrency: int, progress: bool) -> Flow[Array]:
    # An empty input has the parameters checked, and tells the output's type.
    [empty] = _wire.arrays((yield _wire.array_call("downsample", np.empty([0] * x.ndim, x.dtype), params)))
    factors, trims = params["factors"], str(params["edge"]).strip().lower() == "trim"
    shape = [size // n if trims else -(-size // n) for size, n in zip(x.shape, factors, strict=True)]
    result = _flows.checked_out(out, shape, empty.dtype.name)
    if not result.size:
        return result
    source = x.copy() if np.may_share_memory(x, result) else x
    limits, taps = _wire.document((yield Call("GET", "info")))["limits"], math.prod(map(min, factors, x.shape))
    most = max(1, int(1 / _flows.load(taps * x.itemsize, result.itemsize, taps, limits, concurrency)))

    def send(box: Box) -> Flow[None]:
        cells = source[tuple(slice(side.start * n, side.stop * n) for side, n in zip(box, factors, strict=True))]
        [answer] = _wire.arrays((yield _wire.array_call("downsample", cells, params)))
        result[tuple(slice(side.start, side.stop) for side in box)] = answer
        bar.update(answer.size)

    def part(box: Box) -> Flow[None]:
        nonlocal most
        if (blocks := math.prod(map(len, box))) <= most:
            try:
                return (yield from send(box))
            except LimitError:  # a proxy's limit, which /info does not know
                if blocks == 1:
                    raise
                most = min(most, blocks // 2)
        for smaller in _cut(box, most, source.strides):
            yield from part(smaller)

    with tqdm(total=result.size, unit="block", unit_scale=True, disable=not progress) as bar:
        yield map(part, _cut(tuple(map(range, shape)), most, source.strides))
    return result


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
    if x.nbytes <= _flows.SMALL and not progress:
        with contextlib.suppress(LimitError):
            return (yield from _flows.whole("downsample", x, out, params))[0]
    return (yield from _in_parts(x, out, params, concurrency, progress))

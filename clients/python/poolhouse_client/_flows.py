"""What each method asks of the service, without I/O, so that both clients drive the same logic.

A flow is a generator. It yields a Call and is sent its response, or yields flows to be run side by side.
"""

import contextlib
import math
from collections.abc import Generator, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from . import _wire
from ._errors import LimitError, PoolError, UnavailableError
from ._tensors import as_array, with_own_params
from ._wire import Array, Call

T = TypeVar("T")
Flow = Generator["Call | Iterator[Flow[None]]", Any, T]

SMALL = 1 << 20
"""Up to this size a request is simply tried; the limits are looked up only if it is refused."""
_PART = 16 << 20
"""The most that one part sends, and gets back."""


def post(path: str, fields: Mapping[str, Any]) -> Flow[dict[str, Any]]:
    return _wire.document((yield _wire.json_call(path, fields)))


def with_tensors(path: str, fields: Mapping[str, Any], **tensors: Any) -> Flow[dict[str, Any]]:
    encoded = {name: _wire.tensor(value, name) for name, value in tensors.items() if value is not None}
    return (yield from post(path, with_own_params(tensors["input"], fields) | encoded))


def probe(path: str) -> Flow[bool]:
    try:
        yield Call("GET", path)
    except UnavailableError:
        return False
    return True


def checked_out(out: Array | None, shape: list[int], dtype: str) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    is_writable = isinstance(out, np.ndarray) and out.flags.writeable
    if not is_writable or (list(out.shape), out.dtype.name) != (shape, dtype):
        raise PoolError("out", f"out must be a writable NumPy array, {dtype} of shape {shape}.")
    return out


def whole(path: str, x: Array, out: Any, params: Mapping[str, Any]) -> Flow[list[Array]]:
    values, *indices = _wire.arrays((yield _wire.array_call(path, x, params)))
    out = checked_out(out, list(values.shape), values.dtype.name)
    out[...] = values
    return [out, *indices]


def load(body: int, output: int, taps: int, limits: dict[str, int], concurrency: int) -> float:
    """How many parts this much fills. An output may be encoded once more, and parts in flight share the memory."""
    return max(
        body / min(limits["max_body_bytes"], _PART),
        output / min(limits["max_output_bytes"], _PART),
        taps / limits["max_taps"],
        (2 * body + 3 * output) * concurrency / limits["max_inflight_bytes"],
    )


def _items_per_part(x: Array, about: dict[str, Any], limits: dict[str, int], concurrency: int) -> int:
    each = np.dtype(about["dtype"]).itemsize + 8 * ("index_steps" in about)
    parts = load(x.nbytes, math.prod(about["shape"]) * each, about["taps"], limits, concurrency)
    return max(1, int(len(x) / max(parts, 1)))


def _in_parts(x: Array, out: Any, params: Mapping[str, Any], concurrency: int, progress: bool) -> Flow[list[Array]]:
    _wire.array_call("pool", x, params)  # what cannot be sent is refused alike at any size
    about = yield from post("shape", {**params, "input": {"shape": x.shape, "dtype": x.dtype.name}})
    if not about["params"]["data_format"].startswith("N") or not x.size:
        return (yield from whole("pool", x, out, params))
    limits = _wire.document((yield Call("GET", "info")))["limits"]
    items, before = _items_per_part(x, about, limits, concurrency), about["params"]["output_format"].index("N")
    results = [checked_out(out, about["shape"], about["dtype"])]
    results += [np.empty(about["shape"], np.int64)] if "index_steps" in about else []
    source = x.copy() if np.may_share_memory(x, results[0]) else x

    def part(start: int, stop: int) -> Flow[None]:
        try:
            answers = _wire.arrays((yield _wire.array_call("pool", source[start:stop], params)))
        except LimitError:  # a proxy's limit, which /info does not know
            if stop - start == 1:
                raise
            yield from part(start, (start + stop) // 2)
            yield from part((start + stop) // 2, stop)
            return
        if len(answers) > 1:
            answers[1] += start * about["index_steps"][0]
        for result, answer in zip(results, answers, strict=True):
            result[(*[slice(None)] * before, slice(start, stop))] = answer
        bar.update(stop - start)

    with tqdm(total=len(x), unit="item", disable=not progress) as bar:
        yield (part(start, min(start + items, len(x))) for start in range(0, len(x), items))
    return results


def pool(x: Any, out: Any, params: Mapping[str, Any], concurrency: int, progress: bool) -> Flow[Any]:
    params, x, results = with_own_params(x, params), as_array(x), None
    if x.shape[:1] <= (1,):  # nothing to split
        results = yield from whole("pool", x, out, params)
    elif x.nbytes <= SMALL and not progress:
        with contextlib.suppress(LimitError):
            results = yield from whole("pool", x, out, params)
    results = results or (yield from _in_parts(x, out, params, concurrency, progress))
    return tuple(results) if len(results) > 1 else results[0]

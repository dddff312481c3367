"""Send any operation's input, whole if it is small, and otherwise in parts that are independent of each other."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from . import _wire
from ._errors import LimitError, PoolError
from ._flows import Flow
from ._wire import Array, Call

_SMALL = 1 << 20
"""Up to this size a request is simply tried; the limits are looked up only if it is refused."""
_PART = 16 << 20
"""The most that one part sends, and gets back."""
Box = tuple[range, ...]
"""Some blocks: a range of outputs on each axis that can be cut."""


class Blocks(NamedTuple):
    """How an input can be cut along its leading axes, and what the whole result is like."""

    factors: Sequence[int]
    """A block's size on each of those axes."""
    places: Sequence[int]
    """The axis of the output that each of them becomes."""
    shape: list[int]
    dtype: str
    taps: float
    """The work of one block."""
    index_step: int | None = None
    """If there are indices, what one step along the first axis adds to them."""


class Request(NamedTuple):
    path: str
    x: Array
    params: Mapping[str, Any]
    out: Any
    concurrency: int
    progress: bool

    def outputs_of(self, cells: Array) -> Flow[list[Array]]:
        return _wire.arrays((yield _wire.array_call(self.path, cells, self.params)))


def _checked_out(out: Array | None, shape: list[int], dtype: str) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    is_writable = isinstance(out, np.ndarray) and out.flags.writeable
    if not is_writable or (list(out.shape), out.dtype.name) != (shape, dtype):
        raise PoolError("out", f"out must be a writable NumPy array, {dtype} of shape {shape}.")
    return out


def _whole(request: Request) -> Flow[list[Array]]:
    values, *indices = yield from request.outputs_of(request.x)
    out = _checked_out(request.out, list(values.shape), values.dtype.name)
    out[...] = values
    return [out, *indices]


def _load(body: float, output: float, taps: float, limits: dict[str, int], concurrency: int) -> float:
    """Return how many parts this fills. An output may be encoded once more, and parts in flight share the memory."""
    return max(
        body / min(limits["max_body_bytes"], _PART),
        output / min(limits["max_output_bytes"], _PART),
        taps / limits["max_taps"],
        (2 * body + 3 * output) * concurrency / limits["max_inflight_bytes"],
    )


def _cut(box: Box, most: int, strides: tuple[int, ...]) -> Iterator[Box]:
    """Cut a box into boxes of at most so many blocks, along the axes whose cells lie furthest apart."""
    lengths = [len(side) for side in box]
    for at in sorted(range(len(box)), key=lambda at: -abs(strides[at])):
        lengths[at] = min(max(lengths[at] * most // math.prod(lengths), 1), lengths[at])
    sides = ([side[at : at + n] for at in range(0, len(side), n)] for side, n in zip(box, lengths, strict=True))
    return itertools.product(*sides)


def _in_parts(request: Request, blocks: Blocks) -> Flow[list[Array]]:
    x, results = request.x, [_checked_out(request.out, blocks.shape, blocks.dtype)]
    results += [] if blocks.index_step is None else [np.empty(blocks.shape, np.int64)]
    if not results[0].size:
        return results
    x = x.copy() if np.may_share_memory(x, results[0]) else x
    every = tuple(range(blocks.shape[at]) for at in blocks.places)
    count, limits = math.prod(map(len, every)), _wire.document((yield Call("GET", "info")))["limits"]
    body, output = x[tuple(map(slice, blocks.factors))].nbytes, sum(result.nbytes for result in results) / count
    most = max(1, int(1 / _load(body, output, blocks.taps, limits, request.concurrency)))

    def send(box: Box) -> Flow[None]:
        reads = tuple(slice(side.start * n, side.stop * n) for side, n in zip(box, blocks.factors, strict=True))
        answers = yield from request.outputs_of(x[reads])
        if blocks.index_step:
            answers[1] += box[0].start * blocks.index_step
        for result, answer in zip(results, answers, strict=True):
            writes = {at: slice(side.start, side.stop) for at, side in zip(blocks.places, box, strict=True)}
            result[tuple(writes.get(at, slice(None)) for at in range(result.ndim))] = answer
        bar.update(math.prod(map(len, box)))

    def part(box: Box) -> Flow[None]:
        nonlocal most
        if (size := math.prod(map(len, box))) <= most:
            try:
                return (yield from send(box))
            except LimitError:  # a proxy's limit, which /info does not know
                if size == 1:
                    raise
                most = min(most, size // 2)
        for smaller in _cut(box, most, x.strides):
            yield from part(smaller)

    with tqdm(total=count, unit="block", unit_scale=count > 9999, disable=not request.progress) as bar:
        yield map(part, _cut(every, most, x.strides))
    return results


def sent(request: Request, find_blocks: Callable[[Request], Flow[Blocks | None]]) -> Flow[Any]:
    """Return the output, or a tuple of the outputs. `find_blocks` gives None if the input cannot be cut."""
    results = None
    if request.x.nbytes <= _SMALL and not request.progress:
        with contextlib.suppress(LimitError):
            results = yield from _whole(request)
    if not results:
        blocks = yield from find_blocks(request)
        results = yield from (_in_parts(request, blocks) if blocks else _whole(request))
    return tuple(results) if len(results) > 1 else results[0]

"""Send any operation's inputs, whole if they are small, and otherwise in parts that are independent of each other."""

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
"""Some blocks: a range of them on each axis that can be cut."""


class Blocks(NamedTuple):
    """How the inputs can be cut along some of their axes, and what the whole result is like."""

    factors: Sequence[int]
    """A block's size on each of those axes."""
    sources: Mapping[str, Sequence[int]]
    """Which axes they are in each input. One along which an input is broadcast is -1."""
    places: Sequence[int]
    """The axis of the output that each of them becomes."""
    shape: list[int]
    dtype: str
    taps: float
    """The work of one block."""
    index_step: int | None = None
    """If the result has indices, what one step along the first of those axes adds to them."""
    restated: Callable[["Request", Box], "Request"] = lambda part, box: part
    """It rewrites whatever a part still says in terms of the whole."""
    outputs: Sequence[int] = ()
    """How many outputs a block has on each of those axes, unless that is always one."""

    @property
    def lengths(self) -> Sequence[int]:
        return self.outputs or [1] * len(self.factors)


class Request(NamedTuple):
    path: str
    inputs: Mapping[str, Array]
    """The first is called `input`."""
    params: Mapping[str, Any]
    out: Any
    concurrency: int
    progress: bool

    @property
    def x(self) -> Array:
        return self.inputs["input"]

    @property
    def nbytes(self) -> int:
        return sum(cells.nbytes for cells in self.inputs.values())

    def call(self) -> Call:
        return _wire.array_call(self.path, self.inputs, self.params)

    def outputs(self) -> Flow[list[Array]]:
        return _wire.arrays((yield self.call()))


def _at(array: Array, axes: Sequence[int], box: Box, factors: Sequence[int]) -> tuple[slice, ...]:
    """Return where a box lies in an array, whose blocks have these sizes on these axes."""
    cuts = {at: slice(side.start * n, side.stop * n) for at, side, n in zip(axes, box, factors, strict=True)}
    return tuple(cuts.get(at, slice(None)) for at in range(array.ndim))


def _part_of(request: Request, blocks: Blocks, box: Box) -> Request:
    inputs = {name: x[_at(x, blocks.sources[name], box, blocks.factors)] for name, x in request.inputs.items()}
    return blocks.restated(request._replace(inputs=inputs), box)


def _checked_out(out: Array | None, shape: list[int], dtype: str) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    is_writable = isinstance(out, np.ndarray) and out.flags.writeable
    if not is_writable or (list(out.shape), out.dtype.name) != (shape, dtype):
        raise PoolError("out", f"out must be a writable NumPy array, {dtype} of shape {shape}.")
    return out


def _whole(request: Request) -> Flow[list[Array]]:
    values, *indices = yield from request.outputs()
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


def _cut(box: Box, most: int, strides: Sequence[int]) -> Iterator[Box]:
    """Cut a box into boxes of at most so many blocks, along the axes whose cells lie furthest apart."""
    lengths = [len(side) for side in box]
    for at in sorted(range(len(box)), key=lambda at: -abs(strides[at])):
        lengths[at] = min(max(lengths[at] * most // math.prod(lengths), 1), lengths[at])
    sides = ([side[at : at + n] for at in range(0, len(side), n)] for side, n in zip(box, lengths, strict=True))
    return itertools.product(*sides)


def _most_blocks(request: Request, blocks: Blocks, count: int) -> Flow[int]:
    """Return how many of the `count` blocks go into one part."""
    limits, first = _wire.document((yield Call("GET", "info")))["limits"], (range(1),) * len(blocks.factors)
    block, cell_bytes = _part_of(request, blocks, first), np.dtype(blocks.dtype).itemsize
    output = -(-math.prod(blocks.shape) // count) * (cell_bytes + 8 * (blocks.index_step is not None))
    if output > limits["max_output_bytes"]:
        yield from block.outputs()  # the service refuses it, before memory is taken for the whole result
    framing = block.call().size - block.nbytes
    limits["max_body_bytes"] = max(1, limits["max_body_bytes"] - framing)
    return max(1, int(1 / _load(block.nbytes, output, blocks.taps, limits, request.concurrency)))


def _new_results(request: Request, blocks: Blocks) -> list[Array]:
    indices = [] if blocks.index_step is None else [np.empty(blocks.shape, np.int64)]
    return [_checked_out(request.out, blocks.shape, blocks.dtype), *indices]


def _in_parts(request: Request, blocks: Blocks) -> Flow[list[Array]]:
    if not math.prod(blocks.shape):
        return _new_results(request, blocks)
    every = tuple(range(-(-blocks.shape[at] // n)) for at, n in zip(blocks.places, blocks.lengths, strict=True))
    count, strides = math.prod(map(len, every)), [request.x.strides[at] for at in blocks.sources["input"]]
    most = yield from _most_blocks(request, blocks, count)
    results = _new_results(request, blocks)
    apart = {name: x.copy() if np.may_share_memory(x, results[0]) else x for name, x in request.inputs.items()}
    request = request._replace(inputs=apart)

    def send(box: Box) -> Flow[None]:
        answers = yield from _part_of(request, blocks, box).outputs()
        if blocks.index_step:
            answers[1] += box[0].start * blocks.index_step
        for result, answer in zip(results, answers, strict=True):
            result[_at(result, blocks.places, box, blocks.lengths)] = answer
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
        for smaller in _cut(box, most, strides):
            yield from part(smaller)

    with tqdm(total=count, unit="block", unit_scale=count > 9999, disable=not request.progress) as bar:
        yield map(part, _cut(every, most, strides))
    return results


def _uncut(request: Request, reason: str | None) -> Flow[list[Array]]:
    try:
        return (yield from _whole(request))
    except LimitError as error:
        error.args = error.parameter, f"{error} {reason}" if reason else str(error)
        raise


def sent(request: Request, find_blocks: Callable[[Request], Flow[Blocks | str | None]]) -> Flow[Any]:
    """Return the output, or a tuple of the outputs.

    If the inputs cannot be cut, `find_blocks` gives None, or a sentence that says why.
    """
    results = None
    if request.nbytes <= _SMALL and not request.progress:
        with contextlib.suppress(LimitError):
            results = yield from _whole(request)
    if not results:
        blocks = yield from find_blocks(request)
        results = yield from (_in_parts(request, blocks) if isinstance(blocks, Blocks) else _uncut(request, blocks))
    return tuple(results) if len(results) > 1 else results[0]

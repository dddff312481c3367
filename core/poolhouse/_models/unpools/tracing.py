"""Follow an unpool's indices back to their max, and work out how the nodes on the way number them."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._frameworks.findings import FoundLayer, Unmodelled
from ..._frameworks.flow import MOST_VISITS
from ..._frameworks.scattering import Combined, Counted, FoundUnpool, Integers, Reshaped, Table
from ..._layer.geometry import spatial
from ..._layer.layer import INDEX_ORDERS, checked

_FROM_OUTSIDE = "Its indices come from outside its graph, so it is not known how they are numbered."
_UNFOLLOWED = "Its indices come through {}, which poolhouse cannot follow back to a max that it has read."
_IRREGULAR = "Its indices are renumbered in a way that poolhouse cannot follow."

Steps = dict[str, int]
"""What one step along each axis of a max's input adds to an index, by the axis's letter."""


def row_major(sizes: Mapping[str, Any], counted: str = "NCDHW") -> dict[str, Any]:
    """Return the steps of indices that count along these axes, of which the last is the fastest.

    The sizes are integers or expressions.
    """
    order = [letter for letter in counted if letter in sizes]
    steps = {letter: math.prod(sizes[later] for later in order[at + 1 :]) for at, letter in enumerate(order)}
    return {letter: steps.get(letter, 0) for letter in sizes}


class Max(NamedTuple):
    """A max that gives indices."""

    number: int
    """Its position among the model's layers."""
    sizes: dict[str, int]
    """Those of its input, by their letters."""
    pooled: list[int]
    """The shape of its indices."""
    steps: Steps

    @classmethod
    def of(cls, number: int, layer: FoundLayer, integers: Integers) -> "Max":
        letters, handle = layer.params["data_format"], layer.handle
        given, pooled = integers.sizes(handle.input), integers.sizes(handle.indices)
        leading = letters.removesuffix(spatial(letters))
        if given is None or pooled is None or len(given) != len(letters) or leading not in ("NC", "C"):
            raise Unmodelled("The input of its max is not known to have its channels first.")
        sizes, order = dict(zip(letters, given, strict=True)), checked(layer.params).runtime.dialect.index_order
        counted = leading + spatial(letters)[::-1] if layer.is_column_major else INDEX_ORDERS[order]
        return cls(number, sizes, given[: len(leading)] + pooled[len(leading) :], row_major(sizes, counted))


@dataclass(frozen=True)
class Indices:
    """A tensor with the indices of a max in their order. Each is `start`, plus its coordinates times `steps`."""

    max: Max
    shape: list[int]
    steps: Steps
    tensors: tuple[Hashable, ...]
    """It, and each tensor on the way from the max."""
    start: int = 0
    has_unread_offsets: bool = False
    """Whether a table that is external data was added to each plane. `steps` leave it out."""

    def along(self, axis: int, step: int) -> Steps:
        """Return the steps once each index has `step` times its position on a leading axis added to it."""
        batch, channels = self.max.sizes.get("N", 1), self.max.sizes["C"]
        counts = {(1, batch): (step, 0), (batch, channels): (0, step), (1, batch * channels): (step * channels, step)}
        if (more := counts.get((math.prod(self.shape[:axis]), self.shape[axis]))) is None:
            raise Unmodelled(_IRREGULAR)
        added = dict(zip("NC", more, strict=True))
        return {letter: own + added.get(letter, 0) for letter, own in self.steps.items()}


class _Ramp(NamedTuple):
    """Integers that grow evenly along each axis. `steps` are None if the integers are external data."""

    shape: list[int]
    start: int
    steps: list[int] | None


def _ramp_of(table: Table) -> _Ramp:
    if (values := table.values) is None:
        return _Ramp(table.shape, 0, None)
    if not values.size:
        raise Unmodelled(_IRREGULAR)
    steps = []
    for axis in range(values.ndim):
        gaps = np.diff(values, axis=axis)
        steps.append(int(gaps.flat[0]) if gaps.size else 0)
        if (gaps != steps[-1]).any():
            raise Unmodelled(_IRREGULAR)
    return _Ramp(table.shape, int(values.flat[0]), steps)


def _reshaped_ramp(ramp: _Ramp, shape: list[int]) -> _Ramp:
    def dense(sizes: list[int], last: int) -> list[int]:
        return [last * math.prod(sizes[at + 1 :]) if size != 1 else 0 for at, size in enumerate(sizes)]

    if ramp.steps is None:
        return ramp._replace(shape=shape)
    long = [(size, step) for size, step in zip(ramp.shape, ramp.steps, strict=True) if size != 1]
    sizes, steps = [size for size, _ in long], [step for _, step in long]
    if sizes == [size for size in shape if size != 1]:
        return _Ramp(shape, ramp.start, [0 if size == 1 else steps.pop(0) for size in shape])
    if not steps or steps != dense(sizes, steps[-1]):
        raise Unmodelled(_IRREGULAR)
    return _Ramp(shape, ramp.start, dense(shape, steps[-1]))


def _widened(ramp: _Ramp, rank: int) -> _Ramp:
    extra = rank - len(ramp.shape)
    return _Ramp([1] * extra + ramp.shape, ramp.start, None if ramp.steps is None else [0] * extra + ramp.steps)


def _times(ramp: _Ramp, factor: int) -> _Ramp:
    return _Ramp(ramp.shape, ramp.start * factor, ramp.steps and [step * factor for step in ramp.steps])


def _is_one_number(ramp: _Ramp) -> bool:
    return ramp.steps is not None and math.prod(ramp.shape) == 1


def _combined_ramps(operation: str, first: _Ramp, second: _Ramp) -> _Ramp:
    rank = max(len(first.shape), len(second.shape))
    first, second = _widened(first, rank), _widened(second, rank)
    if operation == "*" and any(map(_is_one_number, (first, second))):
        return _times(first, second.start) if _is_one_number(second) else _times(second, first.start)
    pairs = list(zip(first.shape, second.shape, strict=True))
    if operation != "+" or first.steps is None or second.steps is None or any(len({1, *one}) > 2 for one in pairs):
        raise Unmodelled(_IRREGULAR)
    steps = [one + other for one, other in zip(first.steps, second.steps, strict=True)]
    return _Ramp([*map(max, pairs)], first.start + second.start, steps)


def _offset(indices: Indices, ramp: _Ramp) -> Indices:
    if len(ramp.shape) > len(indices.shape):
        raise Unmodelled(_IRREGULAR)
    ramp = _widened(ramp, len(indices.shape))
    for axis, (size, step) in enumerate(zip(ramp.shape, ramp.steps or [0] * len(ramp.shape), strict=True)):
        if size not in (1, indices.shape[axis]):
            raise Unmodelled(_IRREGULAR)
        indices = indices if size == 1 else replace(indices, steps=indices.along(axis, step))
    is_unread = indices.has_unread_offsets or ramp.steps is None
    return replace(indices, start=indices.start + ramp.start, has_unread_offsets=is_unread)


def _remainder(indices: Indices, divisor: int) -> Indices:
    """Drop the axes whose steps are multiples of the divisor. The others must never add up to it."""
    if divisor < 1 or indices.start or indices.has_unread_offsets or min(indices.steps.values()) < 0:
        raise Unmodelled(_IRREGULAR)
    steps = {letter: step if step % divisor else 0 for letter, step in indices.steps.items()}
    if sum(step * (indices.max.sizes[letter] - 1) for letter, step in steps.items()) >= divisor:
        raise Unmodelled(_IRREGULAR)
    return replace(indices, steps=steps)


def _combined(operation: str, first: Indices | _Ramp, second: Indices | _Ramp) -> Indices | _Ramp:
    if operation == "+" and isinstance(second, Indices):
        first, second = second, first
    if isinstance(second, Indices):
        raise Unmodelled(_IRREGULAR)
    if operation == "-":
        operation, second = "+", _times(second, -1)
    if isinstance(first, _Ramp):
        return _combined_ramps(operation, first, second)
    if operation == "+":
        return _offset(first, second)
    if operation == "%" and _is_one_number(second) and len(second.shape) <= len(first.shape):
        return _remainder(first, second.start)
    raise Unmodelled(_IRREGULAR)


def traced(unpool: FoundUnpool, max_of: Callable[[Hashable], Max | None]) -> Indices:
    """Return the indices that reach an unpool. `max_of` gives the max whose indices a tensor is, if there is one."""
    visits = iter(range(MOST_VISITS))

    def made(tensor: Any) -> Indices | _Ramp:
        if isinstance(tensor, Table):
            return _ramp_of(tensor)
        if next(visits, None) is None:
            raise Unmodelled(_IRREGULAR)
        if found := max_of(tensor):
            return Indices(found, found.pooled, found.steps, (tensor,))
        match unpool.integers.making(tensor):
            case Table() as table:
                return _ramp_of(table)
            case Counted(start, step, length):
                return _Ramp([length], start, [step if length != 1 else 0])
            case Reshaped(source, shape):
                old = made(source)
                new = shape(old.shape)
                result = replace(old, shape=new) if isinstance(old, Indices) else _reshaped_ramp(old, new)
            case Combined(operation, first, second):
                result = _combined(operation, made(first), made(second))
            case _:
                node = unpool.handle.graph.maker(tensor)
                raise Unmodelled(_UNFOLLOWED.format(node.operator[:60] or "a node") if node else _FROM_OUTSIDE)
        return replace(result, tensors=(*result.tensors, tensor)) if isinstance(result, Indices) else result

    if not isinstance(indices := made(unpool.indices), Indices):
        raise Unmodelled("Its indices are constants, and not those of a max.")
    return indices

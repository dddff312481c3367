"""The ways to write an unpooling layer: by the target's own operator, or by a scatter."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._errors import PoolError
from ..._frameworks import actions as act
from ..._frameworks.actions import Action, Digit, Placement, Renumber
from ..._frameworks.framework import Runtime
from ..._frameworks.graph import Edge, TargetGraph, build_unpooling
from ..._frameworks.sizes import Size
from ..._frameworks.target import Inexpressible, Unpooler
from ..._layer.layer import INDEX_ORDERS
from .chain import arrangement
from .indices import renumbering_for_unpooling
from .unpooled import UnpooledSizes


class Placing(NamedTuple):
    """One way to write an unpooling layer."""

    graph: TargetGraph
    reason: str | None
    """Why it may not give the answer of `unpool`."""


def result_sizes(layer: UnpooledSizes) -> dict[str, Size]:
    """Return the size of each axis of the result, or refuse an input that leaves one open or has no values."""
    if 0 in layer.pooled.values():
        raise PoolError("input", "input must have at least one value for an unpooling layer to be translated.")
    if letter := next((letter for letter, size in layer.result.items() if size is None), None):
        raise PoolError(
            "input",
            f"input must have a known size on axis {letter}, as no one formula gives the size of the result for these"
            " windows. Or give output_shape.",
        )
    return {letter: size for letter, size in layer.result.items() if size is not None}


def _operator(layer: UnpooledSizes, sizes: dict[str, Size], letters: str) -> act.Unpool | None:
    """Return the unpooling operator for a batch in this layout, if sliding windows describe the layer."""
    unpool = act.Unpool([sizes.get(letter, 1) for letter in letters], [], [], [], [])
    for letter in letters[2:]:
        axis = layer.axes[letter]
        is_open = isinstance(sizes[letter], int) and not isinstance(layer.pooled[letter], int)
        if is_open or axis.adaptive:
            return None
        unpool.ksize.append(axis.span)
        unpool.strides.append(axis.stride)
        unpool.pads.append([axis.before, axis.after])
        unpool.surplus.append(axis.size + axis.before + axis.after - (axis.outputs - 1) * axis.stride - axis.span)
    return unpool


def _by_operator(layer: UnpooledSizes, dtype: str, to: Runtime, unpooler: Unpooler) -> list[Action] | None:
    """Return the actions around the target's unpooling operator, if that can take the layer."""
    windows, sizes, letters = layer.windows, result_sizes(layer), "NC" + "".join(layer.axes)
    unpool = _operator(layer, sizes, letters)
    if layer.zero or not unpool or not unpooler.has_operator(unpool, dtype):
        return None
    change = renumbering_for_unpooling(letters, sizes, layer.numbered, INDEX_ORDERS[to.dialect.index_order])
    before = [*arrangement(windows.output_format, letters), *([change] if change else [])]
    return [*before, unpool, *arrangement(letters, windows.data_format)]


def _by_scatter(layer: UnpooledSizes, dtype: str, unpooler: Unpooler, finds_last: bool) -> list[Action]:
    """Return the actions around a scatter. Each row holds all that an index can name, in the order that it counts."""
    windows, sizes = layer.windows, result_sizes(layer)
    outer = "".join(letter for letter in windows.data_format if letter not in layer.numbered)
    letters = outer + layer.numbered
    rows, cells = (math.prod(sizes[letter] for letter in axes) for axes in (outer, layer.numbered))
    values = math.prod(layer.pooled[letter] for letter in layer.numbered)
    actions = [*arrangement(windows.output_format, letters)]
    if unpooler.scatters_rows:
        actions += [act.Reshape([rows, values]), act.Scatter([rows, cells], layer.zero)]
    else:
        if rows != 1:
            actions += [act.Reshape([rows, values]), Renumber([Digit(1, None, None, 1)], [(0, cells)])]
        actions += [act.Reshape([rows * values]), act.Scatter([rows * cells], layer.zero, finds_last)]
    actions += [act.Reshape([sizes[letter] for letter in letters]), *arrangement(letters, windows.data_format)]
    return [act.Cast(unpooler.widens[dtype]), *actions, act.Cast(dtype)] if dtype in unpooler.widens else actions


def _ways(layer: UnpooledSizes, dtype: str, to: Runtime, unpooler: Unpooler) -> Iterator[list[Action]]:
    if actions := _by_operator(layer, dtype, to, unpooler):
        yield actions
    if unpooler.scatters(unpooler.widens.get(dtype, dtype), layer.zero):
        yield _by_scatter(layer, dtype, unpooler, finds_last=False)
    if not unpooler.scatters_rows:
        yield _by_scatter(layer, dtype, unpooler, finds_last=True)


def placings(layer: UnpooledSizes, dtype: str, to: Runtime) -> list[Placing]:
    """Return the ways to write the layer, from the plainest, or raise `Inexpressible`."""
    target, unpooler = to.target, to.target.unpooler
    if not unpooler:
        raise Inexpressible("it has no unpooling, and no scatter")
    if dtype in (*target.foreign_types, *unpooler.lacks):
        raise Inexpressible(f"it has no {dtype}")
    tensors = result_sizes(layer), layer.pooled
    if any(math.prod(n for n in sizes.values() if isinstance(n, int)) > unpooler.most_cells for sizes in tensors):
        raise Inexpressible(f"it can count only {unpooler.most_cells} cells")
    if layer.may_repeat and unpooler.forbids_repeats:
        raise Inexpressible("windows that overlap may repeat an index, which its scatter forbids")
    source, found = Edge("y", dtype, [*layer.pooled.values()]), []
    for actions in _ways(layer, dtype, to, unpooler):
        graph = build_unpooling(actions, target.write, unpooler.write, source, unpooler.index_type)
        does = layer.may_repeat and unpooler.on_repeats(next(one for one in actions if isinstance(one, Placement)))
        reason = f"windows overlap, so values may share an index, where unpool keeps the last and {does}"
        found.append(Placing(graph, reason if does else None))
    return found

"""Nodes that leave a max's values as they are, and yet change which of several equal cells its indices name.

A ReLU gives the same values on either side of a max. But before the max it makes every negative cell a zero, and the
first of those wins. A narrower type makes ties too, and a transpose changes which cell is the first.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ..._checkpoint import checkpoint
from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import CONVERTS, MOST_VISITS, PARTS, UNBOUNDED, Bounds, Flow, FlowNode, Role, Sizes
from ..._layer.arithmetic import within
from ..._verifying.answers import Cause
from .surroundings import carried_axes

UNPOOLS = re.compile(r"unpool|scatter|[._]put$", re.IGNORECASE)
_LONGEST_SEARCH = 1024
_KEEPS_ORDER = Role.MOVES | PARTS | Role.MAXIMIZES | Role.CLAMPS | CONVERTS
_IS_NO_FUNCTION = re.compile(r"batchnorm|^(add|sub|mul|div|cast|castlike|to|tocopy|typeas)$|pad(nd)?$")
"""Converters fold and unfold these freely. Casts and pads are judged by other means."""

_CLAMPED = (
    "The source's max gets {}, and the port's {}. Cells that are clamped alike tie, so the indices differ."
    " Clamp the port's input as the source does."
)
_MAY_BE_CLAMPED = "The source's max gets {}, and the port's {}, unless another node clamps them. Clamped cells tie."
_OTHER_TYPES = "The source's max gets values of {}, and the port's of {}. Cells that round alike tie."
_MOVED = "The {} applies a function before the max, and the other model after it. Cells that it makes equal tie."
_REORDERED = "The two maxes get their cells transposed or flipped unlike each other, and the first of equal cells wins."
_MAY_DIFFER = " So the indices may differ."

Arrangement = frozenset[tuple[tuple[int, ...], bool]]
"""Each way in which cells were rearranged: the former order of the spatial axes, and whether they were flipped."""


class Ties(NamedTuple):
    """What decides the ties of a max, since the last node that computed its input from other tensors."""

    clamps: frozenset[Bounds]
    """The range of each branch that is joined into its input."""
    types: frozenset[str]
    """The narrowest types that the values have had."""
    before: Counter[str]
    after: Counter[str]
    """Other functions of one tensor, by their names."""
    arrangement: Arrangement


class _Axes(NamedTuple):
    """Where the spatial axes of a later tensor are in this one, counted from the last."""

    places: tuple[int, ...]
    is_flipped: bool = False
    mixed_from: tuple[int | None, ...] | None = None
    """If a reshape has mixed them with others, these are the last sizes of a tensor that has them apart again."""

    def before(self, flow: Flow, node: FlowNode) -> "_Axes":
        """Return them for the operands of a node, given those of its result."""
        old, new = (tuple(flow.shape(one[0]) or ()) for one in (node.operands, node.results))
        first = min(self.places)
        if self.mixed_from:
            return self._replace(mixed_from=None) if old[first:] == self.mixed_from else self
        if node.role is not Role.MOVES or len(node.operands) > 1 or flow.reorders(node):
            return self._replace(is_flipped=self.is_flipped or flow.reorders(node))
        axes = carried_axes(flow, node) or []
        found = [axes[at] for at in self.places] if len(axes) >= -first else [None]
        if None not in found:
            return self._replace(places=tuple((at or 0) - (len(old) or len(axes)) for at in found))
        keeps_axes = len(old) == len(new) or old[first:] == new[first:]
        return self if keeps_axes else self._replace(mixed_from=new[first:])


def arrangement(flow: Flow, tensor: Hashable, sides: Sizes) -> Arrangement:
    """Return how the cells of a tensor with these last axes have been rearranged since the last max or unpool."""
    shape = flow.shape(tensor) or sides
    places = [at for at in range(-len(shape), 0) if shape[at] != 1][::-1][: len(sides) - sides.count(1)][::-1]
    waiting = [(tensor, _Axes(tuple(places)))] if places else []
    seen, ends = set(waiting), set[_Axes]()
    for one, axes in waiting:
        checkpoint()
        node = flow.maker(one) if len(seen) < _LONGEST_SEARCH else None
        if (
            not node
            or not node.operands
            or node.role in Role.MAXIMIZES | Role.MEASURES
            or UNPOOLS.search(node.operator)
        ):
            ends.add(axes)
            continue
        earlier = axes.before(flow, node)
        steps = [step for step in dict.fromkeys((operand, earlier) for operand in node.operands) if step not in seen]
        seen.update(steps)
        waiting += steps
    orders = ((tuple(np.argsort(one.places).tolist()), one.is_flipped) for one in ends)
    return frozenset(one for one in orders if one != (tuple(range(len(places))), False))


def _is_passed(node: FlowNode) -> bool:
    """Return whether a node gives a function of one tensor, or a concatenation."""
    is_of_one = len(set(node.operands)) == 1 or (node.role is Role.MOVES and bool(node.operands))
    return is_of_one and node.role not in Role.WEIGHS | Role.MEASURES and not UNPOOLS.search(node.operator)


def _functions(nodes: list[FlowNode]) -> Counter[str]:
    names = (one.operator.rpartition(".")[2].replace("_", "").lower() for one in nodes if one.role not in _KEEPS_ORDER)
    return Counter(name for name in names if not _IS_NO_FUNCTION.search(name))


def _after(flow: Flow, tensor: Hashable) -> Iterator[FlowNode]:
    tensors = [tensor]
    for one in tensors:
        for node in flow.readers(one):
            if node and {*node.operands} == {one} and _is_passed(node) and len(tensors) < MOST_VISITS:
                tensors += node.results[:1]
                yield node


def _narrowest(types: set[str]) -> frozenset[str]:
    for wide in ("float64", "float32"):
        types = types - {wide} or types
    return frozenset(types)


def ties_of(layer: FoundLayer, sides: Sizes) -> Ties | None:
    """Return what decides the ties of a layer with these spatial sizes, or None if nothing reads its indices."""
    flow, handle = layer.handle.graph, layer.handle
    if handle.indices is None or all(one and one.role is Role.MEASURES for one in flow.readers(handle.indices)):
        return None
    clamps, types, nodes = set[Bounds](), {str(layer.dtype)}, list[FlowNode]()
    waiting = [(handle.input, UNBOUNDED)]
    for tensor, bounds in waiting:
        checkpoint()
        node = flow.maker(tensor)
        types.update(filter(None, [flow.tensor(tensor).dtype]))
        if node and node.role in Role.CLAMPS | Role.WEIGHS | CONVERTS:  # a convolution may have a fused activation
            bounds = within(flow.bounds(node), bounds)
        if node and node.role in CONVERTS:
            types.add("steps from {:.6g} to {:.6g}".format(*flow.bounds(node)))
        if node and _is_passed(node) and len(waiting) < _LONGEST_SEARCH:
            nodes.append(node)
            waiting += [(one, bounds) for one in dict.fromkeys(node.operands)]
        else:
            low, high = (float(f"{end:.6g}") for end in bounds)  # one format has float32 bounds, and another float64
            clamps.add((low, high))
    functions = _functions(nodes), _functions([*_after(flow, handle.output)])
    cells = arrangement(flow, handle.input, sides) if layer.params["data_format"][-1] != "C" else frozenset()
    return Ties(frozenset(clamps), _narrowest(types), *functions, cells)


def _in_words(clamps: frozenset[Bounds]) -> str:
    ranges = (
        "unclamped values" if one == UNBOUNDED else "values from {:g} to {:g}".format(*one) for one in sorted(clamps)
    )
    return " and ".join(ranges)


def _moves_a_function(first: Ties, last: Ties) -> bool:
    """Return whether a function that comes before the max in `first` may come after it in `last`."""
    has_more = first.before.total() > last.before.total() and last.after.total() > first.after.total()
    return has_more or bool((first.before - last.before) & (last.after - first.after))


def other_ties(source: Ties, port: Ties) -> Cause | None:
    """Return why two like maxes may give other indices, if they may."""
    clamps = [_in_words(one.clamps) for one in (source, port)]
    if source.types != port.types:
        doubt = _OTHER_TYPES.format(*(" and ".join(sorted(one.types)) for one in (source, port)))
    elif source.clamps != port.clamps and source.before == port.before:
        return {"cause": "activation", "detail": _CLAMPED.format(*clamps)}
    elif source.clamps != port.clamps:
        doubt = _MAY_BE_CLAMPED.format(*clamps)
    elif source.arrangement != port.arrangement:
        doubt = _REORDERED
    elif _moves_a_function(source, port) or _moves_a_function(port, source):
        doubt = _MOVED.format("source" if _moves_a_function(source, port) else "port")
    else:
        return None
    return {"cause": "unproven", "detail": doubt + _MAY_DIFFER}

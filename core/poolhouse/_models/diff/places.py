"""Where each layer stands in its graph, in terms that survive a conversion.

Converters add transposes, pads and quantization, and fold normalizations and activations away. They keep the
convolutions and matrix products, and the order of a concatenation.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from ..._checkpoint import checkpoint
from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import MOST_VISITS, Flow, Role
from ..reading import Model
from ..unpools.tying import Unpool


class Distance(NamedTuple):
    """The longest way from a tensor to the model's inputs, or to its outputs."""

    weights: int = 0
    """How many convolutions and matrix products lie on it."""
    pools: int = 0
    nearest: int = -1
    """The number of the nearest pooling layer or unpool on it, or -1."""


class Place(NamedTuple):
    before: Distance
    after: Distance
    branch: int | None
    """Its position in the first concatenation that its output reaches before it is pooled or joined again."""


_Way = tuple[Hashable, bool, int | None]
"""A neighbouring tensor, whether weights lie between, and the number of the layer that does."""


def _distance(start: Hashable, ways: Callable[[Hashable], list[_Way]], known: dict[Hashable, Distance]) -> Distance:
    """Search without recursion, as a graph may be thousands of nodes deep. A cycle is followed once."""
    stack: list[tuple[Hashable, list[_Way] | None]] = [(start, None)]
    while stack:
        checkpoint()
        tensor, found = stack.pop()
        if found is not None:
            further = [(known[one], weighs, layer) for one, weighs, layer in found]
            known[tensor] = max(
                (
                    far._replace(weights=far.weights + weighs)
                    if layer is None
                    else Distance(far.weights, far.pools + 1, layer)
                    for far, weighs, layer in further
                ),
                default=Distance(),
            )
        elif tensor not in known:
            known[tensor], found = Distance(), ways(tensor)
            stack += [(tensor, found), *((one, None) for one, _, _ in found)]
    return known[start]


def _branch(flow: Flow, tensor: Hashable, pooled: Iterable[Hashable]) -> int | None:
    waiting = [tensor]
    for one in waiting:
        for node in flow.readers(one):
            if not node or one not in node.operands or len(waiting) > MOST_VISITS:
                continue
            if node.role is Role.MOVES and len(node.operands) > 1:
                return node.operands.index(one)
            if len(node.operands) == 1 and node.role is not Role.MEASURES:
                waiting += [result for result in node.results if result not in pooled]
    return None


def _places_in(flow: Flow, layers: dict[int, FoundLayer | Unpool]) -> dict[int, Place]:
    """Return the places of one graph's layers, by their numbers."""
    ends = {number: (layer.handle.input, layer.handle.output) for number, layer in layers.items()}
    # `fix` may add up a window with a convolution, which the other model lacks.
    pools = (layer for layer in layers.values() if isinstance(layer, FoundLayer))
    written = (node for layer in pools if layer.is_written for node in layer.handle.nodes())
    inner = {result for node in written for result in node.results}
    makers = {output: (source, False, number) for number, (source, output) in ends.items()}
    readers: dict[Hashable, list[_Way]] = {}
    for number, (source, output) in ends.items():
        readers.setdefault(source, []).append((output, False, number))

    def back(tensor: Hashable) -> list[_Way]:
        if tensor in makers:
            return [makers[tensor]]
        node = flow.maker(tensor)
        if not node or node.role is Role.MEASURES:
            return []
        return [(one, node.role is Role.WEIGHS, None) for one in node.operands]

    def on(tensor: Hashable) -> list[_Way]:
        nodes = [one for one in flow.readers(tensor) if one and one.role is not Role.MEASURES]
        ways = [(end, one.role is Role.WEIGHS and end not in inner, None) for one in nodes for end in one.results]
        return [*ways, *readers.get(tensor, [])]

    before: dict[Hashable, Distance] = {}
    after: dict[Hashable, Distance] = {}
    return {
        number: Place(_distance(source, back, before), _distance(output, on, after), _branch(flow, output, makers))
        for number, (source, output) in ends.items()
    }


def places_of(model: Model) -> list[Place]:
    """Return the place of each of a model's pooling layers, and then of each of its unpools."""
    graphs: dict[int, tuple[Flow, dict[int, FoundLayer | Unpool]]] = {}
    layers: list[FoundLayer | Unpool] = [*(one.found for one in model.layers), *(one.unpool for one in model.unpools)]
    for number, layer in enumerate(layers):
        flow = layer.handle.graph
        graphs.setdefault(flow.number, (flow, {}))[1][number] = layer
    places = {number: place for graph in graphs.values() for number, place in _places_in(*graph).items()}
    return [places[number] for number in range(len(layers))]

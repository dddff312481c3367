"""A translation as a graph of the target's real operators, and how a writer builds one from actions."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._types import is_float
from . import actions as act
from .actions import Action, AddTaps, Cast, Numbers, Pool, Renumber, Rescale, Squeeze, Transpose, result_type
from .dialect import Quantization
from .sizes import Expression, Size, result_shape


class Edge(NamedTuple):
    """A tensor that is the graph's input or a node's result."""

    name: str
    """The variable that holds it in a snippet. A later edge may take the name over, but no two share a `number`."""
    dtype: str
    shape: list[Size]
    quantization: Quantization | None = None
    number: int = 0

    def named(self, name: str) -> "Edge":
        return Edge(name, *self[1:])


class Constant(NamedTuple):
    """A tensor that does not depend on the input's values. Its numbers may be expressions."""

    name: str
    numbers: Numbers | Expression
    dtype: str
    quantization: Quantization | None = None
    rank: int = 0
    """If the numbers have fewer axes than this, axes of size 1 are put before them."""
    is_fed: bool = False
    """Whether the model takes it as one more input, so that the runtime cannot rely on its value."""


class Loop(NamedTuple):
    """A repetition of nodes, once for each tap of a window along one axis."""

    counter: Expression
    offsets: range


class GraphNode(NamedTuple):
    """One of the target's operators, with its inputs in their order and its attributes by their own names."""

    operator: str
    inputs: list[Edge | Constant]
    outputs: list[Edge]
    attributes: dict[str, Any]
    action: Action
    """The action that it helps to carry out."""
    loops: tuple[Loop, ...]
    """The loops around it, from the outermost. A node that reads its own result adds up a total, which starts at 0."""
    skips_first: bool = False
    """Whether that total starts as the first term instead, so that the node is left out of the first pass."""
    listed: dict[str, Any] | None = None
    """What `translate` lists for it, where that is not its attributes and constants."""
    remark: str = ""
    """A comment for the snippet."""

    @property
    def times(self) -> int:
        """How often the operator stands in the model, where loops are unrolled."""
        return math.prod(len(loop.offsets) for loop in self.loops) - self.skips_first


class TargetGraph(NamedTuple):
    """The nodes are in the order in which they run. The outputs are the values, and then any indices."""

    input: Edge
    nodes: list[GraphNode]
    outputs: list[Edge]
    indices: Edge | None = None
    """The second input, which only the graph of an unpooling layer has."""

    @property
    def operator_count(self) -> int:
        return sum(node.times for node in self.nodes)

    @property
    def uses_floats(self) -> bool:
        """Whether it needs float arithmetic. Pooling stored integers needs none, even if it is written with floats."""
        nodes = [node for node in self.nodes if not (isinstance(node.action, Pool) and node.action.quantization)]
        return is_float(self.input.dtype) or any(is_float(node.outputs[0].dtype) for node in nodes)


class GraphBuilder:
    """Collects the nodes that a writer adds."""

    action: Action
    """The action that is being written."""
    following: Action | None
    """The action that comes after it."""

    def __init__(self, source: Edge) -> None:
        self.source = source
        self.nodes: list[GraphNode] = []
        self.sizes: dict[Expression, Edge] = {}
        """The edges that hold the sizes that have been worked out, in a target that needs nodes for that."""
        self._loops: tuple[Loop, ...] = ()

    def _numbered(self, edge: Edge, output: int = 0) -> Edge:
        """Return the edge as an output of the next node, which has at most two."""
        return Edge(*edge[:-1], number=2 * len(self.nodes) + output + 1)

    def add(
        self,
        operator: str,
        inputs: list[Edge | Constant],
        result: Edge,
        attributes: dict[str, Any] | None = None,
        **details: Any,
    ) -> Edge:
        """Add a node, and return its first output, which is like `result`. `details` are further fields of the node."""
        outputs = [self._numbered(result)]
        if isinstance(self.action, Pool) and self.action.indices:
            outputs.append(self._numbered(Edge("indices", "int64", result.shape), 1))
        self.nodes.append(GraphNode(operator, inputs, outputs, attributes or {}, self.action, self._loops, **details))
        return outputs[0]

    def loop(self, taps: AddTaps, axis: int) -> Expression:
        """Repeat the next nodes for each tap along a spatial axis, until `add_up`. Return the tap's offset."""
        offsets = range(0, (taps.ksize[axis] - 1) * taps.dilations[axis] + 1, taps.dilations[axis])
        self._loops += (Loop(Expression("ijk"[axis]), offsets),)
        return self._loops[-1].counter

    def loop_over_window(self, taps: AddTaps) -> tuple[list[Expression], list[Expression]]:
        """Loop along every spatial axis. Return the starts of a tap's slice, and its stops, counted from the end."""
        starts = [self.loop(taps, axis) for axis in range(len(taps.ksize))]
        return starts, [loop.counter + -loop.offsets[-1] for loop in self._loops]

    def add_up(self, operator: str, term: Edge, skips_first: bool = True) -> Edge:
        """End the loops, and return the sum of the term over all their passes."""
        total = self._numbered(term.named("total"))
        self.add(operator, [total, term], total, skips_first=skips_first)
        self._loops = ()
        return total


WriteAction = Callable[[GraphBuilder, Action, Edge, Edge], Edge]
"""It adds the nodes of one action and returns their result, given the action's input and what the result is like."""


def build(
    actions: list[Action], write: WriteAction, source: Edge, out_quant: Quantization | None, channels_first: bool
) -> TargetGraph:
    """Return the graph of the actions, which start from `source`. The integers that they make have `out_quant`."""
    graph, values, indices = GraphBuilder(source), source, None

    def apply(action: Action, x: Edge, name: str) -> Edge:
        """Have the action written, for the values or for the indices, and return its result."""
        dtype, quantization = result_type(action, x.dtype), x.quantization
        if isinstance(action, Pool):
            quantization = action.output_quantization
        elif isinstance(action, Rescale):
            quantization = action.wanted
        elif isinstance(action, Cast) and action.quantization:
            quantization = action.quantization
        elif dtype != x.dtype:
            quantization = None if is_float(dtype) or dtype == "int32" else out_quant
        shape = result_shape(action, x.shape, channels_first)
        return write(graph, action, x, Edge(name, dtype, shape, quantization))

    for action, following in itertools.zip_longest(actions, actions[1:]):
        graph.action, graph.following = action, following
        if not isinstance(action, Renumber):
            values = apply(action, values, source.name)
        if indices and isinstance(action, Renumber | Transpose | Squeeze):
            indices = apply(action, indices, "indices")
        if isinstance(action, Pool) and action.indices:
            indices = graph.nodes[-1].outputs[1]
    return TargetGraph(source, graph.nodes, [values, indices] if indices else [values])


WritePlacement = Callable[[GraphBuilder, act.Placement, Edge, Edge, Edge], Edge]
"""It is like `WriteAction`, but is given the values, their indices, and what the result is like."""


def build_unpooling(
    actions: list[Action], write: WriteAction, place: WritePlacement, source: Edge, index_type: str
) -> TargetGraph:
    """Return the graph of an unpooling layer. Until its values are placed, their indices are rearranged with them."""
    given = Edge("indices", index_type, source.shape, number=-1)
    graph, values, indices, is_placed = GraphBuilder(source), source, given, False

    def like(action: Action, x: Edge) -> Edge:
        return Edge(x.name, result_type(action, x.dtype), result_shape(action, x.shape, channels_first=True))

    for action, following in itertools.zip_longest(actions, actions[1:]):
        graph.action, graph.following = action, following
        if isinstance(action, act.Placement):
            values, is_placed = place(graph, action, values, indices, like(action, values)), True
        elif not isinstance(action, Renumber):
            values = write(graph, action, values, like(action, values))
        if not (is_placed or isinstance(action, Cast)):
            indices = write(graph, action, indices, like(action, indices.named(given.name)))
    return TargetGraph(source, graph.nodes, [values], given)

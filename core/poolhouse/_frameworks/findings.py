"""What the reader of a model file reports: the layers that it finds, and why it skips other pooling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from .._errors import PoolError
from .flow import Flow, FlowNode, Role
from .graph import TargetGraph
from .memory import Ledger

if TYPE_CHECKING:
    from .scattering import FoundUnpool

COMPILED = "It holds a graph that was compiled for an accelerator, so any pooling in it cannot be read."
PER_AXIS = "Its {side} is quantized per axis or per block, and pool takes one scale."


class Unmodelled(Exception):
    """A node pools, but not as any layer that `pool` takes. The message is a sentence that says why it is skipped."""


class NoPooling(Exception):
    """A node turns out not to be a layer, so it is not reported."""


def damaged(suffix: str, detail: str) -> PoolError:
    return PoolError("model", f"model is not a whole, valid .{suffix} file: {detail}.")


@dataclass
class Handle:
    """Where a layer is in its model. Its nodes are all that lie between the tensors by which it enters and leaves.

    Those tensors are outside any padding and quantization that are part of the layer. But if a node that moves data
    lies between the layer and its quantization, that node is not the layer's, so the handle ends at the floats.
    """

    graph: Flow
    input: Any
    """The key of a tensor in `graph`, as are the next two."""
    output: Any
    indices: Any = None
    known: Sequence[FlowNode] = ()
    """Nodes that a reader has found to be the layer's. A walk from the output would stop at a lookup in a table."""

    def nodes(self) -> list[FlowNode]:
        """Return the layer's nodes. Nodes outside the layer may also read what these give."""
        nodes: dict[int, FlowNode] = {}
        tensors = [self.output] if self.indices is None else [self.output, self.indices]
        tensors += [result for node in self.known for result in node.results]
        for tensor in tensors:
            node = None if tensor == self.input else self.graph.maker(tensor)
            if node and node.role is not Role.MEASURES and id(node.raw) not in nodes:
                nodes[id(node.raw)] = node
                tensors += node.operands
        return list(nodes.values())


@dataclass
class FoundLayer:
    """A layer as its file has it. `shape` and `dtype` are its input's, and a reader may correct them."""

    handle: Handle
    params: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    operator: str | None = None
    """The framework's name for a layer that the file has as several nodes."""
    keeps_axes: bool = True
    adds_in_own_order: bool = False
    """The file's runtime adds floats in an order that poolhouse does not know, so `params` may not give its answer."""
    renumbers_indices: bool = False
    """Its nodes number the indices as `params` do, although the file's own framework would number them otherwise."""
    is_column_major: bool = False
    """Its indices count the cells of a plane by columns, whatever `params` say. Only unpools read them."""
    rounds_between: str = ""
    """If its nodes round partial results, this is a sentence that says so. `params` then give only its windows and
    divisors, so `diff` can pair it, but `audit` skips it."""
    is_written: bool = False
    """`fix` has written its nodes, so they give the answer of `params` whatever their dialect."""
    inexact_because: str = ""
    """If its nodes give the answer of `params` only within `bound`, this says why."""
    bound: float | None = None

    def __post_init__(self) -> None:
        _, self.shape, self.dtype = self.handle.graph.tensor(self.handle.input)

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise Unmodelled("The number of its input's axes is unknown. Export the model with known shapes.")
        return len(self.shape)

    def note_padding(self, *operators: str) -> None:
        """Add a note if one of these padding operators gives the layer's input."""
        if (node := self.handle.graph.maker(self.handle.input)) and node.operator in operators:
            self.notes.append(f"A {node.operator} comes first, and its cells are part of this input.")


class Findings(Protocol):
    """A reader reports to this object, which checks each layer against `pool`."""

    ledger: Ledger
    folder: str | None
    """That of the model's file. If it is None, the reader must open no file."""

    def check(self, layer: FoundLayer) -> None:
        """Raise PoolError unless the parameters so far are valid, so that the reader can build on them."""

    def written(self, label: str, handle: Handle) -> tuple[FoundLayer, TargetGraph]:
        """Return the layer for which `fix` has stored this label, and the graph that it writes for that layer.

        A label proves nothing. The reader must raise Unmodelled unless the handle's nodes are what it would write for
        the graph. This method raises that for a label that it cannot use.
        """

    def add(
        self, name: str, operator: str, place: Sequence[str], read: Callable[[], "FoundLayer | FoundUnpool"]
    ) -> None:
        """Report a node that may pool or unpool. `read` returns its layer, or raises Unmodelled or NoPooling.

        `place` has the sentences that say where the node is, unless it is in the main graph.
        """

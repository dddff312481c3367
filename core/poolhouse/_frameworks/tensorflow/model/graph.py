"""A Keras model as one graph: who makes and who reads each tensor, and what each node does to values."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...._types import Array
from ...flow import MOST_VISITS, Bounds, Flow, FlowNode, GraphTensor, Padding, Role, Sizes
from ...memory import Ledger
from .definitions import Definition
from .kinds import Convolution
from .schema import Call

_NODE_BYTES, _TENSOR_BYTES, _OPERAND_BYTES = 640, 512, 32


@dataclass
class Tensor:
    name: str
    shape: Sizes | None = None
    dtype: str | None = None
    mask: str = ""
    """If a mask may come with it, this says where from."""
    maker: FlowNode | None = None
    readers: list[FlowNode | None] = field(default_factory=list)


class Use(NamedTuple):
    """One use of a layer. It is the `raw` of a node."""

    name: str
    """The names of the models around it and its own, with the number of any call that is not the first."""
    layer: Definition
    call: Call = Call()
    place: tuple[str, ...] = ()


class KerasGraph(Flow):
    """Its tensors go by their positions in `tensors`."""

    number = 0

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.tensors: list[Tensor] = []
        self.nodes: list[FlowNode] = []

    def add_tensor(self, tensor: Tensor) -> int:
        self.ledger.spend(_TENSOR_BYTES + 48 * len(tensor.shape or ()))
        self.ledger.entry(tensor.name)
        self.tensors.append(tensor)
        if tensor.maker:
            tensor.maker.results.append(len(self.tensors) - 1)
        return len(self.tensors) - 1

    def add_node(self, use: Use, operands: list[int]) -> FlowNode:
        """Add a node that has no results yet."""
        self.ledger.spend(_NODE_BYTES + _OPERAND_BYTES * len(operands))
        layer = use.layer
        node = FlowNode(layer.operator, layer.kind.role(layer.role, use.call), operands, [], use._replace())
        self.nodes.append(node)
        for operand in dict.fromkeys(operands):
            self.tensors[operand].readers.append(node)
        return node

    def tensor(self, tensor: int) -> GraphTensor:
        one = self.tensors[tensor]
        return GraphTensor(one.name, None if one.shape is None else list(one.shape), one.dtype)

    def maker(self, tensor: int) -> FlowNode | None:
        return self.tensors[tensor].maker

    def readers(self, tensor: int) -> Iterator[FlowNode | None]:
        readers = self.tensors[tensor].readers
        yield from readers[:MOST_VISITS]
        if len(readers) > MOST_VISITS:
            yield None

    def padding(self, node: FlowNode) -> Padding | None:
        use: Use = node.raw
        with contextlib.suppress(ValueError, IndexError):
            return use.layer.kind.padding(self.rank(node.operands[0]), use.call)
        return None

    def permutation(self, node: FlowNode) -> list[int] | None:
        use: Use = node.raw
        with contextlib.suppress(ValueError, IndexError):
            return use.layer.kind.permutation(self.rank(node.operands[0])) if node.role is Role.MOVES else None
        return None

    def bounds(self, node: FlowNode) -> Bounds:
        use: Use = node.raw
        return use.layer.kind.bounds(use.call)

    def channel_axis(self, node: FlowNode) -> int | None:
        kind = node.raw.layer.kind
        return (1 if kind.data_format == "channels_first" else -1) if isinstance(kind, Convolution) else None

    def factors(self, node: FlowNode) -> Array | None:
        use: Use = node.raw
        return use.layer.kind.factors(use.call)

"""What `fix` asks of the module that rewrites one format of model, and what it gets back."""

from collections.abc import Hashable
from typing import NamedTuple

from .findings import Handle
from .flow import Sizes
from .graph import TargetGraph


class Replacement(NamedTuple):
    """New nodes for one layer. Its old nodes go, unless something outside the layer reads them."""

    handle: Handle
    graph: TargetGraph
    """It takes the handle's input and gives its output, each in the layout that it has in the file."""
    shape: Sizes
    """The shape of the input, once every replacement is made."""
    output_shape: Sizes
    """The shape of the output then. It lacks the pooled axes if the old layer dropped them, which `graph` does not."""
    label: str | None
    """Text to store with the nodes, from which `Findings.written` makes the graph again.

    It is None if the graph is one pooling operator, perhaps with padding, which a reader knows without help.
    """


class UnpoolReplacement(NamedTuple):
    """New nodes for one unpool. Those that only served the old ones go."""

    handle: Handle
    graph: TargetGraph
    """It gives the handle's output. Its `input` is that of the max, of which it reads only the shape."""
    tensors: dict[int, Hashable]
    """The tensor of each edge that no node of the graph gives, by the edge's number."""
    output_shape: Sizes


class Rewritten(NamedTuple):
    content: bytes
    operators: list[list[str]]
    """For each replacement, the name of every operator that the file now has between the handle's tensors."""
    external_data: list[str]
    """The files that hold weights, by their paths from the model's folder. The new model refers to the same paths."""


class Unwritable(Exception):
    """The replacement at `index` cannot be made in this file. `reason` is a sentence that says why."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason

"""The nodes that renumber a max's indices."""

from collections.abc import Callable
from typing import NamedTuple

from .actions import Renumber
from .graph import Constant, Edge, GraphBuilder
from .sizes import Size


class IndexOperators(NamedTuple):
    """A target's names for the operators on integers that renumbering takes."""

    divide: str
    remainder: str
    look_up: str
    multiply: str
    add: str
    operand: str
    """The name of an arithmetic operator's second input."""
    count_up: Callable[[GraphBuilder, Edge], Edge] | None = None
    """It adds the nodes of a tensor like the given one, which counts from 0 along its first and only long axis.

    It is needed only where the given indices leave an axis out.
    """
    as_input: Callable[[GraphBuilder, Constant], Edge | Constant] = lambda graph, constant: constant
    """It returns an operand, which may depend on the input's sizes, in the form in which a node can read it."""


def renumber(graph: GraphBuilder, action: Renumber, indices: Edge, operators: IndexOperators) -> Edge:
    """Add the nodes, and return the new indices."""
    total: Edge | None = None

    def apply(operator: str, term: Edge, operand: Size) -> Edge:
        second = operators.as_input(graph, Constant(operators.operand, operand, indices.dtype))
        return graph.add(operator, [term, second], named(term))

    def named(term: Edge) -> Edge:
        return term.named("term" if total else "renumbered")

    def added(term: Edge, weight: Size) -> Edge:
        term = term if weight == 1 else apply(operators.multiply, term, weight)
        return graph.add(operators.add, [total, term], indices.named("renumbered")) if total else term

    for step, size, cells, weight in action.digits:
        digit = indices if step == 1 else apply(operators.divide, indices, step)
        if size:
            digit = apply(operators.remainder, digit, size)
        if cells:
            digit = graph.add(operators.look_up, [Constant("cells", cells, "int64"), digit], named(digit))
        total = added(digit, weight)
    for axis, weight in action.places:
        assert operators.count_up
        shape: list[Size] = [indices.shape[axis], *[1] * (len(indices.shape) - axis - 1)]
        total = added(operators.count_up(graph, Edge("term", indices.dtype, shape)), weight)
    assert total
    return total

"""The nodes that renumber a max's indices."""

from typing import NamedTuple

from .actions import Renumber
from .graph import Constant, Edge, GraphBuilder


class IndexOperators(NamedTuple):
    """A target's names for the operators on integers that renumbering takes."""

    divide: str
    remainder: str
    look_up: str
    multiply: str
    add: str
    operand: str
    """The name of an arithmetic operator's second input."""
    count_up: str = ""
    """This and `reshape` are needed only where the target's own indices leave an axis out."""
    reshape: str = ""


def renumber(graph: GraphBuilder, action: Renumber, indices: Edge, operators: IndexOperators) -> Edge:
    """Add the nodes, and return the new indices."""
    total: Edge | None = None

    def apply(operator: str, term: Edge, operand: int) -> Edge:
        return graph.add(operator, [term, Constant(operators.operand, operand, "int64")], named(term))

    def named(term: Edge) -> Edge:
        return term.named("term" if total else "renumbered")

    def added(term: Edge, weight: int) -> Edge:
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
        length, ones = indices.shape[axis], [1] * (len(indices.shape) - axis - 1)
        place = graph.add(operators.count_up, [Constant("limit", length, "int64")], Edge("term", "int64", [length]))
        place = graph.add(operators.reshape, [place], Edge("term", "int64", [length, *ones]), {"shape": [-1, *ones]})
        total = added(place, weight)
    assert total
    return total

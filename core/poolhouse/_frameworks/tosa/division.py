"""Division by a constant, for which TOSA has no operator: a product is corrected by its exact remainder."""

import numpy as np

from ..._types import Array
from ..actions import Numbers, Table
from ..graph import Constant, Edge, GraphBuilder

NO_SHIFT = Constant("shift", 0, "int8", rank=1)
"""MUL takes this third input, even for floats."""
_SPLITTER = Constant("splitter", 2.0**12 + 1, "float32", rank=4)
"""A product with this lets two subtractions split a float32 into halves of 12 bits."""


@np.errstate(all="ignore")
def _constants(divisor: Numbers) -> list[Constant]:
    """Return the divisor's upper 12 bits, the rest of it, its reciprocal, and a slightly larger reciprocal."""
    whole = np.array(divisor.values if isinstance(divisor, Table) else divisor, np.float32, ndmin=1)
    high = ((whole.view(np.int32) + 0x800) & ~0xFFF).view(np.float32)

    def constant(name: str, values: Array) -> Constant:
        numbers: Numbers = values.tolist() if isinstance(divisor, list) else values.item(0)
        if isinstance(divisor, Table):
            numbers = Table(values.tolist(), divisor.repeats)
        return Constant(name, numbers, "float32", rank=4)

    parts = {"high": high, "low": whole - high, "reciprocal": 1 / whole, "larger_reciprocal": 1.001 / whole}
    return [constant(name, values) for name, values in parts.items()]


def divide(graph: GraphBuilder, x: Edge, divisor: Numbers, y: Edge) -> Edge:
    """Add the nodes, and return the float32 that is nearest to the quotient."""
    high, low, reciprocal, larger_reciprocal = _constants(divisor)

    def add(name: str, operator: str, *inputs: Edge | Constant, remark: str = "") -> Edge:
        shift = [NO_SHIFT] if operator == "MUL" else []
        return graph.add(operator, [*inputs, *shift], x.named(name), remark=remark)

    def remainder(quotient: Edge) -> Edge:
        remark = f"Find what `{quotient.name}` leaves over. Halves of 12 bits have exact products."
        large = add("large", "MUL", quotient, _SPLITTER, remark=remark)
        top = add("top", "SUB", large, add("excess", "SUB", large, quotient))
        rest = x
        for half in (top, add("bottom", "SUB", quotient, top)):
            for part in (high, low):
                rest = add("rest", "SUB", rest, add("product", "MUL", half, part))
        return rest

    guess = add("guess", "MUL", x, reciprocal, remark="There is no division, so a product is corrected twice.")
    guess = add("guess", "ADD", guess, add("step", "MUL", remainder(guess), reciprocal))
    rest = remainder(guess)
    neighbour = add("neighbour", "ADD", guess, add("step", "MUL", rest, larger_reciprocal))
    errors = add("error", "ABS", rest), add("other_error", "ABS", remainder(neighbour))
    is_nearer = graph.add("GREATER", [*errors], Edge("is_nearer", "bool", x.shape))
    return graph.add("SELECT", [is_nearer, neighbour, guess], y)

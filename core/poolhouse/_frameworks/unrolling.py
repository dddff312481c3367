"""A `TargetGraph` as a file holds it: with no loops, and with arrays for its constants."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._checkpoint import checkpoint
from .._types import DTYPES, Array
from .actions import Table
from .flow import Sizes
from .graph import Constant, Edge, GraphNode, TargetGraph
from .quantization import Quantization
from .sizes import Expression
from .target import Inexpressible

MOST_CONSTANT_CELLS = 1 << 22
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "==": operator.eq,
    "or": lambda first, second: first or second,
    "range": lambda *limits: list(range(*limits)),
}

Variables = Mapping[str, int | None]


class StoredConstant(NamedTuple):
    name: str
    values: Array
    quantization: Quantization | None = None


class Step(NamedTuple):
    """One operator. An integer among its inputs is 0 for the graph's input, and n for the result of the nth step."""

    operator: str
    inputs: list[int | StoredConstant]
    attributes: dict[str, Any]
    result: Edge


def variables_of(graph: TargetGraph, shape: Sizes) -> Variables:
    """Return the value of each size of the graph's input, by its symbol."""
    return {repr(symbol): size for symbol, size in zip(graph.input.shape, shape, strict=True)}


def evaluated(value: Any, known: Variables) -> Any:
    """Return a value, or nested lists of them, with a number for each expression. It is None if a size is open."""
    if isinstance(value, list):
        return [evaluated(one, known) for one in value]
    if not isinstance(value, Expression):
        return value
    if not value.operands:
        return known[value.symbol]
    operands = evaluated(list(value.operands), known)
    return None if None in operands else _FUNCTIONS[value.symbol](*operands)


def _stored(constant: Constant, known: Variables) -> StoredConstant:
    numbers, dtype = constant.numbers, DTYPES[constant.dtype]
    if isinstance(numbers, Table):
        if math.prod(map(sum, numbers.repeats)) > MOST_CONSTANT_CELLS:
            raise Inexpressible(f"it needs a constant of more than {MOST_CONSTANT_CELLS} cells")
        values = np.array(numbers.values, dtype)
        for axis, counts in enumerate(numbers.repeats):
            values = values.repeat(counts, axis) if counts != [1] else values
    else:
        values = np.array(evaluated(numbers, known), dtype)
    values = values.reshape((1,) * (constant.rank - values.ndim) + values.shape)
    return StoredConstant(constant.name, values, constant.quantization)


def _passes(nodes: list[GraphNode], depth: int, known: Variables) -> Iterator[tuple[GraphNode, Variables]]:
    """Yield each node once for each pass of its loops, with the values of their counters."""
    for is_deeper, group in itertools.groupby(nodes, lambda node: len(node.loops) > depth):
        inner = list(group)
        if is_deeper:
            counter, offsets = inner[0].loops[depth]
            for offset in offsets:
                yield from _passes(inner, depth + 1, {**known, counter.symbol: offset})
        else:
            yield from ((node, known) for node in inner)


def unrolled(graph: TargetGraph, known: Variables) -> list[Step]:
    """Return the steps of a graph whose nodes each have one result. The last step gives the output."""
    steps: list[Step] = []
    places = {graph.input.number: 0}
    for node, values in _passes(graph.nodes, 0, known):
        checkpoint()
        (result,) = node.outputs
        if not (node.skips_first and result.number not in places):  # otherwise the total starts as the last result
            inputs = [_stored(one, values) if isinstance(one, Constant) else places[one.number] for one in node.inputs]
            attributes = {name: evaluated(value, values) for name, value in node.attributes.items()}
            steps.append(Step(node.operator, inputs, attributes, result))
        places[result.number] = len(steps)
    return steps

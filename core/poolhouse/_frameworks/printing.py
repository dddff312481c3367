"""What all targets share in printing a graph as a snippet of Python."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from .actions import Table
from .graph import Constant, Edge, GraphNode, TargetGraph

_WIDTH = 100


def literal(value: Any) -> str:
    """Return Python source for an attribute, or for the numbers of a constant."""
    if isinstance(value, Table):
        repeats = [f".repeat({counts}, {axis})" for axis, counts in enumerate(value.repeats) if len(counts) > 1]
        return f"np.array({value.values}){''.join(repeats)}"
    return f'float("{value}")' if isinstance(value, float) and math.isinf(value) else repr(value)


def keywords(attributes: dict[str, Any]) -> list[str]:
    return [f"{name}={literal(value)}" for name, value in attributes.items()]


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, arguments))})"


def adding(node: GraphNode, inputs: list[str], *arguments: str) -> str:
    """Return a call of a snippet's own function `add`, on several lines if it is long."""
    lines = [f'add("{node.operator}", [{", ".join(inputs)}]']
    for argument in arguments:
        if len(lines[-1]) + len(argument) > _WIDTH:
            lines.append(f"        {argument}")
        else:
            lines[-1] += f", {argument}"
    return ",\n".join(lines) + ")"


def names(edges: list[Edge]) -> str:
    return ", ".join(edge.name for edge in edges)


def unknown_sizes(graph: TargetGraph, sizes: str) -> str:
    """Return the line that takes the unknown sizes of an unpooling layer's input from this source, if it has any."""
    variables = ["_" if isinstance(size, int) else repr(size) for size in graph.input.shape]
    return f"    [{', '.join(variables)}] = {sizes}\n" if set(variables) != {"_"} else ""


def constants(graph: TargetGraph) -> list[Constant]:
    """Return the graph's constants, each as often as a node reads it."""
    return [one for node in graph.nodes for one in node.inputs if isinstance(one, Constant)]


def statements(
    graph: TargetGraph,
    constant: Callable[[Constant], str],
    expression: Callable[[GraphNode, list[str]], str],
    indent: str = "    ",
    preamble: Callable[[GraphNode], list[str]] = lambda node: [],
) -> str:
    """Return an assignment for each node, inside its loops. A constant that several nodes read gets a variable.

    `constant` prints a constant, and `expression` a node, given its printed inputs. `preamble` gives any statements
    that must come just before a node's own.
    """
    readers, defined = Counter(map(id, constants(graph))), set[int]()
    lines: list[str] = []
    depth = 0

    def source(one: Edge | Constant) -> str:
        if isinstance(one, Constant) and id(one) not in defined:
            if readers[id(one)] == 1:
                return constant(one)
            defined.add(id(one))
            lines.append("    " * depth + f"{one.name} = {constant(one)}")
        return one.name

    for node in graph.nodes:
        if node.loops and not depth:
            lines.append("total = None" if any(one.skips_first for one in graph.nodes) else "total = 0")
        for at, loop in enumerate(node.loops[depth:], depth):
            lines.append("    " * at + f"for {loop.counter} in {loop.offsets}:")
        depth = len(node.loops)
        if node.remark:
            lines.append("    " * depth + f"# {node.remark}")
        inputs = [source(one) for one in node.inputs]
        result = expression(node, inputs)
        if node.skips_first:
            result = f"{inputs[1]} if total is None else {result}"
        for line in preamble(node) + f"{names(node.outputs)} = {result}".splitlines():
            lines.append("    " * depth + line)
    return "".join(f"{indent}{line}\n" for line in lines)

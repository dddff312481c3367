"""What the writers share for frameworks that run each operator as Python calls it."""

from .actions import AddTaps, Table
from .graph import Constant, Edge, GraphBuilder, GraphNode, TargetGraph
from .printing import constants, literal, names, unknown_sizes
from .sizes import Expression, Size


def add_taps(graph: GraphBuilder, taps: AddTaps, x: Edge, y: Edge, slicer: str, adder: str) -> Edge:
    """Add the nodes of a sum of slices, and return the sum. A slice's attributes are those of the spatial axes."""
    starts, stops = graph.loop_over_window(taps)
    limits = {"begin": starts, "end": [Expression("or", (stop, None)) for stop in stops], "strides": taps.strides}
    return graph.add_up(adder, graph.add(slicer, [x], y.named("part"), limits), skips_first=False)


def count_up(counter: str, reshaper: str, graph: GraphBuilder, like: Edge) -> Edge:
    """Do what `IndexOperators.count_up` asks for, with the operators of these names."""
    length, *ones = like.shape
    place = graph.add(counter, [Constant("limit", length, like.dtype)], like._replace(shape=[length]))
    return graph.add(reshaper, [place], like, {"shape": [-1, *ones]})


def spatial_slices(node: GraphNode) -> str:
    """Return the subscripts of a slice that `add_taps` has made."""
    return ", ".join(f"{start} : {stop} : {step}" for start, stop, step in zip(*node.attributes.values(), strict=True))


def constant(tensor: str, one: Constant) -> str:
    """Return source for a constant. `tensor` has a place for its numbers and one for its type."""
    is_integer = isinstance(one.numbers, Size)  # A single integer needs no tensor.
    return repr(one.numbers) if is_integer else tensor.format(literal(one.numbers), one.dtype)


def infix(sign: str, node: GraphNode, inputs: list[str]) -> str:
    """Return source for a node that a sign of Python stands for. An operand that is a formula gets brackets."""
    last = node.inputs[-1]
    is_formula = isinstance(last, Constant) and isinstance(last.numbers, Expression) and last.numbers.operands
    return f"{inputs[0]} {sign} ({inputs[1]})" if is_formula else f" {sign} ".join(inputs)


def function(graph: TargetGraph, imports: str, as_tensor: str, sizes: str, body: str) -> str:
    """Return the snippet around the nodes' statements. `as_tensor` and `sizes` have a place for an input."""
    if graph.indices:
        inputs = f"    y, indices = {as_tensor.format('y')}, {as_tensor.format('indices')}\n"
        head = f"{imports}\n\n\ndef unpool(y, indices):\n{inputs}{unknown_sizes(graph, sizes.format('y'))}"
        return f"{head}{body}    return {names(graph.outputs)}\n"
    kinds = {type(one.numbers) for one in constants(graph)}
    numpy = "import numpy as np\n" if Table in kinds else ""
    unpacking = f"    {graph.input.shape} = {sizes.format('x')}\n" if Expression in kinds else ""
    head = f"{numpy}{imports}\n\n\ndef pool(x):\n    x = {as_tensor.format('x')}\n{unpacking}"
    return f"{head}{body}    return {names(graph.outputs)}\n"

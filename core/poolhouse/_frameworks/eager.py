"""What the writers share for frameworks that run each operator as Python calls it."""

from collections.abc import Callable

from .._types import RANGES
from .actions import Action, AddTaps, Binary, Cast, Clip, Dequantize, Quantize, Table
from .dialect import Quantization
from .graph import Edge, GraphBuilder, GraphNode, TargetGraph
from .printing import constants, names
from .sizes import Expression


def in_plain_arithmetic(actions: list[Action], rounding: Callable[[Quantization], list[Action]]) -> list[Action]:
    """Return the actions with quantization spelled out. `rounding` gives those that turn floats into whole steps."""
    plain: list[Action] = []
    for action in actions:
        match action:
            case Dequantize(quant):
                plain += [Cast("float32"), Binary("add", -quant.zero_point), Binary("multiply", quant.scale)]
            case Quantize(quant, dtype):
                plain += [*rounding(quant), Binary("add", quant.zero_point), Clip(*RANGES[dtype]), Cast(dtype)]
            case _:
                plain.append(action)
    return plain


def add_taps(graph: GraphBuilder, taps: AddTaps, x: Edge, y: Edge, slicer: str, adder: str) -> Edge:
    """Add the nodes of a sum of slices, and return the sum. A slice's attributes are those of the spatial axes."""
    starts, stops = graph.loop_over_window(taps)
    limits = {"begin": starts, "end": [Expression("or", (stop, None)) for stop in stops], "strides": taps.strides}
    return graph.add_up(adder, graph.add(slicer, [x], y.named("part"), limits), skips_first=False)


def spatial_slices(node: GraphNode) -> str:
    """Return the subscripts of a slice that `add_taps` has made."""
    return ", ".join(f"{start} : {stop} : {step}" for start, stop, step in zip(*node.attributes.values(), strict=True))


def function(graph: TargetGraph, imports: str, as_tensor: str, sizes: str, body: str) -> str:
    """Return the snippet around the nodes' statements. `as_tensor` and `sizes` are source for `x` and for its shape."""
    kinds = {type(one.numbers) for one in constants(graph)}
    numpy = "import numpy as np\n" if Table in kinds else ""
    unpacking = f"    {graph.input.shape} = {sizes}\n" if Expression in kinds else ""
    head = f"{numpy}{imports}\n\n\ndef pool(x):\n    x = {as_tensor}\n{unpacking}"
    return f"{head}{body}    return {names(graph.outputs)}\n"

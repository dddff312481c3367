"""The operators that stand for a `TargetGraph` between two tensors of a subgraph.

The rewriter writes these steps, and the reader checks labelled nodes against them.
"""

import numpy as np

from ...._types import float32
from ...findings import Handle
from ...flow import Sizes
from ...graph import Edge, TargetGraph
from ...quantization import Quantization
from ...sizes import Expression, Size
from ...target import Inexpressible
from ...unrolling import Step, StoredConstant, Variables, evaluated, unrolled, variables_of
from .graph import Subgraph

_BATCH_AND_CHANNELS = Expression("n"), Expression("c")


def as_stored(quantization: Quantization | None) -> Quantization | None:
    """Return a quantization as a file holds it, with a scale in float32."""
    return quantization and quantization._replace(scale=float32(quantization.scale))


def quantization_of(graph: Subgraph, tensor: int) -> Quantization | None:
    given = graph.quantization(tensor, "input")
    return Quantization(*given.values()) if given else None


def _ending_in(steps: list[Step], result: Edge, known: Variables) -> list[Step]:
    """Return steps whose result has this shape, which differs from theirs only in axes of one cell."""
    sizes = [-1 if size is None else size for size in evaluated(result.shape, known)]
    if sizes.count(-1) > 1 and steps and steps[-1].result.shape == result.shape:
        return steps
    steps = steps.copy()
    while steps and steps[-1].operator in ("EXPAND_DIMS", "SQUEEZE"):
        steps.pop()
    if steps and steps[-1].operator in ("MEAN", "SUM"):
        last, ends = steps[-1], [steps[-1].result.shape[0], steps[-1].result.shape[-1]]
        if result.shape in (ends, [ends[0], 1, 1, ends[1]]):
            return [*steps[:-1], last._replace(attributes={"keep_dims": result.shape != ends}, result=result)]
    if steps and steps[-1].result.shape == result.shape:
        return steps
    if sizes.count(-1) > 1:
        raise Inexpressible("it needs a RESHAPE, which can leave only one size open")
    return [*steps, Step("RESHAPE", [len(steps), StoredConstant("shape", np.array(sizes, "int32"))], {}, result)]


def _without_scales(step: Step) -> Step:
    """A graph gives plain integers a scale of 1 for its pooling operator, but the tensors of the file have none."""
    if step.attributes.get("fused_activation_function", "NONE") != "NONE" or "QUANTIZE" in step.operator:
        raise Inexpressible("it needs a scale, and the layer's integers have none")
    inputs = [one if isinstance(one, int) else one._replace(quantization=None) for one in step.inputs]
    return step._replace(inputs=inputs, result=step.result._replace(quantization=None))


def steps_of(graph: TargetGraph, handle: Handle, shape: Sizes, keeps_axes: bool) -> list[Step]:
    """Return the steps from the handle's input, which has this shape, to its output. It may raise Inexpressible."""
    flow, known, (result,) = handle.graph, variables_of(graph, shape), graph.outputs
    assert isinstance(flow, Subgraph)
    steps = unrolled(graph, known)
    kept: list[Size] = [size for size in result.shape if keeps_axes or size in _BATCH_AND_CHANNELS]
    steps = _ending_in(steps, result._replace(shape=kept), known)
    is_plain = graph.input.quantization and not quantization_of(flow, handle.input)
    for edge, tensor, side in ((graph.input, handle.input, "input"), (result, handle.output, "output")):
        theirs, ours = quantization_of(flow, tensor), None if is_plain else as_stored(edge.quantization)
        if flow.tensor(tensor).dtype != edge.dtype or ours not in (None, theirs):
            raise Inexpressible(f"the tensor that would be its {side} has another type or scale")
    return [*map(_without_scales, steps)] if is_plain else steps

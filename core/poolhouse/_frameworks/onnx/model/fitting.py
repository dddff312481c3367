"""How a layer's new operators meet the nodes around it, so that a default session fuses those as before."""

from typing import NamedTuple

from onnx import NodeProto

from ...actions import Clip, Expand, Pad, Pool, Squeeze, Transpose
from ...dialect import UNSCALED
from ...findings import Unmodelled
from ...flow import Role
from ...graph import Edge, TargetGraph
from ...quantization import Quantization
from ...rewriting import Replacement
from .graph import OnnxGraph, is_a, operand
from .neighbours import becomes_unsigned
from .quantization import quantized
from .steps import DEQUANTIZE, QUANTIZE, Steps
from .written import ranks_of

SHARED = "Other nodes read its result before that is quantized, and they would get other values."
_CARRIES = Role.MOVES | Role.PICKS | Role.STRIDES | Role.MAXIMIZES | Role.CLAMPS
_SAFE_SCALES = 1e-30, 1e30
"""Within these, dequantizing and quantizing again gives back the same integers."""


class Fitted(NamedTuple):
    steps: Steps
    ends: list[str]
    """The tensors that the outputs of `steps` are."""
    labelled: list[Edge]
    """The input and the outputs of the steps that the label describes. It is empty if no label is stored."""


def _is_read_unaided(graph: TargetGraph, has_scale: bool) -> bool:
    """Return whether a graph pools quantized integers, with only nodes around that the reader and `diff` look through.

    Such a graph gets no label. What it gives depends on how a session fuses it, which the reader then works out.
    """
    actions = [node.action for node in graph.nodes]
    is_quantized = has_scale and any(isinstance(one, Pool) and one.quantization for one in actions)
    return is_quantized and all(isinstance(one, Pool | Pad | Transpose | Expand | Squeeze | Clip) for one in actions)


def _pair_for(graph: OnnxGraph, name: str, edge: Edge) -> Quantization | None:
    """Return a tensor's quantization if it must stay between a quantize and a dequantize node.

    A session on x86 fuses only operators on uint8, and makes uint8 only of an int8 tensor between two such nodes.
    """
    if edge.dtype != "int8" or not becomes_unsigned(graph, name):
        return None
    stored = quantized(graph, graph.makers[name])
    return Quantization(stored.scale, stored.zero_point) if _SAFE_SCALES[0] < stored.scale < _SAFE_SCALES[1] else None


def _end(graph: OnnxGraph, output: str) -> str:
    """Return the tensor for the new nodes to give: the layer's output, or its floats if several nodes read those."""
    quantize = graph.given_by(output, QUANTIZE)
    floats = operand(quantize, 0) if quantize else output
    return floats if floats in graph.makers and not graph.only_reader(floats) else output


def _is_only_quantized(graph: OnnxGraph, floats: str) -> bool:
    uses = graph.uses(floats, lambda node: graph.flow_node(node).role in _CARRIES)
    return all(node and graph.flow_node(node).role in Role.QUANTIZES | Role.MEASURES for node in uses)


def fitted(replacement: Replacement, old: list[NodeProto]) -> Fitted:
    """Return the operators to put in the place of the nodes `old`. Raise Unmodelled if none can be."""
    handle, target = replacement.handle, replacement.graph
    graph, keeps_axes = handle.graph, len(replacement.output_shape) == len(target.outputs[0].shape)
    assert isinstance(graph, OnnxGraph)
    steps = Steps(target, replacement.shape, ranks_of(handle, target, keeps_axes))
    end = _end(graph, handle.output)
    starts_at_floats, ends_at_floats = (
        graph.tensor(name).dtype == "float32" and "int" in edge.dtype
        for name, edge in ((handle.input, steps.input), (end, steps.outputs[0]))
    )
    if (starts_at_floats and not steps.input.quantization) or (ends_at_floats and not steps.outputs[0].quantization):
        raise Unmodelled("The file has its integers only as floats, and no operator quantizes to their type.")
    is_qlinear = any(node.op_type.startswith("QLinear") for node in old)
    is_qdq = starts_at_floats or ends_at_floats or any(is_a(node, DEQUANTIZE) for node in old)
    has_scale = is_qlinear or is_qdq or steps.input.quantization not in (None, UNSCALED)
    labelled = [steps.input, *steps.outputs] if replacement.label and not _is_read_unaided(target, has_scale) else []
    if labelled:
        steps.suit(graph.model.opset)
    elif has_scale:
        if is_qlinear:
            steps.as_qlinear()
        steps.as_qdq()

    if starts_at_floats:
        steps.start_at_floats(may_skip=not labelled)
    elif steps.nodes[0].operator != DEQUANTIZE and (pair := _pair_for(graph, handle.input, steps.input)):
        steps.start_with_a_pair(pair)
    if ends_at_floats:
        steps.end_at_floats(may_skip=not labelled)
        if not steps.maker(steps.outputs[0]).operator.endswith("Pool") and not _is_only_quantized(graph, end):
            raise Unmodelled(SHARED)
    elif steps.maker(steps.outputs[0]).operator != QUANTIZE and (pair := _pair_for(graph, end, steps.outputs[0])):
        steps.end_with_a_pair(pair)
    return Fitted(steps, [end] if handle.indices is None else [end, handle.indices], labelled)

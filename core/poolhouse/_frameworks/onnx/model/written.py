"""The layers that `fix` has written as several nodes. The doc_string of the node that gives the values has a label."""

from collections.abc import Iterable
from typing import NamedTuple

from onnx import NodeProto
from pydantic import BaseModel, ConfigDict, ValidationError

from ...._checkpoint import checkpoint
from ...._types import Array
from ...findings import Findings, FoundLayer, Handle, Unmodelled
from ...graph import Edge, TargetGraph
from ...target import Inexpressible
from .graph import OnnxGraph, result_of
from .opsets import node_of
from .steps import Steps, pooled_axes
from .wire import LABEL

_ALTERED = "poolhouse fix wrote it, and another tool has changed its nodes since. Run fix after that tool."
_STEP_BYTES, _LABEL_BYTES = 2048, 1 << 15


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    input: str
    indices: str | None
    layer: str


class WrittenLayer(NamedTuple):
    layer: FoundLayer
    nodes: list[NodeProto]


def doc_string(label: str, source: str, indices: str | None) -> str:
    """Return the text by which a layer with this input and these indices is found again."""
    return LABEL + _Stored(input=source, indices=indices, layer=label).model_dump_json()


def has_label(node: NodeProto) -> bool:
    return bool(node.doc_string.startswith(LABEL))


def ranks_of(handle: Handle, graph: TargetGraph, keeps_axes: bool) -> list[int]:
    """Return the rank that each of a layer's outputs has in the file."""
    rank = len(graph.outputs[0].shape) - (0 if keeps_axes else len(pooled_axes(graph)))
    return [rank] if handle.indices is None else [rank, handle.graph.rank(handle.indices) or rank]


def _settings(node: NodeProto) -> object:
    attributes = sorted(one.SerializeToString(deterministic=True) for one in node.attribute)
    return node.op_type, node.domain, len(node.input), len(node.output), attributes


def _is_constant(graph: OnnxGraph, name: str, values: Array) -> bool:
    found = graph.table(name) if graph.is_constant(name) and not graph.is_overridable(name) else None
    if found is None or (found.dtype, found.shape) != (values.dtype, values.shape):
        return False
    return found.tobytes() == values.tobytes()


def _matched(graph: OnnxGraph, steps: Steps, handle: Handle) -> list[NodeProto]:
    """Return the node of each step, going back from the outputs. Raise Unmodelled unless all are as fix writes them."""
    ends = zip([steps.input, *steps.outputs], [handle.input, handle.output, handle.indices], strict=False)
    names = {edge.number: name for edge, name in ends}
    tensors: list[Edge | Array] = []
    nodes = []

    def listed(tensor: Edge | Array) -> str:
        tensors.append(tensor)
        return "tensor"

    for step in reversed(steps.nodes):
        checkpoint()
        tensors.clear()
        wanted = node_of(step, graph.model.opset, listed)
        node = graph.makers.get(names.get(step.outputs[0].number, ""))
        if node is None or _settings(node) != _settings(wanted):
            raise Unmodelled(_ALTERED)
        for tensor, name in zip(tensors, [*node.input, *node.output], strict=True):
            if isinstance(tensor, Edge):
                is_same = names.setdefault(tensor.number, name) == name
            else:
                is_same = _is_constant(graph, name, tensor)
            if not is_same:
                raise Unmodelled(_ALTERED)
        nodes.append(node)
    members, inner = {*map(id, nodes)}, {*names.values()} - {handle.input, handle.output, handle.indices}
    if inner & graph.outputs or any(id(reader) not in members for name in inner for reader in graph.read_by[name]):
        raise Unmodelled("poolhouse fix wrote it, but other nodes now use its partial results.")
    return nodes


def _verified(graph: OnnxGraph, node: NodeProto, findings: Findings) -> WrittenLayer:
    try:
        stored = _Stored.model_validate_json(node.doc_string.removeprefix(LABEL))
    except ValidationError:
        raise Unmodelled(
            "Its label says that poolhouse fix wrote it, but the rest of that label cannot be read."
        ) from None
    handle = Handle(graph, stored.input, result_of(node), stored.indices)
    layer, wanted = findings.written(stored.layer, handle)
    has_indices = len(wanted.outputs) > 1
    if graph.tensor(handle.input).dtype != wanted.input.dtype or has_indices != (handle.indices is not None):
        raise Unmodelled(_ALTERED)
    findings.ledger.spend(_STEP_BYTES * wanted.operator_count)
    try:
        steps = Steps(wanted, layer.shape or [], ranks_of(handle, wanted, layer.keeps_axes))
        steps.suit(graph.model.opset)
        nodes = _matched(graph, steps, handle)
    except Inexpressible:
        raise Unmodelled(_ALTERED) from None
    handle.known = [*map(graph.flow_node, nodes)]
    return WrittenLayer(layer, nodes)


def written_layers(graph: OnnxGraph, nodes: Iterable[NodeProto], findings: Findings) -> dict[str, WrittenLayer | str]:
    """Return, by the output of each node that has a label, its layer or else the reason for skipping it."""
    found: dict[str, WrittenLayer | str] = {}
    for node in filter(has_label, nodes):
        findings.ledger.spend(_LABEL_BYTES)
        try:
            found[result_of(node)] = _verified(graph, node, findings)
        except Unmodelled as error:
            found[result_of(node)] = str(error)
    return found

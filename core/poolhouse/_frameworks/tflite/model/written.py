"""The layers that `fix` has written as several operators. Their labels are in one entry of the model's metadata."""

import functools
from typing import NamedTuple

import numpy as np
import tflite
from pydantic import TypeAdapter, ValidationError

from ...findings import Findings, FoundLayer, Handle, Unmodelled
from ...flow import FlowNode
from ...memory import too_large
from ...target import Inexpressible
from ...unrolling import Step, StoredConstant, Variables, evaluated, variables_of
from ..snippet import OPTIONS
from .file import Flatbuffer, name_of
from .graph import Subgraph
from .operators import options_of
from .steps import as_stored, quantization_of, steps_of
from .tables import Tables, little_endian

METADATA_NAME = "poolhouse_fix"
_MOST_LABELS, _MOST_BYTES = 10_000, 8 << 20
_STEP_BYTES = 1024
_PARSED_BYTES = 16
"""A byte of JSON takes at most about this much memory once it is parsed."""
CHANGED = "poolhouse fix wrote it, and another tool has changed its operators since. Run fix after that tool."


class StoredLabel(NamedTuple):
    subgraph: int
    input: int
    output: int
    text: str


LABELS = TypeAdapter(list[StoredLabel])


def labels_in(file: Flatbuffer) -> list[StoredLabel]:
    """Return a model's labels, or raise Unmodelled if they cannot be read."""
    labels: list[StoredLabel] = []
    for entry in file.each(file.model, "Metadata"):
        if name_of(entry) == METADATA_NAME:
            if len(data := file.data_of(entry)) > _MOST_BYTES:
                raise too_large(_MOST_BYTES, "bytes in the labels of poolhouse fix")
            file.ledger.spend(_PARSED_BYTES * len(data))
            try:
                labels += LABELS.validate_json(bytes(data), strict=True)
            except ValidationError:
                raise Unmodelled("The model has labels of poolhouse fix, but they cannot be read.") from None
    if len(labels) > _MOST_LABELS:
        raise too_large(_MOST_LABELS, "labels of poolhouse fix")
    return labels


@functools.cache
def _accessors(kind: str) -> list[str]:
    names = [name.removeprefix(f"{kind}Add") for name in vars(tflite) if name.startswith(f"{kind}Add")]
    return [f"{name}AsNumpy" if hasattr(getattr(tflite, kind), f"{name}AsNumpy") else name for name in names]


def _has_options(node: FlowNode, step: Step) -> bool:
    """Compare every field, since one that the step leaves at its default, such as an activation, may have been set."""
    if not (kind := OPTIONS.get(step.operator)):
        return not node.raw.BuiltinOptionsType()
    tables = Tables()
    tables.builder.Finish(tables.options(kind, step.attributes))
    ours, theirs = getattr(tflite, kind).GetRootAs(tables.builder.Output()), options_of(node, kind)
    return bool(theirs) and all(
        np.array_equal(getattr(ours, one)(), getattr(theirs, one)()) for one in _accessors(kind)
    )


def _is_constant(graph: Subgraph, tensor: int, constant: StoredConstant) -> bool:
    table, values = graph.table(tensor), constant.values
    _, shape, dtype = graph.tensor(tensor)
    if graph.maker(tensor) or table.IsVariable() or table.Sparsity() or (shape or []) != list(values.shape):
        return False
    has_units = (dtype, quantization_of(graph, tensor)) == (values.dtype.name, as_stored(constant.quantization))
    graph.file.ledger.spend(values.nbytes)
    return has_units and graph.file.data_of(table) == little_endian(values)


def _is_result(graph: Subgraph, tensor: int, step: Step, known: Variables) -> bool:
    table, (_, shape, dtype) = graph.table(tensor), graph.tensor(tensor)
    expected = evaluated(step.result.shape, known), step.result.dtype, as_stored(step.result.quantization)
    is_computed = not (table.IsVariable() or graph.file.data_of(table))
    return is_computed and (shape, dtype, quantization_of(graph, tensor)) == expected


def _are_steps(graph: Subgraph, nodes: list[FlowNode], steps: list[Step], source: int, known: Variables) -> bool:
    tensors = [source, *(tensor for node in nodes for tensor in node.results)]
    if not len(set(tensors)) - 1 == len(tensors) - 1 == len(nodes) == len(steps):
        return False
    for node, step in zip(nodes, steps, strict=True):
        if (node.operator, node.raw.InputsLength(), len(node.results)) != (step.operator, len(step.inputs), 1):
            return False
        for at, one in enumerate(step.inputs):
            tensor = node.raw.Inputs(at)
            if not (tensor == tensors[one] if isinstance(one, int) else _is_constant(graph, tensor, one)):
                return False
        if not (_has_options(node, step) and (step is steps[-1] or _is_result(graph, node.results[0], step, known))):
            return False
    return True


def verified(graph: Subgraph, label: StoredLabel, end: int, findings: Findings) -> tuple[FoundLayer, list[FlowNode]]:
    """Return a labelled layer and its nodes, which are the last before position `end`.

    It raises Unmodelled unless they are just what the rewriter writes for the label.
    """
    if not (end and graph.is_read(label.input)):
        raise Unmodelled(CHANGED)
    handle = Handle(graph, label.input, label.output)
    layer, target = findings.written(label.text, handle)
    shape = layer.shape or []
    findings.ledger.spend(_STEP_BYTES * target.operator_count)
    try:
        steps = steps_of(target, handle, shape, layer.keeps_axes)
    except Inexpressible:
        raise Unmodelled(CHANGED) from None
    nodes = graph.nodes[max(end - len(steps), 0) : end]
    if not _are_steps(graph, nodes, steps, label.input, variables_of(target, shape)):
        raise Unmodelled(CHANGED)
    handle.known = nodes
    return layer, nodes

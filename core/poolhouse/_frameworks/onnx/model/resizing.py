"""The shapes that a model declares after a layer whose output has changed its size."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from ...._errors import shown
from ...flow import Sizes
from ...memory import Ledger
from ...rewriting import Unwritable
from . import shapes
from .functions import inline, name_of, with_inner_nodes
from .graph import is_a, operand, result_of
from .inference import Types, plain_shape
from .splicing import GraphEdit, spliced
from .written import has_label

_NEED_LIKE_SHAPES = (
    *("Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Where", "Concat", "MatMul", "MatMulInteger"),
    *("QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearMatMul"),
)
"""Inference gives no shape after one of these only if its operands do not fit one another."""
_GEMMS = {"Gemm": 1, "FusedGemm": 1, "QGemm": 3}
"""For each, the input that has the second matrix."""


def _later_tensors(graph: GraphProto, changed: Mapping[str, int]) -> dict[str, int]:
    """Return the changed tensors and all that are computed from them, each with a replacement that it comes from."""
    later = dict(changed)
    for node in graph.node:
        causes = (later[name] for one in with_inner_nodes([node]) for name in one.input if name in later)
        if (cause := next(causes, None)) is not None:
            later |= {name: cause for name in node.output if name and name not in later}
    return later


def _declarations(graph: GraphProto, names: Mapping[str, int]) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the place of each value that declares the shape of one of these tensors, and the tensor."""
    lists = {GraphProto.VALUE_INFO_FIELD_NUMBER: graph.value_info, GraphProto.OUTPUT_FIELD_NUMBER: graph.output}
    for number, values in lists.items():
        for at, value in enumerate(values):
            if value.name in names and value.type.tensor_type.HasField("shape"):
                yield (number, at), value.name


def _forget_shape(value: ValueInfoProto) -> None:
    value.type.tensor_type.ClearField("shape")


def _forget_symbols(value: ValueInfoProto) -> None:
    for dim in value.type.tensor_type.shape.dim[1:]:
        dim.ClearField("dim_param")


def _correct(shape: Sizes | None, value: ValueInfoProto) -> None:
    """Change the sizes that a value declares. An axis that it leaves open stays so."""
    dims = value.type.tensor_type.shape.dim
    for dim, size in zip(dims, shape if shape and len(shape) == len(dims) else itertools.repeat(None), strict=False):
        if dim.HasField("dim_value") and size:
            dim.dim_value = size
        else:
            dim.ClearField("dim_value")


def _fits(node: NodeProto, types: Types) -> bool:
    """Return whether a node can still take its inputs, as far as their inferred shapes show."""

    def shape(name: str) -> Sizes | None:
        return plain_shape(types, name)

    given, result = shape(operand(node, 0)), shape(result_of(node))
    if is_a(node, *_GEMMS):
        flags = {one.name: bool(one.i) for one in node.attribute}
        second = shape(operand(node, _GEMMS[node.op_type]))
        if not (given and second and len(given) == len(second) == 2):
            return True
        sizes = {given[not flags.get("transA")], second[flags.get("transB", False)]}
        return None in sizes or len(sizes) == 1
    if is_a(node, "Reshape") and given and result:
        few, many = sorted(math.prod(filter(None, one)) for one in (given, result))
        is_known = None not in given + result
        return few == many if is_known else None in given[1:] + result[1:] or many % few == 0
    has_known_inputs = all(shape(name) is not None for name in node.input if name)
    is_static = is_a(node, *_NEED_LIKE_SHAPES) or (is_a(node, "Reshape") and given and None not in given)
    return result is not None or not (is_static and has_known_inputs)


def forget_symbols(graph: GraphProto, edit: GraphEdit, changed: Mapping[str, int]) -> None:
    """Leave later open sizes without their names, since a session takes two sizes of one name to be equal.

    The outputs of the graph keep theirs.
    """
    for place, _ in _declarations(graph, _later_tensors(graph, changed)):
        if place[0] == GraphProto.VALUE_INFO_FIELD_NUMBER:
            edit.shapes.setdefault(place, _forget_symbols)


def resize(model: ModelProto, edit: GraphEdit, changed: Mapping[str, int]) -> None:
    """Add the new shapes of later tensors to an edit of the main graph, or raise Unwritable if a node cannot take one.

    `model` is the skeleton, and `changed` has the position of the replacement that gives each resized tensor.
    """
    later = _later_tensors(model.graph, changed)
    for at, node in enumerate(model.graph.node):
        if result_of(node) in later and has_label(node) and at not in edit.nodes:
            reason = f"Its output would change its size, and {shown(name_of(node))} was written for the old size."
            raise Unwritable(later[result_of(node)], reason)
        inner = itertools.islice(with_inner_nodes([node]), 1, None)
        if result_of(node) in later and next(inner, None) is not None:
            reason = f"Its output would change its size, and the subgraphs of {shown(name_of(node))} depend on that."
            raise Unwritable(later[result_of(node)], reason)
    stale = dict(_declarations(model.graph, later))
    edit.shapes |= dict.fromkeys(stale, _forget_shape)
    trial = ModelProto.FromString(spliced(memoryview(model.SerializeToString()), edit))
    inline(trial, ledger := Ledger())
    if not (inferred := shapes.inferred(trial, ledger)):
        reason = "Its output would change its size, and the later shapes cannot be inferred."
        raise Unwritable(min(changed.values()), reason)
    later = _later_tensors(trial.graph, changed)
    for node in trial.graph.node:
        if result_of(node) in later and not _fits(node, inferred[0]):
            misfit = f"the {node.op_type} node {shown(name_of(node))} is made for the old size"
            raise Unwritable(later[result_of(node)], f"Its output would change its size, and {misfit}.")
    for place, name in stale.items():
        edit.shapes[place] = functools.partial(_correct, plain_shape(inferred[0], name))

"""The unpools of an .onnx file: a MaxUnpool, or the scatter that PyTorch's exporter writes for one."""

from typing import Any

import numpy as np
from onnx import NodeProto

from ...findings import Handle, Unmodelled
from ...scattering import (
    NOT_AN_UNPOOL,
    NOT_ZEROS,
    FoundUnpool,
    Reshaped,
    UnpoolWindow,
    adds_plane_offsets,
    before_reshapes,
)
from ..unpooling import OPERATOR_TYPES
from .graph import OnnxGraph, attributes_of, is_a, operand, result_of
from .inference import folded
from .integers import OnnxIntegers
from .session import OVERRIDABLE

SCATTERS = ("ScatterND", "ScatterElements", "Scatter")
UNPOOLS = ("MaxUnpool", *SCATTERS)


def pass_on_indices(node: NodeProto, indices: set[str]) -> None:
    """Add a node's results to `indices` if they are the indices of a max, or are computed from some."""
    if is_a(node, "MaxPool"):
        indices.update(filter(None, node.output[1:]))
    elif not is_a(node, *UNPOOLS, "Shape", "Size"):
        given = node.input[:1] if node.op_type.startswith("Gather") else node.input
        indices.update(() if indices.isdisjoint(given) else filter(None, node.output))


def only_unpools(graph: OnnxGraph, indices: str) -> bool:
    """Return whether MaxUnpool nodes take these indices, and nothing else does."""
    readers = graph.read_by[indices]
    return bool(readers) and indices not in graph.outputs and all(is_a(node, "MaxUnpool") for node in readers)


def _window(node: NodeProto) -> UnpoolWindow:
    given = attributes_of(node)
    ksize: Any = given.get("kernel_shape")
    rank = len(ksize) if isinstance(ksize, list) else 0
    strides, pads = given.get("strides", [1] * rank), given.get("pads", [0] * 2 * rank)
    for sizes, length in zip((ksize, strides, pads), (rank, rank, 2 * rank), strict=True):
        if not isinstance(sizes, list) or [*map(type, sizes)] != [int] * length:
            raise Unmodelled("Its kernel_shape, strides and pads are not lists of integers for the same axes.")
    if min([*ksize, *strides], default=0) < 1 or not all(
        0 <= pad < size for pad, size in zip(pads, ksize * 2, strict=True)
    ):
        raise Unmodelled("Its kernel_shape, strides or pads have sizes that onnxruntime refuses.")
    return UnpoolWindow(ksize, strides, [sum(pads[at::rank]) for at in range(rank)])


def _shape_of_zeros(graph: OnnxGraph, integers: OnnxIntegers, name: str) -> list[int]:
    """Return the shape of a tensor that is all zeros, or raise Unmodelled."""
    *later, first = before_reshapes(integers, name)
    node, shape = graph.makers.get(first), integers.sizes(first)
    if node and is_a(node, "ConstantOfShape"):
        values, shape = folded(node, [np.array([1])]), integers.listed(operand(node, 0))
    elif node and is_a(node, "Expand"):
        values, shape = graph.constant(operand(node, 0), "fill"), integers.listed(operand(node, 1))
        values = values if values.size == 1 else None
    else:
        values = graph.table(first) if graph.is_constant(first) else None
    if values is None or shape is None or values.dtype.kind not in "iuf" or values.any():
        raise Unmodelled(NOT_ZEROS)
    for making in map(integers.making, reversed(later)):
        assert isinstance(making, Reshaped)
        shape = making.shape(shape)
    return shape


def _scatter(graph: OnnxGraph, node: NodeProto, integers: OnnxIntegers) -> FoundUnpool:
    given, shape = attributes_of(node), _shape_of_zeros(graph, integers, operand(node, 0))
    is_along_last = len(shape) == 1 if is_a(node, "ScatterND") else given.get("axis", 0) in (-1, len(shape) - 1)
    if given.get("reduction", "none") != "none" or not shape or not is_along_last:
        raise Unmodelled(NOT_AN_UNPOOL)
    handle = Handle(graph, operand(node, 2), result_of(node))
    return FoundUnpool(
        "onnx",
        handle,
        node.input[1],
        integers,
        shape,
        len(shape) - 1,
        is_scatter=True,
        keeps_last=not is_a(node, "ScatterND"),
    )


def may_unpool(graph: OnnxGraph, node: NodeProto, indices: set[str]) -> bool:
    """Return whether one of UNPOOLS is to be reported. `indices` are computed from those of a max."""
    given = operand(node, 1)
    return is_a(node, "MaxUnpool") or given in indices or adds_plane_offsets(OnnxIntegers(graph), given)


def unpool(graph: OnnxGraph, node: NodeProto) -> FoundUnpool:
    integers = OnnxIntegers(graph)
    if not all((operand(node, 0), operand(node, 1), result_of(node))):
        raise Unmodelled("It lacks an input or its output.")
    if is_a(node, *SCATTERS):
        return _scatter(graph, node, integers)
    shape = integers.listed(operand(node, 2)) if operand(node, 2) else None
    handle, notes = Handle(graph, node.input[0], node.output[0]), [OVERRIDABLE] * graph.is_overridable(operand(node, 2))
    dtype = graph.tensor(handle.input).dtype or graph.tensor(handle.output).dtype
    refusal = "" if dtype in OPERATOR_TYPES else f"onnxruntime cannot load a MaxUnpool of {dtype}."
    return FoundUnpool(
        "onnx", handle, node.input[1], integers, shape, window=_window(node), notes=notes, refusal=refusal
    )

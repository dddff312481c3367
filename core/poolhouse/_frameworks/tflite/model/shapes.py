"""The shapes of the tensors after a layer whose output changes its size.

LiteRT works shapes out when it loads a model, but TFLite Micro takes them from the file. Neither can run a model in
which a later operator has the old size built in.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import tflite

from ...flow import FlowNode, Role, Sizes
from .graph import Subgraph
from .operators import options_of

_CELL_BY_CELL = {
    *("ABS", "CAST", "CEIL", "COS", "DEQUANTIZE", "ELU", "EXP", "FAKE_QUANT", "FLOOR", "GELU", "HARD_SWISH"),
    *("L2_NORMALIZATION", "LEAKY_RELU", "LOCAL_RESPONSE_NORMALIZATION", "LOG", "LOGICAL_NOT", "LOGISTIC"),
    *("LOG_SOFTMAX", "NEG", "QUANTIZE", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "RSQRT", "SIGN"),
    *("SIN", "SOFTMAX", "SQRT", "SQUARE", "TANH"),
    *("ADD", "ADD_N", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "MUL", "POW", "PRELU", "SUB"),
    *("SQUARED_DIFFERENCE", "SELECT_V2", "LOGICAL_AND", "LOGICAL_OR"),
    *("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"),
}
_CONVOLUTIONS = {"CONV_2D": "Conv2DOptions", "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions"}
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "ARG_MAX", "ARG_MIN")


class Misfit(Exception):
    """An operator cannot take an input of the new size, or poolhouse has no rule for it."""


def _need(value: Any) -> Any:
    if not value:
        raise Misfit
    return value


def _broadcast(shapes: list[Sizes]) -> Sizes:
    result: Sizes = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        known = set(sizes) - {1, None}
        _need(len(known) < 2)
        result.insert(0, known.pop() if known else None if None in sizes else 1)
    return result


def _joined(shapes: list[Sizes], axis: int) -> Sizes:
    _need(len({*map(len, shapes)}) == 1)
    result: Sizes = []
    for at, sizes in enumerate(zip(*shapes, strict=True)):
        known = [size for size in sizes if size is not None]
        if at == axis % len(shapes[0]):
            result.append(None if None in sizes else sum(known))
        else:
            _need(len(set(known)) < 2)
            result.append(known[0] if known else None)
    return result


def _windows(shape: Sizes, options: Any, spans: list[int]) -> Sizes:
    """Return how many windows of these spans fit along the height and the width."""
    reach = [1, 1] if options.Padding() == tflite.Padding.SAME else spans
    strides = _need(options.StrideH()), _need(options.StrideW())
    axes = zip(shape[1:3], reach, strides, strict=True)
    return [size and _need(max((size - span) // stride + 1, 0)) for size, span, stride in axes]


def _regrouped(former: Sizes, shape: Sizes, result: Sizes) -> Sizes:
    """Return the result of an operator that only adds or drops axes of one cell, given its former input and result."""
    kept = [size for was, size in zip(former, shape, strict=True) if was != 1]
    _need([size for size in former if size != 1] == [size for size in result if size != 1])
    _need(all(size == 1 for was, size in zip(former, shape, strict=True) if was == 1))
    return [1 if size == 1 else kept.pop(0) for size in result]


def _reshaped(graph: Subgraph, node: FlowNode, former: Sizes, shape: Sizes, result: Sizes) -> Sizes:
    """A RESHAPE that leaves one size open takes the new cells there. Any other needs a new constant."""
    sizes = _need(result.count(None) < 2 and graph.integer_input(node))
    if -1 not in sizes or None in result or None in shape:
        return _regrouped(former, shape, result)
    cells, rest = divmod(math.prod(filter(None, shape)), _need(-math.prod(sizes)))
    if rest or (sizes[0] == -1 and len(sizes) > 1):  # the new cells must not become a batch
        return _regrouped(former, shape, result)
    return [cells if size == -1 else size for size in sizes]


def _along_other_axes(former: Sizes, shape: Sizes, result: Sizes) -> Sizes:
    """Return the result of an operator that cuts some axes, none of which may have changed."""
    _need(len(former) == len(result))
    axes = list(zip(former, shape, result, strict=True))
    _need(all(was in (size, made) for was, size, made in axes))
    return [made if was == size else size for was, size, made in axes]


def _reduced(graph: Subgraph, node: FlowNode, shape: Sizes, result: Sizes) -> Sizes:
    axes = {axis % len(shape) for axis in _need(graph.integer_input(node))}
    return [1 if at in axes else size for at, size in enumerate(shape) if at not in axes or len(result) == len(shape)]


def _of_one_input(graph: Subgraph, node: FlowNode, shape: Sizes, result: Sizes) -> Sizes:
    former, operator = _need(graph.shape(node.operands[0])), node.operator
    if operator in _POOLS:
        options = _need(options_of(node, "Pool2DOptions"))
        return [shape[0], *_windows(shape, options, [options.FilterHeight(), options.FilterWidth()]), shape[-1]]
    if operator in _CONVOLUTIONS:
        options, weights = _need(options_of(node, _CONVOLUTIONS[operator])), _need(graph.shape(node.raw.Inputs(1)))
        dilations = options.DilationHFactor(), options.DilationWFactor()
        spans = [(_need(taps) - 1) * dilation + 1 for taps, dilation in zip(weights[1:3], dilations, strict=True)]
        _need(shape[-1] == former[-1])
        return [shape[0], *_windows(shape, options, spans), result[-1]]
    if operator in _REDUCTIONS:
        return _reduced(graph, node, shape, result)
    if operator in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR") and graph.integer_input(node):
        return [shape[0], *result[1:-1], shape[-1]]
    if operator == "FULLY_CONNECTED" and len(result) == len(shape) and shape[-1] == former[-1]:
        return [*shape[:-1], result[-1]]
    if operator in ("PAD", "PADV2", "MIRROR_PAD"):
        pads = _need(graph.integer_input(node))
        return [size and size + sum(pads[2 * at : 2 * at + 2]) for at, size in enumerate(shape)]
    if operator == "TRANSPOSE":
        return [shape[axis] for axis in _need(graph.integer_input(node))]
    if operator == "RESHAPE":
        return _reshaped(graph, node, former, shape, result)
    if operator in ("EXPAND_DIMS", "SQUEEZE"):
        return _regrouped(former, shape, result)
    if node.role is Role.SPLITS:
        return _along_other_axes(former, shape, result)
    raise Misfit


def result_shape(graph: Subgraph, node: FlowNode, result: int, shape_of: Callable[[int], Sizes | None]) -> Sizes:
    """Return the shape of one of a node's results, given the new shapes of its inputs, or raise Misfit."""
    inputs = [one for one in node.raw.InputsAsNumpy().tolist() if one >= 0]
    former = _need(graph.shape(result))
    if node.operator in _CELL_BY_CELL:
        return _broadcast([shape_of(one) or [] for one in inputs])
    if node.operator == "CONCATENATION":
        axis = _need(options_of(node, "ConcatenationOptions")).Axis()
        return _joined([_need(shape_of(one)) for one in inputs], axis)
    _need(node.operands and all(shape_of(one) == graph.shape(one) for one in inputs if one != node.operands[0]))
    return _of_one_input(graph, node, _need(shape_of(node.operands[0])), former)

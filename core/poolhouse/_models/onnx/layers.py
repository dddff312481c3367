"""The pooling nodes of an .onnx file."""

import contextlib
import functools
import re
from typing import Any

import onnx
from onnx import NodeProto

from ..._checkpoint import checkpoint
from ..._errors import shown
from ..._frameworks.operators import params_of
from ..._frameworks.reading import data_format
from ..._layer.layer import checked
from ..findings import COMPILED, Findings, NoPooling, Pooling, Tensor, Unmodelled, rank_of
from ..flow import Taps, spelled_out
from ..reductions import check_pooling, reduced_format
from . import exported, shapes
from .functions import inline, name_of, with_inner_nodes
from .graph import File, Graph, attributes_of, is_a, operand, result_of
from .inference import declared, graphs_in, subgraphs
from .quantization import stored
from .roles import Nodes
from .session import OVERRIDABLE, surround
from .wire import skeleton

_POOLS = ("MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
_REDUCTIONS: dict[str, dict[str, Any]] = {
    "ReduceMean": {"op": "avg"},
    "ReduceMax": {"op": "max"},
    "ReduceMin": {"op": "min"},
    "ReduceSum": {"op": "sum"},
    "ReduceL1": {"op": "lp", "p": 1},
    "ReduceL2": {"op": "lp", "p": 2},
}
_OTHER_REDUCTIONS = ("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
_WRAPPERS = ("ATen", "PythonOp")
"""They call the function that an attribute names."""
_COMPILED = ("EPContext", "TRT_Engine", "TRTKernel")
_PARTS = ("Slice", "Split", "Gather", "GatherElements", "GatherND")
_QLINEAR = ("QLinearAveragePool", "QLinearGlobalAveragePool")
_POOLING_NAME = re.compile("pool|roialign|reducemean|reducemax", re.IGNORECASE)
_REGIONS = "It pools regions that are given when the model runs."
_REASONS = {
    "MaxUnpool": "It scatters values to a larger tensor, which is the reverse of pooling.",
    "MaxRoiPool": _REGIONS,
    "RoiAlign": _REGIONS,
    **dict.fromkeys(_WRAPPERS, "It calls a function of PyTorch, whose arithmetic the file does not define."),
    **dict.fromkeys(_COMPILED, COMPILED),
}
_UNINFERRED = "Shape inference failed on this model, so only the shapes that it declares are known."


def _check_same(pooling: Pooling) -> None:
    """Where onnxruntime's SAME is not the specification's, which the dialect follows."""
    params, shape = checked(pooling.params), pooling.input.shape or []
    if not str(params.padding).startswith("SAME") or not isinstance(params.ksize, list):
        return
    if isinstance(params.dilations, list) and max(params.dilations) > 1:
        raise Unmodelled("It has SAME padding and dilations, which onnxruntime pads otherwise than ONNX specifies.")
    sizes = shape[2:] if str(params.data_format).startswith("NC") else shape[1:]
    strides = params.strides if isinstance(params.strides, list) else []
    for size, ksize, stride in zip(sizes, params.ksize, strides, strict=False):
        unread = (stride if size is None else (size - 1) % stride + 1) - ksize
        if unread >= (3 if params.padding == "SAME_LOWER" else 2):
            raise Unmodelled("Its SAME padding can be negative, and onnxruntime then shifts the windows.")


def _window(operator: str, attributes: dict[str, Any], source: Tensor, channels_last: bool = False) -> Pooling:
    """The layer of a standard operator with these attributes; its output is yet to be named."""
    kernel = attributes.get("kernel_shape")
    if isinstance(kernel, list) and source.shape is None:
        source = source._replace(shape=[None] * (len(kernel) + 2))
    if attributes.get("auto_pad") == "":
        del attributes["auto_pad"]
    params = params_of("onnx", operator, attributes)
    params["data_format"] = data_format(rank_of(source) - 2, not channels_last)
    if operator == "AveragePool":
        params.setdefault("count_include_pad", 0)
    params |= {name: bool(params[name]) for name in ("ceil_mode", "count_include_pad") if name in params}
    if isinstance(kernel, list) and len(kernel) != rank_of(source) - 2:
        raise Unmodelled(f"Its input has {rank_of(source)} axes, which do not suit its window.")
    if params["data_format"] is None:
        raise Unmodelled(f"Its input has {rank_of(source)} axes, and pool takes 3 to 5.")
    pooling = Pooling(source, "", params)
    _check_same(pooling)
    return pooling


def _pool(node: NodeProto, source: Tensor) -> Pooling:
    attributes, has_indices = attributes_of(node), any(node.output[1:])
    if attributes.pop("storage_order", 0) and has_indices:
        raise Unmodelled("Its indices are column-major (storage_order 1), and pool's are row-major.")
    pooling = _window(node.op_type, attributes, source)
    if has_indices:
        pooling.params["return_indices"] = True
    return pooling


def _reduction(graph: Graph, node: NodeProto, source: Tensor) -> Pooling:
    attributes, axes = attributes_of(node), graph.axes(node)
    if not axes:
        raise Unmodelled(f"It reduces {'no' if attributes.get('noop_with_empty_axes') else 'every'} axis.")
    if node.op_type == "ReduceMean" and "int" in str(source.dtype):
        raise Unmodelled("It is a mean of plain integers, whose rounding ONNX does not define.")
    if node.op_type not in ("ReduceMax", "ReduceMin") and "int" in str(source.dtype):
        raise Unmodelled("It adds plain integers, whose overflow ONNX does not define.")
    params = _REDUCTIONS[node.op_type] | {
        "dialect": "onnx",
        "data_format": reduced_format(source, axes),
        "output_size": 1,
    }
    return Pooling(source, "", params, keeps_axes=bool(attributes.get("keepdims", 1)))


def _qlinear(graph: Graph, node: NodeProto, source: Tensor) -> Pooling:
    attributes = attributes_of(node)
    channels_last = bool(attributes.pop("channels_last", 0))
    before, after = stored(graph, source.name, node, 1, "input"), stored(graph, node.output[0], node, 3, "output")
    source = source._replace(dtype=before.dtype or after.dtype)
    if source.dtype not in ("int8", "uint8") or after.dtype not in (None, source.dtype):
        raise Unmodelled("Its input and output are not known to be both int8 or both uint8.")
    pooling = _window(node.op_type.removeprefix("QLinear"), attributes, source, channels_last)
    pooling.params |= {"variant": "fused"} | before.params("input") | after.params("output")
    return pooling


def _may_pool(node: NodeProto) -> bool:
    if node.op_type in _WRAPPERS:
        return any(b"pool" in one.s.lower() for one in node.attribute[:16])
    is_named = _POOLING_NAME.search(node.op_type) is not None
    return is_named or node.op_type in _COMPILED or is_a(node, *_REDUCTIONS, *_OTHER_REDUCTIONS)


def _check_reduction(graph: Graph, node: NodeProto) -> None:
    axes = []
    with contextlib.suppress(Unmodelled):
        axes = graph.axes(node)
    check_pooling(Nodes(graph), operand(node, 0), result_of(node), axes, is_a(node, "ReduceMean", "ReduceMax"))


def _spelled_out(graph: Graph, node: NodeProto, taps: Taps) -> Pooling:
    if not (pooling := exported.adaptive(graph, str(taps.source), node)):
        raise Unmodelled(taps.reason)
    surround(graph, None, pooling)
    return pooling


def _pooling(graph: Graph, node: NodeProto) -> Pooling:
    if exported.only_numbers_cells(graph, node):
        raise NoPooling
    layout = graph.makers.get(operand(node, 0))
    if layout and is_a(node, "ReduceMean") and (whole := exported.adaptive(graph, operand(layout, 0), node)):
        surround(graph, None, whole)
        return whole
    if is_a(node, *_REDUCTIONS, *_OTHER_REDUCTIONS):
        _check_reduction(graph, node)
    if not is_a(node, *_POOLS, *_REDUCTIONS, *_QLINEAR, "NhwcMaxPool"):
        unknown = f"It is an operator of the domain {shown(node.domain or 'ai.onnx')} that poolhouse does not model."
        raise Unmodelled(_REASONS.get(node.op_type, unknown))
    if not operand(node, 0) or not any(node.output[:1]):
        raise Unmodelled("It lacks its input or its output.")
    source = graph.tensor(node.input[0])
    if node.op_type in _QLINEAR:
        pooling = _qlinear(graph, node, source)
    elif node.op_type == "NhwcMaxPool":
        pooling = _window("MaxPool", attributes_of(node), source, channels_last=True)
    else:
        pooling = _reduction(graph, node, source) if node.op_type in _REDUCTIONS else _pool(node, source)
    pooling.output_name = node.output[0]
    if node.op_type not in _QLINEAR:
        surround(graph, None if exported.take_lp(graph, node, pooling) else node, pooling)
        exported.take_indices(graph, node, pooling)
    if any(map(graph.is_overridable, node.input[1:5])):
        pooling.notes.append(OVERRIDABLE)
    return pooling


def find(content: memoryview, findings: Findings) -> None:
    ledger = findings.ledger
    model = skeleton(content, ledger)
    inline(model, ledger)
    if not any(_may_pool(node) or node.op_type in _PARTS for node in with_inner_nodes(model.graph.node)):
        return
    opsets = [one.version for one in model.opset_import if one.domain in ("", "ai.onnx")]
    file = File(content, model.ir_version, max(opsets, default=1))
    inferred = shapes.inferred(model, ledger)
    types = iter(inferred or (declared(graph, ledger.entry) for graph in graphs_in(model.graph, checkpoint)))

    def search(proto: onnx.GraphProto, outer: Graph | None, place: list[str]) -> None:
        graph = Graph(proto, next(types), outer, file, ledger)
        flow = Nodes(graph)
        sums = {taps.last: taps for taps in spelled_out(flow, map(flow.step, proto.node), ledger)}
        for node in proto.node:
            here = [*place, node.doc_string] if node.doc_string else place
            if _may_pool(node):
                findings.add(name_of(node), node.op_type, here, functools.partial(_pooling, graph, node))
            elif taps := sums.get(result_of(node)):
                findings.add(name_of(node), node.op_type, here, functools.partial(_spelled_out, graph, node, taps))
            for attribute, body in subgraphs(node, checkpoint):
                where = f"It is in the {attribute[:60]} of the {node.op_type[:60]} node {shown(name_of(node))}."
                search(body, graph, [*here, where])

    search(model.graph, None, [] if inferred else [_UNINFERRED])

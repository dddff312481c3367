"""The pooling nodes of an .onnx file."""

import functools
import re
from typing import Any

import onnx
from onnx import NodeProto

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...findings import COMPILED, Findings, FoundLayer, Handle, NoPooling, Unmodelled
from ...flow import JoinedParts, spelled_out
from ...operators import params_of
from ...reading import data_format
from ...reductions import check_pooling, make_global
from ..departures import shifts_windows
from . import exported, shapes, unpools
from .effects import OnnxFlow
from .functions import inline, name_of, with_inner_nodes
from .graph import GraphPath, ModelFacts, OnnxGraph, attributes_of, is_a, operand, result_of
from .inference import declared, graphs_in, graphs_of
from .quantization import stored
from .session import OVERRIDABLE, adds_in_row_major_order, doubt_indices, surround
from .wire import skeleton
from .written import WrittenLayer, has_label, written_layers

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
"""These operators call the function that an attribute names."""
_COMPILED = ("EPContext", "TRT_Engine", "TRTKernel")
_PARTS = ("Slice", "Split", "Gather", "GatherElements", "GatherND")
_QLINEAR = ("QLinearAveragePool", "QLinearGlobalAveragePool")
_POOLING_NAME = re.compile("pool|roialign|reducemean|reducemax", re.IGNORECASE)
_REGIONS = "It pools regions of interest, which are known only when the model runs."
_REASONS = {
    "MaxRoiPool": _REGIONS,
    "RoiAlign": _REGIONS,
    **dict.fromkeys(_WRAPPERS, "It calls a function of PyTorch, whose arithmetic the file does not define."),
    **dict.fromkeys(_COMPILED, COMPILED),
}
_BLOCKED = "onnxruntime has optimized it for one kind of CPU. Give the file as it was before a session saved it."
_OTHER_KERNEL = "a default session runs its average with another kernel than the one that it was written for"
_COLUMN_MAJOR = "Its indices are column-major (storage_order 1), and pool's are row-major."
_UNINFERRED = "Shape inference failed on this model, so only the shapes that it declares are known."


def _check_same(layer: FoundLayer) -> None:
    """Skip a layer if onnxruntime's SAME padding is not the specification's, which the dialect follows."""
    padding, shape = str(layer.params.get("padding")).upper(), layer.shape or []
    ksize, strides, dilations = map(layer.params.get, ("ksize", "strides", "dilations"))
    if not padding.startswith("SAME") or not isinstance(ksize, list):
        return
    if isinstance(dilations, list) and max(dilations) > 1:
        raise Unmodelled("It has SAME padding and dilations, which onnxruntime pads otherwise than ONNX specifies.")
    sizes = shape[2:] if layer.params["data_format"].startswith("NC") else shape[1:]
    if isinstance(strides, list) and shifts_windows(padding, sizes, ksize, strides):
        raise Unmodelled("Its SAME padding can be negative, and onnxruntime then shifts the windows.")


def _read_window(layer: FoundLayer, operator: str, attributes: dict[str, Any], channels_last: bool = False) -> None:
    """Give a layer the parameters of a standard operator that has these attributes."""
    kernel = attributes.get("kernel_shape")
    if isinstance(kernel, list) and layer.shape is None:
        layer.shape = [None] * (len(kernel) + 2)
    if attributes.get("auto_pad") == "":
        del attributes["auto_pad"]
    layer.params = params = params_of("onnx", operator, attributes)
    params["data_format"] = data_format(layer.rank - 2, not channels_last)
    if operator == "AveragePool":
        params.setdefault("count_include_pad", 0)
    params |= {name: bool(params[name]) for name in ("ceil_mode", "count_include_pad") if name in params}
    if isinstance(kernel, list) and len(kernel) != layer.rank - 2:
        raise Unmodelled(f"Its input has {layer.rank} axes, which do not suit its window.")
    if params["data_format"] is None:
        raise Unmodelled(f"Its input has {layer.rank} axes, and pool takes 3 to 5.")


def _read_pool(graph: OnnxGraph, node: NodeProto, layer: FoundLayer) -> None:
    attributes, has_indices = attributes_of(node), any(node.output[1:])
    if attributes.pop("storage_order", 0) and has_indices:
        if not unpools.only_unpools(graph, node.output[1]):
            raise Unmodelled(_COLUMN_MAJOR)
        layer.is_column_major = True
        layer.notes.append(_COLUMN_MAJOR)
    _read_window(layer, node.op_type, attributes)
    if has_indices:
        layer.params["return_indices"], layer.handle.indices = True, node.output[1]


def _read_reduction(graph: OnnxGraph, node: NodeProto, layer: FoundLayer) -> None:
    attributes, axes = attributes_of(node), graph.axes(node)
    if not axes:
        raise Unmodelled(f"It reduces {'no' if attributes.get('noop_with_empty_axes') else 'every'} axis.")
    if node.op_type == "ReduceMean" and "int" in str(layer.dtype):
        raise Unmodelled("It is a mean of plain integers, whose rounding ONNX does not define.")
    if node.op_type not in ("ReduceMax", "ReduceMin") and "int" in str(layer.dtype):
        raise Unmodelled("It adds plain integers, whose overflow ONNX does not define.")
    layer.params = _REDUCTIONS[node.op_type] | {"dialect": "onnx"}
    make_global(layer, axes)
    layer.keeps_axes = bool(attributes.get("keepdims", 1))


def _read_qlinear(graph: OnnxGraph, node: NodeProto, layer: FoundLayer) -> None:
    attributes = attributes_of(node)
    channels_last = bool(attributes.pop("channels_last", 0))
    before, after = stored(graph, node.input[0], node, 1, "input"), stored(graph, node.output[0], node, 3, "output")
    layer.dtype = before.dtype or after.dtype
    if layer.dtype not in ("int8", "uint8") or after.dtype not in (None, layer.dtype):
        raise Unmodelled("Its input and output are not known to be both int8 or both uint8.")
    _read_window(layer, node.op_type.removeprefix("QLinear"), attributes, channels_last)
    layer.params |= {"variant": "fused"} | before.params("input") | after.params("output")


def _may_pool(node: NodeProto) -> bool:
    if node.op_type in _WRAPPERS:
        return any(b"pool" in one.s.lower() for one in node.attribute[:16])
    is_named = _POOLING_NAME.search(node.op_type) is not None
    return is_named or node.op_type in _COMPILED or is_a(node, *_REDUCTIONS, *_OTHER_REDUCTIONS)


def _spelled_out(graph: OnnxGraph, node: NodeProto, parts: JoinedParts) -> FoundLayer:
    """Return the layer whose sum of parts ends with this node."""
    if not (layer := exported.adaptive(graph, str(parts.source), node)):
        raise Unmodelled(parts.reason)
    return layer


def _layer(graph: OnnxGraph, node: NodeProto, findings: Findings) -> FoundLayer:
    """Return the layer of a pooling or reducing node, with the nodes around it that belong to it."""
    if exported.only_numbers_cells(graph, node):
        raise NoPooling
    layout = graph.makers.get(operand(node, 0))
    if layout and is_a(node, "ReduceMean") and (layer := exported.adaptive(graph, operand(layout, 0), node)):
        return layer
    layer = FoundLayer(Handle(graph, operand(node, 0), result_of(node)))
    if is_a(node, *_REDUCTIONS, *_OTHER_REDUCTIONS):
        check_pooling(layer.handle, lambda: graph.axes(node), is_usual=is_a(node, "ReduceMean", "ReduceMax"))
    if not is_a(node, *_POOLS, *_REDUCTIONS, *_QLINEAR, "NhwcMaxPool"):
        unknown = f"It is an operator of the domain {shown(node.domain or 'ai.onnx')} that poolhouse does not model."
        raise Unmodelled(_BLOCKED if node.domain == "com.microsoft.nchwc" else _REASONS.get(node.op_type, unknown))
    if not layer.handle.input or not layer.handle.output:
        raise Unmodelled("It lacks its input or its output.")
    if node.op_type in _QLINEAR:
        _read_qlinear(graph, node, layer)
    elif node.op_type == "NhwcMaxPool":
        _read_window(layer, "MaxPool", attributes_of(node), channels_last=True)
    elif node.op_type in _REDUCTIONS:
        _read_reduction(graph, node, layer)
    else:
        _read_pool(graph, node, layer)
    findings.check(layer)
    _check_same(layer)
    if node.op_type not in _QLINEAR:
        surround(graph, None if exported.take_lp(graph, node, layer) else node, layer)
        exported.take_indices(graph, node, layer)
        doubt_indices(graph, layer)
    if any(map(graph.is_overridable, node.input[1:5])):
        layer.notes.append(OVERRIDABLE)
    return layer


def _written(graph: OnnxGraph, found: WrittenLayer | str, findings: Findings) -> FoundLayer:
    """Return a labelled layer, with any doubt that comes from how a session runs an average among its nodes."""
    if isinstance(found, str):
        raise Unmodelled(found)
    layer = found.layer
    for node in found.nodes:
        if not is_a(node, "AveragePool", "GlobalAveragePool"):
            continue
        params = _layer(graph, node, findings).params
        if "input_scale" not in params:
            layer.adds_in_own_order = not adds_in_row_major_order(graph, node, graph.shape(operand(node, 0)) or [])
        elif (params.get("variant") != "fused" or "as_uint8" in params) and not layer.inexact_because:
            layer.inexact_because, layer.bound = _OTHER_KERNEL, 1
    doubt_indices(graph, layer)
    return layer


def find(content: memoryview, findings: Findings) -> None:
    """Report every node that may pool, in every subgraph and local function."""
    ledger = findings.ledger
    model = skeleton(content, ledger)
    inline(model, ledger)
    nodes = with_inner_nodes(model.graph.node)
    if not any(_may_pool(node) or node.op_type in (*_PARTS, *unpools.SCATTERS) or has_label(node) for node in nodes):
        return
    opsets = [one.version for one in model.opset_import if one.domain in ("", "ai.onnx")]
    inferred = shapes.inferred(model, ledger)
    types = inferred or (declared(graph, ledger.entry) for graph in graphs_in(model.graph, checkpoint))
    facts = ModelFacts(content, model.ir_version, max(opsets, default=1), ledger, enumerate(types), findings.folder)
    indices: set[str] = set()  # what is computed from the indices of a max

    def search(proto: onnx.GraphProto, outer: OnnxGraph | None, path: GraphPath, place: list[str]) -> None:
        graph = OnnxFlow(proto, outer, facts, path)
        written = written_layers(graph, proto.node, findings)
        taken = {id(node) for one in written.values() if isinstance(one, WrittenLayer) for node in one.nodes}
        sums = spelled_out(graph, (graph.flow_node(node) for node in proto.node if id(node) not in taken), ledger)
        for node in proto.node:
            here = [*place, node.doc_string] if node.doc_string and not has_label(node) else place
            unpools.pass_on_indices(node, indices)
            if has_label(node):
                read = functools.partial(_written, graph, written[result_of(node)], findings)
                findings.add(name_of(node), node.op_type, here, read)
            elif id(node) in taken:
                continue
            elif is_a(node, *unpools.UNPOOLS):
                if unpools.may_unpool(graph, node, indices):
                    findings.add(name_of(node), node.op_type, here, functools.partial(unpools.unpool, graph, node))
            elif _may_pool(node):
                findings.add(name_of(node), node.op_type, here, functools.partial(_layer, graph, node, findings))
            elif parts := sums.get(result_of(node)):
                findings.add(name_of(node), node.op_type, here, functools.partial(_spelled_out, graph, node, parts))
            for at, attribute in enumerate(node.attribute):
                checkpoint()
                for position, body in enumerate(graphs_of(attribute)):
                    checkpoint()
                    where = f"the {attribute.name[:60]} of the {node.op_type[:60]} node {shown(name_of(node))}"
                    search(body, graph, (*path, (result_of(node), at, position)), [*here, f"It is in {where}."])

    search(model.graph, None, (), [] if inferred else [_UNINFERRED])

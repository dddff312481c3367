"""The pooling operators of a .tflite file, as a default LiteRT interpreter runs them."""

import functools
import re

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...findings import COMPILED, Findings, FoundLayer, Handle, Unmodelled
from ...flow import FlowNode, dequantizations, quantizations, spelled_out
from ...reductions import check_pooling, make_global
from .adaptive import adaptive
from .file import Flatbuffer, item, name_of, refusing_damage
from .graph import Subgraph
from .operators import COMPILED_NAME, options_of, window_of
from .written import CHANGED, METADATA_NAME, StoredLabel, labels_in, verified

_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
_REDUCTIONS = {
    "MEAN": {"op": "avg", "variant": "mean_xnnpack"},
    "REDUCE_MAX": {"op": "max"},
    "REDUCE_MIN": {"op": "min"},
    "SUM": {"op": "sum"},
}
_WINDOWS = ("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_REDUCE")
_POOLING_NAME = re.compile(r"pool|roi_?align|^Flex(Mean|Max|Dilation2D)$", re.IGNORECASE)
_WRITTEN = "poolhouse fix"


def _read_reduction(graph: Subgraph, node: FlowNode, layer: FoundLayer) -> None:
    axes = functools.partial(graph.integers, item(node.raw, "Inputs", 1))
    check_pooling(layer.handle, axes, is_usual=node.operator in ("MEAN", "REDUCE_MAX"))
    options = options_of(node, "ReducerOptions")
    if node.operator == "SUM" and "int" in str(layer.dtype):
        raise Unmodelled("It is a SUM of integers, whose arithmetic in LiteRT poolhouse does not model.")
    layer.params = _REDUCTIONS[node.operator] | {"dialect": "tflite"}
    make_global(layer, axes())
    layer.keeps_axes = bool(options and options.KeepDims())


def _single(graph: Subgraph, node: FlowNode) -> FoundLayer:
    """Return the layer that is this one pooling or reducing node."""
    source, result = item(node.raw, "Inputs", 0), item(node.raw, "Outputs", 0)
    layer, made = FoundLayer(Handle(graph, source, result)), graph.tensor(result)
    if node.operator in _POOLS:
        layer.params = window_of(node)
        if layer.shape is None:
            layer.shape = [None] * 4
    else:
        _read_reduction(graph, node, layer)
    if layer.dtype != made.dtype:
        raise Unmodelled(f"Its input is {layer.dtype} and its output {made.dtype}.")
    before, after = graph.quantization(source, "input"), graph.quantization(result, "output")
    if "int" in str(layer.dtype) and node.operator == "L2_POOL_2D":
        raise Unmodelled("LiteRT has L2_POOL_2D for floats only.")
    if bool(before) != bool(after) or ("int" in str(layer.dtype) and not before and node.operator == "MEAN"):
        raise Unmodelled("Its input or its output has integers without a scale.")
    is_enclosed = "float" in str(layer.dtype) and dequantizations(graph, source) and quantizations(graph, result)
    if is_enclosed and layer.params["op"] not in ("max", "min"):
        raise Unmodelled("It adds floats between a DEQUANTIZE and a QUANTIZE, so their last bits decide its rounding.")
    layer.params |= before | after
    layer.note_padding("PAD", "PADV2", "MIRROR_PAD")
    return layer


def _foreign(node: FlowNode, operator: str) -> str | None:
    """Return why a node is skipped, if it may pool in a way that the file does not spell out."""
    if COMPILED_NAME.search(operator):
        return COMPILED
    if not node.operator and _POOLING_NAME.search(operator):
        return "It is a custom or Flex operator, whose arithmetic the file does not define."
    if operator in _WINDOWS:
        return "It reduces windows with a function of its own."
    if operator == "STABLEHLO_COMPOSITE":
        options = options_of(node, "StableHLOCompositeOptions", "BuiltinOptions2")
        if options and _POOLING_NAME.search(name := name_of(options)[:200]):
            return (
                f"It is the composite {shown(name)}, which a delegate may run in its own way."
                f" The pooling of its decomposition, subgraph {options.DecompositionSubgraphIndex()}, is listed apart."
            )
    return None


def _settled(outcome: FoundLayer | Unmodelled) -> FoundLayer:
    if isinstance(outcome, Unmodelled):
        raise outcome
    return outcome


def _search(graph: Subgraph, labels: list[StoredLabel], place: list[str], findings: Findings) -> None:
    """The nodes of a label that does not hold are read as ordinary ones, and the label is reported as skipped."""
    taken: set[int] = set()
    written: dict[int, FoundLayer | Unmodelled] = {}
    ends = {result: at for at, node in enumerate(graph.nodes, 1) for result in node.results} if labels else {}
    for label in labels:
        try:
            written[label.output], nodes = verified(graph, label, ends.get(label.output, 0), findings)
            taken.update(map(id, nodes))
        except Unmodelled as error:
            written[label.output] = error
    sums = spelled_out(graph, (node for node in graph.nodes if id(node) not in taken), findings.ledger)

    def layer_from(node: FlowNode, reason: str | None) -> FoundLayer:
        if reason:
            raise Unmodelled(reason)
        if layer := adaptive(graph, node):
            taken.update(map(id, layer.handle.nodes()))
        return layer or _single(graph, node)

    for node in graph.nodes:
        checkpoint()
        operator = node.operator or graph.file.operator(node.raw)[0]  # the latter also names a custom operator
        parts = sums.get(node.results[0]) if node.results else None
        reason = _foreign(node, operator) or (parts.reason if parts else None)
        if id(node) not in taken and (reason or node.operator in _POOLS or node.operator in _REDUCTIONS):
            name = name_of(graph.table(item(node.raw, "Outputs", 0)))  # a node has no name but its output's
            findings.add(name, operator, place, functools.partial(layer_from, node, reason))
        if node.results and (outcome := written.pop(node.results[0], None)):
            findings.add(name_of(graph.table(node.results[0])), _WRITTEN, place, functools.partial(_settled, outcome))
    for outcome in written.values():
        findings.add(METADATA_NAME, _WRITTEN, place, functools.partial(_settled, outcome))


@refusing_damage()
def find(content: memoryview, findings: Findings) -> None:
    """Report every node that may pool, in every subgraph."""
    file = Flatbuffer(content, findings.ledger)
    labels: dict[int, list[StoredLabel]] = {}
    try:
        for label in labels_in(file):
            labels.setdefault(label.subgraph, []).append(label)
    except Unmodelled as error:
        findings.add(METADATA_NAME, _WRITTEN, [], functools.partial(_settled, error))
    for index, table in enumerate(file.each(file.model, "Subgraphs")):
        place = [f"It is in subgraph {index}, {shown(name_of(table))}."] if index else []
        _search(Subgraph(file, table, index), labels.pop(index, []), place, findings)
    if labels:
        findings.add(METADATA_NAME, _WRITTEN, [], functools.partial(_settled, Unmodelled(CHANGED)))

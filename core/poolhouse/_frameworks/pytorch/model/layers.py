"""The pooling operators of a .pt2 file, before or after `run_decompositions`."""

import functools
import itertools
import re
from typing import Any

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...._types import is_float
from ...archive import Archive
from ...findings import COMPILED, Findings, FoundLayer, Handle, NoPooling, Unmodelled
from ...flow import FlowNode, Role, is_statistic, spelled_out
from ...operators import read
from ...reading import DeclaredType, OperatorUse
from ...reductions import check_pooling, make_global
from .calls import Call, Symbol, Tensor, integers, number
from .graph import TorchGraph
from .lp import take_lp
from .package import StoredModel, contents
from .quantization import surround
from .roles import PAD_MODES, UNFOLDS, aten
from .schema import Graph
from .unpools import SCATTERS, UNPOOLS, may_unpool, unpool

_POOL = re.compile(r"aten\._?(adaptive_)?(max|avg)_pool(?P<rank>[123])d(_with_indices)?")
_REDUCTIONS: dict[str, dict[str, Any]] = {
    "aten.mean": {"op": "avg"},
    **{name: {"op": "max"} for name in aten("amax max")},
    **{name: {"op": "min"} for name in aten("amin min")},
    "aten.sum": {"op": "sum"},
    **{name: {"op": "lp", "p": 2} for name in aten("linalg_vector_norm norm")},
}
_OTHER_REDUCTIONS = aten("logsumexp nanmean nansum median nanmedian aminmax linalg_norm linalg_matrix_norm")
_UNFOLDED = "It reduces windows that were unfolded into an axis, a form that poolhouse cannot read as a layer."
_REASONS = {
    r"^higher_order\.(\w*call_delegate|triton)|^tensorrt\.": COMPILED,
    "fractional_max_pool": "Its windows are placed at random when the model runs.",
    "roi_?(align|pool)": "It pools regions of interest, which are known only when the model runs.",
    "embedding_bag|segment_reduce": "It pools groups of rows that are given when the model runs.",
    r"^aten\..*pool": "It is an operator of PyTorch that poolhouse does not model.",
    "pool": "It is a custom operator, whose arithmetic the file does not define.",
}
"""The first pattern that is found in the name of an operator says why it is skipped."""
_ENDS_WINDOWS = Role.OTHER | Role.WEIGHS | Role.MEASURES | Role.SUMS


def _read_window(call: Call, layer: FoundLayer, rank: int) -> None:
    attributes = {name: value for name, value in call.arguments.items() if name != "self"}
    for name, value in attributes.items():
        if name == "output_size" and isinstance(value, list) and len(value) == rank <= layer.rank:
            own = layer.handle.input.symbols[-rank:]  # an open size that is the input's own keeps the axis
            attributes[name] = value = [None if one == size else one for one, size in zip(value, own, strict=True)]
        if any(isinstance(one, Symbol | Tensor) for one in (value if isinstance(value, list) else [value])):
            raise Unmodelled(f"Its {shown(name)} is known only when the model runs.")
        if isinstance(value, list) and len(value) == 1:
            attributes[name] = value * rank
    use = OperatorUse(call.operator, attributes, operand=DeclaredType(layer.shape, str(layer.dtype), None))
    layer.params = params = read("pytorch", use)[0]
    params.pop("return_indices", None)
    for name, idle in (("explicit_paddings", [0, 0]), ("dilations", 1)):
        if params.get(name) == [idle] * rank:
            del params[name]


def _read_reduction(call: Call, layer: FoundLayer) -> None:
    def axes() -> list[int]:
        if (given := integers(call.arguments.get("dim", []))) is None:
            raise Unmodelled("Its axes are known only when the model runs.")
        return given or list(range(layer.rank))

    params = _REDUCTIONS.get(call.operator)
    if len(call.results) == 2 and not call.results[0].readers and call.results[1].readers:
        raise NoPooling  # only the place of the extreme is used, as of an argmax
    check_pooling(layer.handle, axes, is_usual=params is not None and params["op"] in ("avg", "max"))
    if params is None:
        raise Unmodelled("It is a reduction that pool lacks.")
    if params["op"] == "lp" and number(call.arguments.get("ord", call.arguments.get("p", 2))) != 2:
        raise Unmodelled("It is a norm of another order than 2, and PyTorch's lp pooling takes no absolute values.")
    if params["op"] not in ("max", "min") and not is_float(str(layer.dtype)):
        raise Unmodelled("It adds plain integers, which PyTorch widens to 64 bits.")
    layer.params = params | {"dialect": "pytorch"}
    make_global(layer, axes())
    layer.keeps_axes = call.arguments.get("keepdim") is True


def _layer(graph: TorchGraph, call: Call, findings: Findings) -> FoundLayer:
    """Return the layer of a pooling or reducing node, with the nodes around it that belong to it."""
    if not call.inputs or not call.results:
        raise Unmodelled("It lacks its input or its output.")
    layer = FoundLayer(Handle(graph, call.inputs[0], call.results[0]))
    given, made = layer.dtype, call.results[0].described.dtype
    if given != made and is_float(str(made)):  # by autocast, or by a `dtype` argument
        layer.dtype = made
        layer.notes.append(f"Its input is {given}, which is cast to {made} first.")
    if pool := _POOL.fullmatch(call.operator):
        _read_window(call, layer, int(pool["rank"]))
    else:
        _read_reduction(call, layer)
    if len(call.results) > 1 and call.results[1].readers:
        layer.params["return_indices"], layer.handle.indices = True, call.results[1]
    findings.check(layer)
    take_lp(layer)
    if (before := graph.maker(layer.handle.input)) and before.operator in PAD_MODES:
        layer.notes.append("A pad comes first, and its cells are part of this input.")
    surround(layer)
    return layer


def _unfolded(graph: TorchGraph, call: Call) -> FoundLayer:
    if call.inputs and call.results and is_statistic(graph, call.inputs[0], call.results[0]):
        raise NoPooling
    raise Unmodelled(_UNFOLDED)


def _skipped(reason: str) -> FoundLayer:
    raise Unmodelled(reason)


def _foreign(call: Call) -> str | None:
    """Return why a node is skipped, if the name of its operator says that it pools, or may hide pooling."""
    names = [call.operator]
    if call.operator.startswith("higher_order."):  # it may wrap an operator that has side effects
        names += [one[:200] for one in call.arguments.values() if isinstance(one, str) and "torch.ops." in one[:10]]
    return next((why for pattern, why in _REASONS.items() for one in names if re.search(pattern, one.lower())), None)


def _unfolds(graph: TorchGraph, node: FlowNode) -> bool:
    """Return whether a node lays out windows. A decomposed `im2col` does so by a table of constant coordinates."""
    if node.role is not Role.GATHERS or node.operator in UNFOLDS:
        return node.operator in UNFOLDS
    source, *coordinates = node.raw.inputs
    return all(one.is_constant for one in coordinates) and graph.rank(node.results[0]) > graph.rank(source)


class _Search:
    """A search of all the graphs of one archive."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._numbers = findings, itertools.count()

    def run(self, source: Graph, model: StoredModel | None, place: list[str]) -> None:
        findings = self._findings
        graph = TorchGraph(source, model, next(self._numbers), findings.ledger)
        sums = spelled_out(graph, graph.nodes, findings.ledger)
        windows: set[Tensor] = set()  # what is computed cell by cell from unfolded windows
        indices: set[Tensor] = set()  # and what from the indices of a max
        for at, node in enumerate(graph.nodes):
            checkpoint()
            call: Call = node.raw
            add = functools.partial(findings.add, call.name, call.operator, place)
            reduces = node.role is not Role.JOINS and call.operator in (*_REDUCTIONS, *_OTHER_REDUCTIONS)
            has_windows, has_indices = not windows.isdisjoint(node.operands), not indices.isdisjoint(node.operands)
            if reduces and has_windows:
                add(functools.partial(_unfolded, graph, call))
            elif reduces or _POOL.fullmatch(call.operator):
                add(functools.partial(_layer, graph, call, findings))
                indices.update([] if reduces else node.results[1:])
            elif may_unpool(call, indices):
                add(functools.partial(unpool, graph, call))
            elif reason := _foreign(call):
                add(functools.partial(_skipped, reason))
            elif node.results and (parts := sums.get(node.results[0])):
                add(functools.partial(_skipped, parts.reason))
            if _unfolds(graph, node) or (has_windows and node.role not in _ENDS_WINDOWS):
                windows.update(node.results)
            if has_indices and node.role is not Role.MEASURES and call.operator not in (*UNPOOLS, *SCATTERS):
                indices.update(node.results)
            for name, body in graph.subgraphs.get(at, ()):
                self.run(body, None, [*place, f"It is in the subgraph {shown(name)} of the node {shown(call.name)}."])


def find(content: memoryview, findings: Findings) -> None:
    """Report every node that may pool, in every model of the archive and every subgraph."""
    archive, search = Archive(content), _Search(findings)
    members, compiled = contents(archive)
    for member in members:
        model = StoredModel(archive, member, findings.ledger)
        search.run(model.graph, model, [f"It is in the model {shown(model.name)}."] if len(members) > 1 else [])
    for name in compiled:
        findings.add(name, "compiled model", [], functools.partial(_skipped, COMPILED))

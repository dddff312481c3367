"""The pooling operators of a .tflite file, as a default LiteRT interpreter runs them."""

import contextlib
import functools
import re
import struct
from collections.abc import Callable
from typing import Any

from ..._checkpoint import checkpoint
from ..._errors import PoolError, shown
from ..findings import COMPILED, Findings, Pooling, Unmodelled, unmodelled
from ..flow import Step, dequantizations, quantizations, spelled_out
from ..reductions import check_pooling, reduced_format
from ..source import damaged
from .adaptive import adaptive
from .file import File, item, name_of
from .graph import Graph
from .operators import options_of, quantization_of, window_of

_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
_REDUCTIONS = {
    "MEAN": {"op": "avg", "variant": "mean_xnnpack"},
    "REDUCE_MAX": {"op": "max"},
    "REDUCE_MIN": {"op": "min"},
    "SUM": {"op": "sum"},
}
_WINDOWS = ("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_REDUCE")
_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_POOLING_NAME = re.compile(r"pool|roi_?align|^Flex(Mean|Max)$", re.IGNORECASE)
_COMPILED_NAME = re.compile(r"edgetpu|ethos-u|neutron|^DISPATCH_OP$|^DELEGATE$", re.IGNORECASE)


def _reduction(graph: Graph, step: Step, operator: str, source: int, result: int) -> Pooling:
    place, axes = item(step.node, "Inputs", 1), []
    with contextlib.suppress(Unmodelled):
        axes = graph.integers(place)
    check_pooling(graph, source, result, axes, is_usual=operator in ("MEAN", "REDUCE_MAX"))
    given, options = graph.tensor(source), options_of(step.node, "ReducerOptions")
    if operator == "SUM" and "int" in str(given.dtype):
        raise Unmodelled("It is a SUM of integers, whose arithmetic in LiteRT poolhouse does not model.")
    params = {"dialect": "tflite", "data_format": reduced_format(given, graph.integers(place)), "output_size": 1}
    keeps_axes = bool(options and options.KeepDims())
    return Pooling(given, graph.tensor(result).name, _REDUCTIONS[operator] | params, keeps_axes=keeps_axes)


def _pooling(graph: Graph, step: Step, operator: str) -> Pooling:
    source, result = item(step.node, "Inputs", 0), item(step.node, "Outputs", 0)
    given, made = graph.tensor(source), graph.tensor(result)
    if operator in _POOLS:
        pooling = Pooling(given, made.name, window_of(operator, step.node))
        if given.shape is None:
            pooling.input = given._replace(shape=[None] * 4)
    else:
        pooling = _reduction(graph, step, operator, source, result)
    if given.dtype != made.dtype:
        raise Unmodelled(f"Its input is {given.dtype} and its output {made.dtype}.")
    before, after = quantization_of(graph.table(source), "input"), quantization_of(graph.table(result), "output")
    if "int" in str(given.dtype) and operator == "L2_POOL_2D":
        raise Unmodelled("LiteRT has L2_POOL_2D for floats only.")
    if bool(before) != bool(after) or ("int" in str(given.dtype) and not before and operator == "MEAN"):
        raise Unmodelled("Its input or its output has integers without a scale.")
    is_enclosed = "float" in str(given.dtype) and dequantizations(graph, source) and quantizations(graph, result)
    if is_enclosed and pooling.params["op"] not in ("max", "min"):
        raise Unmodelled("It adds floats between a DEQUANTIZE and a QUANTIZE, so their last bits decide its rounding.")
    pooling.params |= before | after
    if (pad := graph.operator(graph.maker(source))) in _PADS:
        pooling.notes.append(f"A {pad} comes first, and its cells are part of this input.")
    return pooling


def _foreign(operation: Any, operator: str, is_custom: bool) -> str | None:
    """Why an operator that may pool is beyond us; None for one that does not."""
    if _COMPILED_NAME.search(operator):
        return COMPILED
    if is_custom and _POOLING_NAME.search(operator):
        return "It is a custom or Flex operator, whose arithmetic the file does not define."
    if operator in _WINDOWS:
        return "It reduces windows with a function of its own."
    if operator == "STABLEHLO_COMPOSITE":
        options = options_of(operation, "StableHLOCompositeOptions", "BuiltinOptions2")
        if options and _POOLING_NAME.search(name := name_of(options)[:200]):
            return (
                f"It is the composite {shown(name)}, which a delegate may run in its own way."
                f" The pooling of its decomposition, subgraph {options.DecompositionSubgraphIndex()}, is listed apart."
            )
    return None


def _search(graph: Graph, place: list[str], findings: Findings) -> None:
    sums = {taps.last: taps for taps in spelled_out(graph, graph.steps, findings.ledger)}
    taken: set[int] = set()

    def layer_from(step: Step, operator: str) -> Pooling:
        pooling, parts = adaptive(graph, step) or (_pooling(graph, step, operator), [])
        taken.update(map(id, parts))
        return pooling

    for step in graph.steps:
        checkpoint()
        if id(step) in taken:
            continue
        operator, is_custom = graph.file.operator(step.node)
        describe: Callable[[], Pooling]
        if reason := _foreign(step.node, operator, is_custom):
            describe = functools.partial(unmodelled, reason)
        elif step.results and step.results[0] in sums:
            describe = functools.partial(unmodelled, sums[step.results[0]].reason)
        elif not is_custom and (operator in _POOLS or operator in _REDUCTIONS):
            describe = functools.partial(layer_from, step, operator)
        else:
            continue
        # An operator has no name but its output's.
        findings.add(name_of(graph.table(item(step.node, "Outputs", 0))), operator, place, describe)


def find(content: memoryview, findings: Findings) -> None:
    try:
        file = File(content, findings.ledger)
        for index, table in enumerate(file.each(file.model, "Subgraphs")):
            place = [f"It is in subgraph {index}, {shown(name_of(table))}."] if index else []
            _search(Graph(file, table, findings.ledger), place, findings)
    except PoolError:
        raise
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):  # how flatbuffers meets a bad offset
        raise damaged("tflite", "it points outside itself, so it may be truncated") from None

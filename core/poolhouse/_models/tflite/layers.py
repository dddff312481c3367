"""The pooling operators of a .tflite file, as a default LiteRT interpreter runs them."""

import functools
import re
import struct
from typing import Any

import tflite

from ..._errors import PoolError, shown
from ..._porting.operators import params_of
from ..findings import Findings, Pooling, Unmodelled, reduced_format
from ..source import damaged
from .file import File, item, name_of, names_of, tensor_of

_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
_REDUCTIONS = {"MEAN": {"op": "avg", "variant": "mean_xnnpack"}, "REDUCE_MAX": {"op": "max"}}
_WINDOWS = ("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW")
_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_POOLING_NAME = re.compile(r"pool|roi_?align|^Flex(Mean|Max)$", re.IGNORECASE)
_PADDINGS, _ACTIVATIONS = names_of(tflite.Padding), names_of(tflite.ActivationFunctionType)


def _operand(graph: Any, operation: Any, side: str, index: int = 0) -> Any:
    return item(graph, "Tensors", item(operation, side, index))


def _options(operation: Any, kind: str, union: str = "BuiltinOptions") -> Any:
    table = getattr(operation, union)()
    if table is None or getattr(operation, f"{union}Type")() != getattr(getattr(tflite, union), kind):
        return None
    options = getattr(tflite, kind)()
    options.Init(table.Bytes, table.Pos)
    return options


def _quantization(table: Any, side: str) -> dict[str, Any]:
    given = table.Quantization()
    if "int" not in str(tensor_of(table).dtype):
        return {}
    if given is None or not given.ScaleLength():
        return {}
    if given.ScaleLength() > 1 or given.ZeroPointLength() > 1 or given.DetailsType():
        raise Unmodelled(f"Its {side} is quantized per axis or per block, and pool takes one scale.")
    return {f"{side}_scale": given.Scale(0), f"{side}_zero_point": given.ZeroPoint(0) if given.ZeroPointLength() else 0}


def _window(operator: str, operation: Any) -> dict[str, Any]:
    options = _options(operation, "Pool2DOptions")
    if options is None:
        raise Unmodelled("It has no Pool2DOptions.")
    activation = options.FusedActivationFunction()
    attributes = {
        "filter_height": options.FilterHeight(),
        "filter_width": options.FilterWidth(),
        "stride_h": options.StrideH(),
        "stride_w": options.StrideW(),
        "padding": _PADDINGS.get(options.Padding(), options.Padding()),
        "fused_activation_function": _ACTIVATIONS.get(activation, activation),
    }
    return params_of("tflite", operator, attributes)


def _pooling(file: File, graph: Any, operation: Any, operator: str, pad: str | None) -> Pooling:
    source, result = _operand(graph, operation, "Inputs"), _operand(graph, operation, "Outputs")
    given, made = tensor_of(source), tensor_of(result)
    if operator in _POOLS:
        pooling = Pooling(given, made.name, _window(operator, operation))
        if given.shape is None:
            pooling.input = given._replace(shape=[None] * 4)
    else:
        axes = file.axes(_operand(graph, operation, "Inputs", 1))
        params = {"dialect": "tflite", "data_format": reduced_format(given, axes, channels_first=False)}
        options = _options(operation, "ReducerOptions")
        pooling = Pooling(given, made.name, _REDUCTIONS[operator] | params | {"output_size": 1})
        pooling.keeps_axes = bool(options and options.KeepDims())
    if given.dtype != made.dtype:
        raise Unmodelled(f"Its input is {given.dtype} and its output {made.dtype}.")
    before, after = _quantization(source, "input"), _quantization(result, "output")
    if "int" in str(given.dtype) and operator == "L2_POOL_2D":
        raise Unmodelled("LiteRT has L2_POOL_2D for floats only.")
    if bool(before) != bool(after) or ("int" in str(given.dtype) and not before and operator == "MEAN"):
        raise Unmodelled("Its input or its output has integers without a scale.")
    pooling.params |= before | after
    if pad:
        pooling.notes.append(f"A {pad} comes first, and its cells are part of this input.")
    return pooling


def _unmodelled(reason: str) -> Pooling:
    raise Unmodelled(reason)


def _foreign(operation: Any, operator: str, is_custom: bool) -> str | None:
    """Why an operator that may pool is beyond us; None for one that does not."""
    if is_custom and _POOLING_NAME.search(operator):
        return "It is a custom or Flex operator, whose arithmetic the file does not define."
    if operator in _WINDOWS:
        return "It reduces windows with a function of its own."
    if operator == "STABLEHLO_COMPOSITE":
        options = _options(operation, "StableHLOCompositeOptions", "BuiltinOptions2")
        if options and _POOLING_NAME.search(name := name_of(options)[:200]):
            return (
                f"It is the composite {shown(name)}, which a delegate may run in its own way."
                f" The pooling of its decomposition, subgraph {options.DecompositionSubgraphIndex()}, is listed apart."
            )
    return None


def _search(file: File, graph: Any, place: list[str], findings: Findings) -> None:
    pads: dict[int, str] = {}
    for operation in file.each(graph, "Operators"):
        operator, is_custom = file.operator(operation)
        if reason := _foreign(operation, operator, is_custom):
            describe = functools.partial(_unmodelled, reason)
        elif not is_custom and (operator in _POOLS or operator in _REDUCTIONS):
            pad = pads.get(item(operation, "Inputs", 0))
            describe = functools.partial(_pooling, file, graph, operation, operator, pad)
        else:
            if operator in _PADS:
                pads[item(operation, "Outputs", 0)] = findings.ledger.entry(operator)
            continue
        # An operator has no name but its output's.
        findings.add(name_of(_operand(graph, operation, "Outputs")), operator, place, describe)


def find(content: memoryview, findings: Findings) -> None:
    try:
        file = File(content, findings.ledger)
        for index, graph in enumerate(file.each(file.model, "Subgraphs")):
            place = [f"It is in subgraph {index}, {shown(name_of(graph))}."] if index else []
            _search(file, graph, place, findings)
    except PoolError:
        raise
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):  # how flatbuffers meets a bad offset
        raise damaged("tflite", "it points outside itself, so it may be truncated") from None

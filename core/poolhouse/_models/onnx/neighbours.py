"""The dequantize and quantize nodes that a pooling node has once a default onnxruntime session has tidied up."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto

from ..._types import RANGES
from ..findings import Unmodelled
from .graph import Graph, attributes_of, is_a, operand, result_of
from .quantization import Stored, dequantized, quantized

_FARTHEST = 12
_MOST_READERS = 16
_MOVERS = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")
"""A session copies a quantization across these, as they make no new values."""


@dataclass
class Side:
    """A layer's quantized input or output."""

    node: NodeProto
    stored: Stored
    is_unsigned: bool
    """The session holds it as unsigned, whatever the file says."""
    mover: NodeProto | None = None
    """What lies between the layer and `node`, if the file has this tensor only as floats."""
    params: dict[str, Any] = field(default_factory=dict)
    """For the Pad or the Relu that is taken into the layer."""


def _is_idle(graph: Graph, node: NodeProto) -> bool:
    """A session removes it."""
    if result_of(node) in graph.outputs and graph.readers[result_of(node)]:
        return False
    if is_a(node, "Cast"):
        return graph.tensor(operand(node, 0)).dtype == graph.tensor(result_of(node)).dtype
    return is_a(node, "Identity", "Dropout")


def _uses(graph: Graph, name: str) -> list[NodeProto | None]:
    """Its readers, once idle nodes are gone and Shape nodes are folded; None for being an output of the graph."""
    shape, names = graph.tensor(name).shape, [name]
    uses: list[NodeProto | None] = []
    for _ in range(_FARTHEST):
        name = names.pop()
        uses += [None] if name in graph.outputs else []
        for node in graph.readers[name][:_MOST_READERS]:
            if _is_idle(graph, node):
                names.append(result_of(node))
            elif not (is_a(node, "Shape") and shape is not None and None not in shape):
                uses.append(node)
        if not names or len(uses) > _MOST_READERS:
            break
    return uses


def _twins(graph: Graph, quantize: NodeProto) -> list[NodeProto]:
    """It, and those that quantize the same tensor in the same way. A session merges them."""
    ours = quantized(graph, quantize)
    readers = graph.readers[operand(quantize, 0)][:_MOST_READERS]
    return [node for node in readers if is_a(node, "QuantizeLinear") and quantized(graph, node).is_like(ours)]


def _becomes_unsigned(graph: Graph, name: str) -> bool:
    """On x86, an int8 tensor becomes uint8 if it goes from a quantize to a dequantize node, and on to one place."""
    quantize, dequantize = graph.makers.get(name), graph.only_reader(name)
    if not (quantize and dequantize and is_a(quantize, "QuantizeLinear") and is_a(dequantize, "DequantizeLinear")):
        return False
    if not all(operand(node, 2) and not graph.is_overridable(operand(node, 2)) for node in (quantize, dequantize)):
        return False
    is_alone = len(_twins(graph, quantize)) <= 1 and len(_uses(graph, result_of(dequantize))) <= 1
    return is_alone and quantized(graph, quantize).zero_point == dequantized(graph, dequantize).zero_point


def _requantized(graph: Graph, name: str, side: str) -> str | None:
    """The next stored tensor away from the layer, if only a dequantize and a quantize node lie between."""
    if side == "input":
        quantize = graph.makers.get(name)
        dequantize = graph.makers.get(operand(quantize, 0)) if quantize else None
    else:
        dequantize = graph.only_reader(name)
        quantize = graph.only_reader(result_of(dequantize)) if dequantize else None
    if not (dequantize and quantize and is_a(dequantize, "DequantizeLinear") and is_a(quantize, "QuantizeLinear")):
        return None
    first, second = dequantized(graph, dequantize), quantized(graph, quantize)
    if first.is_like(second):
        return first.name if side == "input" else second.name
    starts_a_pair = is_a(graph.makers.get(first.name), "QuantizeLinear") and graph.only_reader(first.name)
    ends_a_pair = any(is_a(node, "DequantizeLinear") for node in _uses(graph, second.name))
    if first.dtype == second.dtype and starts_a_pair and ends_a_pair and graph.only_reader(result_of(dequantize)):
        raise Unmodelled(f"Its {side} is quantized twice in a row, and a default session merges the two scales.")
    return None


def _is_unsigned(graph: Graph, stored: Stored, side: str) -> bool:
    """Stored tensors in a row that are alike become one."""
    names = [stored.name]
    while len(names) < _FARTHEST and (name := _requantized(graph, names[-1], side)):
        names.append(name)
    return stored.dtype == "uint8" or (stored.dtype == "int8" and all(_becomes_unsigned(graph, one) for one in names))


def _with_pad(graph: Graph, pad: NodeProto, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters that change when a session folds this Pad into an average; none if it does not."""
    given, ksize = attributes_of(pad), params.get("ksize")
    if not isinstance(ksize, list) or not graph.only_reader(result_of(pad)) or operand(pad, 3):
        return {}
    try:
        pads = given.get("pads") or graph.constant(operand(pad, 1), "padding").ravel().tolist()
        value = graph.constant(operand(pad, 2), "padding").any() if operand(pad, 2) else given.get("value")
    except Unmodelled:
        return {}
    own, rank = params.get("explicit_paddings"), len(ksize) + 2
    if value or given.get("mode", "constant") != "constant" or not isinstance(pads, list) or len(pads) != 2 * rank:
        return {}
    if params.get("ceil_mode") or "padding" in params or (own and not params["count_include_pad"]):
        return {}
    if not all(isinstance(pad, int) and pad >= 0 for pad in pads) or any(pads[:2] + pads[rank : rank + 2]):
        return {}
    pairs = zip(pads[2:rank], pads[rank + 2 :], own or [[0, 0]] * len(ksize), strict=False)
    total = [[before + more[0], after + more[1]] for before, after, more in pairs]
    fits = all(max(pair) < size for pair, size in zip(total, ksize, strict=False))
    return {"explicit_paddings": total, "count_include_pad": True} if fits else {}


def before(graph: Graph, node: NodeProto, params: dict[str, Any]) -> tuple[Side, str] | None:
    """Also the tensor of floats that has the input's shape."""
    floats = name = operand(node, 0)
    mover = None
    padding: dict[str, Any] = {}
    for _ in range(_FARTHEST):
        maker = graph.makers.get(name)
        if maker is None:
            break
        if is_a(maker, "DequantizeLinear"):
            stored = dequantized(graph, maker)
            if mover:
                is_unsigned = stored.dtype == "uint8" or len(_uses(graph, result_of(mover))) == 1
                return Side(maker, stored._replace(name=floats), is_unsigned, mover, padding), floats
            return Side(maker, stored, _is_unsigned(graph, stored, "input"), None, padding), floats
        if _is_idle(graph, maker):
            pass
        elif is_a(maker, *_MOVERS) and node.op_type.endswith("AveragePool"):
            mover = mover or maker
        elif is_a(maker, "Pad") and node.op_type == "AveragePool" and not (mover or padding):
            if not (padding := _with_pad(graph, maker, params)):
                break
            floats = operand(maker, 0)
        else:
            break
        name = operand(maker, 0)
    return None


def _is_redundant(graph: Graph, clamp: NodeProto, stored: Stored) -> bool:
    """Whether quantizing saturates wherever this Relu or Clip would clamp."""
    given = attributes_of(clamp)
    bounds = [0.0 if clamp.op_type == "Relu" else given.get("min", -np.inf), given.get("max", np.inf)]
    for at in (0, 1):
        if operand(clamp, at + 1):
            try:
                bounds[at] = graph.constant(operand(clamp, at + 1), "bound").item()
            except (Unmodelled, ValueError):
                return False
    if stored.dtype is None or not all(isinstance(bound, float) for bound in bounds):
        return False
    with np.errstate(all="ignore"):
        low, high = np.rint(np.array(bounds, "float32") / np.float32(stored.scale)) + stored.zero_point
    return bool(low <= RANGES[stored.dtype][0] and high >= RANGES[stored.dtype][1])


def after(graph: Graph, node: NodeProto) -> Side | None:
    name, mover, clamp = result_of(node), None, None
    for _ in range(_FARTHEST):
        readers = _uses(graph, name)
        reader = readers[0] if readers else None
        if reader is None:
            break
        if is_a(reader, "QuantizeLinear") and len(_twins(graph, reader)) == len(readers):
            stored = quantized(graph, reader)
            if mover:
                return Side(reader, stored._replace(name=result_of(node)), True, mover)
            side = Side(reader, stored, _is_unsigned(graph, stored, "output"))
            if clamp and not _is_redundant(graph, clamp, stored):
                side.params = {"activation": "RELU"}
                return side if clamp.op_type == "Relu" else None
            return side
        if len(readers) > 1:
            break
        if is_a(reader, "Relu", "Clip") and not (mover or clamp):
            clamp = reader
        elif is_a(reader, *_MOVERS) and node.op_type.endswith("AveragePool") and not clamp:
            mover = mover or reader
        else:
            break
        name = result_of(reader)
    return None

"""The dequantize and quantize nodes that a pooling node has once a default onnxruntime session has tidied up."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from ...._types import RANGES
from ...activations import CLAMP_NAMES
from ...findings import FoundLayer, Unmodelled
from ...flow import Role, Route, dequantizations, quantizations
from .graph import FARTHEST, MOST_READERS, OnnxGraph, attributes_of, is_a, operand, result_of
from .quantization import Stored, dequantized, quantized

_MOVERS = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")
"""A session copies a quantization across these, as they make no new values."""


class Side(NamedTuple):
    """A layer's quantized input or output."""

    node: NodeProto
    stored: Stored
    floats: str
    """The tensor of floats that the layer itself reads or gives."""
    is_unsigned: bool
    """The session holds it as unsigned, whatever the file says."""
    mover: NodeProto | None = None
    """The first node that lies between the layer and `node`. With one, the file has this tensor only as floats."""
    params: Mapping[str, Any] = {}
    """The parameters that stand for the Pad or the clamp that is taken into the layer."""
    is_apart: bool = False
    """A session leaves `node` where it is, so it cannot fuse the layer."""

    @property
    def tensor(self) -> str:
        """The tensor by which the layer is entered or left."""
        return self.floats if self.mover else self.stored.name


def _is_idle(graph: OnnxGraph, node: NodeProto) -> bool:
    """Return whether a node changes nothing, so that a session removes it."""
    if result_of(node) in graph.outputs and graph.read_by[result_of(node)]:
        return False
    return is_a(node, "Identity", "Dropout") or (is_a(node, "Cast") and graph.keeps_type(node))


def _uses(graph: OnnxGraph, name: str) -> list[NodeProto | None]:
    """Return a tensor's readers once idle nodes are gone and Shape nodes are folded. None is the graph's output."""
    shape, uses = graph.shape(name), graph.uses(name, lambda node: _is_idle(graph, node))
    return uses if shape is None or None in shape else [node for node in uses if not is_a(node, "Shape")]


def _twins(graph: OnnxGraph, quantize: NodeProto) -> list[NodeProto]:
    """Return a QuantizeLinear and all others that quantize the same tensor in the same way. A session merges them."""
    ours = quantized(graph, quantize)
    readers = graph.read_by[operand(quantize, 0)][:MOST_READERS]
    return [node for node in readers if is_a(node, "QuantizeLinear") and quantized(graph, node) == ours]


def becomes_unsigned(graph: OnnxGraph, name: str) -> bool:
    """Return whether a session on x86 makes uint8 of an int8 tensor.

    It does if the tensor goes from a quantize node to a dequantize node, and from there to one place.
    """
    quantize, dequantize = graph.given_by(name, "QuantizeLinear"), graph.only_reader(name, "DequantizeLinear")
    if not (quantize and dequantize):
        return False
    if not all(operand(node, 2) and not graph.is_overridable(operand(node, 2)) for node in (quantize, dequantize)):
        return False
    is_alone = len(_twins(graph, quantize)) <= 1 and len(_uses(graph, result_of(dequantize))) <= 1
    return is_alone and quantized(graph, quantize).zero_point == dequantized(graph, dequantize).zero_point


def _requantized(graph: OnnxGraph, name: str, side: str) -> str | None:
    """Return the next stored tensor away from the layer, if only a dequantize and a like quantize node lie between."""
    if side == "input":
        quantize = graph.given_by(name, "QuantizeLinear")
        dequantize = quantize and graph.given_by(operand(quantize, 0), "DequantizeLinear")
    else:
        dequantize = graph.only_reader(name, "DequantizeLinear")
        quantize = dequantize and graph.only_reader(result_of(dequantize), "QuantizeLinear")
    if not (dequantize and quantize):
        return None
    first, second = dequantized(graph, dequantize), quantized(graph, quantize)
    if first == second:
        return first.name if side == "input" else second.name
    starts_a_pair = graph.given_by(first.name, "QuantizeLinear") and graph.only_reader(first.name)
    ends_a_pair = any(is_a(node, "DequantizeLinear") for node in _uses(graph, second.name))
    if first.dtype == second.dtype and starts_a_pair and ends_a_pair and graph.only_reader(result_of(dequantize)):
        raise Unmodelled(f"Its {side} is quantized twice in a row, and a default session merges the two scales.")
    return None


def _is_unsigned(graph: OnnxGraph, stored: Stored, side: str) -> bool:
    """Return whether a session holds a tensor as unsigned. It first merges like tensors that follow one another."""
    names = [stored.name]
    while len(names) < FARTHEST and (name := _requantized(graph, names[-1], side)):
        names.append(name)
    return stored.dtype == "uint8" or (stored.dtype == "int8" and all(becomes_unsigned(graph, one) for one in names))


def pad_sizes(graph: OnnxGraph, pad: NodeProto) -> Any:
    return attributes_of(pad).get("pads") or graph.constant(operand(pad, 1), "padding").ravel().tolist()


def _with_pad(graph: OnnxGraph, pad: NodeProto, params: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters that change when a session folds this Pad into an average, or none if it does not."""
    given, ksize = attributes_of(pad), params.get("ksize")
    if not isinstance(ksize, list) or not graph.only_reader(result_of(pad)) or operand(pad, 3):
        return {}
    if any(map(graph.is_overridable, pad.input[1:3])):
        return {}
    try:
        pads, value = pad_sizes(graph, pad), graph.pads_with_a_number(pad)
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


def _before(graph: OnnxGraph, node: NodeProto, params: dict[str, Any]) -> Side | None:
    """Return the input's side, if a session brings its dequantization next to the layer."""
    floats = name = operand(node, 0)
    mover, transposes = None, 0
    padding: dict[str, Any] = {}
    for _ in range(FARTHEST):
        maker = graph.makers.get(name)
        if maker is None:
            break
        if is_a(maker, "DequantizeLinear"):
            stored = dequantized(graph, maker)
            if mover:
                is_unsigned = stored.dtype == "uint8" or len(_uses(graph, result_of(mover))) == 1
                return Side(maker, stored, floats, is_unsigned, mover, padding)
            return Side(maker, stored, floats, _is_unsigned(graph, stored, "input"), None, padding)
        if is_a(maker, *_MOVERS):
            mover, transposes = mover or maker, transposes + is_a(maker, "Transpose")
        elif is_a(maker, "Pad") and node.op_type == "AveragePool" and transposes > 1:
            raise Unmodelled("A default session may cancel the Transpose nodes before it, and then fold in a Pad.")
        elif is_a(maker, "Pad") and node.op_type == "AveragePool" and not (mover or padding):
            if not (padding := _with_pad(graph, maker, params)):
                break
            floats = operand(maker, 0)
        elif not _is_idle(graph, maker):
            break
        name = operand(maker, 0)
    return None


def clamp_bounds(graph: OnnxGraph, clamps: list[NodeProto]) -> tuple[float, float]:
    """Return the range to which these Relu and Clip nodes clamp, one after another."""
    low, high = -np.inf, np.inf
    for clamp in clamps:
        given = attributes_of(clamp)
        bounds = [0.0 if clamp.op_type == "Relu" else given.get("min", -np.inf), given.get("max", np.inf)]
        for at in (0, 1):
            if operand(clamp, at + 1):
                values = graph.constant(operand(clamp, at + 1), "clamp")
                bounds[at] = values.item() if values.size == 1 else None
        if not all(isinstance(bound, float) for bound in bounds) or not bounds[0] <= bounds[1]:
            raise Unmodelled("The bounds of the Clip next to it are not two numbers in order.")
        low, high = (min(max(end, bounds[0]), bounds[1]) for end in (low, high))
    return low, high


def _clamping(graph: OnnxGraph, clamps: list[NodeProto], stored: Stored) -> dict[str, Any]:
    """Return the parameters for these Relu and Clip nodes, or none if quantizing saturates wherever they clamp."""
    if not clamps or stored.dtype is None:
        return {}
    bounds, ends = clamp_bounds(graph, clamps), RANGES[stored.dtype]
    with np.errstate(all="ignore"):
        steps = np.rint(np.array(bounds, "float32") / np.float32(stored.scale)) + stored.zero_point
    low, high = map(int, np.clip(np.nan_to_num(steps.astype(float)), *ends))
    if (low, high) == tuple(ends):
        return {}
    return {"activation": CLAMP_NAMES[bounds]} if bounds in CLAMP_NAMES else {"output_min": low, "output_max": high}


def _after(graph: OnnxGraph, node: NodeProto) -> Side | None:
    """Return the output's side, if a session brings its quantization next to the layer."""
    name, mover = result_of(node), None
    clamps: list[NodeProto] = []
    is_reshaped = False
    for _ in range(FARTHEST):
        readers = _uses(graph, name)
        reader = readers[0] if readers else None
        if reader is None:
            break
        if is_a(reader, "QuantizeLinear") and len(_twins(graph, reader)) == len(readers):
            stored = quantized(graph, reader)
            params = _clamping(graph, clamps, stored)
            is_unsigned = mover is not None or _is_unsigned(graph, stored, "output")
            return Side(reader, stored, result_of(node), is_unsigned, mover, params)
        if len(readers) > 1:
            break
        if is_a(reader, "Relu", "Clip") and not is_reshaped:
            clamps.append(reader)
        elif is_a(reader, *_MOVERS):
            mover = mover or reader
            is_reshaped |= not is_a(reader, "Transpose")  # a session moves a Transpose past a clamp
        else:
            break
        name = result_of(reader)
    return None


def _apart(routes: list[Route], stored: Stored, floats: str) -> Side:
    """Return a side whose quantization a session leaves where it is."""
    *between, last = (one.raw for one in routes[0])
    if max(map(len, routes)) > FARTHEST:
        raise Unmodelled(f"Over {FARTHEST} nodes lie between it and its quantization, which is too far to follow.")
    return Side(last, stored, floats, False, between[0] if between else None, is_apart=True)


def _farther_before(graph: OnnxGraph, name: str, routes: list[Route]) -> Side | None:
    """Return the input's side from dequantizations that a session leaves apart, or None unless they have one scale."""
    first, *others = (dequantized(graph, route[-1].raw) for route in routes)
    nodes = [one.raw for route in routes for one in route]
    if any(one != first for one in others) or any(is_a(node, "Clip") for node in nodes):
        return None
    for node in nodes:
        if is_a(node, "Pad") and graph.is_constant(operand(node, 1)):
            pad_sizes(graph, node)  # it raises for sizes that a session would fold, but that cannot be worked out here
    return _apart(routes, first, name)


def _farther_after(graph: OnnxGraph, name: str, routes: list[Route]) -> Side:
    """Return the output's side from quantizations that a session leaves apart. They must all be alike."""
    kinds = []
    for route in routes:
        stored = quantized(graph, route[-1].raw)
        kinds.append((stored, _clamping(graph, [one.raw for one in route if one.role is Role.CLAMPS], stored)))
    first, params = kinds[0]
    if any(one != kinds[0] for one in kinds):
        raise Unmodelled("Its output is quantized in several ways, and pool gives one.")
    return _apart(routes, first, name)._replace(params=params)


def sides(graph: OnnxGraph, node: NodeProto | None, layer: FoundLayer) -> tuple[Side, Side] | None:
    """Return the quantized input and the quantized output, if the layer has both.

    `node` is None for a layer of several nodes, which a session never fuses.
    """
    first, last = layer.handle.input, layer.handle.output
    sources = dequantizations(graph, first)
    if not sources or not (results := quantizations(graph, last)):
        return None
    source = (node and _before(graph, node, layer.params)) or _farther_before(graph, first, sources)
    if not source and layer.params["op"] in ("max", "min"):  # an extreme of floats has no last bits to differ in
        return None
    if not source:
        raise Unmodelled("Its output is quantized, and its input is dequantized values that are not of one scale.")
    return source, (node and _after(graph, node)) or _farther_after(graph, last, results)

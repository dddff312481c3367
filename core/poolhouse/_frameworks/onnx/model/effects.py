"""What single nodes do to real values: the cells that they add, their bounds and their constant factors."""

import contextlib

import numpy as np
from onnx import NodeProto

from ...._types import RANGES, Array
from ...findings import Unmodelled
from ...flow import UNBOUNDED, Bounds, FlowNode, Padding, Role
from .graph import FARTHEST, OnnxGraph, attributes_of, is_a, operand, result_of
from .neighbours import clamp_bounds, pad_sizes
from .quantization import Stored, quantized, stored

_OUTPUT_SCALES = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), 3),
    "QLinearConcat": 0,
    "QGemm": 7,
}
"""For each operator on stored integers, the input that has its result's scale. The zero point is the next."""
_READS_STORED = ("DequantizeLinear", *(name for name in _OUTPUT_SCALES if name != "QLinearConcat"))
_ACTIVATIONS: dict[str, Bounds] = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), (0.0, 1.0)),
    "Tanh": (-1.0, 1.0),
    "Relu": (0.0, np.inf),
}
_MOST_FACTORS = 1 << 20


def _keeps_scale(node: NodeProto) -> bool:
    return is_a(node, "Pad", "Transpose", "Identity", "Reshape", "Squeeze", "Unsqueeze", "MaxPool", "NhwcMaxPool")


class OnnxFlow(OnnxGraph):
    """A graph with the methods of `Flow` that depend on its constants."""

    def _stored_result(self, node: NodeProto) -> Stored | None:
        if is_a(node, "QuantizeLinear"):
            return quantized(self, node)
        if is_a(node, *_OUTPUT_SCALES) and operand(node, _OUTPUT_SCALES[node.op_type]):
            return stored(self, result_of(node), node, _OUTPUT_SCALES[node.op_type], "output")
        return None

    def _quantization(self, node: NodeProto) -> Stored | None:
        """Return how the integers that pass through a node are quantized, if a node before or after it says so."""
        maker: NodeProto | None = node
        for _ in range(FARTHEST):
            if maker and _keeps_scale(maker):
                maker = self.makers.get(operand(maker, 0))
        if maker and (found := self._stored_result(maker)):
            return found
        for reader in self.uses(result_of(node), _keeps_scale):
            if reader and is_a(reader, *_READS_STORED):
                return stored(self, operand(reader, 0), reader, 1, "input")
        return None

    def _is_of_integers(self, node: NodeProto) -> bool:
        return "int" in str(self.tensor(result_of(node)).dtype)

    def _fill(self, pad: NodeProto) -> float:
        name = operand(pad, 2)
        value = float(self.constant(name, "padding").item() if name else attributes_of(pad).get("value", 0))
        units = self._quantization(pad) if self._is_of_integers(pad) else None
        return (value - units.zero_point) * units.scale if units else value

    def padding(self, node: FlowNode) -> Padding | None:
        if node.operator != "Pad":
            return None
        pad = node.raw
        with contextlib.suppress(Unmodelled, ValueError, TypeError, IndexError):
            sizes, mode = [*map(int, pad_sizes(self, pad))], attributes_of(pad).get("mode", "constant")
            cells = pairs = list(zip(sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :], strict=True))
            if operand(pad, 3):
                cells = [(0, 0)] * self.rank(operand(pad, 0))
                for axis, pair in zip(self.constant(operand(pad, 3), "list of axes").tolist(), pairs, strict=True):
                    cells[axis] = pair
            if cells and mode in ("constant", "reflect", "edge", "wrap"):
                return Padding(cells, self._fill(pad) if mode == "constant" else mode)
        return None

    def permutation(self, node: FlowNode) -> list[int] | None:
        axes = list(range(self.rank(operand(node.raw, 0))))
        if node.operator in ("Identity", "Dropout", "Cast") and node.role is Role.MOVES:
            return axes or None
        with contextlib.suppress(Unmodelled):
            order = attributes_of(node.raw).get("perm", axes[::-1]) if node.operator == "Transpose" else None
            if isinstance(order, list) and sorted(order) == list(range(len(order))):
                return [*map(int, order)] or None
        return None

    def bounds(self, node: FlowNode) -> Bounds:
        raw = node.raw
        with contextlib.suppress(Unmodelled):
            is_source = node.role is Role.DEQUANTIZES
            units = stored(self, operand(raw, 0), raw, 1, "input") if is_source else self._stored_result(raw)
            if units and units.dtype and units.scale > 0:
                low, high = ((end - units.zero_point) * units.scale for end in RANGES[units.dtype])
                return low, high
            if node.role is Role.CLAMPS:
                return UNBOUNDED if self._is_of_integers(raw) else clamp_bounds(self, [raw])
            if node.operator in ("FusedConv", "FusedGemm"):
                match attributes_of(raw):
                    case {"activation": "Clip", "activation_params": [low, high]} if low <= high:
                        return low, high
                    case {"activation": str(name)}:
                        return _ACTIVATIONS.get(name, UNBOUNDED)
            return _ACTIVATIONS.get(node.operator, UNBOUNDED)
        return UNBOUNDED

    def channel_axis(self, node: FlowNode) -> int | None:
        is_last = node.operator.startswith("Nhwc") or attributes_of(node.raw).get("channels_last")
        return (-1 if is_last else 1) if node.role is Role.WEIGHS and "Conv" in node.operator else None

    def _real_constant(self, node: NodeProto, at: int) -> Array | None:
        """Return the real values of a node's input, which may be stored as integers."""
        if dequantize := self.owner(operand(node, at)).given_by(operand(node, at), "DequantizeLinear"):
            node, at = dequantize, 0
        values = self.table(operand(node, at))
        if values is None or values.size > _MOST_FACTORS or values.dtype.kind not in "iuf":
            return None
        if not is_a(node, "DequantizeLinear", "QLinearMul"):
            return values.astype(float)
        units = stored(self, operand(node, at), node, at + 1, "factor")
        return np.asarray((values.astype(float) - units.zero_point) * units.scale)

    def _factor_places(self, node: FlowNode) -> list[int]:
        places = {"Mul": (0, 1), "QLinearMul": (0, 3), "Div": () if self._is_of_integers(node.raw) else (1,)}
        return [at for at in places.get(node.operator, ()) if self.is_constant(operand(node.raw, at))]

    def factor_type(self, node: FlowNode) -> str | None:
        for at in self._factor_places(node):
            name = operand(node.raw, at)
            dequantize = self.owner(name).given_by(name, "DequantizeLinear")
            if dequantize or node.operator == "QLinearMul":
                return self.tensor(operand(dequantize, 0) if dequantize else name).dtype
        return None

    def factors(self, node: FlowNode) -> Array | None:
        for at in self._factor_places(node):
            with contextlib.suppress(Unmodelled), np.errstate(all="ignore"):
                if (found := self._real_constant(node.raw, at)) is not None:
                    return np.asarray(1 / found if node.operator == "Div" else found)
        return None

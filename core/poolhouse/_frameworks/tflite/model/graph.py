"""One subgraph: who makes and who reads each tensor, and what each operator does to values."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...._types import RANGES, Array
from ...findings import PER_AXIS, Unmodelled, damaged
from ...flow import MOST_VISITS, UNBOUNDED, Bounds, Flow, FlowNode, GraphTensor, Padding, Role
from ...quantization import Quantization
from .file import TYPE_NAMES, Flatbuffer, item, name_of, refusing_damage
from .operators import activation_bounds, options_of

_MOST_AXES = 64
_MOST_FACTORS = 1 << 20
_STORED = ("int8", "uint8", "int16")
_NUMBERS = (*_STORED, "int32", "int64", "float16", "float32", "float64")
_NODE_BYTES, _TENSOR_BYTES = 768, 256
_MOVING = (
    *("RESHAPE", "TRANSPOSE", "SQUEEZE", "EXPAND_DIMS", "BROADCAST_TO", "TILE", "PAD", "MIRROR_PAD"),
    *("CONCATENATION", "PACK", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
)
_WEIGHING = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "CONV_3D", "CONV_3D_TRANSPOSE"),
    *("FULLY_CONNECTED", "BATCH_MATMUL"),
)
_ROLES = {
    **dict.fromkeys(_MOVING, Role.MOVES),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), Role.SPLITS),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "GATHER"), Role.PICKS),
    "GATHER_ND": Role.GATHERS,
    **dict.fromkeys(("CAST", "PADV2", "SELECT", "SELECT_V2"), Role.ALTERS),
    "MAX_POOL_2D": Role.MAXIMIZES,
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), Role.CLAMPS),
    "QUANTIZE": Role.QUANTIZES,
    "DEQUANTIZE": Role.DEQUANTIZES,
    **dict.fromkeys(("ADD", "ADD_N", "MAXIMUM", "MINIMUM"), Role.JOINS),
    "SUM": Role.SUMS,
    **dict.fromkeys(("MUL", "SQUARE", "ABS"), Role.MULTIPLIES),
    "DIV": Role.DIVIDES,
    **dict.fromkeys(("SUB", "NEG", "POW", "SQRT", "RSQRT", "SQUARED_DIFFERENCE"), Role.NORMALIZES),
    **dict.fromkeys(_WEIGHING, Role.WEIGHS),
    "SHAPE": Role.MEASURES,
}
_ALL = slice(None)
_OPERANDS = {"CONCATENATION": _ALL, "PACK": _ALL, "SPLIT": slice(1, 2), "SELECT": slice(1, 3), "SELECT_V2": slice(1, 3)}
"""These operators move data that is not in their first input. The slice picks the inputs that have it."""
_COMPUTES = Role.OTHER | Role.WEIGHS | Role.JOINS | Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


def _listed(table: Any, vector: str) -> list[int]:
    return [getattr(table, vector)(at) for at in range(min(getattr(table, f"{vector}Length")(), MOST_VISITS))]


class Subgraph(Flow):
    """Its tensors go by their numbers."""

    def __init__(self, file: Flatbuffer, table: Any, number: int) -> None:
        self.file, self._table, self.number = file, table, number
        self.nodes: list[FlowNode] = []
        self._makers: dict[int, FlowNode] = {}
        self._readers: dict[int, list[FlowNode | None]] = defaultdict(list)
        for raw in file.each(table, "Operators"):
            inputs, results = _listed(raw, "Inputs"), _listed(raw, "Outputs")
            file.ledger.spend(_NODE_BYTES + _TENSOR_BYTES * (len(inputs) + len(results)))
            self.nodes.append(node := self._node(raw, inputs, results))
            self._makers |= dict.fromkeys(results, node)
            for tensor in inputs:
                self._readers[tensor].append(node)
        for tensor in file.each(table, "Outputs"):
            file.ledger.spend(_TENSOR_BYTES)
            self._readers[tensor].append(None)

    def _node(self, raw: Any, inputs: list[int], results: list[int]) -> FlowNode:
        operator, is_custom = self.file.operator(raw)
        operator = "" if is_custom else operator
        role = _ROLES.get(operator, Role.OTHER)
        if operator == "STRIDED_SLICE" and len(inputs) == 4:
            with contextlib.suppress(Unmodelled):
                role = Role.STRIDES if max(self.integers(inputs[3])) > 1 else role
        operands = inputs[_OPERANDS.get(operator, _ALL if role in _COMPUTES else slice(1))]
        operands = [one for one in operands if one >= 0 and not self._is_constant(one)]
        return FlowNode(operator, role, operands, results, raw)

    def _is_constant(self, tensor: int) -> bool:
        maker = self._makers.get(tensor)
        return not maker.operands if maker else bool(self.file.data_of(self.table(tensor)))

    def table(self, tensor: int) -> Any:
        return item(self._table, "Tensors", tensor)

    @refusing_damage()
    def tensor(self, tensor: int) -> GraphTensor:
        table = self.table(tensor)
        vector = "ShapeSignature" if table.ShapeSignatureLength() else "Shape"
        rank = getattr(table, f"{vector}Length")()
        if rank > _MOST_AXES:
            raise damaged("tflite", f"a tensor has {rank} axes")
        shape = [size if size >= 0 else None for size in map(getattr(table, vector), range(rank))]
        dtype = TYPE_NAMES.get(table.Type(), f"number {table.Type()}").lower()
        return GraphTensor(name_of(table), shape if rank or table.HasRank() else None, dtype)

    def quantization(self, tensor: int, side: str) -> dict[str, Any]:
        """Return a tensor's scale and zero point as the parameters of a layer's `input` or `output`, if it has them."""
        given = self.table(tensor).Quantization()
        if "int" not in str(self.tensor(tensor).dtype) or given is None or not given.ScaleLength():
            return {}
        if given.ScaleLength() > 1 or given.ZeroPointLength() > 1 or given.DetailsType():
            raise Unmodelled(PER_AXIS.format(side=side))
        zero_point = given.ZeroPoint(0) if given.ZeroPointLength() else 0
        return {f"{side}_scale": given.Scale(0), f"{side}_zero_point": zero_point}

    def integers(self, tensor: int, most: int = _MOST_AXES) -> list[int]:
        """Return the values of a short constant, such as the axes of a reduction."""
        data, dtype = self.file.data_of(self.table(tensor)), self.tensor(tensor).dtype
        if not data.nbytes:
            raise Unmodelled("Its axes are not a constant in the file, or are none.")
        if dtype not in ("int32", "int64") or data.nbytes > 8 * most:
            raise Unmodelled("Its axes are not a short list of integers.")
        return [int(axis) for axis in np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))]

    def maker(self, tensor: int) -> FlowNode | None:
        return self._makers.get(tensor)

    def is_read(self, tensor: int) -> bool:
        return bool(self._readers.get(tensor))

    def readers(self, tensor: int) -> Iterator[FlowNode | None]:
        readers = self._readers.get(tensor, [])
        yield from readers[:MOST_VISITS]
        if len(readers) > MOST_VISITS:
            yield None

    def _scaling(self, tensor: int) -> Quantization | None:
        """Return what a tensor's numbers stand for, or None if that differs along an axis."""
        try:
            return Quantization(*self.quantization(tensor, "input").values() or (1.0, 0))
        except Unmodelled:
            return None

    def _keeps_scale(self, node: FlowNode) -> bool:
        """Return whether a node that copies stored numbers also keeps what they stand for."""
        return (
            len(node.operands) == len(node.results) == 1
            and len({*map(self._scaling, node.operands + node.results)}) == 1
        )

    def _stored_input(self, node: FlowNode, at: int) -> int:
        """Return one of a node's inputs as it was before it was dequantized, or -1 if there is none."""
        tensor: int = node.raw.Inputs(at) if at < node.raw.InputsLength() else -1
        if (maker := self.maker(tensor)) and maker.role is Role.DEQUANTIZES:  # as in a model with float16 weights
            tensor = item(maker.raw, "Inputs", 0)
        return tensor

    def _real_input(self, node: FlowNode, at: int, most: int) -> Array | None:
        """Return the real values of one of a node's inputs, if it is a constant of at most so many cells."""
        if (tensor := self._stored_input(node, at)) < 0:
            return None
        table, (_, shape, dtype), scaling = self.table(tensor), self.tensor(tensor), self._scaling(tensor)
        if dtype not in _NUMBERS or table.Sparsity() or not scaling or None in (shape := shape or []):
            return None
        data, kind, sizes = self.file.data_of(table), np.dtype(dtype).newbyteorder("<"), [one or 0 for one in shape]
        if not 0 < math.prod(sizes) <= most or data.nbytes != math.prod(sizes) * kind.itemsize:
            return None
        with np.errstate(all="ignore"):
            return (np.frombuffer(data, kind).astype(np.float64).reshape(sizes) - scaling.zero_point) * scaling.scale

    def integer_input(self, node: FlowNode) -> list[int] | None:
        """Return the sizes or the axes that are a node's second input, if the file has them."""
        values = self._real_input(node, 1, 2 * _MOST_AXES)
        return None if values is None or not np.isfinite(values).all() else [int(one) for one in values.flat]

    @refusing_damage()
    def padding(self, node: FlowNode) -> Padding | None:
        if node.operator not in ("PAD", "PADV2", "MIRROR_PAD") or not self._keeps_scale(node):
            return None
        if not (sizes := self.integer_input(node)) or len(sizes) % 2:
            return None
        cells = list(zip(sizes[::2], sizes[1::2], strict=True))
        if node.operator == "MIRROR_PAD":
            options = options_of(node, "MirrorPadOptions")
            return Padding(cells, "symmetric" if options and options.Mode() else "reflect")
        if node.raw.InputsLength() < 3 or node.raw.Inputs(2) < 0:
            return Padding(cells, 0.0)
        value = self._real_input(node, 2, 1)
        return None if value is None else Padding(cells, value.item())

    @refusing_damage()
    def permutation(self, node: FlowNode) -> list[int] | None:
        if node.operator not in ("TRANSPOSE", "RESHAPE") or not self._keeps_scale(node):
            return None
        if node.operator == "TRANSPOSE":
            order = self.integer_input(node)
            return order and [axis + len(order) if axis < 0 else axis for axis in order]
        shape = self.shape(node.operands[0])
        is_copy = shape and shape == self.shape(node.results[0]) and shape.count(None) < 2
        return list(range(len(shape or ()))) if is_copy else None

    @refusing_damage()
    def bounds(self, node: FlowNode) -> Bounds:
        low, high = activation_bounds(node)
        if node.operator in ("MAXIMUM", "MINIMUM") and (limit := self._constant_operand(node)) is not None:
            low, high = (float(limit.min()), high) if node.operator == "MAXIMUM" else (low, float(limit.max()))
        stored = (node.operands if node.role is Role.DEQUANTIZES else node.results)[:1]
        if not stored or (dtype := self.tensor(stored[0]).dtype) not in _STORED:
            return (low, high) if low <= high else UNBOUNDED
        if not (scaling := self._scaling(stored[0])) or not 0 < scaling.scale < math.inf or not low <= high:
            return UNBOUNDED
        least, most = (end - scaling.zero_point for end in RANGES[str(dtype)])
        first, last = (round(min(max(bound / scaling.scale, least), most)) for bound in (low, high))
        return first * scaling.scale, last * scaling.scale

    def channel_axis(self, node: FlowNode) -> int | None:
        return -1 if node.role is Role.WEIGHS and "CONV" in node.operator else None

    def _constant_operand(self, node: FlowNode) -> Array | None:
        first = self._real_input(node, 0, _MOST_FACTORS)
        return self._real_input(node, 1, _MOST_FACTORS) if first is None else first

    @refusing_damage()
    def factors(self, node: FlowNode) -> Array | None:
        if node.operator == "DIV" and (divisors := self._real_input(node, 1, _MOST_FACTORS)) is not None:
            return 1 / divisors if divisors.all() else None
        return self._constant_operand(node) if node.operator == "MUL" else None

    @refusing_damage()
    def factor_type(self, node: FlowNode) -> str | None:
        inputs = (self._stored_input(node, at) for at in (0, 1))
        return next((self.tensor(one).dtype for one in inputs if one >= 0 and self._is_constant(one)), None)

"""One subgraph: who makes and who reads each tensor, and what each operator does to values."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...findings import PER_AXIS, Unmodelled, damaged
from ...flow import MOST_VISITS, Flow, FlowNode, GraphTensor, Role
from .file import TYPE_NAMES, Flatbuffer, item, name_of

_MOST_AXES = 64
_NODE_BYTES, _TENSOR_BYTES = 768, 256
_MOVING = (
    *("RESHAPE", "TRANSPOSE", "SQUEEZE", "EXPAND_DIMS", "BROADCAST_TO", "TILE", "PAD", "MIRROR_PAD"),
    *("CONCATENATION", "PACK", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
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
    "SHAPE": Role.MEASURES,
}
_ALL = slice(None)
_OPERANDS = {"CONCATENATION": _ALL, "PACK": _ALL, "SPLIT": slice(1, 2), "SELECT": slice(1, 3), "SELECT_V2": slice(1, 3)}
"""These operators move data that is not in their first input. The slice picks the inputs that have it."""
_COMPUTES = Role.OTHER | Role.JOINS | Role.MULTIPLIES | Role.DIVIDES | Role.NORMALIZES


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

    def readers(self, tensor: int) -> Iterator[FlowNode | None]:
        readers = self._readers.get(tensor, [])
        yield from readers[:MOST_VISITS]
        if len(readers) > MOST_VISITS:
            yield None

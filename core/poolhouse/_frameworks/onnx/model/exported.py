"""The pooling layers that PyTorch's exporters write as several nodes."""

import itertools
import math
from typing import Any

import numpy as np
from onnx import NodeProto

from ...._checkpoint import checkpoint
from ...._types import Array
from ...findings import FoundLayer, Handle, Unmodelled
from ...patterns import adaptive_windows, need
from .graph import MOST_READERS, OnnxGraph, attributes_of, is_a, operand, result_of
from .quantization import Stored, dequantized, quantized
from .session import surround

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_LONGEST_TABLE = 1 << 14
_RENUMBERED = "The nodes that number its indices within each plane, as PyTorch does, are part of it."
_ROUNDS_BETWEEN = "The file quantizes partial results of it, which no pooling operator does."
_UNREAD = "Some of its tables are external or computed, so they are taken to be PyTorch's from their shapes."


def _number(graph: OnnxGraph, name: str) -> float:
    value = graph.constant(name, "constant")
    need(value.size == 1)
    return float(value.item())


def _as_pytorch(layer: FoundLayer, **changes: Any) -> None:
    """Put a layer in PyTorch's dialect, which has the same windows once ONNX's default stride is stated."""
    if "ksize" in layer.params:
        layer.params.setdefault("strides", [1] * len(layer.params["ksize"]))
    layer.params |= {"dialect": "pytorch", **changes}


def _plane_starts(graph: OnnxGraph, node: NodeProto) -> str:
    """Return the tensor of each plane's first index, if this MaxPool does nothing but number the cells for that."""
    given = attributes_of(node)
    need(is_a(node, "MaxPool") and len(node.output) == 2 and isinstance(given.get("kernel_shape"), list))
    need(not graph.uses(node.output[0], lambda one: is_a(one, *_CONVERSIONS)))
    rank = len(given["kernel_shape"])
    need(given["kernel_shape"] == given.get("strides", [1] * rank) == [1] * rank)
    need(given.get("pads", [0] * 2 * rank) == [0] * 2 * rank and not given.get("storage_order"))
    first = need(graph.only_reader(node.output[1], "Slice"))
    bounds = [graph.constant(name, "bound").tolist() for name in first.input[1:5]]
    need(bounds == [[0] * rank, [1] * rank, list(range(2, 2 + rank))])
    return result_of(first)


def _renumbering(graph: OnnxGraph, node: NodeProto) -> NodeProto:
    """Return the Sub that takes each plane's first index, which a second MaxPool gives, from this one's indices."""
    need(is_a(node, "MaxPool") and len(node.output) == 2)
    difference = need(graph.only_reader(node.output[1], "Sub"))
    first = need(graph.given_by(operand(difference, 1), "Slice"))
    helper = need(graph.given_by(operand(first, 0), "MaxPool"))
    need(operand(helper, 0) == operand(node, 0) and _plane_starts(graph, helper) == operand(difference, 1))
    return difference


def only_numbers_cells(graph: OnnxGraph, node: NodeProto) -> bool:
    """Return whether a node is the second MaxPool of a max with indices, and so part of another layer."""
    try:
        users = graph.read_by.get(_plane_starts(graph, node), [])[:MOST_READERS]
        firsts = [need(graph.given_by(operand(user, 0), "MaxPool")) for user in users]
        return bool(users) and [_renumbering(graph, first) for first in firsts] == users
    except Unmodelled:
        return False


def _argmax(graph: OnnxGraph, layer: FoundLayer) -> NodeProto | None:
    """Return the ArgMax over the flattened planes that gives the indices of a global max, if there is one."""
    # If the layer is quantized, the Reshape may read the integers.
    for search in graph.uses(layer.handle.input, lambda one: is_a(one, "Reshape", *_CONVERSIONS)):
        if search and is_a(search, "ArgMax"):
            given, flat = attributes_of(search), graph.shape(operand(search, 0)) or []
            if len(flat) == 3 and flat[:2] == (layer.shape or [])[:2] and given.get("axis") in (2, -1):
                return None if given.get("select_last_index") else search
    return None


def take_indices(graph: OnnxGraph, node: NodeProto, layer: FoundLayer) -> None:
    """Make one layer of a max and the nodes that give its indices within each plane."""
    try:
        if is_a(node, "ReduceMax"):
            need(layer.params["data_format"].startswith("NC"))
            last = need(_argmax(graph, layer))
        else:
            last = _renumbering(graph, node)
    except Unmodelled:
        return
    scales = [[layer.params.get(f"{side}_{name}") for name in ("scale", "zero_point")] for side in ("input", "output")]
    if scales[0] != scales[1]:
        raise Unmodelled("It has PyTorch's indices and ONNX's change of scale, which no one runtime has together.")
    _as_pytorch(layer, return_indices=True)
    layer.handle.indices, layer.renumbers_indices = result_of(last), True
    layer.notes.append(_RENUMBERED)


def take_lp(graph: OnnxGraph, node: NodeProto, layer: FoundLayer) -> bool:
    """Make an Lp pool of an average of powers that is multiplied by its window's size, and then has its root taken."""
    try:
        need(is_a(node, "AveragePool") and "explicit_paddings" not in layer.params and "padding" not in layer.params)
        power, readers = need(graph.given_by(operand(node, 0), "Pow")), graph.read_by[result_of(node)]
        need(len(readers) == 2 and result_of(node) not in graph.outputs)
        size, sign = sorted(readers, key=lambda one: one.op_type)
        need(is_a(size, "Abs") and is_a(sign, "Sign"))
        clamp = need(graph.only_reader(result_of(size), "Relu"))
        product = need(graph.only_reader(result_of(clamp), "Mul"))
        need({*product.input} == {result_of(sign), result_of(clamp)})
        total = need(graph.only_reader(result_of(product), "Mul"))
        root, p = need(graph.only_reader(result_of(total), "Pow")), _number(graph, operand(power, 1))
        need(_number(graph, operand(total, 1)) == math.prod(layer.params["ksize"]))
        need(math.isclose(p * _number(graph, operand(root, 1)), 1, rel_tol=1e-6))
    except Unmodelled:
        return False
    del layer.params["count_include_pad"]
    _as_pytorch(layer, op="lp", p=p)
    layer.handle.input, layer.handle.output = operand(power, 0), result_of(root)
    layer.operator = f"LPPool{len(layer.params['ksize'])}d"
    layer.notes.append("The file has it as a Pow, an AveragePool and the nodes that take the root of the sum.")
    return True


class _AdaptiveAxis:
    """The adaptive windows of one axis. PyTorch gathers `taps` cells for each, and masks those past its end."""

    def __init__(self, size: int, outputs: int, taps: int) -> None:
        need(min(size, outputs, taps) > 0 and outputs * taps <= _LONGEST_TABLE)
        self.outputs, self.taps = outputs, taps
        starts, self.lengths = adaptive_windows(size, outputs)
        need(self.lengths.max() <= taps <= size // outputs + 2)
        self.cells = np.minimum(starts[:, None] + np.arange(taps), size - 1)
        self.masked = np.arange(taps) >= self.lengths[:, None]


class _Adaptive:
    """A Transpose, a GatherND and a Transpose lay the windows out on axes of their own, and the rest averages them."""

    def __init__(self, graph: OnnxGraph, gather: NodeProto) -> None:
        self._graph, self._is_read = graph, True
        self._quantizations: set[Stored] = set()
        first = need(graph.given_by(self._operand(gather, 0), "Transpose"))
        last = need(self._reader(result_of(gather), "Transpose"))
        need(self._operand(last, 0) == result_of(gather))
        self._source, self._windows = graph.tensor(operand(first, 0)), result_of(last)
        shape, table = self._source.shape or [], graph.shape(operand(gather, 1)) or []
        self._lead = lead = len(shape) - 2
        need(lead in (1, 2) and len(table) == 5 and table[4] == 2 and not attributes_of(gather).get("batch_dims"))
        need(attributes_of(first).get("perm") == [lead, lead + 1, *range(lead)])
        need(attributes_of(last).get("perm") == [*range(4, 4 + lead), 0, 1, 2, 3])
        sizes = [size or 0 for size in (shape[-2], *table[:2], shape[-1], *table[2:4])]
        self._rows, self._columns = _AdaptiveAxis(*sizes[:3]), _AdaptiveAxis(*sizes[3:])
        if (cells := self._table(operand(gather, 1))) is not None:
            need(list(cells.shape) == table)
            columns = self._columns.cells
            for (window, tap), row in np.ndenumerate(self._rows.cells):
                checkpoint()
                need((cells[window, tap, ..., 0] == row).all() and (cells[window, tap, ..., 1] == columns).all())

    def _operand(self, node: NodeProto, at: int) -> str:
        """Return a node's operand as it was before any quantize node and the dequantize node that undoes it."""
        graph, name = self._graph, operand(node, at)
        if not (second := graph.given_by(name, "DequantizeLinear")):
            return name
        first = need(graph.given_by(operand(second, 0), "QuantizeLinear"))
        need(quantized(graph, first) == dequantized(graph, second))
        self._quantizations.add(quantized(graph, first))
        return operand(first, 0)

    def _reader(self, name: str, operator: str) -> NodeProto | None:
        """Return a tensor's only use, beyond any such pair of nodes, if it is of this operator."""
        if first := self._graph.only_reader(name, "QuantizeLinear"):
            name = result_of(self._graph.only_reader(result_of(first), "DequantizeLinear") or first)
        return self._graph.only_reader(name, operator)

    def _table(self, name: str) -> Array | None:
        table = self._graph.table(name)
        self._is_read &= table is not None
        return table

    def _masked(self) -> str:
        """Return the windows once every tap past a window's end is 0."""
        name = self._windows
        for axis, inner in ((self._rows, [1, 1]), (self._columns, [])):
            node = self._reader(name, "Where")
            if node and self._graph.shape(operand(node, 0)) == [axis.outputs, axis.taps, *inner]:
                mask = self._table(operand(node, 0))
                need(self._operand(node, 2) == name and _number(self._graph, operand(node, 1)) == 0)
                need(mask is None or np.array_equal(mask.ravel(), axis.masked.ravel()))
                name = result_of(node)
            else:
                need(not axis.masked.any())
        return name

    def _split_from(self, squeeze: NodeProto, axis: int, at: int) -> str:
        """Return the tensor of which a Squeeze gives index `at` on an axis.

        onnxruntime's optimizer writes the Gathers of every index as one Split, and a Squeeze of each part.
        """
        graph, part = self._graph, operand(squeeze, 0)
        split = need(graph.given_by(part, "Split"))
        given, shape = attributes_of(split), graph.shape(operand(split, 0)) or []
        need(graph.axes(squeeze) == [given.get("axis")] == [axis] and shape[axis : axis + 1] == [len(split.output)])
        sizes = graph.constant(operand(split, 1), "sizes").tolist() if operand(split, 1) else given.get("split")
        need(split.output[at : at + 1] == [part] and (sizes is None or sizes == [1] * len(split.output)))
        return operand(split, 0)

    def _picked_from(self, name: str, axis: int, at: int) -> str:
        """Return the tensor of which this is index `at` on an axis."""
        if squeeze := self._graph.given_by(name, "Squeeze"):
            return self._split_from(squeeze, axis, at)
        node = need(self._graph.given_by(name, "Gather"))
        need(attributes_of(node).get("axis") == axis and self._graph.constant(operand(node, 1), "index").ndim == 0)
        need(_number(self._graph, operand(node, 1)) == at)
        return self._operand(node, 0)

    def _check_sum(self, name: str, windows: str) -> None:
        """Check that the tensor `name` adds every tap of the windows once, row by row."""
        for row, column in itertools.product(*(range(axis.taps)[::-1] for axis in (self._rows, self._columns))):
            checkpoint()
            tap = name
            if row or column:
                node = need(self._graph.given_by(name, "Add"))
                name, tap = self._operand(node, 0), self._operand(node, 1)
            line = self._picked_from(tap, self._lead + 2, column)
            need(self._picked_from(line, self._lead + 1, row) == windows)

    def _check_divisors(self, name: str) -> None:
        if (divisors := self._table(name)) is None:
            return
        need(divisors.ndim <= 2)
        divisors = np.atleast_2d(divisors)
        need(divisors.shape[0] in (1, self._rows.outputs) and divisors.shape[1] in (1, self._columns.outputs))
        columns = self._columns.lengths
        for row, length in zip(itertools.cycle(divisors), self._rows.lengths, strict=False):
            checkpoint()
            need((row == length * columns).all())

    def layer(self, last: NodeProto) -> FoundLayer:
        """Return the layer that ends with `last`: the last Add of the sum, or a ReduceMean."""
        windows = self._masked()
        if is_a(last, "ReduceMean"):
            axes = [axis % (self._lead + 4) for axis in self._graph.axes(last)]
            need(
                self._operand(last, 0) == windows == self._windows and sorted(axes) == [self._lead + 1, self._lead + 3]
            )
            need(not attributes_of(last).get("keepdims", 1))
        else:
            self._check_sum(total := result_of(last), windows)
            last = need(self._reader(total, "Div"))
            need(self._operand(last, 0) == total)
            self._check_divisors(operand(last, 1))
        need("float" in str(self._source.dtype))
        layout, sizes = "NCHW"[2 - self._lead :], [self._rows.outputs, self._columns.outputs]
        params = {"op": "avg", "dialect": "onnx", "data_format": layout, "output_size": sizes}
        notes = ["The file has it as a GatherND and the nodes that average what it gathers."]
        notes += [] if self._is_read else [_UNREAD]
        handle = Handle(self._graph, self._source.name, result_of(last))
        layer = FoundLayer(handle, params, notes, "AdaptiveAvgPool2d")
        given = self._graph.given_by(self._source.name, "DequantizeLinear")
        keeps_cells = given and is_a(last, "ReduceMean") and self._quantizations == {dequantized(self._graph, given)}
        layer.rounds_between = _ROUNDS_BETWEEN if self._quantizations and not keeps_cells else ""
        return layer


def adaptive(graph: OnnxGraph, gathered: str, last: NodeProto) -> FoundLayer | None:
    """Return the adaptive average whose GatherND gives `gathered` and whose sum or mean is `last`, if there is one."""
    try:
        layer = _Adaptive(graph, need(graph.given_by(gathered, "GatherND"))).layer(last)
    except Unmodelled:
        return None
    surround(graph, None, layer)
    return layer

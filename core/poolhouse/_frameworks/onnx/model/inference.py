"""The types and shapes of a model's tensors. Run as a program, it infers them: a model in, and JSON lines out.

onnx's inference is native code that trusts its graph, so it gets a process of its own. That starts sooner if this
file imports nothing of ours.
"""

import ast
import contextlib
import functools
import hashlib
import itertools
import json
import math
import operator
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

SECONDS = 20
_MOST_AXES = 16
_MOST_FOLDED = 2 * _MOST_AXES
MOST_VALUES = 64
"""A constant or an attribute is short if it has at most this many values."""
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""NumPy and onnx raise these for a node whose inputs or attributes do not suit it."""
_CELL_BY_CELL: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Max": np.maximum,
    "Min": np.minimum,
    "Equal": np.equal,
}
_LIKE_INPUT = (
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
    *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "SkipLayerNormalization"),
)
_STAND_INS: dict[str, tuple[str, slice]] = {
    **dict.fromkeys(_LIKE_INPUT, ("Identity", slice(1))),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearConv": ("Conv", slice(0, 4, 3)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "NhwcMaxPool": ("MaxPool", slice(1)),
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(2)),
}
"""Each operator of com.microsoft has a standard one that gives the same shape from some of its inputs."""

Types = dict[str, tuple[int, list[int | None] | None]]
"""A graph's tensors, by name: the number of the element type, and the shape.

An open size that has a name is a huge negative number, which is the same for equal sizes. Any other is None.
"""
_NO_NAMES = ("", "?", "*", "-1", "None")
_LONGEST_FORMULA = 200
_OPEN_SIZES = range(1 << 99, 1 << 320)
_FORMULA: dict[type, Callable[[int, int], int]] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def _carry_on() -> None:
    """Do nothing: the child needs no checkpoints, since its parent can end it."""


def graphs_of(attribute: onnx.AttributeProto) -> Sequence[onnx.GraphProto]:
    return [attribute.g] if attribute.HasField("g") else attribute.graphs


def subgraphs(
    node: onnx.NodeProto, checkpoint: Callable[[], None] = _carry_on
) -> Iterator[tuple[str, onnx.GraphProto]]:
    checkpoint()
    for attribute in node.attribute:
        checkpoint()
        for graph in graphs_of(attribute):
            checkpoint()
            yield attribute.name, graph


def graphs_in(graph: onnx.GraphProto, checkpoint: Callable[[], None] = _carry_on) -> Iterator[onnx.GraphProto]:
    """Yield a graph and then all the graphs within it, in the file's order."""
    yield graph
    for node in graph.node:
        for _, inner in subgraphs(node, checkpoint):
            yield from graphs_in(inner, checkpoint)


def plain_shape(types: Types, name: str) -> list[int | None] | None:
    """Return a tensor's shape, with None for each open size."""
    shape = types.get(name, (0, None))[1]
    return None if shape is None else [size if size is not None and size >= 0 else None for size in shape]


def _named(name: str) -> int:
    return (1 << 100) + int.from_bytes(hashlib.shake_128(name.encode()).digest(12))


def quotient(size: int, divisor: int) -> int:
    """Return the number for `size // divisor`. If either is open, nothing is assumed of the remainder."""
    return _named(f"{size} // {divisor}") if max(size, divisor) >= _OPEN_SIZES.start else size // divisor


def _worked_out(formula: ast.expr) -> int:
    match formula:
        case ast.Name(name):
            return _named(name)
        case ast.Constant(int(number)):
            return number
        case ast.BinOp(left, ast.FloorDiv(), right):
            return quotient(_worked_out(left), _worked_out(right))
        case ast.BinOp(left, kind, right):
            return _FORMULA[type(kind)](_worked_out(left), _worked_out(right))
    raise ValueError


@functools.lru_cache(256)
def _open_size(name: str) -> int:
    """PyTorch's exporter names a size by its formula, as in `(s0//2) + 1`, and has nodes that compute the same."""
    with contextlib.suppress(SyntaxError, MemoryError, RecursionError, *MISFITS):
        # Python's parser warns of a backslash, and of a word that starts with a digit.
        is_formula = re.fullmatch(r"[\w ()+*/-]+", name, re.ASCII) and not re.search(r"\b\d+[^\d\W]", name)
        if is_formula and (size := _worked_out(ast.parse(name, mode="eval").body)) in _OPEN_SIZES:
            return size
    return _named(name)


def _size(dim: onnx.TensorShapeProto.Dimension, run: int) -> int | None:
    if dim.dim_value > 0 or dim.dim_param in _NO_NAMES:
        return dim.dim_value if dim.dim_value > 0 else None
    name = str(dim.dim_param)
    if name.startswith("unk__") or len(name) > _LONGEST_FORMULA:
        return -_named(f"{run} {name}")
    return -_open_size(name)


def declared(graph: onnx.GraphProto, counted: Callable[[str], str] = str, run: int = 0) -> Types:
    """Return the types that a graph states. Each name passes through `counted` before it is stored.

    Each `run` of inference makes up its own names for sizes, so those of two runs get different numbers.
    """
    types: Types = {}
    for tensor in graph.initializer:
        is_sound = len(tensor.dims) <= _MOST_AXES and min(tensor.dims, default=0) >= 0
        types[counted(tensor.name)] = tensor.data_type, list(tensor.dims) if is_sound else None
    for value in itertools.chain(graph.output, graph.value_info, graph.input):
        name, kind = counted(value.name), value.type.tensor_type
        if kind.HasField("shape") and len(kind.shape.dim) <= _MOST_AXES:
            sizes = [_size(dim, run) for dim in kind.shape.dim]
            types[name] = kind.elem_type, sizes
        elif kind.elem_type:
            types.setdefault(name, (kind.elem_type, None))
    return types


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in node.attribute}


def _standard(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Return nodes that onnx knows, whose output has the type and the shape of this one's."""
    if node.domain == "ai.onnx" or node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        node.domain = ""
    if node.op_type == "MaxUnpool" and not node.domain and any(node.input[2:3]):  # onnx ignores its output_shape
        return [make_node("Reshape", node.input[0:3:2], node.output)]
    if node.domain != "com.microsoft" or node.op_type not in _STAND_INS or not node.input or not node.output:
        return [node]
    given, source, result = _attributes(node), node.input[0], node.output[0]
    if node.op_type == "QGemm" and len(node.input) < 9:  # its result is of floats
        return [node]
    is_last = node.op_type == "NhwcMaxPool" or ("channels_last" in given and given["channels_last"].i)
    standard, inputs = _STAND_INS[node.op_type]
    inner = make_node(standard, node.input[inputs], [result])
    inner.attribute.extend(node.attribute)
    if not is_last:
        return [inner]
    rank = len(given["kernel_shape"].ints) + 2 if "kernel_shape" in given else 4
    inner.input[0], inner.output[0] = f"{result}/first", f"{result}/pooled"
    return [
        make_node("Transpose", [source], inner.input[:1], perm=[0, rank - 1, *range(1, rank - 1)]),
        inner,
        make_node("Transpose", inner.output, [result], perm=[0, *range(2, rank), 1]),
    ]


def padded_ends(kernel: list[int], strides: list[int], dilations: list[int], ends: list[int]) -> list[int]:
    """Return the pads after each axis that give, without ceil_mode, the windows that `ends` give with it."""
    axes = zip(kernel, strides, dilations, ends, strict=False)
    return [min(end + stride - 1, (size - 1) * dilation) for size, stride, dilation, end in axes]


def _round_down(node: onnx.NodeProto) -> bool:
    """Replace a node's ceil_mode with padding, and return whether it had one.

    Before opset 22, onnx counts a last window that onnxruntime drops.
    """
    given = _attributes(node)
    if "ceil_mode" not in given or not given["ceil_mode"].i or "kernel_shape" not in given:
        return False
    given["ceil_mode"].i = 0
    if "auto_pad" in given and given["auto_pad"].s.startswith(b"SAME"):
        return True
    kernel = list(given["kernel_shape"].ints)
    strides, dilations, pads = (
        list(given[name].ints) if name in given else [default] * count * len(kernel)
        for name, default, count in (("strides", 1, 1), ("dilations", 1, 1), ("pads", 0, 2))
    )
    ends = padded_ends(kernel, strides, dilations, pads[len(kernel) :])
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads[: len(kernel)] + ends}
    del node.attribute[:]
    node.attribute.extend(onnx.helper.make_attribute(name, value) for name, value in window.items())
    return True


def _sliced(data: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = at if axes is None else axes[at], 1 if steps is None else steps[at]
        data = data.take(range(data.shape[axis])[start:end:step], axis)
    return data


def _reshaped(data: Any, shape: Any, allows_zero: bool) -> Any:
    return data.reshape([size if size or allows_zero else data.shape[at] for at, size in enumerate(shape.tolist())])


def is_short(shape: Sequence[int]) -> bool:
    """Return whether a shape has few cells. An empty axis counts as 1, as slicing still takes time for the others."""
    return len(shape) <= 8 and math.prod(max(abs(size), 1) for size in shape) <= MOST_VALUES


def computed(node: onnx.NodeProto, parts: list[Any], given: dict[str, Any]) -> Any:
    """Return the value of a node with these inputs and attributes, or None. It may raise one of MISFITS."""
    axes = given.get("axes") or (parts[1].ravel().tolist() if parts[1:] else None)
    match node.op_type:
        case "Identity":
            return parts[0]
        case "ConstantOfShape" if is_short(parts[0].tolist()):
            value = onnx.numpy_helper.to_array(given["value"]) if "value" in given else np.zeros(1, "float32")
            return np.full(parts[0].tolist(), value.item(), value.dtype)
        case "Expand" if is_short(parts[1].tolist()):
            return parts[0] * np.ones(parts[1].tolist(), parts[0].dtype)
        case "Range":
            return np.array(range(*(one.item() for one in parts))[: MOST_VALUES + 1], parts[0].dtype)
        case "Concat":
            return np.concatenate(parts, given["axis"])
        case "Reshape":
            return _reshaped(parts[0], parts[1], bool(given.get("allowzero")))
        case "Unsqueeze" if axes:
            return np.expand_dims(parts[0], tuple(axes))
        case "Squeeze":
            return parts[0].squeeze(tuple(axes) if axes else None)
        case "Slice" if parts[1:]:
            return _sliced(*parts)
        case "Gather":
            return parts[0].take(parts[1], given.get("axis", 0))
        case "Transpose":
            return parts[0].transpose(given.get("perm"))
        case "Cast":
            return parts[0].astype(onnx.helper.tensor_dtype_to_np_dtype(given["to"]))
        case "Div":  # integers are truncated
            return (parts[0] / parts[1]).astype(parts[0].dtype)
        case "Where" if len(parts) == 3:
            return np.where(*map(np.asarray, parts))
        case name if name in _CELL_BY_CELL and len(parts) == _CELL_BY_CELL[name].nin:
            return _CELL_BY_CELL[name](*parts)
    return None


def folded(node: onnx.NodeProto, parts: list[Any]) -> np.ndarray[Any, Any] | None:
    """Return the value of a node whose inputs are these short constants, or None if it is long or not known."""
    if node.domain not in ("", "ai.onnx") or len(node.output) != 1 or len(node.attribute) > 4:
        return None
    if any(one.t.data_location == onnx.TensorProto.EXTERNAL for one in node.attribute):
        return None
    with contextlib.suppress(*MISFITS), np.errstate(all="ignore"):
        value = computed(node, parts, {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute})
        if value is not None and value.dtype.kind in "biuf" and is_short(value.shape):
            return np.asarray(value)
    return None


def _is_short_list(tensor: onnx.TensorProto) -> bool:
    is_at_hand = tensor.data_location != onnx.TensorProto.EXTERNAL
    return is_at_hand and tensor.data_type == onnx.TensorProto.INT64 and math.prod(tensor.dims) <= _MOST_FOLDED


def _fold(graph: onnx.GraphProto) -> None:
    """Replace the nodes that only reorder constants with their values.

    PyTorch exports the sizes of a Pad as such nodes, which inference does not follow.
    """
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        with contextlib.suppress(*MISFITS):  # it is then left as it is
            if node.op_type == "Constant":
                tensors[node.output[0]] = _attributes(node)["value"].t
            elif node.input and all(_is_short_list(tensors[name]) for name in node.input):
                value = folded(node, [onnx.numpy_helper.to_array(tensors[name]) for name in node.input])
                if value is not None and value.dtype == np.int64 and value.size <= _MOST_FOLDED:
                    tensors[node.output[0]] = onnx.numpy_helper.from_array(value)
                    node.CopyFrom(make_node("Constant", [], node.output, value=tensors[node.output[0]]))


def _inferred(model: onnx.ModelProto, run: int = 0) -> list[Types]:
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return [declared(graph, run=run) for graph in graphs_in(model.graph)]


def _with_names(shape: list[int | None], declared: list[int | None]) -> list[int | None]:
    """Return a shape whose open sizes have the names that were declared for them."""
    if len(shape) != len(declared):
        return shape
    return [old if (old or 0) < 0 and (new or 0) <= 0 else new for new, old in zip(shape, declared, strict=True)]


def _infer(model: onnx.ModelProto) -> list[Types]:
    rounded = 0
    for graph in reversed(list(graphs_in(model.graph))):
        copy = onnx.GraphProto(node=[new for node in graph.node for new in _standard(node)])
        rounded += sum(map(_round_down, copy.node))
        del graph.node[:]
        graph.node.extend(copy.node)
        _fold(graph)
    found = _inferred(model)
    if rounded:  # the shapes that the file declares may have that extra window, and they would prevail
        for graph in graphs_in(model.graph):
            for value in (*graph.value_info, *graph.output):
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")
        for types, fresh in zip(found, _inferred(model, 1), strict=True):
            for name, (number, shape) in fresh.items():
                if shape is not None:
                    types[name] = number, _with_names(shape, types.get(name, (0, None))[1] or [])
    return found


def _data_at_start() -> int:
    """Return what the limit on data counts already. Libraries reserve far more than they use, and not all alike."""
    with contextlib.suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:
        return int(status.read().partition(b"VmData:")[2].split()[0]) << 10
    return 128 << 20


def _main(more_bytes: int) -> None:
    data_bytes = _data_at_start() + more_bytes
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: SECONDS, resource.RLIMIT_DATA: data_bytes}
    for limit, most in limits.items():
        with contextlib.suppress(ValueError, OSError):  # it is lower already
            resource.setrlimit(limit, (most, most))
    for types in _infer(onnx.ModelProto.FromString(sys.stdin.buffer.read())):
        print([])
        sys.stdout.writelines(f"{json.dumps([name, *kind])}\n" for name, kind in types.items())
    sys.stdout.flush()
    os._exit(0)  # the parent is waiting, and freeing everything would take long


if __name__ == "__main__":
    _main(int(sys.argv[1]))

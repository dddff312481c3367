"""Run a resolved layer, or one block of it, on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import refusal
from .._kernels import Binding, bind
from .._layer.layer import Block, Layer
from .._machine import MEMORY_BYTES
from .._types import DTYPES, Array, Tensors, native, spelled
from .gathered import execute_gathered


def _usable(array: Array) -> bool:
    return array.dtype.isnative and min(array.strides) >= 0


def check_out(out: Any, shape: tuple[int, ...], dtype: str) -> None:
    if not isinstance(out, np.ndarray):
        raise refusal("out", "a NumPy array", type(out).__name__)
    if out.shape != shape or spelled(out.dtype) != dtype:
        wanted = f"{dtype} of shape {list(shape)}"
        raise refusal("out", wanted, f"{out.dtype.name} of shape {list(out.shape)}")
    if not out.flags.writeable:
        raise refusal("out", "writable", "a read-only array")


def execute(
    layer: Layer,
    x: Array,
    out: Array | None = None,
    threads: int | None = None,
    remember: Callable[[Binding], None] | None = None,
) -> Tensors:
    """Only arrays with negative strides or foreign byte order, and an `out` that overlaps `x`, are copied.

    New tensors start cleared. The kernels write every cell; but in the service, the memory was another caller's.
    """
    if out is not None:
        check_out(out, layer.output_shape, layer.arithmetic.out_type)
    if (out is None or layer.index_steps) and layer.output_bytes > MEMORY_BYTES:
        raise layer.too_large("bytes of output", layer.output_bytes, MEMORY_BYTES)
    tensors = {"output": out} if out is not None and _usable(out) and not np.may_share_memory(x, out) else {}
    for name, kind in layer.tensor_types.items():
        if name not in tensors:
            tensors[name] = np.zeros(layer.output_shape, DTYPES[kind])
    output = tensors["output"]
    if x.size and layer.arithmetic.gathers:
        execute_gathered(layer, native(x), output, threads)
    elif x.size:
        x = x if _usable(x) else np.array(x, DTYPES[layer.arithmetic.in_type], order="C")
        if layer.arithmetic.in_type == "bool":  # whose bytes are checked at every call
            x, remember = native(x), None
        binding = bind(layer, x.shape, x.strides, output.strides)
        binding.fill(x, output, tensors.get("indices"), threads)
        if remember:
            remember(binding)
    if out is not None and out is not output:
        out[...] = output
        tensors["output"] = out
    return tensors


def execute_block(block: Block, cells: Array, out: Array | None = None, threads: int | None = None) -> Tensors:
    """`cells` is the block's part of the input, and `out` its part of the output."""
    tensors = execute(block.layer, cells, out, threads)
    if "indices" in tensors:
        tensors["indices"] += block.first_index
    return tensors


def as_result(tensors: dict[str, Any]) -> Any:
    """What the public functions return: the output, or a pair if there are indices."""
    return tuple(tensors.values()) if len(tensors) > 1 else tensors["output"]

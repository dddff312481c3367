"""`LPPool` has no operator. It is `(sign(a) * relu(abs(a)) * cells) ** (1 / p)`, for the average a of `x ** p`."""

import math

from ...findings import FoundLayer
from ...flow import FlowNode, Role
from .calls import Tensor, integers, number


def _readers(tensor: Tensor) -> list[FlowNode | None]:
    return [node for node in tensor.readers[:8] if not node or node.role is not Role.MEASURES]


def _after(tensor: Tensor | None, operator: str, readers: int = 1) -> Tensor | None:
    """Return the result of an operator that reads a tensor, if the tensor has just this many readers."""
    nodes = _readers(tensor) if tensor else []
    found = (node.results[0] for node in nodes if node and node.operator == operator and node.results)
    return next(found, None) if len(nodes) == readers else None


def _argument(result: Tensor | None, name: str) -> object:
    return result.maker.raw.arguments.get(name) if result and result.maker else None


def _before(tensor: Tensor | None, operator: str) -> Tensor | None:
    """Return the first argument of the node that makes a tensor, if it has this operator."""
    source = _argument(tensor, "self") if tensor and tensor.maker and tensor.maker.operator == operator else None
    return source if isinstance(source, Tensor) else None


def take_lp(layer: FoundLayer) -> None:
    """Make an average the `LPPool` that it is a part of, if it is one."""
    handle, params = layer.handle, layer.params
    ksize = integers(params.get("ksize"))
    if params["op"] != "avg" or not ksize or "explicit_paddings" in params or "divisor_override" in params:
        return
    powers, average = handle.input, handle.output
    line, squeezed = _before(powers, "aten.unsqueeze"), _after(average, "aten.squeeze")
    is_line = len(ksize) == 2 and ksize[0] == 1 and line is not None and squeezed is not None
    if is_line := is_line and all(integers(_argument(one, "dim")) == [-2] for one in (powers, squeezed)):
        powers, average = line, squeezed  # a decomposed layer in 1-D pools an image of one row
    sign, size = _after(average, "aten.sign", 2), _after(_after(average, "aten.abs", 2), "aten.relu")
    signed = _after(sign, "aten.mul")
    total = _after(signed, "aten.mul") if signed is _after(size, "aten.mul") else None
    source, result = _before(powers, "aten.pow"), _after(total, "aten.pow")
    p, root = (number(_argument(one, "exponent")) for one in (powers, result))
    if not (source and result and p and root == 1 / p and number(_argument(total, "other")) == math.prod(ksize)):
        return
    if source.described.dtype != layer.dtype:
        return
    if is_line:
        params |= {name: params[name][1:] for name in ("ksize", "strides") if isinstance(params.get(name), list)}
        params["data_format"] = params["data_format"].replace("H", "")
    params.pop("count_include_pad", None)
    params |= {"op": "lp", "p": p}
    handle.input, handle.output, layer.shape = source, result, source.described.shape
    layer.operator = f"LPPool{len(params['ksize'])}d"

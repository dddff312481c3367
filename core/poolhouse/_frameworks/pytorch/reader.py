"""How PyTorch names a layer's attributes."""

from typing import Any

from ..._errors import PoolError, missing_from, refusal
from ..._types import plain
from ..reading import Attributes, Mlir, PoolingOperator, Reader, data_format, unpooled_shape

_WINDOW = ("kernel_size", "stride", "padding")
_AVERAGE = ("ceil_mode", "count_include_pad", "divisor_override")
_SETTINGS = (*_WINDOW, *_AVERAGE, "dilation", "return_indices", "norm_type", "output_size")
_SPELLING = (
    r"(torch\.(nn\.(modules\.pooling\.)?|(ao\.)?nn\.quantized\.)|nnq?\.)?(Adaptive)?(MaxP|AvgP|LPP|MaxUnp)ool[123]d"
    r"|(torch\.[\w.]*|F\.|(nn\.)?functional\.|(aten|quantized)(\.|::))\w+pool[123]d[\w.]*"
)


def _is_native(operator: PoolingOperator) -> bool:
    """Return whether it is an operator of ATen, whose unpooling has other arguments than that of `F`."""
    return bool({"aten", "_nn"} & set(operator.path))


def _signature(operator: PoolingOperator) -> tuple[str, ...]:
    is_module = operator.name[0].isupper()
    names: tuple[str, ...]
    if operator.unpools and _is_native(operator):
        names = ("indices", "output_size", "stride", "padding")
    elif operator.unpools:
        names = _WINDOW if is_module else ("indices", *_WINDOW, "output_size")
    elif operator.scope:
        names = ("output_size", "return_indices")
    elif operator.op == "lp":
        names = ("norm_type", "kernel_size", "stride", "ceil_mode")
    elif operator.op == "avg":
        names = (*_WINDOW, *_AVERAGE)
    elif is_module:
        names = (*_WINDOW, "dilation", "return_indices", "ceil_mode")
    else:
        names = (*_WINDOW, "dilation", "ceil_mode", "return_indices")
    return names if is_module else ("input", *names)


def _looks_printed(attributes: Attributes, operator: PoolingOperator) -> bool:
    is_bare_call = not operator.path and operator.use.arguments == []
    return is_bare_call and attributes.names == set(_WINDOW)


def _layout(operator: PoolingOperator) -> str | None:
    is_unbatched = operator.shape is not None and len(operator.shape) - 1 == operator.rank
    layout = data_format(operator.rank, True)
    return layout[1:] if layout and is_unbatched else layout


def _window(attributes: Attributes) -> dict[str, Any]:
    padding = attributes.take("padding", default=0)
    if isinstance(padding, list):
        padding = padding[0] if len(padding) == 1 else [[pad, pad] for pad in padding]
    stride = attributes.take("stride")
    return {
        "ksize": attributes.take("kernel_size"),
        "strides": None if isinstance(stride, list) and not stride else stride,
        "explicit_paddings": None if isinstance(padding, int | list) and not padding else padding,
    }


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if operator.op == "avg" and _looks_printed(attributes, operator):
        operator.warnings.append(
            "PyTorch does not print ceil_mode, count_include_pad or divisor_override, so their defaults are assumed."
            " Pass the module itself to be sure."
        )
    found = _window(attributes) | attributes.same_names(*_AVERAGE, "return_indices", "output_size")
    is_aten_call = "aten" in operator.path and operator.use.arguments is not None
    if is_aten_call and (operator.scope, operator.op) == ("adaptive", "max"):
        found["return_indices"] = True
    return found | {
        "dilations": attributes.take("dilation"),
        "p": attributes.take("norm_type"),
        "data_format": _layout(operator),
    }


def _without_window(attributes: Attributes, operator: PoolingOperator, rank: int) -> dict[str, Any]:
    """ATen's unpooling knows only the size of its result. An adaptive max to the input's size stands in for its max."""
    attributes.drop("stride", "padding")  # The 3-D operator checks them, and then ignores them.
    sizes = operator.shape[-rank:] if operator.shape else [None]
    advice = "add the ksize, strides and explicit_paddings of the max to params"
    if None not in sizes:
        advice = "params describe an adaptive max. That serves unpool; for translate, give the real max instead"
    operator.warnings.append(f"{operator.name} of ATen does not state the windows of its max, so {advice}.")
    return {} if None in sizes else {"output_size": sizes}


def _read_unpooling(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if not operator.rank:
        raise refusal("operator", "named with its rank, as MaxUnpool2d is", operator.use.name)
    if isinstance(indices := attributes.left.get("indices"), int):
        raise missing_from("text", f"the name of the indices as the second argument of {operator.use.name}", indices)
    attributes.drop("indices")
    if "kernel_size" in attributes.left:
        found = _window(attributes)
    elif "output_size" in attributes.left and (_is_native(operator) or operator.use.arguments is None):
        found = _without_window(attributes, operator, operator.rank)
    else:
        raise PoolError("attributes", "attributes must include kernel_size.")
    if operator.name[0].isupper() and "output_size" not in attributes.left:
        operator.warnings.append("If the module is called with an output_size, add that to params as output_shape.")
    shape = unpooled_shape(attributes, operator, "output_size")
    if isinstance(shape, list) and len(shape) > operator.rank:
        shape = shape[-operator.rank :] if len(shape) <= operator.rank + 2 else shape  # PyTorch ignores N and C.
    return found | {"data_format": _layout(operator), "output_shape": shape}


def _to_text(given: Any) -> str | None:
    """Return a module's call with every setting, unlike `repr`. A subclass may compute anything, so it gets None."""
    if type(given).__module__ != "torch.nn.modules.pooling":
        return None
    settings = ", ".join(f"{name}={plain(value)!r}" for name, value in vars(given).items() if name in _SETTINGS)
    return f"torch.nn.{type(given).__name__}({settings})"


READER = Reader(
    _read,
    Mlir("torch.aten", requantizes=False),
    _SPELLING,
    operator_prefixes=("quantized", "mkldnn"),
    signature=_signature,
    to_text=_to_text,
    read_unpooling=_read_unpooling,
)

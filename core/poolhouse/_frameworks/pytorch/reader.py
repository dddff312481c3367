"""How PyTorch names a layer's attributes."""

from typing import Any

from ..._types import plain
from ..reading import Attributes, Mlir, PoolingOperator, Reader, data_format

_WINDOW = ("kernel_size", "stride", "padding")
_AVERAGE = ("ceil_mode", "count_include_pad", "divisor_override")
_SETTINGS = (*_WINDOW, *_AVERAGE, "dilation", "return_indices", "norm_type", "output_size")
_SPELLING = (
    r"(torch\.(nn\.(modules\.pooling\.)?|(ao\.)?nn\.quantized\.)|nnq?\.)?(Adaptive)?(Max|Avg|LP)Pool[123]d"
    r"|(torch\.[\w.]*|F\.|(nn\.)?functional\.|(aten|quantized)(\.|::))\w+pool[123]d[\w.]*"
)


def _signature(operator: PoolingOperator) -> tuple[str, ...]:
    is_module = operator.name[0].isupper()
    names: tuple[str, ...]
    if operator.scope:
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


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    if operator.op == "avg" and _looks_printed(attributes, operator):
        operator.warnings.append(
            "PyTorch does not print ceil_mode, count_include_pad or divisor_override, so their defaults are assumed."
            " Pass the module itself to be sure."
        )
    padding = attributes.take("padding", default=0)
    if isinstance(padding, list):
        padding = padding[0] if len(padding) == 1 else [[pad, pad] for pad in padding]
    stride = attributes.take("stride")
    found = attributes.same_names(*_AVERAGE, "return_indices", "output_size")
    is_aten_call = "aten" in operator.path and operator.use.arguments is not None
    if is_aten_call and (operator.scope, operator.op) == ("adaptive", "max"):
        found["return_indices"] = True
    is_unbatched = operator.shape is not None and len(operator.shape) - 1 == operator.rank
    layout = data_format(operator.rank, True)
    return found | {
        "ksize": attributes.take("kernel_size"),
        "strides": None if isinstance(stride, list) and not stride else stride,
        "dilations": attributes.take("dilation"),
        "explicit_paddings": None if isinstance(padding, int | list) and not padding else padding,
        "p": attributes.take("norm_type"),
        "data_format": layout[1:] if layout and is_unbatched else layout,
    }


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
)

"""A framework's layer as the text that the service parses. No framework is imported."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import PoolError

_KERAS = ("keras", "tf_keras", "tensorflow")
_MODULE_SETTINGS = {"kernel_size", "stride", "padding", "dilation", "ceil_mode", "count_include_pad"}
_MODULE_SETTINGS |= {"divisor_override", "return_indices", "norm_type", "output_size"}


def plain(value: Any, depth: int = 8) -> Any:
    """Return bytes as text, and NumPy's and protobuf's containers as lists."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping) and depth:
        return {plain(name, 0): plain(item, depth - 1) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str) and depth:
        return [plain(item, depth - 1) for item in value]
    return value


def as_text(layer: Any) -> Any:
    """Return a layer as text. A subclass of a framework's layer may compute anything, so it is refused."""
    module, name = type(layer).__module__, type(layer).__name__
    if isinstance(layer, str | bytes | None):
        return plain(layer)
    if module == "torch.nn.modules.pooling":  # whose repr leaves settings out
        settings = (f"{key}={plain(value)!r}" for key, value in vars(layer).items() if key in _MODULE_SETTINGS)
        return f"torch.nn.{name}({', '.join(settings)})"
    if name == "NodeProto":
        return str(layer)
    if module.partition(".")[0] in _KERAS and "Pooling" in name and hasattr(layer, "get_config"):
        layer = {"class_name": name, "config": layer.get_config()}
    if not isinstance(layer, Mapping):
        allowed = "text, or a pooling layer or node of a framework's own class"
        raise PoolError("text", f"text must be {allowed}; got '{module}.{name}'.")
    try:
        return json.dumps(plain(layer))
    except (TypeError, ValueError, RecursionError):
        raise PoolError("text", "text must hold only what JSON can, if it is a mapping.") from None

"""The element types."""

from typing import Any, Literal, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._errors import refusal

Array = NDArray[Any]
Tensors = dict[str, Array]
"""An operation's inputs or outputs by name, such as `output` and `indices`."""
FrameworkType = Literal[
    "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16", "int32", "int64"
]
"""The types that some framework pools."""
TypeName = Literal[FrameworkType, "uint32", "uint64", "bool"]
FRAMEWORK_TYPES = get_args(FrameworkType)

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in get_args(TypeName)
}
TYPE_LIST = "one of " + ", ".join(DTYPES)


def is_float(name: str) -> bool:
    return "float" in name


def _extremes(name: str) -> tuple[Any, Any]:
    if is_float(name):
        largest = float(ml_dtypes.finfo(DTYPES[name]).max)
        return -largest, largest
    return (0, 1) if name == "bool" else (int(np.iinfo(name).min), int(np.iinfo(name).max))


RANGES = {name: _extremes(name) for name in DTYPES}
"""The lowest and the highest finite value of each type."""

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def plain(value: Any, depth: int = 2) -> Any:
    """Return NumPy values as Python's, sequences as lists, and 2.0 as 2."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= 10):
        value = value.tolist()
    if isinstance(value, list | tuple) and depth and len(value) <= 10:
        return [plain(item, depth - 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**63 else value


def spelled(dtype: Any) -> Any:
    """Return the lower-case name of a type that is given as text, or by NumPy or PyTorch.

    Anything else is returned as it is.
    """
    if isinstance(dtype, np.dtype | type):
        return _NAMES.get(dtype) or np.dtype(dtype).name  # type: ignore[arg-type]
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return str(dtype).removeprefix("torch.").removeprefix("q")  # quint8 is stored as uint8
    return dtype.lower() if isinstance(dtype, str) else dtype


def type_name(dtype: Any, parameter: str = "input") -> str:
    name = spelled(dtype)
    if not isinstance(name, str) or name not in DTYPES:
        raise refusal(parameter, TYPE_LIST if parameter == "dtype" else f"of a type that is {TYPE_LIST}", name)
    return name


def type_of(x: Array) -> str:
    return _NAMES.get(x.dtype) or type_name(x.dtype)


def native(x: Array) -> Array:
    """Return `x`, or a copy if its bytes are swapped or some true is not 1, as in Pillow's arrays."""
    if x.dtype == bool and x.view(np.uint8).max(initial=0) > 1:
        return np.asarray(x.view(np.uint8) != 0)
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())


def rounded_to(value: float, name: str) -> float:
    """Return the nearest value of a float type, as a Python float."""
    with np.errstate(over="ignore"):
        return float(DTYPES[name].type(float(value)))


def float32(value: float) -> float:
    return rounded_to(value, "float32")

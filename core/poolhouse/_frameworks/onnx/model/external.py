"""Small integer constants that a model keeps in a file beside itself, such as the offsets of an exported unpool."""

import math
import os

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto
from onnx.external_data_helper import load_external_data_for_tensor

from ...._types import Array
from ...memory import Ledger
from .wire import external_entries

_MOST_BYTES = 1 << 23
_ITEM_BYTES: dict[int, int] = {TensorProto.INT32: 4, TensorProto.INT64: 8}


def external_integers(content: memoryview, tensor: TensorProto, folder: str, ledger: Ledger) -> Array | None:
    """Return the values of a skeleton's tensor, or None unless they are few integers in a regular file in `folder`."""
    if tensor.data_type not in _ITEM_BYTES or len(tensor.dims) > 8 or min(tensor.dims, default=1) < 1:
        return None
    if (size := math.prod(tensor.dims) * _ITEM_BYTES[tensor.data_type]) > _MOST_BYTES:
        return None
    try:
        given = external_entries(content, tensor)
        name, length = given.get("location", ""), int(given.get("length", size))
    except (DecodeError, ValueError):
        return None
    path = os.path.join(folder, name)
    # Older releases of onnx would follow a link.
    if length != size or name != os.path.basename(name) or os.path.islink(path) or not os.path.isfile(path):
        return None
    ledger.spend(2 * size)
    loaded = TensorProto(dims=tensor.dims, data_type=tensor.data_type, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": name, "offset": given.get("offset", "0"), "length": str(size)}.items():
        loaded.external_data.add(key=key, value=value)
    try:
        load_external_data_for_tensor(loaded, folder)
        return onnx.numpy_helper.to_array(
            TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=loaded.raw_data)
        )
    except (onnx.checker.ValidationError, OSError, ValueError, TypeError, OverflowError, RuntimeError):
        return None

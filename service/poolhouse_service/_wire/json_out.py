"""Tensors in JSON answers. They are written a slice at a time, so that the GIL is never held for long."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import pybase64

from poolhouse._internal import Array, checkpoint, is_float, json_pieces, type_name

from .binary import Piece, raw

_SLICE = 1 << 12
_WIDEST = {"float64": 25, "int64": 21, "uint64": 21, "int32": 12, "uint32": 11}
_MISREAD = b"7.038531e-26", b"7.0385307e-26"
"""One float32's shortest digits give its neighbour if they are read as a double first, so it gets longer ones."""


def widest(dtype: str, as_base64: bool) -> int:
    """Return the most bytes that one element takes."""
    return 11 if as_base64 else _WIDEST.get(dtype, 17 if is_float(dtype) else 7)


def _numbers(values: Array) -> bytes:
    checkpoint()
    if values.dtype.itemsize == 2 and values.dtype.kind not in "iu":
        values = values.astype(np.float32)
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    if values.dtype == np.float32:
        text = text.replace(*_MISREAD)
    if b"n" not in text:
        return text
    odd = values[~np.isfinite(values)]  # orjson wrote these as null
    words = np.array([b'"NaN"', b'"Infinity"', b'"-Infinity"'], object)[(odd > 0) + 2 * (odd < 0)]
    return text.replace(b"null", b"%b") % tuple(words)


def data_pieces(array: Array) -> list[Piece]:
    flat = array.reshape(-1)
    pieces = [(b"," if at else b"[") + _numbers(flat[at : at + _SLICE]) for at in range(0, flat.size, _SLICE)]
    return [*(pieces or [b"["]), b"]"]


def base64_pieces(data: memoryview) -> Iterator[bytes]:
    step = 3 << 20  # whole groups of three bytes
    for at in range(0, len(data), step):
        checkpoint()
        yield pybase64.b64encode(data[at : at + step])


def tensor_pieces(array: Array, as_base64: bool) -> list[Piece]:
    head = orjson.dumps({"shape": array.shape, "dtype": type_name(array.dtype)})[:-1]
    if as_base64:
        return [head, b',"b64":"', *base64_pieces(raw(array)), b'"}']
    return [head, b',"data":', *data_pieces(array), b"}"]


def report_pieces(answer: Mapping[str, Any]) -> list[Piece]:
    """Encode one of the library's answers. Any arrays among its fields come last, as base64."""
    arrays = {name: value for name, value in answer.items() if isinstance(value, np.ndarray)}
    pieces: list[Piece] = [*json_pieces({name: answer[name] for name in answer if name not in arrays})]
    pieces[-1] = pieces[-1][:-1]  # the object stays open
    for name, array in arrays.items():
        pieces += [f', "{name}": '.encode(), *tensor_pieces(array, as_base64=True)]
    return [*pieces, b"}"]

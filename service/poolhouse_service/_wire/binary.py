"""Tensors as .npy files and as bare bytes. Arrays are views of the body; nothing is ever unpickled."""

import functools
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy

from poolhouse import PoolError
from poolhouse._internal import DTYPES, Array, checkpoint, files, type_name

from .._problems import malformed

Piece = bytes | memoryview
CURL_HINT = "(With curl, use --data-binary: -d damages the file.)"


def read_npy(body: memoryview, dtype: Any) -> Array:
    try:
        return files.view_npy(body, dtype)
    except files.NotNpy as error:
        raise malformed(f"{error} {CURL_HINT}", "input") from None


def read_raw(body: memoryview, shape: Any, dtype: Any, pixel_stride: Any) -> Array:
    for name, value, example in (("shape", shape, "1,4,4,3"), ("dtype", dtype, "float32")):
        if value is None:
            raise PoolError(
                name, f"{name} is required in the query for application/octet-stream, as in {name}={example}."
            )
    sizes, kind = files.checked_sizes(shape, "shape", "shape"), DTYPES[type_name(dtype, "dtype")]
    if pixel_stride is None:
        return files.view(body, sizes, kind, "input")
    return files.view_pixels(body, sizes, kind, pixel_stride)


def native(array: Array) -> Array:
    """Swap bytes and make every true a 1, in place. The core would use a copy, which the budget has not counted."""
    if array.dtype == bool and (stored := array.view(np.uint8)).max(initial=0) > 1:
        np.minimum(stored, 1, out=stored)
    return array if array.dtype.isnative else array.byteswap(inplace=True).view(array.dtype.newbyteorder())


def raw(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


@functools.lru_cache(256)
def _header(shape: tuple[int, ...], descr: str) -> bytes:
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def npy_pieces(array: Array) -> list[Piece]:
    return [_header(array.shape, array.dtype.str), raw(array)]


class _Pieces(io.RawIOBase):
    """A file that keeps its writes apart, as joining them would hold the GIL for long."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []

    def write(self, data: Any) -> int:
        checkpoint()
        self.pieces.append(bytes(data))
        return len(self.pieces[-1])


def npz_pieces(arrays: Mapping[str, Any]) -> list[Piece]:
    file: Any = _Pieces()
    np.savez(file, **arrays)
    return list(file.pieces)

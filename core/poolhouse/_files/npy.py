"""NumPy's .npy format, without copies. Nothing is ever unpickled."""

import functools
import io
import math
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .._errors import PoolError, refusal
from .._types import DTYPES, Array, type_name
from .raw import checked_sizes, view

_LONGEST_HEADER = 10_000  # NumPy's own limit

warnings.filterwarnings("ignore", "Reading `.npy` or `.npz` file required additional header parsing")


class NotNpy(PoolError):
    """The bytes are no .npy file at all, rather than one whose array is refused."""


@functools.lru_cache(256)
def _parse_header(header: bytes) -> tuple[Any, bool, np.dtype[Any]]:
    stream = io.BytesIO(header)
    try:
        version = npy.read_magic(stream)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError
        # Format 3 differs from 2 only in how it encodes the names of a structured type's fields.
        return (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(stream)
    except Exception:  # NumPy lets its tokenizer's and parser's many errors through
        raise NotNpy("input", "input must be a .npy file of format 1 to 3, with a readable header.") from None


def view_npy(data: memoryview, dtype: Any = None) -> Array:
    """Return a view of the file's array. Any `dtype` must agree with it; bfloat16, which is stored as V2, needs one."""
    if bytes(data[:6]) != npy.MAGIC_PREFIX or len(data) < 12:
        raise NotNpy("input", "input must be a .npy file, as numpy.save writes it.")
    start = 10 if data[6] == 1 else 12
    start += min(int.from_bytes(data[8:start], "little"), _LONGEST_HEADER)
    shape, fortran, stored = _parse_header(bytes(data[:start]))
    named = None if dtype is None else type_name(dtype, "dtype")
    if stored == np.dtype("V2"):
        if named != "bfloat16":
            raise refusal("dtype", "bfloat16 for a .npy file of type V2", dtype)
        stored = DTYPES[named]
    if type_name(stored) != (named or stored.name):
        raise refusal("dtype", f"unset or the .npy file's own, {stored.name}", dtype)
    return view(data[start:], checked_sizes(shape, "input", "input's shape"), stored, "input", "F" if fortran else "C")


def lacks_type(start: bytes) -> bool:
    """Return whether a .npy file that starts so is of type V2, which is how bfloat16 is stored."""
    return b"V2'" in start[:64]


def view_with_default(data: memoryview, dtype: Any) -> Array:
    """Return a view of the file's array. `dtype` is used only if the file cannot state its type."""
    return view_npy(data, dtype if lacks_type(bytes(data[:64])) else None)


def mapped_npy(path: Path, shape: list[int], dtype: str, parameter: str) -> Array:
    """Return a new .npy file as a mapped array.

    Its space on the disk is claimed at once, because a write through the map to a full disk would kill the process.
    """
    size = DTYPES[dtype].itemsize * math.prod(shape)
    if size > shutil.disk_usage(path.parent).free:
        raise PoolError(parameter, f"{parameter} needs {size} bytes, more than its disk has free.")
    array: Array = npy.open_memmap(path, "w+", DTYPES[dtype], tuple(shape))
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array

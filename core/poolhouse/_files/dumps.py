"""A port's output, in whatever file it was saved. The suffix tells the format; the digits never do."""

import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from numpy.lib.format import MAGIC_PREFIX

from .._errors import PoolError
from .._types import Array, type_name
from .c_arrays import is_in_decimal, read_c_array
from .hexadecimal import read_hex
from .npy import view_npy
from .pipes import seekable
from .printed import read_printed
from .raw import view_flat

DUMP_FORMATS = {
    "hex": (".hex", ".mem", ".memh", ".vmem"),
    "decimal": (".txt", ".csv", ".tsv", ".json"),
    "c": (".h", ".c", ".hpp", ".cc", ".cpp"),
    "bin": (".bin", ".raw"),
}
_TEXT_READERS = {"hex": read_hex, "decimal": read_printed, "c": read_c_array}
_ReadImage = Callable[[Path], Array | None]
"""It gives the pixels of a file, or None if that is no image."""
_MEMBERS = (("output", "indices"), ("outputs", "indices"), ("values", "indices"), ("arr_0", "arr_1"))


class Dump(NamedTuple):
    tensors: list[Array]
    """The values, and the indices if it has them."""
    is_printed: bool = False
    """Whether it is decimal text, which may have rounded them."""


def _npy(data: bytes, dtype: str) -> Array:
    """It has its own type, but cannot name bfloat16."""
    return view_npy(memoryview(data), dtype if b"V2'" in data[:64] else None)


def _npz(path: Path, dtype: str) -> list[Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            found = {name.removesuffix(".npy"): _npy(archive.read(name), dtype) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise PoolError("expected", "this is not a readable .npz file.") from None
    if len(found) == 1 and "indices" not in found:
        return list(found.values())
    for names in _MEMBERS:
        if found.keys() == set(names):
            return [found[name] for name in names]
    raise PoolError("expected", f"it must hold one array, or output and indices; it has {', '.join(found) or 'none'}.")


def _read(path: Path, suffix: str, dtype: str, form: str | None, read_image: _ReadImage | None) -> Dump:
    data = path.read_bytes()
    if data.startswith(MAGIC_PREFIX):
        return Dump([_npy(data, dtype)])
    if suffix == ".npz":
        return Dump(_npz(path, dtype))
    form = form or next((name for name, ends in DUMP_FORMATS.items() if suffix in ends), None)
    if form == "bin":
        return Dump([view_flat(data, dtype, "expected")])
    if form:
        text = "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())
        return Dump([_TEXT_READERS[form](text, dtype)], form == "decimal" or (form == "c" and is_in_decimal(text)))
    if read_image and (pixels := read_image(path)) is not None:
        return Dump([pixels])
    detail = "its suffix names no format: use .npy, .npz, .hex, .bin, .h or .txt (decimal), or give --expected-format."
    raise PoolError("expected", detail)


def read_dump(path: Path, dtype: str, form: str | None = None, read_image: _ReadImage | None = None) -> Dump:
    """`dtype` and `form` are for a file that does not state its own."""
    dtype = type_name(dtype, "dtype")
    try:
        with seekable(path) as file:
            dump = _read(file, path.suffix.lower(), dtype, form, read_image)
        if not dump.tensors[0].size and dump.tensors[0].ndim == 1:
            raise PoolError("expected", "it holds no values.")
    except PoolError as error:
        raise PoolError("expected", f"{path}: {error}") from None
    return dump

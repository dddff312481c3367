"""Read a port's output from a file. The suffix tells the format, and the digits never do."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from numpy.lib.format import MAGIC_PREFIX

from .._errors import PoolError
from .._types import Array, type_name
from .hexadecimal import read_hex
from .npy import view_with_default
from .npz import VALUES_AND_INDICES, read_npz
from .pipes import seekable
from .printed import Printout
from .raw import view_flat
from .text import decoded

DUMP_FORMATS = {
    "hex": (".hex", ".mem", ".memh", ".vmem"),
    "decimal": (".txt", ".csv", ".tsv", ".json"),
    "c": (".h", ".c", ".hpp", ".cc", ".cpp"),
    "bin": (".bin", ".raw"),
}
_ReadImage = Callable[[Path], Array | None]
"""A function that returns the pixels of a file, or None if the file is not an image."""


class Dump(NamedTuple):
    """The contents of a port's output file."""

    tensors: list[Array]
    """The values, and the indices if it has them."""
    is_printed: bool = False
    """This is true for decimal text, which may have rounded the values."""


def _npz(path: Path, dtype: str) -> list[Array]:
    found = read_npz(path, dtype)
    if len(found) == 1 and "indices" not in found:
        return list(found.values())
    for names in VALUES_AND_INDICES:
        if found.keys() == set(names):
            return [found[name] for name in names]
    raise PoolError("expected", f"it must hold one array, or output and indices; it has {', '.join(found) or 'none'}.")


def _read(path: Path, suffix: str, dtype: str, form: str | None, read_image: _ReadImage | None) -> Dump:
    data = path.read_bytes()
    if data.startswith(MAGIC_PREFIX):
        return Dump([view_with_default(memoryview(data), dtype)])
    if suffix == ".npz":
        return Dump(_npz(path, dtype))
    form = form or next((name for name, ends in DUMP_FORMATS.items() if suffix in ends), None)
    if form == "bin":
        return Dump([view_flat(data, dtype, "expected")])
    if form == "hex":
        return Dump([read_hex(decoded(data), dtype)])
    if form:
        printout = Printout(decoded(data), is_grid=False)
        return Dump([printout.as_output(dtype)], printout.is_decimal)
    if read_image and (pixels := read_image(path)) is not None:
        return Dump([pixels])
    detail = "its suffix names no format: use .npy, .npz, .hex, .bin, .h or .txt (decimal), or give --expected-format."
    raise PoolError("expected", detail)


def read_dump(path: Path, dtype: str, form: str | None = None, read_image: _ReadImage | None = None) -> Dump:
    """Return what a file holds. `dtype` and `form` are used if the file does not state its type and its format."""
    dtype = type_name(dtype, "dtype")
    try:
        with seekable(path) as file:
            dump = _read(file, path.suffix.lower(), dtype, form, read_image)
        if not dump.tensors[0].size and dump.tensors[0].ndim == 1:
            raise PoolError("expected", "it holds no values.")
    except PoolError as error:
        raise PoolError("expected", f"{path}: {error}") from None
    return dump

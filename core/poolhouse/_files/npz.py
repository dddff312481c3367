"""NumPy's .npz format, as a file on the user's own disk."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from .._errors import PoolError
from .._types import Array
from .npy import view_with_default

NPZ_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
"""The second starts a zip file that is empty."""
VALUES_AND_INDICES = (("output", "indices"), ("outputs", "indices"), ("values", "indices"), ("arr_0", "arr_1"))
"""The names under which a file may hold the results of a max or a min."""


def read_npz(path: Path, dtype: str | None, check_size: Callable[[int], None] | None = None) -> dict[str, Array]:
    """Return the arrays by name. `check_size` is first given the bytes that the compressed ones will take."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if len(members) < len(archive.infolist()):
                raise PoolError("input", "it has two arrays of one name.")
            if check_size:
                check_size(sum(one.file_size for one in members.values() if one.compress_type != zipfile.ZIP_STORED))
            return {name: view_with_default(memoryview(archive.read(one)), dtype) for name, one in members.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise PoolError("input", "this is not a readable .npz file.") from None

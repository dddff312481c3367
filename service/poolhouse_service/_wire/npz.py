"""The arrays of an .npz body. Stored ones stay in the body's memory, and deflated ones are paid for first."""

import contextlib
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from poolhouse import PoolError
from poolhouse._internal import ZIP_DAMAGE, Array, Tensors, ZipView, files, refusal, shown

from .._admission import Share
from .._problems import Problem, malformed
from .binary import CURL_HINT

_PIECE = 128 << 10
"""The most that is read at once. It also limits the list of members, which zipfile reads whole."""
_ALIGNMENT = 16
_IS_ENCRYPTED = 0x41
"""The flags of a member that has either kind of encryption."""


def saving(names: tuple[str, ...]) -> str:
    """Return the call that writes a body with these arrays."""
    return f"numpy.savez(file, {', '.join(f'{name}=...' for name in names)})"


@contextlib.contextmanager
def _naming_damage(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except PoolError:
        raise
    except ZIP_DAMAGE as error:
        cause = str(error)[:100].rstrip(".") or "it ends too soon"
        raise malformed(f"{name} {what}: {cause}. {CURL_HINT}", name) from None


def _members(archive: zipfile.ZipFile, names: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, zipfile.ZipInfo]:
    """Return the members in the order in which they lie. There must be one for each of `names`."""
    members: dict[str, zipfile.ZipInfo] = {}
    advice = f"write the body with {saving(names)}"
    for member in sorted(archive.infolist(), key=lambda member: member.header_offset):
        name = member.filename.removesuffix(".npy")
        if name not in (*names, *optional):
            known = f"write the body with {saving((*names, *optional))}"
            raise PoolError(name[:60] or "body", f"{shown(name)} is not a known array; {known}.")
        if name in members:
            raise PoolError(name, f"{name} must be given once; the .npz file has it twice.")
        if member.flag_bits & _IS_ENCRYPTED:
            raise PoolError(name, f"{name} must not be encrypted; {advice}.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds no other method
            raise PoolError(name, f"{name} must be stored or deflated, and is compressed in another way; {advice}.")
        members[name] = member
    for name in names:
        if name not in members:
            raise PoolError(name, f"{name} is missing; {advice}.")
    return members


def _array(name: str, data: memoryview, dtype: Any) -> Array:
    """`dtype` is the input's. Another array has its own type, and needs `dtype` only if it is stored as V2."""
    is_void = files.lacks_type(bytes(data[:64]))
    try:
        return files.view_npy(data, dtype if name == "input" or is_void else None)
    except PoolError as error:
        if error.parameter == "input":
            status = 400 if isinstance(error, files.NotNpy) else 422
            raise Problem(status, name, name + str(error).removeprefix("input")) from None
        if is_void:
            raise refusal("dtype", f"bfloat16, and the input's type, for {name} to be of type V2", dtype) from None
        raise


def read_npz(body: memoryview, names: tuple[str, ...], optional: tuple[str, ...], dtype: Any, share: Share) -> Tensors:
    """Return the arrays with these names, and those of the optional ones that are there.

    A stored array may start at any byte, so it is written back a little earlier, over the end of its member's header.
    """
    too_long = Problem(413, "body", f"body is an .npz file whose list of arrays is over {_PIECE} bytes long.")
    file, arrays, end = ZipView(body, _PIECE, too_long), {}, 0
    with _naming_damage("body", "is not a whole .npz file"):
        archive = zipfile.ZipFile(file)
    members = _members(archive, names, optional)
    share.check_body(sum(member.file_size for member in members.values()))
    for name, member in members.items():
        if member.compress_type == zipfile.ZIP_DEFLATED:
            share.take(member.file_size, name)
    for name, member in members.items():
        with _naming_damage(name, "is damaged in the .npz file"), archive.open(member) as source:
            if member.header_offset < end:
                raise zipfile.BadZipFile("it overlaps another array")
            start, size, is_stored = file.tell(), 0, member.compress_type == zipfile.ZIP_STORED
            data = body[start - start % _ALIGNMENT :] if is_stored else np.zeros(member.file_size, np.uint8).data
            while piece := source.read(_PIECE):
                data[size : size + len(piece)] = piece
                size += len(piece)
            end = start + member.compress_size
        arrays[name] = _array(name, data[:size], dtype)
    return {name: arrays[name] for name in (*names, *optional) if name in arrays}

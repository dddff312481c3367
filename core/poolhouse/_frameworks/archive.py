"""A model that is a zip archive. Only the members that are asked for are inflated, and each within a limit."""

import io
import zipfile
import zlib
from collections import Counter
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from .._checkpoint import checkpoint
from .._errors import PoolError, shown
from .findings import damaged
from .memory import Ledger, too_large

T = TypeVar("T")

MOST_DIRECTORY_BYTES = 8 << 20
"""This limits the list of members, which takes about ten times its size in memory."""
MOST_MEMBER_BYTES = 64 << 20
_JSON_COPIES = 5
"""Text is held as bytes and as strings, which may take four bytes for each character."""
_JSON_BYTES = {b"{": 768, b"[": 384, b",": 128}
"""What an object, an array and one more value take while they are parsed and validated."""
ZIP_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError


def _damaged(detail: object) -> PoolError:
    return PoolError("model", f"model is a zip archive that is damaged or cut short: {str(detail)[:200].rstrip('.')}.")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors(include_url=False, include_context=False, include_input=False)[0]
    place = f" at {shown('.'.join(str(key)[:40] for key in fault['loc'][-6:]))}" if fault["loc"] else ""
    return f"cannot be read{place} ({fault['msg']})"


class ZipView(io.RawIOBase):
    """A file whose bytes are not copied. zipfile reads the list of members at once, so a long read is refused."""

    def __init__(self, content: memoryview, longest_read: int, too_long: Exception) -> None:
        self._content, self._at, self._longest_read, self._too_long = content, 0, longest_read, too_long

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, len(self._content))[whence]
        if at < 0:
            raise OSError("an offset lies before its start")
        self._at = at
        return at

    def read(self, size: int | None = -1) -> bytes:
        checkpoint()
        part = self._content[self._at :][: None if size is None or size < 0 else size]
        if len(part) > self._longest_read:
            raise self._too_long
        self._at += len(part)
        return bytes(part)


def is_zip(content: memoryview) -> bool:
    return bytes(content[:4]) == b"PK\x03\x04"


class Archive:
    def __init__(self, content: memoryview) -> None:
        too_long = too_large(MOST_DIRECTORY_BYTES, "bytes in its list of members")
        try:
            self._zip = zipfile.ZipFile(ZipView(content, MOST_DIRECTORY_BYTES, too_long))
        except PoolError:
            raise
        except ZIP_DAMAGE as error:
            raise _damaged(error) from None
        self.names = self._zip.namelist()
        self._counts = Counter(self.names)

    def size(self, name: str) -> int | None:
        """Return how many bytes a member says that it has, or None if there is no such member."""
        return self._zip.getinfo(name).file_size if name in self._counts else None

    def read(self, name: str, ledger: Ledger, copies: int = 1) -> bytes:
        """Return one of `names`. The ledger is first charged `copies` times its size, for what it is parsed into."""
        member = self._zip.getinfo(name)
        if self._counts[name] > 1:  # the framework might read the other one
            raise _damaged(f"it has {shown(name)} more than once")
        if member.file_size > MOST_MEMBER_BYTES:
            raise too_large(MOST_MEMBER_BYTES, f"bytes in {shown(name)}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds no other method
            raise PoolError("model", f"model must be stored or deflated; {shown(name)} is compressed in another way.")
        ledger.spend(copies * member.file_size)
        try:
            with self._zip.open(member) as file:
                return b"".join(iter(lambda: file.read(1 << 20), b""))
        except ZIP_DAMAGE as error:
            raise _damaged(error) from None

    def parsed(self, name: str, schema: TypeAdapter[T], ledger: Ledger, suffix: str) -> T:
        """Return a member's JSON, if it fits the schema. The ledger is charged for each value before any is parsed.

        It is not charged for errors, so the schema must stop at a collection's first.
        """
        text = self.read(name, ledger, _JSON_COPIES)
        ledger.spend(sum(size * text.count(mark) for mark, size in _JSON_BYTES.items()))
        try:
            return schema.validate_json(text)
        except ValidationError as error:
            raise damaged(suffix, f"{shown(name)} {_first_fault(error)}") from None

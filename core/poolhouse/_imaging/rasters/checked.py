"""Files that GDAL reaches through Python. Left to itself it goes on after a failed write, and reports success."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

from rasterio.abc import FileContainer


class _File(io.FileIO):
    """GDAL cannot be told of an error, as it would only print that. So the folder keeps it, and all reading ends."""

    folder: "CheckedFolder"

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with self.folder.noting():
            while rest and not self.folder.is_stopped:
                rest = rest[super().write(rest) :]
        return len(whole)

    def read(self, size: int | None = -1) -> bytes:
        with self.folder.noting():
            return b"" if self.folder.is_stopped and not self.writable() else super().read(size)
        return b""

    def truncate(self, size: int | None = None) -> int:
        with self.folder.noting():
            super().truncate(size)
        return size or 0

    def close(self) -> None:
        with self.folder.noting():
            super().close()


class CheckedFolder(FileContainer):  # type: ignore[misc]
    """An `opener` for rasterio. Use it off the main thread, where Ctrl-C would be raised inside a call, and be lost."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._error: OSError | None = None

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error, self.is_stopped = self._error or error, True

    def check(self) -> None:
        """Raise the first error that any of its files has had."""
        if self._error:
            raise self._error
        if self.is_stopped:
            raise InterruptedError

    def open(self, path: str, mode: str = "r", **options: Any) -> _File:
        file = _File(path, mode.replace("t", ""))
        file.folder = self
        return file

    def isfile(self, path: str) -> bool:
        return os.path.isfile(path)

    def isdir(self, path: str) -> bool:
        return os.path.isdir(path)

    def ls(self, path: str) -> list[str]:
        return os.listdir(path)

    def mtime(self, path: str) -> int:
        return int(os.path.getmtime(path))

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def rm(self, path: str) -> None:
        os.remove(path)

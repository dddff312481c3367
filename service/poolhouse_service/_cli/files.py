"""Arrays from and to files. An output appears whole, or not at all."""

import contextlib
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from poolhouse import PoolError
from poolhouse._types import DTYPES, Array

from .._wire.binary import NPY_MAGIC, read_npy
from .engine import optional

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def images() -> Any:
    advice = "images need an extra: run `pip install '.[images]'` in a clone."
    return optional("poolhouse_service._cli.images", "input", advice)


def read(path: Path, dtype: str | None = None) -> tuple[Array, str | None]:
    """The array, mapped if it is a .npy file; and its data_format if it is an image."""
    with path.open("rb") as file:
        start = file.read(6)
        try:
            if start == NPY_MAGIC:
                return read_npy(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), dtype), None
            if not start.startswith((b"\x89PNG", b"\xff\xd8", b"II", b"MM")):
                raise PoolError("input", "this is not a .npy, PNG, JPEG or TIFF file.")
            image: Array = images().decode(start + file.read())
        except PoolError as error:
            raise PoolError(error.parameter, f"{path}: {error}") from None
    return image, "HW" if image.ndim == 2 else "HWC"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file beside `path`, which takes its place if all goes well."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise PoolError("OUT", f"OUT must be a regular file; {path} is not.")
    draft = target.with_name(f".poolhouse-{secrets.token_hex(6)}.part")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) if error.errno else error from None
    finally:
        draft.unlink(missing_ok=True)


def mapped_npy(path: Path, shape: list[int], dtype: str) -> Array:
    """Its blocks are claimed at once: on a full disk, a write through the map would kill the process."""
    size = DTYPES[dtype].itemsize * int(np.prod(shape, dtype=object))
    if size > shutil.disk_usage(path).free:
        raise PoolError("OUT", f"OUT needs {size} bytes, more than its disk has free.")
    array: Array = np.lib.format.open_memmap(path, "w+", DTYPES[dtype], tuple(shape))
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array

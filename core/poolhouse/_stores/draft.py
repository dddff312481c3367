"""A store appears whole, or not at all, and never in the place of another."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._errors import PoolError


def check_new(path: Path) -> None:
    if path.suffix.lower() != ".zarr":
        raise PoolError("OUT", f"OUT must end in .ome.zarr or .zarr; got {path}.")
    if os.path.lexists(path):
        raise PoolError("OUT", f"OUT must be new; {path} exists.")


def discard(draft: Path) -> None:
    """It is moved first, so that a task that is still running finds all of it or nothing."""
    moved = draft.with_suffix(f".{secrets.token_hex(6)}.old")
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            draft.rename(moved)
    finally:
        shutil.rmtree(moved, ignore_errors=True)


@contextlib.contextmanager
def new_store(path: Path) -> Iterator[Path]:
    """A folder beside `path`, which takes that name if all goes well."""
    draft = path.absolute().with_name(f".poolhouse-{secrets.token_hex(6)}.part")
    try:
        draft.mkdir()
        yield draft
        check_new(path)  # again, as the work may have taken long
        draft.rename(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) if error.errno else error from None
    finally:
        discard(draft)

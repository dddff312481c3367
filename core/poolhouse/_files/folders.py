"""A folder of vectors appears whole, or not at all."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._errors import PoolError
from .manifests import check_ours


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise PoolError("DIR", f"DIR must be a folder; {path} is not.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise PoolError("DIR", f"DIR is replaced whole, so it must not hold the current folder; got {path}.")
    try:
        if any(path.iterdir()):
            check_ours(path)
    except PoolError as error:
        raise PoolError("DIR", f"DIR must be new, empty, or hold only earlier vectors. {error}") from None


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A new folder beside `path`, which takes its place if all goes well."""
    _check_replaceable(path)
    target = path.resolve()
    draft = target.with_name(f".poolhouse-{secrets.token_hex(6)}.part")
    earlier = draft.with_suffix(".old")
    try:
        draft.mkdir()
        yield draft
        _check_replaceable(path)  # again, as the work may have taken long
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(earlier)
        draft.rename(target)
    except OSError as error:
        is_about_the_draft = error.errno and str(error.filename or draft).startswith(str(draft))
        raise OSError(error.errno, error.strerror, str(path)) if is_about_the_draft else error from None
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        for leftover in (draft, earlier):
            shutil.rmtree(leftover, ignore_errors=True)

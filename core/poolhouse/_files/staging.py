"""Every output is written into a hidden draft folder, and replaces nothing until all its bytes are on the disk."""

import contextlib
import fcntl
import io
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .._errors import PoolError

DRAFT_PREFIX = ".poolhouse-"
_Moves = list[tuple[Path, Path]]


class _CheckedFile(io.BufferedWriter):
    """A file that hides its descriptor. Given one, NumPy writes past Python and drops the last write's failure."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def new_file(path: Path) -> io.BufferedWriter:
    """Open a file of a draft, so that every write that fails raises an error."""
    return _CheckedFile(io.FileIO(path, "w"))


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and its like back until the end. Python runs their handlers only on the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    arrived: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{secrets.token_hex(6)}.part"


def discard(draft: Path) -> None:
    """Remove a draft. It is renamed first, so that a task that is still writing finds all of it or nothing."""
    moved = draft.with_suffix(f".{secrets.token_hex(6)}.old")
    with _uninterrupted():
        try:
            draft.rename(moved)
        except OSError:  # it is gone, or a full disk has no room for the new name
            moved = draft
        shutil.rmtree(moved, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _target(path: Path) -> Path:
    """Return where the output goes, with symbolic links followed. A loop of them raises an OSError."""
    with contextlib.suppress(FileNotFoundError):
        path.stat()
    return Path(os.path.realpath(path))


def _move_all(moves: _Moves) -> None:
    """Do every rename, or undo those that were done."""
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()


def _merged(written: Path, place: Path) -> _Moves:
    """Return the renames that put a file or a folder in its place. A folder that is there keeps its other files."""
    if not (written.is_dir() and place.is_dir()):
        return [(written, place)]
    return [move for one in written.iterdir() for move in _merged(one, place / one.name)]


@contextlib.contextmanager
def _locked(draft: Path, kind: int) -> Iterator[bool]:
    """Yield whether the lock was had. A draft has one for as long as its process lives, however that ends."""
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(os.close, descriptor := os.open(draft, os.O_RDONLY))
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_had = True
        except OSError:  # another process has it, or the file system has no locks
            is_had = False
        yield is_had


def abandoned_drafts(path: Path) -> Iterator[Path]:
    """Yield the drafts beside `path` whose process was killed."""
    for draft in sorted(path.parent.glob(f"{DRAFT_PREFIX}*.part")):
        with _locked(draft, fcntl.LOCK_EX) as is_free:
            if is_free and draft.is_dir():
                yield draft


@contextlib.contextmanager
def _staged(path: Path, target: Path, plan: Callable[[Path, Path], _Moves]) -> Iterator[Path]:
    """Yield the draft. `plan` is given that and a folder for what is replaced, and returns the renames to do."""
    draft = target.with_name(draft_name())
    replaced = draft.with_suffix(".old")
    try:
        draft.mkdir()
        with _locked(draft, fcntl.LOCK_SH):
            yield draft
            for written in draft.rglob("*"):
                _sync(written)
            _sync(draft)
        moves = plan(draft, replaced)
        with _uninterrupted():
            replaced.mkdir()
            _move_all(moves)
            shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        is_about_the_draft = error.errno and str(error.filename or draft).startswith(str(draft.with_suffix("")))
        raise OSError(error.errno, error.strerror, str(path)) if is_about_the_draft else error from None
    finally:
        with _uninterrupted():
            discard(draft)
            with contextlib.suppress(OSError):
                replaced.rmdir()  # it stays if it holds an earlier output that could not be put back


@contextlib.contextmanager
def staged_file(path: Path, parameter: str, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield where to write the file that becomes `path`. Sidecar files that are written beside it move with it.

    The files in `outdated` describe what `path` holds now, and go when that does. `parameter` names `path` in refusals.
    """
    target = _target(path)
    if target.exists() and not target.is_file():
        raise PoolError(parameter, f"{parameter} must be a regular file; {path} is not.")

    def plan(draft: Path, replaced: Path) -> _Moves:
        main = draft / path.name
        sidecars = [move for one in draft.iterdir() if one != main for move in _merged(one, path.with_name(one.name))]
        old = {one for one in (*outdated, *(place for _, place in sidecars)) if one.is_file()}
        if target.exists():
            shutil.copymode(target, main)
        return [*((one, replaced / one.name) for one in old), *sidecars, (main, target)]

    with _staged(path, target, plan) as draft:
        yield draft / path.name


@contextlib.contextmanager
def staged_folder(path: Path, check: Callable[[Path], None]) -> Iterator[Path]:
    """Yield the folder that becomes `path`. `check` refuses a `path` that must not be replaced."""
    target = _target(path)
    check(path)

    def plan(draft: Path, replaced: Path) -> _Moves:
        check(path)  # again, as the work may have taken long
        if not target.exists():
            return [(draft, target)]
        shutil.copymode(target, draft)
        return [(target, replaced / target.name), (draft, target)]

    with _staged(path, target, plan) as draft:
        yield draft

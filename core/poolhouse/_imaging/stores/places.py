"""Where a store lies, on a disk or at a URL, and how a new one comes to be there."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from zarr.storage import FsspecStore, LocalStore

from ..._errors import PoolError
from ..._files.staging import DRAFT_PREFIX, discard, draft_name, staged_folder
from ..locations import already_there, check_new_path, is_remote


def store_at(path: Any, read_only: bool = True) -> Any:
    """A cluster's workers run in other folders, so a path is made absolute."""
    if is_remote(path):
        return FsspecStore.from_url(str(path), dict(path.storage_options), read_only)
    return LocalStore(path.absolute(), read_only=read_only)


class Draft(NamedTuple):
    root: Any
    marker: Any
    """A file that is there while chunks may be written. A worker that misses it stops."""

    def check(self) -> None:
        if self.marker.exists():
            return
        if not is_remote(self.root):  # if the draft was discarded meanwhile, zarr may have made its folders again
            discard(self.root)
        where = self.root if is_remote(self.root) else f"the folder of OUT, {self.root.parent}"
        raise PoolError("scheduler", f"the draft was removed, or the scheduler's workers do not all see {where}.")

    @contextlib.contextmanager
    def being_written(self) -> Iterator[None]:
        """If the block fails, tell the workers at once, so that they need not be waited for long."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(Exception):  # what stopped the work may stop this too
                self.marker.unlink()
            raise


def _draft_in(root: Any) -> Draft:
    draft = Draft(root, root / draft_name())
    draft.marker.write_bytes(b"")
    return draft


@contextlib.contextmanager
def reaching(path: Any) -> Iterator[None]:
    """Have the errors of an object store's client name the URL."""
    try:
        yield
    except (PoolError, MemoryError):
        raise
    except Exception as error:  # each client has errors of its own
        if not is_remote(path):
            raise
        raise ConnectionError(f"{path} cannot be written: {error}") from None


def _check_new_prefix(path: Any, own: str = "") -> None:
    names = [one.name for one in path.iterdir() if one.name != own] if path.is_dir() else []
    if "zarr.json" not in names and any(name.startswith(DRAFT_PREFIX) for name in names):
        whose = "a run that is still going, or that was killed; in that case, delete all that lies under it"
        raise PoolError("OUT", f"OUT must be new; {path} holds the draft of {whose}.")
    if names or path.is_file():
        raise already_there(path)


def check_new(path: Any) -> None:
    with reaching(path):
        (_check_new_prefix if is_remote(path) else check_new_path)(path)


@contextlib.contextmanager
def _in_place(path: Any) -> Iterator[Draft]:
    """An object store cannot rename. So a run writes its marker, and goes on only if it then sees nothing else."""
    with reaching(path):
        draft = _draft_in(path)
        try:
            _check_new_prefix(path, draft.marker.name)
        except BaseException:
            draft.marker.unlink()
            raise
        try:
            yield draft
        except BaseException:
            with contextlib.suppress(Exception):  # what stopped the work may stop this too
                path.fs.rm(path.fs.find(path.path))
            raise


@contextlib.contextmanager
def drafted(path: Any) -> Iterator[Draft]:
    """Yield where to write the store that becomes `path`. If the block fails, all that it wrote is removed."""
    if is_remote(path):
        with _in_place(path) as draft:
            yield draft
    else:
        with staged_folder(path, check_new_path) as root:
            yield _draft_in(root)

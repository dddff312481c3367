"""A model's bytes, and the format that they are in."""

import mmap
import os
import re
import stat

from .._errors import PoolError, refusal, shown
from .._frameworks import FRAMEWORKS, MODEL_FORMATS
from .._frameworks.framework import ModelFormat

GivenModel = object
"""A file's path or its bytes, a `torch.export.ExportedProgram`, or a Keras model."""

*_SUFFIXES, _LAST_SUFFIX = (f".{suffix}" for suffix in MODEL_FORMATS)
MODEL_FILE = f"a {', '.join(_SUFFIXES)} or {_LAST_SUFFIX} file"
"""What a message calls any file that can be read."""
_ANY_MODEL = f"the path or the bytes of {MODEL_FILE}, a torch.export.ExportedProgram or a Keras model"
_UNREAD_FILES = {
    **{start: what for framework in FRAMEWORKS.values() for start, what in framework.unread_files.items()},
    b"PK\x03\x04": "a zip archive with no model's graph in it; if it holds such a file, unpack it first",
    b"\x93NUMPY": "a .npy array",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}


def _mapped(path: str) -> memoryview:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for a writer
        what = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise PoolError("model", f"model must be {MODEL_FILE}; {shown(path)} is {what}.")
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else b"")


def content_of(model: GivenModel) -> memoryview:
    """Return a model's bytes. A file is mapped into memory, so its weights are never loaded."""
    if isinstance(model, bytes | bytearray | memoryview):
        view = memoryview(model)
        return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    if not isinstance(model, str | os.PathLike):
        for model_format in MODEL_FORMATS.values():
            if (saved := model_format.saved(model)) is not None:
                return memoryview(saved)
        raise refusal("model", _ANY_MODEL, type(model).__name__)
    path = os.fsdecode(model)
    try:
        return _mapped(path)
    except PoolError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise PoolError("model", f"model cannot be read from {shown(path)}: {reason}.") from None


def folder_of(model: GivenModel) -> str | None:
    """Return the folder of a model that is given by its path. Any other model has none, and leads to no file."""
    return (os.path.dirname(os.fsdecode(model)) or os.curdir) if isinstance(model, str | os.PathLike) else None


def format_of(content: memoryview) -> ModelFormat:
    """Return the format of a model, or refuse it with what it seems to be instead."""
    for model_format in MODEL_FORMATS.values():
        if model_format.recognises(content):
            return model_format
    seems = (what for start, what in _UNREAD_FILES.items() if re.match(start, content, re.DOTALL))
    what = next(seems, "none of them" if content else "empty")
    raise PoolError("model", f"model must be {MODEL_FILE}; this one is {what}.")

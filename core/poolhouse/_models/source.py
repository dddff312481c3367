"""A model's bytes, and the format that they are in."""

import mmap
import os
import stat

from .._errors import PoolError, refusal, shown

Model = str | os.PathLike[str] | bytes | bytearray | memoryview

LONGEST_NAME = 1 << 16

_FOREIGN = (
    (0, b"PK\x03\x04", "a zip archive, such as a .pt or .keras file; export the model first"),
    (0, b"\x89HDF", "an HDF5 file, such as Keras's .h5; export the model first"),
    (0, b"\x93NUMPY", "a .npy array"),
    (0, b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (0, b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (4, b"ORTM", "in onnxruntime's .ort format; give the .onnx file that it was made from"),
)
_ONNX_STARTS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72"  # the tags of ModelProto's fields


def damaged(kind: str, detail: str) -> PoolError:
    return PoolError("model", f"model is not a whole, valid .{kind} file: {detail}.")


def too_large(limit: int, what: str) -> PoolError:
    return PoolError("model", f"model has more than {limit} {what}, which is the limit.")


def _mapped(path: str) -> memoryview:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for a writer
        what = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise PoolError("model", f"model must be a .tflite or .onnx file; {shown(path)} is {what}.")
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else b"")


def content_of(model: Model) -> memoryview:
    """A file is mapped, so its weights are never loaded."""
    if isinstance(model, bytes | bytearray | memoryview):
        view = memoryview(model)
        return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    if not isinstance(model, str | os.PathLike):
        raise refusal("model", "the path or the bytes of a .tflite or .onnx file", type(model).__name__)
    path = os.fsdecode(model)
    try:
        return _mapped(path)
    except PoolError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise PoolError("model", f"model cannot be read from {shown(path)}: {reason}.") from None


def format_of(content: memoryview) -> str:
    start = bytes(content[:32])
    if start[4:8] == b"TFL3":
        return "tflite"
    what = next((what for at, magic, what in _FOREIGN if start.startswith(magic, at)), None)
    if start and not what and start[0] in _ONNX_STARTS and not (start.isascii() and start.decode().isprintable()):
        return "onnx"
    what = what or ("neither" if start else "empty")
    raise PoolError("model", f"model must be a .tflite or .onnx file; this one is {what}.")

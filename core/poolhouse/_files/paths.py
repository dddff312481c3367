"""Arrays from and to files of any format. An output appears whole, or not at all."""

import contextlib
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import PoolError
from .._layer.layer import Layer
from .._machine import MEMORY_BYTES
from .._types import DTYPES, Array
from .npy import mapped_npy, view_npy

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8", b"II", b"MM")


def _images() -> Any:
    try:
        from . import images  # noqa: PLC0415 - its codecs are optional
    except ModuleNotFoundError:
        raise PoolError("input", "images need an extra: run `pip install '.[images]'` in a clone.") from None
    return images


def read(path: Path, dtype: str | None = None) -> tuple[Array, str | None]:
    """The array, mapped if it is a .npy file; and its data_format if it is an image."""
    with path.open("rb") as file:
        start = file.read(6)
        try:
            if start == np.lib.format.MAGIC_PREFIX:
                return view_npy(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), dtype), None
            if not start.startswith(IMAGE_STARTS):
                raise PoolError("input", "this is not a .npy, PNG, JPEG or TIFF file.")
            image: Array = _images().decode(start + file.read())
        except PoolError as error:
            raise PoolError(error.parameter, f"{path}: {error}") from None
    return image, "HW" if image.ndim == 2 else "HWC"


@contextlib.contextmanager
def _replacing(path: Path, parameter: str) -> Iterator[Path]:
    """A new file beside `path`, which takes its place if all goes well."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise PoolError(parameter, f"{parameter} must be a regular file; {path} is not.")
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


def checked_suffix(path: Path, parameter: str) -> str:
    suffixes = (".npy", ".npz", *_IMAGE_SUFFIXES)
    if path.suffix.lower() not in suffixes:
        raise PoolError(parameter, f"{parameter} must end in {', '.join(suffixes)}; got {path}.")
    return path.suffix.lower()


@contextlib.contextmanager
def writing(path: Path, layer: Layer, parameter: str) -> Iterator[dict[str, Any]]:
    """The layer's tensors, to be filled; they then become the file. Only a .npy file may be larger than memory.

    `parameter` is the caller's name for `path`, for refusals.
    """
    suffix, shape, dtype = checked_suffix(path, parameter), list(layer.output_shape), layer.tensor_types["output"]
    if len(layer.tensor_types) > 1 and suffix != ".npz":
        raise PoolError(parameter, f"{parameter} must end in .npz to hold the indices too; got {path}.")
    if suffix in _IMAGE_SUFFIXES:
        _images().check(shape, dtype, suffix, parameter)
    with _replacing(path, parameter) as draft:
        if suffix == ".npy":
            yield {"output": mapped_npy(draft, shape, dtype, parameter)}
            return
        if layer.output_bytes > MEMORY_BYTES:
            detail = f"{parameter} must be .npy for an output of shape {shape}, which is larger than memory."
            raise PoolError(parameter, detail)
        tensors: dict[str, Any] = {name: np.zeros(shape, DTYPES[kind]) for name, kind in layer.tensor_types.items()}
        yield tensors
        with draft.open("wb") as file:
            if suffix == ".npz":
                np.savez(file, **tensors)
            else:
                file.write(_images().encode(tensors["output"], suffix))

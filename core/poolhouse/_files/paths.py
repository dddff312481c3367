"""Arrays from and to files of any format. An output appears whole, or not at all."""

import contextlib
import importlib
import mmap
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .._errors import PoolError, refusal
from .._machine import MEMORY_BYTES
from .._types import DTYPES
from .limits import image_limit
from .metadata import RANKING, Colours, Metadata, Source
from .npy import mapped_npy, view_npy
from .staging import new_file, staged_file

TIFF_SUFFIXES = (".tif", ".tiff")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_TIFF_STARTS = (b"II", b"MM")
IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8", *_TIFF_STARTS)


class Work(Protocol):
    """A layer or a downsampling."""

    @property
    def output_shape(self) -> tuple[int, ...]: ...
    @property
    def tensor_types(self) -> Mapping[str, str]: ...
    @property
    def output_bytes(self) -> int: ...


def _optional(module: str) -> Any:
    try:
        importlib.import_module("imagecodecs")  # tifffile would load without it, and then lack most codecs
        return importlib.import_module(f".{module}", __package__)
    except ModuleNotFoundError:
        raise PoolError("input", "images need an extra: run `pip install '.[images]'` in a clone.") from None


@contextlib.contextmanager
def seekable(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of what a pipe gives."""
    if not path.is_fifo():
        yield path
        return
    with path.open("rb") as pipe, tempfile.NamedTemporaryFile(prefix="poolhouse-") as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def read_seekable(path: Path, dtype: str | None, series: int | None, limit: int, op: str = "") -> Source:
    with path.open("rb") as file:
        start = file.read(6)
        if series and not start.startswith(_TIFF_STARTS):
            raise refusal("series", "unset, as only a TIFF holds several images", series)
        if start == np.lib.format.MAGIC_PREFIX:
            return Source(view_npy(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), dtype))
    if not start.startswith(IMAGE_STARTS):
        raise PoolError("input", "this is not a .npy, PNG, JPEG or TIFF file.")
    if start.startswith(_TIFF_STARTS):
        source: Source = _optional("tiff").read_tiff(path, series, limit)
    else:
        source = _optional("images").read_image(path, limit, op in RANKING)
    return source


def read(
    path: Path, dtype: str | None = None, series: int | None = None, max_image_bytes: int | None = None, op: str = ""
) -> Source:
    """The array is mapped if it is a .npy file, or a TIFF whose pixels are uncompressed and in one piece."""
    limit = image_limit(max_image_bytes)
    if path.is_dir() and path.suffix.lower() == ".zarr":
        raise PoolError("input", f"{path}: a Zarr store is read only by `poolhouse pyramid`, and by the library.")
    try:
        with seekable(path) as file:
            source = read_seekable(file, dtype, series, limit, op)
    except PoolError as error:
        raise PoolError(error.parameter, f"{path}: {error}") from None
    return source._replace(notes=[f"{path}: {note}" for note in source.notes])


def checked_suffix(path: Path, parameter: str) -> str:
    suffixes = (".npy", ".npz", *_PICTURE_SUFFIXES, *TIFF_SUFFIXES)
    if path.suffix.lower() not in suffixes:
        raise PoolError(parameter, f"{parameter} must end in {', '.join(suffixes)}; got {path}.")
    return path.suffix.lower()


def _is_named_ome(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES and path.stem.lower().endswith(".ome")


def notes_on_output(path: Path, work: Work, metadata: Metadata) -> list[str]:
    colours, shape, dtype = metadata.colours, work.output_shape, work.tensor_types["output"]
    if _is_named_ome(path) and not _optional("tiff_output").suits_ome(shape, dtype, metadata.axes or ""):
        return [f"{path}: it is a plain TIFF, as OME cannot hold {dtype} {list(shape)} with the axes {metadata.axes}."]
    if path.suffix.lower() not in _PICTURE_SUFFIXES or not colours or colours == Colours.usual(colours.samples):
        return []
    if colours.palette is not None and (path.suffix.lower(), dtype) == (".png", "uint8"):
        return []
    return [f"{path}: it will be shown as plain grey or RGB and alpha, which its source is not; a .tif can say so."]


def check_axes(path: Path, metadata: Metadata, parameter: str) -> None:
    """A picture would take a stack's columns for its colours."""
    if path.suffix.lower() in _PICTURE_SUFFIXES and len(axes := metadata.axes or "") > 2 and axes[-1] not in "SC":
        raise PoolError(parameter, f"{parameter} must be .npy or .tif for a stack, whose axes are {axes}; got {path}.")


@contextlib.contextmanager
def writing(path: Path, work: Work, parameter: str, metadata: Metadata) -> Iterator[dict[str, Any]]:
    """The work's tensors, to be filled; they then become the file. Only a .npy file may be larger than memory.

    `parameter` is the caller's name for `path`, for refusals. A TIFF keeps the `metadata`, and a PNG its palette.
    """
    suffix, shape, dtype = checked_suffix(path, parameter), list(work.output_shape), work.tensor_types["output"]
    if len(work.tensor_types) > 1 and suffix != ".npz":
        raise PoolError(parameter, f"{parameter} must end in .npz to hold the indices too; got {path}.")
    if suffix in TIFF_SUFFIXES:
        _optional("tiff_output").check_tiff(shape, dtype, parameter)
    elif suffix in _PICTURE_SUFFIXES:
        _optional("images").check_image(shape, dtype, suffix, parameter)
    with staged_file(path, parameter) as draft:
        if suffix == ".npy":
            yield {"output": mapped_npy(draft, shape, dtype, parameter)}
            return
        if work.output_bytes > MEMORY_BYTES:
            detail = f"{parameter} must be .npy for an output of shape {shape}, which is larger than memory."
            raise PoolError(parameter, detail)
        tensors: dict[str, Any] = {name: np.zeros(shape, DTYPES[kind]) for name, kind in work.tensor_types.items()}
        yield tensors
        with new_file(draft) as file:
            if suffix == ".npz":
                np.savez(file, **tensors)
            elif suffix in TIFF_SUFFIXES:
                metadata = metadata.but(flavour="ome") if _is_named_ome(path) else metadata
                _optional("tiff_output").write_tiff(file, tensors["output"], metadata)
            else:
                _optional("images").write_image(file, tensors["output"], suffix, metadata.colours)

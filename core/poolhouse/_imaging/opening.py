"""From a path to an `Image`, whatever its format."""

import contextlib
import dataclasses
import itertools
import mmap
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import PoolError, refusal
from .._files.npy import view_npy
from .._files.pipes import seekable
from .._files.staging import DRAFT_PREFIX
from .._types import Array, type_name
from .axes import ImageAxis, renamed
from .image import Image, Slices, naming
from .locations import is_remote
from .meaning import Meaning
from .optional import optional
from .request import Reading

_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8")
_TIFF_STARTS = (b"II", b"MM")
_METADATA = ("zarr.json", ".zarray", ".zgroup")
_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".npy")


def _mapped_npy(path: Path, dtype: str | None) -> Array:
    with path.open("rb") as file:
        return view_npy(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), dtype)


@dataclasses.dataclass(frozen=True)
class _Npy:
    """A .npy file that is mapped afresh for each read, as pages that a map has touched stay in the process's memory."""

    path: Path
    named_dtype: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, slices: Slices) -> Array:
        return _mapped_npy(self.path, self.named_dtype)[slices]


def _npy(path: Path, reading: Reading) -> Image:
    x = _mapped_npy(path, reading.dtype)
    cells = _Npy(path.absolute(), reading.dtype, x.shape, x.dtype)
    return Image(path, cells, Meaning((ImageAxis(),) * x.ndim), [1] * x.ndim, is_fortran=np.isfortran(x))


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in _METADATA)


def _not_a_store(path: Path) -> PoolError:
    """Return the refusal of a folder or a URL, with the first thing in it that could be read."""
    if is_remote(path) and not path.is_dir():
        found = (
            "is a file, and only a Zarr store is read at a URL: download it"
            if path.exists()
            else "does not exist, or may not be read"
        )
        return PoolError("input", f"{path} {found}.")
    inside = sorted(itertools.islice(path.iterdir(), 1000), key=str)
    if any(one.name.startswith(DRAFT_PREFIX) and one.is_file() for one in inside):
        return PoolError("input", f"{path} is the draft of a store whose writing has not finished.")
    images = (
        one for one in inside if not one.name.startswith(".") and (one.suffix.lower() in _SUFFIXES or is_store(one))
    )
    advice = (
        f"Give one image in it, such as {first}" if (first := next(images, None)) else "No image lies directly in it"
    )
    return PoolError("input", f"IN must be a file or a Zarr store, but {path} is a plain folder. {advice}.")


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _by_format(path: Path, reading: Reading) -> Image:
    is_folder = is_remote(path) or path.is_dir()
    if path.name in (*_METADATA, ".zattrs"):
        raise PoolError("input", f"it only describes a Zarr store; give its folder, {path.parent}.")
    if is_folder and not is_store(path):
        raise _not_a_store(path)
    start = b"" if is_folder else start_of(path)
    if reading.series and not start.startswith(_TIFF_STARTS):
        raise refusal("series", "unset, as only a TIFF holds several images", reading.series)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return _npy(path, reading)
    if is_folder:
        reader = "stores.reading"
    elif start.startswith(_TIFF_STARTS + _PICTURE_STARTS):
        reader = "tiff.reading" if start.startswith(_TIFF_STARTS) else "pictures"
    elif path.name.lower().endswith(".companion.ome"):
        raise PoolError("input", "it only describes an OME-TIFF dataset; give any one of that dataset's TIFF files.")
    else:
        raise PoolError("input", "this is not a .npy, PNG, JPEG or TIFF file, or a Zarr store.")
    image: Image = optional(reader).read(path, reading)
    return image


def open_image(path: Path, reading: Reading) -> Image:
    """Read what a file or a store says of itself. Only a PNG's or a JPEG's cells are decoded now."""
    _ = reading.limit  # a wrong limit is refused whatever the format
    if not is_remote(path) and stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise PoolError("input", f"IN must be a regular file or a folder; {path} is not.")
    with naming(path):
        image = _by_format(path, reading)
    return prepared(image, path, reading)


def prepared(image: Image, path: Path, reading: Reading) -> Image:
    """Check what a reader found at `path`, and apply `--axes` and `--ignore`."""
    if image.dtype.kind not in "biuf" and image.dtype.name != "bfloat16":
        raise PoolError("input", f"IN must hold integers, floats or booleans; {path} holds {image.dtype}.")
    type_name(image.dtype)
    if len(image.meaning.axes) != len(image.shape):
        detail = f"{path} describes {len(image.meaning.axes)} axes, but has the shape {list(image.shape)}."
        raise PoolError("input", detail)
    if reading.axes is not None:
        image = _with_axes(image, renamed(image.meaning.axes, reading.axes))
    if "calibration" in reading.ignored:
        image = replace(image, meaning=image.meaning.without_calibration(is_applied=False))
    return image


def _with_axes(image: Image, axes: tuple[ImageAxis, ...]) -> Image:
    """Rename the axes. The bands and the georeferencing are dropped if they would then lie on other axes."""
    old, new = image.meaning, replace(image.meaning, axes=axes)
    lost = set()
    if old.band_axis != new.band_axis and old.band_axis is not None:
        if len(old.calibrations) > 1:
            raise PoolError("axes", f"axes must leave the bands of {image.path} as c: each has its own calibration.")
        lost |= {"description of its channels"} if old.bands else set()
        new = replace(new, bands=old.mixed_bands(), roles=(), native=dict(old.native) | {"omero": None})
    if old.placement and any(old.letters.find(letter) != new.letters.find(letter) for letter in "YX"):
        new, lost = replace(new, placement=None), lost | {"georeferencing"}
    letters = dict(zip(old.letters, new.letters.replace("S", "C").lower(), strict=True))
    labels = {}
    for name, label in image.labels.items():
        own = "".join(letters.get(one, one) for one in label.meaning.letters)
        labels[name] = _with_axes(label, renamed(label.meaning.axes, own))
    return replace(image, meaning=replace(new, extras=old.extras | lost), labels=labels)


@contextlib.contextmanager
def called(file: Path, path: Path) -> Iterator[None]:
    """Have refusals name `path`, of which `file` may be a copy."""
    try:
        yield
    except PoolError as error:
        raise PoolError(error.parameter, str(error).replace(str(file), str(path))) from None


@contextlib.contextmanager
def opened(path: Path, reading: Reading) -> Iterator[Image]:
    """Open an input that may be a pipe. Its cells can be read until the block ends."""
    with seekable(path) as file, called(file, path):
        yield replace(open_image(file, reading), path=path)


def stored_values(path: Path, max_image_bytes: int | None) -> Array | None:
    """Return the cells of a PNG, JPEG or TIFF file, or None if it is none of these."""
    if not start_of(path).startswith(_TIFF_STARTS + _PICTURE_STARTS):
        return None
    reading = Reading(max_image_bytes=max_image_bytes, ignored=frozenset(["mask"]))
    return open_image(path, reading).loaded(reading).read()

"""Each format of input, as a `Volume`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from .. import _files as files
from .._errors import PoolError
from .._types import Array
from . import ome
from .axes import Axis, lettered
from .volume import Volume, reading

_TIFF_LETTERS = {"S": "c", "Q": "", "I": ""}  # samples; and tifffile's two letters for an axis without a meaning
_ZARR_NAMES = {"time": "t", "channel": "c", "band": "c"}


@dataclasses.dataclass(frozen=True)
class _Npy:
    """Mapped afresh for each read, as the pages that a map has touched stay in the process's memory."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, slices: tuple[slice, ...]) -> Array:
        return files.read(self.path)[0][slices]


def _npy(path: Path) -> Volume:
    x = files.read(path)[0]
    return Volume(path, _Npy(path, x.shape, x.dtype), [1] * x.ndim, [Axis("")] * x.ndim, is_fortran=np.isfortran(x))


def _image(path: Path) -> Volume:
    x = files.read(path)[0]
    return Volume(path, x, x.shape, [lettered(letter) for letter in "yxc"[: x.ndim]])


def _tiff(path: Path) -> Volume:
    try:
        from .._files.tiff import open_tiff  # noqa: PLC0415 - its codecs are optional
    except ModuleNotFoundError:
        raise PoolError("input", "images need an extra: run `pip install '.[images]'` in a clone.") from None
    stack = open_tiff(path)
    axes = [lettered(_TIFF_LETTERS.get(one, one.lower()), *stack.spacing.get(one, ())) for one in stack.axes]
    return Volume(path, stack, stack.chunks, axes, stack.nodata)


def _zarr(path: Path) -> Volume:
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group):
        return ome.read(path, node)
    given: Any = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")  # xarray's
    names = [(name or "").lower() for name in given or [""] * node.ndim]
    return Volume(path, node, node.chunks, [lettered(_ZARR_NAMES.get(name, name)) for name in names])


def _opener(path: Path) -> Any:
    if path.is_dir():
        return _zarr
    if path.exists() and not path.is_file():
        raise PoolError("input", f"IN must be a regular file or a folder; {path} is not.")
    with path.open("rb") as file:
        start = file.read(6)
    return _npy if start == np.lib.format.MAGIC_PREFIX else _tiff if start.startswith((b"II", b"MM")) else _image


def open_volume(path: Path) -> Volume:
    opener = _opener(path)
    with reading(path):
        volume: Volume = opener(path.absolute())  # a cluster's workers run in other folders
    shape, dtype = list(volume.cells.shape), volume.cells.dtype
    if not 2 <= len(shape) <= 5 or 0 in shape:
        raise PoolError("input", f"IN must have 2 to 5 axes, none of them empty; {path} has the shape {shape}.")
    if len(volume.axes) != len(shape):
        raise PoolError("input", f"{path} describes {len(volume.axes)} axes, but has the shape {shape}.")
    if dtype.kind not in "biuf":
        raise PoolError("input", f"IN must hold integers, floats or booleans; {path} holds {dtype}.")
    return volume

"""Each format of input, as a `Volume`."""

import base64
import contextlib
import dataclasses
import stat
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from .. import _files as files
from .._errors import PoolError, refusal
from .._files.spacing import Spacing
from .._types import Array, plain
from . import ome
from .axes import Axis, lettered
from .request import Request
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
        return files.read(self.path).array[slices]


def _lettered(letters: str, spacing: Spacing) -> list[Axis]:
    return [lettered(_TIFF_LETTERS.get(one, one.lower()), *spacing.get(one, (1.0, None))) for one in letters]


def _npy_or_image(path: Path, request: Request) -> Volume:
    op = str(request.keywords.get("op")).lower()
    x, metadata, notes = files.read(path, None, request.series, request.max_image_bytes, op)
    if metadata.axes:
        return Volume(path, x, x.shape, _lettered(metadata.axes, {}), notes=notes)
    return Volume(path, _Npy(path, x.shape, x.dtype), [1] * x.ndim, [Axis("")] * x.ndim, is_fortran=np.isfortran(x))


def _tiff(path: Path, series: int | None) -> Volume:
    try:
        from .._files import tiff, tiff_series, tiff_tags  # noqa: PLC0415 - their codecs are optional
    except ModuleNotFoundError:
        raise PoolError("input", "images need an extra: run `pip install '.[images]'` in a clone.") from None
    stack = tiff.open_tiff(path, series)
    with tiff_series.refusing_damage(), tiff_series.opened(path) as file:
        image = tiff_series.chosen(file, series)
        metadata = tiff_tags.metadata_of(file, image, stack.axes)
        notes = [*tiff_tags.notes_on(file, image, metadata)]
        notes += ["its georeferencing is not carried."] * bool(metadata.georeferencing)
        named = [f"{path}: {note}" for note in notes]
    return Volume(path, stack, stack.chunks, _lettered(stack.axes, stack.spacing), stack.nodata, notes=named)


def _xarray_nodata(array: Any) -> float | None:
    """Its `_FillValue`: in v2 the array's own fill value, and in v3 an attribute, which for a float is base64."""
    # Other writers name their axes as xarray does, and leave the fill value at 0.
    given = (array.fill_value or None) if "_ARRAY_DIMENSIONS" in array.attrs else None
    given = array.attrs.get("_FillValue", given)
    nodata: float | None = struct.unpack("<d", base64.b64decode(given))[0] if isinstance(given, str) else plain(given)
    return nodata


def _notes_on_zarr(path: Path, array: Any) -> Iterator[str]:
    if {"scale_factor", "add_offset"} & array.attrs.keys():
        yield f"{path}: its stored values are used; scale_factor and add_offset are neither applied nor carried."
    with contextlib.suppress(OSError, ValueError):  # the folder above need not be a group
        if {"ome", "multiscales"} & zarr.open_group(path.parent, mode="r").attrs.keys():
            yield f"{path}: it is one dataset of an OME-Zarr image; give {path.parent} to carry scales and units."


def _zarr(path: Path) -> Volume:
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group):
        return ome.read(path, node)
    given: Any = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")  # xarray's
    names = [(name or "").lower() for name in given or [""] * node.ndim]
    axes = [lettered(_ZARR_NAMES.get(name, name)) for name in names]
    return Volume(path, node, node.chunks, axes, _xarray_nodata(node), notes=list(_notes_on_zarr(path, node)))


def _opened(path: Path, request: Request) -> Volume:
    if path.is_dir():
        if request.series:
            raise refusal("series", "unset, as only a TIFF holds several images", request.series)
        return _zarr(path)
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    return _tiff(path, request.series) if is_tiff else _npy_or_image(path, request)


def open_volume(request: Request) -> Volume:
    path = request.input.absolute()  # a cluster's workers run in other folders
    if stat.S_IFMT(request.input.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise PoolError("input", f"IN must be a regular file or a folder; {path} is not.")
    with reading(path):
        volume = _opened(path, request)
    shape, dtype = list(volume.cells.shape), volume.cells.dtype
    if not 2 <= len(shape) <= 5 or 0 in shape:
        raise PoolError("input", f"IN must have 2 to 5 axes, none of them empty; {path} has the shape {shape}.")
    if len(volume.axes) != len(shape):
        raise PoolError("input", f"{path} describes {len(volume.axes)} axes, but has the shape {shape}.")
    if dtype.kind not in "biuf":
        raise PoolError("input", f"IN must hold integers, floats or booleans; {path} holds {dtype}.")
    return volume

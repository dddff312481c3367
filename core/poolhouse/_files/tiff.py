"""A TIFF's stored values, in their own type, with the file's own axes and its samples last."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from .._errors import PoolError
from .._types import Array
from .limits import check_decoded_size
from .metadata import Source
from .spacing import Spacing, spacing_of
from .tiff_series import chosen, opened, refusing_damage
from .tiff_tags import metadata_of, nodata_of, notes_on

_FAX = (2, 3, 4)  # compressions
_OPENING = threading.Lock()


@dataclasses.dataclass(frozen=True)
class _Layout:
    """How the image lies in its file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str
    """Ours."""
    order: tuple[int, ...]
    """The stored axis that each of ours is. Those that are left out have one cell."""
    offset: int | None
    """Of the pixels, if they are uncompressed and in one piece."""

    def arranged(self, stored: Array) -> Array:
        left_out = [axis for axis in range(stored.ndim) if axis not in self.order]
        return stored.transpose(*left_out, *self.order).squeeze(tuple(range(len(left_out))))

    def mapped(self, path: Path) -> Array:
        return np.asarray(np.memmap(path, self.dtype, "r", self.offset or 0, self.shape))


def _layout(file: Any, series: Any) -> _Layout:
    kept = [axis for axis, letter in enumerate(series.axes) if letter != "Q" or series.shape[axis] > 1]
    order = tuple(sorted(kept, key=lambda axis: series.axes[axis] == "S"))
    offset = series.dataoffset if series.keyframe.parent is file else None
    axes = "".join(series.axes[axis] for axis in order)
    return _Layout(tuple(series.shape), series.dtype.newbyteorder(file.byteorder), axes, order, offset)


def _chunks(series: Any) -> list[int]:
    """A tile or a strip, along the stored axes."""
    page = series.keyframe
    piece = {"Z": page.tiledepth, "Y": page.tilelength or page.rowsperstrip, "X": page.tilewidth or page.imagewidth}
    piece["S"] = page.shaped[-1]
    pieces = [(size, piece[letter]) for letter, size in zip(page.axes, page.shape, strict=True) if size > 1]
    chunks = [1] * len(series.shape)
    for axis, size in reversed(list(enumerate(series.shape))):
        if size > 1 and pieces:
            whole, part = pieces.pop()
            chunks[axis] = min(part or size, size) if whole == size else size
    return chunks


def _series(file: Any, number: int | None) -> Any:
    series = chosen(file, number)
    if (nodata := nodata_of(series.keyframe)) and series.dataoffset is None:
        for page in series:
            page.keyframe.nodata = nodata  # what a sparse file's absent tiles hold
    return series


def _decoded(path: Path, image: Any) -> Array:
    """tifffile's fax codec leaves the rest of some valid pages blank without a word, so libtiff's is used."""
    if image.keyframe.compression not in _FAX:
        return np.reshape(image.asarray(), image.shape)
    if image.keyframe.is_subifd or any(page.parent is not image.parent for page in image):
        raise ValueError("its fax pages are not the file's main ones")
    data = path.read_bytes()
    return np.stack([imagecodecs.tiff_decode(data, index=page.index) for page in image]).reshape(image.shape)


@functools.lru_cache(2)
def _decoder(path: Path, number: int | None, version: tuple[int, ...]) -> Any:
    """Kept, as opening a file reads the directory of every page."""
    import zarr  # noqa: PLC0415 - only `pyramid` needs it

    image = _series(opened(path), number)
    if image.keyframe.compression in _FAX:
        return _decoded(path, image)
    return zarr.open_array(image.aszarr(level=0), mode="r")


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with refusing_damage():
            yield
    except PoolError as error:
        raise PoolError(error.parameter, f"{path}: {error}") from None


@dataclasses.dataclass(frozen=True)
class Stack:
    """An image that is read a piece at a time. It holds no pixels and no open file, so it can be pickled."""

    path: Path
    series: int | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str
    chunks: tuple[int, ...]
    nodata: int | float | None
    spacing: Spacing
    _layout: _Layout

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        by_axis = dict(zip(self._layout.order, key, strict=False))
        stored_key = tuple(by_axis.get(axis, slice(None)) for axis in range(len(self._layout.shape)))
        with _naming(self.path):
            if self._layout.offset is not None:
                return np.array(
                    self._layout.arranged(self._layout.mapped(self.path)[stored_key]), self.dtype, order="C"
                )
            status = self.path.stat()
            with _OPENING:  # a forked process must not share the file's position
                decoder = _decoder(self.path, self.series, (os.getpid(), status.st_mtime_ns, status.st_size))
            return np.array(self._layout.arranged(decoder[stored_key]), self.dtype, order="C")


def open_tiff(path: Path, series: int | None = None) -> Stack:
    """`series` chooses among several images."""
    with _naming(path), opened(path) as file:
        image = _series(file, series)
        layout, chunks = _layout(file, image), _chunks(image)
        return Stack(
            path.resolve(),
            series,
            tuple(layout.shape[axis] for axis in layout.order),
            layout.dtype.newbyteorder("="),
            layout.axes,
            tuple(chunks[axis] for axis in layout.order),
            nodata_of(image.keyframe),
            spacing_of(file, image),
            layout,
        )


def read_tiff(path: Path, series: int | None, limit: int) -> Source:
    with refusing_damage(), opened(path) as file:
        image = _series(file, series)
        layout = _layout(file, image)
        if layout.offset is None:
            check_decoded_size(image.nbytes, limit)
        stored = _decoded(path, image) if layout.offset is None else layout.mapped(path)
        metadata = metadata_of(file, image, layout.axes)
        return Source(layout.arranged(stored), metadata, list(notes_on(file, image, metadata)))

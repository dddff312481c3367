"""A TIFF's stored values, in their own type, with the file's own axes and its samples last."""

import dataclasses
import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ..._types import Array
from ..image import Slices
from ..optional import optional
from .series import chosen, opened, refusing_damage
from .tags import nodata_of, recorded

_FAX = (2, 3, 4)  # compressions
_OPENING = threading.Lock()


def chunks_of(series: Any) -> list[int]:
    """Return the sizes of a tile or a strip, along the stored axes."""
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
        for page in (page for page in series if not all(page.databytecounts)):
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
    """Open a series for decoding. It is cached, as opening a file reads the directory of every page."""
    image = _series(opened(path), number)
    if image.keyframe.compression in _FAX:
        return _decoded(path, image)
    return optional("stores.whole_chunks").open_array(image.aszarr(level=0))


@dataclasses.dataclass(frozen=True)
class Cells:
    """A TIFF's cells, and how they lie in the file. They hold no pixels and no open file, so they can be pickled."""

    path: Path
    series: int | None
    stored_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    letters: str
    """The letters of the image's axes, as poolhouse orders them."""
    order: Sequence[int | None]
    """For each of those axes, this gives the stored one. An axis that only one side has is one cell long."""
    offset: int | None
    """The position of the pixels in the file, if they are uncompressed and in one piece."""

    def arranged_sizes(self, stored: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else stored[axis] for axis in self.order)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arranged_sizes(self.stored_shape)

    def _stored(self, key: Slices) -> Array:
        if self.offset is not None:
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.stored_shape))[key]
        if all(part.indices(size)[:2] == (0, size) for part, size in zip(key, self.stored_shape, strict=True)):
            with opened(self.path) as file:
                return _decoded(self.path, _series(file, self.series))
        status = self.path.stat()
        with _OPENING:  # a forked process must not share the file's position
            decoder = _decoder(self.path, self.series, (os.getpid(), status.st_mtime_ns, status.st_size))
        return np.asarray(decoder[key])

    def __getitem__(self, slices: Slices) -> Array:
        by_axis = dict(zip(self.order, slices, strict=True))
        with refusing_damage():
            stored = self._stored(tuple(by_axis.get(axis, slice(None)) for axis in range(len(self.stored_shape))))
        left_out = [axis for axis in range(stored.ndim) if axis not in self.order]
        shared = [axis for axis in self.order if axis is not None]
        return stored.transpose(*left_out, *shared).reshape(self.arranged_sizes(stored.shape))


def cells_in(path: Path, file: Any, series: Any, number: int | None) -> Cells:
    """Return the cells of a series, which the user chose by this number."""
    kept = [axis for axis, letter in enumerate(series.axes) if letter != "Q" or series.shape[axis] > 1]
    order: list[int | None] = [*sorted(kept, key=lambda axis: series.axes[axis] == "S")]
    letters = "".join(series.axes[axis] for axis in order)
    written, _ = recorded(series.keyframe)
    if series.kind in ("imagej", "ome") and "".join(one for one in written if one in letters) == letters:
        letters, order = written, [order[letters.index(one)] if one in letters else None for one in written]
    offset = series.dataoffset if series.keyframe.parent is file else None
    return Cells(path, number, tuple(series.shape), series.dtype.newbyteorder(file.byteorder), letters, order, offset)

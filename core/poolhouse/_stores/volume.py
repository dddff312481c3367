"""An input that is read a tile at a time, whatever its format."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import PoolError
from .._types import Array
from .axes import Axis

Slices = tuple[slice, ...]
_SPAN_BYTES = 32 * 2**20


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (PoolError, MemoryError):
        raise
    except Exception as error:  # every codec has errors of its own
        raise PoolError("input", f"{path} cannot be read: {error}") from None


@dataclasses.dataclass(frozen=True)
class Volume:
    path: Path
    cells: Any
    """It has a `shape` and a `dtype`, takes slices, and can be sent to another machine."""
    chunks: Sequence[int]
    """What must be decoded at once."""
    axes: Sequence[Axis]
    nodata: float | None = None
    ome: dict[str, Any] | None = None
    """Only for an OME-Zarr image: its metadata that also holds for a pyramid."""
    notes: Sequence[str] = ()
    is_fortran: bool = False
    holds_labels: bool = False

    @property
    def slowest_first(self) -> range:
        return range(len(self.axes))[:: -1 if self.is_fortran else 1]

    def pieces(self, tile: Slices) -> Iterator[Slices]:
        """Parts that each lie close together in the file. Around each cell, a map brings in up to megabytes."""
        span = 0
        for axis in self.slowest_first:
            span = span * self.cells.shape[axis] + tile[axis].stop - tile[axis].start - 1
        is_spread = span * self.cells.dtype.itemsize > _SPAN_BYTES
        for axis in self.slowest_first:
            start, stop, step = tile[axis].start, tile[axis].stop, self.chunks[axis]
            middle = max((start + stop) // 2 // step, start // step + 1) * step
            if is_spread and middle < stop:
                for half in (slice(start, middle), slice(middle, stop)):
                    yield from self.pieces((*tile[:axis], half, *tile[axis + 1 :]))
                return
        yield tile


@dataclasses.dataclass(frozen=True)
class Transposed:
    """A volume's cells with their axes in another order, and in this machine's byte order."""

    volume: Volume
    order: Sequence[int]

    @property
    def ndim(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.volume.cells.shape[axis] for axis in self.order)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.volume.cells.dtype.name))

    def __getitem__(self, slices: Slices) -> Array:
        out = np.empty([one.stop - one.start for one in slices], self.dtype)
        back = np.argsort(self.order)
        tile = tuple(slices[place] for place in back)
        with reading(self.volume.path):
            for piece in self.volume.pieces(tile):
                pairs = zip(piece, tile, strict=True)
                within = tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in pairs)
                out.transpose(back)[within] = self.volume.cells[piece]
        return out

"""An input of any format: its cells, which are read a piece at a time, and what they mean."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import PoolError
from .._types import Array
from .meaning import Meaning
from .request import Reading

Slices = tuple[slice, ...]
_SPAN_BYTES = 32 * 2**20


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into a refusal that names it."""
    try:
        yield
    except PoolError as error:
        raise (error if str(path) in str(error) else PoolError(error.parameter, f"{path}: {error}")) from None
    except Exception as error:  # every codec has errors of its own
        is_of_the_system = isinstance(error, OSError) and error.errno and error.filename
        if is_of_the_system or isinstance(error, MemoryError):
            raise
        raise PoolError("input", f"{path} cannot be read: {error.__cause__ or error}") from None


@dataclasses.dataclass(frozen=True)
class Converted:
    """Cells that pass through a function as they are read. The function is given a piece and its slices."""

    cells: Any
    dtype: np.dtype[Any]
    convert: Callable[[Array, Slices], Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.cells.shape)

    def __getitem__(self, slices: Slices) -> Array:
        return self.convert(self.cells[slices], slices)


@dataclasses.dataclass(frozen=True)
class Image:
    path: Path
    cells: Any
    """The cells have a `shape` and a `dtype`, take a slice for each axis, and can be sent to another machine."""
    meaning: Meaning
    chunks: Sequence[int]
    """The piece that must be decoded at once."""
    notes: Sequence[str] = ()
    """These tell the user what they might not expect of the values."""
    is_compressed: bool = False
    """A compressed image is subject to the limit on an image's size when it is read whole."""
    streams: bool = False
    """Whether `downsample` reads it a piece at a time, and not whole."""
    is_fortran: bool = False
    labels: Mapping[str, "Image"] = dataclasses.field(default_factory=dict)
    """The label images of an OME-Zarr image, by name."""
    coordinates: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The arrays that xarray keeps beside a variable, by the names of its axes."""
    shards: Sequence[int] | None = None
    shared_files: Sequence[Path] = ()
    """The image's files, if they hold other images too or depend on each other."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.cells.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the cells, in this machine's byte order."""
        dtype: np.dtype[Any] = self.cells.dtype
        return dtype.newbyteorder("=")

    @property
    def slowest_first(self) -> range:
        return range(len(self.shape))[:: -1 if self.is_fortran else 1]

    def check_replaceable(self, output: Path) -> None:
        if output.exists() and any(output.samefile(one) for one in self.shared_files):
            detail = f"{output} holds more than this image, or other files depend on it, and those would be lost"
            raise PoolError("OUT", f"OUT must have another name: {detail}.")

    def meaning_with(self, **changes: Any) -> "Image":
        return dataclasses.replace(self, meaning=dataclasses.replace(self.meaning, **changes))

    def read(self, slices: Slices | None = None) -> Array:
        with naming(self.path):
            cells: Array = self.cells[slices or tuple(slice(0, size) for size in self.shape) or ...]
        return cells

    def loaded(self, reading: Reading) -> "Image":
        """Return it with all its cells in one array, which is mapped if the file allows that."""
        if self.is_compressed:
            with naming(self.path):
                reading.check_decoded_size(math.prod(self.shape) * self.dtype.itemsize)
        return dataclasses.replace(self, cells=self.read(), chunks=[1] * len(self.shape), is_compressed=False)

    def pieces(self, tile: Slices) -> Iterator[Slices]:
        """Cut a tile into parts that each lie close together in the file. A map brings in megabytes around a cell."""
        span = 0
        for axis in self.slowest_first:
            span = span * self.shape[axis] + tile[axis].stop - tile[axis].start - 1
        is_spread = span * self.dtype.itemsize > _SPAN_BYTES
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
    """An image's cells with their axes in another order, and in this machine's byte order."""

    image: Image
    order: Sequence[int]

    @property
    def ndim(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.image.shape[axis] for axis in self.order)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.image.dtype

    def empty(self, shape: Sequence[int]) -> Array:
        cells = np.empty(shape, self.dtype)
        return np.ma.MaskedArray(cells, np.zeros(shape, bool)) if self.image.meaning.has_mask else cells

    def __getitem__(self, slices: Slices) -> Array:
        out = self.empty([one.stop - one.start for one in slices])
        back = np.argsort(self.order)
        tile = tuple(slices[place] for place in back)
        for piece in self.image.pieces(tile):
            pairs = zip(piece, tile, strict=True)
            within = [slice(part.start - whole.start, part.stop - whole.start) for part, whole in pairs]
            out[tuple(within[axis] for axis in self.order)] = self.image.read(piece).transpose(self.order)
        return out

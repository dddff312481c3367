"""An image and its overviews as uncompressed GeoTIFFs, which GDAL takes for one raster by their names."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import rasterio
from rasterio.windows import Window

from ..._arrays.operation import Region
from ..._downsampling.operation import Downsampling
from ..._errors import PoolError
from ..._types import Array
from ..downsampling import here, reduced_tile, tiles_of
from ..image import Slices
from ..meaning import Meaning
from ..opening import open_image
from ..reducing import DownsampledImage
from ..request import Reading
from .checked import CheckedFolder
from .writing import as_bands, created, stored_nodata

T = TypeVar("T")
U = TypeVar("U")


def _ahead(function: Callable[[T], U], items: Iterable[T], threads: int) -> Generator[U, None, None]:
    """Map on threads, with no more results waiting than there are threads."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: collections.deque[Future[U]] = collections.deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@dataclasses.dataclass(frozen=True)
class _InOrder:
    """A raster's cells, which have any bands last, with the axes of the image that it was made from."""

    cells: Any
    letters: str
    shape: tuple[int, ...]

    @property
    def dtype(self) -> Any:
        return self.cells.dtype

    def __getitem__(self, slices: Slices) -> Array:
        plane = tuple(slices[self.letters.index(letter)] for letter in "YX")
        cells: Array = self.cells[(*plane, slice(None))[: len(self.cells.shape)]]
        cells = cells[..., None] if cells.ndim < len(self.shape) else cells
        return cells if self.letters.startswith("YX") else cells.transpose(2, 0, 1)


class Overviews(NamedTuple):
    base: Path
    meaning: Meaning
    """The meaning of the image itself, whose axes are YX, YXS or bands before YX."""
    side: int
    """The side of a tile."""
    folder: CheckedFolder
    threads: int
    progress: Callable[[float], object]

    def _path(self, level: int) -> Path:
        return self.base.with_name(self.base.name + ".ovr" * level)

    def _created(self, level: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        """An overview keeps only what changes its cells' values. Bands lie apart, as those are quicker to write."""

        def create(**options: Any) -> Any:
            options |= {"interleave": "band", "tiled": True, "blockxsize": self.side, "blockysize": self.side}
            return rasterio.open(self._path(level), "w", opener=self.folder, **options)

        bands = as_bands(np.broadcast_to(0, shape), self.meaning.letters)
        meaning = Meaning(self.meaning.axes, self.meaning.nodata) if level else self.meaning
        return created(create, bands.shape, dtype, meaning, "GTiff")

    def _write(self, dataset: Any, region: Region, cells: Array) -> None:
        """Write some cells. Those that are masked in some bands only become nodata, as the bands share one mask."""
        letters, nodata = self.meaning.letters, self.meaning.nodata
        window = Window.from_slices(*(region[letters.index(letter)] for letter in "YX"))
        values = as_bands(np.ma.getdata(cells), letters)
        has_large_nodata = nodata is not None and stored_nodata(self.meaning, cells.dtype, "GTiff") is None
        if self.meaning.has_mask or has_large_nodata:
            masked = as_bands(np.ma.getmaskarray(cells), letters)
            missing = (masked | (values == nodata) if has_large_nodata else masked).all(0)
            if (masked & ~missing).any():
                if nodata is None:
                    cause = "its bands lack different cells, and a GeoTIFF's bands share one mask"
                    raise PoolError("nodata", f"nodata must be given, as a value that no valid cell has: {cause}.")
                values = np.where(masked, values.dtype.type(nodata), values)
            dataset.write_mask(~missing, window)
        dataset.write(values.astype(values.dtype.newbyteorder("="), copy=False), window=window)

    def _pass(self, found: DownsampledImage, works: Sequence[Downsampling], levels: Sequence[int | None]) -> None:
        """Read an image once. `levels` numbers the image itself, unless it is written already, and then each result."""
        image, letters = found.image, self.meaning.letters
        shapes = [image.shape, *(work.output_shape for work in works)]
        unit = [self.side if letter in "YX" else size for letter, size in zip(letters, image.shape, strict=True)]
        reduce = functools.partial(reduced_tile, found, works, compute=here(1))
        with contextlib.ExitStack() as stack:
            datasets = [
                None if level is None else stack.enter_context(self._created(level, shape, image.dtype))
                for level, shape in zip(levels, shapes, strict=True)
            ]
            for parts in stack.enter_context(contextlib.closing(_ahead(reduce, tiles_of(found, unit), self.threads))):
                for dataset, part in zip(datasets, parts, strict=True):
                    if dataset and part:
                        self._write(dataset, *part)
                        self.progress(part[1].size / math.prod(image.shape) if dataset is datasets[0] else 0)
                self.folder.check()
        self.folder.check()

    def _written(self, found: DownsampledImage, level: int) -> DownsampledImage:
        """Return a level that is on the disk, as an image to reduce in the place of `found`."""
        image, shape = open_image(self._path(level), Reading()), found.work.output_shape
        cells = _InOrder(image.cells, self.meaning.letters, shape)
        chunks = [self.side if letter in "YX" else 1 for letter in self.meaning.letters]
        return replace(found, image=replace(found.image, path=image.path, cells=cells, chunks=chunks, is_fortran=False))

    def write(self, levels: Sequence[DownsampledImage]) -> None:
        """Each of `levels` reduces the image to one overview. A mode or a median goes on from the overview before."""
        first = levels[0]
        if first.work.arithmetic.op not in ("mode", "median") or first.weights:
            return self._pass(first, [one.work for one in levels], range(len(levels) + 1))
        self._pass(first, [first.work], [0, 1])
        for level, (before, wanted) in enumerate(itertools.pairwise(levels), 1):
            source = self._written(before, level)
            pairs = zip(before.work.output_shape, wanted.work.output_shape, strict=True)
            factors = tuple(Fraction(*pair) for pair in pairs)
            self._pass(source, [replace(first.work, shape=source.image.shape, factors=factors)], [None, level + 1])

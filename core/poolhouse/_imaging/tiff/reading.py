"""A TIFF as an `Image`. tifffile finds its pages and checks that they are whole; GDAL reads those of a raster."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import PoolError
from ..._layer.missing import hidden_range
from ..._types import Array
from .. import sidecars
from ..compression import Compression
from ..image import Converted, Image, Slices
from ..meaning import Meaning
from ..optional import optional
from ..request import Reading
from . import imagej, ome, tags, vendors
from .cells import cells_in, chunks_of
from .series import chosen, opened, refusing_damage, shared_files, side_images

_LERC = 34887
_CODECS = {1: "none", 5: "lzw", 8: "deflate", 32946: "deflate", 32773: "packbits", 34925: "lzma", 50000: "zstd"}
_OF_SHAPED = {"shape", "axes", "truncated", *ome.SIZES.values(), *(f"{key}Unit" for key in ome.SIZES.values())}


def _meaning(file: Any, series: Any, letters: str, shape: Sequence[int]) -> Meaning:
    page = series.keyframe
    compression = Compression(_CODECS.get(page.compression, "other"), page.predictor > 1)
    meaning = replace(tags.meaning_of(page, letters), compression=compression)
    is_structured = page.shaped_description == page.description or page.is_imagej or page.is_ome
    if is_structured or vendors.vendors_of(file):  # it is no text, and would mislead a reader of the output
        meaning = replace(meaning, tags={key: one for key, one in meaning.tags.items() if key != tags.DESCRIPTION})
    if file.is_imagej and series.kind != "shaped":
        meaning = replace(imagej.read(meaning, page, file.imagej_metadata, shape), form="imagej")
    if file.is_ome and series.kind != "shaped":
        meaning = replace(ome.read(meaning, file, series, shape), form="imagej" if series.kind == "imagej" else "ome")
    if series.kind == "shaped":
        stated = file.shaped_metadata[file.series.index(series)]
        own = {key: value for key, value in stated.items() if key not in _OF_SHAPED}
        meaning = replace(meaning, axes=ome.with_sizes(meaning.axes, stated), tags=dict(meaning.tags) | own)
    meaning = vendors.read(meaning, file, series, shape)
    others = {f"{one.name.lower()} image" for one in side_images(file) if one is not series}
    meaning = replace(meaning, extras=meaning.extras | others)
    return imagej.with_palette_as_lut(meaning, page.dtype) if meaning.form or vendors.vendors_of(file) else meaning


def _has_mask_pages(file: Any, series: Any) -> bool:
    masks = [one.keyframe for one in file.series if one is not series and one.keyframe.is_mask]
    return any(mask.shaped[2:4] == series.keyframe.shaped[2:4] for mask in masks)


def _name_in_gdal(path: Path, file: Any, page: Any) -> str:
    """GDAL looks for masks and sidecars only when it is given a file's own name."""
    if page.parent is file and page.offset == file.pages.first.offset:
        return str(path)
    return f"GTIFF_DIR:off:{page.offset}:{page.parent.filehandle.path}"


def _as_raster(image: Image, file: Any, series: Any, reading: Reading) -> Image:
    page, path = series.keyframe, image.path.absolute()
    outer = image.shape[: -3 if image.meaning.letters.endswith("S") else -2]
    is_paged = len(series) == math.prod(outer) and image.shape[len(outer) :][:2] == (page.imagelength, page.imagewidth)
    names = [_name_in_gdal(path, file, one) for one in (series if is_paged else [page])]
    pages = np.reshape(names, outer if is_paged else [1] * len(outer))
    raster: Image = optional("rasters.reading").read(image.path, "GTiff", image.meaning, pages, reading)
    if is_paged and (not outer or page.compression == _LERC):
        return raster
    if page.compression == _LERC:  # tifffile would pass over the mask inside the data
        raise PoolError("input", "its LERC pages do not have the shape that its description gives.")
    # tifffile is quicker for a stack, and GDAL's mask would be that of the first page alone.
    found = replace(raster.meaning, axes=image.meaning.axes, has_mask=False, form=image.meaning.form)
    return replace(image, meaning=found)


def _snapped(nodata: float, least: float, most: float, cells: Array, slices: Slices) -> Array:
    stored = np.ma.getdata(cells)
    if (is_near := (stored >= least) & (stored <= most) & (stored != stored.dtype.type(nodata))).any():
        cells = cells.copy()
        np.ma.getdata(cells)[is_near] = nodata
    return cells


def _with_gdal_s_nodata(image: Image) -> Image:
    """GDAL takes floats that are close to nodata for missing too, and many files round the tag."""
    nodata = image.meaning.nodata
    if image.dtype.kind != "f" or not nodata or not math.isfinite(nodata):
        return image
    snap = functools.partial(_snapped, nodata, *hidden_range(nodata, image.dtype.name))
    return replace(image, cells=Converted(image.cells, image.dtype, snap), streams=not image.is_compressed)


def read(path: Path, reading: Reading) -> Image:
    with refusing_damage(), opened(path) as file:
        series = chosen(file, reading.series)
        page, cells = series.keyframe, cells_in(path.absolute(), file, series, reading.series)
        meaning = _meaning(file, series, cells.letters, cells.shape)
        image = Image(path, cells, meaning, cells.arranged_sizes(chunks_of(series)), is_compressed=cells.offset is None)
        beside = sidecars.of_input(path)
        has_mask = _has_mask_pages(file, series) or any(one.suffix.lower() == ".msk" for one in beside)
        if has_mask or beside or page.compression == _LERC or any(code in page.tags for code in tags.GDAL_TAGS):
            image = _as_raster(image, file, series, reading)
        if has_mask and not image.meaning.has_mask and "mask" not in reading.ignored:
            raise PoolError("input", "its mask is in a form that GDAL does not read; --ignore mask uses every cell.")
        image = _with_gdal_s_nodata(image) if reading.keeps_nodata else image
        shared = [*image.shared_files, *shared_files(file, series)]
        return replace(image, notes=list(tags.notes_on(page, image.meaning)), shared_files=shared)

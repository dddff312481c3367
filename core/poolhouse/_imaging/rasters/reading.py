"""A raster as an `Image`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from ..._arrays.cf import Calibration
from ..._downsampling.placement import Placement
from ..._errors import PoolError
from ..._types import Array
from .. import classes, sidecars
from ..axes import ImageAxis
from ..compression import Compression
from ..image import Image, Slices
from ..meaning import INVERTED, PREMULTIPLIED, Band, Meaning, is_grey_ramp, palette_of, telling
from ..request import Reading
from . import SETTINGS

_READ_DOMAINS = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC", "COLOR_PROFILE", "EXIF", "xml:XMP")


@contextlib.contextmanager
def _opened(name: Path | str, driver: str) -> Iterator[Any]:
    with rasterio.Env(**SETTINGS), rasterio.open(name, driver=driver) as dataset:
        yield dataset


@dataclasses.dataclass(frozen=True)
class _RasterCells:
    """A raster's cells: the axes of a stack, then rows, columns and any bands.

    Each read opens the file, so threads share nothing.
    """

    pages: Array
    """GDAL's name for each page, along the axes of the stack."""
    driver: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    has_mask: bool

    def _page(self, name: str, rows: slice, columns: slice, bands: slice | int = 0) -> Array:
        with _opened(name, self.driver) as dataset:
            where = {"indexes": dataset.indexes[bands], "window": Window.from_slices(rows, columns)}
            cells = dataset.read(**where)
            if self.has_mask:
                cells = np.ma.MaskedArray(cells, dataset.read_masks(**where) == 0)
        page: Array = cells.transpose(1, 2, 0) if cells.ndim == 3 else cells
        return page

    def __getitem__(self, slices: Slices) -> Array:
        names = np.asarray(self.pages[slices[: self.pages.ndim]])
        pages = [self._page(name, *slices[self.pages.ndim :]) for name in names.flat]
        joined = np.ma.stack(pages) if self.has_mask and pages[1:] else np.stack(pages) if pages[1:] else pages[0]
        return np.reshape(joined, names.shape + pages[0].shape)


def _placement(dataset: Any) -> Placement | None:
    points, crs = dataset.gcps
    crs = dataset.crs or crs
    found = Placement(
        crs.to_wkt(version="WKT2_2019") if crs else None,
        None if dataset.transform.is_identity else dataset.transform.to_gdal(),
        tuple(point.asdict() for point in points),
        dataset.rpcs and dataset.rpcs.to_dict(),
    )
    return found if any(found) else None


def _has_stored_mask(dataset: Any) -> bool:
    """Return whether the file stores a mask, as opposed to one that GDAL derives from alpha or nodata."""
    derived = {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}
    return any(not derived & set(flags) for flags in dataset.mask_flag_enums)


def _nodata(dataset: Any) -> float | None:
    """Return the value that marks a missing cell in every band, if there is one and rasterio's float is exact."""
    nodata, dtype = dataset.nodata, np.dtype(dataset.dtypes[0])
    if nodata is None or len(set(map(repr, dataset.nodatavals))) > 1 or "NODATA_VALUES" in dataset.tags():
        return None
    if dtype.kind == "f":
        return float(dtype.type(nodata))
    return int(nodata) if nodata.is_integer() and abs(nodata) < 2**53 else None


def _needs_mask(dataset: Any, reading: Reading) -> bool:
    """Return whether to read GDAL's mask, which also stands in for a nodata that is not a single value."""
    has_nodata = reading.keeps_nodata and any(MaskFlags.nodata in flags for flags in dataset.mask_flag_enums)
    is_stored = _has_stored_mask(dataset) and "mask" not in reading.ignored
    return is_stored or (has_nodata and _nodata(dataset) is None)


def _tags(dataset: Any) -> dict[str, Any]:
    """Return those that the file's own reader has not read."""
    read_already = ("TIFFTAG_",) if dataset.driver == "GTiff" else ("EXIF_", "COMMENT")
    tags = telling(dataset.tags())
    return {key: value for key, value in tags.items() if not key.startswith(read_already) and key != "NODATA_VALUES"}


def _domains(dataset: Any, band: int = 0) -> dict[str, dict[str, str]]:
    """Return the tags of other namespaces. Those that hold XML, or point to other files, cannot be carried."""
    names = [name for name in dataset.tag_namespaces(band) if name not in (*_READ_DOMAINS, "GEOLOCATION")]
    return {name: dataset.tags(band, name) for name in names if ":" not in name}


def _bands(dataset: Any, classes: dict[int, dict[str, str]]) -> tuple[Band, ...]:
    bands = tuple(
        Band(
            dataset.descriptions[at] or None,
            Calibration(dataset.scales[at], dataset.offsets[at]),
            dataset.units[at] or None,
            tags=telling(dataset.tags(index)),
            domains=_domains(dataset, index),
            classes=classes.get(index, {}),
        )
        for at, index in enumerate(dataset.indexes)
    )
    return bands if any(band != Band() for band in bands) else ()


def _colours(dataset: Any, stored: Meaning) -> dict[str, Any]:
    structure, roles = dataset.tags(ns="IMAGE_STRUCTURE"), [role.name for role in dataset.colorinterp]
    palette = None
    if structure.get("MINISWHITE") and "NBITS" not in dataset.tags(1, ns="IMAGE_STRUCTURE"):
        roles[0] = INVERTED  # GDAL makes up a palette for this
    elif roles[0] == "palette":
        roles[0], palette = "gray", palette_of(dataset.colormap(1))
    if PREMULTIPLIED in stored.roles and len(stored.roles) == len(roles):
        roles[stored.roles.index(PREMULTIPLIED)] = PREMULTIPLIED
    palette = None if palette is None or is_grey_ramp(palette) else palette
    is_converted = structure.get("SOURCE_COLOR_SPACE") in ("CMYK", "CIELAB")
    return {"roles": tuple(roles), "palette": palette, "icc_profile": None if is_converted else stored.icc_profile}


def _unused_sidecars(path: Path, dataset: Any) -> Iterator[str]:
    """Name the sidecars that GDAL could not read. It ignores them, so with a broken mask every cell would be valid."""
    for sidecar in sidecars.of_input(path):
        ending = sidecar.suffix.lower()
        if ending == ".msk" and not _has_stored_mask(dataset):
            raise PoolError("input", f"its mask {sidecar.name} is damaged, or is not one that GDAL wrote.")
        if sidecar in sidecars.world_files(path) and not _placement(dataset):
            raise PoolError("input", f"its world file {sidecar.name} must hold six numbers, one on each line.")
        is_used = dataset.crs if ending == ".prj" else ending in (".xml", ".msk") or _placement(dataset)
        if ending == ".dbf" or not is_used:
            yield f"sidecar {sidecar.name}"


def _compression(dataset: Any, stored: Meaning) -> Compression:
    """GDAL also knows of the second codec that LERC may have, and of cells that are packed into fewer bits."""
    name = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "").lower()
    is_packed = "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE") and stored.compression.codec == "none"
    return Compression(name) if name.startswith("lerc") else Compression("other") if is_packed else stored.compression


def _meaning(path: Path, dataset: Any, stored: Meaning, reading: Reading) -> Meaning:
    """Lay what GDAL finds over what the file's own tags say."""
    bands, colours = _bands(dataset, classes.read(path)), {} if stored.form else _colours(dataset, stored)
    has_classes = any(band.tags.get("LAYER_TYPE") == "thematic" or classes.are_thematic(band) for band in bands)
    keeps_labels = stored.holds_labels and (stored.palette is None or bool(stored.form))
    others = [name for name in dataset.tag_namespaces() if name not in _READ_DOMAINS]
    return replace(
        stored,
        nodata=_nodata(dataset),
        has_mask=_needs_mask(dataset, reading),
        holds_labels=has_classes or keeps_labels or colours.get("palette") is not None,
        compression=_compression(dataset, stored),
        bands=bands if bands and "C" not in stored.letters else stored.bands,
        placement=_placement(dataset),
        tags=dict(stored.tags) | _tags(dataset),
        native=dict(stored.native) | {"gdal": _domains(dataset)},
        extras=stored.extras | {*_unused_sidecars(path, dataset), *(f"{name} metadata" for name in others)},
        **colours,
    )


def read(path: Path, driver: str, stored: Meaning, pages: Array, reading: Reading) -> Image:
    """`stored` is what the file's own tags say. `pages` has GDAL's name for each page, along the axes of a stack."""
    with _opened(pages.flat[0], driver) as dataset:
        if "complex" in dataset.dtypes[0]:
            raise PoolError("input", f"IN must hold integers, floats or booleans; {path} holds {dataset.dtypes[0]}.")
        meaning = _meaning(path, dataset, stored, reading)
        shape = (*pages.shape, dataset.height, dataset.width, *[dataset.count] * (dataset.count > 1))
        chunks = [*[1] * pages.ndim, *dataset.block_shapes[0], dataset.count]
        cells = _RasterCells(pages, driver, shape, np.dtype(dataset.dtypes[0]), meaning.has_mask)
        is_compressed = driver != "GTiff" or dataset.compression is not None
    axes = (*meaning.axes[: pages.ndim + 2], ImageAxis("S"))[: len(shape)]
    meaning = replace(meaning, axes=axes, form=stored.form or (None if pages.ndim else "gdal"))
    image = Image(path, cells, meaning, list(map(min, chunks, shape)), (), is_compressed, streams=not is_compressed)
    has_table = any(one.suffix.lower() == ".dbf" for one in sidecars.of_input(path))
    return replace(image, shared_files=[path]) if has_table else image

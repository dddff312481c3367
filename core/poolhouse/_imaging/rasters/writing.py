"""An array and its meaning as a raster."""

import base64
import contextlib
import functools
import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.windows import Window

from ..._downsampling.placement import Placement
from ..._types import Array
from .. import classes
from ..compression import JPEG_QUALITY, Compression
from ..meaning import INVERTED, PREMULTIPLIED, RGB, Meaning, usual_roles
from . import SETTINGS

_TILE = 256


def as_bands(array: Array, letters: str) -> Array:
    return array[None] if array.ndim == 2 else np.moveaxis(array, -1, 0) if letters.startswith("YX") else array


def _roles(meaning: Meaning, driver: str, count: int) -> Sequence[str]:
    plain = usual_roles(count) if driver != "GTiff" else ("gray", *["undefined"] * (count - 1))
    return meaning.roles if len(meaning.roles) == count else plain


def creation_options(meaning: Meaning, driver: str, count: int) -> dict[str, Any]:
    """Return the options that tell GDAL what so many bands hold."""
    roles, options = _roles(meaning, driver, count), dict[str, Any]()
    if meaning.icc_profile:
        options["source_icc_profile"] = base64.b64encode(meaning.icc_profile).decode()
    if driver != "GTiff":
        return options | ({"quality": JPEG_QUALITY} if driver == "JPEG" else {})
    if meaning.palette is None:  # left to itself, GDAL takes the bands of bytes for colours and alpha
        kind = "RGB" if tuple(roles[:3]) == RGB else "MINISWHITE" if roles[0] == INVERTED else "MINISBLACK"
        options["photometric"] = kind
    if PREMULTIPLIED in roles:
        options["alpha"] = "PREMULTIPLIED"
    return options | {"interleave": "pixel" if meaning.letters.startswith("YX") else "band"}


def _place(dataset: Any, meaning: Meaning) -> None:
    crs, transform, gcps, rpcs = meaning.placement or Placement()
    if "AREA_OR_POINT" in meaning.tags and not gcps:  # with it, GDAL would read the points back a cell off
        dataset.update_tags(AREA_OR_POINT=meaning.tags["AREA_OR_POINT"])
    system = rasterio.CRS.from_wkt(crs) if crs else rasterio.CRS()
    if gcps and not transform:
        dataset.gcps = [GroundControlPoint(**point) for point in gcps], system
    elif crs:
        dataset.crs = system
    if transform:
        dataset.transform = rasterio.Affine.from_gdal(*transform)
    if rpcs:
        dataset.rpcs = RPC(**rpcs)


def _tag(dataset: Any, tags: Any, band: int = 0, domain: str | None = None) -> None:
    dataset.update_tags(band, domain, **{key: value for key, value in tags.items() if key not in ("bidx", "ns")})


def _describe(dataset: Any, meaning: Meaning, roles: Sequence[str]) -> None:
    _place(dataset, meaning)
    _tag(dataset, {key: value for key, value in meaning.tags.items() if key != "AREA_OR_POINT"})
    for domain, tags in meaning.native.get("gdal", {}).items():
        _tag(dataset, tags, domain=domain)
    if meaning.palette is not None:
        entries = meaning.palette[: 256 ** np.dtype(dataset.dtypes[0]).itemsize] >> 8
        dataset.write_colormap(1, dict(enumerate(map(tuple, entries.tolist()))))
        roles = ["palette", *roles[1:]]
    if roles[0] != INVERTED:
        known = ColorInterp.__members__ | {PREMULTIPLIED: ColorInterp.alpha}
        dataset.colorinterp = [known.get(role, ColorInterp.undefined) for role in roles]
    if meaning.holds_labels and meaning.palette is None:
        dataset.update_tags(1, LAYER_TYPE="thematic")
    bands = meaning.bands * (dataset.count if len(meaning.bands) == 1 else 1)
    if meaning.is_calibrated:
        dataset.scales, dataset.offsets = zip(*(band.calibration for band in bands), strict=True)
    for index, band in enumerate(bands, 1):
        dataset.set_band_description(index, band.name or "")
        dataset.set_band_unit(index, band.unit or "")
        for domain, tags in [(None, band.tags), *band.domains.items()]:
            _tag(dataset, tags, index, domain)


def _write_cells(dataset: Any, bands: Array, missing: Array | None) -> None:
    """Write some rows at a time, as rasterio copies what it is given."""
    step = dataset.block_shapes[0][0]  # a compressed block must be written only once
    rows = step * math.ceil(2**24 / step / bands[:, 0].nbytes)
    for top in range(0, dataset.height, rows):
        part = bands[:, top : top + rows]
        dataset.write(part, window=Window(0, top, dataset.width, part.shape[1]))
    if missing is not None:
        dataset.write_mask(~missing)


def stored_nodata(meaning: Meaning, dtype: np.dtype[Any], driver: str) -> float | None:
    """A JPEG's values are not exact, and neither is the float that rasterio takes for a large integer."""
    is_exact = driver != "JPEG" and (dtype.kind == "f" or abs(meaning.nodata or 0) < 2**53)
    return meaning.nodata if is_exact else None


@contextlib.contextmanager
def created(
    create: Callable[..., Any], shape: Sequence[int], dtype: np.dtype[Any], meaning: Meaning, driver: str
) -> Iterator[Any]:
    """Yield a new raster of bands, rows and columns that has all but its cells. `create` opens it for writing."""
    count, height, width = shape
    if driver == "JPEG" or (driver == "PNG" and (count > 1 or dtype != np.uint8)):
        meaning = replace(meaning, palette=None)
    options = {"nodata": stored_nodata(meaning, dtype, driver)} | creation_options(meaning, driver, count)
    with create(driver=driver, width=width, height=height, count=count, dtype=dtype.name, **options) as dataset:
        _describe(dataset, meaning, _roles(meaning, driver, count))
        yield dataset


def codec_options(compression: Compression, dtype: np.dtype[Any]) -> dict[str, Any]:
    predictor = {"predictor": 3 if dtype.kind == "f" else 2} if compression.has_predictor else {}
    quality = {"jpeg_quality": JPEG_QUALITY} if compression.codec == "jpeg" else {}
    return {"compress": compression.codec, "bigtiff": "IF_SAFER"} | predictor | quality


def _compression_options(compression: Compression, shape: Sequence[int], dtype: np.dtype[Any]) -> dict[str, Any]:
    """GDAL's own strips of 8 KB compress badly, so a large raster gets tiles, and a narrow one long strips."""
    if compression.codec == "none":
        return {}
    is_tiled = min(shape[1:]) > 2 * _TILE
    layout = {"tiled": True, "blockxsize": _TILE} if is_tiled else {}
    rows = _TILE if is_tiled else 16 * math.ceil(_TILE**2 / 16 / shape[2])
    return codec_options(compression, dtype) | {"blockysize": rows} | layout


def with_classes(sidecars: dict[str, Any], meaning: Meaning) -> dict[str, Any]:
    """Add the category names and attribute tables to the bytes of a raster's sidecars."""
    if not any(band.classes for band in meaning.bands):
        return sidecars
    return sidecars | {".aux.xml": classes.added_to(bytes(sidecars.get(".aux.xml", b"")), meaning.bands)}


@contextlib.contextmanager
def encoded(pixels: Array, mask: Array | None, meaning: Meaning, driver: str) -> Iterator[dict[str, memoryview]]:
    """Yield the bytes of a raster and of its sidecars, by what each adds to the raster's name.

    They are made in memory, as GDAL does not report every write that fails. All bands must share the mask.
    """
    bands, missing = as_bands(pixels, meaning.letters), None
    if mask is not None:
        missing = as_bands(mask, meaning.letters)[0]
    elif meaning.nodata is not None and stored_nodata(meaning, pixels.dtype, driver) is None:
        missing = (bands == meaning.nodata).all(0)
    with rasterio.Env(**SETTINGS), contextlib.ExitStack() as stack:
        main = stack.enter_context(rasterio.MemoryFile(filename="raster"))
        files = {"": main}
        for ending in (".aux.xml", ".msk"):
            beside = rasterio.MemoryFile(dirname=Path(main.name).parent.name, filename=f"raster{ending}")
            files[ending] = stack.enter_context(beside)
        options = _compression_options(meaning.compression, bands.shape, pixels.dtype) if driver == "GTiff" else {}
        with created(functools.partial(main.open, **options), bands.shape, pixels.dtype, meaning, driver) as dataset:
            _write_cells(dataset, bands, missing)
        yield with_classes(
            {ending: memoryview(file.getbuffer()) for ending, file in files.items() if len(file)}, meaning
        )


def geotiff_tags(meaning: Meaning) -> list[Any]:
    """Return the tags that GDAL writes for this placement, for a stack that tifffile writes."""
    with rasterio.MemoryFile() as file:
        with file.open("GTiff", 1, 1, 1, dtype="uint8") as dataset:
            _place(dataset, meaning)
        with tifffile.TiffFile(io.BytesIO(file.read())) as tiff:
            return [tag.astuple() for tag in tiff.pages.first.tags.values() if tag.code >= 2**15]

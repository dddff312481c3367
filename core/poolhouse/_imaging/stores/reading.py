"""A Zarr array or an OME-Zarr image, as an `Image`."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..._arrays import cf
from ..._errors import PoolError, shown
from ..._types import Array
from ..compression import Compression
from ..image import Converted, Image, Slices
from ..meaning import Band, Meaning, telling
from ..request import Reading
from . import collections, ome
from .coordinates import located
from .places import store_at

_USED = (*cf.MISSING, *cf.PACKING, "_Unsigned", "units", "_ARRAY_DIMENSIONS", "coordinates", "grid_mapping", "_CRS")


def _decoded(decoding: cf.Decoding, cells: Array, slices: Slices) -> Array:
    return decoding.decode(cells)


def _masked(valid: Any, cells: Array, slices: Slices) -> Array:
    return np.ma.MaskedArray(cells, valid[slices] == 0)


def _bands(meaning: Meaning, attributes: dict[str, Any], shape: Sequence[int]) -> tuple[tuple[Band, ...], list[str]]:
    """Return the bands, and the attributes that were used for them. Where bands differ, rioxarray makes lists."""
    count = shape[meaning.band_axis] if meaning.band_axis is not None and len(shape) == len(meaning.axes) else 1
    lists = {key: one for key, one in attributes.items() if isinstance(one, list) and len(one) == count}
    lists = {key: one for key, one in lists.items() if key in ("long_name", "units", *cf.BAND_PACKING)}
    unit = attributes.get("units") if isinstance(attributes.get("units"), str) else None
    calibrations = cf.Calibration.of_bands(lists) or [cf.Calibration.of(attributes)] * count
    bands = tuple(
        replace(band, name=name or band.name, calibration=calibration, unit=own_unit or None)
        for band, name, calibration, own_unit in zip(
            meaning.bands or [Band()] * count,
            lists.get("long_name", [None] * count),
            calibrations,
            lists.get("units", [unit] * count),
            strict=True,
        )
    )
    return bands if any(band != Band() for band in bands) else (), list(lists)


def _image(path: Path, array: Any, meaning: Meaning, attributes: dict[str, Any], reading: Reading) -> Image:
    """Add what the array's own attributes say, by the CF conventions."""
    stated = {key: value for key, value in attributes.items() if reading.keeps_nodata or key not in cf.MISSING}
    decoding = cf.Decoding.of(stated, array.dtype)
    cells = Converted(array, decoding.dtype, functools.partial(_decoded, decoding))
    bands, used = _bands(meaning, attributes, array.shape)
    tags = {key: value for key, value in attributes.items() if key not in (*_USED, *used)}
    nodata = meaning.nodata if decoding.nodata is None else decoding.nodata
    meaning = replace(meaning, nodata=nodata, bands=bands, tags=dict(meaning.tags) | telling(tags))
    meaning = replace(meaning, compression=Compression("other" if array.compressors else "none"))
    return Image(path, cells, meaning, array.chunks, is_compressed=True, streams=True, shards=array.shards)


def _parent(path: Path) -> Any:
    """Return the group that holds this array or image, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        return zarr.open_group(store_at(path.resolve().parent), mode="r")
    return None


def _is_listed_as_labels(path: Path) -> bool:
    """A label image may lie some folders below the group that lists it."""
    place = path.resolve()
    for folder in (one for one in place.parents if one.name == "labels"):
        with contextlib.suppress(OSError, ValueError):
            listed = ome.attributes_of(zarr.open_group(store_at(folder), mode="r")).get("labels")
            if isinstance(listed, list) and any(place.is_relative_to(folder / str(name)) for name in listed):
                return True
    return False


def _labels(path: Path, group: zarr.Group, reading: Reading) -> dict[str, Image]:
    if not isinstance(group.get("labels"), zarr.Group):
        return {}
    names, found = ome.attributes_of(group["labels"]).get("labels", []), {}
    for name in names:
        if {"..", ".", ""} & set(str(name).split("/")) or not isinstance(group.get(f"labels/{name}"), zarr.Group):
            raise PoolError("input", f"{path} lists the label image {shown(name)}, which is not in its group labels.")
        label = _ome_image(path / "labels" / name, group[f"labels/{name}"], reading)
        found[name] = label.meaning_with(holds_labels=True)
    return found


def _ome_image(path: Path, group: Any, reading: Reading) -> Image:
    """Read the full resolution of the first multiscale."""
    multiscale = ome.first_multiscale(path, group)
    array = group[multiscale.datasets[0].path]
    image = _image(path, array, ome.meaning_of(group, multiscale, array.shape), cf.attributes_of(array), reading)
    labels = _labels(path, group, reading)
    if name := ome.mask_of(multiscale):
        valid = labels.pop(name).cells
        if "mask" not in reading.ignored:
            cells = Converted(image.cells, image.dtype, functools.partial(_masked, valid))
            image = replace(image, cells=cells).meaning_with(has_mask=True)
    stored = set(group["labels"].group_keys()) if isinstance(group.get("labels"), zarr.Group) else set()
    unlisted = stored - {str(one).split("/")[0] for one in (*labels, name)}
    extras = {*(f"label image {one}" for one in labels), *(f"group labels/{one}" for one in unlisted)}
    return replace(image, labels=labels).meaning_with(extras=image.meaning.extras | extras)


def _variable(path: Path, array: Any, reading: Reading) -> Image:
    """Read a plain array, with the coordinates that xarray keeps beside it."""
    attributes, group = cf.attributes_of(array), _parent(path)
    meaning, stored = located(group, array, attributes)
    image = replace(_image(path, array, meaning, attributes, reading), coordinates=stored)
    if group is not None and {"ome", "multiscales"} & group.attrs.keys():
        note = f"it is one dataset of an OME-Zarr image; give {path.parent} to carry scales and units."
        image = replace(image, notes=[note])
    is_of_labels = group is not None and "image-label" in ome.attributes_of(group)
    return image.meaning_with(holds_labels=is_of_labels or "flag_meanings" in attributes)


def read(path: Path, reading: Reading) -> Image:
    node = zarr.open(store_at(path), mode="r")
    if isinstance(node, zarr.Group) and not collections.is_image(node):
        raise collections.refusal_of(path, node)
    image = _ome_image(path, node, reading) if isinstance(node, zarr.Group) else _variable(path, node, reading)
    return image.meaning_with(holds_labels=True) if _is_listed_as_labels(path) else image

"""OME-XML, which describes an OME-TIFF."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from ..._types import Array
from .. import units
from ..axes import ImageAxis
from ..meaning import Band, Meaning

SIZES = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_PLANE_VALUES = ("DeltaT", "ExposureTime", "PositionX", "PositionY", "PositionZ")
_PLAIN_CHANNEL = {"ID", "Name", "Color", "SamplesPerPixel"}
_OUTDATED = ("ROI", "ROIRef", "Plate", "Screen", "Project", "Dataset", "Folder")
"""These elements count in the old pixels, or point to other images."""
_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"

ElementTree.register_namespace("", _NAMESPACE)


def _kind(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def with_sizes(axes: Sequence[ImageAxis], stated: Mapping[str, Any]) -> tuple[ImageAxis, ...]:
    """Give the axes the sizes that a Pixels element's attributes state."""
    keys = [SIZES.get(axis.letter, "") for axis in axes]
    return tuple(
        axis.sized(stated.get(key), stated.get(f"{key}Unit", "s" if axis.letter == "T" else "um")) if key else axis
        for axis, key in zip(axes, keys, strict=True)
    )


def as_sizes(axes: Sequence[ImageAxis]) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for axis in axes:
        if axis.letter in SIZES and axis.scale and axis.unit and units.suits(axis.unit, axis.letter):
            stated |= {SIZES[axis.letter]: axis.scale, f"{SIZES[axis.letter]}Unit": units.for_ome(axis.unit)}
    return stated


def _band(channel: Element) -> Band:
    colour = None
    with contextlib.suppress(KeyError, ValueError):
        colour = f"{int(channel.attrib['Color']) % 2**32 >> 8:06X}"  # it is RGBA, as a signed integer
    return Band(channel.get("Name") or None, colour=colour)


def _planes(pixels: Element, letters: str, shape: Sequence[int]) -> dict[str, Array]:
    """Return the values of the Plane elements. A plane that has no such value gets NaN."""
    sizes = [size if letter in "TCZ" else 1 for letter, size in zip(letters, shape, strict=True)]
    found: dict[str, Array] = {}
    for plane in pixels.findall("{*}Plane"):
        where = tuple(int(plane.get(f"The{letter}", 0)) for letter in letters)
        for name in _PLANE_VALUES:
            if name in plane.attrib and all(0 <= at < size for at, size in zip(where, sizes, strict=True)):
                found.setdefault(name, np.full(sizes, np.nan))[where] = float(plane.attrib[name])
                if unit := plane.get(f"{name}Unit"):
                    found.setdefault(f"{name}Unit", np.full(sizes, unit, object))[where] = unit
    return found


def _follow(positions: Array, at: int, step: float | None) -> bool:
    """Return whether the planes' positions rise by this step along that axis.

    They do not in a stack taken downwards.
    """
    return step is not None and bool(np.allclose(np.diff(positions, axis=at), step, rtol=0.05))


def _with_position(at: int, axis: ImageAxis, planes: Mapping[str, Array]) -> ImageAxis:
    name = f"Position{axis.letter}"
    if name not in planes or not axis.unit or math.isnan(position := planes[name].flat[0]):
        return axis
    unit = units.named(planes[f"{name}Unit"].flat[0]) if f"{name}Unit" in planes else axis.unit
    if axis.letter == "Z" and not _follow(planes[name], at, units.converted(axis.scale or 0, axis.unit, unit)):
        return axis
    return axis._replace(offset=units.converted(float(position), unit, axis.unit))


def _own_image(root: Element, file: Any, series: Any) -> Element | None:
    images = root.findall("{*}Image")
    if len(images) == len(file.series):
        return images[int(file.series.index(series))]
    fallback = images[0] if file.is_mmstack else None
    return next((image for image in images if image.get("Name", "") == series.name), fallback)


def _about_one_image(root: Element, image: Element) -> str:
    """Return the XML that still holds for a smaller copy of this image."""
    root.attrib.pop("UUID", None)
    levels = [one.get("ID") for one in root.iter() if one.get("Namespace", "").endswith("PyramidResolution")]
    for parent in list(root.iter()):
        for child in list(parent):
            is_other = _kind(child) == "Image" and child is not image
            if is_other or _kind(child) in (*_OUTDATED, "TiffData", "Plane") or child.get("ID", "") in levels:
                parent.remove(child)
    return ElementTree.tostring(root, "unicode")


def read(meaning: Meaning, file: Any, series: Any, shape: Sequence[int]) -> Meaning:
    root = ElementTree.fromstring(file.ome_metadata)
    image = _own_image(root, file, series)
    pixels = None if image is None else image.find("{*}Pixels")
    if image is None or pixels is None:
        return replace(meaning, extras=meaning.extras | {"OME metadata"})
    channels, letters = pixels.findall("{*}Channel"), meaning.letters
    bands, planes = tuple(map(_band, channels)), _planes(pixels, letters, shape)
    count = shape[letters.index("C")] if "C" in letters else 1
    has_bands = len(bands) == count and any(one != Band() for one in bands)
    kinds = {_kind(one) for one in (*root, *image) if len(one) or one.attrib or one.text} - {"Image", "Pixels"}
    extras = {f"OME {kind}" for kind in kinds if not kind.endswith("Ref")}
    if any(channel.attrib.keys() - _PLAIN_CHANNEL for channel in channels):
        extras.add("OME channel settings")
    if pixels.get("SignificantBits", bits := str(8 * series.dtype.itemsize)) != bits:
        extras.add("OME SignificantBits")
    name = image.get("Name", "")
    return replace(
        meaning,
        axes=tuple(_with_position(at, axis, planes) for at, axis in enumerate(with_sizes(meaning.axes, pixels.attrib))),
        bands=bands if has_bands else meaning.bands,
        planes=planes,
        name=None if re.fullmatch(r"(Image ?\d+)?", name) else name,
        native=dict(meaning.native) | {"ome": _about_one_image(root, image)},
        extras=meaning.extras | extras,
    )


def suits(shape: Sequence[int], dtype: str, letters: str) -> bool:
    is_image = re.fullmatch("[TZC]*YXS?", letters) and len(set(letters)) == len(letters)
    return bool(is_image) and dtype in _TYPES and (letters[-1] != "S" or shape[-1] > 1)


def _plane_attributes(meaning: Meaning, sizes: Sequence[int]) -> list[dict[str, Any]]:
    """Return those of each plane: what the input's planes had, and else what follows from the axes."""
    planes: dict[str, Any] = {}
    for axis, indices in zip(meaning.axes, np.indices(sizes, sparse=True), strict=True):
        if axis.letter in "ZYX" and axis.offset and axis.unit and units.suits(axis.unit, axis.letter):
            name = f"Position{axis.letter}"
            if name not in meaning.planes:
                planes |= {name: axis.offset + indices * (axis.scale or 1), f"{name}Unit": units.for_ome(axis.unit)}
    columns = {
        name: np.broadcast_to(one, sizes).ravel().tolist() for name, one in (planes | dict(meaning.planes)).items()
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [{name: value for name, value in row.items() if value == value} for row in rows]


def _channel_attributes(band: Band) -> dict[str, Any]:
    colour = band.colour and int.from_bytes(bytes.fromhex(f"{band.colour}FF"), signed=True)
    return {"Name": band.name, "Color": colour}


def _grafted(generated: str, source: str) -> str:
    """Put the new Pixels element into the input's XML, which keeps its instruments, annotations and channels."""
    root = ElementTree.fromstring(source)
    [image], [new] = root.findall("{*}Image"), ElementTree.fromstring(generated).findall("{*}Image/{*}Pixels")
    [old] = image.findall("{*}Pixels")
    if old.tag != new.tag:  # it follows an older schema
        return generated
    channels = old.findall("{*}Channel")
    if [old.get("SizeC"), len(channels)] == [new.get("SizeC"), len(new.findall("{*}Channel"))]:
        new[: len(channels)] = channels
    image[list(image).index(old)] = new
    return '<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "unicode")


def description(pixels: Array, meaning: Meaning) -> bytes:
    letters = meaning.letters
    sizes = [size if letter in "TCZ" else 1 for letter, size in zip(letters, pixels.shape, strict=True)]
    by_letter = dict(zip(letters, pixels.shape, strict=True))
    stated = as_sizes(meaning.axes) | {"Plane": _plane_attributes(meaning, sizes) or ""}
    if len(meaning.bands) == by_letter.get("C", 1):
        stated["Channel"] = [_channel_attributes(band) for band in meaning.bands]
    if meaning.name:
        stated["Name"] = meaning.name
    xml: Any = tifffile.OmeXml()
    stored = (math.prod(sizes), 1, 1, by_letter["Y"], by_letter["X"], by_letter.get("S", 1))
    xml.addimage(pixels.dtype, pixels.shape, stored, axes=letters, **stated)
    generated = str(xml.tostring(declaration=True))
    return (_grafted(generated, meaning.native["ome"]) if "ome" in meaning.native else generated).encode()

"""The metadata of an OME-Zarr image: 0.4 or 0.5 is read, and 0.5 is written."""

import importlib.metadata
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from yaozarrs import v05

from ..._downsampling.levels import cumulative
from ..._downsampling.params import Factors
from ..._errors import PoolError, shown
from ..axes import ImageAxis
from ..meaning import Band, Meaning, usual_roles

_METHOD = "poolhouse.pyramid"
"""Stores hold this name, with `kwargs` and perhaps `mask` beside it: every later release must read them."""
KEYS = ("ome", "multiscales", "omero", "image-label", "_creator")
"""The attributes of a group that are OME-Zarr's own. In 0.5 they all lie under the first."""
_LETTERS = {"time": "T", "channel": "C"}
_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF", "alpha": "000000"}
_PLAIN_AXIS = {"name", "type", "unit"}
_PLAIN_CHANNEL = {"label", "color", "window"}


def attributes_of(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _validated(given: Any) -> v05.Multiscale:
    """0.4 and 0.5 define a multiscale alike."""
    with warnings.catch_warnings(action="ignore"):  # about units that the specification does not list
        return v05.Multiscale.model_validate(given)


def first_multiscale(path: Path, group: Any) -> v05.Multiscale:
    ome = attributes_of(group)
    version = ome.get("version") or ome["multiscales"][0].get("version", "0.4")
    if version not in ("0.4", "0.5"):
        raise PoolError("input", f"IN must be OME-Zarr 0.4 or 0.5; {path} is {shown(version)}.")
    try:
        return _validated(ome["multiscales"][0])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ["multiscales", *first["loc"]]))
        raise PoolError("input", f"{path} is not valid OME-Zarr: {where}: {first['msg']}") from None


def _axes(multiscale: v05.Multiscale) -> tuple[ImageAxis, ...]:
    """Return the axes. Those of space that have other names are taken as z, y and x by their order."""
    scales, offsets = np.ones(len(multiscale.axes)), np.zeros(len(multiscale.axes))
    for step in (*multiscale.datasets[0].coordinateTransformations, *(multiscale.coordinateTransformations or ())):
        if isinstance(step, v05.ScaleTransformation):
            scales, offsets = scales * step.scale, offsets * step.scale
        else:
            offsets = offsets + step.translation
    space = [axis.name for axis in multiscale.axes if axis.type == "space"]
    letters = map(str.upper, space) if set(space) <= set("zyx") else "ZYX"[-len(space) :]
    in_space = dict(zip(space, letters, strict=True))
    return tuple(
        ImageAxis(
            in_space.get(axis.name) or _LETTERS.get(axis.type or "", "Q"),
            axis.name,
            scale if scale != 1 or axis.unit else None,
            axis.unit,
            offset if offsets.any() else None,
            axis.type,
        )
        for axis, scale, offset in zip(multiscale.axes, scales.tolist(), offsets.tolist(), strict=True)
    )


def _ours(multiscale: v05.Multiscale) -> dict[str, Any]:
    metadata = multiscale.metadata or {}
    return metadata if metadata.get("method") == _METHOD else {}


def mask_of(multiscale: v05.Multiscale) -> str | None:
    """Return the name of the label image that is 0 where a cell is missing."""
    return _ours(multiscale).get("mask")


def _beyond(entry: Mapping[str, Any], plain: set[str]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in plain and value is not None}


def _band(channel: Mapping[str, Any]) -> Band:
    colour, window = str(channel.get("color", "")).lstrip("#").upper(), channel.get("window") or {}
    return Band(
        channel.get("label") or None,
        colour=colour if re.fullmatch("[0-9A-F]{6}", colour) else None,
        window=(window["start"], window["end"]) if window.keys() >= {"start", "end"} else None,
    )


def meaning_of(group: Any, multiscale: v05.Multiscale, shape: Sequence[int]) -> Meaning:
    ome, axes = attributes_of(group), _axes(multiscale)
    native = {
        name: {key: value for key, value in ome[name].items() if key not in ("version", "source")}
        for name in ("omero", "image-label")
        if ome.get(name) is not None
    }
    axes_more = {one["name"]: more for one in ome["multiscales"][0]["axes"] if (more := _beyond(one, _PLAIN_AXIS))}
    channels, label = native.get("omero", {}).get("channels") or [], native.get("image-label", {})
    count = math.prod(size for axis, size in zip(axes, shape, strict=False) if axis.letter == "C")
    bands = tuple(map(_band, channels)) if len(channels) == count else ()
    roles = tuple(band.name for band in bands if band.name)
    nodata = _ours(multiscale).get("kwargs", {}).get("nodata")
    extras = {
        "further multiscales": ome["multiscales"][1:],
        "omero settings": native.get("omero", {}).keys() - {"channels"}
        or any(_beyond(one, _PLAIN_CHANNEL) for one in channels),
        **{f"{key} of its axes": True for more in axes_more.values() for key in more},
        "label colours": label.get("colors"),
        "label properties": label.get("properties"),
    }
    members = {name for name in group.group_keys() if name != "labels"}
    members -= {dataset.path.split("/")[0] for dataset in multiscale.datasets}
    extras |= {f"group {name}": True for name in members}
    return Meaning(
        axes,
        nodata=float(nodata) if isinstance(nodata, str) else nodata,
        holds_labels="image-label" in native or bool(re.search("mode|label", multiscale.type or "")),
        bands=bands,
        roles=roles if roles == usual_roles(count) else (),
        name=multiscale.name or None,
        tags={key: value for key, value in group.attrs.items() if key not in KEYS},
        form="ome",
        native=native | {"axes": axes_more},
        extras=frozenset(name for name, is_there in extras.items() if is_there),
    )


def with_ground_sizes(meaning: Meaning) -> tuple[ImageAxis, ...]:
    """Give a projected raster's rows and columns the size that its cells have on the ground."""
    crs, transform = (meaning.placement or (None, None))[:2]
    if not (crs and transform and crs.startswith("PROJ") and 'UNIT["metre"' in crs.rpartition("CS[")[2]):
        return meaning.axes
    sizes = {"X": math.hypot(transform[1], transform[4]), "Y": math.hypot(transform[2], transform[5])}
    return tuple(axis if axis.scale else axis.sized(sizes.get(axis.letter), "m") for axis in meaning.axes)


def _dataset(level: int, axes: Sequence[ImageAxis], factors: Factors) -> dict[str, Any]:
    """`factors` lead from the first dataset to this one. A cell's coordinate is that of its centre."""
    blocks = [(axis.scale or 1.0, axis.offset or 0.0, float(f)) for axis, f in zip(axes, factors, strict=True)]
    steps = [
        {"type": "scale", "scale": [scale * size for scale, _, size in blocks]},
        {"type": "translation", "translation": [offset + scale * (size - 1) / 2 for scale, offset, size in blocks]},
    ]
    return {"path": str(level), "coordinateTransformations": steps}


def with_roles_as_channels(meaning: Meaning, dtype: np.dtype[Any]) -> Meaning:
    """OME-Zarr has no RGB, so a viewer learns it from the colours of the channels. Their names keep the roles."""
    if not meaning.roles[1:] or not set(meaning.roles) & _COLOURS.keys() or len(meaning.bands) == 1:
        return meaning
    window = (0, 255) if dtype == np.uint8 else None
    bands = []
    for band, role in zip(meaning.bands or [Band()] * len(meaning.roles), meaning.roles, strict=False):
        colour = band.colour or _COLOURS.get(role, "FFFFFF")
        bands.append(replace(band, name=band.name or role, colour=colour, window=band.window or window))
    return replace(meaning, bands=tuple(bands))


def _omero(meaning: Meaning, channels: int, range_of: Callable[[int], tuple[float, float]]) -> dict[str, Any] | None:
    """Describe the channels.

    OME-Zarr needs a colour and a window for each named one, so `range_of` gives a channel's least and greatest value.
    """
    if meaning.native.get("omero") is not None:
        return dict(meaning.native["omero"])
    if len(meaning.bands) != channels or not any(band.name or band.colour or band.window for band in meaning.bands):
        return None
    described = []
    for at, band in enumerate(meaning.bands):
        least, most = (0, 255) if band.window == (0, 255) else range_of(at)
        start, end = band.window or (least, most)
        window = {"min": min(least, start), "max": max(most, end), "start": start, "end": end}
        label = {"label": band.name} if band.name else {}
        described.append({"color": band.colour or "FFFFFF", "window": window} | label)
    return {"channels": described}


def _image_label(meaning: Meaning) -> dict[str, Any] | None:
    if meaning.palette is None:
        return meaning.native.get("image-label")
    colours = enumerate((meaning.palette >> 8).tolist())
    return {"colors": [{"label-value": at, "rgba": rgba} for at, rgba in colours if at < 256 or any(rgba[:3])]}


def attributes(
    meaning: Meaning,
    shape: Sequence[int],
    keywords: dict[str, Any],
    steps: Sequence[Factors],
    range_of: Callable[[int], tuple[float, float]],
    mask: str | None = None,
) -> dict[str, Any]:
    """Return what goes under `ome` in the attributes of an image's group."""
    axes = with_ground_sizes(meaning)
    multiscale = {
        "name": meaning.name,
        "axes": [{"name": axis.label, "type": axis.type, "unit": axis.unit} for axis in axes],
        "datasets": [_dataset(at, axes, factors) for at, factors in enumerate(cumulative([(1,) * len(axes), *steps]))],
        "type": keywords["op"],
        "metadata": {"method": _METHOD, "version": importlib.metadata.version("poolhouse"), "kwargs": keywords}
        | ({"mask": mask} if mask else {}),
    }
    channels = 1 if meaning.band_axis is None else shape[meaning.band_axis]
    more = {"omero": _omero(meaning, channels, range_of), "image-label": _image_label(meaning)}
    image = v05.Image(multiscales=[_validated(multiscale)]).model_dump(mode="json", exclude_none=True)
    for axis in image["multiscales"][0]["axes"]:
        axis |= meaning.native.get("axes", {}).get(axis["name"], {})
    return image | {name: value for name, value in more.items() if value is not None}

"""The metadata of an OME-Zarr image: 0.4 or 0.5 is read, and 0.5 is written."""

import importlib.metadata
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pydantic
import zarr
from yaozarrs import v05

from .._errors import PoolError, shown
from .axes import Axis
from .volume import Volume

_METHOD = "poolhouse.pyramid"
"""Stores hold this name, and `kwargs` beside it: every later release must read them."""


def _multiscale(given: Any) -> v05.Multiscale:
    """0.4 and 0.5 define it alike."""
    with warnings.catch_warnings(action="ignore"):  # about units that the specification does not list
        return v05.Multiscale.model_validate(given)


def _moved(axis: Axis, index: int, step: v05.ScaleTransformation | v05.TranslationTransformation) -> Axis:
    if step.type == "scale":
        return axis._replace(scale=axis.scale * step.scale[index], offset=axis.offset * step.scale[index])
    return axis._replace(offset=axis.offset + step.translation[index])


def _axes(multiscale: v05.Multiscale) -> list[Axis]:
    axes = [Axis(axis.name, axis.type, axis.unit) for axis in multiscale.axes]
    for step in (*multiscale.datasets[0].coordinateTransformations, *(multiscale.coordinateTransformations or ())):
        axes = [_moved(axis, index, step) for index, axis in enumerate(axes)]
    return axes


def _nodata(multiscale: v05.Multiscale) -> float | None:
    metadata = multiscale.metadata or {}
    nodata = metadata["kwargs"]["nodata"] if metadata.get("method") == _METHOD else None
    return float(nodata) if isinstance(nodata, str) else nodata


def read(path: Path, group: zarr.Group) -> Volume:
    """The full resolution of the first multiscale."""
    ome: Any = group.attrs.get("ome", group.attrs)
    if not ome.get("multiscales"):
        detail = f"IN must be an array or an image, but {path} is a group of {shown(sorted(group.keys()))}."
        raise PoolError("input", detail)
    version = ome.get("version") or ome["multiscales"][0].get("version", "0.4")
    if version not in ("0.4", "0.5"):
        raise PoolError("input", f"IN must be OME-Zarr 0.4 or 0.5; {path} is {shown(version)}.")
    try:
        multiscale = _multiscale(ome["multiscales"][0])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ["multiscales", *first["loc"]]))
        raise PoolError("input", f"{path} is not valid OME-Zarr: {where}: {first['msg']}") from None
    array = zarr.open_array(group.store, path=multiscale.datasets[0].path, mode="r")
    carried = {
        name: {key: value for key, value in ome[name].items() if key not in ("version", "source")}
        for name in ("omero", "image-label")
        if ome.get(name) is not None
    }
    labels = "image-label" in carried or bool(re.search("mode|label", multiscale.type or ""))
    return Volume(path, array, array.chunks, _axes(multiscale), _nodata(multiscale), carried, holds_labels=labels)


def _dataset(level: int, axes: Sequence[Axis], factors: Sequence[int]) -> dict[str, Any]:
    """A cell's coordinate is that of its centre."""
    blocks = [(axis, float(factor) ** level) for axis, factor in zip(axes, factors, strict=True)]
    steps = [
        {"type": "scale", "scale": [axis.scale * size for axis, size in blocks]},
        {"type": "translation", "translation": [axis.offset + axis.scale * (size - 1) / 2 for axis, size in blocks]},
    ]
    return {"path": str(level), "coordinateTransformations": steps}


def attributes(name: str, axes: Sequence[Axis], keywords: dict[str, Any], levels: int) -> dict[str, Any]:
    """What goes under `ome` in the group's attributes."""
    multiscale = {
        "name": name,
        "axes": [{"name": axis.name, "type": axis.type, "unit": axis.unit} for axis in axes],
        "datasets": [_dataset(level, axes, keywords["factors"]) for level in range(levels + 1)],
        "type": keywords["op"],
        "metadata": {
            "method": _METHOD,
            "version": importlib.metadata.version("poolhouse"),
            "kwargs": keywords,
        },
    }
    return v05.Image(multiscales=[_multiscale(multiscale)]).model_dump(mode="json", exclude_none=True)

"""The pixel sizes and channel names that some instruments keep in forms of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tifffile

from ..meaning import Band, Meaning

_Sizes = dict[str, tuple[Any, str]]
_NO_VENDOR = {"frame", "gdal", "geotiff", "imagej", "mmstack", "multipage", "ome", "shaped", "subifd", "uniform"}
_NO_VENDOR |= {"virtual", "volumetric"}
_NAMES = {"svs": "Aperio", "micromanager": "Micro-Manager"}


def vendors_of(file: Any) -> list[str]:
    return [_NAMES.get(flag, flag.upper()) for flag in sorted(file.flags - _NO_VENDOR)]


def _aperio(series: Any) -> _Sizes:
    """The size is stated for the slide itself, but its thumbnail repeats the description."""
    size = tifffile.tifffile.svs_description_metadata(series.keyframe.description).get("MPP")
    return dict.fromkeys("YX", (size, "um"))


def _micro_manager(file: Any, series: Any) -> tuple[_Sizes, list[Any]]:
    summary = (file.micromanager_metadata or {}).get("Summary") or {}
    plane = series.keyframe.tags.valueof("MicroManagerMetadata") or {}
    size, depth = plane.get("PixelSizeUm") or summary.get("PixelSize_um"), str(summary.get("z-step_um")).lstrip("-")
    sizes = {"Y": (size, "um"), "X": (size, "um"), "Z": (depth, "um"), "T": (summary.get("Interval_ms"), "ms")}
    return sizes, summary.get("ChNames") or []


def read(meaning: Meaning, file: Any, series: Any, shape: Sequence[int]) -> Meaning:
    sizes: _Sizes = {}
    names: list[Any] = []
    if series.keyframe.is_svs and series is file.series[0]:
        sizes = _aperio(series)
    elif file.is_micromanager:
        sizes, names = _micro_manager(file, series)
    elif file.is_lsm and series is file.series[0]:
        sizes = {letter: (file.lsm_metadata.get(f"VoxelSize{letter}"), "m") for letter in "ZYX"}
    bands, channels = meaning.bands, dict(zip(meaning.letters, shape, strict=True)).get("C", 1)
    if len(names) == channels and not any(band.name for band in bands):
        pairs = zip(bands or [Band()] * channels, names, strict=True)
        bands = tuple(replace(band, name=str(name)) for band, name in pairs)
    return replace(
        meaning,
        axes=tuple(axis.sized(*sizes[axis.letter]) if axis.letter in sizes else axis for axis in meaning.axes),
        bands=bands,
        extras=meaning.extras | {f"{vendor} metadata" for vendor in vendors_of(file)},
    )

"""From an image to an OME-Zarr pyramid, in one pass. Each of its label images gets a pyramid of modes."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from ..._errors import PoolError, refusal
from ..._files.staging import staged_folder
from ..axes import for_ome_zarr, per_axis
from ..image import Image
from ..losses import in_words, lacking
from ..meaning import Meaning
from ..opening import open_image
from ..reducing import DownsampledImage, check_early, reduction
from ..request import Dataset, Reading, Report, Request
from . import ome, schedulers
from .levels import writes
from .tiling import Tiling, tiling_of

_MASK = "valid"


@dataclasses.dataclass(frozen=True)
class _Multiscale:
    """One image of the store, with its axes in the store's order."""

    folder: str
    meaning: Meaning
    """The meaning of the image's first dataset."""
    keywords: dict[str, Any]
    tiling: Tiling
    mask: str | None = None


def _check_new(path: Path) -> None:
    if path.suffix.lower() != ".zarr":
        raise PoolError("OUT", f"OUT must end in .ome.zarr or .zarr; got {path}.")
    if os.path.lexists(path):
        raise PoolError("OUT", f"OUT must be new; {path} exists.")


def _with_ome_axes(image: Image) -> Image:
    if not 2 <= len(image.shape) <= 5 or 0 in image.shape:
        shape = list(image.shape)
        raise PoolError("input", f"IN must have 2 to 5 axes, none of them empty; {image.path} has the shape {shape}.")
    axes = image.meaning.axes
    if not any(axis.own_type for axis in axes):  # it is no OME-Zarr image
        axes = tuple(axis._replace(name="") for axis in for_ome_zarr(axes, image.shape))
    return image.meaning_with(axes=axes)


def _holds_calibration(found: DownsampledImage) -> bool:
    """Return whether a store can hold the calibration. An array's attributes have only one scale and one offset."""
    return len(found.image.meaning.calibrations) == 1 and not found.image.meaning.curve


def _reduction(image: Image, keywords: dict[str, Any], weighs: bool) -> DownsampledImage:
    if image.meaning.has_mask and image.dtype.kind == "f" and keywords.get("nodata", image.meaning.nodata) is None:
        keywords = keywords | {"nodata": math.nan}
    found = reduction(image, keywords, weighs, _holds_calibration)
    if "bfloat16" in (image.dtype.name, found.keywords["output_dtype"]):
        raise refusal("output_dtype", "a type that Zarr has", "bfloat16")
    return found


def _multiscale(folder: str, found: DownsampledImage, levels: int, chunks: Sequence[int] | None) -> _Multiscale:
    tiling, meaning = tiling_of(found, levels, chunks), found.image.meaning
    if len(found.result.bands) != len(meaning.bands):
        meaning = replace(meaning, bands=found.result.bands, native=dict(meaning.native) | {"omero": None})
    if found.result.roles:
        meaning = ome.with_roles_as_channels(meaning, found.image.dtype)
    if not found.result.holds_labels:
        meaning = replace(meaning, palette=None, native=dict(meaning.native) | {"image-label": None})
    keywords = found.keywords | {"factors": [found.work.factors[at] for at in tiling.order]}
    return _Multiscale(folder, meaning.transposed(tiling.order), keywords, tiling)


def _as_label_image(one: _Multiscale) -> _Multiscale:
    label = (one.meaning.native.get("image-label") or {}) | {"source": {"image": "../" * (one.folder.count("/") + 1)}}
    return replace(one, meaning=replace(one.meaning, native=dict(one.meaning.native) | {"image-label": label}))


def _label_images(image: Image, main: _Multiscale, levels: int) -> Iterator[_Multiscale]:
    """A label image is reduced along the axes that it shares with its image; but never across channels."""
    factors = dict(zip(main.meaning.letters, main.keywords["factors"], strict=True)) | {"C": 1}
    for name, label in image.labels.items():
        own = [factors.get(letter, 1) for letter in label.meaning.letters]
        keywords = {"factors": own, "op": "mode", "edge": main.keywords["edge"]}
        found = _reduction(_with_ome_axes(label), keywords, weighs=False)
        yield _as_label_image(_multiscale(f"labels/{name}", found, levels, None))


def _without_masks(main: _Multiscale, taken: Sequence[str]) -> list[_Multiscale]:
    """Zarr has no masks. Missing cells get nodata; if there is none, a label image says which cells are valid."""
    masked, nodata = main.tiling.levels, main.meaning.nodata
    filled = [da.ma.filled(level, nodata or 0) for level in masked]
    plain = replace(main, tiling=replace(main.tiling, levels=filled))
    if nodata is not None:
        return [replace(plain, meaning=replace(main.meaning, has_mask=False))]
    name = next(name for name in (_MASK + "_" * more for more in range(len(taken) + 1)) if name not in taken)
    valid = [(~da.ma.getmaskarray(level)).astype(np.uint8) for level in masked]
    keywords = main.keywords | {"op": "max", "output_dtype": None}
    meaning = Meaning(ome.with_ground_sizes(main.meaning), name=name)
    mask = _Multiscale(f"labels/{name}", meaning, keywords, replace(main.tiling, levels=valid))
    return [replace(plain, mask=name), _as_label_image(mask)]


def _range_of(folder: Path, one: _Multiscale, channel: int) -> tuple[float, float]:
    """Return the least and the most of a channel's valid cells, in the smallest dataset that has their scale."""
    level = 0 if one.keywords["op"] == "sum" else len(one.tiling.levels) - 1
    cells, axis = da.from_zarr(zarr.open_array(folder / str(level), mode="r")), one.meaning.band_axis
    cells = cells if axis is None else cells[(slice(None),) * axis + (min(channel, cells.shape[axis] - 1),)]
    is_valid = da.isfinite(cells) & (True if one.meaning.nodata is None else cells != one.meaning.nodata)
    ends = da.compute(da.where(is_valid, cells, np.inf).min(), da.where(is_valid, cells, -np.inf).max())
    return (float(ends[0]), float(ends[1])) if ends[0] <= ends[1] else (0.0, 1.0)


def _write_metadata(draft: Path, multiscales: Sequence[_Multiscale]) -> None:
    """Write the image's own metadata last, so that a draft is never taken for an image."""
    if names := [one.folder.removeprefix("labels/") for one in multiscales[1:]]:
        zarr.create_group(draft / "labels", zarr_format=3, attributes={"ome": {"version": "0.5", "labels": names}})
    for one in reversed(multiscales):
        folder, levels = draft / one.folder, one.tiling.levels
        range_of = functools.partial(_range_of, folder, one)
        described = ome.attributes(one.meaning, levels[0].shape, one.keywords, len(levels) - 1, range_of, one.mask)
        tags = {key: value for key, value in one.meaning.tags.items() if key not in ome.KEYS}
        attributes = json.loads(json.dumps(tags, default=str)) | {"ome": described}
        zarr.create_group(folder, zarr_format=3, attributes=attributes)
        for between in Path(one.folder).parents[:-2]:
            zarr.open_group(draft / between, mode="a", zarr_format=3)


def _notes(output: Path, draft: Path, multiscales: Sequence[_Multiscale]) -> Iterator[str]:
    main = multiscales[0]
    if main.meaning.is_calibrated:
        attributes = "the arrays' attributes scale_factor and add_offset"
        yield f"{output}: its calibration is in {attributes}, which xarray applies and most viewers do not."
    if main.mask:
        yield f"{output}: its mask is the label image {main.mask}; missing cells hold 0."
    for one in multiscales:
        found = open_image(draft / one.folder, Reading()).meaning
        found = replace(found, palette=one.meaning.palette if "label colours" in found.extras else None)
        if lost := lacking(one.meaning, found):
            yield f"{output / one.folder}: it cannot hold the input's {in_words(lost)}."


def write(request: Request, levels: int, chunks: Any, scheduler: str | None) -> Report:
    _check_new(request.output)
    check_early(request.keywords)
    image = open_image(request.input, request.reading)
    as_given, image = image.meaning.axes, _with_ome_axes(image)
    named = [axis._replace(name=given.name) for axis, given in zip(image.meaning.axes, as_given, strict=True)]
    factors = per_axis(request.keywords.get("factors"), named, image.shape, "factors")
    chunks = None if chunks is None else per_axis(chunks, named, image.shape, "chunks")
    name = os.fsencode(request.output.stem.removesuffix(".ome")).decode(errors="replace")
    image = image.meaning_with(name=image.meaning.name or name)
    found = _reduction(image, request.keywords | {"factors": factors}, "alpha" not in request.reading.ignored)
    main = _multiscale("", found, levels, chunks)
    multiscales = _without_masks(main, list(image.labels)) if main.meaning.has_mask else [main]
    multiscales += _label_images(image, main, levels)

    datasets = [
        (one, f"{one.folder}/{k}".lstrip("/"), x) for one in multiscales for k, x in enumerate(one.tiling.levels)
    ]
    total = sum(level.size for _, _, level in datasets)
    turns = {key: turn for turn, key in enumerate(key for one in multiscales for key in one.tiling.turns)}
    running = schedulers.on_threads(request.threads) if scheduler is None else schedulers.on_cluster(scheduler)
    with running as run, staged_folder(request.output, _check_new) as draft:
        arrays = [writes(level, draft, path, one.tiling.chunks, one.meaning) for one, path, level in datasets]
        run(arrays, turns, lambda written: request.progress(written.item() / total))
        _write_metadata(draft, multiscales)
        notes = [*(f"{image.path}: {note}" for note in found.image.notes), *_notes(request.output, draft, multiscales)]
    listed = []
    for one, path, level in datasets:
        sizes = {axis.label: size for axis, size in zip(one.meaning.axes, level.shape, strict=True)}
        listed.append(Dataset(path, level.dtype.name, sizes))
    return Report(listed, notes)

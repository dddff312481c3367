"""From an image to an OME-Zarr pyramid, in one pass. Each of its label images gets a pyramid of modes."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import dask.array as da
import numpy as np
import zarr

from ..._downsampling.params import Factors
from ..._errors import PoolError, refusal
from ..axes import for_ome_zarr, per_axis
from ..compression import STORE_CODECS, checked_codec
from ..image import Image
from ..levels import Ladder, notes_on
from ..losses import in_words, lacking
from ..meaning import Meaning
from ..opening import open_image
from ..reducing import DownsampledImage, check_early, reduction
from ..request import Dataset, Layout, Reading, Report, Request
from ..weights import weights_for
from . import ome, places, schedulers
from .levels import StoredLevel
from .tiling import Files, Tiling, files_of, tiling_of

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


def _reduction(image: Image, keywords: dict[str, Any], weighs: bool, weights: Image | None = None) -> DownsampledImage:
    if image.meaning.has_mask and image.dtype.kind == "f" and keywords.get("nodata", image.meaning.nodata) is None:
        keywords = keywords | {"nodata": math.nan}
    found = reduction(image, keywords, weighs, _holds_calibration, weights)
    if "bfloat16" in (image.dtype.name, found.keywords["output_dtype"]):
        raise refusal("output_dtype", "a type that Zarr has", "bfloat16")
    return found


def _as_stored(steps: Sequence[Factors]) -> list[Any]:
    """Return the factors as `pyramid` takes them: one list if all levels have the same, and else one for each."""
    listed = [[int(factor) if factor.denominator == 1 else float(factor) for factor in step] for step in steps]
    return listed[0] if len(set(steps)) == 1 else listed


def _multiscale(folder: str, found: DownsampledImage, steps: Sequence[Factors], files: Files) -> _Multiscale:
    tiling, meaning = tiling_of(found, steps, files), found.image.meaning
    if len(found.result.bands) != len(meaning.bands):
        meaning = replace(meaning, bands=found.result.bands, native=dict(meaning.native) | {"omero": None})
    if found.result.roles:
        meaning = ome.with_roles_as_channels(meaning, found.image.dtype)
    if not found.result.holds_labels:
        meaning = replace(meaning, palette=None, native=dict(meaning.native) | {"image-label": None})
    keywords = found.keywords | {"factors": _as_stored(tiling.steps or [(1,) * len(tiling.order)])}
    return _Multiscale(folder, meaning.transposed(tiling.order), keywords, tiling)


def _as_label_image(one: _Multiscale) -> _Multiscale:
    label = (one.meaning.native.get("image-label") or {}) | {"source": {"image": "../" * (one.folder.count("/") + 1)}}
    return replace(one, meaning=replace(one.meaning, native=dict(one.meaning.native) | {"image-label": label}))


def _label_images(image: Image, main: _Multiscale, layout: Layout) -> Iterator[_Multiscale]:
    """A label image is reduced and sharded along the axes that it shares with its image; but never across channels."""
    for name, label in image.labels.items():

        def shared(sizes: Sequence[Any], letters: str = label.meaning.letters) -> tuple[Any, ...]:
            by_letter = dict(zip(main.meaning.letters, sizes, strict=True)) | {"C": 1}
            return tuple(by_letter.get(letter, 1) for letter in letters)

        steps = list(map(shared, main.tiling.steps))
        keywords = {
            "factors": steps[0] if steps else shared(main.keywords["factors"]),
            "op": "mode",
            "edge": main.keywords["edge"],
        }
        found = _reduction(_with_ome_axes(label), keywords, weighs=False)
        shards = shared(main.tiling.shards) if layout.shards and main.tiling.shards else layout.shards
        yield _as_label_image(_multiscale(f"labels/{name}", found, steps, files_of(found, steps, None, shards)))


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


def _range_of(folder: Any, one: _Multiscale, channel: int) -> tuple[float, float]:
    """Return the least and the most of a channel's valid cells, in the smallest dataset that has their scale."""
    level = 0 if one.keywords["op"] == "sum" else len(one.tiling.levels) - 1
    cells, axis = da.from_zarr(zarr.open_array(places.store_at(folder / str(level)), mode="r")), one.meaning.band_axis
    cells = cells if axis is None else cells[(slice(None),) * axis + (min(channel, cells.shape[axis] - 1),)]
    is_valid = da.isfinite(cells) & (True if one.meaning.nodata is None else cells != one.meaning.nodata)
    ends = da.compute(da.where(is_valid, cells, np.inf).min(), da.where(is_valid, cells, -np.inf).max())
    return (float(ends[0]), float(ends[1])) if ends[0] <= ends[1] else (0.0, 1.0)


def _write_metadata(draft: Any, multiscales: Sequence[_Multiscale], levels: Sequence[StoredLevel]) -> None:
    """Write the image's own metadata last, so that a draft is never taken for an image."""

    def store(name: Any) -> Any:
        return places.store_at(draft / str(name) if name else draft, read_only=False)

    for level in levels:
        level.create(store(level.name))
    if names := [one.folder.removeprefix("labels/") for one in multiscales[1:]]:
        zarr.create_group(store("labels"), zarr_format=3, attributes={"ome": {"version": "0.5", "labels": names}})
    for one in reversed(multiscales):
        folder, shape = draft / one.folder if one.folder else draft, one.tiling.levels[0].shape
        range_of = functools.partial(_range_of, folder, one)
        described = ome.attributes(one.meaning, shape, one.keywords, one.tiling.steps, range_of, one.mask)
        tags = {key: value for key, value in one.meaning.tags.items() if key not in ome.KEYS}
        attributes = json.loads(json.dumps(tags, default=str)) | {"ome": described}
        zarr.create_group(store(one.folder), zarr_format=3, attributes=attributes)
        for between in PurePosixPath(one.folder).parents[:-2]:
            zarr.open_group(store(between), mode="a", zarr_format=3)


def _notes(output: Any, draft: Any, multiscales: Sequence[_Multiscale]) -> Iterator[str]:
    main = multiscales[0]
    if main.meaning.is_calibrated:
        attributes = "the arrays' attributes scale_factor and add_offset"
        yield f"{output}: its calibration is in {attributes}, which xarray applies and most viewers do not."
    if main.mask:
        yield f"{output}: its mask is the label image {main.mask}; missing cells hold 0."
    for one in multiscales:
        found = open_image(draft / one.folder if one.folder else draft, Reading()).meaning
        found = replace(found, palette=one.meaning.palette if "label colours" in found.extras else None)
        if lost := lacking(one.meaning, found):
            yield f"{output / one.folder if one.folder else output}: it cannot hold the input's {in_words(lost)}."


def _planned(request: Request, layout: Layout) -> tuple[list[_Multiscale], list[str]]:
    """Return the images of the store, of which the input's own is first, and the notes on what will be done."""
    image = open_image(request.input, request.reading)
    as_given, image = image.meaning.axes, _with_ome_axes(image)
    named = [axis._replace(name=given.name) for axis, given in zip(image.meaning.axes, as_given, strict=True)]
    listed = [per_axis(one, named, image.shape, "factors") for one in layout.factors]
    chunks = None if layout.chunks is None else per_axis(layout.chunks, named, image.shape, "chunks")
    shards = (
        layout.shards
        if layout.shards is None or layout.shards is False
        else per_axis(layout.shards, named, image.shape, "shards")
    )
    name = os.fsencode(request.output.stem.removesuffix(".ome")).decode(errors="replace")
    image = image.meaning_with(name=image.meaning.name or name)
    weights, weighs = weights_for(image, request.second, request.reading), "alpha" not in request.reading.ignored
    # What the levels mean, and their type, depend on all the axes that any of them reduces.
    factors = [max(sizes, key=lambda size: (size % 1 > 0, size)) for sizes in zip(*listed, strict=True)]
    found = _reduction(image, request.keywords | {"factors": factors}, weighs, weights)
    ladder = Ladder(image.shape, listed, found.work.trims)
    files = files_of(found, [level.factors for level in ladder.levels[: layout.levels]], chunks, shards)
    levels = ladder.chosen(layout.levels, files.chunks)
    main = _multiscale("", found, [level.factors for level in levels], files)
    multiscales = _without_masks(main, list(image.labels)) if main.meaning.has_mask else [main]
    notes = [f"{image.path}: {note}" for note in found.image.notes]
    notes += [f"{request.output}: {note}" for note in notes_on(levels, layout.levels)]
    return [*multiscales, *_label_images(image, main, layout)], notes


def write(request: Request, layout: Layout) -> Report:
    codec = checked_codec(request.compression, STORE_CODECS, "a store") or STORE_CODECS[0]
    if not layout.factors:
        raise PoolError("factors", "factors is required for a store, such as 2 for an image or 1,2,2 for a stack.")
    check_early(request.keywords | {"factors": 1})
    places.check_new(request.output)
    multiscales, notes = _planned(request, layout)
    levels = [
        StoredLevel(f"{one.folder}/{k}".lstrip("/"), x, one.tiling.chunks, one.tiling.shards, codec, one.meaning)
        for one in multiscales
        for k, x in enumerate(one.tiling.levels)
    ]
    total = sum(level.cells.size for level in levels)
    turns = {key: turn for turn, key in enumerate(key for one in multiscales for key in one.tiling.turns)}
    running = (
        schedulers.on_threads(request.threads) if layout.scheduler is None else schedulers.on_cluster(layout.scheduler)
    )
    with places.drafted(request.output) as draft:
        with running as run, draft.being_written():
            run([level.writes(draft) for level in levels], turns, lambda count: request.progress(count.item() / total))
        _write_metadata(draft.root, multiscales, levels)
        draft.marker.unlink()
        notes += _notes(request.output, draft.root, multiscales)
    listed = []
    for level in levels:
        sizes = {axis.label: size for axis, size in zip(level.meaning.axes, level.cells.shape, strict=True)}
        listed.append(Dataset(f"{request.output}/{level.name}", level.cells.dtype.name, sizes))
    return Report(listed, notes)

"""`poolhouse pyramid IN OUT.tif`: a cloud-optimized GeoTIFF. The overviews are ours, and GDAL lays out the file.

A reader stretches each overview over the raster's bounds, so it is made by `output_shape`, and has no short last block.
"""

import math
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil

from ..._errors import PoolError, refusal
from ..._machine import default_threads
from ..axes import for_tiff, per_axis
from ..compression import Compression
from ..image import Image
from ..levels import Ladder, notes_on
from ..locations import check_new_path
from ..opening import open_image
from ..reducing import DownsampledImage, check_early, reduction
from ..request import Dataset, Layout, Report, Request
from ..saving import Output, checked_suffix
from ..waiting import result_of
from ..weights import weights_for
from . import SETTINGS
from .checked import CheckedFolder
from .overviews import Overviews
from .writing import codec_options, creation_options, with_classes

_SIDE = 512
_CACHE_BYTES = 64 << 20
_OTHERWISE = "give OUT the ending .ome.zarr"


def _check_request(request: Request, layout: Layout) -> None:
    checked_suffix(request.output, request.compression)
    if request.output.stem.lower().endswith(".ome"):
        raise PoolError("OUT", f"OUT must not end in .ome.tif, as a pyramid is not written as OME-TIFF: {_OTHERWISE}.")
    check_new_path(request.output)
    for name, given in (("shards", layout.shards), ("scheduler", layout.scheduler)):
        if given:
            raise refusal(name, "unset unless OUT is a store", given)
    if str(request.keywords.get("edge")).lower() == "trim":
        raise refusal("edge", "unset for a GeoTIFF, whose overviews cover all of it", "trim")
    check_early(request.keywords | {"factors": 1})


def _flat_image(request: Request) -> Image:
    image = open_image(request.input, request.reading)
    image = image.meaning_with(axes=for_tiff(image.meaning.axes, image.shape), form="gdal")
    letters = image.meaning.letters
    if len(letters) > 3 or "YX" not in (letters[:2], letters[-2:]) or {"Z", "T"} & set(letters) or 0 in image.shape:
        has = f"{image.path} has the axes {letters}, of sizes {list(image.shape)}"
        raise PoolError("OUT", f"a GeoTIFF holds rows, columns and bands, but {has}: {_OTHERWISE}.")
    if image.dtype.name in ("bool", "float16", "bfloat16"):
        raise PoolError("OUT", f"a GeoTIFF cannot hold the {image.dtype.name} of {image.path}: {_OTHERWISE}.")
    return image if image.streams or math.prod(image.chunks) < math.prod(image.shape) else image.loaded(request.reading)


def _on_the_plane(given: Any, image: Image, parameter: str) -> list[Any]:
    """Read factors or chunks. One or two plain numbers are for the rows and columns, wherever the bands are."""
    plane = given if isinstance(given, list) else [given] * 2
    if len(plane) == 2 and not any(isinstance(one, str) for one in plane):
        given = [dict(zip("YX", plane, strict=True)).get(letter, 1) for letter in image.meaning.letters]
    return per_axis(given, image.meaning.axes, image.shape, parameter)


def _tile_side(given: Any, image: Image) -> int:
    sizes = _on_the_plane(_SIDE if given is None else given, image, "chunks")
    down, across = (int(sizes[image.meaning.letters.index(letter)]) for letter in "YX")
    if down != across or down % 16 or not 128 <= down <= 4096:
        raise refusal("chunks", "the side of a square tile for a GeoTIFF: a multiple of 16, from 128 to 4096", given)
    return down


def _reductions(request: Request, image: Image, shapes: Sequence[Sequence[int]]) -> list[DownsampledImage]:
    weights, weighs = weights_for(image, request.second, request.reading), "alpha" not in request.reading.ignored
    keywords = [request.keywords | {"output_shape": list(shape)} for shape in shapes]
    found = [reduction(image, one, weighs, lambda one: not one.image.meaning.curve, weights) for one in keywords]
    for numbers in (one.work.arithmetic for one in found):
        if numbers.out_type != numbers.in_type:
            allowed = f"{numbers.in_type}, as a GeoTIFF and its overviews have one type (or {_OTHERWISE})"
            raise refusal("output_dtype", allowed, numbers.out_type)
    return found


def _output(request: Request, first: DownsampledImage) -> Output:
    image = first.image
    meaning = replace(image.meaning, nodata=first.result.nodata)
    if meaning.compression.codec == "none":  # such a file is made to be sent over a network
        meaning = replace(meaning, compression=Compression("other"))
    output = Output(request.output, image.shape, {"output": image.dtype.name}, meaning, request.compression)
    output.compress(output.unsuitable_codecs() | {"packbits": "is not among those of a cloud-optimized GeoTIFF"})
    return output


def _check_room(draft: Path, levels: Sequence[DownsampledImage]) -> None:
    image = levels[0].image
    size = (math.prod(image.shape) + sum(math.prod(one.work.output_shape) for one in levels)) * image.dtype.itemsize
    if size > shutil.disk_usage(draft.parent).free:
        raise PoolError("OUT", f"OUT needs {size} bytes for its uncompressed draft, more than its disk has free.")


def _layout_options(overviews: Overviews, whole: Any) -> dict[str, Any]:
    """Return GTiff's options for a COG. GDAL's own COG driver would tag three or four bands of bytes as colours."""
    meaning, side = overviews.meaning, overviews.side
    options = creation_options(meaning, "GTiff", whole.count)
    options |= codec_options(meaning.compression, np.dtype(whole.dtypes[0]))
    if (options.get("photometric"), meaning.compression.codec) == ("RGB", "jpeg"):
        options["photometric"] = "YCBCR"  # which halves the size
    tiles = {"tiled": True, "blockxsize": side, "blockysize": side, "interleave": "pixel"}
    return options | tiles | {"copy_src_overviews": True, "num_threads": overviews.threads}


def _lay_out(overviews: Overviews, levels: Sequence[DownsampledImage], name: str) -> None:
    """Write the overviews, and then the finished file beside them."""
    try:
        with rasterio.Env(**SETTINGS, GDAL_CACHEMAX=_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=False):
            overviews.write(levels)
            with rasterio.open(overviews.base, driver="GTiff", opener=overviews.folder) as whole:
                path = f"{whole.name.rpartition('/')[0]}/{name}"
                rasterio.shutil.copy(whole, path, driver="GTiff", **_layout_options(overviews, whole))
    finally:
        overviews.folder.check()


def _check_overviews(draft: Path, levels: Sequence[DownsampledImage]) -> None:
    letters = levels[0].image.meaning.letters
    for at, level in enumerate(levels):
        with rasterio.open(draft, driver="GTiff", overview_level=at) as overview:
            if list(overview.shape) != [level.work.output_shape[letters.index(letter)] for letter in "YX"]:
                raise ValueError(f"GDAL changed the size of overview {at + 1}")


def _write(request: Request, output: Output, levels: Sequence[DownsampledImage], side: int) -> None:
    folder, threads = CheckedFolder(), request.threads or default_threads()
    with output.staged() as draft, output.explaining(draft):
        _check_room(draft, levels)
        (parts := draft.with_name("levels")).mkdir()
        overviews = Overviews(
            parts / "0.tif", output.meaning, side, folder, threads, lambda share: request.progress(share / 2)
        )
        with ThreadPoolExecutor(1) as apart:
            try:
                result_of(apart.submit(_lay_out, overviews, levels, "cog.tif"))
            finally:
                folder.is_stopped = True
        beside = {one.name.removeprefix("cog.tif"): one.read_bytes() for one in parts.glob("cog.tif.*")}
        (parts / "cog.tif").rename(draft)
        shutil.rmtree(parts)
        _check_overviews(draft, levels)
        output.finish(draft, with_classes(beside, output.meaning))


def write(request: Request, layout: Layout) -> Report:
    _check_request(request, layout)
    image = _flat_image(request)
    letters, side = image.meaning.letters, _tile_side(layout.chunks, image)
    listed = [_on_the_plane(one, image, "factors") for one in layout.factors or [2]]
    if any(factor != 1 for one in listed for letter, factor in zip(letters, one, strict=True) if letter not in "YX"):
        raise refusal("factors", "1 for the bands of a GeoTIFF, which every overview has", listed)
    if any(one[letters.index(letter)] < 2 for one in listed for letter in "YX"):
        raise refusal("factors", "at least 2 for the rows and the columns of a GeoTIFF, as its readers expect", listed)
    chosen = Ladder(image.shape, listed, trims=False).chosen(layout.levels, [side] * len(letters))
    if not chosen:
        raise refusal("factors", f"such that an overview is smaller than {list(image.shape)}", listed[0])
    levels = _reductions(request, image, [level.shape for level in chosen])
    output = _output(request, levels[0])
    _write(request, output, levels, side)
    names = [str(request.output), *(f"{request.output}, overview {at + 1}" for at in range(len(chosen)))]
    labels = [axis.label if axis.letter in "YX" else "bands" for axis in image.meaning.axes]
    shapes = [image.shape, *(level.shape for level in chosen)]
    listing = [
        Dataset(name, output.dtype, dict(zip(labels, one, strict=True)))
        for name, one in zip(names, shapes, strict=True)
    ]
    notes = [f"{image.path}: {note}" for note in levels[0].image.notes]
    return Report(
        listing, [*notes, *(f"{request.output}: {note}" for note in notes_on(chosen, layout.levels)), *output.notes]
    )

"""`poolhouse downsample`: from an image to a smaller one, a tile at a time."""

import math
from typing import Any

import numpy as np

from .._arrays.operation import parts_of
from .._downsampling import downsample
from .._errors import PoolError
from .._types import Array
from .axes import for_tiff, per_axis
from .chunking import Grid
from .opening import opened
from .reducing import DownsampledImage, check_early, reduction
from .request import Request
from .saving import Output


def _output(request: Request, found: DownsampledImage) -> Output:
    return Output(request.output, found.work.output_shape, found.work.tensor_types, found.result)


def _fill(found: DownsampledImage, tensors: dict[str, Array], request: Request, service: Any) -> None:
    image, weighing = found.image, found.weighing
    keywords = weighing.keywords(found.keywords) if weighing else found.keywords
    run, keywords = (service.downsample, keywords) if service else (downsample, keywords | {"threads": request.threads})
    if not tensors["output"].size:
        return
    grid = Grid(image.shape, found.bytes_per_cell, found.block, image.chunks)
    for tile in parts_of(image.shape, grid.tile([1] * len(image.shape), image.slowest_first[::-1])):
        if not (block := found.work.block_in(tile)):
            continue
        cells, where = image.read(tile), block.writes
        out = tensors["output"][where]
        if weighing:
            result = weighing.gathered(run(weighing.spread(cells), **keywords))
        else:
            result = run(cells, **keywords, out=None if "mask" in tensors else out)
        if "mask" in tensors:
            tensors["mask"][where] = np.ma.getmaskarray(result)
        if result is not out:
            out[...] = np.ma.getdata(result)
        request.progress(cells.size / math.prod(image.shape))


def downsample_file(request: Request, service: Any = None) -> list[str]:
    """Write the output, and return the notes for the user. `service` is a client, if that is to do the arithmetic."""
    check_early(request.keywords)
    with opened(request.input, request.reading) as image:
        image.check_replaceable(request.output)
        factors = per_axis(request.keywords["factors"], image.meaning.axes, image.shape, "factors")
        keywords = request.keywords | {"factors": factors}
        if service and image.meaning.has_mask:
            raise PoolError("url", f"url must be unset for {image.path}, as its mask cannot be sent to a service.")
        image = image if image.streams else image.loaded(request.reading)
        image = image.meaning_with(axes=for_tiff(image.meaning.axes, image.shape))
        weighs = "alpha" not in request.reading.ignored
        found = reduction(image, keywords, weighs, lambda one: _output(request, one).holds_calibration)
        output = _output(request, found)
        with output.filling() as tensors:
            _fill(found, tensors, request, service)
    return [*(f"{image.path}: {note}" for note in found.image.notes), *output.notes]

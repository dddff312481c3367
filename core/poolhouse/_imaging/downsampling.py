"""`poolhouse downsample`: from an image to a smaller one, a tile at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._arrays.operation import Block, Region, part_of, parts_of
from .._downsampling.operation import Downsampling
from .._errors import PoolError
from .._layer.arithmetic import plain_arithmetic
from .._layer.missing import NONE_MISSING
from .._types import Array, Tensors
from .axes import for_tiff, per_axis
from .chunking import Grid
from .opening import opened
from .reducing import DownsampledImage, check_early, reduction
from .request import Request
from .saving import Output
from .weights import weights_for

Compute = Callable[[Downsampling, Tensors], Array]


def here(threads: int | None) -> Compute:
    return lambda work, inputs: work.compute(inputs, threads=threads)["output"]


def _by_service(service: Any, keywords: dict[str, Any]) -> Compute:
    """The work must start where a cell does. A mask cannot be sent, so its cells travel as NaN among floats."""

    def compute(work: Downsampling, inputs: Tensors) -> Array:
        x, numbers = inputs["input"], work.arithmetic
        own = keywords | {"weights": inputs.get("weights")}
        own |= {"output_shape": work.output_shape} if "output_shape" in own else {}
        if not work.is_masked:
            return np.asarray(service.downsample(x, **own))
        ones, missing = (1,) * x.ndim, numbers.missing or NONE_MISSING
        to_floats = plain_arithmetic(
            "max", numbers.in_type, "float64", missing._replace(min_valid=1, reserves_fill=False)
        )
        floats = np.ma.filled(Downsampling(to_floats, x.shape, ones, False, True).apply({"input": x}), math.nan)
        values = service.downsample(floats, **own | {"nodata": math.nan, "output_dtype": "float64"})
        back = plain_arithmetic("sum", "float64", numbers.out_type, missing._replace(nodata=math.nan, min_valid=1))
        result: Array = Downsampling(back, values.shape, ones, False, True).apply({"input": values})
        return result

    return compute


def tiles_of(found: DownsampledImage, unit: Sequence[int]) -> Iterator[Region]:
    """Cut the image into tiles that hold whole chunks of its file, and are multiples of `unit`."""
    image = found.image
    grid = Grid(image.shape, found.bytes_per_cell, found.least_piece(unit), image.chunks)
    return parts_of(image.shape, grid.tile([1] * len(image.shape), image.slowest_first[::-1]))


def reduced_tile(
    found: DownsampledImage, works: Sequence[Downsampling], tile: Region, compute: Compute
) -> list[tuple[Region, Array] | None]:
    """Read a tile once, with as much of its neighbours as its blocks cover.

    Return the tile with its own cells. Then, for each operation, return the blocks that start in it and where they go.
    """
    blocks = [work.block_in(tile) for work in works]
    sides = zip(tile, *(block.reads for block in blocks if block), strict=True)
    region = tuple(slice(min(one.start for one in side), max(one.stop for one in side)) for side in sides)

    def within(part: Region) -> Region:
        return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, region, strict=True))

    cells = found.image.read(region)
    inputs = found.inputs(cells, region)

    def reduced(block: Block[Downsampling]) -> tuple[Region, Array]:
        result = compute(block.operation, {name: part_of(x, within(block.reads)) for name, x in inputs.items()})
        return block.writes, found.alpha.finished(result) if found.alpha else result

    return [(tile, cells[within(tile)]), *(reduced(block) if block else None for block in blocks)]


def _output(request: Request, found: DownsampledImage) -> Output:
    return Output(request.output, found.work.output_shape, found.work.tensor_types, found.result, request.compression)


def _fill(found: DownsampledImage, tensors: dict[str, Array], request: Request, service: Any) -> None:
    if not tensors["output"].size:
        return
    compute = _by_service(service, found.keywords) if service else here(request.threads)
    for tile in tiles_of(
        found, [one.numerator if service or one.denominator == 1 else 1 for one in found.work.factors]
    ):
        if made := found.work.block_in(tile) and reduced_tile(found, [found.work], tile, compute)[1]:
            where, result = made
            tensors["output"][where] = np.ma.getdata(result)
            if "mask" in tensors:
                tensors["mask"][where] = np.ma.getmaskarray(result)
        request.progress(math.prod(one.stop - one.start for one in tile) / math.prod(found.image.shape))


def downsample_file(request: Request, service: Any = None) -> list[str]:
    """Write the output, and return the notes for the user. `service` is a client, if that is to do the arithmetic."""
    check_early(request.keywords)
    with opened(request.input, request.reading) as image:
        image.check_replaceable(request.output)
        name = "output_shape" if request.keywords.get("factors") is None else "factors"
        keywords = request.keywords | {name: per_axis(request.keywords[name], image.meaning.axes, image.shape, name)}
        if service and image.meaning.has_mask:
            raise PoolError("url", f"url must be unset for {image.path}, as its mask cannot be sent to a service.")
        weights = weights_for(image, request.second, request.reading)
        image = image if image.streams else image.loaded(request.reading)
        image = image.meaning_with(axes=for_tiff(image.meaning.axes, image.shape))
        weighs = "alpha" not in request.reading.ignored
        found = reduction(image, keywords, weighs, lambda one: _output(request, one).holds_calibration, weights)
        output = _output(request, found)
        with output.filling() as tensors:
            _fill(found, tensors, request, service)
    return [*(f"{image.path}: {note}" for note in found.image.notes), *output.notes]

"""Pool a Dask array lazily: each block of the output is a cropped layer over the cells that it reads."""

import bisect
import itertools
import math
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from ._errors import refusal
from ._execute import execute
from ._layer import Layer, resolve
from ._params import Params
from ._types import DTYPES, Array, type_name
from ._windows import Axis


def _blocks(axis: Axis, chunks: tuple[int, ...]) -> list[range]:
    """The outputs, grouped by the chunk in which their windows start."""
    outputs = range(axis.outputs)
    borders = itertools.accumulate(chunks[:-1])
    cuts = {bisect.bisect_left(outputs, border, key=lambda index: axis.taps(index).start) for border in borders}
    return list(itertools.starmap(range, itertools.pairwise(sorted(cuts | {0, axis.outputs}))))


def _pool_block(
    x: Array, layer: Layer, blocks: dict[str, list[range]], record: Any, threads: int | None, block_id: tuple[int, ...]
) -> Any:
    part, _, shift = layer.cropped({letter: blocks[letter][at] for letter, at in zip(blocks, block_id, strict=True)})
    result = execute(part, np.asarray(x), threads=threads or 1)  # Dask has a thread per core already
    if not layer.numbering:
        return result
    both = np.empty(part.output_shape, record)
    both["values"], both["indices"] = result[0], result[1] + shift
    return both


def pool_lazily(x: Any, params: Params, threads: int | None) -> Any:
    if any(math.isnan(size) for size in x.shape):
        raise refusal("input", "a Dask array of known size (call compute_chunk_sizes first)", x.shape)
    layer = resolve(params, x.shape, type_name(x.dtype))
    letters, out_type = layer.windows.data_format, DTYPES[layer.arithmetic.out_type]
    record = np.dtype([("values", out_type), ("indices", np.int64)]) if layer.numbering else out_type
    if x.size == 0:
        result = da.empty(layer.output_shape, dtype=record)
    else:
        blocks = {letter: _blocks(layer.axes[letter], chunks) for letter, chunks in zip(letters, x.chunks, strict=True)}
        for at, letter in enumerate(letters):
            reads = (layer.axes[letter].cropped(block)[1] for block in blocks[letter])
            x = da.concatenate([x[(slice(None),) * at + (cells,)].rechunk({at: -1}) for cells in reads], at)
        upright = replace(layer, windows=replace(layer.windows, output_format=letters))
        result = x.map_blocks(
            _pool_block,
            layer=upright,
            blocks=blocks,
            record=record,
            threads=threads,
            chunks=tuple(tuple(map(len, blocks[letter])) for letter in letters),
            meta=np.empty((0,) * x.ndim, record),
        ).transpose([letters.index(letter) for letter in layer.windows.output_format])
    return (result["values"], result["indices"]) if layer.numbering else result

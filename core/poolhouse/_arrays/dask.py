"""Pool a Dask array lazily: each chunk of the output is a block of the layer, over the cells that it reads."""

import itertools
import math
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from .._errors import refusal
from .._layer.layer import Layer, resolve
from .._layer.params import Params
from .._types import DTYPES, Array, as_array, type_name
from .execute import execute_block


def _record(layer: Layer) -> np.dtype[Any]:
    """A Dask task gives one array, so several tensors travel as its fields."""
    fields = [(name, DTYPES[kind]) for name, kind in layer.tensor_types.items()]
    return np.dtype(fields) if len(fields) > 1 else fields[0][1]


def _pool_chunk(x: Array, layer: Layer, cuts: dict[str, list[range]], threads: int, block_id: tuple[int, ...]) -> Any:
    block = layer.block({letter: cuts[letter][at] for letter, at in zip(cuts, block_id, strict=True)})
    tensors = list(execute_block(block, as_array(x), threads=threads).values())
    return np.asarray(np.rec.fromarrays(tensors, _record(layer))) if len(tensors) > 1 else tensors[0]


def check_known_size(x: Any) -> None:
    if any(math.isnan(size) for size in x.shape):
        raise refusal("input", "a Dask array of known size (call compute_chunk_sizes first)", x.shape)


def pool_lazily(x: Any, params: Params, threads: int | None) -> dict[str, Any]:
    check_known_size(x)
    if np.ma.isMaskedArray(x._meta):  # if Dask does not know of the mask, the chunks are refused as they come
        as_array(x._meta)
    layer = resolve(params, x.shape, type_name(x.dtype))
    letters, record = layer.windows.data_format, _record(layer)
    if x.size == 0:
        result = da.empty(layer.output_shape, dtype=record)
    else:
        cuts = {}
        for at, letter in enumerate(letters):
            axis = layer.axes[letter]
            cuts[letter] = axis.cut_at(itertools.accumulate(x.chunks[at][:-1]))
            reads = (axis.cropped(outputs)[1] for outputs in cuts[letter])
            x = da.concatenate([x[(slice(None),) * at + (cells,)].rechunk({at: -1}) for cells in reads], at)
        result = x.map_blocks(
            _pool_chunk,
            layer=replace(layer, windows=replace(layer.windows, output_format=letters)),
            cuts=cuts,
            threads=threads or 1,  # Dask has a thread per core already
            chunks=tuple(tuple(map(len, cuts[letter])) for letter in letters),
            meta=np.empty((0,) * x.ndim, record),
        ).transpose([letters.index(letter) for letter in layer.windows.output_format])
    return {name: result[name] for name in record.names} if record.names else {"output": result}

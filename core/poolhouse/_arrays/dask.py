"""Run an operation lazily. Each chunk of the output is a block of the operation, over the cells that it reads."""

import itertools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from .._types import Array
from .dispatch import as_array, is_lazy
from .operation import Inputs, Operation


def _chunked(x: Any, axis: int, reads: Sequence[slice]) -> Any:
    """Return an array whose chunks along one axis are these parts of `x`, which may overlap or leave gaps."""
    before = (slice(None),) * axis
    if len(reads) == 1:
        return x[(*before, reads[0])].rechunk({axis: -1})
    if all(one.stop == following.start for one, following in itertools.pairwise(reads)):
        lengths = tuple(one.stop - one.start for one in reads)
        return x[(*before, slice(reads[0].start, reads[-1].stop))].rechunk({axis: lengths})
    return da.concatenate([x[(*before, one)].rechunk({axis: -1}) for one in reads], axis)


def _as_one(outputs: dict[str, Array]) -> Array:
    """A Dask task gives one array, so several outputs travel as its fields."""
    if len(outputs) == 1:
        return outputs["output"]
    return np.asarray(np.rec.fromarrays(outputs.values(), [(name, one.dtype) for name, one in outputs.items()]))


def _blank(operation: Operation) -> Array:
    x = np.broadcast_to(0, [axis.size for axis in operation.axes])
    return _as_one({name: operation.new_output(name, x) for name in operation.tensor_types})


def _run_chunk(
    *chunks: Array,
    names: list[str],
    operation: Operation,
    cuts: list[list[range]],
    threads: int,
    block_id: tuple[int, ...],
) -> Array:
    """Return one chunk of the output, with its axes in the order of the input's."""
    block = operation.block([outputs[at] for outputs, at in zip(cuts, block_id, strict=True)]).operation
    pairs = zip(names, chunks, strict=True)
    inputs = {name: as_array(chunk, name, block.takes_masks and name == "input") for name, chunk in pairs}
    outputs = {name: block.new_output(name, inputs["input"]) for name in block.tensor_types}
    block.run(inputs, outputs, threads)
    return _as_one(outputs).transpose(np.argsort(block.order))


def lazy_outputs(operation: Operation, inputs: Inputs, threads: int | None) -> dict[str, Any]:
    """Return a Dask array for each output. Its chunks hold the windows that start in the input's chunks."""
    if 0 in operation.output_shape:
        result = da.from_array(_blank(operation), chunks=-1)
    else:
        arrays = [x if is_lazy(x) else da.from_array(x, name=False) for x in inputs.values()]
        arrays = [x[(None,) * (arrays[0].ndim - x.ndim)] if x.ndim < arrays[0].ndim else x for x in arrays]
        cuts = [axis.cut_as(chunks) for axis, chunks in zip(operation.axes, arrays[0].chunks, strict=True)]
        for at, axis in enumerate(operation.axes):
            reads = [axis.cropped(outputs)[1] for outputs in cuts[at]]
            arrays = [_chunked(x, at, [slice(None)] if x.shape[at] == 1 < axis.size else reads) for x in arrays]
        result = da.map_blocks(
            _run_chunk,
            *arrays,
            names=list(inputs),
            operation=operation,
            cuts=cuts,
            threads=threads or 1,  # Dask has a thread for each core already
            chunks=tuple(tuple(map(len, outputs)) for outputs in cuts),
            meta=_blank(operation.block([range(1)] * len(cuts)).operation),
        )
        if list(operation.order) != sorted(operation.order):  # Dask would add tasks even for the same order
            result = result.transpose(operation.order)
    names = operation.tensor_types
    return {name: result[name] for name in names} if len(names) > 1 else {"output": result}

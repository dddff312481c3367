"""A pooling layer as an operation."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._kernels import Arrays, Binding, Reduction, reduce
from .._layer.cost import Cost
from .._layer.layer import Layer, Resolver, checked
from .._layer.params import Params
from .._layer.windows import Axis
from .._types import DTYPES, Array, Tensors, native, type_of
from .operation import Inputs, Operation, Region, cached_by_keywords

_TILE_TAPS = 1 << 27
"""This is about a tenth of a second of work."""
_TILE_BYTES = 1 << 28
"""`run` may have to copy this much of the input."""


class Pooling(Operation):
    name, vocabulary, runs_whole = "pool", Params, True

    def __init__(self, layer: Layer, first_index: int = 0, remember: Callable[[Binding], None] | None = None) -> None:
        """`first_index` is added to the indices of a block. `remember` is given the job, so that it can run again."""
        self.layer, self._first_index, self._remember = layer, first_index, remember
        self.output_shape, self.tensor_types = layer.output_shape, layer.tensor_types
        self._reduction = Reduction.of(layer)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Pooling"]:
        layer_of = Resolver(checked(keywords))
        pooling_of = functools.lru_cache(64)(lambda shape, in_type: Pooling(layer_of(shape, in_type)))
        return lambda inputs: pooling_of(inputs["input"].shape, type_of(inputs["input"]))

    @property
    def axes(self) -> list[Axis]:
        return [self.layer.axes[letter] for letter in self.layer.windows.data_format]

    @property
    def order(self) -> list[int]:
        return [self.layer.windows.data_format.index(letter) for letter in self.layer.windows.output_format]

    @property
    def may_end_in_channels(self) -> bool:
        return self.layer.windows.data_format.endswith("C")

    @property
    def cost(self) -> Cost:
        return self.layer.cost

    @property
    def tile_cells(self) -> int:
        by_work = math.prod(axis.size for axis in self.axes) * _TILE_TAPS // max(self.layer.taps, 1)
        return min(by_work, _TILE_BYTES // DTYPES[self.layer.arithmetic.in_type].itemsize)

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        layer, numbers, letters = self.layer, self.layer.arithmetic, self.layer.windows.data_format
        starts = {letter: cells.start for letter, cells in zip(letters, reads, strict=True)}
        cropped = {**layer.axes, **dict(zip(letters, axes, strict=True))}
        if numbers.roundings:  # which channels are grouped is counted from the whole input's first
            grouped = min(max(numbers.roundings.grouped - starts.get("C", 0), 0), cropped["C"].size)
            numbers = replace(numbers, roundings=replace(numbers.roundings, grouped=grouped))
        skipped = sum(step * starts.get(letter, 0) for letter, step in (layer.index_steps or {}).items())
        return type(self)(replace(layer, axes=cropped, arithmetic=numbers), self._first_index + skipped)

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        layer, x, output, remember = self.layer, inputs["input"], outputs["output"], self._remember
        if not x.size:
            return
        indices = outputs.get("indices")
        if indices is not None and not indices.flags.c_contiguous:  # the kernels write them in row-major order
            indices = np.zeros(output.shape, np.int64)
        if layer.arithmetic.in_type == "bool":  # its bytes must be checked at every call
            remember = None
        reduce(self._reduction, Arrays(native(x), None, output, None, indices), threads, remember)
        if indices is not None and (self._first_index or indices is not outputs["indices"]):
            np.add(indices, self._first_index, out=outputs["indices"])

    def one_output(self, x: Array, place: Sequence[int]) -> Tensors:
        """Compute only the output at this place."""
        wanted = dict(zip(self.order, place, strict=True))
        block = self.block([range(wanted[axis], wanted[axis] + 1) for axis in range(x.ndim)])
        return block.operation.compute({"input": x[block.reads]}, threads=1)


def execute(layer: Layer, x: Array, threads: int | None = None) -> Tensors:
    return Pooling(layer).compute({"input": x}, threads=threads)

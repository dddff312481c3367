"""Unpooling as an operation."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._arrays.dispatch import is_lazy
from .._arrays.operation import Inputs, Region, Uncut, cached_by_keywords, empty_like
from .._cached import cached_property
from .._errors import PoolError, refusal
from .._kernels import BackwardJob, plan_unpooling
from .._layer.cost import Cost, bytes_of
from .._layer.unpooling import Unpooled, UnpoolParams, checked_unpooling, unpooled
from .._layer.windows import Axis
from .._types import DTYPES, Array, Tensors, is_float, native, type_name
from .operation import BackwardOperation, Strides, resolver_of

_TILE_BYTES = 1 << 26
_INDEX_TYPES = (DTYPES["int64"], DTYPES["int32"])
_SCOPES = {"N": "the whole output", "C": "an image", "": "a plane"}


class Unpooling(BackwardOperation):
    """Its blocks hold all that an index can name: a plane, an image or the whole tensor."""

    name, vocabulary = "unpool", UnpoolParams
    input_names = ("input", "indices")

    def __init__(self, target: Unpooled, stored: str, runtime: str, copies: bool, origin: Sequence[int] = ()) -> None:
        """`copies` says that the indices must be copied, as int64.

        `runtime` is for messages, and so is `origin`, which is where a block's values start in the whole input.
        """
        self._copies = copies
        self.target, self._runtime, self._origin = target, runtime, origin or (0,) * len(target.axes)
        self.output_shape, self.tensor_types = target.shape, {"output": stored}
        self._limit = target.limit
        self._order = [target.windows.output_format.index(letter) for letter in target.windows.data_format]

    @classmethod
    def of(cls, params: UnpoolParams, shape: Sequence[int], dtype: Any, index_shape: Any, index_dtype: Any) -> Self:
        """Resolve checked parameters for values and indices of these shapes and types."""
        stored, index_type = type_name(dtype), type_name(index_dtype, "indices")
        target = unpooled(params, shape, stored)
        if tuple(index_shape) != tuple(shape):
            raise refusal("indices", f"of the input's shape, {list(shape)}", index_shape)
        if is_float(index_type) or index_type == "bool":
            raise refusal("indices", "of an integer type, such as int64", index_type)
        return cls(target, stored, params.runtime.name, index_dtype not in _INDEX_TYPES)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Unpooling"]:
        return resolver_of(functools.partial(Unpooling.of, checked_unpooling(keywords)), "indices")

    @cached_property
    def axes(self) -> list[Axis]:
        target, letters = self.target, self.target.windows.data_format
        axes = [(letter, target.axes[letters.index(letter)]) for letter in target.windows.output_format]
        return [Uncut(axis.outputs, axis.size) if letter in target.numbered else axis for letter, axis in axes]

    @property
    def order(self) -> list[int]:
        return self._order

    @property
    def may_end_in_channels(self) -> bool:
        return self.target.windows.output_format.endswith("C")

    @cached_property
    def cost(self) -> Cost:
        cells, values = math.prod(self.output_shape), math.prod(axis.outputs for axis in self.target.axes)
        output_bytes = bytes_of(self.output_shape, self.tensor_types)
        return Cost(cells, output_bytes, cells + values, self._copies * 8 * values, "output_shape", "output_shape")

    @property
    def tile_cells(self) -> int:
        return _TILE_BYTES // 8

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        pairs = zip(self._order, self.target.axes, strict=True)
        target = replace(self.target, axes=tuple(own if isinstance(axes[at], Uncut) else axes[at] for at, own in pairs))
        origin = [start + (cells.start or 0) for start, cells in zip(self._origin, reads, strict=True)]
        return type(self)(target, self.tensor_types["output"], self._runtime, self._copies, origin)

    def new_output(self, name: str, x: Array) -> Array:
        return empty_like(x.transpose(self._order), DTYPES[self.tensor_types[name]], self.output_shape)

    def _check_indices(self, indices: Array) -> None:
        """Refuse the first index that names no cell."""
        if not indices.size or (indices.min() >= 0 and indices.max() < self._limit):
            return
        place = np.unravel_index(((indices < 0) | (indices >= self._limit)).argmax(), indices.shape)
        position = [int(at + start) for at, start in zip(place, self._origin, strict=True)]
        scope = next(words for letter, words in _SCOPES.items() if letter in self.target.numbered)
        sizes = dict(zip(self.target.windows.data_format, self.output_shape, strict=True))
        counted = ", ".join(f"{letter}={sizes[letter]}" for letter in self.target.numbered)
        raise PoolError(
            "indices",
            f"indices must be from 0 to {self._limit - 1}; got {indices[place]} at position {position}. In"
            f" {self._runtime} they count the cells of {scope} ({counted}), so check dialect and output_shape.",
        )

    def _plan(self, strides: Sequence[Strides], second_bytes: int) -> BackwardJob:
        target, item_bytes = self.target, DTYPES[self.tensor_types["output"]].itemsize
        strides = [*([steps[at] for at in self._order] for steps in strides[:2]), strides[2]]
        numbered = [target.windows.data_format.index(letter) for letter in target.numbered]
        return plan_unpooling(target.axes, numbered, strides, item_bytes, second_bytes, target.zero)

    def reads(self, first: Array, second: Array) -> bool:
        return first.dtype.isnative and first.dtype != bool and second.dtype in _INDEX_TYPES

    def compute(self, inputs: Inputs, out: Array | None = None, threads: int | None = None) -> Tensors:
        """The caller's `out` is left as it was if an index is refused, unless the indices come in blocks."""
        if out is not None and not is_lazy(inputs["indices"]):
            self._check_indices(inputs["indices"])
        return super().compute(inputs, out, threads)

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        if (output := outputs["output"]).size:
            y, given = native(inputs["input"]), inputs["indices"]
            indices = given if given.dtype in _INDEX_TYPES else given.astype(np.int64)
            if not self.job(y, indices, output)(y, indices, output, threads):
                self._check_indices(given)

"""Unpooling as an operation."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._arrays.operation import Inputs, Operation, Region, Uncut, cached_by_keywords, empty_like
from .._cached import cached_property
from .._errors import PoolError, refusal
from .._kernels import UnpoolingJob, plan_unpooling
from .._layer.cost import Cost, bytes_of
from .._layer.unpooling import Unpooled, UnpoolParams, checked_unpooling, unpooled
from .._layer.windows import Axis
from .._types import DTYPES, Array, Tensors, is_float, native, type_name

_TILE_BYTES = 1 << 26
_SCOPES = {"N": "the whole output", "C": "an image", "": "a plane"}


class Unpooling(Operation):
    """Its blocks hold all that an index can name: a plane, an image or the whole tensor."""

    name, vocabulary, runs_whole = "unpool", UnpoolParams, True
    input_names = ("input", "indices")

    def __init__(self, target: Unpooled, stored: str, runtime: str, origin: Sequence[int] = ()) -> None:
        """`runtime` is for messages, and so is `origin`, which is where a block's values start in the whole input."""
        self.target, self._runtime, self._origin = target, runtime, origin or (0,) * len(target.axes)
        self.output_shape, self.tensor_types = target.shape, {"output": stored}
        self._limit, self._jobs = target.limit, dict[Any, UnpoolingJob]()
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
        return cls(target, stored, params.runtime.name)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Unpooling"]:
        of = functools.lru_cache(64)(functools.partial(Unpooling.of, checked_unpooling(keywords)))

        def resolve(inputs: Inputs) -> Unpooling:
            y, indices = inputs["input"], inputs["indices"]
            return of(y.shape, y.dtype, indices.shape, indices.dtype)

        return resolve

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
        """The indices may have to be copied, as int64."""
        cells, values = math.prod(self.output_shape), math.prod(axis.outputs for axis in self.target.axes)
        output_bytes = bytes_of(self.output_shape, self.tensor_types)
        return Cost(cells, output_bytes, cells + values, 8 * values, "output_shape", "output_shape")

    @property
    def tile_cells(self) -> int:
        return _TILE_BYTES // 8

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        pairs = zip(self._order, self.target.axes, strict=True)
        target = replace(self.target, axes=tuple(own if isinstance(axes[at], Uncut) else axes[at] for at, own in pairs))
        origin = [start + (cells.start or 0) for start, cells in zip(self._origin, reads, strict=True)]
        return type(self)(target, self.tensor_types["output"], self._runtime, origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.target, self.tensor_types["output"], self._runtime, self._origin)

    def new_output(self, name: str, x: Array) -> Array:
        return empty_like(x.transpose(self._order), DTYPES[self.tensor_types[name]], self.output_shape)

    def _outside(self, indices: Array) -> PoolError:
        """Return the refusal of the first index that names no cell."""
        is_outside = (indices < 0) | (indices >= self._limit)
        place = np.unravel_index(is_outside.argmax(), indices.shape)
        position = [int(at + start) for at, start in zip(place, self._origin, strict=True)]
        scope = next(words for letter, words in _SCOPES.items() if letter in self.target.numbered)
        sizes = dict(zip(self.target.windows.data_format, self.output_shape, strict=True))
        counted = ", ".join(f"{letter}={sizes[letter]}" for letter in self.target.numbered)
        return PoolError(
            "indices",
            f"indices must be from 0 to {self._limit - 1}; got {indices[place]} at position {position}. In"
            f" {self._runtime} they count the cells of {scope} ({counted}), so check dialect and output_shape.",
        )

    def _checked(self, indices: Array) -> Array:
        """Return the indices in a type that the kernel reads. Seen as unsigned, a negative one is too large."""
        indices = native(indices)
        usable = indices if indices.dtype.char in "ilq" else indices.astype(np.int64)
        is_narrow = usable.itemsize == 4
        if usable.view(np.uint32 if is_narrow else np.uint64).max() >= min(self._limit, 2**31 if is_narrow else 2**63):
            raise self._outside(indices)
        return usable

    def _job(self, layouts: tuple[Any, ...]) -> UnpoolingJob:
        (values, indices, output, index_bytes), target = layouts, self.target
        strides = [[values[at] for at in self._order], [indices[at] for at in self._order], output]
        numbered = [target.windows.data_format.index(letter) for letter in target.numbered]
        if len(self._jobs) >= 16:
            self._jobs.clear()
        item_bytes = DTYPES[self.tensor_types["output"]].itemsize
        job = self._jobs[layouts] = plan_unpooling(target.axes, numbered, strides, item_bytes, index_bytes, target.zero)
        return job

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        output = outputs["output"]
        if not output.size:
            return
        y, indices = native(inputs["input"]), self._checked(inputs["indices"])
        layouts = y.strides, indices.strides, output.strides, indices.itemsize
        job = self._jobs.get(layouts) or self._job(layouts)
        if not job.clears:
            output.fill(self.target.zero)
        job(y, indices, output, threads)

"""The gradient of a layer as an operation."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._arrays.operation import Inputs, Region, Uncut, cached_by_keywords, empty_like
from .._cached import cached_property
from .._errors import refusal
from .._kernels import BackwardJob, plan_gradient
from .._layer.backward import Backward, backward_of, check_gradient
from .._layer.cost import Cost, bytes_of
from .._layer.layer import Layer, checked
from .._layer.params import Params
from .._layer.scratch import gradient_bytes
from .._layer.windows import Axis
from .._types import DTYPES, Array, Tensors, native, type_name
from .operation import BackwardOperation, Strides, resolver_of

_TILE_BYTES = 1 << 28


class Gradient(BackwardOperation):
    """Its blocks are whole planes, as a cell's gradient can come from any window of its plane."""

    name, vocabulary = "gradient", Params
    input_names = ("input", "output_gradient")

    def __init__(self, layer: Layer, backward: Backward, casts: bool = False) -> None:
        """`casts` says that the output's gradient comes in another type than the input."""
        self.layer, self.backward, self._casts = layer, backward, casts
        windows, in_type = layer.windows, layer.arithmetic.in_type
        self._windows = [layer.axes[letter] for letter in windows.data_format]
        self._dtype = DTYPES[in_type]
        self.output_shape, self.tensor_types = tuple(axis.size for axis in self._windows), {"output": in_type}

    @classmethod
    def of(cls, params: Params, shape: Sequence[int], dtype: Any, given_shape: Sequence[int], given_type: Any) -> Self:
        """Resolve checked parameters for an input, and for an output's gradient of the given shape and type."""
        in_type = type_name(dtype)
        layer, backward = backward_of(params, shape, in_type)
        if tuple(given_shape) != layer.output_shape:
            allowed = f"of the shape of the layer's output, {list(layer.output_shape)}"
            raise refusal("output_gradient", allowed, given_shape)
        return cls(layer, backward, type_name(given_type, "output_gradient") != in_type)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Gradient"]:
        check_gradient(params := checked(keywords))
        return resolver_of(functools.partial(Gradient.of, params), "output_gradient")

    @cached_property
    def axes(self) -> list[Axis]:
        windows = self.layer.windows
        pairs = zip(windows.data_format, windows.output_format, self._windows, strict=True)
        return [
            axis if letter == in_output and letter in "NC" and axis.ksize == 1 else Uncut(axis.size, axis.size)
            for letter, in_output, axis in pairs
        ]

    @property
    def may_end_in_channels(self) -> bool:
        return self.layer.windows.data_format.endswith("C")

    @cached_property
    def cost(self) -> Cost:
        cells, forward = math.prod(self.output_shape), self.layer.cost
        scratch_bytes = gradient_bytes(self._windows) + self._casts * forward.output_cells * self._dtype.itemsize
        output_bytes = bytes_of(self.output_shape, self.tensor_types)
        return Cost(cells, output_bytes, max(forward.taps, cells), scratch_bytes, "input", forward.working_parameter)

    @property
    def tile_cells(self) -> int:
        return _TILE_BYTES // self._dtype.itemsize

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        pairs = zip(self.layer.windows.data_format, axes, strict=True)
        cut = {letter: axis for letter, axis in pairs if not isinstance(axis, Uncut)}
        return type(self)(replace(self.layer, axes={**self.layer.axes, **cut}), self.backward, self._casts)

    def new_output(self, name: str, x: Array) -> Array:
        return empty_like(x, self._dtype, self.output_shape)

    def _plan(self, strides: Sequence[Strides], second_bytes: int) -> BackwardJob:
        letters, output_letters = self.layer.windows.data_format, self.layer.windows.output_format
        given = [strides[1][output_letters.index(letter)] for letter in letters]
        return plan_gradient(self.backward, self._windows, [strides[0], given, strides[2]])

    def reads(self, first: Array, second: Array) -> bool:
        return bool(first.dtype == second.dtype == self._dtype)

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        if (output := outputs["output"]).size:
            with np.errstate(over="ignore"):
                x, given = native(inputs["input"]), native(inputs["output_gradient"]).astype(self._dtype, copy=False)
            self.job(x, given, output)(x, given, output, threads)

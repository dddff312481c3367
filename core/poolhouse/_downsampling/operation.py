"""`downsample` as an operation, for one shape and type."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .._arrays.dispatch import is_masked
from .._arrays.operation import Inputs, Operation, Region, cached_by_keywords, empty_like
from .._cached import cached_property
from .._errors import refusal
from .._kernels import Arrays, Reduction, Shares, reduce
from .._layer.arithmetic import Arithmetic
from .._layer.cost import Cost, bytes_of
from .._layer.scratch import gathering_bytes, weighing_bytes
from .._layer.windows import Axis, block_count, blocks
from .._types import DTYPES, Array, Tensors, is_float, native, type_name
from . import weights
from .params import DownsampleParams, Factors, are_whole, arithmetic_of, checked_downsample, factors_of

_TILE_BYTES = 64 << 20
"""A tile may have to be copied, to swap its bytes."""


def _parts(array: Array) -> tuple[Array, Array | None]:
    """Return the array's values, and its mask or counts if it has either."""
    if array.dtype.names:
        return array["value"], array["count"]
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


@dataclasses.dataclass(eq=False)
class Downsampling(Operation):
    """A reduction by blocks. With a fractional factor, a cell on a border counts for the blocks on both sides."""

    name, vocabulary, takes_masks = "downsample", DownsampleParams, True
    optional_names = ("weights",)

    arithmetic: Arithmetic
    shape: tuple[int, ...]
    factors: Factors
    trims: bool
    is_masked: bool = False
    has_weights: bool = False
    marks_missing: bool = True
    """It is false if a block may lack weight, and the result has neither a mask, nodata nor NaN to say so."""
    gives_totals: bool = False
    """Whether it gives records for a later level: a block's unrounded `value`, `count` of valid cells and `weight`."""
    cropped: tuple[Axis, ...] = ()
    """The axes of a part of a larger operation, whose first block may start within a cell."""

    def __post_init__(self) -> None:
        self.output_shape = tuple(axis.outputs for axis in self.axes)
        self.tensor_types = {"output": self.arithmetic.out_type}

    @classmethod
    def of(
        cls, params: DownsampleParams, shape: Sequence[int], dtype: Any, is_masked: bool, has_weights: bool = False
    ) -> Self:
        factors = factors_of(params, shape)
        numbers = arithmetic_of(params, type_name(dtype), is_masked, has_weights, are_whole(factors))
        marks = not has_weights or is_masked or numbers.nodata is not None or is_float(numbers.out_type)
        return cls(numbers, tuple(shape), factors, params.edge == "trim", is_masked, has_weights, marks)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Downsampling"]:
        of = functools.lru_cache(64)(functools.partial(Downsampling.of, checked_downsample(keywords)))

        def resolve(inputs: Inputs) -> "Downsampling":
            x = inputs["input"]
            if "weights" in inputs:
                weights.check_form(inputs["weights"], x.shape)
            return of(x.shape, x.dtype, is_masked(x), "weights" in inputs)

        return resolve

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        pairs = zip(self.shape, self.factors, strict=True)
        return self.cropped or tuple(blocks(n, block_count(n, f, self.trims), f) for n, f in pairs)

    @cached_property
    def _reduction(self) -> Reduction:
        if are_whole(self.factors) and not self.has_weights:
            return Reduction(self.arithmetic, self.axes)
        last = max((at for at, factor in enumerate(self.factors) if factor > 1), default=len(self.factors) - 1)
        shares = Shares(last, math.prod(factor.numerator for factor in self.factors), self.has_weights)
        return Reduction(self.arithmetic, self.axes, shares=shares)

    @cached_property
    def cost(self) -> Cost:
        cells, output_bytes = math.prod(self.output_shape), bytes_of(self.output_shape, self.tensor_types)
        taps = math.prod(axis.size + axis.outputs * axis.adaptive for axis in self.axes)
        bytes_for = weighing_bytes if self._reduction.shares else gathering_bytes
        scratch_bytes = bytes_for(self.arithmetic.op, math.prod(min(axis.ksize, axis.size) for axis in self.axes))
        return Cost(cells, output_bytes, taps, scratch_bytes + (0 if self.marks_missing else cells))

    @cached_property
    def tile_cells(self) -> int:
        return _TILE_BYTES // DTYPES[self.arithmetic.in_type].itemsize

    def by(self, factors: Factors) -> Self:
        """Return the operation with other factors. All factors that are past an axis's size give the same result."""
        pairs = zip(factors, self.shape, strict=True)
        return dataclasses.replace(self, factors=tuple(min(factor, size + 1) for factor, size in pairs))

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        pairs = zip(axes, self.factors, strict=True)
        own = tuple(axis if axis.adaptive else blocks(axis.size, axis.outputs, factor) for axis, factor in pairs)
        return dataclasses.replace(self, shape=tuple(axis.size for axis in axes), cropped=own)

    def _check_out(self, out: Any) -> None:
        super()._check_out(out)
        if self.is_masked and self.arithmetic.nodata is None and not is_masked(out):
            raise refusal("out", "a masked array for a masked input, unless nodata is given", "a plain array")

    @property
    def _keeps_weights(self) -> bool:
        return self.gives_totals and self.has_weights

    def new_output(self, name: str, x: Array) -> Array:
        """Return an empty output whose axes lie in memory in the same order as those of `x`."""
        value = np.dtype("V16") if self.arithmetic.out_type == "int128" else DTYPES[self.arithmetic.out_type]
        fields = [("value", value), ("count", np.int64), *[("weight", np.float64)] * self._keeps_weights]
        dtype = np.dtype(fields) if self.gives_totals else value
        out = empty_like(x, dtype, self.output_shape)
        if self.gives_totals or not (self.is_masked or is_masked(x)):
            return out
        missing = self.arithmetic.missing
        fill = missing.fill if missing and missing.reserves_fill else None
        if fill is None and isinstance(x, np.ma.MaskedArray) and x.dtype == out.dtype:
            fill = x._fill_value  # type: ignore[attr-defined]  # reading `fill_value` would set one that may not fit
        return np.ma.MaskedArray(out, np.zeros_like(out, bool), fill_value=fill)

    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        """A masked output must have a whole mask."""
        if not (output := outputs["output"]).size:
            return
        (values, validity), (out, out_validity) = _parts(inputs["input"]), _parts(output)
        arrays = Arrays(native(values), validity, out, out_validity)
        if self.has_weights:
            given = np.broadcast_to(weights.checked(inputs["weights"]), values.shape)
            arrays = arrays._replace(weights=given, out_weights=output["weight"] if self.gives_totals else None)
        if self.marks_missing or out_validity is not None:
            return reduce(self._reduction, arrays, threads)
        missing = np.empty_like(out, bool)
        reduce(self._reduction, arrays._replace(out_validity=missing), threads)
        if missing.any():
            raise weights.unmarked(self.arithmetic.out_type)

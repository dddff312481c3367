"""The vocabulary of `downsample`, and the operation that it resolves to for one shape and type."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from .._arrays.dispatch import is_masked
from .._arrays.operation import Inputs, Operation, Region, cached_by_keywords, empty_like
from .._cached import cached_property
from .._errors import refusal
from .._kernels import Arrays, Reduction, reduce
from .._layer.arithmetic import Arithmetic, plain_arithmetic
from .._layer.cost import Cost, bytes_of
from .._layer.missing import NODATA, Missing, Nodata, stored_nodata
from .._layer.params import COUNT, Count, Lower, Vocabulary, field, one_of, validate_as
from .._layer.scratch import gathering_bytes
from .._layer.windows import Axis, ceil_div
from .._types import DTYPES, TYPE_LIST, Array, Tensors, TypeName, is_float, native, plain, type_name

Op = Literal["avg", "sum", "max", "min", "mode", "median"]
Edge = Literal["partial", "trim"]
_MOST_AXES = 64  # NumPy's own limit
_TILE_BYTES = 64 << 20
"""A tile may have to be copied, to swap its bytes."""


def _listed(value: Any) -> Any:
    is_list = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return [plain(item, 0) for item in value] if is_list and len(value) <= _MOST_AXES else plain(value)


_Factors = Annotated[Count | Annotated[list[Count], Field(max_length=_MOST_AXES)], BeforeValidator(_listed)]


class DownsampleParams(Vocabulary):
    """Downsampling by whole blocks. Named values are read in any letter case, and null means unset."""

    factors: _Factors = field(
        "A block's size on each axis. One integer serves 1 or 2 axes.",
        "a list with an integer from 1 to 2**40 for each axis (or a mapping by name, for an xarray DataArray)",
        ...,
    )
    op: Annotated[Op, Lower] = field("What to compute over each block. Default: avg.", one_of(Op), "avg")
    edge: Annotated[Edge, Lower] = field(
        "partial, the default: a short last block uses the cells that it has. trim: it is dropped.",
        one_of(Edge),
        "partial",
    )
    nodata: Nodata | None = field("Cells with this value, which may be NaN, are skipped.", NODATA)
    min_valid: Count = field("A block with fewer cells left gives nodata. Default: 1.", COUNT, 1)
    output_dtype: Annotated[TypeName, Lower] | None = field(
        "Default: the input's; a sum of integers widens to 64 bits.", TYPE_LIST
    )


def checked_downsample(keywords: Mapping[str, Any]) -> DownsampleParams:
    """Check everything that can be checked without an input."""
    return validate_as(DownsampleParams, keywords)


def _factors(given: int | list[int], shape: Sequence[int]) -> tuple[int, ...]:
    if not shape:
        raise refusal("input", "an array with at least one axis", "a single value")
    if isinstance(given, int) and len(shape) <= 2:
        return (given,) * len(shape)
    if isinstance(given, int) or len(given) != len(shape):
        allowed = f"a list with an integer for each of the {len(shape)} axes of {list(shape)} (1 keeps an axis)"
        raise refusal("factors", allowed, given)
    return tuple(given)


def _arithmetic(params: DownsampleParams, in_type: str, is_masked: bool) -> Arithmetic:
    widened = in_type if is_float(in_type) else "uint64" if in_type.startswith("uint") else "int64"
    out_type = params.output_dtype or (widened if params.op == "sum" else in_type)
    if out_type == "bool" and (in_type != "bool" or params.op in ("avg", "sum")):
        allowed = f"a number's type, such as float32, for the {params.op} of {in_type}"
        hint = " (or take the max, min or mode, which keep it)" if in_type == "bool" else ""
        raise refusal("output_dtype", allowed + hint, params.output_dtype)
    wraps = params.op == "sum" and out_type == widened and not is_float(in_type)
    missing = Missing(min_valid=params.min_valid)
    if params.nodata is not None:
        nodata, fill = stored_nodata(params.nodata, in_type, "input"), stored_nodata(params.nodata, out_type, "output")
        missing = Missing(nodata, fill, params.min_valid, reserves_fill=True)
    elif params.min_valid > 1 and not is_masked:
        raise refusal("min_valid", "1 unless nodata is given or the input is masked", params.min_valid)
    return plain_arithmetic(params.op, in_type, out_type, missing, wraps)


def _parts(array: Array) -> tuple[Array, Array | None]:
    """Return the array's values, and its mask or counts if it has either."""
    if array.dtype.names:
        return array["value"], array["count"]
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


@dataclasses.dataclass(eq=False)
class Downsampling(Operation):
    """A reduction by whole blocks. Any part of the input that starts where a block does gives the same results."""

    name, vocabulary, takes_masks = "downsample", DownsampleParams, True

    arithmetic: Arithmetic
    shape: tuple[int, ...]
    factors: tuple[int, ...]
    trims: bool
    is_masked: bool = False
    gives_totals: bool = False
    """Whether it gives records of each block's unrounded `value` and `count` of valid cells, for a later level."""

    def __post_init__(self) -> None:
        pairs = zip(self.shape, self.factors, strict=True)
        self.output_shape = tuple(size // factor if self.trims else ceil_div(size, factor) for size, factor in pairs)
        self.tensor_types = {"output": self.arithmetic.out_type}

    @classmethod
    def of(cls, params: DownsampleParams, shape: Sequence[int], dtype: Any, is_masked: bool) -> Self:
        factors = _factors(params.factors, shape)
        arithmetic = _arithmetic(params, type_name(dtype), is_masked)
        return cls(arithmetic, tuple(shape), factors, params.edge == "trim", is_masked)

    @staticmethod
    @cached_by_keywords
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Downsampling"]:
        of = functools.lru_cache(64)(functools.partial(Downsampling.of, checked_downsample(keywords)))
        return lambda inputs: of(inputs["input"].shape, inputs["input"].dtype, is_masked(inputs["input"]))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        sides = [max(min(factor, size), 1) for factor, size in zip(self.factors, self.shape, strict=True)]
        return tuple(map(Axis, self.shape, self.output_shape, sides, sides))

    @cached_property
    def cost(self) -> Cost:
        taps, output_bytes = math.prod(self.shape), bytes_of(self.output_shape, self.tensor_types)
        scratch_bytes = gathering_bytes(self.arithmetic.op, math.prod(map(min, self.factors, self.shape)))
        return Cost(math.prod(self.output_shape), output_bytes, taps, scratch_bytes)

    @cached_property
    def tile_cells(self) -> int:
        return _TILE_BYTES // DTYPES[self.arithmetic.in_type].itemsize

    def level(self, power: int) -> Self:
        """Return the operation from the input to that level. All factors past an axis's size give the same."""
        pairs = zip(self.factors, self.shape, strict=True)
        return dataclasses.replace(self, factors=tuple(min(factor**power, size + 1) for factor, size in pairs))

    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        return dataclasses.replace(self, shape=tuple(axis.size for axis in axes))

    def _check_out(self, out: Any) -> None:
        super()._check_out(out)
        if self.is_masked and self.arithmetic.nodata is None and not is_masked(out):
            raise refusal("out", "a masked array for a masked input, unless nodata is given", "a plain array")

    def new_output(self, name: str, x: Array) -> Array:
        """Return an empty output whose axes lie in memory in the same order as those of `x`."""
        value = np.dtype("V16") if self.arithmetic.out_type == "int128" else DTYPES[self.arithmetic.out_type]
        dtype = np.dtype([("value", value), ("count", np.int64)]) if self.gives_totals else value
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
        if outputs["output"].size:
            values, validity = _parts(inputs["input"])
            reduction = Reduction(self.arithmetic, self.axes)
            reduce(reduction, Arrays(native(values), validity, *_parts(outputs["output"])), threads)

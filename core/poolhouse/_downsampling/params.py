"""The vocabulary of `downsample`, and what it means for one shape and type."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from .._errors import PoolError, refusal
from .._layer.arithmetic import Arithmetic, plain_arithmetic
from .._layer.missing import NODATA, Missing, Nodata, stored_nodata
from .._layer.params import COUNT, LARGEST, Count, Lower, Vocabulary, field, one_of, validate_as
from .._types import TYPE_LIST, TypeName, is_float, plain

Op = Literal["avg", "sum", "max", "min", "mode", "median"]
Edge = Literal["partial", "trim"]
Factors = tuple[int | Fraction, ...]
"""A block's size on each axis, in cells."""
_MOST_AXES = 64  # NumPy's own limit
_FINEST = 2**20
"""The largest denominator of a factor. It is large enough for 10 / 3 or 4000 / 1234 to be found in their floats."""


def _number(value: Any) -> Any:
    return plain(float(value) if isinstance(value, Fraction) and value <= LARGEST else value, 0)


def _listed(value: Any) -> Any:
    is_list = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return list(map(_number, value)) if is_list and len(value) <= _MOST_AXES else _number(value)


_Factor = Count | Annotated[float, Field(ge=1, le=LARGEST)]
_Factors = Annotated[_Factor | Annotated[list[_Factor], Field(max_length=_MOST_AXES)], BeforeValidator(_listed)]
_Shape = Annotated[Count | Annotated[list[Count | None], Field(max_length=_MOST_AXES)], BeforeValidator(_listed)]
_BY_NAME = "(or a mapping by name, for xarray)"


class DownsampleParams(Vocabulary):
    """Downsampling by blocks. Named values are read in any letter case, and null means unset."""

    factors: _Factors | None = field(
        "A block's size on each axis, which may be fractional: 2 halves an axis. One number serves 1 or 2 axes.",
        f"a list with a number from 1 to 2**40 for each axis, where 2 halves it {_BY_NAME}",
    )
    output_shape: _Shape | None = field(
        "In place of factors: the result's size on each axis. Null keeps an axis.",
        f"a list with a positive integer for each axis {_BY_NAME}",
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
        "Default: the input's. A sum of integers widens to 64 bits, or to float64 if its cells count unequally.",
        TYPE_LIST,
    )


def checked_downsample(keywords: Mapping[str, Any]) -> DownsampleParams:
    """Check everything that can be checked without an input."""
    params = validate_as(DownsampleParams, keywords)
    if params.factors is None and params.output_shape is None:
        raise PoolError("factors", "factors is required, such as 2 to halve an image, unless output_shape is given.")
    if params.factors is not None and params.output_shape is not None:
        raise refusal("output_shape", "unset if factors is given", keywords["output_shape"])
    return params


def as_factor(size: float | Fraction) -> int | Fraction:
    """Return the fraction that a number stands for, or an integer if it is whole."""
    fraction = Fraction(size).limit_denominator(_FINEST)
    return int(fraction) if fraction.denominator == 1 else fraction


def _factors_for(given: int | list[int | None], shape: Sequence[int]) -> Factors:
    sizes = [given] if isinstance(given, int) else given
    if len(sizes) != len(shape):
        allowed = f"a list with a size for each of the {len(shape)} axes of {list(shape)} (None keeps an axis)"
        raise refusal("output_shape", allowed, given)
    if any((wanted or 0) > size for wanted, size in zip(sizes, shape, strict=True)):
        raise refusal("output_shape", f"at most the input's shape, {list(shape)}, on every axis", given)
    ratios = [Fraction(size, wanted) if wanted else Fraction(1) for wanted, size in zip(sizes, shape, strict=True)]
    return tuple(int(ratio) if ratio.denominator == 1 else ratio for ratio in ratios)


def factors_of(params: DownsampleParams, shape: Sequence[int]) -> Factors:
    if not shape:
        raise refusal("input", "an array with at least one axis", "a single value")
    if params.output_shape is not None:
        return _factors_for(params.output_shape, shape)
    given = params.factors or []
    sizes = given if isinstance(given, list) else [given] * min(len(shape), 2)
    if len(sizes) != len(shape):
        allowed = f"a list with a number for each of the {len(shape)} axes of {list(shape)} (1 keeps an axis)"
        raise refusal("factors", allowed, given)
    return tuple(map(as_factor, sizes))


def are_whole(factors: Factors) -> bool:
    return all(factor.denominator == 1 for factor in factors)


def arithmetic_of(
    params: DownsampleParams, in_type: str, is_masked: bool, has_weights: bool, is_whole: bool
) -> Arithmetic:
    """`is_whole` says that the factors are."""
    if has_weights and params.op not in ("avg", "sum", "mode"):
        raise PoolError("weights", f"weights can go only with avg, sum and mode; op is {params.op}.")
    widened = "float64" if has_weights or not is_whole else "uint64" if in_type.startswith("uint") else "int64"
    out_type = params.output_dtype or (widened if params.op == "sum" and not is_float(in_type) else in_type)
    if out_type == "bool" and (in_type != "bool" or params.op in ("avg", "sum")):
        allowed = f"a number's type, such as float32, for the {params.op} of {in_type}"
        hint = " (or take the max, min or mode, which keep it)" if in_type == "bool" else ""
        raise refusal("output_dtype", allowed + hint, params.output_dtype)
    wraps = params.op == "sum" and out_type == widened and not (is_float(in_type) or is_float(out_type))
    missing = Missing(min_valid=params.min_valid)
    if params.nodata is not None:
        nodata, fill = stored_nodata(params.nodata, in_type, "input"), stored_nodata(params.nodata, out_type, "output")
        missing = Missing(nodata, fill, params.min_valid, reserves_fill=True)
    elif has_weights and is_float(out_type) and not is_masked:
        missing = missing._replace(fill=math.nan)
    elif params.min_valid > 1 and not is_masked:
        raise refusal("min_valid", "1 unless nodata is given or the input is masked", params.min_valid)
    return plain_arithmetic(params.op, in_type, out_type, missing, wraps)

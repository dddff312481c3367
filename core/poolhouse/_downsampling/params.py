"""The vocabulary of `downsample`, and what it means for one shape and type."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from .._errors import PoolError, refusal
from .._kernels import Rule
from .._layer.missing import NODATA, Nodata, gathering_bytes, stored_nodata
from .._layer.params import COUNT, Count, Lower, Vocabulary, field, one_of, validate_as
from .._machine import MEMORY_BYTES
from .._types import DTYPES, TYPE_LIST, TypeName, is_float, plain, type_name
from .step import PASSED_BYTES, Step

Op = Literal["avg", "sum", "max", "min", "mode", "median"]
Edge = Literal["partial", "trim"]
_MOST_AXES = 64  # NumPy's own limit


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
    """Everything that can be checked without an input."""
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


def _rule(params: DownsampleParams, in_type: str, is_masked: bool) -> Rule:
    widened = in_type if is_float(in_type) else "uint64" if in_type.startswith("uint") else "int64"
    out_type = params.output_dtype or (widened if params.op == "sum" else in_type)
    if out_type == "bool" and (in_type != "bool" or params.op in ("avg", "sum")):
        allowed = f"a number's type, such as float32, for the {params.op} of {in_type}"
        hint = " (or take the max, min or mode, which keep it)" if in_type == "bool" else ""
        raise refusal("output_dtype", allowed + hint, params.output_dtype)
    wraps = params.op == "sum" and out_type == widened and not is_float(in_type)
    rule = Rule(params.op, in_type, out_type, min_valid=params.min_valid, wraps=wraps)
    if params.nodata is not None:
        nodata = stored_nodata(params.nodata, in_type, "input")
        return rule._replace(nodata=nodata, fill=stored_nodata(params.nodata, out_type, "output"), reserves_fill=True)
    if params.min_valid > 1 and not is_masked:
        raise refusal("min_valid", "1 unless nodata is given or the input is masked", params.min_valid)
    return rule


class Downsampling:
    """Params for one shape and type. Its cost is known before any of it is spent, and is told as a Layer's is."""

    def __init__(self, params: DownsampleParams, shape: Sequence[int], dtype: Any, is_masked: bool = False) -> None:
        self.shape, self.factors = tuple(shape), _factors(params.factors, shape)
        self.step = Step(_rule(params, type_name(dtype), is_masked), self.factors, params.edge == "trim")
        self.output_shape, self.tensor_types = self.step.output_shape(shape), {"output": self.step.rule.out_type}
        cells = math.prod(size or 1 for size in self.output_shape)
        self.output_bytes, self.taps = cells * DTYPES[self.step.rule.out_type].itemsize, math.prod(shape)
        self.scratch_bytes = gathering_bytes(params.op, math.prod(map(min, self.factors, shape)))
        self.scratch_bytes += min(2 * PASSED_BYTES, 8 * self.taps) if self.step.has_passes else 0

    def level(self, power: int) -> Step:
        """Straight from the input to that level. Any factor past an axis's size does as well as another."""
        pairs = zip(self.factors, self.shape, strict=True)
        return self.step._replace(factors=tuple(min(factor**power, size + 1) for factor, size in pairs))

    def culprit(self, what: str) -> str:
        return "input"

    def too_large(self, what: str, amount: int, limit: int) -> PoolError:
        return PoolError("input", f"input asks too much: it needs {amount} {what}, and the limit is {limit}.")

    def check_memory(self, is_lazy: bool) -> None:
        if not is_lazy and self.output_bytes > MEMORY_BYTES:
            raise self.too_large("bytes of output", self.output_bytes, MEMORY_BYTES)

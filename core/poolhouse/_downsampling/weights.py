"""What the weights of `downsample` must be."""

import math
from collections.abc import Sequence
from typing import Any

from .._errors import PoolError, refusal
from .._types import Array, native, type_name


def check_form(weights: Any, shape: Sequence[int]) -> None:
    """Check what is known of a NumPy or Dask array without its values."""
    type_name(weights.dtype, "weights")
    pairs = zip(reversed(weights.shape), reversed(shape), strict=False)
    if weights.ndim > len(shape) or any(own not in (1, size) for own, size in pairs):
        allowed = f"of a shape that broadcasts to the input's, {list(shape)} (give an axis of 1 where they do not vary)"
        raise refusal("weights", allowed, weights.shape)


def checked(weights: Array) -> Array:
    """Return weights that the kernels can read. Those that a broadcast repeats are given only once."""
    own = native(weights[(*(slice(None) if step else slice(1) for step in weights.strides), ...)])
    if own.size and own.dtype.kind not in "bu":
        for value in (float(own.min()), float(own.max())):
            if not 0 <= value < math.inf:
                detail = f"weights must be finite and not negative; one of them is {value:g}. Give 0 to skip a cell."
                raise PoolError("weights", detail)
    return own


def unmarked(dtype: str) -> PoolError:
    """Return the refusal of a block without weight, in a result that has no way to say so."""
    advice = "Give a value that no valid cell has, or a float output_dtype, which marks such a block with NaN"
    return PoolError(
        "nodata", f"nodata is needed: the weights of a block are all 0, and the result is {dtype}. {advice}."
    )

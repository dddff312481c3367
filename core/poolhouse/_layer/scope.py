"""What the frameworks have. Only that can be compared, translated or given test vectors."""

from typing import Any

from .._errors import refusal
from .._types import FRAMEWORK_TYPES, type_name
from .params import Params


def framework_type(params: Params, dtype: Any) -> str:
    """Return the name of the input's type, or refuse a layer that no framework could have."""
    name, types = type_name(dtype), f"one that a framework pools ({', '.join(FRAMEWORK_TYPES)})"
    if name not in FRAMEWORK_TYPES:
        raise refusal("input", f"of a type that is {types}", name)
    if params.output_dtype not in (None, *FRAMEWORK_TYPES):
        raise refusal("output_dtype", types, params.output_dtype)
    if params.op in ("mode", "median"):
        raise refusal("op", "one that a framework has (max, avg, lp, min, sum)", params.op)
    if params.nodata is not None:
        raise refusal("nodata", "unset here, as no framework skips cells (pool and downsample take it)", params.nodata)
    return name

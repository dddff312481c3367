"""`nodata`: the value that marks a missing cell."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .._errors import refusal
from .._types import RANGES, is_float, plain, rounded_to

_WORDS = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}


def _spelled(value: Any) -> Any:
    """What is not finite becomes JSON's word for it: unlike NaN, that equals itself."""
    value = plain(value)
    if isinstance(value, str) or (isinstance(value, float) and not math.isfinite(value)):
        return _WORDS.get(str(value).lower(), value)
    return int(value) if isinstance(value, bool) else value


Nodata = Annotated[
    Annotated[int, Field(ge=-(2**63), le=2**64 - 1)] | float | Literal["NaN", "Infinity", "-Infinity"],
    BeforeValidator(_spelled),
]
NODATA = 'a number, or "NaN"'


def stored_nodata(nodata: float | str, dtype: str, whose: str) -> float:
    """As a value of this type. A float is rounded to it, as the cells were."""
    value = math.nan if nodata == "NaN" else float(nodata) if isinstance(nodata, str) else nodata
    if not is_float(dtype):
        if not (RANGES[dtype][0] <= value <= RANGES[dtype][1] and value == int(value)):
            allowed = f"an integer from {RANGES[dtype][0]} to {RANGES[dtype][1]}, as the {whose} is {dtype}"
            raise refusal("nodata", allowed, nodata)
        return int(value)
    if not math.isfinite(value):
        return value
    stored = rounded_to(value, dtype)
    if math.isinf(stored) or (value and not stored):
        raise refusal("nodata", f"within the range of the {whose}'s type, {dtype}", nodata)
    return stored


def gathering_bytes(op: str, taps: int) -> int:
    """The most that a thread of the gathering kernels needs beyond a cache's worth, for windows of so many taps."""
    strip = 0 if taps <= 64 else min(taps, 1024) * 4300
    return strip + (8 * taps if op in ("mode", "median") else 0)

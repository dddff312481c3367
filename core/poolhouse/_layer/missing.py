"""`nodata` is the value that marks a missing cell. No result of valid cells may read as it."""

import bisect
import functools
import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from .._errors import refusal
from .._types import DTYPES, RANGES, Array, is_float, plain, rounded_to

_WORDS = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}


def _spelled(value: Any) -> Any:
    """Return JSON's word for a value that is not finite, as the word equals itself and NaN does not."""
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
    """Return nodata as a value of this type. A float is rounded to it, as the cells were."""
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


class Missing(NamedTuple):
    """Which cells are skipped, beyond those that a mask hides, and what a window gives if too few are left."""

    nodata: float | None = None
    fill: float = 0
    """The result of fewer than `min_valid` cells, in the output's type."""
    min_valid: int = 1
    reserves_fill: bool = False
    """The fill is the output's nodata, so no window with enough valid cells may give it."""


NONE_MISSING = Missing()


class Detour(NamedTuple):
    """How the result of enough valid cells is kept from reading as nodata.

    It moves to the nearest other value on the side where it lay before it was rounded, and up if it was nodata exactly.
    """

    nodata: float
    first: float
    last: float
    """A result from `first` to `last` becomes `below` or `above`. This holds before it is rounded, too."""
    below: float
    above: float
    """Where the type or a clamp leaves no room on one side, both are on the other."""

    def moved(self, value: float) -> float:
        if not self.first <= value <= self.last:
            return value
        return self.below if value < self.nodata else self.above

    def move(self, results: Array, before: Array, level: float) -> None:
        """Move finished results. `before` has what they were made from, in units in which nodata is at `level`."""
        nodata, below, above = (results.dtype.type(value) for value in (self.nodata, self.below, self.above))
        if results.dtype.kind in "iub":
            near = results == nodata
        elif results.itemsize == 2:  # compare their bits, as NumPy is slow to compare these floats
            near = results.view(np.uint16) == nodata.view(np.uint16) if nodata else results.view(np.uint16) << 1 == 0
        else:
            near = (results >= self.first) & (results <= self.last)
        if near.any():
            found = results[near]
            is_below = np.where(found == nodata, before[near].astype(np.float64) < level, found < nodata)
            results[near] = np.where(is_below, below, above)


def _reads_as(value: Any, nodata: Any) -> bool:
    """Return whether GDAL's mask hides the value. It allows float32 and float64 about 2**-21 of their size."""
    with np.errstate(all="ignore"):
        return bool(value == nodata or (value.itemsize > 2 and abs(value - nodata) < 2**-23 * abs(value + nodata) * 2))


def _nearest_clear(nodata: float, dtype: str, way: int) -> float | None:
    """Return the nearest finite float that does not read as nodata: above it if `way` is 1, and below it if -1."""
    kind, bits = DTYPES[dtype].type, np.dtype(f"i{DTYPES[dtype].itemsize}").type
    top, size = (int(np.asarray(kind(value)).view(bits)) for value in (RANGES[dtype][1], abs(nodata)))
    start = size if nodata > 0 else -size  # floats are numbered in their order

    def value_at(steps: int) -> Any:
        number = start + way * steps
        value = np.asarray(bits(abs(number))).view(kind)[()]
        return -value if number < 0 else value

    def is_clear(steps: int) -> bool:
        return not _reads_as(value_at(steps), kind(nodata))

    steps, most = 1, top - way * start
    while steps <= most and not is_clear(steps):
        steps *= 2
    steps = bisect.bisect_left(range(min(steps, most) + 1), True, key=is_clear) if most > 0 else 1
    return float(value_at(steps)) if steps <= most else None


def hidden_range(nodata: float, dtype: str) -> tuple[float, float]:
    """Return the least and the most of the floats that GDAL takes for this finite nodata."""
    kind, ends = DTYPES[dtype].type, []
    for way, end in zip((-1, 1), RANGES[dtype], strict=True):
        clear = _nearest_clear(nodata, dtype, way)
        ends.append(end if clear is None else float(np.nextafter(kind(clear), kind(nodata))))
    return ends[0], ends[1]


def _float_reach(nodata: float, dtype: str, way: int, clear: float | None) -> float:
    """Return the last value on that side that is moved. `clear` is what `_nearest_clear` found there."""
    largest = RANGES[dtype][1]
    if clear is None and math.isinf(nodata):
        return nodata
    if clear is None:  # reach every value that is rounded to a finite one
        end = math.nextafter(largest / 2 + 2.0 ** (math.frexp(largest)[1] - 1), 0) if dtype != "float64" else largest
    else:
        end = way * clear
    if DTYPES[dtype].itemsize > 2 and 1 < abs(nodata) < math.inf:
        # Near the ends of a type GDAL's comparison overflows, and hides distant values too. Those are left as they are.
        end = min(end, rounded_to(way * nodata + abs(nodata) * 2**-20, dtype))
    return way * end


@functools.lru_cache(256)
def detour_around(nodata: float, dtype: str, clamp: tuple[Any, Any] | None = None) -> Detour | None:
    """Return the detour for results of this type, or None for NaN, which has no neighbours.

    A moved result stays within the clamp, unless that leaves no other value.
    """
    if math.isnan(nodata):
        return None
    lo, hi = clamp or (-math.inf, math.inf)
    if is_float(dtype):
        lo, hi = rounded_to(lo, dtype), rounded_to(hi, dtype)
        sides = [_nearest_clear(nodata, dtype, way) for way in (-1, 1)]
        first, last = _float_reach(nodata, dtype, -1, sides[0]), _float_reach(nodata, dtype, 1, sides[1])
    else:
        first, last = max(nodata - 1, RANGES[dtype][0]), min(nodata + 1, RANGES[dtype][1])
        sides = [None if value == nodata else value for value in (first, last)]
    clear = [value for value in sides if value is not None]
    allowed = [value for value in clear if lo <= value <= hi] or clear[-1:]
    return Detour(nodata, first, last, allowed[0], allowed[-1])

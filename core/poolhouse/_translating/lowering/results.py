"""A table of the source's result for every sum that a window can have."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._explaining.sums import Sums
from ..._frameworks.actions import Table
from ..._frameworks.dialect import UNSCALED
from ..._frameworks.rounding import Rounding, Scaled
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Arithmetic
from ..._types import DTYPES, RANGES, Array

MOST_ENTRIES = 1 << 16
"""A table has at most so many entries, each of one byte."""
_MOST_PARTS = 16

Case = tuple[Rounding | None, tuple[int, ...]]
"""An output's rounding, which is None for pooling in floats, and the sides of its divisor."""


class Results(NamedTuple):
    table: Table
    """It has a part for each divisor and rounding."""
    zeros: dict[Case, int]
    """For each case, the position of the entry for a sum of (stored - zero point) that is 0."""
    is_exact: bool
    """A source that adds floats may round one sum in two ways, depending on its terms. The table then has one."""


def _without_sides(rounding: Rounding | None, sides: tuple[int, ...]) -> tuple[Rounding | None, int]:
    """Return a rounding and a divisor that give the same results, and for which the sides do not matter."""
    divisor = math.prod(sides)
    if rounding is None or rounding == rounding.without_sides():
        return rounding, divisor
    assert isinstance(rounding, Scaled)
    return Scaled(rounding.per_divisor * divisor, rounding.factor([*sides]), 1.0, rounding.pre, rounding.post), 1


@functools.lru_cache(64)
def _part(sums: Sums, rounding: Rounding | None, least: int) -> Array:
    return sums.results(rounding, np.arange(least, least + sums.number, dtype=np.int32))


def results_table(arithmetic: Arithmetic, cells: dict[Case, int]) -> Results:
    """Return the table for these cases, given the most cells that each adds up, or raise `Inexpressible`."""
    if max(DTYPES[arithmetic.in_type].itemsize, DTYPES[arithmetic.out_type].itemsize) > 1:
        raise Inexpressible("only bytes are looked up in a table")
    keys = {}
    for case, count in cells.items():
        rounding, divisor = _without_sides(*case)
        keys[case] = Sums(arithmetic, count, divisor), rounding
    wanted = sorted(set(keys.values()), key=lambda key: (key[0].cells, key[0].divisor, repr(key[1])))
    if len(wanted) > _MOST_PARTS or sum(sums.number for sums, _ in wanted) > MOST_ENTRIES:
        raise Inexpressible(f"its results would need a table of more than {MOST_ENTRIES} entries")

    below = (arithmetic.in_quant or UNSCALED).zero_point - RANGES[arithmetic.in_type][0]
    starts: dict[bytes, int] = {}  # Parts that are equal are stored once.
    zeros = {}
    for sums, rounding in wanted:
        part = _part(sums, rounding, -sums.cells * below).tobytes()
        zeros[sums, rounding] = starts.setdefault(part, sum(map(len, starts))) + sums.cells * below
    entries = np.frombuffer(b"".join(starts), DTYPES[arithmetic.out_type])
    # The first entry stands alone, as a Table with one entry would have size 1.
    firsts = np.flatnonzero(np.append([True, True], entries[2:] != entries[1:-1]))
    table = Table(entries[firsts].tolist(), [np.diff(firsts, append=len(entries)).tolist()])
    is_exact = all(rounding or sums.are_exact_in_floats or sums.are_clear_of_halves for sums, rounding in wanted)
    return Results(table, {case: zeros[key] for case, key in keys.items()}, is_exact)

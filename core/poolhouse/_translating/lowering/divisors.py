"""The divisors of a layer's outputs, and constants that vary with them, at a cost that long axes do not raise."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._frameworks.actions import Table
from ..._frameworks.target import Inexpressible
from ..._layer.arithmetic import Arithmetic
from ..._layer.windows import Axis, ceil_div
from ..._types import Array

LONGEST_TABLE = 4096
_LARGEST_GRID = 256

Runs = list[tuple[Any, int]]
"""Values along an axis, each with the number of neighbours that have it."""


def stretches(axis: Axis) -> Runs:
    """Return the first output of each stretch of windows that have one divisor, and the stretch's length."""
    head = axis.outputs if axis.adaptive else min(ceil_div(axis.before, axis.stride), axis.outputs)
    tail = min(ceil_div(max(axis.end - axis.size, 0), axis.stride), axis.outputs - head)
    if head + tail > LONGEST_TABLE:
        raise Inexpressible(f"the divisors would need a table of more than {LONGEST_TABLE} entries")
    inside = [(head, axis.outputs - head - tail)] if head + tail < axis.outputs else []
    return [(at, 1) for at in range(head)] + inside + [(at, 1) for at in range(axis.outputs - tail, axis.outputs)]


def merged(runs: Runs) -> Runs:
    """Return the runs, with neighbours of equal value joined."""
    return [(value, sum(n for _, n in like)) for value, like in itertools.groupby(runs, lambda run: run[0])]


def sides_of(axes: list[Axis], arithmetic: Arithmetic) -> list[Runs]:
    """Return, for each axis, the factors whose product is an output's divisor."""
    if arithmetic.fixed_divisor or not arithmetic.divides:
        return [[((arithmetic.fixed_divisor or 1) if at == 0 else 1, axis.outputs)] for at, axis in enumerate(axes)]
    counts = arithmetic.counts_padding
    return [merged([(axis.reach(at).counted(counts), n) for at, n in stretches(axis)]) for axis in axes]


def constant(runs: list[Runs], value_of: Callable[..., float], kind: type = float) -> Any:
    """Return a constant that broadcasts over a tensor whose last axes have these runs.

    `value_of` gives an entry from the runs' values at its place. The constant is left short along any axis on which it
    does not vary, and is a Table if it would be large.
    """
    shape = [len(one) for one in runs]
    if math.prod(shape) > LONGEST_TABLE:
        raise Inexpressible(f"the divisors would need a table of more than {LONGEST_TABLE} entries")
    cells = list(itertools.product(*([value for value, _ in one] for one in runs)))
    known = {cell: value_of(*cell) for cell in set(cells)}
    values: Array = np.array([known[cell] for cell in cells], kind).reshape(shape)
    repeats = {}
    for at, one in enumerate(runs):
        if (values == values.take([0], at)).all():
            values = values.take([0], at)
        else:
            repeats[at] = [n for _, n in one]
    if not repeats:
        return values.item()
    first = min(repeats)
    if math.prod(map(sum, repeats.values())) > (LONGEST_TABLE if len(repeats) == 1 else _LARGEST_GRID):
        by_axis = [repeats.get(at, [1]) for at in range(first, len(runs))]
        return Table(values.reshape(values.shape[first:]).tolist(), by_axis)
    for at, counts in repeats.items():
        values = values.repeat(counts, at)
    return values.reshape(values.shape[first:]).tolist()

"""The steps that make a pyramid.

The first levels come straight from the input, while a piece of it is in the cache. The others go on from totals,
which are exact for integers and so small that their width costs little.
"""

import math
from typing import NamedTuple

from .._types import DTYPES, is_float
from .params import Downsampling
from .step import Step

MOST_LEVELS = 64
_MOST_DIRECT_CELLS = 64


class Stage(NamedTuple):
    step: Step
    source: int | None
    """The earlier stage whose result it reads; None for the input. Those that read the input come first."""


def _total_type(first: Downsampling) -> str:
    rule = first.step.rule
    if rule.op in ("max", "min"):
        return rule.in_type
    if is_float(rule.in_type):
        return "float64"
    return "int64" if math.prod(first.shape) << 8 * DTYPES[rule.in_type].itemsize < 2**63 else "int128"


def stages_of(first: Downsampling, levels: int) -> list[Stage]:
    """The levels are the results, in order, of the stages that give no totals."""
    step, rule = first.step, first.step.rule
    if rule.op in ("mode", "median"):
        again = rule._replace(in_type=rule.out_type, nodata=None if rule.nodata is None else rule.fill)
        return [Stage(step, None), *(Stage(step._replace(rule=again), at) for at in range(levels - 1))]
    direct = 1
    while direct < levels and math.prod(step.factors) ** direct <= _MOST_DIRECT_CELLS:
        direct += 1
    stages = [Stage(first.level(power + 1), None) for power in range(direct)]
    if direct == levels:
        return stages
    kind, op = _total_type(first), "sum" if rule.op == "avg" else rule.op
    totals = rule._replace(op=op, out_type=kind, fill=0, min_valid=1, wraps=False, reserves_fill=False)
    onward = step._replace(rule=totals._replace(in_type=kind, nodata=None), gives_totals=True)
    finish = Step(rule._replace(in_type=kind, nodata=None), (1,) * len(step.factors), step.trims)
    stages[-1] = Stage(stages[-1].step._replace(rule=totals, gives_totals=True), None)
    stages.append(Stage(finish, direct - 1))
    for _ in range(levels - direct):
        stages += [Stage(onward, len(stages) - 2), Stage(finish, len(stages))]
    return stages

"""The compiled kernels.

`reduce` is the one way forwards: it takes a Reduction and its arrays, and chooses how to run it. The backward pass has
a job for each layout, from `plan_gradient` or `plan_unpooling`.
"""

from .backward import plan_gradient, plan_unpooling
from .compiled import BackwardJob, Binding, Caller, RecentJobs, fingerprint, instruction_sets
from .dispatch import instruction_set, reduce
from .planner.recipe import accumulator_type
from .reduction import BLOCK_CELLS, Arrays, Reduction, Shares

__all__ = [
    "BLOCK_CELLS",
    "Arrays",
    "BackwardJob",
    "Binding",
    "Caller",
    "RecentJobs",
    "Reduction",
    "Shares",
    "accumulator_type",
    "fingerprint",
    "instruction_set",
    "instruction_sets",
    "plan_gradient",
    "plan_unpooling",
    "reduce",
]

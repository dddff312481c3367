"""The compiled kernels. `reduce` is the one way in: it takes a Reduction and its arrays, and chooses how to run it."""

from .compiled import Binding, Caller, fingerprint, instruction_sets
from .dispatch import instruction_set, reduce
from .passes import PASSED_BYTES, gains_from_passes
from .planner.recipe import accumulator_type
from .reduction import Arrays, Reduction

__all__ = [
    "PASSED_BYTES",
    "Arrays",
    "Binding",
    "Caller",
    "Reduction",
    "accumulator_type",
    "fingerprint",
    "gains_from_passes",
    "instruction_set",
    "instruction_sets",
    "reduce",
]

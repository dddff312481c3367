"""From a layer to running code: the planner chooses, the driver loops over tiles, the vector kernels compute."""

from .compiled import Binding, Caller, fingerprint, instruction_sets
from .gathering import Rule, gather
from .planner.bind import bind, instruction_set
from .planner.recipe import accumulator_type

__all__ = [
    "Binding",
    "Caller",
    "Rule",
    "accumulator_type",
    "bind",
    "fingerprint",
    "gather",
    "instruction_set",
    "instruction_sets",
]

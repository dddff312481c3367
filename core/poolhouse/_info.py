"""What this installation is, and may use."""

import importlib.metadata

from typing_extensions import TypedDict

from ._kernels import instruction_set, instruction_sets
from ._layer.params import LARGEST
from ._machine import MEMORY_BYTES, default_threads


class Installation(TypedDict):
    version: str
    isa: str
    """The instruction set in use."""
    available_isas: list[str]
    threads: int
    """How many threads one request may use."""


class InfoAnswer(Installation):
    limits: dict[str, int]


def info() -> InfoAnswer:
    """Return the version, the instruction set in use (`isa`) and those available, the default threads, and limits."""
    return {
        "version": importlib.metadata.version("poolhouse"),
        "isa": instruction_set().name,
        "available_isas": [isa.name for isa in instruction_sets()],
        "threads": default_threads(),
        "limits": {"max_output_bytes": MEMORY_BYTES, "max_size": LARGEST},
    }

"""What an operation will take, known before any of it is spent."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._errors import PoolError
from .._types import DTYPES


def bytes_of(shape: Sequence[int], tensor_types: Mapping[str, str]) -> int:
    """Return the size of these tensors. An empty axis counts as one cell, as it does when NumPy checks a shape."""
    size = sum(DTYPES[kind].itemsize for kind in tensor_types.values())
    for cells in shape:
        size *= cells or 1
    return size


class Cost(NamedTuple):
    output_cells: int
    output_bytes: int
    taps: int
    """The work, as the number of cells that all the windows read."""
    scratch_bytes: int
    """The memory that each thread needs, beyond buffers that fit a cache."""
    sizing_parameter: str = "input"
    """The parameter to blame if the output is too large."""
    working_parameter: str = "input"
    """The parameter to blame if there are too many taps."""

    def too_many_bytes(self, limit: int) -> PoolError:
        return _too_much(self.sizing_parameter, f"{self.output_bytes} bytes of output", limit)

    def too_many_taps(self, limit: int) -> PoolError:
        return _too_much(self.working_parameter, f"{self.taps} taps (cells that its windows read)", limit)


def _too_much(parameter: str, needed: str, limit: int) -> PoolError:
    detail = f"{parameter} asks too much: it needs {needed}, and the limit is {limit}"
    return PoolError(parameter, f"{detail}. Make it smaller, or work on the input in parts.")

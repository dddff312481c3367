"""Long work on an array is done a piece at a time, with a checkpoint before each."""

from collections.abc import Callable, Iterator

import numpy as np

from .._checkpoint import checkpoint
from .._types import Array

PIECE = 1 << 16
"""So many cells are worked on between checkpoints."""


def pieces(size: int, step: int = PIECE) -> Iterator[slice]:
    for start in range(0, size, step):
        checkpoint()
        yield slice(start, min(start + step, size))


def mapped(function: Callable[[Array], Array], values: Array, dtype: str) -> Array:
    """Return `function` of each of these flat values, in this type."""
    results = np.zeros(values.size, dtype)
    for piece in pieces(values.size):
        results[piece] = function(values[piece])
    return results

"""Help for recognising a layer that a model file has as several nodes."""

from typing import TypeVar

import numpy as np

from .._types import Array
from .findings import Unmodelled

T = TypeVar("T")


def need(value: T | None) -> T:
    """Return a value if it is true. Otherwise raise Unmodelled, as the nodes are not the pattern being tried."""
    if not value:
        raise Unmodelled("Its nodes are not those of a known layer.")
    return value


def adaptive_windows(size: int, outputs: int) -> tuple[Array, Array]:
    """Return where each adaptive window of an axis starts, and its length."""
    edges = np.arange(outputs + 1) * size
    starts = edges[:-1] // outputs
    return starts, -(-edges[1:] // outputs) - starts

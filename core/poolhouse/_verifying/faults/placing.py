"""Right values that go to the wrong places of the output, are never written, or carry over to the next window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._types import Array

UNKNOWN, UNWRITTEN = -1, -2


@dataclass(frozen=True, eq=False)
class Placing:
    """A disturbance of the output. That is seen as an array of three axes, and only the middle one is disturbed."""

    sources: Array
    """Each place on the middle axis gets the value of the place named here, or is `UNKNOWN` or `UNWRITTEN`."""
    inner: int
    """The size of the last axis."""
    fill: Any = 0
    """The value that an unwritten cell holds."""
    carries: np.ufunc | None = None
    """The function, if any, that joins each value to the one before it along the middle axis."""

    def _by_place(self, flat: Array) -> Array:
        return flat.reshape(-1, len(self.sources), self.inner)

    def __call__(self, flat: Array) -> Array:
        placed = self._by_place(flat)[:, np.maximum(self.sources, 0)]
        placed[:, self.sources == UNWRITTEN] = self.fill
        return np.asarray(self.carries.accumulate(placed, 1) if self.carries else placed).ravel()

    def are_known(self, cells: Array) -> Array:
        return np.asarray(self.sources[cells // self.inner % len(self.sources)] != UNKNOWN)

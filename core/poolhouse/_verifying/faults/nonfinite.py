"""The outputs of a port that NaN or infinity in its input can reach. Runtimes differ there, whatever their faults."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._types import Array, is_float
from .port import Bench, Port


def has_nonfinite(x: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(is_float(x.dtype.name) and x.size and not np.isfinite([x.min(), x.max()]).all())


class Nonfinite:
    """This finds those outputs: it sets all such cells to each infinity in turn, and sees which outputs follow."""

    BENCHES = 2

    def __init__(self, params: Mapping[str, Any], x: Array) -> None:
        is_finite = np.isfinite(x)
        self._benches = [Bench(params, np.where(is_finite, x, x.dtype.type(end))) for end in (np.inf, -np.inf)]

    def reach(self, port: Port, cells: Array | None = None) -> Array:
        """Return whether each of these cells of the flat output is reached. None stands for all."""
        high, low = (bench.outputs(port, cells).values for bench in self._benches)
        power = self._benches[0].layer(port).arithmetic.power
        follows = (high != low) & ~(np.isnan(high) & np.isnan(low))
        return np.asarray(follows | np.isinf(high) if power else follows)  # a power may drop the sign

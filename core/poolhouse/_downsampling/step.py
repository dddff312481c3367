"""Reduce a NumPy array by whole blocks. Any part of it that starts where a block does gives the same results."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Arrays, Reduction, gains_from_passes, reduce
from .._layer.arithmetic import Arithmetic
from .._layer.windows import Axis, ceil_div
from .._types import DTYPES, Array, native


def _parts(array: Array) -> tuple[Array, Array | None]:
    """Return the array's values, and its mask or counts if it has either."""
    if array.dtype.names:
        return array["value"], array["count"]
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


class Step(NamedTuple):
    arithmetic: Arithmetic
    factors: tuple[int, ...]
    trims: bool
    gives_totals: bool = False
    """Whether it gives records of each block's unrounded `value` and `count` of valid cells, for another step."""

    @property
    def dtype(self) -> np.dtype[Any]:
        value = np.dtype("V16") if self.arithmetic.out_type == "int128" else DTYPES[self.arithmetic.out_type]
        return np.dtype([("value", value), ("count", np.int64)]) if self.gives_totals else value

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        pairs = zip(shape, self.factors, strict=True)
        return tuple(size // factor if self.trims else ceil_div(size, factor) for size, factor in pairs)

    def new_output(self, x: Array, is_masked: bool) -> Array:
        """Return an empty output whose axes lie in memory in the same order as those of `x`."""
        shape = self.output_shape(x.shape)
        out = np.empty_like(x, self.dtype, "K" if all(x.strides) else "C", False, shape)
        if not is_masked or self.gives_totals:
            return out
        missing = self.arithmetic.missing
        fill = missing.fill if missing and missing.reserves_fill else None
        if fill is None and isinstance(x, np.ma.MaskedArray) and x.dtype == out.dtype:
            fill = x._fill_value  # type: ignore[attr-defined]  # reading `fill_value` would set one that may not fit
        return np.ma.MaskedArray(out, np.zeros_like(out, bool), fill_value=fill)

    @property
    def has_passes(self) -> bool:
        """Whether `fill` may need as much memory as its input has. If so, give it at most PASSED_BYTES at once."""
        return gains_from_passes(self.arithmetic, math.prod(self.factors))

    def fill(self, x: Array, out: Array, threads: int | None) -> None:
        """Reduce `x` into `out`, which must be native, not overlap `x`, and have a whole mask if it is masked."""
        if out.size:
            values, validity = _parts(x)
            reduce(_reduction(self, x.shape), Arrays(native(values), validity, *_parts(out)), threads)


@functools.lru_cache(256)
def _reduction(step: Step, shape: tuple[int, ...]) -> Reduction:
    sides = list(map(min, step.factors, shape))
    axes = tuple(map(Axis, shape, step.output_shape(shape), sides, sides))
    return Reduction(step.arithmetic, axes, allows_passes=step.has_passes)

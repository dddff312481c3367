"""One reduction by whole blocks, of NumPy arrays. It gives the same on any part that starts where a block does."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Rule, gather
from .._layer.windows import Axis, ceil_div
from .._types import DTYPES, Array, native
from .pooled import counts_apart, try_pooling

PASSED_BYTES = 4 << 20
"""The most of an input to give a step that `has_passes`, unless one block is larger."""
_MOST_TAPS_AT_ONCE = 16
_MOST_CELLS_IN_PASSES = PASSED_BYTES // 8
"""A larger block would need too much memory between the passes."""


def _parts(array: Array) -> tuple[Array, Array | None]:
    """Its values; and its mask or counts, if it has either."""
    if array.dtype.names:
        return array["value"], array["count"]
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


class Step(NamedTuple):
    rule: Rule
    factors: tuple[int, ...]
    trims: bool
    gives_totals: bool = False
    """Records of each block's unrounded `value` and `count` of valid cells, which another step can go on from."""

    @property
    def dtype(self) -> np.dtype[Any]:
        value = np.dtype("V16") if self.rule.out_type == "int128" else DTYPES[self.rule.out_type]
        return np.dtype([("value", value), ("count", np.int64)]) if self.gives_totals else value

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        pairs = zip(shape, self.factors, strict=True)
        return tuple(size // factor if self.trims else ceil_div(size, factor) for size, factor in pairs)

    def new_output(self, x: Array, is_masked: bool) -> Array:
        """With its axes in the order that those of `x` have in memory."""
        shape = self.output_shape(x.shape)
        out = np.empty_like(x, self.dtype, "K" if all(x.strides) else "C", False, shape)
        if not is_masked or self.gives_totals:
            return out
        fill = self.rule.fill if self.rule.reserves_fill else None
        if fill is None and isinstance(x, np.ma.MaskedArray) and x.dtype == out.dtype:
            fill = x._fill_value  # type: ignore[attr-defined]  # reading `fill_value` would set one that may not fit
        return np.ma.MaskedArray(out, np.zeros_like(out, bool), fill_value=fill)

    @property
    def _splits(self) -> bool:
        """An extreme of valid cells is the extreme of its columns' own, and columns are quick to read."""
        is_large = _MOST_TAPS_AT_ONCE < math.prod(self.factors) <= _MOST_CELLS_IN_PASSES
        return is_large and self.rule.op in ("max", "min") and self.rule.nodata is not None and self.rule.min_valid == 1

    @property
    def has_passes(self) -> bool:
        """If so, `fill` may need as much memory as its input has."""
        return self._splits or counts_apart(self.rule, math.prod(self.factors))

    def _down_and_across(self, x: Array, out: Array, threads: int | None) -> bool:
        pooled = [at for at, factor in enumerate(self.factors) if factor > 1]
        if len(pooled) < 2:
            return False
        nearest, rule = min(pooled, key=lambda at: abs(x.strides[at])), self.rule
        down = tuple(1 if at == nearest else factor for at, factor in enumerate(self.factors))
        first = self._replace(rule=rule._replace(out_type=rule.in_type, fill=rule.nodata or 0), factors=down)
        columns = first.new_output(x, is_masked=False)
        first.fill(x, columns, threads)
        across = tuple(whole // part for whole, part in zip(self.factors, down, strict=True))
        self._replace(factors=across).fill(columns, out, threads)
        return True

    def fill(self, x: Array, out: Array, threads: int | None) -> None:
        """`out` is native, apart from `x`, and has a whole mask if it is masked."""
        if not out.size:
            return
        (values, beside), (results, beside_results) = _parts(x), _parts(out)
        values, ksize = native(values), list(map(min, self.factors, x.shape))
        if beside is None and beside_results is None:
            if self._splits and self._down_and_across(values, results, threads):
                return
            if try_pooling(self.rule, values, results, ksize, self.trims, threads):
                return
        axes = list(map(Axis, x.shape, out.shape, ksize, ksize))
        gather(self.rule, axes, (values, beside, results, beside_results), threads)

"""One reduction by whole blocks, of NumPy arrays. It gives the same on any part that starts where a block does."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.plan import plan_for
from .._kernels import Rule, gather, instruction_set
from .._layer.windows import Axis, ceil_div
from .._types import DTYPES, Array, native

_NARROW = ("int8", "uint8", "int16", "uint16")
_MOST_DEALT_TAPS = 64
_DEALT = range(2, 5)
"""The lengths of adjacent cells that the gathering kernels part in registers."""


def _parts(array: Array) -> tuple[Array, Array | None]:
    """Its values; and its mask or counts, if it has either."""
    if array.dtype.names:
        return array["value"], array["count"]
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


def _as_layer(arrays: list[Array], ksize: list[int]) -> tuple[list[Array], list[int]] | None:
    """Views as NDHWC, in the order of memory, and the window over D, H and W; None if there are too many axes."""
    order = sorted((at for at, size in enumerate(arrays[0].shape) if size > 1), key=lambda at: -arrays[0].strides[at])
    groups: list[list[int]] = []
    for at in order:
        last = groups[-1][-1] if groups else at
        follows = all(array.strides[last] == array.shape[at] * array.strides[at] for array in arrays)
        if groups and follows and ksize[last] == ksize[at] == 1:
            groups[-1].append(at)
        else:
            groups.append([at])
    channels = groups.pop() if groups and ksize[groups[-1][0]] == 1 else []
    batch = groups.pop(0) if groups and ksize[groups[0][0]] == 1 else []
    if len(groups) > 3:
        return None
    groups = [batch, *[[]] * (3 - len(groups)), *groups, channels]
    order += [at for at in range(len(ksize)) if at not in order]
    views = [
        array.transpose(order).reshape([math.prod(array.shape[at] for at in group) for group in groups])
        for array in arrays
    ]
    return views, [ksize[group[0]] if group else 1 for group in groups[1:4]]


def _is_dealt(x: Array, ksize: list[int]) -> bool:
    lengths = [length for length, stride in zip(ksize, x.strides, strict=True) if stride == x.itemsize]
    return (
        math.prod(lengths) in _DEALT and math.prod(ksize) <= _MOST_DEALT_TAPS and instruction_set().name != "baseline"
    )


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
        fill = self.rule.fill if self.rule.nodata is not None else None
        if fill is None and isinstance(x, np.ma.MaskedArray) and x.dtype == out.dtype:
            fill = x._fill_value  # type: ignore[attr-defined]  # reading `fill_value` would set one that may not fit
        return np.ma.MaskedArray(out, np.zeros_like(out, bool), fill_value=fill)

    def _pooled(self, x: Array, out: Array, ksize: list[int], threads: int | None) -> bool:
        """Try the pooling kernels, where they are exact and quicker."""
        rule = self.rule
        suits = rule.op in ("max", "min") or (rule.op == "avg" and rule.in_type in _NARROW and not _is_dealt(x, ksize))
        is_plain = rule.nodata is None and rule.min_valid == 1 and rule.in_type == rule.out_type
        layer = _as_layer([x, out], ksize) if suits and is_plain and min(x.strides + out.strides) >= 0 else None
        if layer:
            dialect = "tensorflow" if rule.op == "avg" else "pytorch"  # halves to even; NaN spreads
            keywords = {"op": rule.op, "dialect": dialect, "ceil_mode": not self.trims, "data_format": "NDHWC"}
            (cells, results), window = layer
            plan_for(keywords | {"ksize": window})(cells, results, threads)
        return layer is not None

    def fill(self, x: Array, out: Array, threads: int | None) -> None:
        """`out` is native, apart from `x`, and has a whole mask if it is masked."""
        if not out.size:
            return
        (values, beside), (results, beside_results) = _parts(x), _parts(out)
        values, ksize = native(values), list(map(min, self.factors, x.shape))
        if beside is None and beside_results is None and self._pooled(values, results, ksize, threads):
            return
        axes = list(map(Axis, x.shape, out.shape, ksize, ksize))
        gather(self.rule, axes, (values, beside, results, beside_results), threads)

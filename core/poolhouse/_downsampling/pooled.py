"""Blocks on the pooling kernels, which are exact for extremes, and for sums of narrow integers."""

import functools
import math
from typing import Any

import numpy as np

from .._arrays.plan import plan_for
from .._kernels import Rule, instruction_set
from .._types import Array

_NARROW = ("int8", "uint8", "int16", "uint16")
_MOST_DEALT_TAPS = 64
_DEALT = range(2, 5)
"""The lengths of adjacent cells that the gathering kernels part in registers."""
_COUNTED_TAPS = range(128, 2**15)
"""Too many for the gathering kernels' narrow means, and few enough for an int32 sum."""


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


def _pool(x: Array, out: Array, ksize: list[int], trims: bool, threads: int | None, **keywords: Any) -> bool:
    layer = _as_layer([x, out], ksize) if min(x.strides + out.strides) >= 0 else None
    if layer:
        (cells, results), window = layer
        plan_for(keywords | {"ksize": window, "ceil_mode": not trims, "data_format": "NDHWC"})(cells, results, threads)
    return layer is not None


def _is_dealt(x: Array, ksize: list[int]) -> bool:
    adjacent = math.prod(length for length, stride in zip(ksize, x.strides, strict=True) if stride == x.itemsize)
    return adjacent in _DEALT and math.prod(ksize) <= _MOST_DEALT_TAPS and instruction_set().name != "baseline"


def counts_apart(rule: Rule, taps: int) -> bool:
    """Whether blocks of so many cells, or parts of them, may take a byte for each cell of the input."""
    return rule.op == "avg" and rule.in_type in _NARROW and rule.nodata is not None and taps >= _COUNTED_TAPS.start


def _mean_of_valid(rule: Rule, x: Array, out: Array, ksize: list[int], trims: bool, threads: int | None) -> bool:
    """Every cell is added, and the missing ones are counted and taken off again."""
    add = functools.partial(_pool, ksize=ksize, trims=trims, threads=threads, op="sum", output_dtype="int32")
    nodata = int(rule.nodata or 0)
    total, missing = np.empty_like(out, np.int32), np.empty_like(out, np.int32)
    if not (add(x, total) and add(np.equal(x, nodata).view(np.uint8), missing)):
        return False
    sides = (np.minimum(k, size - k * np.arange(n)) for k, size, n in zip(ksize, x.shape, out.shape, strict=True))
    valid = functools.reduce(np.multiply.outer, sides) - missing
    exact = (total - nodata * missing) / np.maximum(valid, 1)  # too exact to make or break a tie
    means = np.rint(exact).astype(out.dtype)
    if detour := rule.detour:
        detour.move(means, exact, nodata)
    out[...] = np.where(valid < rule.min_valid, rule.fill, means)
    return True


def try_pooling(rule: Rule, x: Array, out: Array, ksize: list[int], trims: bool, threads: int | None) -> bool:
    """Fill `out`, if these kernels are the quicker ones."""
    if rule.in_type != rule.out_type:
        return False
    if rule.nodata is not None or rule.min_valid > 1:
        taps = math.prod(ksize)
        return (
            counts_apart(rule, taps) and taps in _COUNTED_TAPS and _mean_of_valid(rule, x, out, ksize, trims, threads)
        )
    if rule.op in ("max", "min"):
        return _pool(x, out, ksize, trims, threads, op=rule.op, dialect="pytorch")  # NaN spreads
    suits = rule.op == "avg" and rule.in_type in _NARROW and not _is_dealt(x, ksize)
    return suits and _pool(x, out, ksize, trims, threads, op="avg", dialect="tensorflow")  # halves to even

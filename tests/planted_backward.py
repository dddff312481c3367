"""A backward kernel with faults to plant. It takes one window at a time, and shares no code with poolhouse."""

import itertools
import math

import numpy as np

from .backward_reference import tie_rule
from .reference import arranged, axis_windows

FAULTS = {
    "tie rule": [{"ties": one} for one in ("first", "last", "columns", "last by columns", "every", "equal", "near")],
    "NaN": [{"ignores_nan": True}],
    "initial value": [{"best": 0}, {"best": 1.17549435e-38}, {"best": -1e4}, {"best": 0, "drops": True}],
    "zeros": [{"lp": "no guard"}, {"lp": "over the cell"}],
    "sign": [{"lp": "no sign"}],
    "precision": [{"given_in": np.float16}],
    "overwrite": [{"stores": "last"}, {"stores": "first"}, {"stores": "last", "stores_zeros": True}],
    "divisor": [{"divisor": "other"}, {"divisor": "own count"}, {"divisor": "whole"}],
    "factor": [{"divisor": "none"}, {"times": 0.5}, {"times": 1 / 3}],
    "not cleared": [{"start": 1}, {"junk": True}],
    "unwritten": [{"channels": 0}, {"channels": 1}],
    "padding side": [{"swaps_pads": True}],
    "padding value": [{"pads_with_zero": True}],
    "strides": [{"unit_strides": True}],
    "ceil_mode": [{"floors": True}],
    "window": [{"drops_last_tap": True}],
    "layout": [{"misreads_given": True}, {"transposes": True}],
}
RIGHT = [{}, {"backwards": True}, {"reciprocal": True}, {"own_type": True, "backwards": True, "reciprocal": True}]


def _windows(n, axis, p, form):
    right, end = axis_windows(n, axis, p)
    if "ksize" not in p:
        return right, end
    if form.get("swaps_pads"):
        shift = -right[0][0] - (end - n)
        return [[tap + shift for tap in taps] for taps in right], end + shift
    if form.get("unit_strides"):
        return axis_windows(n, axis, p | {"strides": [1] * 3})[0][: len(right)], axis_windows(
            n, axis, p | {"strides": [1] * 3}
        )[1]
    if form.get("drops_last_tap") and axis == 0:
        return [taps[:-1] for taps in right], end
    return axis_windows(n, axis, p | {"ceil_mode": False}) if form.get("floors") else (right, end)


def _takers(values, rule, p, form):
    """The share of each tap, which is the first axis."""
    if rule in ("every", "near", "equal"):
        best = values.max(0) if rule == "equal" else np.fmax.reduce(values)
        tied = best - values < 1e-5 if rule == "near" else values == best
        return tied / tied.sum(0) if rule == "equal" else tied * 1.0
    best, winner = values[0], np.zeros(values[0].shape, int) - form.get("drops", 0)
    takes_nan = p["dialect"] == "pytorch" and "ignores_nan" not in form
    if form.keys() & {"best", "ignores_nan"}:
        best = np.full(best.shape, form.get("best", -np.inf))
    for tap, value in enumerate(values):
        wins = (value >= best if "last" in rule else value > best) | (np.isnan(value) & takes_nan)
        best, winner = np.where(wins, value, best), np.where(wins, tap, winner)
    return np.array([winner == tap for tap in range(len(values))]) * 1.0


@np.errstate(all="ignore")
def gradient(x, given, p, **form):
    layout, op, dtype = p["data_format"], p["op"], x.dtype
    letters = "NC" + layout.replace("N", "").replace("C", "")
    other = letters if layout != letters else f"N{letters[2:]}C"
    if form.get("misreads_given"):
        given = arranged(given.reshape([given.shape[layout.index(at)] for at in other]), other, layout)
    given = given.astype(form.get("given_in", dtype) if dtype.itemsize > 2 else dtype)
    kind = dtype if form.get("own_type") or dtype == np.float64 else np.dtype(np.float32)
    x, given = arranged(x, layout, letters).astype(np.float64), arranged(given, layout, letters).astype(kind)
    sizes, rule, divides = x.shape[2:], form.get("ties", tie_rule(p, x.ndim - 2)), form.get("divisor")
    total, holders, is_set = np.full(x.shape, form.get("start", 0), kind), np.zeros(sizes), np.zeros(x.shape, bool)
    windows, ends = zip(*(_windows(n, axis, p, form) for axis, n in enumerate(sizes)), strict=True)
    for at in list(np.ndindex(*map(len, windows)))[:: -1 if form.get("backwards") else 1]:
        taps, its = [axis[i] for axis, i in zip(windows, at, strict=True)], given[(..., *at)]
        padded = list(
            itertools.product(*([tap for tap in axis if tap < end] for axis, end in zip(taps, ends, strict=True)))
        )
        inside = [cell for cell in padded if all(0 <= i < n for i, n in zip(cell, sizes, strict=True))]
        cells = padded if form.get("pads_with_zero") and op in ("max", "min") else inside
        cells = sorted(cells, key=lambda cell: cell[::-1]) if "columns" in rule else cells
        if not inside:
            continue
        values = np.array([x[(..., *cell)] if cell in inside else np.zeros(its.shape) for cell in cells])
        if op in ("max", "min"):
            shares = _takers(values if op == "max" else -values, rule, p, form)
            terms = shares.astype(kind) * its
        elif op == "lp":
            shares, norm = np.ones(values.shape), np.sqrt((values**2).sum(0))
            tops = {"no sign": np.abs(values), "over the cell": values**2 / values}.get(form.get("lp"), values)
            terms = np.where((norm == 0) & (form.get("lp") != "no guard"), 0, tops / norm).astype(kind) * its
        else:
            counts_padding = p.get("count_include_pad", p["dialect"] == "pytorch") != (divides == "other")
            divisor = math.prod(map(len, taps)) if divides == "whole" else len(padded if counts_padding else inside)
            divisor = kind.type(1 if op == "sum" or divides in ("none", "own count") else divisor)
            shares = np.ones(values.shape)
            terms = [its * (kind.type(1) / divisor) if form.get("reciprocal") else its / divisor] * len(cells)
        for cell, share, term in zip(cells, shares, terms, strict=True):
            if cell in inside:
                place, writes = (..., *cell), (share != 0) | form.get("stores_zeros", False)
                writes &= ~(is_set[place] & (form.get("stores") == "first"))
                total[place] = np.where(writes, term if "stores" in form else total[place] + term, total[place])
                is_set[place] |= writes
                holders[cell] += 1
    if divides == "own count" and op == "avg":
        total = total / np.maximum(holders, 1)
    total = total * kind.type(1) * form.get("times", 1)
    if form.get("junk"):
        total = np.where(is_set, total, np.random.default_rng(0).normal(size=x.shape))
    total[:, form.get("channels", x.shape[1]) :] = 0
    result = arranged(total.astype(dtype), letters, other if form.get("transposes") else layout)
    return result.reshape(arranged(x, letters, layout).shape)

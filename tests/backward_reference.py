"""The backward pass the slow and obvious way: each window scatters its gradient. Shares no code with poolhouse."""

import itertools
import math
import random

import numpy as np

from . import cases, reference
from .reference import arranged, axis_windows, dtype_of, rounded

FLOATS = ["float32", "float32", "float32", "float64", "float16", "bfloat16"]


def tie_rule(p, rank):
    if p.get("dialect", "tensorflow") != "tensorflow":
        return "first"
    if set(p.get("output_size", ())) == {1}:
        return "equal"
    return "near" if rank == 3 else "columns" if "output_size" in p else "first"


def _extreme_shares(values, given, rule, p, dtype):
    """What each tap gets. `values` has a tap on its first axis, and a minimum's are negated."""
    if rule == "equal":
        is_best = (values == values.max(axis=0)).astype(given.dtype)
        return is_best / is_best.sum(axis=0) * given
    if rule == "near":
        return np.where(abs(np.fmax.reduce(values) - values) < given.dtype.type(dtype.type(1e-5)), given, 0)
    best, winner = values[0], np.zeros(given.shape, int)
    for tap, value in enumerate(values):
        wins = (value > best) | (np.isnan(value) & (p.get("dialect") in ("pytorch", "qnnpack")))
        best, winner = np.where(wins, value, best), np.where(wins, tap, winner)
    return [np.where(winner == tap, given, 0) for tap in range(len(values))]


def _lp_share(values, given, divisor, p):
    power, dialect = p.get("p", 2), p.get("dialect")
    total = reference.raised(values if dialect == "pytorch" else abs(values), power).sum(axis=0)
    gain = 1 / divisor if dialect == "tflite" else 1
    if dialect == "pytorch" and "ksize" in p:
        gain = math.prod(p["ksize"]) / divisor
    is_weightless = np.isnan(total) & (power == 1 and dialect == "pytorch")
    return np.where(total == 0, 0, np.where(is_weightless, 0, gain * np.power(total * gain, 1 / power - 1)) * given)


@np.errstate(all="ignore")
def gradient(x, given, **p):
    letters, op, dialect = "NC" + p["data_format"].replace("N", "").replace("C", ""), p["op"], p.get("dialect")
    dtype, kind = x.dtype, np.float64 if op == "lp" or x.dtype == np.float64 else np.float32
    x = arranged(x, p["data_format"], letters).astype(kind)
    given = arranged(given, p.get("output_format", p["data_format"]), letters).astype(kind)
    sizes, total = x.shape[2:], np.zeros(x.shape, kind)
    windows, padded = zip(*(axis_windows(n, axis, p) for axis, n in enumerate(sizes)), strict=True)
    rule = tie_rule(p, len(sizes))
    for at in np.ndindex(given.shape[2:]):
        taps, its_given = [axis[i] for axis, i in zip(windows, at, strict=True)], given[(..., *at)]
        if op in ("max", "min") and dialect == "qnnpack":
            taps = [[min(max(tap, 0), n - 1) for tap in axis] for axis, n in zip(taps, sizes, strict=True)]
        inside = ([tap for tap in axis if 0 <= tap < n] for axis, n in zip(taps, sizes, strict=True))
        cells = list(itertools.product(*inside))
        if not cells:
            continue
        divisor = len(cells)
        if p.get("count_include_pad", dialect in ("pytorch", "qnnpack")):
            divisor = math.prod(sum(tap < end for tap in axis) for axis, end in zip(taps, padded, strict=True))
        cells = sorted(cells, key=lambda cell: cell[::-1]) if rule == "columns" else cells
        values = np.array([x[(..., *cell)] for cell in cells])
        if op in ("max", "min"):
            shares = _extreme_shares(values if op == "max" else -values, its_given, rule, p, dtype)
        elif op == "lp":
            shares = [_lp_share(values, its_given, divisor, p)] * len(cells)
        else:
            shares = [its_given / kind(p.get("divisor_override", divisor) if op == "avg" else 1)] * len(cells)
        for cell, share in zip(cells, shares, strict=True):
            total[(..., *cell)] += share
    if op == "lp" and dialect == "pytorch":
        total = total * reference.raised(x, p.get("p", 2) - 1)
    elif op == "lp":
        total = np.where(
            (x == 0) | (total == 0), 0, total * np.copysign(reference.raised(abs(x), p.get("p", 2) - 1), x)
        )
    return arranged(rounded(total, dtype), letters, p["data_format"])


def unpool(y, indices, shape, **p):
    letters, dialect = p["data_format"], p.get("dialect", "tensorflow")
    order = {"pytorch": "NCDHW", "onnx": "NCDHW"}.get(dialect, "NDHWC")
    y, indices = (arranged(one, p.get("output_format", letters), order) for one in (y, indices))
    result = arranged(np.zeros(shape, y.dtype), letters, order).copy()
    scopes = math.prod(y.shape[: {"pytorch": 2, "onnx": 0}.get(dialect, 1)])
    for cells, values, places in zip(*(one.reshape(scopes, -1) for one in (result, y, indices)), strict=True):
        for value, place in zip(values, places, strict=True):
            cells[place] = value
    return arranged(result, order, letters)


def rich_in_ties(draw, shape, dtype, specials=False):
    """Floats of a few values, some of them a hair apart."""
    generator = np.random.default_rng(draw.getrandbits(32))
    x = generator.integers(-1, draw.choice([1, 2, 4]), shape) + generator.choice([0, 0, 0, 1e-6, 3e-5], shape)
    if specials:
        odd = generator.random(shape) < draw.choice([0.02, 0.4])
        x[odd] = generator.choice(draw.choice([[np.nan], [-np.inf], [np.nan, np.inf, -np.inf]]), odd.sum())
    return x.astype(dtype_of(dtype))


def case(seed):
    """An input of floats and the parameters of a layer that has a gradient. A few of them are refusals."""
    x, p = cases.case(seed)
    draw = random.Random(-seed)
    p = {name: value for name, value in p.items() if name not in cases.OF_NUMBERS}
    return rich_in_ties(draw, x.shape, draw.choice(FLOATS), draw.random() < 0.3), p

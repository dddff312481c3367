"""Blocks whose cells count unequally, one at a time in plain Python. It shares no code with the product."""

import itertools
import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

from tests import blocks
from tests.reference import dtype_of, is_float, off_nodata


def covered(size, factor, trims):
    """For each block of an axis: its cells, each with the share of it that the block has."""
    count = math.floor(size / factor) if trims else math.ceil(size / factor)
    spans = [(at * factor, min((at + 1) * factor, size)) for at in range(count)]
    return [[(c, min(c + 1, end) - max(c, start)) for c in range(int(start), math.ceil(end))] for start, end in spans]


def reduced(op, pairs):
    """Exact, unless a value is not finite."""
    values = [value for value, _ in pairs]
    if op in ("max", "min") or any(value != value for value in values):
        return blocks.reduced(op, values)
    weights = defaultdict(int)
    for value, weight in pairs:
        weights[value] += weight
    whole = sum(weights.values())
    if op == "mode":
        return min(weights, key=lambda value: (-weights[value], value))
    if op == "median":
        return min(value for value in weights if 2 * sum(weights[one] for one in weights if one <= value) >= whole)
    if not all(map(math.isfinite, values)):
        return sum(value for value in values if math.isinf(value))
    return sum(Fraction(value) * weight for value, weight in weights.items()) / (whole if op == "avg" else 1)


def downsample(x, factors=None, output_shape=None, weights=None, op="avg", edge="partial", **more):
    """Gives None if some block has no weight, and the result cannot say so."""
    nodata, min_valid = more.get("nodata"), more.get("min_valid", 1)
    factors = list(map(Fraction, x.shape, output_shape) if output_shape else map(Fraction, factors))
    if weights is None and all(factor.denominator == 1 for factor in factors):
        return blocks.downsample(x, list(map(int, factors)), op, edge, **more)
    natural = np.dtype(float) if op == "sum" and not is_float(x.dtype) else x.dtype
    dtype = dtype_of(more["output_dtype"]) if more.get("output_dtype") else natural
    axes = [covered(size, factor, edge == "trim") for size, factor in zip(x.shape, factors, strict=True)]
    cells, given = (
        np.array(blocks.listed(np.broadcast_to(one, x.shape)), object).reshape(x.shape)
        for one in (np.asarray(x), np.asarray(1 if weights is None else weights))
    )
    shape, mask, is_masked = list(map(len, axes)), np.ma.getmaskarray(x), np.ma.isMaskedArray(x)
    out, lacking = np.zeros(shape, dtype), np.zeros(shape, bool)
    fill = nodata if nodata is not None else math.nan if is_float(dtype) and not is_masked else 0
    for index in np.ndindex(*shape):
        pairs = []
        for taps in itertools.product(*(axis[at] for axis, at in zip(axes, index, strict=True))):
            place, shares = zip(*taps, strict=True)
            if given[place] and not mask[place] and blocks.valid([cells[place]], nodata):
                pairs.append((cells[place], Fraction(given[place]) * math.prod(shares)))
        lacking[index] = len(pairs) < min_valid
        value = fill if lacking[index] else reduced(op, pairs)
        out[index] = blocks.stored(value, dtype)
        if nodata is not None and not lacking[index] and (op in ("avg", "sum") or dtype != x.dtype):
            out[index] = off_nodata(out[index], value, nodata)
    if is_masked:
        return np.ma.MaskedArray(out, lacking)
    return None if lacking.any() and nodata is None and not is_float(dtype) else out


def weights_for(draw, shape):
    """Few binary digits each, so that float64 adds them without rounding."""
    own = [draw.choice([1, size, size]) for size in shape][draw.choice([0, 0, draw.randint(0, len(shape))]) :]
    dtype = draw.choice(["float64", "float32", "float16", "uint8", "int64", "bool", ">f4"])
    pool = [1, 2, 7, *[0] * draw.randint(0, 1), *[0.5, 0.375] * (np.dtype(dtype).kind == "f")]
    return np.random.default_rng(draw.getrandbits(32)).choice(pool, own).astype(dtype, order=draw.choice("CCF"))


def case(draw, most_cells=1200):
    """An array and keywords, with weights or fractions or both. Float64 holds each of its sums exactly."""
    x, _, keywords = blocks.case(draw, most_cells)
    sizes = [1, 1, 2, 3, Fraction(3, 2), Fraction(7, 3), Fraction(11, 10), Fraction(5, 4), Fraction(141, 2)]
    if draw.random() < 0.6:
        keywords["factors"] = [draw.choice(sizes) for _ in x.shape]
    else:
        keywords["output_shape"] = [draw.choice([size, draw.randint(1, size)]) for size in x.shape]
    if keywords["op"] in ("avg", "sum", "mode") and draw.random() < 0.6:
        keywords["weights"] = weights_for(draw, x.shape)
    is_exact = keywords["op"] == "avg" and "weights" not in keywords and "output_dtype" not in keywords
    if keywords["op"] in ("avg", "sum") and is_float(x.dtype):
        np.asarray(x)[...] = np.rint(np.asarray(x))
    elif keywords["op"] in ("avg", "sum") and x.itemsize > 2 and not is_exact:
        np.asarray(x)[...] >>= 8 * x.itemsize - 20
    if "nodata" in keywords:
        keywords["nodata"] = draw.choice(blocks.listed(np.asarray(x)))
    return x, keywords

"""Downsampling and missing cells, a block at a time in plain Python. It shares no code with the product."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

from tests.reference import dtype_of, is_float, off_nodata, rounded

TYPES = "float32 float64 float16 bfloat16 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool".split()  # noqa: SIM905
OPS = ["avg", "sum", "max", "min", "mode", "median"]


def cells(draw, shape, dtype):
    """Few distinct values or many, with each end of the type and, at times, what is not finite."""
    numbers = np.random.default_rng(draw.getrandbits(32))
    if dtype == "bool":
        return numbers.random(shape) < 0.5
    if is_float(dtype_of(dtype)):
        pool = [*numbers.normal(size=draw.choice([2, 200])) * 50, 0.0, -0.0]
        pool = np.array(pool + draw.choice([[], [], [np.nan], [np.inf, -np.inf, np.nan]])).astype(dtype_of(dtype))
    else:
        about = np.iinfo(dtype)
        pool = numbers.integers(about.min, about.max, draw.choice([1, 200]), dtype, endpoint=True)
        pool = np.concatenate([pool, np.array([about.min, about.max, 0, 1], dtype)])
    return numbers.choice(pool, shape)


def listed(block):
    return (block.astype(np.float64) if is_float(block.dtype) else block).ravel().tolist()


def valid(values, nodata):
    return [v for v in values if v != nodata and not (v != v and nodata != nodata)]


def reduced(op, values, divisor=None):
    """Exact for integers; floats are added in float64, in order."""
    if any(v != v for v in values):
        return math.nan
    if op == "mode":
        return min(Counter(values).items(), key=lambda pair: (-pair[1], pair[0]))[0]
    if op == "median":
        return sorted(values)[(len(values) - 1) // 2]
    if op in ("max", "min"):
        return max(values) if op == "max" else min(values)
    total = 0
    for value in values:
        total += value
    divisor = 1 if op == "sum" else divisor or len(values)
    return total / divisor if isinstance(total, float) else Fraction(total, divisor)


def stored(value, dtype, wraps=False):
    if is_float(dtype):
        with np.errstate(all="ignore"):
            return rounded(np.array([float(value)]), dtype)[0]
    if dtype.kind == "b":
        return value
    about = np.iinfo(dtype)
    if wraps:
        return (int(value) - about.min) % 2**64 + about.min
    return 0 if value != value else round(min(max(value, about.min), about.max))


def downsample(x, factors, op="avg", edge="partial", nodata=None, min_valid=1, output_dtype=None):
    natural = np.zeros(1, x.dtype).sum().dtype if op == "sum" and not is_float(x.dtype) else x.dtype
    dtype = dtype_of(output_dtype) if output_dtype else natural
    shape = [size // f if edge == "trim" else -(-size // f) for size, f in zip(x.shape, factors, strict=True)]
    out, lacking, mask = np.zeros(shape, dtype), np.zeros(shape, bool), np.ma.getmaskarray(x)
    for index in np.ndindex(*shape):
        block = tuple(slice(at * f, (at + 1) * f) for at, f in zip(index, factors, strict=True))
        values = valid(listed(np.asarray(x)[block][~mask[block]]), nodata)
        lacking[index] = len(values) < min_valid
        value = (nodata or 0) if lacking[index] else reduced(op, values)
        out[index] = stored(value, dtype, wraps=op == "sum" and dtype == natural)
        if nodata is not None and not lacking[index] and (op in ("avg", "sum") or dtype != x.dtype):
            out[index] = off_nodata(out[index], value, nodata)
    return np.ma.MaskedArray(out, lacking) if np.ma.isMaskedArray(x) else out


def assert_equal(got, want, note=""):
    assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape), note
    assert (np.ma.getmaskarray(got) == np.ma.getmaskarray(want)).all(), note
    got, want = (np.asarray(one).astype(np.float64) if is_float(one.dtype) else np.asarray(one) for one in (got, want))
    np.testing.assert_array_equal(got, want, str(note))


def case(draw, most_cells=3000):
    """An array in some layout, perhaps masked; its factors; and keywords."""
    rank, dtype, op = draw.choice([1, 2, 2, 3, 3, 4, 6]), draw.choice(TYPES), draw.choice(OPS)
    shape = [draw.choice([1, 2, 3, 4, 5, 9]) for _ in range(rank)]
    shape[draw.choice([-1, -1, draw.randrange(rank)])] = draw.choice([7, 33, 130, 301, 700])
    while math.prod(shape) > most_cells:
        shape[draw.randrange(rank)] = draw.randint(1, 3)
    factors = draw.choice([[2] * rank, [draw.choice([1, 1, 2, 2, 3, 3, 4, 5, 16, 70]) for _ in shape]])
    x, keywords = cells(draw, shape, dtype), {"op": op, "edge": draw.choice(["partial", "partial", "trim"])}
    if draw.random() < 0.4:
        keywords["nodata"] = draw.choice(listed(x))
    elif draw.random() < 0.3:
        keywords["output_dtype"] = draw.choice(TYPES[:-1])
    if (dtype, op) == ("bool", "avg") or ("nodata" in keywords and draw.random() < 0.2 and "64" not in dtype):
        keywords["output_dtype"] = "float64"
    if draw.random() < 0.25 and "bfloat16" not in (dtype, keywords.get("output_dtype")):  # NumPy cannot mask it
        x = np.ma.MaskedArray(x, cells(draw, shape, "bool") if draw.random() < 0.9 else np.ma.nomask)
    if np.ma.isMaskedArray(x) or "nodata" in keywords:
        keywords["min_valid"] = draw.choice([1, 1, 2, 3, 200])
    order = draw.choice([range(rank), range(rank), draw.sample(range(rank), rank)])
    x = x.transpose(order).copy().transpose(np.argsort(order))
    if draw.random() < 0.15:
        x = x[(slice(None),) * draw.randrange(rank) + (slice(None, None, draw.choice([-1, 2])),)]
    return x, factors, keywords

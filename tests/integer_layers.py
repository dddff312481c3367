"""Seeded layers from integers to integers, of every kind that a form without floats must meet."""

import random

import numpy as np

import poolhouse
from poolhouse._frameworks import RUNTIMES


def _quantization(draw, dtype):
    def zero_point():
        ends = np.iinfo(dtype)
        return (
            0 if dtype == "int16" and draw.random() < 0.8 else draw.choice([ends.min, draw.randint(ends.min, ends.max)])
        )

    p = {"input_scale": draw.choice([0.5, 0.05, draw.uniform(0.01, 3)]), "input_zero_point": zero_point()}
    if draw.random() < 0.5:
        return p | {"output_scale": p["input_scale"], "output_zero_point": p["input_zero_point"]}
    factor = draw.choice([1, 2, 2 ** draw.uniform(-3, 3), 2 ** draw.uniform(-1, 1)])
    return p | {"output_scale": p["input_scale"] * factor, "output_zero_point": zero_point()}


def _windows(draw, op):
    if draw.random() < 0.25:
        return {"output_size": draw.choice([1, 1, 2, 3])}
    size = draw.choice([2, 2, 3, 3, 4, 6])
    p = {"ksize": size, "strides": draw.randint(1, 3), "ceil_mode": draw.random() < 0.25}
    p |= draw.choice([{}, {}, {"padding": "SAME", "ceil_mode": False}, {"explicit_paddings": size // 2}])
    p |= {"dilations": 2} if size == 2 and draw.random() < 0.2 else {}
    if op == "avg":
        p["count_include_pad"] = draw.random() < 0.5
        p |= {"divisor_override": draw.randint(2, 12)} if draw.random() < 0.15 else {}
    return p


def _values(seed, shape, dtype):
    """Each channel has its own level, so that the averages reach both ends of the range."""
    draw, ends = np.random.default_rng(seed), np.iinfo(dtype)
    levels = draw.uniform(ends.min, ends.max, (shape[0], 1, 1, shape[3]))
    spreads = draw.choice([0.02, 0.3, 3], levels.shape) * ends.max
    return np.clip(draw.normal(levels, spreads, shape), ends.min, ends.max).astype(dtype)


def wide_layers():
    """Yield layers whose sums are too many for a table."""
    mean = {"op": "avg", "dialect": "pytorch", "data_format": "NHWC", "input_scale": 0.1}
    yield _values(0, [2, 9, 9, 16], "int16"), mean | {"ksize": 3, "strides": 2, "output_scale": 0.013}
    yield _values(1, [2, 30, 30, 16], "int8"), mean | {"ksize": 13, "padding": "SAME", "output_scale": 0.013}
    yield _values(2, [2, 30, 30, 16], "int8"), mean | {"output_size": 1, "output_scale": 0.013}


def integer_layers(seeds):
    """Yield an input and the parameters of each seed's layer, unless its runtime refuses that."""
    for seed in seeds:
        draw = random.Random(seed)
        runtime, dtype = RUNTIMES[draw.choice(sorted(RUNTIMES))], draw.choice(["int8"] * 4 + ["uint8", "int16"])
        op = "avg" if runtime.dialect.is_global_average else draw.choice(["avg"] * 5 + ["max", "max", "min", "sum"])
        p = {"op": op, "data_format": draw.choice(["NHWC", "NCHW"])} | runtime.params
        p |= {"output_size": 1} if runtime.dialect.is_global_average else _windows(draw, op)
        p |= _quantization(draw, dtype) if draw.random() < 0.9 else {}
        p |= {"activation": draw.choice(["RELU", "RELU6"])} if draw.random() < 0.15 else {}
        p |= {"output_dtype": "int32"} if op == "sum" and draw.random() < 0.3 else {}
        x = _values(seed, [4, draw.randint(6, 13), draw.randint(6, 13), draw.choice([1, 16, 27])], dtype)
        x = x if p["data_format"] == "NHWC" else x.transpose(0, 3, 1, 2).copy()
        try:
            poolhouse.output_shape(x.shape, dtype, **p)
        except poolhouse.PoolError:
            continue
        yield x, p

"""Seeded unpooling layers, with the indices of a real max."""

import random

import numpy as np

import poolhouse

SOURCES = ("pytorch", "onnx", "tensorflow", "openvino", "tflite")
_LAYOUTS = ("NCHW",) * 4 + ("NHWC",) * 3 + ("NCW", "NWC", "NCDHW", "NDHWC", "CHW", "HWC", "HW", "W")
_TYPES = ("float32",) * 7 + ("float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64")


def _windows(draw, rank):
    if draw.random() < 0.1:
        return {"output_size": [draw.randint(1, 4) for _ in range(rank)]}
    ksize = [draw.randint(2, 3) for _ in range(rank)]
    strides = [draw.randint(1, 3) if draw.random() < 0.3 else size for size in ksize]
    pads = [[draw.randint(0, 1), draw.randint(0, 1)] for _ in ksize]
    extras = [{}, {}, {"padding": "SAME"}, {"explicit_paddings": 1}, {"explicit_paddings": pads}, {"dilations": 2}]
    return {"ksize": ksize, "strides": strides, "ceil_mode": draw.random() < 0.25} | draw.choice(extras)


def values(random_numbers, shape, dtype):
    """They span the type's range, and are not the max's own, so that it matters which of two with one index is kept."""
    if "float" in dtype:
        return random_numbers.normal(size=shape).astype(dtype)
    return random_numbers.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def unpooling(seed):
    """Return values, their indices, and the parameters of `unpool`."""
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    letters, dtype = draw.choice(_LAYOUTS), draw.choice(_TYPES)
    shape = [draw.randint(1, 3) if letter in "NC" else draw.randint(5, 9) for letter in letters]
    p = {"op": draw.choice(["max", "max", "min"]), "dialect": draw.choice(SOURCES), "data_format": letters}
    p |= _windows(draw, len(letters.strip("NC")))
    p |= {"output_format": "".join(draw.sample(letters, len(letters)))} if draw.random() < 0.15 else {}
    x = numbers.normal(size=shape).astype("float32")
    pooled, indices = poolhouse.pool(x, return_indices=True, **p)
    if dtype in ("int8", "uint8") and draw.random() < 0.6:
        p |= {"output_scale": 0.5, "input_scale": 0.5, "output_zero_point": 200 if dtype == "uint8" else -7}
    y = values(numbers, pooled.shape, dtype)
    if "output_size" in p or draw.random() < 0.5:
        return y, indices, p | {"output_shape": shape}
    windows = {name: value for name, value in p.items() if not name.endswith(("_scale", "_zero_point"))}
    least = poolhouse.unpool(pooled, np.zeros_like(indices), **windows).shape
    return y, poolhouse.pool(x[tuple(map(slice, least))], return_indices=True, **windows)[1], p

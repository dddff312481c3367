"""Seeded layers that tell one rounding from another: many channels, many ties, round scales and extreme ones."""

import math

import numpy as np

from tests.cases import values

CHANNELS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 33, 40, 64, 65, 127, 200, 520]
ROUND_SCALES = [1, 0.5, 0.1, 0.03, 0.05, 0.2, 0.3, 1 / 255, 2 / 255, 6 / 255]


def _sizes(draw, rank):
    kind = draw.random()
    if kind < 0.05:
        return [1] * rank
    if kind < 0.15:
        return [draw.randint(1, {1: 3000, 2: 70, 3: 16}[rank]) for _ in range(rank)]
    return [draw.choice([1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 10]) for _ in range(rank)]


def _input(draw, rank, dtype, last, specials=False):
    sizes, space = _sizes(draw, rank), "DHW"[-rank:]
    batch, channels = draw.randint(1, 2), draw.choice([c for c in CHANNELS if c * math.prod(sizes) < 40_000])
    x = values(draw, [batch, *sizes, channels] if last else [batch, channels, *sizes], dtype, specials)
    if "int" in dtype and draw.random() < 0.3:
        x = x // 16 + np.array(draw.randint(0, 100), dtype)
    return x, sizes, {"data_format": f"N{space}C" if last else f"NC{space}"}


def _zero_point(draw, dtype):
    limits = np.iinfo(dtype)
    return draw.choice([0, limits.min, draw.randint(limits.min, limits.max), draw.randint(0, 127)])


def _quantization(draw, dtype, rescales=False, symmetric=False):
    scale = draw.choice([*ROUND_SCALES, draw.uniform(0.001, 3), 10 ** draw.uniform(-6, 3)])
    p = {"input_scale": scale, "input_zero_point": 0 if symmetric else _zero_point(draw, dtype)}
    if rescales:
        extreme = scale * 2 ** draw.uniform(-14, 14)
        p["output_scale"] = draw.choice([scale, scale, scale * 2, scale / 3, extreme, *draw.sample(ROUND_SCALES, 2)])
        p["output_zero_point"] = draw.choice([p["input_zero_point"], 0 if symmetric else _zero_point(draw, dtype)])
    return p


def _window(draw, sizes):
    whole = draw.random() < 0.25
    ksize = [n if whole else draw.randint(1, min(n, draw.choice([2, 4, 40]))) for n in sizes]
    return {"ksize": ksize, "strides": [draw.randint(1, 3) + k // 8 for k in ksize]}


def onnx(draw, dtypes, ops=("avg",) * 6 + ("max", "lp")):
    dtype = draw.choice(dtypes)
    x, sizes, p = _input(draw, draw.choice([1, 2, 2, 3]), dtype, last=False)
    p |= {"op": draw.choice(ops)} | ({} if dtype == "float32" else _quantization(draw, dtype, rescales=True))
    if draw.random() < 0.15 and p["op"] != "lp":
        return x, p | {"output_size": 1}
    p |= _window(draw, sizes)
    p |= {"count_include_pad": draw.random() < 0.5} if p["op"] == "avg" else {}
    p |= {"ceil_mode": True} if draw.random() < 0.4 else {}
    if draw.random() < 0.25:
        p["strides"] = list(map(min, p["strides"], p["ksize"]))
        return x, p | {"padding": draw.choice(["SAME", "SAME_LOWER", "VALID"])}
    if draw.random() < 0.6:
        p["explicit_paddings"] = [[draw.randrange(min(k, 4)) for _ in "ab"] for k in p["ksize"]]
    if draw.random() < 0.2:
        p["dilations"] = [draw.randint(1, 2) for _ in sizes]
    return x, p


def tflite_pool(draw, dtypes):
    dtype = draw.choice(dtypes)
    x, sizes, p = _input(draw, 2, dtype, last=True)
    p |= _window(draw, sizes) | {"op": draw.choice(["avg", "avg", "max"]), "padding": draw.choice(["SAME", "VALID"])}
    p["activation"] = draw.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
    return x, p | ({} if dtype == "float32" else _quantization(draw, dtype, symmetric=dtype == "int16"))


def tflite_mean(draw, dtypes, **float_options):
    dtype = draw.choice(dtypes)
    x, _, p = _input(draw, draw.choice([1, 2, 2, 2, 3]), dtype, last=True, specials=True)
    p |= {"op": "avg", "output_size": 1}
    return x, p | (
        float_options if dtype == "float32" else _quantization(draw, dtype, rescales=True, symmetric=dtype == "int16")
    )


def tosa(draw, dtypes, ops=("avg", "avg", "max")):
    dtype = draw.choice(dtypes)
    x, sizes, p = _input(draw, 2, dtype, last=True, specials=True)
    p |= _window(draw, sizes) | {"op": draw.choice(ops)}
    p["explicit_paddings"] = [[draw.randrange(min(k, 4)) for _ in "ab"] for k in p["ksize"]]
    for axis, (n, k, pair) in enumerate(zip(sizes, p["ksize"], p["explicit_paddings"], strict=True)):
        while (n + sum(pair) - k) % p["strides"][axis]:  # TOSA's windows must end where the padding does
            p["strides"][axis] -= 1
    if dtype == "int8" and p["op"] == "avg":
        p |= _quantization(draw, dtype)
        p |= {"output_scale": p["input_scale"], "output_zero_point": _zero_point(draw, dtype)}
    return x, p | ({"summation": "row_major"} if "float" in dtype and p["op"] == "avg" else {})


def pytorch(draw):
    dtype = draw.choice(["int8", "uint8"])
    x, sizes, p = _input(draw, draw.choice([2, 2, 3]), dtype, last=draw.random() < 0.7)
    p |= {"op": "avg"} | _quantization(draw, dtype)
    if draw.random() < 0.3:
        return x, p | {"output_size": [draw.choice([1, 1, 2, 3, 5]) for _ in sizes]}
    p |= _window(draw, sizes) | {"ceil_mode": draw.random() < 0.3, "count_include_pad": draw.random() < 0.5}
    p["explicit_paddings"] = [[draw.randint(0, min(k // 2, 3))] * 2 for k in p["ksize"]]
    return x, p | ({"divisor_override": draw.choice([2, 6])} if draw.random() < 0.15 else {})

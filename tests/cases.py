"""Random layers and inputs, from a seed, and what it means for two answers to agree."""

import contextlib
import math
import random

import numpy as np

import poolhouse

from .reference import dtype_of, is_float

DIALECTS = ["tensorflow", "tflite", "qnnpack", "pytorch", "onnx"]
TYPES = ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16", "int32", "int64"]
CHANNELS = [1, 1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 40, 63, 64, 65, 129]
"""Around every vector width."""
OF_NUMBERS = {
    *(f"{side}_{what}" for side in ("input", "output") for what in ("scale", "zero_point", "range")),
    *("activation", "output_min", "output_max", "output_dtype", "as_uint8", "summation"),
}


def values(draw, shape, dtype, specials=True):
    generator, dtype = np.random.default_rng(draw.getrandbits(32)), dtype_of(dtype)
    if is_float(dtype):
        x = generator.integers(-3, 4, shape) / 2 if draw.random() < 0.3 else generator.normal(0, 4, shape)
        if specials and draw.random() < 0.3:
            odd = generator.random(shape) < draw.choice([0.01, 0.2, 0.9])
            x[odd] = generator.choice(draw.choice([[np.nan], [-np.inf], [np.nan, np.inf, -np.inf]]), odd.sum())
        return x.astype(dtype)
    lowest, highest = max(np.iinfo(dtype).min, -(2**55)), min(np.iinfo(dtype).max, 2**55)
    if draw.random() < 0.2:
        return generator.choice(np.array([lowest, lowest + 1, highest - 1, highest], dtype), shape)
    return generator.integers(lowest, highest, shape, dtype, endpoint=True)


def windows(draw, sizes):
    def per_axis(choices):
        return [draw.choice(choices)] * len(sizes) if draw.random() < 0.5 else [draw.choice(choices) for _ in sizes]

    if draw.random() < 0.12:
        return {"output_size": [1] * len(sizes) if draw.random() < 0.3 else [draw.randint(1, n + 2) for n in sizes]}
    p = {"ksize": per_axis([1, 2, 2, 3, 3, 3, 4, 5] + ([7, 9, 11, 17] if len(sizes) < 3 else []))}
    if draw.random() < 0.85:
        p["strides"] = per_axis([1, 1, 1, 2, 2, 2, 3, 4, 5, 9])
    if draw.random() < 0.2:
        p["dilations"] = per_axis([1, 2, 3])
    padding = draw.choice(["VALID", "SAME", "SAME", "SAME_LOWER", "EXPLICIT", "EXPLICIT"])
    if padding == "EXPLICIT":
        wide = draw.random() < 0.2
        p["explicit_paddings"] = [[draw.randint(0, k + 1 if wide else k // 2) for _ in "ab"] for k in p["ksize"]]
    else:
        p["padding"] = padding
    if padding == "VALID":
        p["ksize"] = [min(k, n) for k, n in zip(p["ksize"], sizes, strict=True)]
    return p | ({"ceil_mode": True} if draw.random() < 0.25 else {})


def quantization(draw, dialect, dtype, stored):
    def scale():
        return draw.choice([1.0, 0.5, 0.05, 10 ** draw.uniform(-2, 2)])

    def zero_point(kind):
        return draw.randint(max(np.iinfo(kind).min, -32768), min(np.iinfo(kind).max, 65535))

    if is_float(dtype):
        return {} if is_float(stored) else {"output_scale": scale() / 8, "output_zero_point": zero_point(stored)}
    p = {"input_scale": scale(), "input_zero_point": zero_point(dtype) if stored == dtype else draw.randint(0, 127)}
    if dialect != "tflite" and draw.random() < 0.5:
        same = stored == dtype and draw.random() < 0.3
        p["output_scale"] = p["input_scale"] * (1 if same else draw.choice([1, 2, 0.25, draw.uniform(0.1, 10)]))
        p["output_zero_point"] = p["input_zero_point"] if same else zero_point(stored)
    return p


def numbers(draw, dtype):
    op, dialect = draw.choice(["max"] * 3 + ["avg"] * 4 + ["min", "sum", "lp"]), draw.choice(DIALECTS)
    p = {"op": op, "dialect": dialect}
    optional = {
        "count_include_pad": (0.4, [True, False]),
        "activation": (0.2, ["RELU", "RELU6", "RELU_N1_TO_1"]),
        "output_dtype": (0.15, TYPES),
        "summation": (0.2, ["row_major"]),
        "divisor_override": (0.1 * (op == "avg"), [1, 2, 7, 1000]),
        "p": (0.6 * (op == "lp"), [1, 3, 1.5, 0.5]),
        "return_indices": (0.3 * (op in ("max", "min")), [True]),
    }
    p |= {name: draw.choice(choices) for name, (chance, choices) in optional.items() if draw.random() < chance}
    stored = p["output_dtype"] if "int" in p.get("output_dtype", "") else dtype
    if draw.random() < 0.65:
        p |= quantization(draw, dialect, dtype, stored)
    if draw.random() < 0.15:
        lowest, highest = (
            (-4, 4) if is_float(stored) else (max(np.iinfo(stored).min, -999), min(np.iinfo(stored).max, 999))
        )
        p["output_min"], p["output_max"] = sorted(draw.randint(lowest, highest) for _ in "ab")
    return p


def case(seed):
    """An input and its parameters. A few of them are refusals."""
    draw = random.Random(seed)
    space = draw.choice(["W", "HW", "HW", "HW", "DHW"])
    sizes = {letter: draw.randint(1, {"W": 150, "HW": 10, "DHW": 6}[space]) for letter in space}
    if draw.random() < 0.4:
        sizes[draw.choice(space + "W")] = draw.randint(10, 80 if space != "DHW" else 24)
    sizes |= {"N": draw.choice([1, 1, 2, 3]), "C": draw.choice(CHANNELS)}
    if math.prod(sizes.values()) > 12_000:
        sizes["N"], sizes["C"] = 1, min(sizes["C"], 17)
    layout = draw.choice([f"N{space}C", f"NC{space}"] * 3 + [f"{space}C", f"C{space}", space])
    dtype = draw.choice(TYPES + ["float32", "uint8", "int8"] * 3)
    p = {"data_format": layout} | windows(draw, [sizes[letter] for letter in space]) | numbers(draw, dtype)
    if draw.random() < 0.2:
        p["output_format"] = "".join(draw.sample(layout, len(layout)))
    return values(draw, [sizes[letter] for letter in layout], dtype), p


def is_exact(x, p):
    """Whether the rules fix every bit of the answer."""
    if p["op"] in ("max", "min"):
        return True
    if p["op"] == "lp":
        return False
    floats = is_float(x.dtype) or ("input_scale" in p and p["op"] == "sum" and p["dialect"] in ("tensorflow", "onnx"))
    floats |= x.dtype == np.int64 and "input_scale" not in p and "float" in p.get("output_dtype", "")
    return not floats or p.get("summation") == "row_major"


@np.errstate(invalid="ignore")
def assert_same(got, want, note="", any_zero=False):
    """Arrays, or pairs of them, have the same bits; but any NaN equals any NaN.

    `any_zero` is for a max or min, where the sign of a zero is not promised.
    """
    assert isinstance(got, tuple) == isinstance(want, tuple), note
    for ours, theirs in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), note
        bits = f"u{ours.dtype.itemsize}"
        wrong = (ours.view(bits) != theirs.view(bits)) & ((ours == ours) | (theirs == theirs))
        if any_zero:
            wrong &= (ours != 0) | (theirs != 0)
        assert not wrong.any(), f"at {np.argwhere(wrong)[0]}: {ours[wrong][0]}, expected {theirs[wrong][0]}. {note}"


def magnitudes(x, p):
    """What the layer's windows give for the absolute values of the input. NaN and infinity count as 0."""
    real = (x.astype(np.float64) - p.get("input_zero_point", 0)) * p.get("input_scale", 1)
    windows = {name: value for name, value in p.items() if name not in OF_NUMBERS}
    return poolhouse.pool(np.nan_to_num(np.abs(real), posinf=0), **windows)


@np.errstate(all="ignore")
def assert_agrees(got, want, x, p):
    """Floats that are not exact must be within 1e-5 of `magnitudes`, as the README promises."""
    if is_exact(x, p):
        return assert_same(got, want, p, any_zero=p["op"] in ("max", "min"))
    assert (got.shape, got.dtype) == (want.shape, want.dtype), p
    kinds = {x.dtype.name, want.dtype.name}
    relative = (
        2**-7 if "bfloat16" in kinds else 2**-10 if "float16" in kinds else 1e-12 if kinds == {"float64"} else 1e-5
    )
    absolute = min(relative, 1e-5) * magnitudes(x, p)
    relative *= relative > 1e-5  # a 16-bit result may be rounded to the next step
    if not is_float(want.dtype):
        absolute = 1 + absolute / p.get("output_scale", p.get("input_scale", 1))
    elif "output_scale" in p or "input_scale" in p:
        absolute = absolute + 1.01 * p.get("output_scale", p.get("input_scale"))
    got, want = got.astype(np.float64), want.astype(np.float64)
    close = np.isclose(got, want, relative, absolute, equal_nan=True)
    assert close.all(), f"at {np.argwhere(~close)[0]}: {got[~close][0]}, expected {want[~close][0]}. {p}"


def accepted(seeds):
    """The cases of these seeds that are not refusals, each with poolhouse's answer."""
    for seed in seeds:
        x, p = case(seed)
        with contextlib.suppress(poolhouse.PoolError):
            yield x, p, poolhouse.pool(x, **p)

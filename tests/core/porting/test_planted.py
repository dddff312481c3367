"""Blocks with planted faults are exposed by the vectors, and then named."""

import contextlib
import random

import numpy as np
import pytest

import poolhouse
from tests import planted
from tests.cases import values

ALL = [(cause, form) for cause, forms in planted.FAULTS.items() for form in forms]
BESIDE = [("rounding", {"divide": "up"}), ("truncation", {"divide": "zero"}), ("divisor", {"divisor": "other"})]


def windows(draw, sizes):
    if draw.random() < 0.12:
        return {"output_size": [draw.randint(2, n - 1) for n in sizes]}
    ksize = [draw.choice([2, 3, 3, 4 if len(sizes) < 3 else 2]) for _ in sizes]
    p = {"ksize": ksize, "strides": [draw.randint(1 + (len(sizes) > 2), k) for k in ksize]}
    padding = draw.choice(["VALID", "SAME", "EXPLICIT", "EXPLICIT"])
    if padding == "EXPLICIT":
        p["explicit_paddings"] = [[draw.randint(0, k // 2), k // 2] for k in ksize]
    return p | ({"padding": "SAME"} if padding == "SAME" else {"ceil_mode": draw.random() < 0.5})


def layer(seed):
    """A shape, a type and parameters."""
    draw = random.Random(seed)
    space, dtype = draw.choice(["W", "HW", "HW", "DHW"]), draw.choice(["int8", "int8", "uint8", "int16", "float32"])
    sizes = {letter: draw.randint(*{"W": (7, 20), "HW": (5, 8), "DHW": (4, 5)}[space]) for letter in space}
    p = {"op": draw.choice(["avg", "avg", "max"]), "data_format": draw.choice([f"N{space}C", f"NC{space}"])}
    p |= windows(draw, list(sizes.values()))
    is_quantized = dtype != "float32" and draw.random() < 0.7
    dialects = ["tflite", "tosa", "qnnpack", "pytorch"] if is_quantized else ["tflite", "pytorch", "onnx", "tensorflow"]
    p["dialect"] = draw.choice(dialects)
    if is_quantized:
        zero_point = 0 if dtype == "int16" else draw.randint(np.iinfo(dtype).min, np.iinfo(dtype).max)
        p |= {"input_scale": draw.choice([0.5, 0.0235]), "input_zero_point": zero_point}
        if p["op"] == "avg" and p["dialect"] in ("qnnpack", "pytorch") and ("ksize" not in p or draw.random() < 0.4):
            p |= {"output_scale": p["input_scale"] * draw.choice([0.25, 0.7]), "output_zero_point": zero_point // 2}
    if p["op"] == "avg" and draw.random() < 0.4:
        p["count_include_pad"] = draw.random() < 0.5
    if p["op"] == "max" and draw.random() < 0.3:
        p["return_indices"] = True
    sizes |= {"N": draw.randint(1, 2), "C": draw.randint(2, 7)}
    return [sizes[letter] for letter in p["data_format"]], dtype, p


def merged(cases):
    return cases.reshape(-1, *cases.shape[2:])


@np.errstate(all="ignore")
def is_same(ours, theirs):
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    return all(a.shape == b.shape and np.allclose(a, b, 0, 1e-4, equal_nan=True) for a, b in pairs)


def named(report, dialect):
    if not report["slips"]:
        return [{one["cause"] for one in report["dialects"][dialect]["causes"]}]
    return [set(slip["cause"].split(" and ")) for slip in report["slips"]]


def assert_changes_reproduce(report, x, p, theirs):
    for slip in report["slips"]:
        if slip["change"]:
            ours = poolhouse.pool(x, **p | {"dialect": slip["dialect"]} | slip["change"])
            assert is_same(ours, theirs), (slip, p)


class Bench:
    """A layer, its vectors as one batch, and a large input of random and extreme values."""

    def __init__(self, seed):
        shape, dtype, self.p = layer(seed)
        self.vectors = poolhouse.vectors(shape, dtype, count=120, **self.p)
        self.x, draw = merged(self.vectors["inputs"]), random.Random(seed)
        self.large = np.concatenate([values(draw, [8, *shape[1:]], dtype, specials=False) for _ in range(12)])
        self.right, self.right_on_large = planted.pool(self.x, self.p), planted.pool(self.large, self.p)

    def can_show(self, form, beside=None):
        with contextlib.suppress(planted.Unbuildable):
            without = planted.pool(self.large, self.p, **beside) if beside else self.right_on_large
            return not is_same(planted.pool(self.large, self.p, **form, **beside or {}), without)
        return False

    def diagnosed(self, form):
        theirs = planted.pool(self.x, self.p, **form)
        assert not is_same(theirs, self.right), ("not exposed", form, self.p)
        report = poolhouse.compare(self.x, expected=theirs, dialects=[self.p["dialect"]], **self.p)
        assert_changes_reproduce(report, self.x, self.p, theirs)
        return named(report, self.p["dialect"])

"""The layers that are timed: sixteen named ones, those of real architectures, and any number from a seed."""

import ast
import csv
import math
import random
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SCALE = 0.05
COLLECTED = Path(__file__).with_name("architectures.csv")


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def _text(value):
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    dtype: str
    layout: str
    nchw: tuple[int, int, int, int]
    ksize: int | tuple[int, int]
    stride: int | tuple[int, int]
    padding: str | tuple[int, int, int, int]
    """VALID, SAME, HALF (ksize // 2 on every side, counted in the divisor), or top, bottom, left and right."""
    rounding: str = "tflite"
    """For integers: a dialect, or "plain" for no quantization."""
    count_include_pad: bool = False
    """For a padding given in numbers."""
    ceil_mode: bool = False

    @property
    def shape(self):
        return tuple(self.nchw["NCHW".index(letter)] for letter in self.layout)

    @property
    def spatial_axes(self):
        return [self.layout.index(letter) for letter in "HW"]

    @property
    def quantization(self):
        return (1.0, 0) if self.rounding == "plain" else (SCALE, {"uint8": 121, "int8": -3}[self.dtype])

    @property
    def is_global_average(self):
        whole = all(k == n + sum(sides) for (n, k, _), sides in zip(self._axes, self.reach, strict=True))
        return self.op == "avg" and whole and not self.counts_padding

    @property
    def counts_padding(self):
        return self.padding == "HALF" or self.count_include_pad

    @property
    def _axes(self):
        return list(zip(self.nchw[2:], pair(self.ksize), pair(self.stride), strict=True))

    @property
    def same_pads(self):
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in self._axes]
        return [[total // 2, total - total // 2] for total in totals]

    @property
    def pads(self):
        """Before and after, for height and width."""
        if isinstance(self.padding, tuple):
            return [list(self.padding[:2]), list(self.padding[2:])]
        if self.padding == "SAME":
            return self.same_pads
        return [[k // 2 * (self.padding == "HALF")] * 2 for k in pair(self.ksize)]

    @property
    def reach(self):
        """How far the windows pass each edge: `pads`, with ceil_mode's overhang and without what no window touches."""
        found = []
        for (n, k, s), (before, after) in zip(self._axes, self.pads, strict=True):
            last = (math.ceil if self.ceil_mode else math.floor)((n + before + after - k) / s) * s
            last -= s * (last >= n + before)
            found.append([before, max(last + k - before - n, 0)])
        return found

    @property
    def params(self):
        params = {"op": self.op, "ksize": self.ksize, "strides": self.stride, "data_format": self.layout}
        params |= {"padding": self.padding} if self.padding in ("VALID", "SAME") else {"explicit_paddings": self.pads}
        params["count_include_pad"] = self.counts_padding
        if self.ceil_mode:
            params["ceil_mode"] = True
        if self.dtype == "float32":
            return params | {"dialect": "pytorch" if self.layout == "NCHW" else "tensorflow"}
        if self.rounding == "plain":
            return params
        scale, zero_point = self.quantization
        return params | {"dialect": self.rounding, "input_scale": scale, "input_zero_point": zero_point}

    def __str__(self):
        kind = self.dtype if self.dtype == "float32" else f"{self.dtype} {self.rounding}"
        padding = self.padding if isinstance(self.padding, str) else "pads " + ",".join(map(str, self.padding))
        padding += " counted" * self.count_include_pad + " ceil" * self.ceil_mode
        return f"{self.op} {kind} {self.layout} {_text(self.nchw)} {_text(self.ksize)}/{_text(self.stride)} {padding}"


def sample(shape, dtype):
    random = np.random.default_rng(0)
    if "float" in np.dtype(dtype).name:
        return random.standard_normal(shape, np.float32).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


MODELS = [
    Layer("resnet stem", "max", "float32", "NCHW", (1, 64, 112, 112), 3, 2, "SAME"),
    Layer("resnet stem", "max", "float32", "NHWC", (1, 64, 112, 112), 3, 2, "SAME"),
    Layer("resnet stem", "max", "uint8", "NHWC", (1, 64, 112, 112), 3, 2, "SAME"),
    Layer("mnist", "max", "float32", "NHWC", (64, 32, 28, 28), 2, 2, "SAME"),
    Layer("vgg", "max", "float32", "NCHW", (1, 128, 112, 112), 2, 2, "VALID"),
    Layer("7x7 blocks", "avg", "float32", "NHWC", (16, 32, 112, 112), 7, 7, "VALID"),
    Layer("inception", "avg", "float32", "NHWC", (1, 288, 35, 35), 3, 1, "SAME"),
    Layer("inception", "avg", "float32", "NCHW", (1, 288, 35, 35), 3, 1, "SAME"),
    Layer("inception", "avg", "uint8", "NHWC", (1, 288, 35, 35), 3, 1, "SAME", "pytorch"),
    Layer("densenet", "avg", "int8", "NHWC", (1, 128, 56, 56), 2, 2, "VALID"),
    Layer("global", "avg", "float32", "NCHW", (8, 2048, 7, 7), 7, 1, "VALID"),
    Layer("global", "avg", "uint8", "NHWC", (8, 1280, 7, 7), 7, 1, "VALID", "qnnpack"),
    Layer("yolo spp", "max", "float32", "NCHW", (1, 512, 20, 20), 13, 1, "SAME"),
    Layer("yolo sppf", "max", "int8", "NHWC", (1, 256, 20, 20), 5, 1, "SAME"),
    Layer("rgb photo", "avg", "uint8", "NHWC", (1, 3, 1080, 1920), 2, 2, "VALID", "qnnpack"),
    Layer("rgb batch", "max", "float32", "NHWC", (256, 3, 32, 32), 2, 2, "VALID"),
]


def collected():
    """The layers that `python -m benchmarks.collect` found, each named after the first model that has it."""

    def value(text):
        return ast.literal_eval(text) if re.fullmatch(r"\d+|\(.*\)|True|False", text) else text

    with COLLECTED.open(newline="") as file:
        return [Layer(**{field: value(text) for field, text in row.items()}) for row in csv.DictReader(file)]


def family(model):
    """The letters before a size or a version: `efficientnet` for efficientnetb0 and efficientnet_v2_s."""
    return re.match(r"[a-z]+?(?=[bv]\d|[^a-z]|$)", model)[0]


def is_held_out(layer):
    """True for about a third of the families and of the windowed layers. Nothing may be tuned on their layers."""
    return zlib.crc32(family(layer.name).encode()) % 3 == 2


def generated(count=100, seed=2026):
    """Odd sizes, 1 to 2048 channels, windows 2 to 28 and strides 1 to 10; small windows are the most frequent."""
    draw = random.Random(seed)

    def spread(lowest, highest):
        return min(highest, int(lowest * ((highest + 1) / lowest) ** draw.random()))

    layers = []
    while len(layers) < count:
        channels = spread(1, 2048) if draw.random() < 0.5 else 2 ** draw.randint(0, 11)
        ksize = draw.choice([2, 3]) if draw.random() < 0.4 else spread(2, 28)
        stride = draw.choice([1, 2, min(ksize, 10), spread(1, 10)])
        height = spread(max(ksize, 7), 300)
        width = height if draw.random() < 0.5 else spread(max(ksize, 7), 300)
        nchw = (draw.choice([1, 1, 2, 4, 8, 16]), channels, height, width)
        kind = draw.choice(["max", "avg"]), draw.choice(["float32", "float32", "uint8", "int8"])
        layout, padding = draw.choice(["NHWC", "NCHW"]), draw.choice(["VALID", "SAME", "HALF" if ksize % 2 else "SAME"])
        rounding = draw.choice(["plain", "tflite", "qnnpack", "pytorch"])
        if 30_000 <= math.prod(nchw) <= 4_000_000 and math.prod(nchw) * (ksize / stride) ** 2 <= 1e8:
            layers.append(Layer(f"seeded {len(layers)}", *kind, layout, nchw, ksize, stride, padding, rounding))
    return layers


def groups(count=100, seed=2026):
    named = set(map(str, MODELS))
    real = [layer for layer in collected() if str(layer) not in named]
    return {
        "named": MODELS,
        "tuning": [layer for layer in real if not is_held_out(layer)],
        "held-out": [layer for layer in real if is_held_out(layer)],
        "generated": generated(count, seed),
    }

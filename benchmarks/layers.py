"""The layers that are timed: sixteen from real models, and any number from a seeded generator."""

import math
import random
from dataclasses import dataclass

import numpy as np

SCALE = 0.05


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    dtype: str
    layout: str
    nchw: tuple[int, int, int, int]
    ksize: int
    stride: int
    padding: str
    """VALID, SAME, or HALF: ksize // 2 on every side, counted in the divisor."""
    rounding: str = "tflite"
    """For integers: a dialect, or "plain" for no quantization."""

    @property
    def shape(self):
        return tuple(self.nchw["NCHW".index(letter)] for letter in self.layout)

    @property
    def quantization(self):
        return (1.0, 0) if self.rounding == "plain" else (SCALE, {"uint8": 121, "int8": -3}[self.dtype])

    @property
    def pads(self):
        """Before and after, for height and width."""
        if self.padding != "SAME":
            return [[self.ksize // 2 * (self.padding == "HALF")] * 2] * 2
        totals = [max((math.ceil(n / self.stride) - 1) * self.stride + self.ksize - n, 0) for n in self.nchw[2:]]
        return [[total // 2, total - total // 2] for total in totals]

    @property
    def params(self):
        params = {"op": self.op, "ksize": self.ksize, "strides": self.stride, "data_format": self.layout}
        params |= {"explicit_paddings": self.ksize // 2} if self.padding == "HALF" else {"padding": self.padding}
        params["count_include_pad"] = self.padding == "HALF"
        if self.dtype == "float32":
            return params | {"dialect": "pytorch" if self.layout == "NCHW" else "tensorflow"}
        if self.rounding == "plain":
            return params
        scale, zero_point = self.quantization
        return params | {"dialect": self.rounding, "input_scale": scale, "input_zero_point": zero_point}

    def __str__(self):
        kind = self.dtype if self.dtype == "float32" else f"{self.dtype} {self.rounding}"
        sizes = "x".join(map(str, self.nchw))
        return f"{self.op} {kind} {self.layout} {sizes} {self.ksize}/{self.stride} {self.padding}"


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

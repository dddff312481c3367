"""Real architectures with random weights, and their files as the real tools write them."""

import warnings

import keras
import numpy as np
import tensorflow as tf
import torch
from keras import layers
from keras.src.applications.densenet import DenseNet
from onnxruntime import quantization
from torch import nn

SIDE = 114
"""At this size, ceil_mode adds a window in some layers and not in others, and the bins of a PSP head are uneven."""
FIRES = (16, 16), (32, 32), (48, 48, 64, 64)
INCEPTIONS = 2, 5, 2
BINS = 1, 2, 3, 6
BLOCKS = 1, 1, 1, 1
"""DenseNet-121 has more convolutions between the same pooling layers."""


def images(count, channels_first):
    x = np.random.default_rng(0).normal(size=(count, 1, 3, SIDE, SIDE)).astype(np.float32)
    return x if channels_first else x.transpose(0, 1, 3, 4, 2).copy()


class Branches(nn.ModuleList):
    """Its modules all take the input, and their channels are joined."""

    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


class Excited(nn.Module):
    """A squeeze-and-excitation gate."""

    def __init__(self, width):
        super().__init__()
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), _unit(8), nn.LazyConv2d(width, 1), nn.Hardsigmoid())

    def forward(self, x):
        return x * self.gate(x)


def _unit(channels, size=1, stride=1, padding=None):
    return nn.Sequential(nn.LazyConv2d(channels, size, stride, size // 2 if padding is None else padding), nn.ReLU())


def _head():
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LazyLinear(10)]


def squeezenet():
    parts = [_unit(64, 3, 2, 0)]
    for widths in FIRES:
        parts.append(nn.MaxPool2d(3, 2, ceil_mode=True))
        for width in widths:
            parts += [_unit(width), Branches([_unit(4 * width), _unit(4 * width, 3)])]
    return nn.Sequential(*parts, _unit(10), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def googlenet():
    parts = [_unit(16, 7, 2), nn.MaxPool2d(3, 2, ceil_mode=True), _unit(16), _unit(48, 3)]
    for size, blocks in zip((3, 3, 2), INCEPTIONS, strict=True):
        parts.append(nn.MaxPool2d(size, 2, ceil_mode=True))
        for _ in range(blocks):
            wide = [nn.Sequential(_unit(8), _unit(32, 3)), nn.Sequential(_unit(4), _unit(8, 5))]
            parts.append(Branches([_unit(16), *wide, nn.Sequential(nn.MaxPool2d(3, 1, 1, ceil_mode=True), _unit(8))]))
    return nn.Sequential(*parts, *_head())


def psp():
    resized = nn.Upsample(15, mode="bilinear")
    stages = [nn.Sequential(nn.AdaptiveAvgPool2d(bins), _unit(8), resized) for bins in BINS]
    return nn.Sequential(
        _unit(32, 3, 4), nn.MaxPool2d(3, 2, 1), Branches([nn.Identity(), *stages]), nn.LazyConv2d(5, 1)
    )


def densenet():
    def normalized():
        return [nn.LazyBatchNorm2d(), nn.ReLU()]

    parts, channels = [nn.Conv2d(3, 64, 7, 2, 3), *normalized(), nn.MaxPool2d(3, 2, 1)], 64
    for at, count in enumerate(BLOCKS):
        if at:
            channels //= 2
            parts += [*normalized(), nn.LazyConv2d(channels, 1), nn.AvgPool2d(2)]
        for _ in range(count):
            new = nn.Sequential(*normalized(), nn.LazyConv2d(128, 1), *normalized(), nn.LazyConv2d(32, 3, padding=1))
            parts.append(Branches([nn.Identity(), new]))
            channels += 32
    return nn.Sequential(*parts, *normalized(), *_head())


def mobilenet():
    """MobileNetV3-Small, without its residual connections."""
    parts = [nn.Conv2d(3, 16, 3, 2, 1), nn.Hardswish()]
    for at, width in enumerate((16, 72, 88, 96, 240, 240, 120, 144, 288, 576, 576)):
        parts += [_unit(width)] if at else []
        parts += [nn.Conv2d(width, width, 3, 1 + (at in (0, 1, 3, 8)), 1, groups=width), nn.Hardswish()]
        parts += [*([] if at in (1, 2) else [Excited(width)]), nn.Conv2d(width, 16, 1)]
    return nn.Sequential(*parts, _unit(576), *_head())


IN_PYTORCH = {make.__name__: make for make in (squeezenet, googlenet, psp, densenet, mobilenet)}


def _conv(x, filters, size=1, strides=1, padding="same"):
    return layers.Conv2D(filters, size, strides, padding, activation="relu")(x)


def _squeezenet(x):
    """A port by hand of torchvision's, whose author has taken `valid` for PyTorch's ceil_mode."""
    x = _conv(x, 64, 3, 2, "valid")
    for widths in FIRES:
        x = layers.MaxPooling2D(3, 2)(x)
        for width in widths:
            x = _conv(x, width)
            x = layers.Concatenate()([_conv(x, 4 * width), _conv(x, 4 * width, 3)])
    return layers.GlobalAveragePooling2D()(_conv(x, 10))


def _googlenet(x):
    x = layers.MaxPooling2D(3, 2, "same")(_conv(x, 16, 7, 2))
    x = _conv(_conv(x, 16), 48, 3)
    for size, blocks in zip((3, 3, 2), INCEPTIONS, strict=True):
        x = layers.MaxPooling2D(size, 2, "same")(x)
        for _ in range(blocks):
            pooled = _conv(layers.MaxPooling2D(3, 1, "same")(x), 8)
            x = layers.Concatenate()([_conv(x, 16), _conv(_conv(x, 8), 32, 3), _conv(_conv(x, 4), 8, 5), pooled])
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(x))


def _psp(x):
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(_conv(x, 32, 3, 4)))
    stages = [_conv(layers.AveragePooling2D(15 // bins)(x), 8) for bins in BINS]
    return layers.Conv2D(5, 1)(layers.Concatenate()([x, *(layers.Resizing(15, 15)(one) for one in stages)]))


_UNTRAINED = {"weights": None, "classes": 10}
IN_KERAS = {
    "squeezenet": _squeezenet,
    "googlenet": _googlenet,
    "psp": _psp,
    "densenet": lambda x: DenseNet(BLOCKS, input_shape=x.shape[1:], **_UNTRAINED)(x),
    "mobilenet": lambda x: keras.applications.MobileNetV3Small(x.shape[1:], **_UNTRAINED)(x),
}


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._images = iter(images(2, channels_first=True))

    def get_next(self):
        return next(({"x": x} for x in self._images), None)


def write_from_pytorch(module, folder):
    """Write source.pt2, float.onnx and int8.onnx, and return the module."""
    x = torch.from_numpy(images(1, channels_first=True)[0])
    module.eval()(x)  # this gives the lazy modules their sizes
    for weights in module.parameters():
        if weights.ndim > 1:
            nn.init.kaiming_normal_(weights)  # by default, the input fades away in a deep network
    program = torch.export.export(module, (x,))
    torch.export.save(program, folder / "source.pt2")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(program, f=folder / "float.onnx", input_names=["x"], verbose=False)
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", _Calibration())
    return module


def write_from_keras(network, folder):
    """Write source.keras, float.tflite and int8.tflite."""
    x = keras.Input((SIDE, SIDE, 3), batch_size=1)
    model = keras.Model(x, network(x))
    model.save(folder / "source.keras")
    model.export(folder / "saved", verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    (folder / "float.tflite").write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in images(2, channels_first=False))
    (folder / "int8.tflite").write_bytes(converter.convert())

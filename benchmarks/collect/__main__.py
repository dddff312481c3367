"""Add the distinct pooling layers of real architectures to architectures.csv. The rows already there stay.

Each source imports only its own framework, so `torch`, which needs timm and torchvision, can have its own environment.
"""

import argparse
import csv
import importlib
from dataclasses import astuple, fields, replace

from ..layers import COLLECTED, Layer, collected, pair

SOURCES = ["keras", "onnx", "tflite", "torch"]


def plainest(layer):
    """The same layer, without the settings that change nothing."""
    ksize, stride = pair(layer.ksize), pair(layer.stride)
    if layer.reach == replace(layer, ceil_mode=False).reach:
        layer = replace(layer, ceil_mode=False)
    if not any(map(any, layer.pads)):
        layer = replace(layer, padding="VALID")
    if layer.op == "max" or layer.padding == "VALID":
        layer = replace(layer, count_include_pad=False)
    if layer.padding == "VALID" and ksize == layer.nchw[2:]:
        stride = (1, 1)
    ksize, stride = (height if height == width else (height, width) for height, width in (ksize, stride))
    return replace(layer, ksize=ksize, stride=stride)


def work(layer):
    """Equal for two layers that differ only in how they state their padding."""
    counted = layer.counts_padding and layer.pads
    return repr([layer.op, layer.dtype, layer.layout, layer.nchw, layer.ksize, layer.stride, layer.reach, counted])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", choices=SOURCES)
    sources = parser.parse_args().sources
    distinct = {work(layer): layer for layer in collected()}
    for source in sources:
        for layer in map(plainest, importlib.import_module(f".{source}", __package__).layers()):
            if layer.ksize != 1:
                distinct.setdefault(work(layer), layer)
    with COLLECTED.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(Layer))
        writer.writerows(map(astuple, distinct.values()))
    print(f"{len(distinct)} layers")


if __name__ == "__main__":
    main()

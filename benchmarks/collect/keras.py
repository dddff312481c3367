"""Every Keras application, at its default size, or at 224 if it has none."""

import inspect

import keras

from ..layers import Layer

WINDOWED = {keras.layers.MaxPooling2D: "max", keras.layers.AveragePooling2D: "avg"}


def layers():
    for _, build in inspect.getmembers(keras.applications, inspect.isfunction):
        with keras.StatelessScope(initialize_variables=False):
            model = build(weights=None)
            if model.input_shape[1] is None:
                model = build(weights=None, input_shape=(224, 224, 3))
        for node in model.layers:
            if type(node) not in (*WINDOWED, keras.layers.GlobalAveragePooling2D):
                continue
            _, height, width, channels = node.input.shape
            if type(node) in WINDOWED:
                op, window = WINDOWED[type(node)], (node.pool_size, node.strides, node.padding.upper())
            else:
                op, window = "avg", ((height, width), 1, "VALID")
            yield Layer(model.name.lower(), op, "float32", "NHWC", (1, channels, height, width), *window)

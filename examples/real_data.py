"""Send a photograph and real ResNet-18 activations through a running service, and check the answers against LiteRT and
TensorFlow themselves: `python examples/real_data.py [URL]`.

Needs the client, ai-edge-litert, tensorflow-cpu, scikit-image, safetensors and huggingface_hub. The photograph is
scikit-image's astronaut, from NASA; the weights are timm/resnet18.a1_in1k, downloaded once.
"""

import sys

import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage.data import astronaut

from poolhouse_client import Client

STEM = {"op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}


def stem_activations(photograph):
    """conv1, batch normalization and ReLU, as 1x64x112x112."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    image = (tf.image.resize(photograph, [224, 224], antialias=True) / 255 - [0.485, 0.456, 0.406]) / [
        0.229,
        0.224,
        0.225,
    ]
    x = tf.nn.conv2d(image, weights["conv1.weight"].transpose(2, 3, 1, 0), 2, [[0, 0], [3, 3], [3, 3], [0, 0]])
    statistics = (weights[f"bn1.{name}"] for name in ("running_mean", "running_var", "bias", "weight"))
    return tf.transpose(tf.nn.relu(tf.nn.batch_normalization(x, *statistics, 1e-5)), [0, 3, 1, 2]).numpy()


def in_tensorflow(x, op, ksize, strides=None, padding="VALID", data_format="NHWC"):
    x = tf.transpose(x, [0, 2, 3, 1]) if data_format == "NCHW" else tf.constant(x)
    y = getattr(tf.nn, f"{op}_pool2d")(x, ksize, strides or ksize, padding)
    return tf.transpose(y, [0, 3, 1, 2]) if data_format == "NCHW" else y


def in_litert(client, x, **layer):
    """The snippet that the service writes builds a TFLite model, and runs it in LiteRT."""
    scope = {}
    exec(client.translate(x.shape, x.dtype, to="tflite", dialect="tflite", **layer)["snippet"], scope)
    return scope["pool"](x)


def main():
    photograph = astronaut()[None]
    activations, channels_first = stem_activations(photograph), STEM | {"data_format": "NCHW"}
    checks = [
        ("photograph, avg 2x2", "tflite", photograph, {"op": "avg", "ksize": 2}),
        ("photograph, max 3x3", "tensorflow", photograph, STEM),
        ("activations, max 3x3", "tflite", activations, channels_first),
        ("activations, max 3x3", "tensorflow", activations, channels_first),
    ]
    with Client(*sys.argv[1:2]) as client:
        print(f"The service runs on {client.info()['isa']}.")
        for name, dialect, x, layer in checks:
            want = in_litert(client, x, **layer) if dialect == "tflite" else in_tensorflow(x, **layer).numpy()
            np.testing.assert_array_equal(client.pool(x, dialect=dialect, **layer), want, strict=True)
            print(f"{name}, {x.dtype} {x.shape}, {dialect}: equal")


if __name__ == "__main__":
    main()

"""What each framework's pooling operators take, and how a chain of steps is written in it."""

from . import onnx, pytorch, tensorflow, tflite
from .target import Target

TARGETS: dict[str, Target] = {
    "tensorflow": tensorflow.TARGET,
    "tflite": tflite.TARGET,
    "qnnpack": pytorch.QNNPACK,
    "pytorch": pytorch.TARGET,
    "onnx": onnx.TARGET,
}

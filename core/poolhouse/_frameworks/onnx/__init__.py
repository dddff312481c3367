"""ONNX opset 22 as onnxruntime 1.32 runs it."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("ONNX", 5, DIALECTS, READER, TARGETS)

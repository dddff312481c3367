"""ONNX opset 22 as onnxruntime 1.32 runs it."""

from ..framework import Framework
from .model import MODEL_FORMAT, UNREAD_FILES
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("ONNX", 5, DIALECTS, READER, TARGETS, model_format=MODEL_FORMAT, unread_files=UNREAD_FILES)

"""TensorFlow 2.22 on the CPU. Quantized input is dequantized; UniformQuantize makes integers again."""

from ..framework import Framework
from .model import MODEL_FORMAT, UNREAD_FILES
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("TensorFlow", 1, DIALECTS, READER, TARGETS, model_format=MODEL_FORMAT, unread_files=UNREAD_FILES)

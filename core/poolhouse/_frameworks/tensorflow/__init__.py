"""TensorFlow 2.22 on the CPU. Quantized input is dequantized; UniformQuantize makes integers again."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

_UNREAD_FILES = {b"\x89HDF": "an HDF5 file, such as Keras's .h5; export the model first"}

FRAMEWORK = Framework("TensorFlow", 1, DIALECTS, READER, TARGETS, unread_files=_UNREAD_FILES)

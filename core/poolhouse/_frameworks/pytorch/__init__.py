"""PyTorch 2.13 on the CPU, with the x86 quantized engine."""

from ..framework import Framework
from .model import MODEL_FORMAT, UNREAD_FILES
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("PyTorch", 4, DIALECTS, READER, TARGETS, model_format=MODEL_FORMAT, unread_files=UNREAD_FILES)

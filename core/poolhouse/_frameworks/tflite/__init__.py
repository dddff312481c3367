"""LiteRT 2.4.1, and TFLite Micro."""

from ..framework import Framework
from .model import MODEL_FORMAT
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("TFLite", 2, DIALECTS, READER, TARGETS, model_format=MODEL_FORMAT)

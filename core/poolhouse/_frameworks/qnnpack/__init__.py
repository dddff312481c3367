"""QNNPACK as PyTorch 2.13 ships it. A snippet reaches it through PyTorch's quantized engine."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("QNNPACK", 3, DIALECTS, READER, TARGETS)

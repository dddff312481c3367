"""PyTorch 2.13 on the CPU, with the x86 quantized engine."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

_UNREAD_FILES = {b"PK\x03\x04": "a zip archive, such as a .pt or .keras file; export the model first"}

FRAMEWORK = Framework("PyTorch", 4, DIALECTS, READER, TARGETS, unread_files=_UNREAD_FILES)

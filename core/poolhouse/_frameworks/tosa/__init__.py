"""TOSA 1.0, as the reference model of tosa-tools 2026.11 runs it."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("TOSA", 6, DIALECTS, READER, TARGETS, is_compared=False)

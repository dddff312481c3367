"""OpenVINO 2026.5, as its CPU plugin runs it on x86 with an inference precision of float32."""

from ..framework import Framework
from .reader import READER
from .rules import DIALECTS
from .writer import TARGETS

FRAMEWORK = Framework("OpenVINO", 7, DIALECTS, READER, TARGETS, is_compared=False)

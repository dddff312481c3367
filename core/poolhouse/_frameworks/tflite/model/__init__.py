"""The reader and the rewriter of .tflite files. The modules in this folder need the `tflite` package."""

from ...framework import ModelFormat

MODEL_FORMAT = ModelFormat(
    "tflite",
    lambda content: bytes(content[4:8]) == b"TFL3",
    f"{__name__}.layers",
    "a default interpreter",
    "tflite",
    f"{__name__}.rewriter",
)

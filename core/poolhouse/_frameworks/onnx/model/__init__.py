"""The reader and the rewriter of .onnx files. The modules in this folder need the `onnx` package."""

from ...framework import ModelFormat

UNREAD_FILES = {b"....ORTM": "in onnxruntime's .ort format; give the .onnx file that it was made from"}
_FIELD_TAGS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72"


def _recognises(content: memoryview) -> bool:
    """Return whether a file starts with a field of ModelProto. The format has no magic number to look for."""
    start = bytes(content[:32])
    is_text = start.isascii() and start.decode().isprintable()
    return not is_text and start[0] in _FIELD_TAGS and start[4:8] != b"ORTM"


MODEL_FORMAT = ModelFormat(
    "onnx",
    _recognises,
    f"{__name__}.layers",
    "a default session",
    usual_runtime="onnx/fused",
    rewriter=f"{__name__}.rewriter",
)

"""The pooling layers of a model file. Nothing in it is executed, and no other file is opened."""

import importlib
from typing import Any

from .._errors import PoolError
from .findings import OWN_ORDER, RENUMBERED, Findings
from .memory import Ledger, Meter
from .source import Model, content_of, format_of

__all__ = ["OWN_ORDER", "RENUMBERED", "Meter", "Model", "read"]


def read(model: Model, meter: Meter | None = None) -> dict[str, Any]:
    """The `format`, `layers` and `skipped` of a .tflite or .onnx model, given as a path or as its bytes."""
    content = content_of(model)
    kind = format_of(content)
    try:
        reader = importlib.import_module(f"{__package__}.{kind}.layers")
    except ModuleNotFoundError:
        detail = f"model is a .{kind} file, which needs an extra: run `pip install '.[models]'` in a clone."
        raise PoolError("model", detail) from None
    findings = Findings(Ledger(meter))
    reader.find(content, findings)
    return {"format": kind, "layers": findings.layers, "skipped": findings.skipped}

"""Pooling as TensorFlow, TFLite, QNNPACK, PyTorch and ONNX each compute it."""

from ._errors import PoolError
from ._machine import info
from ._plan import Plan, pool

__all__ = ["Plan", "PoolError", "info", "pool"]

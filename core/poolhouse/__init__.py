"""Pooling as TensorFlow, TFLite, QNNPACK, PyTorch and ONNX each compute it."""

from ._arrays.plan import Plan, pool
from ._errors import PoolError
from ._info import info
from ._porting.audit import audit
from ._porting.compare import compare
from ._porting.explain import explain
from ._porting.parse import parse
from ._porting.shape import output_shape
from ._porting.translate import translate

__all__ = ["Plan", "PoolError", "audit", "compare", "explain", "info", "output_shape", "parse", "pool", "translate"]

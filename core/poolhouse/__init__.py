"""Pooling as TensorFlow, TFLite, QNNPACK, PyTorch and ONNX each compute it."""

from ._arrays.plan import Plan, pool
from ._downsampling import downsample, pyramid
from ._errors import PoolError
from ._info import info
from ._porting.audit import audit
from ._porting.compare import compare
from ._porting.explain import explain
from ._porting.parse import parse
from ._porting.shape import output_shape
from ._porting.translate import translate
from ._porting.vectors import vectors

__all__ = [
    "Plan",
    "PoolError",
    "audit",
    "compare",
    "downsample",
    "explain",
    "info",
    "output_shape",
    "parse",
    "pool",
    "pyramid",
    "translate",
    "vectors",
]

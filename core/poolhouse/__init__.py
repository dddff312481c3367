"""Pooling as TensorFlow, TFLite, QNNPACK, PyTorch, ONNX, TOSA and OpenVINO each compute it."""

from ._arrays.plan import Plan, pool
from ._backward import gradient, unpool
from ._downsampling import downsample, pyramid
from ._errors import PoolError
from ._explaining.explain import explain
from ._explaining.shape import output_shape
from ._info import info
from ._models.audit import audit
from ._models.diff import diff
from ._models.fix import fix
from ._translating.parse import parse
from ._translating.translate import translate
from ._verifying.dispatch import compare
from ._verifying.vectors import vectors

__all__ = [
    "Plan",
    "PoolError",
    "audit",
    "compare",
    "diff",
    "downsample",
    "explain",
    "fix",
    "gradient",
    "info",
    "output_shape",
    "parse",
    "pool",
    "pyramid",
    "translate",
    "unpool",
    "vectors",
]

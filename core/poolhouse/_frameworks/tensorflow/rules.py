"""How TensorFlow computes."""

from ..dialect import Dialect

_DIALECT = Dialect(
    "tensorflow",
    channel_windows=True,
    quantizer="half_up",
    keeps_quantization=False,
    adds_in_own_type=True,
    may_flush=True,
)

DIALECTS = (_DIALECT,)

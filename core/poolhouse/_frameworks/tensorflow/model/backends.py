"""Where Keras's backend changes a layer's answer on finite input. A file does not say which backend it ran on."""

from collections.abc import Iterator

from ...findings import FoundLayer
from .kinds import Kind, SlidingPooling

_UNEVEN = (
    "Its SAME padding can be uneven. Before Keras 3.16, the PyTorch backend then counted padded cells in an average."
    " The file does not name its backend, and these params are those of TensorFlow and JAX."
)
_SHIFTED = (
    "Its stride is above its window, so TensorFlow's 3-D kernels may shift the windows of SAME padding."
    " These params are those of the other backends."
)
_HALF_PRECISION = "The backends add 16-bit floats with different precision, so their last bits differ."


def backend_notes(layer: FoundLayer, kind: Kind, version: tuple[int, ...]) -> Iterator[str]:
    """Yield a note for each such difference. `version` is that of the Keras that saved the layer."""
    adds = layer.params["op"] not in ("max", "min")
    pads = kind.same_pads(layer.shape or []) if isinstance(kind, SlidingPooling) else set()
    if adds and version < (3, 16) and any(cells > 0 and cells % 2 for cells in pads):
        yield _UNEVEN
    if layer.rank == 5 and min(pads, default=0) < -1:
        yield _SHIFTED
    if adds and layer.dtype in ("float16", "bfloat16"):
        yield _HALF_PRECISION

"""What stored integers stand for."""

from typing import NamedTuple


class Quantization(NamedTuple):
    """A real value is scale * (stored - zero_point)."""

    scale: float
    zero_point: int

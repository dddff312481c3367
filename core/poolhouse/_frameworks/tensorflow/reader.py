"""How TensorFlow names a layer's attributes."""

from typing import Any

from ..._errors import refusal
from ..reading import Attributes, Mlir, Reader, data_format


def _read(attributes: Attributes, rank: int | None) -> dict[str, Any]:
    ksize, layout = attributes.take("ksize", "pool_size"), attributes.take("data_format", default="channels_last")
    if rank is None:
        rank = {1: 2, 2: 2, 3: 3, 4: 2, 5: 3}.get(len(ksize) if isinstance(ksize, list) else 1)
    if str(layout).lower() in ("channels_last", "channels_first"):
        layout = data_format(rank, layout.lower() == "channels_first")
    padding, pads = attributes.take("padding"), attributes.take("explicit_paddings")
    if isinstance(padding, list):
        padding, pads = "EXPLICIT", padding
    if attributes.take("include_batch_in_index"):
        raise refusal("attributes", "without include_batch_in_index, as indices have no batch term", True)
    attributes.take("t", "targmax", "output_dtype", "name", "device", "dtype", "trainable", "keepdims")
    found = {"ksize": ksize, "strides": attributes.take("strides"), "data_format": layout}
    return found | {"padding": padding, "explicit_paddings": pads or None}


READER = Reader(_read, Mlir("tf", "MaxPool", requantizes=True))

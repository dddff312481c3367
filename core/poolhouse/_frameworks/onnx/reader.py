"""How ONNX names a layer's attributes."""

from typing import Any

from ..._errors import refusal
from ..reading import Attributes, Reader, data_format


def _read(attributes: Attributes, rank: int | None) -> dict[str, Any]:
    ksize, pads = attributes.take("kernel_shape"), attributes.take("pads")
    if pads is not None:
        if not isinstance(pads, list) or len(pads) % 2:
            raise refusal("attributes", "with pads that list every axis's beginning, then every axis's end", pads)
        half = len(pads) // 2
        pads = [list(pair) for pair in zip(pads[:half], pads[half:], strict=True)] if any(pads) else None
    if attributes.take("storage_order"):
        raise refusal("attributes", "with storage_order 0, as indices are row-major", 1)
    padding = attributes.take("auto_pad", default="NOTSET")
    padding = padding.decode("ascii", "replace") if isinstance(padding, bytes) else padding
    return attributes.same_names("strides", "dilations", "ceil_mode", "count_include_pad", "p") | {
        "ksize": ksize,
        "padding": None if str(padding).upper() == "NOTSET" else padding,
        "explicit_paddings": pads,
        "data_format": data_format(len(ksize), True) if isinstance(ksize, list) else None,
    }


READER = Reader(_read)

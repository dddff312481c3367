"""How TFLite names a layer's attributes."""

from typing import Any

from ..reading import Attributes, Mlir, Reader


def _read(attributes: Attributes, rank: int | None) -> dict[str, Any]:
    down, across = ("stride_h", "strideh", "stride_height"), ("stride_w", "stridew", "stride_width")
    return {
        "ksize": attributes.pair(("filter_height", "filterheight"), ("filter_width", "filterwidth"), None),
        "strides": attributes.pair(down, across, None),
        "padding": attributes.take("padding", default="SAME"),  # the schema's default
        "activation": attributes.take("fused_activation_function", "fusedactivationfunction"),
        "data_format": "NHWC",
    }


READER = Reader(_read, Mlir("tfl", "average_pool_2d", requantizes=False))

"""How QNNPACK names a layer's attributes."""

from typing import Any

from ..reading import Attributes, PoolingOperator, Reader


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    attributes.take("channels", "flags")
    found = attributes.same_names("input_scale", "input_zero_point", "output_scale", "output_zero_point")
    found |= attributes.same_names("output_min", "output_max")
    if operator.rank is None:
        return found | {"data_format": "NWC"}
    pads = []
    for axis, sides in (("height", ("top", "bottom")), ("width", ("left", "right"))):
        both = attributes.take(f"input_padding_{axis}", default=0)
        pads.append([attributes.take(f"input_padding_{side}", default=both) for side in sides])
    return found | {
        "ksize": attributes.pair(("pooling_height",), ("pooling_width",), None),
        "strides": attributes.pair(("stride_height",), ("stride_width",), None),
        "dilations": attributes.pair(("dilation_height",), ("dilation_width",), 1),
        "explicit_paddings": pads,
        "data_format": "NHWC",
    }


READER = Reader(_read, spelling=r"(pytorch_)?qnnp_create_\w+", operator_prefixes=("pytorch", "qnnpcreate"))

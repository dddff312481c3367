"""How PyTorch names a layer's attributes."""

from typing import Any

from ..reading import Attributes, Reader, data_format


def _read(attributes: Attributes, rank: int | None) -> dict[str, Any]:
    padding = attributes.take("padding")
    if isinstance(padding, list):
        padding = padding[0] if len(padding) == 1 else [[pad, pad] for pad in padding]
    stride = attributes.take("stride")
    found = attributes.same_names("ceil_mode", "count_include_pad", "divisor_override", "return_indices", "output_size")
    return found | {
        "ksize": attributes.take("kernel_size"),
        "strides": None if stride == [] else stride,
        "dilations": attributes.take("dilation"),
        "explicit_paddings": padding or None,
        "p": attributes.take("norm_type"),
        "data_format": data_format(rank, True),
    }


READER = Reader(_read)

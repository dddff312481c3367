"""How TOSA names a layer's attributes."""

from typing import Any

from ..reading import Attributes, Reader


def _read(attributes: Attributes, rank: int | None) -> dict[str, Any]:
    found = {"ksize": attributes.take("kernel"), "strides": attributes.take("stride")}
    return found | {"explicit_paddings": attributes.take("pad"), "data_format": "NHWC"}


READER = Reader(_read)

"""What a caller's array knows beyond its values, as parameters. No framework is imported for this."""

import sys
from collections.abc import Mapping
from typing import Any

from .._errors import refusal
from .._types import Array, as_array, float32, plain
from .cf import Decoding, attributes_of


def keywords_of(x: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `given` lacks: a quantized tensor's scale and zero point, and a layout that moves its rounding."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(x, torch.Tensor):
        return {}
    found: dict[str, Any] = {}
    if x.is_quantized:
        if x.qscheme() != torch.per_tensor_affine:
            raise refusal("input", "quantized per tensor", "a tensor with a scale for each channel")
        found = {"input_scale": float32(x.q_scale()), "input_zero_point": x.q_zero_point()}
        for name in (*found, "input_range"):
            value = plain(given.get(name))
            if value is not None and found.get(name) != (float32(value) if isinstance(value, float) else value):
                raise refusal(name, f"unset, as the tensor's own scale and zero point are {[*found.values()]}", value)
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    if layout and x.layout == torch.strided and x.is_contiguous(memory_format=layout):
        found["memory_format"] = "channels_last"
    return {name: value for name, value in found.items() if given.get(name) is None}


def with_own_keywords(x: Any, given: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    """Return the values as a NumPy array, and the keywords that `x` adds to those given."""
    own, attributes, cells = keywords_of(x, given), attributes_of(x), as_array(x)
    if not attributes:
        return cells, own
    decoding = Decoding.of(attributes, cells.dtype, given.get("nodata"))
    return decoding.decode(cells), {} if decoding.nodata is None else {"nodata": decoding.nodata}

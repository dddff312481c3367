"""What a PyTorch tensor knows beyond its values, as parameters. PyTorch itself is never imported."""

import sys
from collections.abc import Mapping
from typing import Any

from .._errors import refusal
from .._types import float32, plain


def keywords_of(x: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `given` lacks: a quantized tensor's scale and zero point, and a layout that moves its rounding."""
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

"""How OpenVINO computes. Its variants are named for the `rounding_type` that `ceil_mode` stands for."""

from dataclasses import replace

from ..dialect import Dialect
from ..rounding import Scaled


def _dialect(variant: str) -> Dialect:
    sliding = Dialect(
        "openvino",
        variant=variant,
        channels_first=True,
        default_ranks=(3, 4, 5),
        keeps_last_window=variant == "ceil",
        counts_overhang_if_padded=True,
        index_order="channels_first",
        byte_average=Scaled,  # oneDNN multiplies the sum by 1 / D in float32.
        lacks_quantized_average="the plugin merges its scales with those of the layers around it",
    )
    # AdaptiveMaxPool and AdaptiveAvgPool are the plugin's own loops over floats, and do not use oneDNN.
    return replace(sliding, adaptive=replace(sliding, nan="kept_if_first", index_order="per_plane", byte_average=None))


DIALECTS = (_dialect("ceil_torch"), _dialect("ceil"))

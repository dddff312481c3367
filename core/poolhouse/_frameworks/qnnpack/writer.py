"""How a layer is written in QNNPACK."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from ..actions import Pool
from ..pytorch import writer as pytorch
from ..target import Target, first_limit
from ..writing import Operator


def _lacks(pool: Pool) -> str | None:
    skips_padding = pool.op == "avg" and not pool.counts_padding and pool.padding != "VALID"
    limits = {
        "indices": pool.indices,
        "adaptive windows": pool.output_size,
        "channel windows": pool.channel_window > 1,
        "1x1 windows": math.prod(pool.ksize) == 1,
        "ceil_mode": pool.ceil_mode,
        "any divisor but the whole window": pool.divisor or skips_padding,
    }
    return first_limit(limits) or pytorch.TARGET.lacks(pool)


def _pooling(pool: Pool) -> Operator:
    assert pool.quantization
    (top, bottom), (left, right) = pool.pads or [[0, 0], [0, 0]]
    sides = {"top": top, "right": right, "bottom": bottom, "left": left}
    attributes: dict[str, Any] = {f"input_padding_{side}": cells for side, cells in sides.items()}
    pairs = {"pooling": pool.ksize, "stride": pool.strides} | ({"dilation": pool.dilations} if pool.op == "max" else {})
    for name, (height, width) in pairs.items():
        attributes |= {f"{name}_height": height, f"{name}_width": width}
    for side in ("input", "output") if pool.op == "avg" else ():
        attributes |= {f"{side}_{name}": value for name, value in pool.quantization._asdict().items()}
    name = "qnnp_create_max_pooling2d_nhwc_u8" if pool.op == "max" else "qnnp_create_average_pooling2d_nhwc_q8"
    return Operator(name, attributes, pytorch.pooling(replace(pool, channels_last=True), "qnnpack").code)


TARGET = Target(
    _lacks,
    partial(pytorch.write, pooling=_pooling),
    gathers=False,
    ranks=(2,),
    channels_first=True,
    floats=(),
    integer_maxima=("uint8",),
    integer_averages=("uint8",),
)


TARGETS = {"": TARGET}

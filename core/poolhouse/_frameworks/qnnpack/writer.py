"""How a layer is written in QNNPACK. A snippet reaches its operators through PyTorch, which supplies the others."""

import math
from functools import partial
from typing import Any

from ..actions import Action, Pool
from ..graph import Edge, GraphBuilder
from ..pytorch import writer as pytorch
from ..target import Target

_WINDOW = (
    "input_padding_top input_padding_right input_padding_bottom input_padding_left"
    " pooling_height pooling_width stride_height stride_width"
)
_OPERATORS = {
    "qnnp_create_max_pooling2d_nhwc_u8": f"{_WINDOW} dilation_height dilation_width",
    "qnnp_create_average_pooling2d_nhwc_q8": f"{_WINDOW} input_scale input_zero_point output_scale output_zero_point",
}


def _limits(pool: Pool) -> dict[str, Any]:
    skips_padding = pool.op == "avg" and not pool.counts_padding and pool.padding != "VALID"
    return {
        "indices": pool.indices,
        "adaptive windows": pool.output_size,
        "channel windows": pool.channel_window > 1,
        "1x1 windows": math.prod(pool.ksize) == 1,
        "ceil_mode": pool.ceil_mode,
        "any divisor but the whole window": pool.divisor or skips_padding,
    } | pytorch.TARGET.limits(pool)


def _pooling(graph: GraphBuilder, pool: Pool, x: Edge, y: Edge) -> Edge:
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
    return graph.add(name, [x], y, attributes)


def _write(graph: GraphBuilder, action: Action, x: Edge, y: Edge) -> Edge:
    return _pooling(graph, action, x, y) if isinstance(action, Pool) else pytorch.write(graph, action, x, y)


TARGET = Target(
    _limits,
    _write,
    partial(pytorch.snippet, engine="qnnpack"),
    _OPERATORS | pytorch.OTHER_OPERATORS,
    variable="x",
    gathers=False,
    ranks=(2,),
    channels_first=True,
    floats=(),
    integer_maxima=("uint8",),
    integer_averages=("uint8",),
)


TARGETS = {"": TARGET}

"""How each action changes the sizes of a tensor."""

from . import actions as act
from .actions import Action, AddTaps, Crop, Expand, Gather, Pad, Pool, Squeeze, Total, Transpose
from .expressions import Expression as Expression
from .expressions import Size as Size


def _outputs(pool: Pool, at: int, size: Size) -> Size:
    """Return how many windows the operator has along one spatial axis."""
    if pool.output_size:
        return pool.output_size[at]
    stride, last_tap = pool.strides[at], (pool.ksize[at] - 1) * pool.dilations[at]
    if pool.padding.startswith("SAME"):
        return (size + (stride - 1)) // stride
    before, after = pool.pads[at] if pool.pads else (0, 0)
    room = after - last_tap
    if pool.ceil_mode:  # The last window may overhang, but it must not start past the input.
        room = min(room + stride - 1, 0)
    return (size + (before + room + stride - 1)) // stride


def result_shape(action: Action, shape: list[Size], channels_first: bool) -> list[Size]:
    """Return the shape of the action's result, given that of its input."""
    result, space = shape.copy(), slice(2, None) if channels_first else slice(1, -1)
    match action:
        case Expand(axis):
            result.insert(axis, 1)
        case Squeeze(axis):
            del result[axis]
        case Transpose(order):
            result = [shape[axis] for axis in order]
        case act.Reshape(wanted) | act.Unpool(wanted) | act.Scatter(wanted):
            result = wanted
        case Gather(axis, cells):
            result[axis] = len(cells)
        case Total(axes):
            result = [1 if axis in axes else size for axis, size in enumerate(shape)]
        case Pad(pads):
            result[space] = [size + sum(pair) for size, pair in zip(shape[space], pads, strict=True)]
        case Crop(cells):
            result[space] = [size + -dropped for size, dropped in zip(shape[space], cells, strict=True)]
        case AddTaps(ksize, strides, dilations):
            result = result_shape(Pool("avg", ksize, strides, dilations), shape, channels_first)
        case Pool():
            result[space] = [_outputs(action, at, size) for at, size in enumerate(shape[space])]
            result[1 if channels_first else -1] //= action.channel_window
    return result

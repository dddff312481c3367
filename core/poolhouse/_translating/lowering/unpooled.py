"""The sizes and the windows of an unpooling layer, where some sizes of its input may be unknown."""

from typing import NamedTuple

from ..._explaining.shape import PartialShape, stand_in
from ..._frameworks.sizes import Expression, Size
from ..._layer.geometry import Windowing, spatial, windowing
from ..._layer.unpooling import UnpoolParams, unpooled
from ..._layer.windows import Axis, adaptive


class UnpooledSizes(NamedTuple):
    """An unknown size of the values is a variable, which goes by the small letter of its axis."""

    windows: Windowing
    pooled: dict[str, Size]
    """The sizes of the values, in the order of their axes."""
    result: dict[str, Size | None]
    """The sizes of the result, in the order of its axes. One is None if no simple formula gives it."""
    axes: dict[str, Axis]
    """The windows of the max along each spatial axis. `outputs` counts the values. An unknown size has a stand-in."""
    numbered: str
    """The axes that an index counts along, from the slowest."""
    zero: int
    """The stored value of a real 0."""

    @property
    def may_repeat(self) -> bool:
        """Whether two windows may share a cell, and so give the same index."""
        return any(_overlaps(axis) for letter, axis in self.axes.items() if self.pooled[letter] != 1)


def _overlaps(axis: Axis) -> bool:
    # A dialect that replicates the border gives its index to a window that lies in the padding.
    return axis.adaptive or axis.stride < axis.span or max(axis.before, axis.after) >= axis.span


def _axis(windows: Windowing, at: int, size: int) -> Axis:
    is_kept = windows.output_size and not windows.output_size[at]
    return adaptive(size, size) if is_kept else windows.axis(at, size)


def _least_size(windows: Windowing, axis: Axis, outputs: Expression) -> Size | None:
    """Return the formula of the least size that gives so many outputs, if one holds for any number of them."""
    first = axis.size - (axis.outputs - 1) * axis.stride
    if axis.stride > 1 and (windows.ceil_mode or first < 1):
        return None
    return outputs * axis.stride + (first - axis.stride)


def unpooled_sizes(params: UnpoolParams, shape: PartialShape, stored: str) -> UnpooledSizes:
    """Resolve the parameters for values of this shape and type, or refuse them as `unpool` would."""
    windows = windowing(params, params.runtime.dialect, len(shape))
    letters, space, wanted = windows.data_format, spatial(windows.data_format), params.output_shape or []
    stated = dict(zip(letters if len(wanted) == len(letters) else space, wanted, strict=False))
    trial = dict(zip(letters, stand_in(params, [None] * len(letters), extra=1), strict=True)) | stated
    trial |= {letter: max(_axis(windows, at, trial[letter] or 1).outputs, 1) for at, letter in enumerate(space)}
    given = dict(zip(windows.output_format, shape, strict=True))
    trial |= {letter: size for letter, size in given.items() if size is not None}
    target = unpooled(params, [trial[letter] for letter in given], stored)

    sizes = dict(zip(letters, target.shape, strict=True))
    axes = {one: _axis(windows, at, sizes[one])._replace(outputs=trial[one]) for at, one in enumerate(space)}
    pooled: dict[str, Size] = {letter: trial[letter] for letter in given}
    result: dict[str, Size | None] = {**sizes}
    for letter in [letter for letter, size in given.items() if size is None]:
        variable = Expression(letter.lower())
        if letter in space or letter not in stated:
            pooled[letter] = variable
        if letter not in stated:
            result[letter] = _least_size(windows, axes[letter], variable) if letter in space else variable
    return UnpooledSizes(windows, pooled, result, axes, target.numbered, target.zero)

"""Sizes that are known only once the input is, and how each action changes them."""

from dataclasses import dataclass
from typing import Any

from .actions import Action, AddTaps, Crop, Expand, Gather, Pad, Pool, Squeeze, Total, Transpose

_PRECEDENCE = {"or": 0, "==": 1, "+": 2, "-": 2, "*": 3, "//": 3}


@dataclass(frozen=True)
class Expression:
    """A variable, or one of Python's operators or `range` with its operands. Its `repr` is Python source.

    A variable is a loop's counter, or a size of the graph's input, which goes by the small letter of its axis.
    """

    symbol: str
    operands: tuple[Any, ...] = ()

    def __add__(self, cells: int) -> "Expression":
        if self.symbol in ("+", "-") and isinstance(last := self.operands[1], int):
            first: Expression = self.operands[0]
            return first + (cells + last if self.symbol == "+" else cells - last)
        return Expression("+" if cells > 0 else "-", (self, abs(cells))) if cells else self

    def __mul__(self, other: "Size") -> "Expression":
        return self if other == 1 else Expression("*", (self, other))

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> "Expression":
        return self if divisor == 1 else Expression("//", (self, divisor))

    def __repr__(self) -> str:
        if self.symbol not in _PRECEDENCE:
            return f"{self.symbol}{self.operands or ''}"
        (left, right), level = self.operands, _PRECEDENCE[self.symbol]
        return f"{_bracketed(left, level)} {self.symbol} {_bracketed(right, level + 1)}"


Size = int | Expression


def _bracketed(operand: Any, level: int) -> str:
    """Return the operand's source, in brackets if it binds less tightly than `level`."""
    is_looser = isinstance(operand, Expression) and _PRECEDENCE.get(operand.symbol, level) < level
    return f"({operand})" if is_looser else repr(operand)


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

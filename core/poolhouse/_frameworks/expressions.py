"""Sizes that are known only once the input is."""

from dataclasses import dataclass
from typing import Any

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

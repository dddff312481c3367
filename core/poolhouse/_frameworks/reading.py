"""What a framework's reader works with."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._errors import PoolError, shown
from .._types import plain


@dataclass(frozen=True)
class Unstated:
    """A value that the text refers to but does not give, such as a variable."""

    source: str


class DeclaredType(NamedTuple):
    shape: list[int | None] | None
    """It is None if even the rank is unknown."""
    dtype: str
    quantization: tuple[float, int] | None


class OperatorUse(NamedTuple):
    """One use of an operator, as it was written."""

    name: str
    attributes: Mapping[str, Any]
    arguments: Sequence[Any] | None = None
    """The arguments that were passed by position, if it is a call."""
    outputs: int = 1
    operand: DeclaredType | None = None
    result: DeclaredType | None = None
    dialect: str | None = None
    """The framework, if the syntax shows it."""
    warnings: Sequence[str] = ()


@dataclass
class PoolingOperator:
    """An operator's use with its name taken apart, and what its reader has to say besides parameters."""

    use: OperatorUse
    path: list[str]
    """The modules or namespaces before its name."""
    name: str
    op: str | None
    """It is None for one of the reader's `other_operators`."""
    scope: str | None
    """It is `global` or `adaptive`, or None for a sliding window."""
    rank: int | None
    warnings: list[str] = field(default_factory=list)
    drops_axes: bool = False
    """The framework's result lacks the pooled axes."""
    unpools: bool = False
    """It puts the values of a max back where their indices point."""

    @property
    def shape(self) -> list[int | None] | None:
        return self.use.operand.shape if self.use.operand else None


def _value(given: Any) -> Any:
    if isinstance(given, bytes):
        return given.decode(errors="replace")
    is_short_sequence = isinstance(given, Sequence) and not isinstance(given, str) and len(given) <= 10
    return plain(list(given) if is_short_sequence else given)


def _is_small(value: Any, depth: int = 2) -> bool:
    """Return whether a value is small enough for readers to test it and print it without care."""
    if isinstance(value, list):
        return depth > 0 and len(value) <= 10 and all(_is_small(item, depth - 1) for item in value)
    return value.bit_length() <= 64 if isinstance(value, int) else isinstance(value, str | float | None)


class Attributes:
    """An operator's attributes. Each is taken once, so that any that are left over can be refused."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.names = {str(_value(name)).lower() for name in given}
        self.left = {str(_value(name)).lower(): _value(value) for name, value in given.items() if value is not None}

    def take(self, *names: str, default: Any = None) -> Any:
        found = {name: self.left.pop(name) for name in names if name in self.left}
        for name, value in found.items():
            if isinstance(value, Unstated):
                raise PoolError("text", f"text must state {name}; it does not give the value of {shown(value.source)}.")
            if not _is_small(value):
                raise PoolError("attributes", f"attributes must give {name} as a number, a name or a short list.")
        return next(iter(found.values()), default)

    def drop(self, *names: str) -> None:
        """Discard attributes that cannot change the answer."""
        for name in names:
            self.left.pop(name, None)

    def pair(self, height: tuple[str, ...], width: tuple[str, ...], default: int | None) -> list[Any]:
        values = [self.take(*names, default=default) for names in (height, width)]
        if any(value is None for value in values):
            raise PoolError("attributes", f"attributes must include {height[0]} and {width[0]}.")
        return values

    def same_names(self, *names: str) -> dict[str, Any]:
        return {name: self.take(name) for name in names}


class Mlir(NamedTuple):
    """How MLIR spells a framework's operations."""

    prefix: str
    requantizes: bool
    """The result's type sets the output's scale and zero point. If not, it must agree with the operation."""


class Reader(NamedTuple):
    read: Callable[[Attributes, PoolingOperator], dict[str, Any]]
    """It returns the parameters that an operator's attributes give. A value of None is left out."""
    mlir: Mlir | None = None
    spelling: str | None = None
    """A pattern for the whole names, with their paths, that only this framework uses."""
    operator_prefixes: tuple[str, ...] = ()
    """What may come before an operator's name, in order: in lower case, without underscores."""
    other_operators: tuple[str, ...] = ()
    """The operators whose names do not say what they compute. `read` gives their `op`."""
    operator_codes: Mapping[int, str] = {}
    signature: Callable[[PoolingOperator], Sequence[str]] = lambda operator: ("input",)
    """The names of an operator's arguments by position. The tensor is `input`."""
    from_text: Callable[[str], OperatorUse | None] = lambda text: None
    """It reads the framework's own syntax, and returns None for a text that is not in it."""
    to_text: Callable[[Any], str | None] = lambda given: None
    """It writes one of the framework's objects as text, and returns None for any other object."""
    read_unpooling: Callable[[Attributes, PoolingOperator], dict[str, Any]] | None = None
    """It does for an unpooling operator what `read` does for a pool, if the framework has one."""


def is_unpooling(name: str) -> bool:
    return "unpool" in name.lower()


def pools_first(found: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the pools among the operators that were matched in a text, or else the unpooling operators."""
    return [one for one in found if not is_unpooling(one["name"])] or found


def unpooled_shape(attributes: Attributes, operator: PoolingOperator, name: str) -> Any:
    """Return the shape that an unpooling operator is told to give. It is an input, so a text may only name it."""
    given, result = attributes.left.get(name), operator.use.result
    if not isinstance(given, Unstated):
        return attributes.take(name)
    attributes.drop(name)
    if result and result.shape and None not in result.shape:
        return result.shape
    operator.warnings.append(
        f"The text does not hold the value of {name}, which is {shown(given.source)}: add it to params as output_shape."
        " Without it, unpool gives the least shape that fits."
    )
    return None


def data_format(rank: int | None, channels_first: bool) -> str | None:
    if rank not in (1, 2, 3):
        return None
    return f"NC{'DHW'[-rank:]}" if channels_first else f"N{'DHW'[-rank:]}C"

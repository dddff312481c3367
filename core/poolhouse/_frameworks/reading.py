"""What a framework's reader works with."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._errors import PoolError
from .._types import plain


class Mlir(NamedTuple):
    """How MLIR spells a framework's operations."""

    prefix: str
    example: str
    requantizes: bool
    """The result's type sets the output's scale and zero point. If not, it must repeat the input's."""


class Attributes:
    """Hands out each attribute once, so that those left over can be refused."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.left = {str(name).lower(): plain(value) for name, value in given.items() if value is not None}

    def take(self, *names: str, default: Any = None) -> Any:
        found = [self.left.pop(name) for name in names if name in self.left]
        return found[0] if found else default

    def pair(self, height: tuple[str, ...], width: tuple[str, ...], default: int | None) -> list[Any]:
        values = [self.take(*names, default=default) for names in (height, width)]
        if None in values:
            raise PoolError("attributes", f"attributes must include {height[0]} and {width[0]}.")
        return values

    def same_names(self, *names: str) -> dict[str, Any]:
        return {name: self.take(name) for name in names}


class Reader(NamedTuple):
    read: Callable[[Attributes, int | None], dict[str, Any]]
    """Parameters, from an operator's attributes and the rank in its name, if any. A value of None is left out."""
    mlir: Mlir | None = None
    operator_prefixes: tuple[str, ...] = ()
    """What may come before an operator's name, in order: in lower case, without underscores."""


def data_format(rank: int | None, channels_first: bool) -> str | None:
    if rank not in (1, 2, 3):
        return None
    return f"NC{'DHW'[-rank:]}" if channels_first else f"N{'DHW'[-rank:]}C"

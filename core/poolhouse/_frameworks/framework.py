"""All that poolhouse knows of one framework."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .dialect import Dialect
from .reading import Reader
from .target import Target


class Runtime(NamedTuple):
    """A framework on one of its variants."""

    name: str
    """As `onnx/fused`; or on the default variant, as `onnx`."""
    title: str
    dialect: Dialect
    target: Target

    @property
    def params(self) -> dict[str, str | None]:
        """Those that choose it."""
        return {"dialect": self.dialect.name, "variant": self.name.partition("/")[2] or None}


class Framework(NamedTuple):
    title: str
    """Its name in a sentence."""
    position: int
    """Its place wherever dialects are listed."""
    dialects: tuple[Dialect, ...]
    """How it computes, for each variant. The default comes first."""
    reader: Reader
    """How its operators become parameters."""
    targets: Mapping[str, Target]
    """How a layer is written in it, by variant."""
    is_compared: bool = True
    """`compare` reports it without being asked to."""

    @property
    def name(self) -> str:
        return self.dialects[0].name

    def runtimes(self) -> Iterator[Runtime]:
        for at, dialect in enumerate(self.dialects):
            name = f"{dialect.name}/{dialect.variant}" if at else dialect.name
            yield Runtime(name, self.title, dialect, self.targets[dialect.variant])

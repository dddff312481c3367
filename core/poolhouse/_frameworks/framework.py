"""All that poolhouse knows of one framework."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from .dialect import Dialect
from .reading import Reader
from .target import Target


class Runtime(NamedTuple):
    """A framework on one of its variants."""

    name: str
    """A name such as `onnx/fused`. The default variant goes by its framework's name alone."""
    title: str
    dialect: Dialect
    target: Target

    @property
    def params(self) -> dict[str, str | None]:
        """Return the parameters that choose this runtime."""
        return {"dialect": self.dialect.name, "variant": self.name.partition("/")[2] or None}


class ModelFormat(NamedTuple):
    """A kind of model file that poolhouse reads."""

    suffix: str
    """It has no dot, and is also the `format` in an audit's answer."""
    recognises: Callable[[memoryview], bool]
    """It tells from a file's first bytes whether the file is of this kind. Frameworks are asked in their order."""
    reader: str
    """The name of the module whose `find(content, findings)` reports a file's layers.

    It is imported only when such a file is read, as the packages that it needs may be missing or slow to import.
    """
    runner: str
    """What a message calls the program that runs such a file with default settings."""
    usual_runtime: str
    """The runtime that this program gives its users unless they change a setting."""
    rewriter: str | None = None
    """The name of the module whose `rewrite(content, replacements)` returns a `Rewritten`, if there is one."""
    saved: Callable[[object], bytes | None] = lambda given: None
    """It returns such a file for the framework's own model in Python, or None for any other object.

    It imports no framework to find that out. It may refuse an object of its framework that has no graph to read.
    """

    @property
    def framework(self) -> str:
        return self.usual_runtime.partition("/")[0]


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
    model_format: ModelFormat | None = None
    unread_files: Mapping[bytes, str] = {}
    """For each of its files that poolhouse cannot read, a pattern of the first bytes and what a refusal calls it."""

    @property
    def name(self) -> str:
        return self.dialects[0].name

    def runtimes(self) -> Iterator[Runtime]:
        for at, dialect in enumerate(self.dialects):
            name = f"{dialect.name}/{dialect.variant}" if at else dialect.name
            yield Runtime(name, self.title, dialect, self.targets[dialect.variant])

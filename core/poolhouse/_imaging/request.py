"""What a command asks of an image, and what came of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .opening import Reading


class Request(NamedTuple):
    """A command's request as the user wrote it. Nothing is checked yet."""

    input: Path
    reading: Reading
    keywords: dict[str, Any]
    """The keywords of `pool` or `downsample` that were given."""
    output: Path = Path()
    threads: int | None = None
    progress: Callable[[float], object] = lambda share: None
    """It is given the share of the work that each step did."""


class Dataset(NamedTuple):
    path: str
    dtype: str
    sizes: dict[str, int]


class Report(NamedTuple):
    datasets: list[Dataset]
    notes: Sequence[str]

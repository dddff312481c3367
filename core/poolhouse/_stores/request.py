"""What a pyramid is asked to be, and what came of it."""

from pathlib import Path
from typing import Any, NamedTuple


class Request(NamedTuple):
    """As the user wrote it: nothing is checked yet."""

    input: Path
    output: Path
    keywords: dict[str, Any]
    """Those of `downsample` that were given."""
    levels: int
    axes: str | None = None
    chunks: Any = None
    threads: int | None = None
    scheduler: str | None = None


class Dataset(NamedTuple):
    path: str
    dtype: str
    sizes: dict[str, int]

"""What a pyramid is asked to be, and what came of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Request(NamedTuple):
    """As the user wrote it: nothing is checked yet."""

    input: Path
    output: Path
    keywords: dict[str, Any]
    """Those of `downsample` that were given."""
    levels: int
    axes: str | None
    chunks: Any
    threads: int | None
    scheduler: str | None
    series: int | None
    max_image_bytes: int | None


class Dataset(NamedTuple):
    dtype: str
    sizes: dict[str, int]


class Report(NamedTuple):
    datasets: list[Dataset]
    notes: Sequence[str]

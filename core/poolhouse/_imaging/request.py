"""What a command asks of an image, and what came of it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import PoolError, refusal

IGNORABLE = ("alpha", "calibration", "mask")
MAX_IMAGE_BYTES = 2**31
_VARIABLE = "POOLHOUSE_MAX_IMAGE_BYTES"


class Reading(NamedTuple):
    """How the user asks for an input to be read."""

    dtype: str | None = None
    series: int | None = None
    max_image_bytes: int | None = None
    axes: str | None = None
    ignored: frozenset[str] = frozenset()
    """The parts of IGNORABLE that the user named."""
    keeps_palette: bool = False
    """Whether a PNG's palette gives its indices, and not its colours."""
    keeps_nodata: bool = True
    """It is false if the user names the missing value, or says that there is none."""

    @property
    def limit(self) -> int:
        given = self.max_image_bytes
        name, text = ("max_image_bytes", str(given)) if given is not None else (_VARIABLE, os.environ.get(_VARIABLE))
        if text and not (text.isdecimal() and len(text) < 20 and int(text)):
            raise refusal(name, "a positive number of bytes", text if given is None else given)
        return int(text or MAX_IMAGE_BYTES)

    def check_decoded_size(self, size: int) -> None:
        """A small compressed file may be a huge image, so its header is checked before memory is spent."""
        if size > self.limit:
            detail = f"its pixels take {size} bytes, over the limit of {self.limit}"
            raise PoolError("max_image_bytes", f"{detail}; raise --max-image-bytes or {_VARIABLE}.")


class Request(NamedTuple):
    """A command's request as the user wrote it. Nothing is checked yet. A path may also be a store's URL."""

    input: Path
    reading: Reading
    keywords: dict[str, Any]
    """The keywords of the operation that were given."""
    second: Path | None = None
    """The file of the operation's second input or of its weights, unless IN holds that too."""
    output: Path = Path()
    compression: str | None = None
    threads: int | None = None
    progress: Callable[[float], object] = lambda share: None
    """It is given the share of the work that each step did."""


class Layout(NamedTuple):
    """What the user asks of a pyramid. Sizes are written as factors are, and are not checked yet."""

    factors: Sequence[Any]
    """Those of each level, of which the last repeat. There may be none."""
    levels: int | None = None
    chunks: Any = None
    shards: Any = None
    """It is False if the user wants none."""
    scheduler: str | None = None


class Dataset(NamedTuple):
    name: str
    dtype: str
    sizes: dict[str, int]


class Report(NamedTuple):
    datasets: list[Dataset]
    notes: Sequence[str]

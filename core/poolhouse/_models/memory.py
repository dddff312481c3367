"""The memory that reading a model takes. It is counted before it is spent, since a small file can expand a lot."""

import sys

from .._checkpoint import checkpoint
from .source import too_large

MOST_MEMORY = 384 << 20
_STEP = 32 << 10
_ENTRY_BYTES = 192
"""What a dictionary needs for one more key, with a small list or tuple as its value."""


class Meter:
    """Hears what an audit is about to spend. A subclass may wait or raise in any method."""

    def keep(self, size: int) -> None:
        """Hear of more bytes that are needed until the audit ends."""

    def borrow(self, size: int) -> None:
        """Hear of bytes that are needed only until the next call of this method."""

    def count(self, cells: int) -> None:
        """Hear of a batch of trial cells, before it is pooled in each runtime."""


class Ledger:
    """Adds up what one model needs and holds it against the limit. It also makes the reader's checkpoints."""

    def __init__(self, meter: Meter | None = None) -> None:
        self.meter = meter or Meter()
        self.spent = self._kept = 0

    def check(self, size: int) -> None:
        if self.spent + size > MOST_MEMORY:
            raise too_large(MOST_MEMORY, "bytes once it is parsed and its functions are expanded")

    def spend(self, size: int) -> None:
        if self.spent + size > self._kept:
            checkpoint()
            self.check(size)
            self.meter.keep(size + _STEP)
            self._kept += size + _STEP
        self.spent += size

    def entry(self, name: str) -> str:
        """Count a name that a dictionary, a set or a list will hold, and return it."""
        self.spend(sys.getsizeof(name) + _ENTRY_BYTES)
        return name

"""The memory that reading a model takes. It is counted before it is spent, since a small file can expand a lot."""

import sys

from .._checkpoint import checkpoint
from .._errors import PoolError

MOST_MEMORY = 384 << 20
LONGEST_NAME = 1 << 16
_ADVANCE = 32 << 10
"""A ledger asks its meter for this much more than it needs, so that it seldom has to ask."""
_ENTRY_BYTES = 192
"""What a dictionary needs for one more key, with a small list or tuple as its value."""


def too_large(limit: int, what: str) -> PoolError:
    return PoolError("model", f"model has more than {limit} {what}, which is the limit.")


class Meter:
    """An audit tells its meter what it is about to spend. A subclass may wait or raise in any method."""

    def keep(self, size: int) -> None:
        """Take note of more bytes that are needed until the audit ends."""

    def borrow(self, size: int) -> None:
        """Take note of bytes that are needed only until the next call of this method."""

    def count(self, cells: int) -> None:
        """Take note of a batch of trial cells, before it is pooled in each runtime."""


class Ledger:
    """A ledger adds up what one model needs, and refuses it past the limit. Spending also reaches checkpoints."""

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
            self.meter.keep(size + _ADVANCE)
            self._kept += size + _ADVANCE
        self.spent += size

    def entry(self, name: str) -> str:
        """Count a name that a dictionary, a set or a list will hold, and return it."""
        self.spend(sys.getsizeof(name) + _ENTRY_BYTES)
        return name

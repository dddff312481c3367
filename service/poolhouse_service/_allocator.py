"""Return the memory that requests have freed to the system, so that resident memory follows the budget.

glibc keeps freed blocks of up to 32 MiB for reuse, which spares a request its page faults. But it keeps them in a
separate arena for each thread, where no other thread uses them.
Other C libraries are left alone, and there only reference cycles are collected.
"""

import ctypes
import gc
import mmap
import platform
from pathlib import Path

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def configure() -> None:
    """Call this once the application is built, and before any thread works on a request."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # malloc_trim can shrink the top of the main arena only
    bytes(8 << 20)  # once it has freed a block this large, glibc keeps smaller ones, and a request takes no page faults
    gc.collect()
    gc.freeze()  # later collections skip all that exists now, and so are quick


def at_most_resident(size: int) -> int:
    """Return the size, or the process's resident memory if that is known to be less."""
    try:
        return min(size, int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE)
    except OSError:
        return size


def trim() -> None:
    """Free any arrays that only reference cycles hold, and hand all free pages back to the system."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))

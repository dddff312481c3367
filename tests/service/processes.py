"""What Linux's /proc says about a service's process and its children."""

import contextlib
from pathlib import Path


def status_mib(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) // 1024


def children(pid):
    """One that has not yet started its own program is left out, as it still shares the parent's memory."""
    found, command = [], Path(f"/proc/{pid}/cmdline").read_bytes()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            is_child = int((process / "stat").read_text().rpartition(")")[2].split()[1]) == pid
            if is_child and (process / "cmdline").read_bytes() != command:
                found.append(int(process.name))
    return found


def resident_mib(pid):
    """Return the resident memory of a process and its children."""
    total = status_mib(pid, "VmRSS")
    for child in children(pid):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            total += status_mib(child, "VmRSS")
    return total

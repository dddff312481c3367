"""What this process may use: threads and memory."""

import functools
import math
import os
from pathlib import Path

from ._errors import refusal

MOST_THREADS = 256  # PH_MOST_THREADS of abi.h
MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def cpu_quota(root: Path = Path("/")) -> float:
    """Return the CPUs that this process's control groups (version 1 or 2) allow. The tightest ancestor decides."""
    quota = math.inf
    for line in _words(root / "proc/self/cgroup"):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 mounts the controller under any spelling: cpu, cpu,cpuacct or cpuacct,cpu.
        mounts = list((root / "sys/fs/cgroup").glob("*cpu*")) if controllers else [root / "sys/fs/cgroup"]
        group = Path(path.lstrip("/"))
        for folder in (mount / level for mount in mounts for level in (group, *group.parents)):
            limit = [
                word for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for word in _words(folder / name)
            ]
            if len(limit) == 2 and limit[0].isdecimal():
                quota = min(quota, int(limit[0]) / int(limit[1]))
    return quota


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


@functools.cache
def _configured_threads() -> tuple[int | None, float]:
    text = os.environ.get("POOLHOUSE_THREADS", "")
    if text and not (text.isdecimal() and 1 <= int(text) <= MOST_THREADS):
        raise refusal("POOLHOUSE_THREADS", f"an integer from 1 to {MOST_THREADS}", text)
    return int(text) if text else None, cpu_quota()


def default_threads() -> int:
    forced, quota = _configured_threads()
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return forced or math.ceil(min(cpus, quota, MOST_THREADS))

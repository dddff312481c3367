"""How everything here is timed, and on what."""

import math
import platform
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import poolhouse


def wait_for_idle_threads(longest=0.5):
    """Sleep until this process's workers have stopped spinning."""
    until = time.perf_counter() + longest
    while time.perf_counter() < until:
        used = time.process_time()
        time.sleep(0.005)  # longer than a scheduler's tick, at which other threads' time is added
        if time.process_time() - used < 0.001:
            return


def best_times(calls, seconds=0.03, rounds=3, before_turn=lambda: None):
    """The best time of each call, in microseconds. They take turns, so that a noisy moment hits all alike."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            before_turn()
            until = time.perf_counter() + seconds
            for count in range(100_000):
                start = time.perf_counter()
                call()
                now = time.perf_counter()
                best[name] = min(best[name], (now - start) * 1e6)
                if now > until and (count >= 2 or now - start > 10 * min(best.values()) / 1e6):
                    break
    return best


def geometric_mean(values):
    return statistics.geometric_mean(list(values))


class Summary(NamedTuple):
    count: int
    mean: float
    least: float
    behind: int
    """How many layers are under 0.95x."""
    room: float
    """The speedup that a plain copy of the same bytes would have."""


def summary(rows):
    """By group, with the global averages of real architectures apart: they outnumber all their other layers."""
    parts = {}
    for row in rows:
        kind = f", {'global averages' if row['is_global'] else 'windows'}" * (row["group"] in ("tuning", "held-out"))
        parts.setdefault(row["group"] + kind, []).append(row)
    found = {}
    for name, part in parts.items():
        gains = [row["speedup"] for row in part]
        room = geometric_mean(row["times"][row["peer"]] / row["times"]["copy"] for row in part)
        found[name] = Summary(len(part), geometric_mean(gains), min(gains), sum(gain < 0.95 for gain in gains), room)
    return found


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {poolhouse.info()['isa']}, {poolhouse.info()['threads']} cores"


def table(header, rows):
    """Markdown."""
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])

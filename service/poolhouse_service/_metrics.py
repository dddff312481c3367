"""Prometheus metrics. A label is a route's pattern or a status, so their number is bounded."""

import functools
import os
from pathlib import Path

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

_SHARED = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
_BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)

_REQUESTS = Counter("poolhouse_requests", "Requests that were answered.", ["route", "status"])
_SECONDS = Histogram("poolhouse_request_seconds", "From the headers to the answer's end.", ["route"], buckets=_BUCKETS)
QUEUE_SECONDS = Histogram("poolhouse_queue_seconds", "Large work's wait for a thread.", buckets=_BUCKETS)
COMPUTE_SECONDS = Histogram("poolhouse_compute_seconds", "Large work's time on a thread.", buckets=_BUCKETS)
INFLIGHT_BYTES = Gauge("poolhouse_inflight_bytes", "Memory that requests hold.", multiprocess_mode="livesum")


@functools.cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


def record(route: str, status: int, seconds: float) -> None:
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


def _forget_dead_workers(folder: str) -> None:
    for file in Path(folder).glob("gauge_livesum_*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)


def exposition() -> bytes:
    if not _SHARED:
        return generate_latest(REGISTRY)
    _forget_dead_workers(_SHARED)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)

"""Admission by bytes: a request takes its share of a fixed budget before it allocates, or is refused at once."""

import math
import threading

from poolhouse._layer import Layer

from . import _metrics
from ._problems import Problem, overloaded, too_large
from ._settings import Settings

_ADVANCE = 64 << 10
"""Taken on arrival: enough for any small request, and what bounds the number of requests in flight."""


class Budget:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._used = 0
        self._lock = threading.Lock()

    def change(self, amount: int) -> None:
        with self._lock:
            if self._used + amount > self.settings.max_inflight_bytes:
                raise overloaded()
            self._used += amount
            _metrics.INFLIGHT_BYTES.set(self._used)


class Share:
    """What one request holds, from its first byte until its answer is sent."""

    def __init__(self, budget: Budget) -> None:
        self.settings, self._budget = budget.settings, budget
        self._held = self._spent = 0

    def _hold(self, total: int) -> None:
        if total > self._held:
            self._budget.change(total - self._held)
            self._held = total

    def admit(self, body_bytes: int) -> None:
        """Hold the body's size twice over, so that a request that was read is seldom refused for its output."""
        self._hold(min(2 * body_bytes + _ADVANCE, self.settings.max_inflight_bytes))

    def take(self, amount: int, parameter: str) -> None:
        self._spent += amount
        if self._spent > self.settings.max_inflight_bytes:
            what = f"the request needs {self._spent} bytes of memory"
            raise too_large(parameter, what, self.settings.max_inflight_bytes, "max_inflight_bytes")
        self._hold(self._spent)

    def check_body(self, size: int) -> None:
        if size > self.settings.max_body_bytes:
            raise too_large("body", f"it has at least {size} bytes", self.settings.max_body_bytes, "max_body_bytes")

    def take_layer(self, layer: Layer, runs: int = 1, bytes_per_output: int = 0) -> None:
        """Check a layer against the limits, and take its output and as many more bytes for each element."""
        for what, amount, limit in (
            ("bytes of output", layer.output_bytes, self.settings.max_output_bytes),
            ("taps", layer.taps, self.settings.max_taps // runs),
        ):
            if amount > limit:
                error = layer.too_large(what, amount, limit)
                raise Problem(413, error.parameter, str(error))
        self.take(layer.output_bytes + bytes_per_output * math.prod(layer.output_shape), layer.culprit("bytes"))

    def release(self) -> None:
        if self._held:
            self._budget.change(-self._held)
            self._held = 0

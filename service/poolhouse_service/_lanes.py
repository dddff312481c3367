"""Work that is too long for the event loop runs on a thread, in one of two lanes.

All work starts in the quick lane. What has not ended by its first checkpoints moves to the slow lane, where the
requests take turns. So a short request never waits for a long one to end, and nobody has to guess which is which.
"""

import asyncio
import collections
import contextvars
import itertools
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect

from poolhouse._internal import HOOK

from . import _metrics
from ._admission import Share
from ._problems import overloaded, too_large

T = TypeVar("T")
_TURN_SECONDS = 0.02
_MOST_SLOW = 64
"""Each request in the slow lane keeps a thread."""
_LONG_SECONDS = 1
LONG_PART = 0.75
"""Requests that have run this long may together keep this part of the slow lane, and of the memory."""


class Lanes:
    def __init__(self, width: int, deadline: float | None) -> None:
        """Each lane runs `width` requests at once. `deadline` is the most seconds that one may run."""
        self.width, self.deadline = width, deadline
        self._threads = ThreadPoolExecutor(width + _MOST_SLOW, "poolhouse")
        self.quick = asyncio.Semaphore(width)
        self.slow: collections.deque[_Task] = collections.deque()
        """The slow lane's tasks, in the order of their turns. The first `width` run, skipping any that are waiting."""
        self.lock = threading.Lock()

    async def run(self, work: Callable[[], T], share: Share, caller_leaves: Awaitable[object]) -> T:
        """Run the work on a thread. If the caller leaves, it ends at its next checkpoint, and frees its memory then."""
        task, queued = _Task(self, share), time.perf_counter()
        gone = asyncio.ensure_future(caller_leaves)
        gone.add_done_callback(lambda _: task.abandon())
        try:
            await self.quick.acquire()
            _metrics.QUEUE_SECONDS.observe(time.perf_counter() - queued)
            return await task.loop.run_in_executor(self._threads, contextvars.Context().run, task.run, work)
        finally:
            task.abandon()  # in case it is the server that gives up
            gone.cancel()

    def wake(self) -> None:
        """Let the first tasks of the slow lane run. The caller must hold the lock."""
        for task in itertools.islice((task for task in self.slow if not task.is_waiting), self.width):
            task.may_run.set()


class _Task:
    def __init__(self, lanes: Lanes, share: Share) -> None:
        self.lanes, self.share, self.loop = lanes, share, asyncio.get_running_loop()
        self.may_run = threading.Event()
        self._is_abandoned = self._is_slow = self.is_long = self.is_waiting = False
        self._used = self._turn_began = 0.0

    def abandon(self) -> None:
        self._is_abandoned = True
        self.may_run.set()

    def run(self, work: Callable[[], T]) -> T:
        HOOK.set(self._checkpoint)
        self.share.wait_until = self._wait_until
        self._turn_began = time.perf_counter()
        try:
            self._checkpoint()
            result = work()
            if self.share.refusal:
                raise self.share.refusal
            return result
        finally:
            del self.share.wait_until  # a cycle would keep the request alive
            self.share.refusal = None
            _metrics.COMPUTE_SECONDS.observe(self._used + time.perf_counter() - self._turn_began)
            with self.lanes.lock:
                self._leave_lane()

    def _leave_lane(self) -> None:
        if self._is_slow:
            self.lanes.slow.remove(self)
            self.lanes.wake()
        else:
            self.loop.call_soon_threadsafe(self.lanes.quick.release)

    def _checkpoint(self) -> None:
        turn, deadline = time.perf_counter() - self._turn_began, self.lanes.deadline
        if deadline and self._used + turn > deadline:
            with self.share.refusing():
                raise too_large("body", "its work takes too many seconds", deadline, "max_compute_seconds")
        if turn > _TURN_SECONDS:
            with self.share.refusing():
                self._wait_for_next_turn()
            self._used, self._turn_began = self._used + turn, time.perf_counter()
        if self._is_abandoned:
            raise ClientDisconnect

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for the condition in the slow lane. Meanwhile the request takes no turns, and no time is counted."""
        if condition():
            return
        self._used += time.perf_counter() - self._turn_began
        try:
            self._join_the_slow(is_waiting=True)
            while not self._is_abandoned and not condition():
                time.sleep(_TURN_SECONDS)
            self._wait_for_next_turn()
        finally:
            self._turn_began = time.perf_counter()
        self._checkpoint()

    def _join_the_long(self) -> None:
        """Count this as long work, or refuse it. Otherwise small requests for minutes of work could shut out others."""
        others = [task.share.part_of_budget for task in self.lanes.slow if task.is_long]
        if others and max(sum(others) + self.share.part_of_budget, (len(others) + 1) / _MOST_SLOW) > LONG_PART:
            raise overloaded("room for long work")
        self.is_long = True

    def _join_the_slow(self, *, is_waiting: bool) -> None:
        with self.lanes.lock:
            if not self._is_slow and len(self.lanes.slow) >= _MOST_SLOW:
                raise overloaded("places for slow work")
            if self._used > _LONG_SECONDS and not self.is_long:
                self._join_the_long()
            self._leave_lane()
            self._is_slow, self.is_waiting = True, is_waiting
            self.may_run.clear()
            self.lanes.slow.append(self)
            self.lanes.wake()

    def _wait_for_next_turn(self) -> None:
        self._join_the_slow(is_waiting=False)
        if not self._is_abandoned:
            self.may_run.wait()

"""The memory that the requests of one worker share, and the line of uploads that wait for some of it.

An upload holds only what it has sent, so one that is idle holds nothing. It reads on only while all that it still needs
is free: then the last one to read can always finish, and partial uploads never block each other for good.

Work that needs much memory for a short time, as an audit's child process does, borrows it, and waits in a second line.
Nobody waits in that line while holding a loan, so borrowers never block each other for good either.
"""

import asyncio
import functools
import threading
import time
from collections.abc import Callable
from typing import Protocol

from . import _allocator, _metrics
from ._problems import Problem, overloaded

ALLOWANCE = 64 << 10
"""What any request may hold, however short the budget is. The cap on connections bounds the sum."""

_LAG_SECONDS = 2
"""A client that holds memory, and has kept us waiting this long, is turned away when another needs it."""
_STILL_SECONDS = 3
"""If no large request has moved for this long, waiting is of no use."""
_CLAIM_SECONDS = 0.1
_BRISK_SECONDS = 10
"""An upload that would be complete within this time keeps its claim."""
_POLL_SECONDS = 0.02
_LENT_PART = 0.5
"""Loans together take at most this part of the budget, unless there is only one."""
_SPARE_PART = 1 / 16
"""Several loans also leave this part free, for the requests that cannot wait."""
_STALE_BYTES = 32 << 20
"""So much freed memory may stay resident beyond the budget, or while the service is idle."""
_IDLE_SECONDS = 1


class Link(Protocol):
    """A request's connection."""

    def lag(self) -> float: ...
    def turn_away(self, problem: Problem) -> None: ...


class Account:
    """What one request holds."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.held = 0
        self.needs = 0
        """What an upload expects to hold once it is complete."""
        self.claims_until = 0.0
        """Until then, no new upload counts on the rest of what it needs. So a few finish soon, and not many late."""

    @property
    def lacks(self) -> int:
        return max(self.needs - self.held, 0)


class Budget:
    """`hold`, `lend` and `take_back` may be called from any thread, and all else from the event loop."""

    def __init__(self, size: int, longest_wait: float) -> None:
        self._size, self._longest_wait = size, longest_wait
        self._used = 0
        self._lock = threading.RLock()
        self._large: set[Account] = set()
        self._line: dict[Account, asyncio.Future[None]] = {}
        self._moved_at = 0.0
        self._poll: asyncio.TimerHandle | None = None
        self._borrowers: dict[Account, int] = {}
        self._lent, self._lent_at = 0, 0.0
        self._freed = 0
        """What large requests have released since the last trim. The allocator may still hold all of it."""
        self._idle_check: asyncio.TimerHandle | None = None

    def hold(self, account: Account, total: int) -> None:
        """Raise what an account holds, or refuse at once."""
        with self._lock:
            if total > ALLOWANCE:
                if self._used + total - account.held > self._size:
                    raise overloaded()
                self._large.add(account)
                self._moved_at = time.monotonic()
            self._used += total - account.held
            account.held = total
            _metrics.INFLIGHT_BYTES.set(self._used)
            if total > ALLOWANCE and self._freed > (room := self._size + _STALE_BYTES - self._used):
                self._freed = _allocator.at_most_resident(self._freed)  # steady traffic frees the same bytes again
                if self._freed > room:
                    self._trim()

    def _trim(self) -> None:
        with self._lock:
            self._freed = 0
            _allocator.trim()

    def _trim_when_idle(self) -> None:
        self._idle_check = None
        if self._freed > _STALE_BYTES:
            if time.monotonic() - self._moved_at > _IDLE_SECONDS:
                self._trim()
            else:
                self._idle_check = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._trim_when_idle)

    def _clear(self, account: Account) -> None:
        with self._lock:
            if account.held > ALLOWANCE:
                self._freed += account.held
                self._moved_at = time.monotonic()
            self._large.discard(account)
            self._used -= account.held
            account.held = account.needs = 0
            _metrics.INFLIGHT_BYTES.set(self._used)

    def release(self, account: Account) -> None:
        self._clear(account)
        if self._line:
            self._serve_line()
        if self._freed > _STALE_BYTES and not self._idle_check:
            self._trim_when_idle()

    def lend(self, loan: Account, amount: int, wait_until: Callable[[Callable[[], bool]], None]) -> None:
        """Return once the account holds the amount."""
        with self._lock:
            self._borrowers[loan] = amount
        try:
            wait_until(functools.partial(self._try_to_lend, loan, time.monotonic()))
        finally:
            with self._lock:
                self._borrowers.pop(loan, None)

    def _try_to_lend(self, loan: Account, began: float) -> bool:
        """The earliest borrower goes first, of those that would fit once every loan is repaid."""
        with self._lock:
            now, free = time.monotonic(), self._size - self._used
            first = next((one for one, amount in self._borrowers.items() if amount <= free + self._lent), None)
            room = min(free - _SPARE_PART * self._size, _LENT_PART * self._size - self._lent) if self._lent else free
            if loan is first and self._borrowers[loan] <= room:
                self.hold(loan, self._borrowers.pop(loan))
                self._lent, self._lent_at = self._lent + loan.held, now
                return True
            # Only the last gives up when nothing moves, as what it holds may be all that the others lack.
            is_last = loan is next(reversed(self._borrowers))
            if (is_last and self._is_still(began)) or now - max(began, self._lent_at) > self._longest_wait:
                raise overloaded()
            return False

    def take_back(self, loan: Account) -> None:
        with self._lock:
            self._lent -= loan.held
            self._clear(loan)

    async def start_upload(self, account: Account, needs: int) -> None:
        account.needs = min(needs, self._size)
        if needs > ALLOWANCE:
            await self._wait(account)

    async def continue_upload(self, account: Account, fraction_of_body: float) -> None:
        """Return when the account may hold what has just arrived."""
        if account.needs > ALLOWANCE:
            now = time.monotonic()
            earned = max(account.claims_until, now) + fraction_of_body * _BRISK_SECONDS
            account.claims_until = min(earned, now + 2 * _CLAIM_SECONDS)
            if account.lacks > self._size - self._used:
                await self._wait(account)

    def _is_still(self, since: float) -> bool:
        """While any memory is lent, waiting is of use, because it will come back."""
        return not self._lent and time.monotonic() - max(since, self._moved_at) > _STILL_SECONDS

    async def _wait(self, account: Account) -> None:
        self._line[account] = turn = asyncio.get_running_loop().create_future()
        began = time.monotonic()
        try:
            self._serve_line()
            while not turn.done():
                await asyncio.wait([turn], timeout=_STILL_SECONDS / 10)
                now = time.monotonic()
                if not turn.done() and (self._is_still(began) or now - began > self._longest_wait):
                    raise overloaded()
        finally:
            self._line.pop(account, None)

    def _serve_line(self) -> None:
        """Those that lack least go first; among equals, the earliest."""
        now = time.monotonic()
        with self._lock:
            free = self._size - self._used
            claimed = sum(one.lacks for one in self._large if one.claims_until > now)
        for account in sorted(self._line, key=lambda one: one.lacks):
            is_new = not account.claims_until
            if account.lacks > free:
                self.turn_a_laggard_away()
                break
            if is_new and account.lacks > free - claimed:
                continue
            claimed += account.lacks
            account.claims_until = now + _CLAIM_SECONDS
            with self._lock:
                self._large.add(account)
            self._line.pop(account).set_result(None)
        if self._poll:
            self._poll.cancel()
        self._poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._serve_line) if self._line else None

    def turn_a_laggard_away(self) -> None:
        with self._lock:
            holders = [one for one in self._large if one.held > ALLOWANCE and one not in self._line]
        if laggards := [one for one in holders if one.link.lag() > _LAG_SECONDS]:
            max(laggards, key=lambda one: one.held).link.turn_away(overloaded())

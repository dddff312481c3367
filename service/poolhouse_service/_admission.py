"""A request's limits. It takes memory from the budget before it allocates."""

import contextlib
import time
from collections.abc import Callable, Iterator

from poolhouse._internal import Cost

from ._budget import ALLOWANCE, Account, Budget, Link
from ._problems import Problem, too_large
from ._settings import Settings

_SCRATCH_DIVISOR = 4
"""Scratch for several threads takes at most a quarter of what a request could still ask for."""
_LOAN_ROOM = 0.25
"""The upload of a request that will borrow leaves this part of the budget free, or bodies could fill it for good."""
_LOAN_SECONDS = 3
"""A loan may be used again for this long, so that an ordinary request joins the line only once."""


class Share:
    """What one request holds, from its first byte until its answer is sent."""

    def __init__(self, settings: Settings, budget: Budget, link: Link) -> None:
        self.settings, self._budget, self._account = settings, budget, Account(link)
        self._loan = Account(link)
        self._spent, self._borrowed_at = 0, 0.0
        self.will_borrow = False
        self.refusal: Problem | None = None
        self.wait_until: Callable[[Callable[[], bool]], None]
        """This holds up the request's thread until a condition is true. The lanes set it when they start the work."""

    @property
    def part_of_budget(self) -> float:
        return self._account.held / self.settings.max_inflight_bytes

    def check_body(self, size: int) -> None:
        if size > self.settings.max_body_bytes:
            raise too_large("body", f"it has at least {size} bytes", self.settings.max_body_bytes, "max_body_bytes")

    def _check_memory(self, amount: int, parameter: str) -> None:
        if amount > self.settings.max_inflight_bytes:
            what = f"the request needs {amount} bytes of memory"
            raise too_large(parameter, what, self.settings.max_inflight_bytes, "max_inflight_bytes")

    async def expect_body(self, declared: int) -> None:
        """Wait for room for twice the body, so that a request that was read is seldom refused for its output."""
        self.check_body(declared)
        self._check_memory(declared, "body")
        room = _LOAN_ROOM * self.settings.max_inflight_bytes if self.will_borrow and 2 * declared > ALLOWANCE else 0
        await self._budget.start_upload(self._account, 2 * declared + int(room))

    async def take_body(self, amount: int, declared: int) -> None:
        await self._budget.continue_upload(self._account, amount / declared)
        if self._spent + amount == declared:  # and enough for any small request, which then need not ask again
            self._account.needs = min(self._account.needs, 2 * declared)
            self._budget.hold(self._account, max(self._account.needs, ALLOWANCE))
        self.take(amount, "body")

    def take(self, amount: int, parameter: str) -> None:
        self._spent += amount
        self._check_memory(self._spent + self._loan.held, parameter)
        if self._spent > self._account.held:
            self._budget.hold(self._account, self._spent)

    def borrow(self, amount: int, parameter: str) -> None:
        """Wait for memory that is needed only until the next `borrow` or `repay`. This replaces any earlier loan."""
        if amount <= self._loan.held and time.monotonic() < self._borrowed_at + _LOAN_SECONDS:
            return
        self.repay()
        if amount:
            self._check_memory(self._account.held + amount, parameter)
            self._budget.lend(self._loan, amount, self.wait_until)
            self._borrowed_at = time.monotonic()

    def repay(self) -> None:
        if self._loan.held:
            self._budget.take_back(self._loan)

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        """Remember a refusal that is raised into the core, which may catch it as if it were about one layer."""
        try:
            yield
        except Problem as problem:
            self.refusal = problem
            raise

    def admit(self, cost: Cost, bytes_per_output: int, threads: int = 1, runs: int = 1) -> int:
        """Check a cost against the limits, and take its tensors, so many more bytes for each output, and its scratch.

        Returns the threads that it may use: on a large machine, scratch for all of them might never fit.
        """
        most_bytes, most_taps = self.settings.max_output_bytes, self.settings.max_taps // runs
        if cost.output_bytes > most_bytes or cost.taps > most_taps:
            error = cost.too_many_bytes(most_bytes) if cost.output_bytes > most_bytes else cost.too_many_taps(most_taps)
            raise Problem(413, error.parameter, str(error))
        self.take(cost.output_bytes + bytes_per_output * cost.output_cells, cost.sizing_parameter)
        if cost.scratch_bytes:
            room = (self.settings.max_inflight_bytes - self._spent) // _SCRATCH_DIVISOR
            threads = max(min(threads, room // cost.scratch_bytes), 1)
            self.take(threads * cost.scratch_bytes, cost.working_parameter)
        return threads

    def release(self) -> None:
        if self._account.held or self._account.needs:
            self._budget.release(self._account)

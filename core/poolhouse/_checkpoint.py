"""Long work calls `checkpoint` every few milliseconds, so that whoever asked for it can hold it up or stop it."""

from collections.abc import Callable
from contextvars import ContextVar

HOOK: ContextVar[Callable[[], None] | None] = ContextVar("hook", default=None)
"""This function runs at each checkpoint of the thread's work. It may wait, and what it raises ends the work."""


def checkpoint() -> None:
    if hook := HOOK.get():
        hook()

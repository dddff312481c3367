"""Waiting for work on another thread, in a way that hears Ctrl-C."""

from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def result_of(work: Future[T]) -> T:
    """A wait without a time limit, such as Dask's own, can sleep through a signal until the work ends."""
    while not work.done():
        wait([work], timeout=0.1)
    return work.result()

"""Where the tasks run: on this process's threads, or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask.base import annotate, compute
from dask.callbacks import Callback

from ..._errors import PoolError
from ..._machine import default_threads
from ..waiting import result_of

Done = Callable[[Any], object]
Run = Callable[[list[Any], dict[Any, int], Done], None]
"""A function that computes Dask arrays together, and reports each of their blocks once it is done.

The tasks that read the input start in the turns that are given, by key. Dask's own order would sweep whole rows.
"""


@contextlib.contextmanager
def on_threads(threads: int | None) -> Iterator[Run]:
    def schedule(arrays: list[Any], turns: dict[Any, int], done: Done) -> None:
        names = {array.name for array in arrays}

        def arrange(graph: Any, state: Any) -> None:
            state["ready"].sort(key=lambda key: -turns.get(key, -1))  # a stack

        with Callback(start_state=arrange, posttask=lambda key, block, *_: key[0] in names and done(block)):
            compute(*arrays, scheduler=pool, optimize_graph=False)

    def run(arrays: list[Any], turns: dict[Any, int], done: Done) -> None:
        result_of(apart.submit(schedule, arrays, turns, done))

    # Dask's own threads would run on after a failure.
    with ThreadPoolExecutor(threads or default_threads()) as pool, ThreadPoolExecutor(1) as apart:
        yield run


@contextlib.contextmanager
def _asking(address: str) -> Iterator[None]:
    try:
        yield
    except PoolError:
        raise
    except Exception as error:  # a worker's, or the connection's
        raise PoolError("scheduler", f"the scheduler at {address} failed: {error}") from None


@contextlib.contextmanager
def on_cluster(address: str) -> Iterator[Run]:
    try:
        import distributed  # noqa: PLC0415 - it is optional
    except ModuleNotFoundError:
        raise PoolError("scheduler", "a cluster needs an extra: run `pip install '.[cluster]'` in a clone.") from None

    def run(arrays: list[Any], turns: dict[Any, int], done: Done) -> None:
        with _asking(address), annotate(priority=lambda key: -1 - turns.get(key, -1)):
            futures = distributed.futures_of(client.persist(arrays, optimize_graph=False))
            for _, block in distributed.as_completed(futures, with_results=True, loop=client.loop):
                done(block)

    with _asking(address):
        client = distributed.Client(address, timeout=10, set_as_default=False)
    with client:
        yield run

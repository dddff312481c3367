"""Drives flows with blocking I/O and threads."""

import contextlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import httpx
import tenacity

from . import _methods
from ._base import Base, checked, reaching, request_for
from ._errors import PoolhouseError
from ._flows import Flow
from ._methods import blocking
from ._wire import Call


class Client(Base):
    """The functions of the poolhouse library, answered by a service. One client serves any number of threads."""

    pool = blocking(_methods.pool)
    gradient = blocking(_methods.gradient)
    unpool = blocking(_methods.unpool)
    downsample = blocking(_methods.downsample)
    output_shape = blocking(_methods.output_shape)
    explain = blocking(_methods.explain)
    compare = blocking(_methods.compare)
    vectors = blocking(_methods.vectors)
    translate = blocking(_methods.translate)
    parse = blocking(_methods.parse)
    audit = blocking(_methods.audit)
    diff = blocking(_methods.diff)
    fix = blocking(_methods.fix)
    info = blocking(_methods.info)
    metrics = blocking(_methods.metrics)
    healthy = blocking(_methods.healthy)
    ready = blocking(_methods.ready)

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _send(self, call: Call) -> httpx.Response:
        with reaching(self._http):
            request = request_for(self._http, call, call.pieces())
            with contextlib.closing(self._http.send(request, stream=True)) as response:
                received = io.BytesIO()
                received.writelines(response.iter_raw())
                return checked(response, received)

    def _take(self, step: Call | Iterator[Flow[None]]) -> Any:
        if isinstance(step, Call):
            return tenacity.Retrying(**self._policy(step))(self._send, step)
        with ThreadPoolExecutor(self._concurrency) as threads:
            list(threads.map(self._run, step))  # a failure cancels those that have not begun

    def _run(self, flow: Flow[Any]) -> Any:
        try:
            step = next(flow)
            while True:
                try:
                    step = flow.send(self._take(step))
                except PoolhouseError as error:
                    step = flow.throw(error)
        except StopIteration as done:
            return done.value

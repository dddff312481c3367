"""Drives flows with asyncio."""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

import httpx
import tenacity

from . import _methods
from ._base import Base, checked, reaching, request_for
from ._errors import PoolhouseError
from ._flows import Flow
from ._methods import awaited
from ._wire import Call


async def _pieces(call: Call) -> AsyncIterator[bytes]:
    for piece in call.pieces():
        yield piece


class AsyncClient(Base):
    """The same methods as those of Client, for asyncio."""

    pool = awaited(_methods.pool)
    gradient = awaited(_methods.gradient)
    unpool = awaited(_methods.unpool)
    downsample = awaited(_methods.downsample)
    output_shape = awaited(_methods.output_shape)
    explain = awaited(_methods.explain)
    compare = awaited(_methods.compare)
    vectors = awaited(_methods.vectors)
    translate = awaited(_methods.translate)
    parse = awaited(_methods.parse)
    audit = awaited(_methods.audit)
    diff = awaited(_methods.diff)
    fix = awaited(_methods.fix)
    info = awaited(_methods.info)
    metrics = awaited(_methods.metrics)
    healthy = awaited(_methods.healthy)
    ready = awaited(_methods.ready)

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def _send(self, call: Call) -> httpx.Response:
        with reaching(self._http):
            request = request_for(self._http, call, _pieces(call))
            async with contextlib.aclosing(await self._http.send(request, stream=True)) as response:
                received = io.BytesIO()
                async for piece in response.aiter_raw():
                    received.write(piece)
                return checked(response, received)

    async def _take(self, step: Call | Iterator[Flow[None]]) -> Any:
        if isinstance(step, Call):
            return await tenacity.AsyncRetrying(**self._policy(step))(self._send, step)

        async def take_turns() -> None:
            for flow in step:
                await self._run(flow)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._concurrency):
                    group.create_task(take_turns())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run(self, flow: Flow[Any]) -> Any:
        try:
            step = next(flow)
            while True:
                try:
                    step = flow.send(await self._take(step))
                except PoolhouseError as error:
                    step = flow.throw(error)
        except StopIteration as done:
            return done.value

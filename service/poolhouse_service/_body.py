"""Receive a request's body within its share of memory, and inflate it."""

import asyncio
import contextlib
import zlib

import numpy as np
from starlette.requests import ClientDisconnect

from poolhouse._internal import checkpoint, shown

from ._admission import Share
from ._gateway import Visit
from ._problems import Problem, malformed

_NO_TIMEOUT = contextlib.nullcontext()  # a timer would add a tenth to a small request's time
_HUGE_BODY = 32 << 20
"""Past this size a buffer is always fresh memory, and NumPy's huge pages fill several times as fast."""


async def _next_chunk(visit: Visit) -> bytes:
    seconds = visit.service.settings.body_timeout
    try:
        async with _NO_TIMEOUT if visit.link.has_whole_body() else asyncio.timeout(seconds):
            message = await visit.receive()
    except TimeoutError:
        visit.stalled = True
        raise Problem(408, "body", f"body must not pause for more than {seconds:g} s (body_timeout).") from None
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    visit.unread = message["more_body"]
    chunk: bytes = message["body"]
    return chunk


async def receive_body(visit: Visit) -> memoryview:
    """Return the body, in the buffer that the kernels will read. It holds what has arrived, and nothing else."""
    share, declared = visit.share, int(visit.headers.get(b"content-length", 0))
    await share.expect_body(declared)
    body: bytearray | memoryview = bytearray()
    size = 0
    visit.unread = True  # even an empty body is one message
    while visit.unread:
        chunk = await _next_chunk(visit)
        if declared:
            await share.take_body(len(chunk), declared)
        else:
            share.check_body(size + len(chunk))
            share.take(2 * len(chunk), "body")  # a buffer that grows may have to move
        if declared > _HUGE_BODY and isinstance(body, bytearray) and size > declared // 16:
            body = _enlarged(body, declared)
        body[size : size + len(chunk)] = chunk
        size += len(chunk)
    return memoryview(body)[:size]


def _enlarged(start: bytearray, size: int) -> memoryview:
    whole = np.zeros(size, np.uint8).data
    whole[: len(start)] = start
    return whole


def inflated(body: memoryview, encoding: str, share: Share) -> memoryview:
    """Return the decompressed body. A gzip stream may have several members, as pigz, bgzip and `cat` make it."""
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Problem(415, "Content-Encoding", f"Content-Encoding must be gzip or deflate; got {shown(encoding)}.")
    whole, done = bytearray(), 0
    try:
        while done < len(body):
            member = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
            while not member.eof:
                checkpoint()
                packed = body[done : done + 4096]  # deflate shrinks by 1032 at most, so these give 4 MiB at most
                if not packed:
                    raise malformed(f"body ends in the middle of its {encoding} stream.")
                piece = member.decompress(packed)
                share.check_body(len(whole) + len(piece))
                share.take(2 * len(piece), "body")
                whole += piece
                done += len(packed) - len(member.unused_data)
    except zlib.error as error:
        raise malformed(f"body is not valid {encoding}: {error}.") from None
    return memoryview(whole)

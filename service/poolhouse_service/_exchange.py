"""A request that computes: check its key, read its body, and do the work where it blocks nobody."""

import asyncio
import hmac
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ._admission import Share
from ._body import inflated, receive_body
from ._budget import ALLOWANCE
from ._gateway import Visit, digest
from ._problems import Problem, malformed
from ._wire.binary import Piece
from ._wire.keywords import read_keywords

_SMALL_BODY = 16 << 10
_PIECE = 256 << 10


class Reply(Response):
    """An answer in pieces, sent no faster than the client reads, so that its share covers it until it is gone."""

    def __init__(self, pieces: Sequence[Piece], media_type: str, headers: dict[str, str] | None = None) -> None:
        self.pieces, self.status_code, self.background = pieces, 200, None
        self.size = sum(map(len, pieces))
        self.raw_headers = [(b"content-type", media_type.encode()), (b"content-length", b"%d" % self.size)]
        self.raw_headers += [(name.lower().encode(), value.encode()) for name, value in (headers or {}).items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if self.size <= ALLOWANCE:
            return await send({"type": "http.response.body", "body": b"".join(self.pieces)})
        for piece in self.pieces:
            for start in range(0, len(piece), _PIECE):
                if scope["visit"].link.is_gone():
                    return
                part = bytes(piece[start : start + _PIECE])  # a view would keep the whole answer alive while unsent
                await send({"type": "http.response.body", "body": part, "more_body": True})
                await asyncio.sleep(0)  # a quick reader must not keep the loop to itself
        await send({"type": "http.response.body"})


@dataclass
class Exchange:
    body: memoryview
    query: bytes
    headers: dict[bytes, bytes]
    share: Share
    threads: int

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def query_keywords(self) -> dict[str, Any]:
        try:
            return read_keywords(parse_qsl(self.query.decode("latin-1"), keep_blank_values=True, max_num_fields=200))
        except ValueError:
            raise malformed("query must have at most 200 fields.", "query") from None

    def refuse_query(self) -> None:
        for name in self.query_keywords() if self.query else ():
            raise Problem(422, name[:60], "With a JSON body, parameters go in the body, not in the query.")


class Work(NamedTuple):
    """What is left once a request is decoded and admitted."""

    run: Callable[[], Reply]
    is_small: bool = False


def _authorize(visit: Visit) -> None:
    scheme, _, key = visit.headers.get(b"authorization", b"").partition(b" ")
    offered = digest(key)
    if not sum(hmac.compare_digest(offered, known) for known in visit.service.keys) or scheme.lower() != b"bearer":
        detail = "Authorization must be `Bearer` and one of this service's API keys."
        raise Problem(401, "Authorization", detail, {"WWW-Authenticate": "Bearer"})


async def _on_a_thread(visit: Visit, work: Callable[[], Reply]) -> Reply:
    # The body has been read, so the next message is the disconnect.
    return await visit.service.lanes.run(work, visit.share, caller_leaves=visit.receive())


async def answer(request: Request, prepare: Callable[[Exchange], Work], *, will_borrow: bool = False) -> Reply:
    visit: Visit = request.scope["visit"]
    if visit.service.keys:
        _authorize(visit)
    visit.share.will_borrow = will_borrow
    body = await receive_body(visit)
    exchange = Exchange(body, request.scope["query_string"], visit.headers, visit.share, visit.service.threads)
    encoding = exchange.header(b"content-encoding").strip().lower().removeprefix("identity")
    if len(body) <= _SMALL_BODY and not encoding:
        work = prepare(exchange)
        return work.run() if work.is_small else await _on_a_thread(visit, work.run)

    def all_of_it() -> Reply:
        if encoding:
            exchange.body = inflated(body, encoding, visit.share)
        return prepare(exchange).run()

    return await _on_a_thread(visit, all_of_it)

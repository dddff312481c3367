"""What surrounds every request: its id, its share of memory, its log line and its metrics."""

import asyncio
import contextlib
import hashlib
import os
import re
import time

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import poolhouse

from . import _metrics
from ._admission import Share
from ._budget import Budget
from ._lanes import Lanes
from ._logs import log_request
from ._problems import PROBLEM, malformed
from ._protocol import GuardedProtocol
from ._settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_HOST = re.compile(rb"(?:\[[\w.:%~-]+\]|[\w.%~!$&'()*+,;=-]*)(?::\d*)?")


def digest(key: bytes) -> bytes:
    """Return a key's digest. Comparing digests takes a time that does not even depend on the keys' lengths."""
    return hashlib.sha256(key.strip()).digest()


class Service:
    """The state of one worker process."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.budget = settings, Budget(settings.max_inflight_bytes, settings.body_timeout)
        self.threads: int = settings.threads or max(1, poolhouse.info()["threads"] // settings.workers)
        self.lanes = Lanes(max(2, self.threads), settings.max_compute_seconds)
        self.keys = [digest(key) for key in os.fsencode(settings.api_key).split(b",")] if settings.api_key else []
        self.draining = asyncio.Event()


class Visit:
    """The state of one request."""

    def __init__(self, service: Service, scope: Scope, receive: Receive, send: Send) -> None:
        self.service, self.receive, self._send = service, receive, send
        self.link: GuardedProtocol = scope["client_link"]
        self.share = Share(service.settings, service.budget, self.link)
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        self.id = given if given and _REQUEST_ID.fullmatch(given) else os.urandom(8).hex().encode()
        self.unread = b"transfer-encoding" in self.headers or self.headers.get(b"content-length", b"0") != b"0"
        self.stalled = False
        self.status = 499  # this stays if the client leaves before there is an answer

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = self.status if self.link.is_gone() else message["status"]
            added = [(b"x-request-id", self.id), (b"x-content-type-options", b"nosniff")]
            if self.unread or self.service.draining.is_set():
                added.append((b"connection", b"close"))
            message["headers"] = [*message["headers"], *added]
        elif self.unread and not self.stalled and not message.get("more_body"):
            await self._send({**message, "more_body": True})
            await self._discard_body()
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _discard_body(self) -> None:
        """Read the rest of the body. Closing while the client still sends would reset it, and lose it the answer."""
        self.share.release()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.service.settings.body_timeout):
                while (await self.receive()).get("more_body"):
                    pass


def _has_valid_host(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """RFC 9112 (section 3.2) asks for exactly one Host, which only a client older than HTTP/1.1 may leave out."""
    if (host := headers.get(b"host")) is None:
        return scope["http_version"] in ("0.9", "1.0")
    is_repeated = len(headers) < len(scope["headers"]) and sum(name == b"host" for name, _ in scope["headers"]) > 1
    return not is_repeated and _HOST.fullmatch(host) is not None


async def _refuse_host(scope: Scope, receive: Receive, send: Send) -> None:
    problem = malformed("The request must have one Host header, with a host's name or address and any port.", "Host")
    await Response(problem.document(), problem.status, media_type=PROBLEM)(scope, receive, send)


class Gateway:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.service = app, service
        self.logs = service.settings.log_level in ("debug", "info")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        method, visit = scope["method"], Visit(self.service, scope, receive, send)
        # HEAD becomes GET only in a copy, as uvicorn must still see it to leave the body out.
        scope = {**scope, "visit": visit, "method": "GET" if method == "HEAD" else method}
        # A final slash is ignored. A redirect would name http:// behind a proxy that ends TLS.
        scope["path"] = scope["path"].rstrip("/") or "/"
        app = self.app if _has_valid_host(scope, visit.headers) else _refuse_host
        try:
            await app(scope, receive, visit.send)
        finally:
            visit.share.release()
            if visit.status == 503:  # so that there is room on the next try
                self.service.budget.turn_a_laggard_away()
            seconds = time.perf_counter() - started
            _metrics.record(getattr(scope.get("route"), "path", "other"), visit.status, seconds)
            if self.logs:
                fields = {"request_id": visit.id.decode(), "method": method, "path": scope["path"][:200]}
                log_request(fields | {"status": visit.status, "seconds": round(seconds, 6)})

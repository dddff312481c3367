"""uvicorn's HTTP protocol, with what an application cannot enforce: one request at a time on a connection, a fair share
of the event loop for each connection, and limits on their number, on headers and on a stalled reader.

It relies on uvicorn's internals, which is why pyproject.toml pins that to one minor release.
"""

import asyncio
import re
import select
import socket
import time

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ._problems import PROBLEM, Problem, malformed, overloaded
from ._settings import from_environment

KEEP_ALIVE_SECONDS = 75  # longer than a proxy's usual 60, so that the proxy is the one to close
_LONGEST_HEAD = 64 << 10
_PROGRESS = 64 << 10
"""A client that has sent this many more bytes is keeping up."""
_SLICE = 16 << 10
_TURN_SECONDS = 0.0005
_CROWDED = overloaded("connections (max_connections)")
_WATCH_SECONDS = 0.05
_HANGUP = getattr(select, "POLLRDHUP", select.POLLHUP)  # a close; but outside Linux, only a reset
_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)  # Linux's number, which conda's Python does not name
_BLANK_LINE = re.compile(rb"\A\r?\n|\n\r\n")
"""A blank line ends a head or a chunked body. Its first bytes may have come in the previous piece."""


class _Flow(FlowControl):
    """Reading also stays paused while there is a backlog to parse."""

    def __init__(self, transport: asyncio.Transport) -> None:
        super().__init__(transport)
        self.backlog = bytearray()
        self.progress_at = time.monotonic()

    def resume_reading(self) -> None:
        if self.read_paused and len(self.backlog) <= _SLICE:
            self.progress_at = time.monotonic()  # it was not the client that kept us waiting
            super().resume_reading()


class GuardedProtocol(HttpToolsProtocol):
    flow: _Flow
    _body_left = 0
    """The bytes that are still to come, if the body has a Content-Length."""
    _framing = 0
    """How many bytes in a row were not body, but a head, a chunk's header or trailers."""
    _received = 0
    _in_head = False
    _timer: asyncio.TimerHandle | None = None
    _stall: asyncio.TimerHandle | None = None
    _watch: asyncio.TimerHandle | None = None
    _next_turn: asyncio.Handle | None = None

    # The connection

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow, self._timer = _Flow(transport), self._abort_in(0)
        # Without this, the kernel takes megabytes of an answer at once, and a steady reader seems to stall in between.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, _NOTSENT_LOWAT, 512 << 10)
        if len(self.connections) > from_environment().max_connections:
            max(self.connections, key=GuardedProtocol._idleness).turn_away(_CROWDED)  # type: ignore[arg-type, union-attr]

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._timer, self._stall, self._watch, self._next_turn)):
            timer.cancel()
        self.flow.backlog.clear()
        super().connection_lost(exc)

    def _abort_in(self, seconds: float) -> asyncio.TimerHandle:
        return self.loop.call_later(seconds + from_environment().body_timeout, self.transport.abort)

    def pause_writing(self) -> None:
        self._stall, self.flow.progress_at = self._abort_in(0), time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        if self._stall:
            self._stall.cancel()
        super().resume_writing()

    def shutdown(self) -> None:
        if self.cycle is None or self._in_head:  # its request is on the way, and closing now would reset it
            self.loop.call_later(1, super().shutdown)
        else:
            super().shutdown()

    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def lag(self) -> float:
        """Return how many seconds the client has kept us waiting, to send or to read."""
        awaits_bytes = (self._is_between_requests() or self.cycle.more_body) and not self.flow.read_paused
        return time.monotonic() - self.flow.progress_at if awaits_bytes or self.flow.write_paused else 0.0

    def _idleness(self) -> float:
        """Return the lag, plus a second if no request is under way. The idlest connection makes way for a new one."""
        return self.lag() + self._is_between_requests()

    def has_whole_body(self) -> bool:
        return not self.cycle.more_body

    def is_gone(self) -> bool:
        return self.cycle.disconnected

    def turn_away(self, problem: Problem) -> None:
        """Answer, unless that would break into another answer, and hang up."""
        self.connections.discard(self)
        is_answering = not self._is_between_requests() and self.cycle.response_started
        if is_answering or self.transport.is_closing() or self.transport.get_write_buffer_size():
            return self.transport.abort()
        body = problem.document()
        headers = problem.headers | {"Content-Type": PROBLEM, "Content-Length": len(body), "Connection": "close"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.transport.write(STATUS_LINE[problem.status] + lines.encode() + b"\r\n" + body)
        self.transport.close()  # an abort could drop what was just written

    # From bytes to requests

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._received += len(data)
        if self._received >= _PROGRESS:
            self._received, self.flow.progress_at = 0, time.monotonic()
        if len(data) <= self._body_left and not self.flow.backlog:
            self._feed(data)
        else:
            self.flow.backlog += data
            if not self._next_turn:
                self._parse()
            elif len(self.flow.backlog) > _SLICE:
                self.flow.pause_reading()

    def _parse(self) -> None:
        """Feed the parser the backlog. It cannot be paused, so it gets no more than the request being answered."""
        backlog, until = self.flow.backlog, time.monotonic() + _TURN_SECONDS
        self._next_turn = None
        while backlog and (self._is_between_requests() or self.cycle.more_body) and not self.transport.is_closing():
            if time.monotonic() > until:
                self._next_turn = self.loop.call_soon(self._parse)
                break
            blank = None if self._body_left else _BLANK_LINE.search(backlog, 0, _SLICE)
            data = backlog[: blank.end() if blank else self._body_left or _SLICE]
            del backlog[: len(data)]
            self._feed(data)
        if len(backlog) > _SLICE:
            self.flow.pause_reading()
            self._watch = self._watch or self.loop.call_later(_WATCH_SECONDS, self._check_for_hangup)
        elif self.flow.read_paused and (self.cycle is None or len(self.cycle.body) <= HIGH_WATER_LIMIT):
            self.flow.resume_reading()

    def _check_for_hangup(self) -> None:
        """Abort if the caller has left, which the event loop does not notice while reading is paused."""
        self._watch = None
        if len(self.flow.backlog) > _SLICE and not self.transport.is_closing():
            poll = select.poll()
            poll.register(self.transport.get_extra_info("socket"), _HANGUP)
            if poll.poll(0):
                return self.transport.abort()
            self._watch = self.loop.call_later(_WATCH_SECONDS, self._check_for_hangup)

    def _feed(self, data: bytes | bytearray) -> None:
        self._framing += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            self.flow.backlog[:0] = self._head_without_upgrade() + data[offer.args[0] :]
        except httptools.HttpParserError:
            self.turn_away(malformed("The request is not valid HTTP/1.1.", "request"))
        if self._framing > _LONGEST_HEAD:
            detail = f"The request's line and headers must be at most {_LONGEST_HEAD} bytes."
            self.turn_away(malformed(detail, "request"))

    def _head_without_upgrade(self) -> bytes:
        """Start a new parser, and return the request's head without its offer to upgrade.

        The old parser takes all that follows the offer, the body included, for another protocol. RFC 9110 lets a
        server ignore the offer.
        """
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [name + b": " + value for name, value in self.headers if name != b"upgrade"]
        self.parser, self._framing = httptools.HttpRequestParser(self), 0
        return b"\r\n".join([line, *headers, b"", b""])

    # The parser's callbacks

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["client_link"], self._in_head = self, True  # type: ignore[typeddict-unknown-key]

    def on_headers_complete(self) -> None:
        if self.parser.get_method() == b"CONNECT":  # an upgrade by its method, which cannot be ignored
            raise httptools.HttpParserError
        if self.parser.should_upgrade():
            return
        self._body_left = int(dict(self.headers).get(b"content-length", 0))
        self._framing, self._in_head, self.flow.progress_at = 0, False, time.monotonic()
        if self._timer:
            self._timer.cancel()
        if self.expect_100_continue and self.parser.get_http_version() != "1.1":
            self.expect_100_continue = False  # an HTTP/1.0 client would take the 100 for its answer
        super().on_headers_complete()
        self.headers = []  # trailers go here, and not among the request's headers

    def on_body(self, body: bytes) -> None:
        self._framing, self._body_left = 0, max(self._body_left - len(body), 0)
        self.cycle.body = self.cycle.body or b""  # type: ignore[assignment]  # as bytes, a chunk is not copied twice
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._timer, self.flow.progress_at = self._abort_in(KEEP_ALIVE_SECONDS), time.monotonic()
        super().on_response_complete()
        if self.flow.backlog and not self._next_turn:
            self._unset_keepalive_if_required()
            self._next_turn = self.loop.call_soon(self._parse)

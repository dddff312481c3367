"""Starting and stopping: the listening socket, the workers and the drain."""

import asyncio
import contextlib
import ctypes
import multiprocessing
import signal
import socket
import struct
from collections.abc import Callable
from types import FrameType

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ._logs import logging_config
from ._protocol import KEEP_ALIVE_SECONDS, GuardedProtocol
from ._settings import Settings

_SETTLE_SECONDS = 0.25
"""So long after the last handshake, every connection has been accepted."""

_SO_ATTACH_FILTER = 26
_DROP_SYN = [(0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 0xFFFFFFFF)]
"""This classic BPF program loads a packet's TCP flags, drops it if SYN is set, and otherwise keeps it."""


def _stop_handshakes(listener: socket.socket) -> None:
    """Closing a listener resets the connections in its queue, so first let it run dry. Only Linux can do this.

    A client that comes now tries again a second later, and is refused before it has sent anything.
    """
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _DROP_SYN))
    address = struct.pack("HP", len(_DROP_SYN), ctypes.addressof(program))
    with contextlib.suppress(OSError):
        listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, address)


class _OneWorker(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            for listener in server.sockets:
                _stop_handshakes(listener)
        await asyncio.sleep(_SETTLE_SECONDS)
        await super().shutdown(sockets)


def _supervise(config: uvicorn.Config, drain_seconds: float) -> None:
    listener = config.bind_socket()
    supervisor = Multiprocess(config, [listener])
    queue_signal = signal.getsignal(signal.SIGTERM)  # the supervisor's handler, for any signal
    assert callable(queue_signal)

    def let_go(number: int, frame: FrameType | None) -> None:
        """Close the listener, which would otherwise outlive the workers and queue connections that nobody accepts."""
        _stop_handshakes(listener)
        listener.close()

    def stop(number: int, frame: FrameType | None) -> None:
        queue_signal(number, frame)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, drain_seconds * (number == signal.SIGTERM) + 1e-3)

    signal.signal(signal.SIGALRM, let_go)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    supervisor.run()


def serve(settings: Settings) -> None:
    config = uvicorn.Config(
        "poolhouse_service._app:create_app",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http=GuardedProtocol,
        ws="none",
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=logging_config(settings.log_level),
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    if settings.workers > 1:
        return _supervise(config, settings.drain_seconds)
    server = _OneWorker(config)
    with contextlib.suppress(KeyboardInterrupt):
        server.run()
    if not server.started:
        raise SystemExit(STARTUP_FAILURE)


def watch_for_the_end(drain_seconds: float, start_draining: Callable[[], None]) -> None:
    """Make this worker keep serving for a while after SIGTERM. Only then does uvicorn stop accepting.

    A worker whose parent is killed stops at once, so that the port is free for the next.
    """
    loop, stop, parent = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM), multiprocessing.parent_process()
    assert callable(stop)

    def drain(number: int, frame: FrameType | None) -> None:
        start_draining()
        loop.call_soon_threadsafe(loop.call_later, drain_seconds + _SETTLE_SECONDS * bool(parent), stop, number, None)

    def orphaned(sentinel: int) -> None:
        loop.remove_reader(sentinel)
        start_draining()
        stop(signal.SIGTERM, None)

    signal.signal(signal.SIGTERM, drain)
    if parent and parent.sentinel:
        loop.add_reader(parent.sentinel, orphaned, parent.sentinel)

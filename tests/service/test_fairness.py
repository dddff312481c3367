"""No caller shuts out or starves the rest. Nothing here is timed: the work that is cut short would take days."""

import asyncio
import contextlib
import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from poolhouse import PoolError
from poolhouse._checkpoint import checkpoint
from poolhouse_client import Client, LimitError
from poolhouse_service._admission import Share
from poolhouse_service._budget import Budget
from poolhouse_service._lanes import Lanes
from poolhouse_service._settings import Settings
from tests.servers import Server, eventually

from .bodies import FOUR, RAW, TINY, head, refusal
from .wire import answer, echo_path, post, request

MIB = 1 << 20
HELD = "poolhouse_inflight_bytes"
ANY_WORK = ["--max-taps", str(2**62)]
DAYS = "op=lp&p=1.5&ksize=1500,1500&strides=1&padding=SAME&summation=row_major&data_format=HW"
ENDLESS = post(f"/pool?{DAYS}&dtype=uint8&shape=1500,1500", b"\7" * 1500**2)
LARGE_ANSWER = post("/pool?op=max&output_size=30000000&data_format=W&dtype=uint8&shape=1", b"x")


@pytest.fixture(scope="module")
def tight():
    with Server("--max-inflight-bytes", "32MiB", "--threads", "2", *ANY_WORK) as server:
        yield server


@pytest.fixture
def start(tight):
    """Open a connection that has sent these bytes. In the end all leave, and must then hold nothing."""
    with contextlib.ExitStack() as stack:

        def started(data):
            connection = stack.enter_context(tight.connect())
            connection.sendall(data)
            return connection

        yield started
    eventually(lambda: tight.metric(HELD) == 0)


def echo(server, size):
    return server.http.post(echo_path(size), content=b"\1" * size, headers=RAW)


@pytest.mark.sweep
def test_idle_uploads_hold_only_what_they_sent(server):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(server.connect()).sendall(head(256 * MIB) + b"partial")
        eventually(lambda: server.metric(HELD) == 20 * len(b"partial"))
        assert server.http.post("/pool", json=TINY).json() == FOUR
        assert echo(server, 40 * MIB).content == b"\1" * 40 * MIB


@pytest.mark.sweep
def test_uploads_that_stop_near_their_end_make_way(tight, start):
    stopped = start(head(16 * MIB) + bytes(15 * MIB))
    eventually(lambda: tight.metric(HELD) == 15 * MIB)
    assert echo(tight, 12 * MIB).content == b"\1" * 12 * MIB
    assert answer(stopped.makefile("rb"))[0] == 503


@pytest.mark.sweep
def test_an_answer_that_nobody_reads_makes_way(tight, start):
    assert start(LARGE_ANSWER).recv(12) == b"HTTP/1.1 200"
    assert tight.http.post("/pool", json=TINY).json() == FOUR
    assert echo(tight, 4 * MIB).content == b"\1" * 4 * MIB


@pytest.mark.sweep
def test_a_budget_that_work_holds_refuses_only_large_requests(tight, start):
    start(post(f"/pool?{DAYS}&dtype=uint8&shape=4000,4000", b"\7" * 4000**2))
    eventually(lambda: tight.metric(HELD) > 30 * MIB)
    waiting = start(request(f"POST {echo_path(MIB)}", [f"Content-Length: {MIB}", "Expect: 100-continue"]))
    reply = echo(tight, MIB)
    assert (refusal(reply)[0], reply.headers["Retry-After"]) == (503, "1")
    assert answer(waiting.makefile("rb"))[0] == 503  # and it was never asked for its body
    assert echo(tight, 20_000).content == b"\1" * 20_000


@pytest.mark.sweep
def test_long_work_leaves_room_for_others(tight, start):
    large = post(f"/pool?{DAYS}&dtype=uint8&shape=2700,2700", b"\7" * 2700**2)
    (refused,), _, _ = select.select([start(large), start(large)], [], [], 60)
    assert b"long work" in answer(refused.makefile("rb"))[1]
    assert echo(tight, 4 * MIB).content == b"\1" * 4 * MIB


def test_a_caller_that_leaves_is_counted_as_499(tight, start):
    left = 'poolhouse_requests_total{route="/pool",status="499"}'
    before, connection = tight.metric(left), start(ENDLESS)
    eventually(lambda: tight.metric(HELD) >= 2 * 1500**2)
    connection.close()
    eventually(lambda: tight.metric(left) == before + 1)


def test_more_uploads_than_fit_wait_their_turn(tight):
    def call(mark):
        body = bytes([mark]) * (5 * MIB + mark)
        with tight.connect() as connection:
            connection.sendall(post(echo_path(len(body)), body))
            return answer(connection.makefile("rb")) == (200, body)

    with ThreadPoolExecutor(24) as callers:
        assert all(callers.map(call, range(48)))


@pytest.mark.sweep
def test_short_requests_pass_long_ones_which_stop_when_their_callers_leave(tight, start):
    for _ in range(3):
        start(ENDLESS)
    start(ENDLESS + request("GET /healthz") * 3)  # what is pipelined behind it must not hide that it has left
    eventually(lambda: tight.metric(HELD) >= 4 * 2 * 1500**2)
    assert tight.http.post("/shape", json=TINY).json()["shape"] == [1, 1, 1, 1]
    assert echo(tight, MIB).content == b"\1" * MIB
    slow = {"op": "lp", "p": 1.5, "output_size": 3_000_000, "data_format": "W", "dtype": "uint8", "shape": 1}
    assert tight.http.post("/pool", params=slow, content=b"\4", headers=RAW).content == b"\4" * 3_000_000


@pytest.mark.sweep
def test_the_deadline_is_a_limit_that_is_not_retried():
    with Server("--max-compute-seconds", "0.2", *ANY_WORK) as server, Client(server.url) as client:
        assert client.info()["limits"]["max_compute_seconds"] == 0.2
        layer = {"op": "lp", "p": 1.5, "ksize": 1500, "strides": 1, "padding": "SAME", "summation": "row_major"}
        for call in (client.pool, client.compare):
            with pytest.raises(LimitError, match="max_compute_seconds"):
                call(np.ones((1, 1500, 1500, 1), np.uint8), **layer)
        noise = np.random.default_rng(0).integers(0, 2**16, 1 << 24, np.uint16)
        with pytest.raises(LimitError, match="max_compute_seconds"):  # in the middle of one block's sort
            client.downsample(noise, noise.size, op="mode")
        assert server.http.post("/pool", json=TINY).json() == FOUR


@pytest.mark.sweep
def test_a_steady_link_finishes_however_long_it_takes():
    body = bytes(range(256)) * (12 * MIB // 256)
    with Server("--body-timeout", "1.5") as server, socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        connection.connect(("127.0.0.1", server.port))
        data, received = post(echo_path(len(body)), body, ["Connection: close"]), bytearray()
        for done in range(0, len(data), MIB // 4):
            connection.sendall(data[done : done + MIB // 4])
            time.sleep(0.04)
        while piece := connection.recv(MIB // 4, socket.MSG_WAITALL):
            received += piece
            time.sleep(0.04)
        assert received.startswith(b"HTTP/1.1 200") and received.endswith(body)


@pytest.mark.sweep
def test_pipelines_take_turns_with_other_callers():
    """The log has the order: a probe is answered while the pipelines have barely begun."""
    with Server() as server, contextlib.ExitStack() as stack:
        stop = threading.Event()

        def drain(connection):
            while not stop.is_set() and connection.recv(MIB):
                pass

        connections = [stack.enter_context(server.connect()) for _ in range(10)]
        readers = stack.enter_context(ThreadPoolExecutor(len(connections)))
        stack.callback(stop.set)
        for connection in connections:
            connection.sendall(request("GET /v2") * 2500)
            readers.submit(drain, connection)
        assert server.http.get("/healthz").is_success
        eventually(lambda: "/healthz" in server.log.read_text())
        assert server.log.read_text().partition("/healthz")[0].count('"/v2"') < 10 * 2500 // 2


def test_a_pipeline_is_read_no_faster_than_it_is_answered(tight, start):
    connection = start(ENDLESS)
    connection.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(64):
            connection.sendall(request("GET /healthz") * (MIB // 36))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))  # leave with a reset


def test_endless_trailers_are_refused(server):
    with server.connect() as connection:
        connection.sendall(post(echo_path(1), b"x", chunk=1)[:-2] + b"Trailer: value\r\n" * 6000)
        assert answer(connection.makefile("rb"))[0] == 400


@pytest.mark.sweep
def test_the_idlest_connection_makes_way_at_the_cap():
    with Server("--max-connections", "8") as server, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(30)]
        for connection in idle[:22]:
            status, body = answer(connection.makefile("rb"))
            assert (status, json.loads(body)["status"]) == (503, 503)
        assert server.http.post("/pool", json=TINY).json() == FOUR
        idle[-1].sendall(request("GET /healthz"))
        assert answer(idle[-1].makefile("rb"))[0] == 200


def test_a_refusal_at_a_checkpoint_stands_even_if_the_work_catches_it():
    def work():
        with contextlib.suppress(PoolError):
            while True:
                checkpoint()
        return "an answer that lacks a layer"

    async def run():
        share = Share(Settings(), Budget(MIB, 30), None)
        return await Lanes(1, deadline=0.001).run(work, share, asyncio.Event().wait())

    with pytest.raises(PoolError, match="max_compute_seconds"):
        asyncio.run(run())

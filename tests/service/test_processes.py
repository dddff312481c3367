"""Workers, signals and the port."""

import collections
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Server, eventually

from .bodies import head, refusal
from .wire import answer, echo_path, post


def all_started(server, workers):
    eventually(lambda: server.log.read_text().count("startup complete") == workers)


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.sweep
def test_sigterm_fails_readiness_and_answers_what_was_accepted(workers):
    with Server("--drain-seconds", "5", "--workers", workers) as server, server.connect() as connection:
        connection.sendall(head(4) + b"ab")
        eventually(lambda: server.metric("poolhouse_inflight_bytes") > 0)
        server.process.terminate()
        assert refusal(eventually(lambda: (reply := server.http.get("/readyz")).is_error and reply))[0] == 503
        assert server.http.get("/healthz").is_success
        eventually(lambda: "Waiting for connections" in server.log.read_text())
        connection.sendall(b"cd")
        assert connection.makefile("rb").read().endswith(b"\r\n\r\nabcd")
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.sweep
def test_sigterm_under_load_resets_no_connection(workers):
    def call_until_refused(mark):
        seen, body = collections.Counter(), bytes([mark]) * 1000
        for _ in range(100_000):
            try:
                with server.connect() as connection:
                    connection.sendall(post(echo_path(1000), body))
                    seen[answer(connection.makefile("rb")) == (200, body)] += 1
            except ConnectionRefusedError:
                return seen
        raise AssertionError("the service never stopped")

    with Server("--drain-seconds", "0.3", "--workers", workers) as server, ThreadPoolExecutor(8) as threads:
        all_started(server, workers)
        callers = threads.map(call_until_refused, range(8))
        eventually(lambda: server.metric('poolhouse_requests_total{route="/pool"') > 200)
        server.process.terminate()
        assert set(sum(callers, collections.Counter())) == {True}
        assert server.process.wait(60) == 0


@pytest.mark.sweep
def test_workers_give_up_the_port_when_their_parent_is_killed():
    def port_is_free():
        try:
            socket.create_server(("127.0.0.1", server.port)).close()
        except OSError:
            return False
        return True

    with Server("--workers", "2", "--drain-seconds", "600") as server:
        all_started(server, 2)
        server.process.kill()
        assert eventually(port_is_free)


@pytest.mark.sweep
def test_a_second_ctrl_c_ends_running_work():
    endless = "/pool?op=lp&p=1.5&ksize=1500&strides=1&padding=SAME&summation=row_major&data_format=HW&dtype=uint8"
    with Server("--max-taps", 2**62) as server, server.connect() as connection:
        connection.sendall(post(f"{endless}&shape=1500,1500", b"\7" * 1500**2))
        eventually(lambda: server.metric("poolhouse_inflight_bytes") >= 2 * 1500**2)
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: "Waiting for connections" in server.log.read_text())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0

"""Two replicas behind nginx, restarted and killed under load."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import poolhouse
from poolhouse_client import Client
from tests.cases import assert_same
from tests.servers import ROOT, Server, eventually, free_port
from tests.service.wire import answer, request

ANSWERED = 'poolhouse_requests_total{route="/pool",status="200"}'
MOST_CALLS = 50_000


def proxy(folder, ports):
    front, site = free_port(), (ROOT / "deploy/nginx.conf").read_text()
    for theirs, ours in zip(("8001", "8002", "8000"), [*ports, front], strict=True):
        site = site.replace(f":{theirs}", f":{ours}")
    paths = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"user root; daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
    )
    return Server(command=["nginx", "-e", "stderr", "-c", folder / "nginx.conf"], port=front)


def test_the_metrics_are_not_published(tmp_path):
    with Server() as replica, proxy(tmp_path, [replica.port] * 2) as front:
        for path in ("/metrics", "/metrics/", "//metrics", "/%6detrics", "/metrics%0a", "/v2/../metrics", "/metrics?a"):
            with front.connect() as connection:
                connection.sendall(request(f"GET {path}"))
                assert answer(connection.makefile("rb"))[0] == 404, path
        assert front.http.get("/info").is_success and replica.http.get("/metrics").is_success


def test_no_call_is_lost(tmp_path):
    stop = threading.Event()

    def call_steadily(seed):
        random = np.random.default_rng(seed)
        with Client(front.url) as client:
            for count in range(MOST_CALLS):
                if stop.is_set():
                    return count
                x = random.integers(0, 256, (1, 96, 96, 16), np.uint8)
                assert_same(client.pool(x, op="avg", ksize=3), poolhouse.pool(x, op="avg", ksize=3))
        raise AssertionError("the load ended before the restarts did")

    with contextlib.ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(3))
        replicas = [stack.enter_context(Server("--drain-seconds", "0.5")) for _ in range(2)]
        front = stack.enter_context(proxy(tmp_path, [replica.port for replica in replicas]))
        stack.callback(stop.set)
        callers = [threads.submit(call_steadily, seed) for seed in range(3)]
        for at, signal in [(0, "terminate"), (1, "terminate"), (0, "kill")]:
            eventually(lambda: all(replica.metric(ANSWERED) > 20 for replica in replicas))
            getattr(replicas[at].process, signal)()
            replicas[at].process.wait(60)
            replicas[at] = stack.enter_context(Server("--drain-seconds", "0.5", port=replicas[at].port))
        eventually(lambda: replicas[0].metric(ANSWERED) > 20)
        stop.set()
        assert sum(caller.result() for caller in callers) > 100

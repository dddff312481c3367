"""What one caller can do to the others, with the default settings."""

import argparse
import contextlib
import json
import multiprocessing
import selectors
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from poolhouse_client import Client, UnavailableError
from tests.servers import Server, eventually
from tests.service.bodies import TINY, head, tensor
from tests.service.processes import status_mib
from tests.service.wire import post, request

from .timing import machine, table

MIB = 1 << 20
LONG = {
    "250M outputs": post("/pool?op=lp&p=1.5&output_size=250000000,1,1&data_format=DHW&dtype=uint8&shape=1,1,1", b"\7"),
    "one window": post(
        f"/pool?op=lp&p=1.5&output_size=1&data_format=W&dtype=uint8&shape={200 * MIB}", b"\7" * 200 * MIB
    ),
    "a JSON answer": post(
        "/pool?op=max&output_size=40000000&data_format=W&dtype=float32&shape=1", b"pool", ["Accept: application/json"]
    ),
    "a JSON body": post(
        "/pool",
        b'{"op": "max", "ksize": 2, "data_format": "W", "input": {"data": [%b1]}}' % (b"1e-39," * 30_000_000),
        kind="application/json",
    ),
    "/compare": post(
        "/compare",
        json.dumps(
            {
                "input": tensor(np.full((1, 1500, 1500, 1), 7, np.float32)),
                "op": "lp",
                "p": 1.5,
                "ksize": 7,
                "strides": 1,
            }
        ).encode(),
        kind="application/json",
    ),
    "/compare with outputs": post(
        "/compare",
        json.dumps(
            TINY | {"op": "avg", "ksize": None, "output_size": 362, "dialects": "all", "outputs": True}
        ).encode(),
        kind="application/json",
    ),
}


def answers_per_second(server, clients, seconds):
    """Counted after a warm-up, while all the clients are still sending. Also the calls that failed."""
    x, ends, failures = np.ones((1, 4096, 4096, 1), np.float32), [], []
    begin = time.monotonic() + 5

    def call_steadily(_):
        with Client(server.url) as client:
            while time.monotonic() < begin + seconds:
                try:
                    client.pool(x, op="avg", ksize=2)
                    ends.append(time.monotonic())
                except UnavailableError as error:
                    failures.append(error)

    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(call_steadily, range(clients)))
    return sum(begin <= end < begin + seconds for end in ends) / seconds, len(failures)


def slowest(call, seconds=2):
    """Milliseconds."""
    waits, until = [], time.monotonic() + seconds
    while time.monotonic() < until:
        began = time.perf_counter()
        call().raise_for_status()
        waits.append(time.perf_counter() - began)
        time.sleep(0.02)
    return max(waits) * 1e3


def work_after_leaving(server, data):
    """Milliseconds from a caller's close until its request has ended."""
    ended = server.log.read_text().count('"status":499')
    with server.connect() as connection:
        connection.sendall(data)
        time.sleep(0.3)
    left = time.perf_counter()
    while server.log.read_text().count('"status":499') == ended and time.perf_counter() < left + 60:
        time.sleep(0.001)
    return (time.perf_counter() - left) * 1e3


def pipeline(server, connections, started):
    """Send 8,000 requests down each connection, and read the answers until the process is ended."""
    selector = selectors.DefaultSelector()
    for _ in range(connections):
        connection = server.connect()
        selector.register(connection, selectors.EVENT_READ)
        threading.Thread(target=connection.sendall, args=[request("GET /healthz") * 8000]).start()
    started.set()
    while events := selector.select(5):
        for key, _ in events:
            key.fileobj.recv(MIB)


def peak_at_the_cap():
    """MiB, with a small budget: far more connections than the cap send what they can, and read nothing."""
    floods = [request("GET /openapi.json") * 30_000, head(8 * MIB) + bytes(MIB)]
    with Server("--max-inflight-bytes", "16MiB") as server, contextlib.ExitStack() as stack:
        for at in range(1024):
            connection = stack.enter_context(server.connect())
            connection.setblocking(False)
            with contextlib.suppress(OSError):
                connection.send(floods[at % 8 == 0])
        time.sleep(5)
        return status_mib(server.process.pid, "VmHWM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="for each number of clients")
    args = parser.parse_args()
    rows = []
    with Server() as server:
        (few, _), (many, failed) = (answers_per_second(server, clients, args.seconds) for clients in (4, 40))
        rate = f"{many:.1f} answers a second, {many / few:.0%} of what 4 get; {failed} calls fail"
        rows.append(["40 default clients send 64 MiB images", rate])

        stops = {name: work_after_leaving(server, data) for name, data in LONG.items()}
        rows.append(
            [
                "a caller leaves",
                "its work ends after " + ", ".join(f"{ms:.0f} ms ({name})" for name, ms in stops.items()),
            ]
        )

        with contextlib.ExitStack() as stack:
            for _ in range(4):
                stack.enter_context(server.connect()).sendall(LONG["250M outputs"])
            wait = slowest(lambda: server.http.post("/shape", json=TINY))
        rows.append(["four requests compute for a minute", f"`/shape` takes at most {wait:.0f} ms"])
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)

        fork = multiprocessing.get_context("fork")
        started = fork.Event()
        flood = fork.Process(target=pipeline, args=(server, 40, started))
        flood.start()
        started.wait()
        wait = slowest(lambda: server.http.get("/healthz"))
        flood.kill()
        rows.append(["40 connections each pipeline 8,000 GETs", f"`/healthz` takes at most {wait:.0f} ms"])
    rows.append(["1,024 connections flood a budget of 16 MiB", f"peak memory is {peak_at_the_cap()} MiB of 276"])
    print(machine(), table(["when", "then"], rows), sep="\n\n")


if __name__ == "__main__":
    main()

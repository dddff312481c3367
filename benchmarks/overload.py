"""Ten times the admitted load of maximum-size bodies, under a memory cap: answers, peak memory, and /healthz."""

import argparse
import collections
import http.client
import json
import multiprocessing
import resource
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.servers import Server
from tests.service.bodies import npy

MIB = 1 << 20


def request(form, size):
    """The path, the type and a body just within `size`."""
    if form == "npy":
        x = np.random.default_rng(0).random((1, (size - 128) // (4 * 1024 * 16), 1024, 16), np.float32)
        return "/pool?op=max&ksize=2", "application/x-npy", npy(x)
    row = json.dumps(np.random.default_rng(0).random(4096).tolist())[1:-1].encode()
    rows = (size - 200) // (len(row) + 1)
    head = f'{{"op": "max", "ksize": 2, "data_format": "HW", "input": {{"shape": [{rows}, 4096], "data": ['.encode()
    return "/pool", "application/json", head + b",".join([row] * rows) + b"]}}"


def send(port, path, content_type, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    connection.request("POST", path, body, {"Content-Type": content_type})
    reply, checksum = connection.getresponse(), 0
    while piece := reply.read(MIB):
        checksum = zlib.crc32(piece, checksum)
    connection.close()
    return reply.status, checksum


def load(port, form, size, clients, seconds, started):
    """In a process of its own, so that it does not hold up the probe."""
    one = request(form, size)
    status, want = send(port, *one)
    assert status == 200
    until = time.monotonic() + seconds
    started.set()

    def client(_):
        seen = collections.Counter()
        while time.monotonic() < until:
            status, checksum = send(port, *one)
            seen["wrong" if status == 200 and checksum != want else status] += 1
        return seen

    with ThreadPoolExecutor(clients) as threads:
        return dict(sum(threads.map(client, range(clients)), collections.Counter()))


def measure(form, body, inflight, seconds):
    bound = int(1.25 * inflight) + 256 * MIB  # docs/operating.md
    clients = 10 * max(1, inflight // body)
    with (
        Server("--max-body-bytes", body, "--max-inflight-bytes", inflight) as server,
        multiprocessing.Manager() as manager,
    ):
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (bound, bound))
        started, waits = manager.Event(), []
        with multiprocessing.Pool(1) as apart:
            result = apart.apply_async(load, (server.port, form, body, clients, seconds, started))
            started.wait(120)
            while not result.ready():
                begun = time.perf_counter()
                server.http.get("/healthz").raise_for_status()
                waits.append((time.perf_counter() - begun) * 1e3)
                time.sleep(0.05)
            answers = result.get()
        peak = int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    print(
        f"{form}, {clients} clients: answers {answers}; peak {peak // MIB} MiB of {bound // MIB};"
        f" /healthz median {np.median(waits):.0f} ms, slowest {max(waits):.0f} ms"
    )
    assert set(answers) <= {200, 503} and peak <= bound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--body-mib", type=int, default=256)
    parser.add_argument("--inflight-mib", type=int, default=1024)
    args = parser.parse_args()
    for form in ("npy", "json"):
        measure(form, args.body_mib * MIB, args.inflight_mib * MIB, args.seconds)


if __name__ == "__main__":
    main()

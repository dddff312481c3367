"""Loads that press on the service's memory bound: the answers, the peak memory with child processes, and /healthz."""

import argparse
import collections
import functools
import http.client
import json
import multiprocessing
import resource
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from onnx import numpy_helper

from tests.servers import Server
from tests.service import models
from tests.service.bodies import npy
from tests.service.processes import resident_mib, status_mib
from tests.small_model import small_model

from .timing import machine, table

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


def largest_bodies(form, port, args):
    """Ten times the load that is admitted. Each answer is held against an unloaded one."""
    one = request(form, args.body_mib * MIB)
    status, want = send(port, *one)
    assert status == 200
    until, clients = time.monotonic() + args.seconds, 10 * max(1, args.inflight_mib // args.body_mib)

    def client(_):
        seen = []
        while time.monotonic() < until:
            status, checksum = send(port, *one)
            seen.append("wrong" if status == 200 and checksum != want else status)
        return seen

    with ThreadPoolExecutor(clients) as threads:
        return [status for seen in threads.map(client, range(clients)) for status in seen]


def statuses(port, path, bodies, at_once, content_type="application/json"):
    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(lambda body: send(port, path, content_type, body)[0], bodies))


def freed_memory(port, args):
    """Many threads free arrays that the allocator may keep. Then larger requests need most of the budget."""
    layer = {"input": {"dtype": "int8", "data": [1, 2, 3]}, "op": "max", "data_format": "W"}
    sizes = [200_000] * 48 + [4_000_000 - 20_000 * at for at in range(40)]
    bodies = [json.dumps(layer | {"output_size": size}).encode() for size in sizes]
    seen = statuses(port, "/compare", bodies[:48], 24) + statuses(port, "/compare", bodies[48:], 1)
    large = {"input": {"shape": [1, 3400, 3400, 1], "dtype": "float64"}, "op": "avg", "ksize": 2, "count": 1}
    seen += statuses(port, "/vectors", [json.dumps(large).encode()], 1)
    path = "/pool?op=max&output_size=30000000&data_format=W&dtype=float64&shape=1"
    return seen + statuses(port, path, [bytes(8)] * 4, 4, "application/octet-stream")


def audits(make_model, count, port, args):
    return statuses(port, "/audit", [make_model()] * count, count)


def weighty_model():
    return models.model_of([], initializer=[numpy_helper.from_array(np.zeros(50 * MIB, np.uint8), "weights")])


LOADS = {
    "npy": ("the largest `.npy` bodies", functools.partial(largest_bodies, "npy")),
    "json": ("the largest bodies of JSON numbers", functools.partial(largest_bodies, "json")),
    "freed": ("88 large `/compare`, then a `/vectors`, then four `/pool` of 229 MiB", freed_memory),
    "audits": ("40 audits of a small model", functools.partial(audits, small_model, 40)),
    "weights": ("40 audits of a 50 MiB model", functools.partial(audits, weighty_model, 40)),
    "nodes": ("an audit of 100,000 nodes", functools.partial(audits, functools.partial(models.chain, 100_000), 1)),
    "functions": (
        "a 3 KB model whose functions expand to 4 million tensors",
        functools.partial(audits, models.multiplied, 1),
    ),
    "inference": ("4 models whose shape inference needs terabytes", functools.partial(audits, models.doubling, 4)),
}


def measure(name, args):
    """The load comes from a process of its own, so that it does not hold up the probe."""
    (label, load), bound = LOADS[name], int(1.25 * args.inflight_mib) + 256  # docs/reference/settings.md
    limits = "--max-body-bytes", args.body_mib * MIB, "--max-inflight-bytes", args.inflight_mib * MIB
    with Server(*limits) as server, multiprocessing.Pool(1) as apart:
        pid, waits, sizes = server.process.pid, [], []
        if name in ("npy", "json"):
            resource.prlimit(pid, resource.RLIMIT_DATA, (bound * MIB, bound * MIB))
        result = apart.apply_async(load, (server.port, args))

        def sample_memory():
            while not result.ready():
                sizes.append(resident_mib(pid))
                time.sleep(0.05)

        threading.Thread(target=sample_memory).start()
        while not result.ready():
            begun = time.perf_counter()
            server.http.get("/healthz").raise_for_status()
            waits.append((time.perf_counter() - begun) * 1e3)
            time.sleep(0.05)
        answers = collections.Counter(result.get())
        time.sleep(3)
        peak, idle = max([*sizes, status_mib(pid, "VmHWM")]), resident_mib(pid)
    seen = ", ".join(f"{count} with {status}" for status, count in answers.most_common())
    row = [label, seen, f"{peak} MiB", f"{idle} MiB", f"{np.median(waits):.0f} ms, {max(waits):.0f} ms"]
    return row, set(answers) <= {200, 413, 422, 503} and peak <= bound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", nargs="+", choices=list(LOADS), default=list(LOADS))
    parser.add_argument("--seconds", type=int, default=60, help="for each load of the largest bodies")
    parser.add_argument("--body-mib", type=int, default=256)
    parser.add_argument("--inflight-mib", type=int, default=1024)
    args = parser.parse_args()
    rows, verdicts = zip(*(measure(name, args) for name in args.loads), strict=True)
    headings = ["load", "answers by status", "peak memory", "idle afterwards", "`/healthz`, median and slowest"]
    print(machine(), table(headings, rows), sep="\n\n")
    assert all(verdicts), "an answer was wrong, or the memory passed its bound"


if __name__ == "__main__":
    main()

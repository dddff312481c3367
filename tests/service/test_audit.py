import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import numpy_helper

import poolhouse
from tests.servers import Server, eventually
from tests.small_model import small_model

from . import models
from .bodies import refusal
from .processes import children
from .wire import post

MODEL = small_model()


@pytest.mark.parametrize("form", [None, "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"])
@pytest.mark.sweep
def test_the_body_is_the_file_whatever_its_type(http, form):
    reply = http.post("/audit", content=MODEL, headers={"Content-Type": form} if form else {})
    assert reply.json() == poolhouse.audit(MODEL)


@pytest.mark.parametrize("query", ["to=tosa,onnx/fused", "to=tosa&to=onnx%2Ffused", "to=TOSA,+onnx/fused"])
@pytest.mark.sweep
def test_runtimes_in_the_query(http, query):
    reply = http.post(f"/audit?{query}", content=gzip.compress(MODEL), headers={"Content-Encoding": "gzip"})
    assert list(reply.json()["layers"][0]["targets"]) == ["tosa", "onnx/fused"]


def test_refusals(http, tmp_path):
    def refused(query="", **request):
        problem = http.post(f"/audit{query}", **request).json()
        return problem["status"], problem["parameter"]

    assert refused("?to=caffe", content=MODEL) == (422, "to")
    assert refused("?target=onnx", content=MODEL) == (422, "target")
    assert refused(files={"model": MODEL}) == (415, "Content-Type")
    (tmp_path / "m.onnx").write_bytes(MODEL)
    for body in (b"", b"{}", MODEL[:40], bytes(tmp_path / "m.onnx")):
        assert refused(content=body) == (422, "model")


@pytest.mark.sweep
def test_a_damaged_file_is_answered_or_refused(http):
    for at in range(0, len(MODEL), 7):
        damaged = MODEL[:at] + bytes([MODEL[at] ^ (1 << at % 8)]) + MODEL[at + 1 :]
        assert http.post("/audit?to=tflite", content=damaged).status_code in (200, 422), at


@pytest.mark.parametrize("limit", [("--max-taps", "1000"), ("--max-inflight-bytes", "256KiB")])
@pytest.mark.sweep
def test_limits(limit):
    with Server(*limit) as server:
        reply = server.http.post("/audit", content=MODEL)
        assert (reply.status_code, reply.json()["parameter"]) == (413, "model")
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)


def test_a_small_file_that_expands_is_refused(http):
    assert refusal(http.post("/audit", content=models.multiplied())) == (422, "model")


@pytest.mark.sweep
def test_a_budget_that_cannot_hold_the_child_refuses_it():
    with Server("--max-inflight-bytes", "64MiB") as server:
        assert refusal(server.http.post("/audit", content=MODEL)) == (413, "model")


@pytest.mark.parametrize("weight", [0, 24 << 20])
@pytest.mark.sweep
def test_audits_wait_their_turn_for_a_child(weight):
    """The budget has room for one child, and the twelve larger bodies alone would fill it."""
    body = models.model_of([], initializer=[numpy_helper.from_array(np.zeros(weight, np.uint8), "weights")])
    counts, done = set(), threading.Event()
    with Server("--max-inflight-bytes", "512MiB") as server, ThreadPoolExecutor(13) as threads:

        def count_children():
            while not done.wait(0.02):
                counts.add(len(children(server.process.pid)))

        threads.submit(count_children)
        try:
            replies = list(threads.map(lambda _: server.http.post("/audit?to=tosa", content=body), range(12)))
        finally:
            done.set()
        assert [reply.json() for reply in replies] == [poolhouse.audit(body, to="tosa")] * 12
        assert max(counts) == 1
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)


@pytest.mark.sweep
def test_callers_that_leave_the_line_hold_nothing():
    with Server("--max-inflight-bytes", "256MiB") as server:
        links = [server.connect() for _ in range(8)]
        for link in links:
            link.sendall(post("/audit", MODEL))
        eventually(lambda: children(server.process.pid))
        for link in links:
            link.close()
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0 and not children(server.process.pid))
        assert server.http.post("/audit", content=MODEL).is_success


@pytest.mark.sweep
def test_a_borrower_is_refused_when_other_work_keeps_the_memory():
    endless = "/pool?op=lp&p=1.5&ksize=1500&strides=1&padding=SAME&summation=row_major&data_format=HW&dtype=uint8"
    with Server("--max-inflight-bytes", "160MiB", "--max-taps", 2**62) as server, server.connect() as link:
        link.sendall(post(f"{endless}&shape=4000,4000", bytes(4000**2)))
        eventually(lambda: server.metric("poolhouse_inflight_bytes") > 30 << 20)
        assert server.http.post("/audit", content=MODEL).status_code == 503


def test_work_stops_when_the_caller_leaves(server):
    body, left = small_model(sizes=(900, 900), layers=800), 'poolhouse_requests_total{route="/audit",status="499"}'
    before = server.metric(left)
    with server.connect() as link:
        link.sendall(b"POST /audit HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        eventually(lambda: server.metric("poolhouse_inflight_bytes") > 2 * len(body), 10)
    eventually(lambda: server.metric(left) > before and server.metric("poolhouse_inflight_bytes") == 0, 10)

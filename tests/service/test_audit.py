import gzip

import pytest

import poolhouse
from tests.servers import Server, eventually
from tests.small_model import small_model

MODEL = small_model()


@pytest.mark.parametrize("form", [None, "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"])
def test_the_body_is_the_file_whatever_its_type(http, form):
    reply = http.post("/audit", content=MODEL, headers={"Content-Type": form} if form else {})
    assert reply.json() == poolhouse.audit(MODEL)


@pytest.mark.parametrize("query", ["to=tosa,onnx/fused", "to=tosa&to=onnx%2Ffused", "to=TOSA,+onnx/fused"])
def test_runtimes_in_the_query(http, query):
    reply = http.post(f"/audit?{query}", content=gzip.compress(MODEL), headers={"Content-Encoding": "gzip"})
    assert list(reply.json()["layers"][0]["targets"]) == ["tosa", "onnx/fused"]


def test_refusals(http, tmp_path):
    def refusal(query="", **request):
        problem = http.post(f"/audit{query}", **request).json()
        return problem["status"], problem["parameter"]

    assert refusal("?to=caffe", content=MODEL) == (422, "to")
    assert refusal("?target=onnx", content=MODEL) == (422, "target")
    assert refusal(files={"model": MODEL}) == (415, "Content-Type")
    (tmp_path / "m.onnx").write_bytes(MODEL)
    for body in (b"", b"{}", MODEL[:40], bytes(tmp_path / "m.onnx")):
        assert refusal(content=body) == (422, "model")


def test_a_damaged_file_is_answered_or_refused(http):
    for at in range(0, len(MODEL), 7):
        damaged = MODEL[:at] + bytes([MODEL[at] ^ (1 << at % 8)]) + MODEL[at + 1 :]
        assert http.post("/audit?to=tflite", content=damaged).status_code in (200, 422), at


@pytest.mark.parametrize("limit", [("--max-taps", "1000"), ("--max-inflight-bytes", "256KiB")])
def test_limits(limit):
    with Server(*limit) as server:
        reply = server.http.post("/audit", content=MODEL)
        assert (reply.status_code, reply.json()["parameter"]) == (413, "model")
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)


def test_work_stops_when_the_caller_leaves(server):
    body, left = small_model(sizes=(900, 900), layers=800), 'poolhouse_requests_total{route="/audit",status="499"}'
    before = server.metric(left)
    with server.connect() as link:
        link.sendall(b"POST /audit HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        eventually(lambda: server.metric("poolhouse_inflight_bytes") > 2 * len(body), 10)
    eventually(lambda: server.metric(left) > before and server.metric("poolhouse_inflight_bytes") == 0, 10)

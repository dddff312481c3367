import base64
import gzip
import random

import httpx
import numpy as np
import pytest
from onnx import numpy_helper

import poolhouse
from poolhouse_service._wire import parts
from tests.core.test_models import flatbuffer
from tests.servers import Server, eventually
from tests.small_model import one_average, small_model

from .bodies import refusal
from .wire import post

SOURCE, PORT = flatbuffer("MAX_POOL_2D"), flatbuffer("AVERAGE_POOL_2D")
BOTH = {"source": SOURCE, "port": PORT}
FORM = "multipart/form-data; boundary=edge"
ROUTES = pytest.mark.parametrize("route", ["/diff", "/fix"])


def form(files):
    return httpx.Request("POST", "/", files=files, headers={"Content-Type": FORM}).read()


def test_diff_gives_the_librarys_answer(http):
    answer = http.post("/diff", files=BOTH).json()
    assert answer == poolhouse.diff(SOURCE, PORT) and not answer["exact"]


def test_fix_gives_the_librarys_answer(http):
    answer = http.post("/fix", files=BOTH).json()
    answer["model"] = base64.b64decode(answer["model"], validate=True)
    assert answer == poolhouse.fix(PORT, like=SOURCE) and answer["changes"]


def test_a_form_may_be_compressed_and_in_any_order(http):
    headers = {"Content-Type": FORM, "Content-Encoding": "gzip"}
    reply = http.post("/diff", content=gzip.compress(form({"port": PORT, "source": SOURCE})), headers=headers)
    assert reply.json() == poolhouse.diff(SOURCE, PORT)


@pytest.mark.parametrize("chunk", [1, 7, 64, 1000])
def test_parts_keep_their_bytes_and_stay_in_the_body(chunk, monkeypatch):
    monkeypatch.setattr(parts, "_CHUNK", chunk)
    draw = random.Random(chunk)
    for _ in range(30):
        files = {name: b"".join(draw.choices([b"\r\n", b"--", b"ed", b"\0"], k=draw.randrange(90))) for name in "ab"}
        body = bytearray(form(files))
        found = parts.read_parts(memoryview(body), FORM, ("b", "a"))
        assert found == [files["b"], files["a"]] and all(part.obj is body for part in found)


@ROUTES
@pytest.mark.parametrize(
    ("files", "parameter"),
    [
        ({"source": SOURCE}, "port"),
        ({"port": PORT}, "source"),
        ({"like": SOURCE, "port": PORT}, "like"),
        ([*BOTH.items(), ("port", PORT)], "port"),
        (BOTH | {"source": b""}, "source"),
        (BOTH | {"source": (None, "a.onnx")}, "source"),
        (BOTH | {"source": SOURCE[:40]}, "source"),
        (BOTH | {"port": b"not a model"}, "port"),
    ],
)
def test_a_refusal_names_the_part(http, route, files, parameter):
    reply = http.post(route, files=files)
    assert refusal(reply) == (422, parameter) and reply.json()["detail"].lstrip("'").startswith(parameter)


@ROUTES
def test_a_body_that_is_no_whole_form(http, route):
    def refused(body, kind=FORM):
        return refusal(http.post(route, content=body, headers={"Content-Type": kind}))

    whole = form(BOTH)
    for kind in ("application/octet-stream", "multipart/form-data", "multipart/mixed; boundary=edge"):
        assert refused(whole, kind) == (415, "Content-Type")
    assert refused(whole[:-30]) == (400, "port")
    assert refused(whole[: whole.index(SOURCE) + 30]) == (400, "source")
    for body in (
        b"",
        SOURCE,
        whole[:20],
        whole.replace(b"Content-Disposition", b"Content"),
        b"--edge\r\n" + b"a" * 9999,
    ):
        assert refused(body) == (400, "body")
    assert {refused(whole[:size])[0] for size in range(0, len(whole) - 2, 13)} == {400}


@pytest.mark.parametrize("path", ["/diff?integer_only=true", "/fix?integer_only=yes", "/fix?integer_only=true,true"])
def test_the_query_is_checked(http, path):
    assert refusal(http.post(path, files=BOTH)) == (422, "integer_only")


@pytest.mark.sweep
def test_taps_are_limited():
    with Server("--max-taps", "10") as server:
        for route in ("/diff", "/fix"):
            assert refusal(server.http.post(route, files=BOTH)) == (413, "port")
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)


@pytest.mark.sweep
def test_the_new_model_and_its_base64_are_counted():
    def with_weights(mebibytes):
        weights = [numpy_helper.from_array(np.zeros(mebibytes << 20, np.uint8), "w")]
        return {"source": one_average(), "port": one_average(counts_padding=0, weights=weights)}

    with Server("--max-inflight-bytes", "400MiB") as server:
        assert server.http.post("/fix", files=with_weights(60)).json()["changes"]
        large = with_weights(122)  # the upload, the new model and its base64 make 406 MiB
        assert server.http.post("/diff", files=large).is_success
        assert refusal(server.http.post("/fix", files=large)) == (413, "port")
        eventually(lambda: server.metric("poolhouse_inflight_bytes") == 0)


@pytest.mark.sweep
@ROUTES
def test_work_stops_when_the_caller_leaves(server, route):
    body = form(dict.fromkeys(BOTH, small_model(sizes=(900, 900), layers=800)))
    left = f'poolhouse_requests_total{{route="{route}",status="499"}}'
    before = server.metric(left)
    with server.connect() as link:
        link.sendall(post(route, body, kind=FORM))
        eventually(lambda: server.metric("poolhouse_inflight_bytes") > 2 * len(body), 10)
    eventually(lambda: server.metric(left) > before and server.metric("poolhouse_inflight_bytes") == 0, 10)

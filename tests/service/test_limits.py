import gzip
import json

import numpy as np
import pytest

from tests.servers import Server, eventually

from .bodies import FOUR, IDENTITY, JSON, TINY, head, loaded, npz, refusal, tensor

MIB = 1 << 20
HELD = "poolhouse_inflight_bytes"


@pytest.fixture(scope="module")
def small():
    with Server(
        "--max-body-bytes", "1MiB", "--max-json-depth", "6", env={"POOLHOUSE_MAX_INFLIGHT_BYTES": str(4 * MIB)}
    ) as server:
        yield server


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ({"op": "avg", "count_include_pad": True, "explicit_paddings": 10**5}, "explicit_paddings"),
        ({"ksize": 10**6, "padding": "SAME"}, "ksize"),
        ({"ksize": None, "output_size": 10**5}, "output_size"),
    ],
)
@pytest.mark.parametrize("route", ["/pool", "/compare"])
def test_a_tiny_request_cannot_ask_for_much(http, route, extra, name):
    assert refusal(http.post(route, json=TINY | extra)) == (413, name)


def test_compare_counts_the_work_that_a_large_expected_output_asks_for(http):
    x = {"shape": [300, 300], "data": [0] * 90_000}
    body = {"input": x, "op": "avg", "ksize": 300, "padding": "SAME", "data_format": "HW"}
    assert http.post("/compare", json=body).is_success
    assert refusal(http.post("/compare", json=body | {"expected": x})) == (413, "ksize")


def test_the_limits_are_reported(small):
    limits = small.http.get("/info").json()["limits"]
    assert (limits["max_body_bytes"], limits["max_inflight_bytes"], limits["max_json_depth"]) == (MIB, 4 * MIB, 6)


def test_a_long_body_is_refused_before_it_is_sent(small):
    with small.connect() as connection:
        connection.sendall(head(10**12))
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_long_body_in_any_disguise(small):
    spaces = b" " * (8 * MIB)
    assert refusal(small.http.post("/pool", content=spaces, headers=JSON)) == (413, "body")
    assert refusal(small.http.post("/pool", content=iter([spaces]), headers=JSON)) == (413, "body")
    assert refusal(small.http.post("/pool", content=gzip.compress(spaces), headers={"Content-Encoding": "gzip"})) == (
        413,
        "body",
    )


def test_the_arrays_of_an_npz_count_together_once_inflated(small):
    def unpooled(count):
        body = npz(np.savez_compressed, input=np.ones(count), indices=np.zeros(count, np.int64))
        return small.http.post("/unpool?ksize=1&data_format=W", content=body)

    assert loaded(unpooled(MIB // 17))["output"].sum() == 1
    assert refusal(unpooled(MIB // 15)) == (413, "body")
    eventually(lambda: small.metric(HELD) == 0)


def test_an_output_that_is_far_larger_than_its_body(small):
    query, body = "/unpool?ksize=300000&data_format=W", npz(input=[1.0], indices=[0])
    assert loaded(small.http.post(query, content=body, headers={"Accept": "application/x-npy"})).shape == (300_000,)
    for form in ("application/x-npz", "application/json"):  # these need more than the output itself
        assert refusal(small.http.post(query, content=body, headers={"Accept": form})) == (413, "output_shape")


@pytest.mark.parametrize(("route", "extra"), [("/gradient", {}), ("/explain", {"index": 2**16})])
def test_the_taps_of_a_gradient_count(http, route, extra):
    x = tensor(np.zeros(2**17, np.float16))
    body = {"input": x, "output_gradient": x, "op": "max", "ksize": 2**17, "strides": 1, "padding": "SAME"}
    assert refusal(http.post(route, json=body | extra | {"data_format": "W"})) == (413, "ksize")


def test_json_depth(small):
    assert small.http.post("/pool", json=TINY | {"input": {"data": [[[[1], [2]], [[3], [4]]]]}}).json() == FOUR
    assert "max_json_depth" in small.http.post("/pool", json=TINY | {"input": {"data": [[[[[1]]]]]}}).json()["detail"]


def test_what_could_never_fit_is_not_told_to_retry(small):
    body = json.dumps(IDENTITY | {"input": {"dtype": "float64", "data": [0] * 450_000}}, separators=(",", ":"))
    assert refusal(small.http.post("/pool", content=body)) == (413, "input")


@pytest.mark.sweep
def test_a_wide_window_takes_its_scratch_but_not_for_more_threads_than_fit():
    def pooled(width):
        query = f"/pool?op=max&ksize={width}&data_format=WC&dtype=uint8&shape={width},32"
        return server.http.post(query, content=bytes(32 * width), headers={"Content-Type": "application/octet-stream"})

    with Server("--max-inflight-bytes", "4MiB", "--threads", "64") as server:
        assert pooled(300).content == bytes(32)
        assert refusal(pooled(3000)) == (413, "ksize")


@pytest.mark.sweep
def test_clients_that_stall_are_dropped():
    with Server("--body-timeout", "0.5") as server:
        with server.connect() as connection:
            connection.sendall(head(100) + b"partial")
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
        with server.connect() as connection:
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHos")
            assert connection.recv(100) == b""
        with server.connect() as connection:  # never reads its 64 MB
            connection.sendall(head(1, "/pool?op=max&output_size=64000000&data_format=W&dtype=uint8&shape=1") + b"x")
            assert connection.recv(12) == b"HTTP/1.1 200"
            eventually(lambda: server.metric(HELD) == 0)


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: " + b"a" * 70_000)
        assert connection.recv(12) == b"HTTP/1.1 400"

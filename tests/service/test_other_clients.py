"""What browsers, load balancers and other languages' clients send."""

import gzip
import json
import re

import pytest

from tests.servers import Server

from .bodies import FOUR, TINY, refusal
from .wire import answer, echo_path, post

PAGE = {"Origin": "https://app.example"}
PREFLIGHT = PAGE | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
INFER = {
    "inputs": [{"name": "input", "shape": [1, 2, 2, 1], "datatype": "FP32", "data": [1, 2, 4, 3]}],
    "parameters": {"op": "max", "ksize": 2},
}


@pytest.mark.parametrize("path", ["/", "/healthz", "/readyz", "/info", "/docs", "/v2/health/live", "/v2/health/ready"])
def test_head_is_get_without_the_body(http, path):
    head, get = http.head(path), http.get(path)
    assert (head.status_code, head.content, int(head.headers["Content-Length"])) == (200, b"", len(get.content))


def test_a_final_slash_is_ignored_and_nothing_is_redirected(http):
    assert http.post("/pool/", json=TINY).json() == FOUR
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            plain, slashed = (http.request(method, path.replace("{model}", "pool") + end) for end in ("", "/"))
            assert plain.status_code == slashed.status_code and not slashed.is_redirect, path
    for path in ("/docs/", "/openapi.json/", "/playground", "/playground/", "/static-offline-docs"):
        assert not http.get(path).is_redirect, path


@pytest.mark.parametrize(
    ("version", "hosts", "status"),
    [
        ("1.1", [], 400),
        ("1.1", ["a", "a"], 400),
        ("1.0", ["a", "b"], 400),
        ("1.1", ["a b"], 400),
        ("1.1", ["a/b"], 400),
        ("1.1", ["a:port"], 400),
        ("1.0", [], 200),
        *(("1.1", [host], 200) for host in ("", "my_host.example:80", "[::1]:8000", "127.0.0.1")),
    ],
)
def test_host(server, version, hosts, status):
    lines = "".join([f"HTTP/{version}\r\n", *(f"Host: {host}\r\n" for host in hosts)]).encode()
    with server.connect() as connection:
        connection.sendall(post(echo_path(1 << 20), bytes(1 << 20)).replace(b"HTTP/1.1\r\nHost: test\r\n", lines))
        found, body = answer(connection.makefile("rb"))
    assert found == status and (status == 200 or json.loads(body)["parameter"] == "Host")


@pytest.mark.parametrize(("version", "first"), [(b"HTTP/1.1", 100), (b"HTTP/1.0", 200)])
def test_only_http_1_1_is_told_to_continue(server, version, first):
    with server.connect() as connection:
        connection.sendall(post(echo_path(1), b"x", ["Expect: 100-continue"]).replace(b"HTTP/1.1", version))
        assert answer(connection.makefile("rb"))[0] == first


@pytest.mark.parametrize("encoding", ["gzip", "X-Gzip"])
def test_gzip_of_several_members(http, encoding):
    text = json.dumps(TINY).encode() + b" " * 10_000
    members = b"".join(gzip.compress(part, 0) for part in (text[:9], b"", text[9:6000], text[6000:]))
    assert http.post("/pool", content=members, headers={"Content-Encoding": encoding}).json() == FOUR
    for damaged in (members[:-1], members + b"junk"):
        assert refusal(http.post("/pool", content=damaged, headers={"Content-Encoding": encoding})) == (400, "body")


def test_cors_is_off_by_default(http):
    for reply in (http.options("/pool", headers=PREFLIGHT), http.post("/pool", json=TINY, headers=PAGE)):
        assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.sweep
def test_cors_for_the_origins_that_are_listed():
    with Server("--cors-origins", "http://localhost:5173, https://App.example/", "--api-key", "sesame") as server:
        replies = [
            server.http.options("/pool", headers=PREFLIGHT),
            server.http.post("/pool", json=TINY, headers=PAGE),
            server.http.post("/pool", json=TINY, headers=PAGE | {"Authorization": "Bearer sesame"}),
        ]
        assert [reply.status_code for reply in replies] == [200, 401, 200]
        assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {PAGE["Origin"]}
        assert "Poolhouse-Shape" in replies[2].headers["Access-Control-Expose-Headers"]
        other = server.http.get("/info", headers={"Origin": "https://other.example"})
        assert "Access-Control-Allow-Origin" not in other.headers


def test_the_outputs_that_the_model_lists_can_be_asked_for(http):
    listed = [{"name": one["name"]} for one in http.get("/v2/models/pool").json()["outputs"]]
    outputs = http.post("/v2/models/pool/infer", json=INFER | {"outputs": listed}).json()["outputs"]
    assert [(one["name"], one["data"]) for one in outputs] == [("output", [4]), ("indices", [2])]
    reply = http.post(
        "/v2/models/pool/infer", json=INFER | {"outputs": listed, "parameters": {"op": "avg", "ksize": 2}}
    )
    assert reply.status_code == 400 and "max or min" in reply.json()["error"]


@pytest.mark.parametrize("bulk", [{"data": [1]}, {"b64": "AA=="}, [{"input": [1]}]])
def test_bulk_in_the_wrong_place_shows_no_private_mark(http, bulk):
    replies = [
        http.post("/pool", json=TINY | {"strides": bulk}),
        http.post("/pool", json=TINY | {"input": {"shape": bulk, "data": [1]}}),
        http.post("/explain", json=TINY | {"index": bulk}),
        http.post("/v2/models/pool/infer", json=INFER | {"id": bulk}),
        http.post("/pool", content=json.dumps({"op": bulk}).replace(":", "", 1)),
    ]
    assert [reply.status_code for reply in replies] == [422, 422, 422, 200, 400]
    assert [reply.text for reply in replies if re.search("x[0-9a-f]{3}|[0-9a-f]{6}", reply.text)] == []

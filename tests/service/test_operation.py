import subprocess

import httpx
import pytest

import poolhouse
from tests.servers import POOLHOUSE, Server, eventually

from .bodies import FOUR, TINY

COMPUTING = [
    "/pool",
    "/downsample",
    "/gradient",
    "/unpool",
    "/shape",
    "/explain",
    "/compare",
    "/vectors",
    "/translate",
    "/parse",
    "/audit",
    "/diff",
    "/fix",
    "/tensor",
    "/v2/models/pool/infer",
]


def test_probes_and_info(http):
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/")] == [200] * 4
    assert http.get("/info").json()["isa"] == poolhouse.info()["isa"]


def test_the_schema_has_bounds_and_its_examples_work(http):
    schema = http.get("/openapi.json").json()
    fields = schema["components"]["schemas"]["PoolRequest"]["properties"]
    assert fields["ksize"]["anyOf"][0]["minimum"] == 1 and fields["input_scale"]["anyOf"][0]["exclusiveMinimum"] == 0
    assert "SAME_LOWER" in fields["padding"]["anyOf"][0]["enum"]
    posts = {path.replace("{model}", "pool"): item["post"] for path, item in schema["paths"].items() if "post" in item}
    assert list(posts) == COMPUTING
    del posts["/audit"], posts["/diff"], posts["/fix"], posts["/tensor"]  # their bodies are not JSON
    for path, operation in posts.items():
        for example in operation["requestBody"]["content"]["application/json"]["examples"].values():
            assert http.post(path, json=example["value"]).status_code == 200, path


def test_keys_guard_every_route_that_computes():
    with Server(env={"POOLHOUSE_API_KEY": "old, new"}) as server:
        for path in COMPUTING:
            for header in ("", "Bearer", "Bearer ol", "Basic old", "Bearer old, new", b"Bearer \xff"):
                assert server.http.post(path, json=TINY, headers={"Authorization": header}).status_code == 401
        for header in ("Bearer old", "bearer new"):
            assert server.http.post("/pool", json=TINY, headers={"Authorization": header}).json() == FOUR
        assert server.http.get("/readyz").is_success


def test_logs_are_json_with_an_id_and_no_data(server):
    secret = TINY | {"input": {"data": [123456.5, 2, 3]}, "data_format": "W"}
    assert (
        server.http.post("/pool", json=secret, headers={"X-Request-ID": "trace-1"}).headers["X-Request-ID"] == "trace-1"
    )
    refused = server.http.post("/pool", json=secret | {"ksize": 9}, headers={"X-Request-ID": 'a "b"'})
    server.http.get("/%0Aforged")
    (line,) = eventually(
        lambda: [one for one in server.log_lines() if one.get("request_id") == refused.headers["X-Request-ID"]]
    )
    assert (line["path"], line["status"], len(line["request_id"])) == ("/pool", 422, 16)
    assert "123456.5" not in server.log.read_text() + refused.text


@pytest.mark.sweep
def test_metrics_add_up_over_workers_and_keep_few_labels():
    with Server("--workers", "2") as server:
        eventually(lambda: server.log.read_text().count("startup complete") == 2)
        for at in range(30):
            assert httpx.post(f"{server.url}/pool", json=TINY, trust_env=False).json() == FOUR
            server.http.get(f"/stray{at}")
        eventually(lambda: server.metric('poolhouse_requests_total{route="/pool",status="200"}') == 30)
        assert "stray" not in server.http.get("/metrics").text


def test_it_listens_only_on_loopback(server):
    assert f"running on {server.url}" in server.log.read_text()


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--port", "http"),
        ("--workers", "0"),
        ("--max-body-bytes", "-1"),
        ("--api-key", ""),
        ("--cors-origins", "app.example"),
    ],
)
@pytest.mark.sweep
def test_a_bad_setting_is_one_line(flag, value):
    run = subprocess.run([*POOLHOUSE, "serve", flag, value], capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert run.stderr.startswith(f"poolhouse: error: {flag}")


def test_the_playground_s_files_are_never_used_unchecked(server):
    assert server.http.get("/playground/main.js").headers["Cache-Control"] == "no-cache"

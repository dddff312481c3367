import gc
import http.server
import inspect
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import poolhouse
import poolhouse_client
from poolhouse._layer.params import Keywords
from poolhouse._layer.unpooling import UnpoolKeywords
from poolhouse_client import Client, _keywords, _parts
from tests.cases import DIALECTS, accepted, assert_same
from tests.refusals import REFUSALS, SHAPE
from tests.servers import free_port

X = np.random.default_rng(0).normal(size=(37, 12, 12, 8)).astype(np.float32)
HALVE = {"op": "avg", "ksize": 2}


def named_arguments(function):
    """No caller can see what the other keywords are called, only that they are taken."""
    return [
        "**" if one.kind is one.VAR_KEYWORD else one.name for one in inspect.signature(function).parameters.values()
    ]


def test_random_layers_equal_the_library(connect, server):
    client = connect(server.url)
    for x, p, want in accepted(range(150)):
        assert_same(client.pool(x, **p), want, p)


def test_lists_views_and_the_url_variable(connect, server, monkeypatch):
    monkeypatch.setenv("POOLHOUSE_URL", server.url)
    client, view = connect(), np.tile(X, (9, 1, 1, 1)).astype(">f4")[::-1].T
    assert client.pool(
        [[1, 2], [3, 4]], op="sum", ksize=np.int8(2), data_format="HW", output_dtype=np.int8
    ).tolist() == [[10]]
    assert_same(client.pool(view, **HALVE), poolhouse.pool(view, **HALVE))
    assert client.pool(X[:0], **HALVE).shape == (0, 6, 6, 8)
    assert client.pool(X, **HALVE).flags.writeable


def test_every_other_route(connect, server):
    client, x = connect(server.url), np.where(X[:1] > 1, np.inf, X[:1])
    for name, args, keywords in [
        ("output_shape", [[None, 4, 4, 3], np.uint8], HALVE),
        ("explain", [x], {"op": "max", "output_size": 1, "index": (0, 0, 0, 1)}),
        ("compare", [x], HALVE | {"expected": poolhouse.pool(x, **HALVE)}),
        ("translate", [x.shape], {"op": "max", "ksize": 3, "strides": 2, "padding": "SAME", "to": "pytorch"}),
        ("parse", [], {"dialect": "onnx", "operator": "MaxPool", "attributes": {"kernel_shape": (2, 2)}}),
    ]:
        assert getattr(client, name)(*args, **keywords) == getattr(poolhouse, name)(*args, **keywords)
        assert named_arguments(getattr(Client, name))[1:] == named_arguments(getattr(poolhouse, name))
    assert (client.healthy(), client.ready(), client.info()["limits"]["max_body_bytes"]) == (True, True, 256 << 20)
    assert "poolhouse_requests_total" in client.metrics()


def test_refusals_carry_the_parameter(connect, server):
    client = connect(server.url)
    for name, dtype, params in REFUSALS:
        with pytest.raises(poolhouse_client.PoolError) as refused:
            client.pool(np.zeros(SHAPE, dtype), **params)
        assert (pickle.loads(pickle.dumps(refused.value)).parameter, len(refused.value.request_id)) == (name, 16)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_split_batch_equals_one_call(connect, strict, dialect, capsys):
    client = connect(strict.url, api_key="sesame")
    layer = {
        "op": "max",
        "ksize": 2,
        "dialect": dialect,
        "data_format": "NHWC",
        "output_format": "CHNW",
        "return_indices": True,
    }
    assert_same(client.pool(X, **layer), poolhouse.pool(X, **layer))
    assert_same(client.pool(X, progress=True, **HALVE), poolhouse.pool(X, **HALVE))
    assert "37/37" in capsys.readouterr().err


def test_what_cannot_be_split_or_authorized(connect, strict):
    with pytest.raises(poolhouse_client.LimitError, match="max_body_bytes"):
        connect(strict.url, api_key="sesame").pool(X.reshape(1, -1, 12, 8).repeat(3, 0), **HALVE)
    with pytest.raises(poolhouse_client.LimitError):
        connect(strict.url, api_key="sesame").pool(X, data_format="DHWC", **HALVE)
    with pytest.raises(poolhouse_client.AuthenticationError):
        connect(strict.url).pool(X[:1], **HALVE)


@pytest.mark.sweep
def test_mapped_arrays_keep_memory_flat(connect, server, tmp_path, monkeypatch, request):
    monkeypatch.setattr(_parts, "_PART", 1 << 19)
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (256, 64, 64, 16))
    x[:] = np.arange(256).reshape(-1, 1, 1, 1)
    out, client = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", x.dtype, x.shape), connect(server.url)
    gc.disable()  # a part must be freed at once, not when the collector next runs
    request.addfinalizer(gc.enable)
    tracemalloc.start()
    assert client.pool(x, out=out, op="max", ksize=1) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert np.array_equal(out, x)


@pytest.fixture
def scripted(monkeypatch):
    """A server that answers with the given statuses in turn (0 hangs up), and a record of the client's waits."""
    script, waits = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if status := script.pop(0):
                body = b"\7" if status == 200 else b'{"detail": "no", "parameter": "ksize"}'
                self.send_response_only(status)
                for name, value in {
                    "Retry-After": 3,
                    "Poolhouse-Shape": 1,
                    "Poolhouse-Dtype": "uint8",
                    "Content-Type": "x",
                    "Content-Length": len(body),
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

    wait = poolhouse_client._base._wait
    monkeypatch.setattr(poolhouse_client._base, "_wait", lambda state: waits.append(wait(state)) or 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", script, waits
        server.shutdown()


def test_retries_follow_retry_after(connect, scripted):
    url, script, waits = scripted
    script += [503, 0, 200]
    assert connect(url).pool([1], **HALVE).tolist() == [7]
    assert waits[0] >= 3 > waits[1]


@pytest.mark.parametrize(
    ("statuses", "error"), [([422], "PoolError"), ([500], "ServiceError"), ([503] * 3, "UnavailableError")]
)
def test_retries_end(connect, scripted, statuses, error):
    url, script, _ = scripted
    script += [*statuses, 200]
    with pytest.raises(getattr(poolhouse_client, error)):
        connect(url, retries=2).pool([1], **HALVE)
    assert script == [200]


def test_a_service_that_is_not_there_is_not_ready(connect):
    assert connect(f"http://127.0.0.1:{free_port()}").ready() is False


def test_the_client_stands_alone_with_the_librarys_keywords():
    assert _keywords.Keywords.__annotations__ == Keywords.__annotations__
    assert _keywords.UnpoolKeywords.__annotations__ == UnpoolKeywords.__annotations__
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, poolhouse_client; print(*sys.modules)"], text=True
    )
    assert not {"poolhouse", "poolhouse_service", "fastapi"} & set(loaded.split())

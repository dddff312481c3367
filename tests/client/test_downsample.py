import gc
import http.server
import inspect
import threading
import tracemalloc

import numpy as np
import pytest
import xarray

import poolhouse
from poolhouse_client import Client, LimitError, PoolError, _parts
from tests.cases import assert_same
from tests.core.test_described_arrays import STORED, decoded, netcdf_variable

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 5, (101, 123)).astype(np.uint32)
GRID = xarray.DataArray(IMAGE, {"y": np.arange(101)}, ("y", "x"))
MASKED = np.ma.masked_equal([[1, -9999], [3, 5]], -9999)
POOL = {"op": "avg", "ksize": 2, "data_format": "HW"}


def test_it_has_the_librarys_arguments():
    ours, theirs = (dict(inspect.signature(f).parameters) for f in (Client.downsample, poolhouse.downsample))
    del ours["self"], ours["progress"], theirs["threads"]
    assert [(name, one.default) for name, one in ours.items()] == [(name, one.default) for name, one in theirs.items()]


@pytest.mark.parametrize(
    ("x", "factors", "p"),
    [
        (IMAGE, 2, {"op": "mode"}),
        (IMAGE.T[::-1], (3, 7), {"op": "median", "edge": "TRIM", "nodata": 0, "min_valid": 17}),
        (IMAGE.astype(">u2"), np.array([1000, 2]), {}),
        (IMAGE.astype(np.uint8), 1, {"op": "sum"}),
        (IMAGE, [1000, 2], {"edge": "trim"}),
        (IMAGE.ravel().astype(np.uint64) << 60, 7, {"op": "min", "nodata": 2.0**60}),
        (IMAGE.reshape(1, 1, -1, 3), range(1, 5), {"output_dtype": np.float16}),
        (np.tile(IMAGE > 2, 3), 2.0, {"op": "mode"}),
        (np.where(IMAGE, RNG.normal(size=IMAGE.shape), np.nan), (5, 3), {"nodata": np.nan}),
        (RNG.normal(size=(3, 41, 43, 2)).astype(np.float32), (2, 4, 4, 1), {}),
        (IMAGE[:0], 2, {}),
        (IMAGE, (1.5, 7 / 3), {"op": "sum"}),
        (IMAGE, (2.5, 1.1), {"edge": "trim", "op": "mode", "weights": RNG.random(123)}),
        (IMAGE[:100, :120], None, {"output_shape": (40, 90), "weights": RNG.integers(1, 9, (100, 1))}),
        (IMAGE, None, {"output_shape": (None, 50), "weights": RNG.random(IMAGE.shape), "output_dtype": "float64"}),
        (GRID, None, {"output_shape": {"x": 41}, "weights": GRID.y + 1.0}),
    ],
)
def test_whole_or_in_parts_it_equals_the_library(connect, server, strict, x, factors, p):
    want = np.asarray(poolhouse.downsample(x, factors, **p))
    assert_same(connect(server.url).downsample(x, factors, **p), want)
    assert_same(connect(strict.url, api_key="sesame").downsample(x, factors, **p), want)


def test_progress_and_an_out_that_overlaps(connect, strict, capsys):
    x = IMAGE.copy()
    out = x[-50:, -4:]
    assert connect(strict.url, api_key="sesame").downsample(x, (2, 30), edge="trim", out=out, progress=True) is out
    assert_same(out, poolhouse.downsample(IMAGE, (2, 30), edge="trim"))
    assert "200/200" in capsys.readouterr().err


@pytest.mark.parametrize("progress", [False, True])
def test_refusals(connect, server, progress):
    client = connect(server.url)
    for name, x, factors, p in [
        *(("factors", IMAGE, bad, {}) for bad in (None, 0, 0.5, True, "2", [2], [2, np.inf], 2**41, {"y": 2})),
        ("factors", IMAGE[None], 2, {}),
        ("input", 3, 2, {}),
        ("input", xarray.Dataset({"a": ("x", [1, 2])}), {"x": 2}, {}),
        ("output_shape", IMAGE, 2, {"output_shape": (3, 3)}),
        *(("output_shape", IMAGE, None, {"output_shape": bad}) for bad in (3, [3], [3, 0], [3, 124], [3, 2.5])),
        *(("weights", IMAGE, 2, {"weights": bad}) for bad in (-1, np.nan, [1, 1], MASKED)),
        ("edge", IMAGE, 2, {"edge": "pad"}),
        ("nodata", IMAGE, 2, {"nodata": -1}),
        ("out", IMAGE, 2, {"out": np.zeros((51, 62))}),
    ]:
        with pytest.raises(PoolError) as refused:
            client.downsample(x, factors, progress=progress, **p)
        assert refused.value.parameter == name


def test_one_block_cannot_be_split(connect, strict):
    with pytest.raises(LimitError, match="max_body_bytes"):
        connect(strict.url, api_key="sesame").downsample(IMAGE, 100)


def test_a_proxys_limit_is_learnt(connect, server):
    refused = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(body) > 3000:
                refused.append(len(body))
                return self.send_error(413)
            reply = server.http.request(self.command, self.path, content=body, headers=dict(self.headers))
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            got = connect(f"http://127.0.0.1:{proxy.server_port}").downsample(IMAGE, 3)
        finally:
            proxy.shutdown()
    assert_same(got, poolhouse.downsample(IMAGE, 3))
    assert 1 < len(refused) <= 7


@pytest.mark.sweep
def test_mapped_arrays_keep_memory_flat(connect, server, tmp_path, monkeypatch, request):
    monkeypatch.setattr(_parts, "_PART", 1 << 19)
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (2, 4 << 20))
    x[:] = np.arange(x.shape[1])
    out, client = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", x.dtype, x[:1].shape), connect(server.url)
    gc.disable()  # a part must be freed at once, not when the collector next runs
    request.addfinalizer(gc.enable)
    tracemalloc.start()
    client.downsample(x, (2, 1), out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    assert np.array_equal(out, x[:1])


def test_no_method_drops_a_mask(connect, server):
    da, client = pytest.importorskip("dask.array"), connect(server.url)
    undeclared = da.from_array(MASKED.data).map_blocks(np.ma.masked_equal, -9999, meta=MASKED.data)
    for x in (MASKED, list(MASKED), da.from_array(MASKED), undeclared, netcdf_variable(MASKED.astype(float))):
        for method, p in [
            (client.downsample, {"factors": 2}),
            (client.pool, POOL),
            (client.explain, POOL | {"index": 0}),
            (client.compare, POOL),
        ]:
            with pytest.raises(PoolError, match=r"mask.*nodata"):
                method(x, **p)
    assert client.downsample(da.from_array(MASKED.filled(-1)), 2, nodata=-1).tolist() == [[3]]


def test_an_array_s_own_missing_value_is_sent_or_refused(connect, server):
    client = connect(server.url)
    for at, (cells, attributes) in enumerate(STORED[:5]):
        x = pytest.importorskip("xarray").DataArray(cells, attrs=attributes)
        assert_same(client.downsample(decoded(x), 2), poolhouse.downsample(decoded(x), 2).values)
        for method, p in [(client.downsample, {"factors": 2}), (client.pool, POOL)]:
            if at == 0:
                assert method(x, **p)[0, 0] == 150
            else:
                with pytest.raises(PoolError, match="decode it with xarray"):
                    method(x, **p)


@pytest.mark.parametrize(("op", "attributes"), [("sum", {"add_offset": 5}), ("max", {"scale_factor": -1.0})])
def test_a_packed_array_is_refused_if_its_calibration_would_not_hold(connect, server, op, attributes):
    x, client = GRID.assign_attrs(attributes), connect(server.url)
    assert_same(client.downsample(x, 2), poolhouse.downsample(x, 2).values)
    with pytest.raises(PoolError, match="input is packed"):
        client.downsample(x, 2, op=op)


def test_factors_by_name(connect, server):
    x, client = pytest.importorskip("xarray").DataArray(IMAGE, dims=("y", "x")), connect(server.url)
    assert_same(client.downsample(x, {"x": 4}), poolhouse.downsample(IMAGE, (1, 4)))
    with pytest.raises(PoolError, match="named as the input's axes"):
        client.downsample(x, {"z": 4})


def test_missing_cells_in_the_other_methods(connect, server):
    client, x, p = connect(server.url), np.array([[1, np.nan], [3, 5]]), POOL | {"nodata": np.nan, "min_valid": 2}
    assert client.pool(x, **p).tolist() == [[3]]
    assert client.output_shape(x.shape, **p) == poolhouse.output_shape(x.shape, **p)
    assert client.pool(x > 2, **POOL | {"op": "max"}).tolist() == [[True]]

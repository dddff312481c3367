import io

import ml_dtypes
import numpy as np
import pytest

import poolhouse
import poolhouse_client
from poolhouse_client import _parts, _wire
from tests.cases import DIALECTS, assert_same
from tests.servers import Server

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 5, (23, 9, 11, 4)).astype(np.float32)
MAX = {"op": "max", "ksize": 3, "strides": 2, "data_format": "NHWC", "output_format": "CHNW"}


@pytest.fixture(params=[pytest.param("strict", marks=pytest.mark.sweep)])
def client(connect, strict):
    """A client of a service whose limits are below the size of X."""
    return connect(strict.url, api_key="sesame")


def pooled(x=X, **layer):
    return poolhouse.pool(x, return_indices=True, **layer)


def refusal(function, *tensors, **layer):
    with pytest.raises((poolhouse.PoolError, poolhouse_client.PoolError)) as refused:
        function(*tensors, **layer)
    return refused.value


def test_a_streamed_npz_has_its_stated_size_and_numpy_reads_it(monkeypatch):
    monkeypatch.setattr(_wire, "_PIECE", 1000)
    inputs = {"input": X.astype(">f4").T, "indices": np.zeros((0, 2), np.int8)}
    call = _wire.array_call("unpool", inputs, {})
    body = b"".join(call.pieces())
    assert call.size == len(body)
    assert all(np.array_equal(np.load(io.BytesIO(body))[name], array) for name, array in inputs.items())


def test_each_item_may_be_a_part(connect, server, monkeypatch):
    monkeypatch.setattr(_parts, "_SMALL", 0)
    monkeypatch.setattr(_parts, "_PART", 1)
    client, x, layer = connect(server.url), X[:3], MAX | {"dialect": "onnx"}
    y, indices = pooled(x, **layer)
    assert_same(client.gradient(x, y, **layer), poolhouse.gradient(x, y, **layer))
    assert_same(client.unpool(y, indices, output_shape=x.shape, **layer), poolhouse.unpool(y, indices, **layer))


def test_a_split_gradient_equals_the_library(client):
    given = RANDOM.normal(size=pooled(**MAX)[0].shape)
    for dtype, given_type in [(">f4", "f8"), (ml_dtypes.bfloat16,) * 2, ("f4", ml_dtypes.bfloat16)]:
        tensors = X.astype(dtype), given.astype(given_type)
        assert_same(client.gradient(*tensors, **MAX), poolhouse.gradient(*tensors, **MAX))
    assert client.gradient([1.0, 2, 9, 3, 4], [1, 1, 1], op="max", ksize=3, strides=1, data_format="W")[2] == 3


@pytest.mark.parametrize(
    "layer",
    [*(MAX | {"dialect": name} for name in DIALECTS), {"op": "min", "output_size": 3, "dialect": "openvino"}],
)
def test_a_split_unpool_equals_the_library(client, layer):
    (y, indices), spatial = pooled(**layer), X.shape[1:3] if "ksize" in layer else X.shape[2:]
    for shape, kind in [(X.shape, np.uint16), (np.array(spatial), ">i4")]:
        want = poolhouse.unpool(y, indices, output_shape=shape, **layer)
        assert_same(client.unpool(y, indices.astype(kind), output_shape=shape, **layer), want)


def test_out_may_be_an_input_and_progress_counts_items(client, capsys):
    layer, given = {"op": "avg", "ksize": 3, "strides": 1, "padding": "SAME"}, X[::-1].copy()
    want = poolhouse.gradient(X, given, **layer)
    assert client.gradient(X, given[::-1][::-1], out=given, progress=True, **layer) is given
    assert_same(given, want)
    assert "23/23" in capsys.readouterr().err


def test_an_index_into_another_item_is_followed_or_refused(client):
    layer = MAX | {"dialect": "onnx"}
    y, indices = pooled(X[:3], **layer)
    indices[0, 0, 2, 0] = 1
    assert_same(client.unpool(y, indices, progress=True, **layer), poolhouse.unpool(y, indices, **layer))
    y, indices = pooled(**layer)
    indices[1, 2, 20, 3] = 1
    error = refusal(client.unpool, y, indices, **layer)
    assert isinstance(error, poolhouse_client.LimitError)
    assert "max_body_bytes" in str(error) and "an index of item 20 points into another item" in str(error)


@pytest.mark.parametrize(("dialect", "wrong"), [("onnx", X.size), ("pytorch", 99), ("tensorflow", -1)])
def test_an_index_outside_has_its_place_in_the_whole_and_nothing_is_written(client, dialect, wrong):
    layer, out = MAX | {"dialect": dialect}, np.ones_like(X)
    y, indices = pooled(**layer)
    indices[1, 2, 20, 3] = indices[2, 0, 1, 0] = wrong
    error, own = refusal(client.unpool, y, indices, out=out, **layer), refusal(poolhouse.unpool, y, indices, **layer)
    assert str(error).partition(". ")[0] == str(own).partition(". ")[0]
    assert "[1, 2, 20, 3]" in str(error) and out.all()


def test_what_no_part_would_show_is_refused_as_in_the_library(client):
    y, indices = pooled(**MAX)
    for name, tensors, more in [
        ("gradient", (X[:-1], y), {}),
        ("unpool", (y[:, :, :-1], indices), {}),
        ("unpool", (y, indices.astype(float)), {}),
        ("unpool", (y, indices), {"output_shape": [23, 9, 11, 5]}),
        ("unpool", (y, indices), {"output_shape": [23, 20, 11, 4]}),
    ]:
        error, own = (refusal(getattr(one, name), *tensors, **MAX, **more) for one in (client, poolhouse))
        assert (error.parameter, str(error)) == (own.parameter, str(own))
    assert "must be 23 on axis N" in str(refusal(client.unpool, y, indices, output_shape=[24, 9, 11, 4], **MAX))


def test_a_result_past_the_limit_is_refused_before_it_is_allocated(client):
    y, indices = np.ones((2, 1, 1, 1)), np.zeros((2, 1, 1, 1), int)
    assert "the limit is 40000" in str(refusal(client.unpool, y, indices, ksize=2**22))


@pytest.mark.sweep
@pytest.mark.parametrize("limit", ["--max-body-bytes=9600", "--max-taps=3000"])
def test_parts_keep_within_each_limit_at_the_first_try(limit):
    layer = MAX | {"dialect": "onnx"}
    y, indices = pooled(**layer)
    with Server(limit) as server, poolhouse_client.Client(server.url) as client:
        assert_same(client.gradient(X, y, progress=True, **layer), poolhouse.gradient(X, y, **layer))
        assert_same(client.unpool(y, indices, progress=True, **layer), poolhouse.unpool(y, indices, **layer))
        assert {line["status"] for line in server.log_lines() if "status" in line} == {200}


def test_the_porting_methods_take_the_backward_arguments(connect, server):
    client, x, layer = connect(server.url), X[:2, :5, :5], MAX | {"dialect": "pytorch"}
    y, indices = pooled(x, **layer)
    for name, first, keywords in [
        ("explain", x, {"output_gradient": y, "index": (1, 2, 2, 0)}),
        ("compare", x, {"output_gradient": y, "expected": poolhouse.gradient(x, y, **layer)}),
        ("compare", y, {"indices": indices, "output_shape": (6, 5)}),
        ("translate", y.shape, {"unpool": True, "output_shape": (6, 5), "to": "onnx"}),
    ]:
        assert getattr(client, name)(first, **keywords, **layer) == getattr(poolhouse, name)(first, **keywords, **layer)
    assert client.parse("nn.MaxUnpool2d(2)") == poolhouse.parse("nn.MaxUnpool2d(2)")
    found, want = (one.vectors(x.shape, backward=True, count=1, **layer) for one in (client, poolhouse))
    assert found.keys() == want.keys()
    for name in ("inputs", "output_gradients", "outputs"):
        assert_same(found[name], want[name])

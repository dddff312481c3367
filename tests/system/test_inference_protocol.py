import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import poolhouse
from tests.cases import assert_same

X = np.random.default_rng(0).uniform(0, 100, (2, 6, 6, 3))


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as connected:
        yield connected


def inputs(x, binary=True):
    return [triton.InferInput("input", list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)]


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("pool", "1")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("pool")["inputs"][0]["name"] == "input"


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "uint8", "int16", "int64"])
def test_infer(client, dtype, binary, compression):
    x = X.astype(dtype)
    result = client.infer(
        "pool",
        inputs(x, binary),
        outputs=[triton.InferRequestedOutput("indices", binary), triton.InferRequestedOutput("output", not binary)],
        parameters={"op": "max", "ksize": "3,2", "explicit_paddings": "0:1,1:0", "strides": 2, "return_indices": True},
        request_id="7",
        priority=1,
        timeout=10**7,
        request_compression_algorithm=compression,
    )
    want = poolhouse.pool(x, op="max", ksize=[3, 2], explicit_paddings=[[0, 1], [1, 0]], strides=2, return_indices=True)
    assert_same((result.as_numpy("output"), result.as_numpy("indices")), want)
    assert result.get_response()["id"] == "7"


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("x", [X > 50, X.astype(np.uint32) << 25, ~X.astype(np.uint64)], ids=lambda x: x.dtype.name)
def test_labels(client, x, binary):
    layer = {"op": "mode", "ksize": 2, "nodata": 0}
    outputs = [triton.InferRequestedOutput("output", binary)]
    result = client.infer("pool", inputs(x, binary), outputs=outputs, parameters=layer)
    assert_same(result.as_numpy("output"), poolhouse.pool(x, **layer))


def test_outputs_need_not_be_named(client):
    assert_same(
        client.infer("pool", inputs(X), "1", parameters={"op": "avg", "ksize": 2}).as_numpy("output"),
        poolhouse.pool(X, op="avg", ksize=2),
    )


@pytest.mark.parametrize(
    ("model", "parameters", "words"),
    [("pool", {"op": "max"}, "ksize is required"), ("other", {}, "only model is pool")],
)
def test_errors_reach_the_client(client, model, parameters, words):
    with pytest.raises(InferenceServerException, match=words):
        client.infer(model, inputs(X), parameters=parameters)

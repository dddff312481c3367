"""POST /downsample, and the types and missing cells that came with it."""

import base64
import gzip
import itertools
import json

import numpy as np
import pytest

import poolhouse
from poolhouse._internal import DTYPES, RANGES
from poolhouse_service._wire import json_out
from tests.cases import assert_same
from tests.servers import Server, eventually

from .bodies import IDENTITY, JSON, NPY, NPZ, RAW, loaded, npy, npz, refusal

OPS = ["avg", "sum", "max", "min", "mode", "median"]
INFER = "/v2/models/pool/infer"
GRID = {"input": {"dtype": "uint8", "data": [[1, 2], [3, 4]]}, "factors": 2}
EXTREMES = {"uint32": [0, 2**31, 2**32 - 1], "uint64": [0, 2**53 + 1, 10**19, 2**64 - 1], "bool": [True, False]}


def cases():
    """Every type with every op that it has, on 1 to 5 axes."""
    rng = np.random.default_rng(0)
    for dtype, op in itertools.product(DTYPES, OPS):
        shape = rng.integers(1, 8, rng.integers(1, 6))
        x = rng.integers(0, 4, shape).astype(DTYPES[dtype])
        p = {"factors": rng.integers(1, 4, x.ndim).tolist(), "op": op, "edge": ["partial", "trim"][rng.integers(2)]}
        p |= {"nodata": 0, "min_valid": 2} if rng.integers(2) else {}
        p |= {"output_dtype": "float32"} if dtype == "bool" and op == "avg" else {}
        yield x, p, poolhouse.downsample(x, **p)


def b64(x):
    return {"shape": x.shape, "dtype": x.dtype.name, "b64": base64.b64encode(x.tobytes()).decode()}


def data(reply):
    assert reply.is_success, reply.text
    return reply.json()["output"]["data"]


def test_every_form_equals_the_library(http):
    for x, p, want in cases():
        described = {"shape": list(want.shape), "dtype": want.dtype.name}
        tensor = {"dtype": x.dtype.name, "data": x.tolist()}
        answer = http.post("/downsample", json=p | {"input": tensor}).json()["output"]
        assert_same(np.array(answer.pop("data"), want.dtype), want.ravel(), p)
        assert answer == described
        assert http.post("/downsample", json=p | {"input": b64(x)}).json() == {"output": b64(want) | described}
        query = p | {"dtype": x.dtype.name}
        reply = http.post("/downsample", params=query, content=npy(np.asfortranarray(x)), headers=NPY)
        assert_same(loaded(reply).view(want.dtype), want, p)
        reply = http.post("/downsample", params=query | {"shape": x.shape}, content=x.tobytes(), headers=RAW)
        assert (reply.content, reply.headers["Poolhouse-Dtype"]) == (want.tobytes(), want.dtype.name)


def test_ten_axes_swapped_and_compressed(http):
    x = np.arange(3**10).astype(">u8").reshape([3] * 10)
    headers = {"Content-Encoding": "gzip", "Accept": "application/x-npz"}
    reply = http.post("/downsample", params={"factors": [2] * 10}, content=gzip.compress(npy(x)), headers=headers)
    assert_same(loaded(reply)["output"], poolhouse.downsample(x, [2] * 10))


def test_a_pixel_stride(http):
    query = "factors=2,1&op=sum&shape=2,2&dtype=uint8&input_pixel_stride=3"
    reply = http.post(f"/downsample?{query}", content=bytes([1, 200, 9, 2, 200]), headers=RAW)
    assert np.frombuffer(reply.content, np.uint64).tolist() == [3, 400]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("factors", {"factors": None}),
        ("factors", {"factors": [2, 2, 2]}),
        ("factors", {"factors": [0, 1]}),
        ("factors", {"factors": {"y": 2}}),
        ("op", {"op": "lp"}),
        ("edge", {"edge": "pad"}),
        ("nodata", {"nodata": 256}),
        ("nodata", {"nodata": "NaN"}),
        ("nodata", {"nodata": 10**400}),
        ("min_valid", {"min_valid": 2}),
        ("output_dtype", {"output_dtype": "bool"}),
        ("ksize", {"ksize": 2}),
        ("threads", {"threads": 2}),
        ("input", {"input": None}),
        ("input", {"input": {"shape": [], "data": [1]}}),
    ],
)
def test_refusals(http, name, change):
    assert refusal(http.post("/downsample", json=GRID | change)) == (422, name)


@pytest.mark.parametrize(("dtype", "values"), EXTREMES.items())
def test_the_whole_range_of_a_type_survives(http, dtype, values):
    text = json.dumps(values, separators=(",", ":"))
    assert text in http.post("/pool", json=IDENTITY | {"input": {"dtype": dtype, "data": values}}).text
    tensor = {"name": "input", "shape": [len(values)], "datatype": dtype.upper(), "data": values}
    reply = http.post(INFER, json={"inputs": [tensor], "parameters": IDENTITY})
    assert text in reply.text and reply.json()["outputs"][0]["datatype"] == dtype.upper()


@pytest.mark.parametrize("dtype", [name for name in DTYPES if "float" not in name])
def test_no_integer_is_wider_than_the_memory_that_is_taken_for_it(dtype):
    for value in RANGES[dtype]:
        assert len(json_out.data_pieces(np.array([value], dtype))[0]) <= json_out.widest(dtype, False)


@pytest.mark.parametrize(
    ("dtype", "text", "want"),
    [
        ("uint64", "1.8446744073709551615e19", 2**64 - 1),
        ("uint64", "18446744073709551615.000", 2**64 - 1),
        ("uint64", "184467440737095516150e-1", 2**64 - 1),
        ("uint64", "18446744073709551616", None),
        ("uint64", "18446744073709551620", None),
        ("uint64", "18446744073709551614.5", None),
        ("uint64", "99999999999999999999", None),
        ("uint64", "-1", None),
        ("int64", "18446744073709551615", None),
        ("uint32", "4294967296", None),
        ("uint8", "true", None),
        ("bool", "1.0", True),
        ("bool", "0", False),
        ("bool", "2", None),
        ("bool", "tru", None),
        ("bool", "truer", None),
        ("bool", '"true"', None),
        ("bool", "NaN", None),
    ],
)
def test_a_value_is_read_exactly_or_refused(http, dtype, text, want):
    body = f'{{"factors": 1, "op": "max", "input": {{"dtype": "{dtype}", "data": [{text}]}}}}'
    reply = http.post("/downsample", content=body, headers=JSON)
    assert refusal(reply) == (422, "input") if want is None else data(reply) == [want]


@pytest.mark.parametrize("text", ["9007199254740993", "9007199254740993.0", "1.8446744073709551615e19"])
def test_a_large_nodata_stays_exact(http, text):
    nodata = 2**64 - 1 if "e" in text else 2**53 + 1
    x = np.array([nodata, nodata - 1, nodata, nodata], np.uint64)
    want = [nodata - 1, nodata]

    def body(fields):
        return json.dumps(fields).replace('"?"', text)

    for path, p in (("/downsample", {"factors": 2}), ("/pool", {"ksize": 2, "data_format": "W"})):
        p |= {"op": "max", "nodata": "?"}
        assert loaded(http.post(path, params=p | {"nodata": text}, content=npy(x))).tolist() == want
        assert data(http.post(path, content=body(p | {"input": {"dtype": "uint64", "data": x.tolist()}}))) == want
    assert http.post("/shape", content=body(p | {"input": b64(x)})).json()["params"]["nodata"] == nodata
    inputs = [{"name": "input", "shape": [4], "datatype": "UINT64", "data": x.tolist()}]
    for given in (p, p | {"nodata": text}):
        assert (
            http.post(INFER, content=body({"inputs": inputs, "parameters": given})).json()["outputs"][0]["data"] == want
        )


def test_any_byte_but_0_is_true(http):
    x = np.array([0, 2, 255, 1, 0, 0, 3, 0], np.uint8).view(bool)
    for path, p in (("/downsample", {"factors": 4}), ("/pool", {"ksize": 4, "data_format": "W"})):
        assert http.post(path, params=p | {"op": "max"}, content=npy(x)).content[-2:] == b"\1\1"
        assert http.post(path, json=p | {"op": "mode", "input": b64(x)}).json()["output"]["b64"] == "AQA="
    explained = http.post("/explain", json=p | {"op": "mode", "input": b64(x), "index": 0}).json()
    assert [step["value"] for step in explained["steps"] if step["step"] == "mode"] == [1]


@pytest.fixture(scope="module")
def strict():
    """glibc fills all that malloc returns with the complement of MALLOC_PERTURB_."""
    limits = "--max-output-bytes", "1MiB", "--max-inflight-bytes", "4MiB", "--max-taps", "1000000"
    with Server("--api-key", "sesame", *limits, env={"MALLOC_PERTURB_": "165"}) as server:
        server.http.headers["Authorization"] = "Bearer sesame"
        yield server


@pytest.mark.sweep
def test_no_answer_depends_on_what_memory_held(strict):
    for x, p, want in cases():
        reply = strict.http.post("/downsample", json=p | {"input": b64(x)}, headers={"Accept": RAW["Content-Type"]})
        assert reply.content == want.tobytes(), p


def test_the_key_the_limits_and_the_metrics_are_those_of_pool(strict):
    reply = strict.http.post("/downsample", json=GRID, headers={"Authorization": "Bearer other"})
    assert refusal(reply) == (401, "Authorization")
    for size, p, words in [
        (200_000, {"factors": 1, "op": "sum"}, "bytes of output"),
        (1_000_001, {"factors": 2}, "taps"),
        (1_000_000, {"factors": 10**6, "op": "median"}, "max_inflight_bytes"),
    ]:
        reply = strict.http.post("/downsample", params=p, content=npy(np.zeros(size, np.uint8)))
        assert refusal(reply)[0] == 413 and words in reply.text
    eventually(lambda: strict.metric('poolhouse_requests_total{route="/downsample",status="413"}') == 3)


def test_weights_and_any_size(http):
    x, weights = np.arange(30.0).reshape(5, 6), np.linspace(0.1, 1, 5)[:, None]
    want = poolhouse.downsample(x, output_shape=(2, 4), weights=weights)
    body = {"input": b64(x), "weights": {"data": weights.tolist()}, "output_shape": [2, 4]}
    assert http.post("/downsample", json=body).json()["output"] == b64(want) | {"shape": [2, 4]}
    reply = http.post("/downsample?factors=2.5,1.5", content=npz(input=x, weights=weights), headers=NPZ)
    assert_same(loaded(reply)["output"], want)
    assert refusal(http.post("/downsample?factors=2&weights=1", content=npy(x), headers=NPY)) == (422, "weights")
    for bad in ([1, 2], {"data": [1, 2, 3]}, {"data": [-1]}, {"data": ["NaN"]}):
        assert refusal(http.post("/downsample", json=GRID | {"weights": bad})) == (422, "weights")
    assert refusal(http.post("/downsample", json=GRID | {"weights": {"data": [0]}})) == (422, "nodata")
    assert data(http.post("/downsample", json=GRID | {"weights": None})) == [2]

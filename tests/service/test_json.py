import base64
import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import poolhouse
from tests import reference
from tests.cases import TYPES, assert_same
from tests.refusals import REFUSALS, SHAPE

from .bodies import FOUR, IDENTITY, JSON, TINY, refusal

CLEAN = json.dumps(TINY)


def echoed(http, data, dtype):
    """What the service reads from this text, bit for bit."""
    body = json.dumps(IDENTITY | {"input": {"dtype": dtype, "data": "?"}}).replace('"?"', data)
    reply = http.post("/pool", content=body, headers=JSON | {"Accept": "application/octet-stream"})
    return np.frombuffer(reply.content, reference.dtype_of(dtype)) if reply.is_success else reply


@pytest.mark.parametrize(
    "body",
    [
        CLEAN,
        b"\xef\xbb\xbf" + json.dumps(TINY, indent="\t").replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        json.dumps(TINY | {"op": "MAX", "padding": "same", "data_format": "nhwc", "ksize": 2.0, "strides": None}),
        json.dumps(TINY | {"input": {"data": [[[[1], [2]], [[3], [4]]]]}}, indent=1),
        json.dumps(
            TINY | {"input": {"data": [float("nan"), "-Infinity", 4e0, 1e-3], "shape": [1.0, 2, 2, 1], "b64": None}}
        ),
        CLEAN.replace('"data"', '"d\\u0061ta"'),
    ],
)
@pytest.mark.parametrize("content_type", ["application/json; charset=utf-8", "application/x-www-form-urlencoded", None])
def test_json_as_people_send_it(http, body, content_type):
    assert (
        http.post("/pool", content=body, headers={"Content-Type": content_type} if content_type else {}).json() == FOUR
    )


@pytest.mark.parametrize(("name", "dtype", "params"), REFUSALS)
def test_the_service_refuses_as_the_library_does(http, name, dtype, params):
    reply = http.post(
        "/pool", content=json.dumps({"input": {"shape": SHAPE, "dtype": dtype, "data": [0] * 32}} | params)
    )
    assert refusal(reply) in [(422, name), (413, name)]
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.pool(np.zeros(SHAPE, dtype), **params)
    assert reply.status_code == 413 or reply.json()["detail"] == str(refused.value)


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (None, "is required"),
        ([1, 2], "must be an object"),
        ({"shape": [4]}, "exactly one of"),
        ({"data": [1], "b64": "AA=="}, "exactly one of"),
        ({"data": [1], "values": [1]}, "has 'values'"),
        ({"data": [1, 2, 3], "shape": [4]}, "must have 4 values"),
        ({"data": [[1, 2], [3, 4]], "shape": [1, 4]}, "got 2 x 2"),
        ({"data": [[1, 2], [3]]}, "ragged"),
        ({"data": [[1], 2]}, "ragged"),
        ({"data": [1, [2]]}, "ragged"),
        ({"data": [1, None]}, "element 1 is none of these"),
        ({"data": [True]}, "element 0 is none of these"),
        ({"data": 5}, "must be an array"),
        ({"data": [1], "shape": [-1]}, "list of sizes"),
        ({"data": [], "shape": [0, 2**40, 2**40]}, "list of sizes"),
        ({"data": [1], "dtype": "complex64"}, "dtype must be one of"),
        ({"data": [1, 300], "dtype": "uint8"}, "from 0 to 255 for uint8; element 1 is 300"),
        ({"b64": "AAA", "shape": [1]}, "base64"),
        ({"b64": 7, "shape": [1]}, "base64"),
        ({"b64": "AAAA", "shape": [1]}, "must have 4 bytes"),
    ],
)
def test_a_bad_tensor(http, tensor, words):
    reply = http.post("/pool", json=IDENTITY | {"input": tensor})
    assert refusal(reply) == (422, "input")
    assert words in reply.json()["detail"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        "{",
        CLEAN[:-30],
        CLEAN + "x",
        b"\xff\xfe\xfd",
        "[" * 9999,
        '{"ksize": ' + "9" * 5000 + "}",
        CLEAN.replace('"', "'"),
    ],
)
def test_a_bad_body(http, body):
    assert refusal(http.post("/pool", content=body, headers=JSON)) == (400, "body")


@pytest.mark.parametrize("content_type", ["application/x-npy", "application/octet-stream"])
def test_json_under_a_binary_type(http, content_type):
    assert http.post("/pool", content=CLEAN, headers={"Content-Type": content_type}).json() == FOUR


def test_nothing_is_silently_dropped(http):
    assert refusal(http.post("/pool", content=CLEAN[:-1] + ', "ksize": 1}')) == (400, "ksize")
    assert refusal(http.post("/pool?strides=1", json=TINY)) == (422, "strides")


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        (
            "uint8",
            {"255": 255, "-0": 0, "2.0": 2, "25e1": 250, "1500e-2": 15},
            ["1.5", "256", "-1", "NaN", "1e99", "1.00000000000000000000001", "01"],
        ),
        (
            "int64",
            {"-9223372036854775808": -(2**63), "9007199254740993.0": 2**53 + 1},
            ["9223372036854775808", "1e19", "18446744073709551617"],
        ),
        ("float16", {"65519.9": 65504, "2049.0000001": 2050, "1e-30": 0}, ["1e6", "65520"]),
        (
            "float32",
            {"3.4028235e38": float(np.finfo("f4").max), "0e999999999999999999999": 0},
            ["3.5e38", "1.", ".5", "1e", "+1", "0x10"],
        ),
        ("float64", {"5e-324": 5e-324}, ["1e999", "1 2", "1,"]),
    ],
)
def test_values_must_fit_their_type(http, dtype, good, bad):
    assert echoed(http, f"[{','.join(good)}]", dtype).tolist() == list(good.values())
    assert [refusal(echoed(http, f"[{text}]", dtype)) for text in bad] == [(422, "input")] * len(bad)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_decimals_round_to_nearest_even_beside_a_tie(http, dtype):
    kind = reference.dtype_of(dtype)
    low = (np.random.default_rng(0).normal(size=500) * 10.0 ** np.linspace(-6, 3, 500)).astype(kind)
    high = (low.view(f"u{kind.itemsize}") + 1).view(kind)
    ties = [(Decimal(float(a)) + Decimal(float(b))) / 2 for a, b in zip(low, high, strict=True)]
    texts = [f"{tie:.{digits}e}" for tie in ties for digits in (6, 9, 15, 16, 17, 25)]
    assert_same(echoed(http, f"[{','.join(texts)}]", dtype), reference.rounded(np.array(list(map(float, texts))), kind))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(TYPES), st.binary(min_size=8, max_size=800), st.booleans())
def test_any_bits_survive_the_round_trip(server, dtype, bits, as_base64):
    x = np.frombuffer(bits[: len(bits) // 8 * 8], reference.dtype_of(dtype))
    tensor = {"shape": x.shape, "dtype": dtype, "b64": base64.b64encode(x.tobytes()).decode()}
    if not as_base64:
        tensor |= {"b64": None, "data": x.astype(float if "float" in dtype else int).tolist()}
    body = json.dumps(IDENTITY | {"input": tensor}).replace("/", "\\/").replace("+", "\\u002B" if as_base64 else "+")
    output = server.http.post("/pool", content=body).json()["output"]
    if as_base64:
        assert_same(np.frombuffer(base64.b64decode(output["b64"]), x.dtype), x)
    else:
        assert_same(
            np.array([float(value) if "float" in dtype else value for value in output["data"]]).astype(x.dtype), x
        )


def test_long_answers_and_the_float_that_doubles_misread(http):
    x = np.resize(
        np.array([0x15AE43FD, 0x15AE43FE, 0x7F800000, 0xFF800000, 0x7FC00000], np.uint32).view(np.float32), 40_001
    )
    data = http.post("/pool", content=json.dumps(IDENTITY | {"input": {"data": x.tolist()}})).json()["output"]["data"]
    assert data[2:5] == ["Infinity", "-Infinity", "NaN"]
    assert_same(np.array(list(map(float, data))).astype(np.float32), x)


def test_an_empty_batch(http):
    reply = http.post("/pool", json=TINY | {"input": {"shape": [0, 2, 2, 1], "data": []}, "return_indices": True})
    assert reply.json()["indices"] == {"shape": [0, 1, 1, 1], "dtype": "int64", "data": []}

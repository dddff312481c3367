import gzip
import io
import zlib

import numpy as np
import pytest

import poolhouse
from tests.cases import assert_same
from tests.reference import dtype_of

from .bodies import FOUR, NPY, RAW, TINY, loaded, npy, refusal

X = np.random.default_rng(0).normal(size=(2, 6, 7, 3)).astype(np.float32)
QUERY = "/pool?op=max&ksize=3&ksize=2&explicit_paddings=0:1,1:0"
LAYER = {"op": "max", "ksize": [3, 2], "explicit_paddings": [[0, 1], [1, 0]]}
Y = poolhouse.pool(X, **LAYER)
BARE = QUERY + "&shape=2,6,7,3&dtype=float32"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))])
@pytest.mark.parametrize("headers", [NPY, RAW, {}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_npy_as_numpy_saves_it(http, x, version, headers):
    assert_same(loaded(http.post(QUERY, content=npy(x, version), headers=headers)), Y)


def test_bfloat16_needs_its_name(http):
    x = X.astype(dtype_of("bfloat16"))
    assert refusal(http.post(QUERY, content=npy(x), headers=NPY)) == (422, "dtype")
    assert_same(
        loaded(http.post(QUERY + "&dtype=bfloat16", content=npy(x), headers=NPY)).view(x.dtype), Y.astype(x.dtype)
    )


def test_raw_bytes(http):
    reply = http.post(BARE, content=X.tobytes(), headers=RAW)
    assert (reply.headers["Poolhouse-Shape"], reply.headers["Poolhouse-Dtype"], reply.content) == (
        "2,2,4,3",
        "float32",
        Y.tobytes(),
    )


@pytest.mark.parametrize("cut", [0, 8])
def test_a_pixel_stride(http, cut):
    body = np.pad(X, [(0, 0)] * 3 + [(0, 2)], constant_values=99).tobytes()
    assert (
        http.post(BARE + "&input_pixel_stride=5", content=body[: len(body) - cut], headers=RAW).content == Y.tobytes()
    )


@pytest.mark.parametrize(
    ("accept", "form"),
    [
        ("*/*", "x-npy"),
        ("text/html", "x-npy"),
        ("Application/JSON", "json"),
        ("application/json;q=0.1, application/octet-stream", "octet-stream"),
    ],
)
def test_accept_chooses_the_form(http, accept, form):
    assert (
        http.post(QUERY, content=npy(X), headers=NPY | {"Accept": accept}).headers["Content-Type"]
        == f"application/{form}"
    )


def test_json_in_and_npy_out(http):
    assert loaded(http.post("/pool", json=TINY, headers={"Accept": NPY["Content-Type"]})).tolist() == [[[[4]]]]


def test_indices_make_an_npz(http):
    both = loaded(http.post(QUERY + "&return_indices=True", content=npy(X), headers=NPY))
    assert_same((both["output"], both["indices"]), poolhouse.pool(X, return_indices=True, **LAYER))


def test_a_large_body_sent_in_chunks(http):
    x = np.random.default_rng(1).integers(0, 256, (1, 1500, 1500, 3), np.uint8)
    body = io.BytesIO(npy(x))
    assert_same(
        loaded(http.post(QUERY, content=iter(lambda: body.read(99_999), b""), headers=NPY)), poolhouse.pool(x, **LAYER)
    )


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_bodies(http, name, compress):
    headers = NPY | {"Content-Encoding": name}
    assert_same(loaded(http.post(QUERY, content=compress(npy(X)), headers=headers)), Y)
    assert refusal(http.post(QUERY, content=compress(npy(X))[:-9], headers=headers)) == (400, "body")


@pytest.mark.parametrize(
    ("path", "body", "headers", "want"),
    [
        (QUERY, npy(np.array([print], object)), NPY, (422, "input")),
        (QUERY, npy(X)[:-1], NPY, (422, "input")),
        (QUERY, npy(X) + b"\0", NPY, (422, "input")),
        (QUERY, npy(X)[:40], NPY, (400, "input")),
        (QUERY, npy(X).replace(b"(2, 6", b"(-2,6"), NPY, (422, "input")),
        (QUERY, npy(X).replace(b"(2, 6", b"((((6"), NPY, (400, "input")),
        (QUERY, X.tobytes(), NPY, (400, "input")),
        (QUERY + "&dtype=int32", npy(X), NPY, (422, "dtype")),
        (QUERY + "&kernel_size=2", npy(X), NPY, (422, "kernel_size")),
        (QUERY + "&strides=2,x", npy(X), NPY, (422, "strides")),
        (QUERY, X.tobytes(), RAW, (422, "shape")),
        (BARE, X.tobytes()[4:], RAW, (422, "input")),
        (BARE + "&input_pixel_stride=2", X.tobytes(), RAW, (422, "input_pixel_stride")),
        (BARE + "&input_pixel_stride=3&data_format=NCHW", X.tobytes(), RAW, (422, "input_pixel_stride")),
        (BARE, X.tobytes(), {}, (415, "Content-Type")),
        (QUERY, npy(X), {"Content-Type": "image/png"}, (415, "Content-Type")),
        (QUERY, npy(X), NPY | {"Content-Encoding": "br"}, (415, "Content-Encoding")),
        ("/nowhere", b"x", {}, (404, "path")),
        ("/info", b"x", {}, (405, "method")),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_refusals(http, path, body, headers, want):
    assert refusal(http.post(path, content=body, headers=headers)) == want
    assert http.post("/pool", json=TINY).json() == FOUR

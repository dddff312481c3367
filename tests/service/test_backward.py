"""POST /gradient and POST /unpool, the .npz bodies that they take, and their fields on the other routes."""

import base64
import gzip
import io
import json
import struct
import warnings
import zipfile

import numpy as np
import pytest

import poolhouse
from tests.cases import assert_same
from tests.reference import dtype_of

from .bodies import JSON, NPY, NPZ, RAW, loaded, npy, npz, refusal, tensor

X = np.random.default_rng(0).integers(0, 4, (2, 3, 6, 7)).astype(np.float32)
LAYER = {"op": "max", "dialect": "pytorch", "ksize": 3, "strides": 2}
QUERY = "?op=max&dialect=pytorch&ksize=3&strides=2"
Y, INDICES = poolhouse.pool(X, return_indices=True, **LAYER)
GIVEN = np.random.default_rng(1).normal(size=Y.shape).astype(np.float32)
GRADIENT = poolhouse.gradient(X, GIVEN, **LAYER)
BODY = npz(input=X, output_gradient=GIVEN)


def zipped(*members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def beside_input(content, **how):
    return zipped(("input.npy", npy(X)), ("output_gradient.npy", content), **how)


def relisted(body, offset, layout, value):
    """The body with one field changed in the last entry of its list of members."""
    changed = bytearray(body)
    struct.pack_into(layout, changed, body.rindex(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def test_overlapping_windows_add_up(http):
    body = {"input": {"data": [1, 2, 9, 3, 4]}, "output_gradient": {"data": [1, 1, 1]}}
    answer = http.post("/gradient", json=body | {"op": "max", "ksize": 3, "strides": 1, "data_format": "W"}).json()
    assert answer == {"output": {"shape": [5], "dtype": "float32", "data": [0, 0, 3, 0, 0]}}


@pytest.mark.parametrize(
    ("dialect", "want"), [("pytorch", [0, 0, 0, 4, 8, 0, 0, 0]), ("onnx", [8, 0, 0, 4, 0, 0, 0, 0])]
)
def test_the_dialect_numbers_the_indices(http, dialect, want):
    body = {"input": {"data": [[[[4]], [[8]]]]}, "indices": {"data": [[[[3]], [[0]]]]}, "ksize": 2, "strides": 2}
    assert http.post("/unpool", json=body | {"dialect": dialect}).json()["output"]["data"] == want


def test_a_gradient_without_a_type_has_the_inputs(http):
    body = {"input": {"dtype": "float64", "data": [1]}, "op": "max", "ksize": 1, "data_format": "W"}
    for given in ({"data": [0.1]}, {"shape": [1], "b64": tensor(np.float64([0.1]))["b64"]}):
        assert http.post("/gradient", json=body | {"output_gradient": given}).json()["output"]["data"] == [0.1]


def test_the_answer_is_base64_if_the_input_is(http):
    body = LAYER | {"input": tensor(X), "output_gradient": {"data": GIVEN.tolist()}}
    assert base64.b64decode(http.post("/gradient", json=body).json()["output"]["b64"]) == GRADIENT.tobytes()


def test_indices_without_a_type_are_read_exactly(http):
    body = {"input": {"data": [7]}, "indices": {"data": [2**53 + 1]}, "ksize": 2, "data_format": "W"}
    reply = http.post("/unpool", json=body)
    assert refusal(reply) == (422, "indices") and f"got {2**53 + 1} at position [0]" in reply.json()["detail"]
    assert refusal(http.post("/unpool", json=body | {"indices": {"data": [0.5]}})) == (422, "indices")


@pytest.mark.parametrize(
    ("path", "change", "want"),
    [
        ("/gradient", {}, (422, "output_gradient")),
        ("/gradient", {"output_gradient": {"data": [1, 2]}}, (422, "output_gradient")),
        ("/gradient", {"output_gradient": {"data": [0.5]}, "input": {"dtype": "int8", "data": [1, 2]}}, (422, "input")),
        ("/gradient", {"indices": {"data": [0]}}, (422, "indices")),
        ("/unpool", {}, (422, "indices")),
        ("/unpool", {"indices": {"data": [0, 1], "dtype": "float32"}}, (422, "indices")),
        ("/unpool", {"indices": {"data": [0, 1]}, "ksize": 10**9}, (413, "output_shape")),
    ],
)
def test_refusals_in_json(http, path, change, want):
    body = {"input": {"data": [1, 2]}, "op": "max", "ksize": 2, "data_format": "W"}
    assert refusal(http.post(path, json=body | change)) == want


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, lambda x: x.astype(x.dtype.newbyteorder())])
def test_npz_as_numpy_saves_it(http, save, stored):
    body = npz(save, output_gradient=stored(GIVEN), input=stored(X))
    assert_same(loaded(http.post("/gradient" + QUERY, content=body, headers=NPZ))["output"], GRADIENT)
    body = npz(save, input=stored(Y), indices=stored(INDICES))
    answer = loaded(http.post(f"/unpool{QUERY}&output_shape=6,7", content=body, headers=NPZ))
    assert list(answer) == ["output"]
    assert_same(answer["output"], poolhouse.unpool(Y, INDICES, output_shape=X.shape, **LAYER))


@pytest.mark.parametrize("kind", [None, "zip", "octet-stream", "x-www-form-urlencoded"])
def test_npz_under_other_names(http, kind):
    headers = {"Content-Type": f"application/{kind}"} if kind else {}
    reply = http.post(f"/unpool{QUERY}&output_shape=5,7", content=npz(input=Y, indices=INDICES), headers=headers)
    assert_same(loaded(reply)["output"], poolhouse.unpool(Y, INDICES, **LAYER))


def test_accept_chooses_another_form(http):
    def ask(form):
        return http.post("/gradient" + QUERY, content=BODY, headers={"Accept": form["Content-Type"]})

    assert_same(loaded(ask(NPY)), GRADIENT)
    assert ask(RAW).content == GRADIENT.tobytes()
    assert_same(np.float32(ask(JSON).json()["output"]["data"]), GRADIENT.ravel())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_that_are_read_in_several_pieces(http, save):
    x = np.random.default_rng(2).integers(0, 9, (1, 2, 201, 201)).astype(np.float64)
    given = poolhouse.pool(x, **LAYER)
    body = gzip.compress(npz(save, input=x, output_gradient=given), 0)
    reply = http.post("/gradient" + QUERY, content=body, headers={"Content-Encoding": "gzip"})
    assert_same(loaded(reply)["output"], poolhouse.gradient(x, given, **LAYER))


def test_npz_with_one_array_on_the_other_routes(http):
    assert_same(loaded(http.post("/pool" + QUERY, content=npz(input=X)))["output"], Y)
    reply = http.post("/downsample?factors=1,1,2,2", content=npz(input=X))
    assert_same(loaded(reply)["output"], poolhouse.downsample(X, [1, 1, 2, 2]))


def test_raw_cells_may_look_like_a_zip_file(http):
    query = "/pool?op=max&ksize=1&data_format=W&dtype=uint8&shape=4"
    assert http.post(query, content=b"PK\x03\x04", headers=RAW).content == b"PK\x03\x04"


def test_bfloat16_needs_its_name(http):
    x, given = X.astype(dtype_of("bfloat16")), GIVEN.astype(dtype_of("bfloat16"))
    for one in (given, GIVEN):
        body = npz(input=x, output_gradient=one)
        assert refusal(http.post("/gradient" + QUERY, content=body)) == (422, "dtype")
        answer = loaded(http.post(f"/gradient{QUERY}&dtype=bfloat16", content=body))
        assert_same(answer["output"].view(x.dtype), poolhouse.gradient(x, one, **LAYER))
    reply = http.post("/gradient" + QUERY, content=npz(input=X, output_gradient=given))
    assert refusal(reply) == (422, "dtype") and "output_gradient" in reply.json()["detail"]


@pytest.mark.parametrize("headers", [NPY, RAW, {}])
@pytest.mark.parametrize("body", [npy(X), X.tobytes()], ids=["npy", "raw"])
def test_a_body_of_one_tensor_is_told_what_to_send(http, body, headers):
    reply = http.post("/unpool" + QUERY, content=body, headers=headers)
    assert refusal(reply) == (415, "Content-Type")
    assert "numpy.savez(file, input=..., indices=...)" in reply.json()["detail"]


DEFLATED = beside_input(npy(GIVEN), method=zipfile.ZIP_DEFLATED)
STORED = beside_input(npy(GIVEN))
BAD_FILES = {
    "empty": (npz(), 422, "input"),
    "missing": (npz(input=X), 422, "output_gradient"),
    "extra": (npz(input=X, output_gradient=GIVEN, labels=X), 422, "labels"),
    "twice": (zipped(*[("input.npy", npy(X))] * 2), 422, "input"),
    "twice without a suffix": (zipped(("input.npy", npy(X)), ("input", npy(X))), 422, "input"),
    "cut short": (BODY[:-30], 400, "body"),
    "no zip file": (X.tobytes(), 400, "body"),
    "a short array": (beside_input(npy(GIVEN)[:-1]), 422, "output_gradient"),
    "no array": (beside_input(b"text"), 400, "output_gradient"),
    "a negative size": (beside_input(npy(GIVEN).replace(b"(2, 3", b"(-2,3")), 422, "output_gradient"),
    "pickled": (beside_input(npy(np.array([print], object))), 422, "output_gradient"),
    "complex": (beside_input(npy(GIVEN * 1j)), 422, "output_gradient"),
    "a changed cell": (BODY.replace(GIVEN.tobytes()[:8], bytes(8)), 400, "output_gradient"),
    "encrypted": (relisted(STORED, 8, "<H", 1), 422, "output_gradient"),
    "bzip2": (beside_input(npy(GIVEN), method=zipfile.ZIP_BZIP2), 422, "input"),
    "a short stream": (relisted(DEFLATED, 20, "<I", 50), 400, "output_gradient"),
    "larger than it says": (relisted(DEFLATED, 24, "<I", 50), 400, "output_gradient"),
    "past the limit": (relisted(DEFLATED, 24, "<I", 2**31), 413, "body"),
    "past the end": (relisted(STORED, 42, "<I", 2**31), 400, "output_gradient"),
    "a long list": (zipped(*[("x" * 60_000, b"")] * 3), 413, "body"),
}


@pytest.mark.parametrize(("body", "status", "name"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_by_name(http, body, status, name):
    reply = http.post("/gradient" + QUERY, content=body, headers=NPZ)
    assert refusal(reply) == (status, name) and name in reply.json()["detail"]


@pytest.mark.sweep
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_any_changed_byte_gives_the_right_answer_or_a_refusal(http, save):
    body = npz(save, input=np.float32([1, 2]), output_gradient=np.float32([3]))
    for at in range(len(body)):
        changed = body[:at] + bytes([body[at] ^ 0xFF]) + body[at + 1 :]
        reply = http.post("/gradient?op=max&ksize=2&data_format=W", content=changed, headers=NPZ)
        assert loaded(reply)["output"].tolist() == [0, 3] if reply.is_success else refusal(reply)[0] < 500


def test_explain_takes_a_gradient(http):
    answer = http.post("/explain", json=LAYER | {"input": tensor(X), "output_gradient": tensor(GIVEN), "index": 16})
    assert answer.json() == poolhouse.explain(X, output_gradient=GIVEN, index=16, **LAYER)


@pytest.mark.sweep
def test_compare_takes_a_gradient(http):
    expected = poolhouse.gradient(X[..., ::-1], GIVEN[..., ::-1], **LAYER)[..., ::-1]  # it breaks ties otherwise
    body = LAYER | {"input": tensor(X), "output_gradient": tensor(GIVEN), "expected": tensor(expected)}
    answer = http.post("/compare", json=body | {"outputs": True}).json()
    assert_same(np.float32(answer.pop("outputs")["pytorch"]["data"]), GRADIENT.ravel())
    assert answer == poolhouse.compare(X, output_gradient=GIVEN, expected=expected, **LAYER) and not answer["matches"]


def test_compare_takes_indices(http):
    body = {"input": {"data": [[[[4]], [[8]]]]}, "indices": {"data": [[[[3]], [[0]]]]}, "output_shape": [2, 2]}
    listed = http.post("/compare", json=body | {"ksize": 2, "dialect": "pytorch", "outputs": True}).json()["outputs"]
    assert (listed["pytorch"]["data"], listed["onnx"]["data"]) == ([0, 0, 0, 4, 8, 0, 0, 0], [8, 0, 0, 4, 0, 0, 0, 0])


def test_vectors_for_a_backward_kernel(http):
    body = LAYER | {"input": {"shape": [1, 1, 3, 5]}, "backward": True, "count": 2}
    want = poolhouse.vectors([1, 1, 3, 5], backward=True, count=2, **LAYER)
    answer = http.post("/vectors", json=body).json()
    archive = zipfile.ZipFile(
        io.BytesIO(http.post("/vectors", json=body, headers={"Accept": "application/zip"}).content)
    )
    for name in ("inputs", "output_gradients", "outputs"):
        assert base64.b64decode(answer[name]["b64"]) == archive.read(f"vectors/{name}.bin") == want[name].tobytes()
    assert json.loads(archive.read("vectors/manifest.json"))["operation"] == "gradient"


def test_an_unpooling_layer_is_parsed_and_translated(http):
    parsed = http.post("/parse", json={"text": "nn.MaxUnpool2d(3, stride=2)"}).json()
    layer = parsed["params"] | {"output_shape": [6, 7], "to": "onnx", "unpool": True}
    answer = http.post("/translate", json=layer | {"input": {"shape": Y.shape}}).json()
    assert parsed["operation"] == "unpool" and answer["snippet"] == poolhouse.translate(Y.shape, **layer)["snippet"]


@pytest.mark.parametrize(
    ("path", "fields", "want"),
    [
        ("/compare", {"indices": {"data": [0, 1]}, "output_gradient": {"data": [1]}}, (422, "indices")),
        ("/compare", {"indices": {"data": [0, 1]}, "ksize": 10**9}, (413, "output_shape")),
        ("/compare", {"indices": {"data": [0, 1]}, "ksize": 10**5, "outputs": True}, (422, "outputs")),
        ("/compare", {"output_shape": [4]}, (422, "output_shape")),
        ("/compare", {"output_gradient": [1]}, (422, "output_gradient")),
        ("/explain", {"indices": {"data": [0, 1]}, "index": 0}, (422, "indices")),
        ("/vectors", {"backward": "yes"}, (422, "backward")),
        ("/translate", {"to": "onnx", "unpool": "yes"}, (422, "unpool")),
        ("/translate", {"to": "onnx", "output_shape": [4]}, (422, "output_shape")),
        ("/translate", {"to": "onnx", "unpool": True, "shape": [4]}, (422, "shape")),
    ],
)
def test_refusals_on_the_porting_routes(http, path, fields, want):
    body = {"input": {"shape": [2], "data": [1, 2]}, "op": "max", "ksize": 2, "data_format": "W"}
    assert refusal(http.post(path, json=body | fields)) == want

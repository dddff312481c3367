"""Fuzz the body decoders with atheris; .ci/fuzz.sh runs this. A body gives an answer or a PoolError, and an array that
the scanner accepts holds what the standard parser reads from it."""

import functools
import json
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

import poolhouse
from poolhouse._internal import Downsampling, Gradient, Pooling, Unpooling
from tests.service.bodies import TINY, npy, npz

with atheris.instrument_imports(include=["poolhouse_service"]):
    from poolhouse_service._admission import Share
    from poolhouse_service._body import inflated
    from poolhouse_service._budget import Budget
    from poolhouse_service._exchange import Exchange
    from poolhouse_service._routes import inference, tensors
    from poolhouse_service._settings import Settings
    from poolhouse_service._wire.json_in import _MARK, Document
    from poolhouse_service._wire.parts import read_parts

SETTINGS = Settings(max_taps=10**5, max_output_bytes=10**5, max_body_bytes=10**6)
POOL, DOWNSAMPLE, GRADIENT, UNPOOL = (
    functools.partial(tensors.prepare, kind) for kind in (Pooling, Downsampling, Gradient, Unpooling)
)
INFER = {
    "inputs": [{"name": "input", "shape": [2], "datatype": "INT8", "data": [1, 2]}],
    "parameters": {"op": "max", "ksize": "2", "data_format": "W"},
}


def exact(data):
    """A buffer with no spare byte, so that AddressSanitizer sees any read past it."""
    return np.frombuffer(data, np.uint8).copy().data


def route(prepare, content_type):
    def send(data, share):
        query, _, body = data.partition(b"?")
        prepare(Exchange(exact(body), query, {b"content-type": content_type}, share, 1)).run()

    return send


def form(data, share):
    for part in read_parts(exact(data), "multipart/form-data; boundary=x", ("a", "b")):
        assert bytes(part) in data


def numbers(dtype):
    def compare(data, share):
        document = Document(exact(b'{"data":' + data + b"}"), share)
        if len(document.fields) > 1:  # another field's bulk would go unread here
            return
        got = document.numbers("input", document.fields["data"], None, dtype)
        try:
            want = np.array(json.loads(b'{"data":' + data + b"}")["data"], object)
        except ValueError:
            assert not np.isfinite(got).all()  # spellings of NaN and infinity are all that it takes beyond JSON
            return
        is_float = "float" in dtype
        if is_float or all(isinstance(value, int) for value in want.flat):
            np.testing.assert_array_equal(
                got, want.astype(np.float64 if is_float else dtype).astype(dtype), strict=True
            )

    return compare


TARGETS = [
    (route(POOL, b"application/json"), b"?" + json.dumps(TINY).encode()),
    (
        route(POOL, b"application/json"),
        b"?" + json.dumps(TINY | {"input": {"shape": [1, 2, 2, 1], "dtype": "int8", "b64": "AQ+/BA=="}}).encode(),
    ),
    (
        route(POOL, b"application/x-npy"),
        b"op=avg&ksize=2,2&explicit_paddings=0:1,1:0?" + npy(np.ones((1, 2, 2, 1), ">i2")),
    ),
    (
        route(POOL, b"application/octet-stream"),
        b"op=max&ksize=1&shape=1,1,2,1&dtype=uint8&input_pixel_stride=2?abc",
    ),
    (route(inference._prepare, b""), b"?" + json.dumps(INFER).encode()),
    (lambda data, share: inflated(exact(data), "gzip", share), b"x\x9cKLJ\x06\x00\x02M\x01'"),
    (
        lambda data, share: poolhouse.parse(data.decode("latin-1")),
        b'"tf.MaxPool"(%x) {ksize = [1,2,2,1]} : (tensor<1x4x4x1x!quant.uniform<i8:f32, 0.5:1>>) -> tensor<*xf32>',
    ),
    *((numbers(dtype), b'[[1.5e3, -20], [16777217.000000001, "NaN"]]') for dtype in ("float16", "float32", "float64")),
    (numbers("int64"), b"[[9223372036854775807, -1], [2.0, 1e3]]"),
    (numbers("uint64"), b"[18446744073709551615, 10000000000000000000, 0]"),
    (numbers("bool"), b"[[true, false], [1, 0]]"),
    (
        route(DOWNSAMPLE, b"application/x-npy"),
        b"op=mode&factors=2,3&edge=trim&nodata=1e19&min_valid=2?" + npy(np.ones((3, 4), ">u8")),
    ),
    (form, b"--x\r\nContent-Disposition: form-data; name=%b\r\n\r\n123\r\n" * 2 % (b"a", b'"b"') + b"--x--"),
    (
        route(GRADIENT, b"application/x-npz"),
        b"op=avg&ksize=2&data_format=W?" + npz(input=np.ones(2, ">f4"), output_gradient=np.ones(1, "f2")),
    ),
    (
        route(UNPOOL, b"application/x-npz"),
        b"ksize=2&data_format=HW&output_shape=2,3?" + npz(np.savez_compressed, input=np.int8([[7]]), indices=[[4]]),
    ),
    (
        route(UNPOOL, b"application/json"),
        b'?{"input": {"data": [7, 8]}, "indices": {"data": [1, 2]}, "ksize": 2, "data_format": "W"}',
    ),
]


def one_input(data):
    try:
        TARGETS[data[0] % len(TARGETS) if data else 0][0](
            data[1:], Share(SETTINGS, Budget(SETTINGS.max_inflight_bytes, 0), link=None)
        )
    except poolhouse.PoolError as error:
        assert error.parameter is not None and str(error) and _MARK[1:9] not in str(error)


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp())
    for at, (_, seed) in enumerate(TARGETS):
        (corpus / str(at)).write_bytes(bytes([at]) + seed)
    atheris.Setup([*sys.argv, str(corpus)], one_input)
    atheris.Fuzz()

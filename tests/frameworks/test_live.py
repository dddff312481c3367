"""Seeded random layers, beside the real frameworks. Integers, maxima and row-major averages match bit for bit; other
floats within 1e-5 of what the layer gives for the input's absolute values."""

import random

import numpy as np
import pytest

import poolhouse
from poolhouse_client import Client
from tests.cases import CHANNELS, DIALECTS, assert_agrees, assert_same, values

from . import real


def common(draw, dialect):
    rank = 2 if dialect in ("tflite", "qnnpack") else draw.choice([1, 2, 2, 3])
    sizes, space = [draw.randint(4, 12) for _ in range(rank)], "DHW"[-rank:]
    last = dialect in ("tensorflow", "tflite", "qnnpack") or (dialect == "pytorch" and rank > 1 and draw.random() < 0.5)
    batch, channels = draw.randint(1, 2), draw.choice(CHANNELS[:16])
    p = {"dialect": dialect, "op": draw.choice(["max", "avg"]), "data_format": f"N{space}C" if last else f"NC{space}"}
    p |= {
        "ksize": [draw.randint(1 + (dialect == "qnnpack"), 4) for _ in sizes],
        "strides": [draw.randint(1, 3) for _ in sizes],
    }
    dtype = draw.choice(
        {"tensorflow": ["float32", "int8"], "qnnpack": ["uint8"]}.get(dialect, ["float32", "float32", "int8", "uint8"])
    )
    if dialect == "pytorch" and rank == 1:
        dtype = "float32"
    if dtype != "float32":
        p |= {
            "input_scale": draw.choice([0.5, draw.uniform(0.01, 3)]),
            "input_zero_point": draw.randint(0, 127) - 64 * (dtype == "int8"),
        }
    elif dialect != "qnnpack" and draw.random() < 0.3:
        p |= {"return_indices": True} if p["op"] == "max" and dialect != "tflite" else {"summation": "row_major"}
    shape = [batch, *sizes, channels] if last else [batch, channels, *sizes]
    return values(draw, shape, dtype, specials=dialect == "pytorch" and not last), p


def torch_options(draw, x, p):
    floats, rank = x.dtype == np.float32, len(p["ksize"])
    if p["dialect"] == "pytorch" and draw.random() < 0.25 and (floats or p["op"] == "avg"):
        del p["ksize"], p["strides"]
        p.pop("summation", None)
        return {"output_size": [draw.randint(1, 6) for _ in range(rank)]}
    if floats and p["op"] == "avg" and draw.random() < 0.25:
        return {"op": "lp", "p": draw.choice([1, 2, 4]), "explicit_paddings": [[0, 0]] * rank}
    more = {"explicit_paddings": [[draw.randint(0, size // 2)] * 2 for size in p["ksize"]]}
    if p["op"] == "max" and draw.random() < 0.3 and (floats or rank == 2):
        more["dilations"] = [draw.randint(1, 2) for _ in range(rank)]
    if p["dialect"] == "pytorch":
        more |= {"ceil_mode": draw.random() < 0.3} | (
            {"count_include_pad": draw.random() < 0.5} if p["op"] == "avg" else {}
        )
        more |= {"divisor_override": 5} if p["op"] == "avg" and rank > 1 and draw.random() < 0.2 else {}
    return more


def onnx_options(draw, x, p):
    more = {
        "explicit_paddings": [[draw.randrange(size) for _ in "ab"] for size in p["ksize"]],
        "ceil_mode": draw.random() < 0.3,
    }
    more = {"padding": draw.choice(["SAME", "SAME_LOWER"])} if draw.random() < 0.3 else more
    more |= {"dilations": [draw.randint(1, 2) for _ in p["ksize"]]} if draw.random() < 0.2 else {}
    if "input_scale" in p:
        more |= {"output_scale": p["input_scale"] * draw.choice([1, 0.7, 2]), "output_zero_point": draw.randint(0, 127)}
    if p["op"] == "avg":
        more |= (
            {"op": "lp", "p": 3}
            if x.dtype == np.float32 and draw.random() < 0.3
            else {"count_include_pad": draw.randint(0, 1)}
        )
    return more


def layer(seed, dialect):
    draw = random.Random(seed)
    x, p = common(draw, dialect)
    if dialect in ("pytorch", "qnnpack", "onnx"):
        more = (onnx_options if dialect == "onnx" else torch_options)(draw, x, p)
        return x, p | more
    p["padding"] = draw.choice(["SAME", "VALID"])
    if dialect == "tflite":
        p["activation"] = draw.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
        p |= {"op": "lp"} if x.dtype == np.float32 and draw.random() < 0.2 else {}
        if x.dtype == np.int8 and draw.random() < 0.3:
            x, p["input_zero_point"] = values(draw, x.shape, "int16"), 0
    return x, p


@pytest.mark.parametrize("dialect", DIALECTS)
def test_random_layers(dialect):
    compared = 0
    for seed in range(600):
        x, p = layer(seed, dialect)
        try:
            got = poolhouse.pool(x, **p)
        except poolhouse.PoolError:
            continue
        if (want := getattr(real, dialect)(x, p)) is not None:
            assert_agrees(got, want, x, p)
            compared += 1
    assert compared > 400


def test_threads_work_beside_pytorch():
    tensor = real.torch.randn(8, 32, 96, 96)
    for _ in range(20):
        want = real.F.max_pool2d(tensor, 3, 2).numpy()
        assert_same(poolhouse.pool(tensor, op="max", dialect="pytorch", ksize=3, strides=2, threads=2), want)


def test_the_client_takes_each_frameworks_tensors(server):
    x = real.torch.randn(1, 4, 4, 2, requires_grad=True)
    with Client(server.url) as client:
        for tensor in (x, x.bfloat16(), real.tf.constant(x.detach().numpy())):
            got = client.pool(tensor, op="max", ksize=2).astype(np.float32)
            np.testing.assert_allclose(got, poolhouse.pool(x.detach(), op="max", ksize=2), 2**-8)

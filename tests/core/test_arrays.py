"""Views, `out`, plans and threads."""

import pickle
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import poolhouse
from tests import reference
from tests.cases import assert_agrees, assert_same, values

STEM = {"op": "max", "ksize": [3, 3], "strides": [2, 2], "padding": "SAME", "data_format": "NHWC"}


def sample(shape=(2, 9, 11, 5), dtype="float32"):
    return values(random.Random(1), shape, dtype, specials=False)


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), offset=1)
    moved[...] = x
    return moved


VIEWS = {
    "negative strides": lambda x: x[::-1, :, ::-1, ::-1].copy()[::-1, :, ::-1, ::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "every other": lambda x: np.repeat(np.repeat(x, 2, 2), 2, 3)[:, :, ::2, ::2],
    "channels first in memory": lambda x: x.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
}


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("op", ["max", "avg"])
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_serves_as_input_and_as_out(view, op, dtype):
    x, plan = sample(dtype=dtype), poolhouse.Plan(**STEM | {"op": op})
    want = plan(x)
    given = VIEWS[view](x)
    given.flags.writeable = False
    assert_same(plan(given), want)
    out = VIEWS[view](np.zeros_like(want))
    assert plan(x, out=out) is out
    assert np.array_equal(out, want)


def test_broadcast_input_and_nested_lists():
    x = np.broadcast_to(sample((1, 1, 11, 1)), (2, 9, 11, 5))
    assert_same(poolhouse.pool(x, **STEM), reference.pool(x, **STEM))
    assert poolhouse.pool([[1, 2], [3, 4]], op="sum", ksize=2, data_format="HW").tolist() == [[10]]


def test_channel_slices_are_used_in_place():
    x, wide = sample((1, 200, 200, 24))[..., 3:20], np.full((1, 100, 100, 24), 7, np.float32)
    plan = poolhouse.Plan(**STEM)
    tracemalloc.start()
    plan(x, out=wide[..., 2:19])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes / 4
    assert_same(wide[..., 2:19], plan(x.copy()))
    assert (wide[..., :2] == 7).all() and (wide[..., 19:] == 7).all()


def test_out_may_be_the_input():
    plan, x = poolhouse.Plan(**STEM | {"strides": 1}), sample()
    want = plan(x, out=np.empty_like(x))
    assert_same(plan(x, out=x), want)


@pytest.mark.parametrize(
    "out", [np.zeros((2, 5, 6, 4), "f4"), np.zeros((2, 5, 6, 5)), np.broadcast_to(np.float32(0), (2, 5, 6, 5)), [0]]
)
def test_a_wrong_out_is_refused(out):
    with pytest.raises(poolhouse.PoolError, match=r"^out must be"):
        poolhouse.pool(sample(), out=out, **STEM)


def test_one_plan_serves_changing_sizes_from_many_threads():
    p = STEM | {"op": "avg", "dialect": "qnnpack", "input_scale": 0.3, "input_zero_point": 121}
    plan, draw = poolhouse.Plan(**p), random.Random(2)
    inputs = [sample([draw.randint(0, 3), draw.randint(1, 12), draw.randint(1, 12), 9], "uint8") for _ in range(80)]
    with ThreadPoolExecutor(4) as threads:
        for got, want in zip(threads.map(plan, inputs * 3), [reference.pool(x, **p) for x in inputs] * 3, strict=True):
            assert_same(got, want)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("side", [8, 24, 48, 130])
def test_results_do_not_depend_on_threads_or_batch(side, layout):
    x, plan = sample((3, side, side, side)), poolhouse.Plan(**STEM | {"op": "avg", "data_format": layout})
    want = plan(x, threads=1)
    with ThreadPoolExecutor(3) as callers:
        for got in callers.map(lambda threads: plan(x, threads=threads), [2, 3, 7, 1000, None]):
            assert_same(got, want)
    assert_same(plan(x[1:2]), want[1:2])


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("dialect", ["tflite", "qnnpack", "pytorch", "onnx"])
def test_every_zero_point_and_clamp(dialect, dtype):
    x, lowest = sample((1, 2, 3, 9), dtype), int(np.iinfo(dtype).min)
    for step in range(256):
        p = STEM | {"op": "avg", "ksize": [2, 2], "dialect": dialect, "input_scale": 10 ** (step / 64 - 2)}
        p |= {"input_zero_point": lowest + step, "output_max" if step % 2 else "output_min": lowest + step * 7 % 256}
        assert_agrees(poolhouse.pool(x, **p), reference.pool(x, **p), x, p)


def test_a_plan_pickles_and_shows_itself():
    plan = pickle.loads(pickle.dumps(poolhouse.Plan(op="MAX", ksize=2.0)))
    assert repr(plan) == "Plan(op='max', ksize=2)"
    assert b"poolhouse._" not in pickle.dumps(plan)
    assert plan(np.arange(4.0).reshape(1, 2, 2, 1)).item() == 3


@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "WC", "CDHW"])
def test_max_over_channels(layout):
    x = sample([6 if letter == "C" else 3 for letter in layout])
    at = layout.index("C")
    want = x.reshape(*x.shape[:at], 2, 3, *x.shape[at + 1 :]).max(at + 1)
    assert_same(
        poolhouse.pool(x, op="max", ksize=[3 if letter == "C" else 1 for letter in layout], data_format=layout), want
    )

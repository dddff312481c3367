"""`gradient` and `unpool`, against an independent reference and on the cases where frameworks disagree."""

import functools
import os
import random

import numpy as np
import pytest

import poolhouse
from poolhouse._internal import Gradient, Unpooling
from poolhouse._kernels import backward, compiled
from tests import backward_reference as reference
from tests import cases
from tests.cases import assert_same
from tests.sweeps import sampled

CASES = int(os.environ.get("POOLHOUSE_TEST_CASES", "1200")) // 2
F = np.float32


def relaid(draw, x):
    """The same values, with their axes in any order in memory, and some of them reversed or spaced out."""
    order = draw.sample(range(x.ndim), x.ndim)
    steps = [draw.choice([1, 1, 1, 1, -1, 2]) for _ in order]
    room = np.full([x.shape[at] * abs(steps[at]) for at in order], 7, x.dtype).transpose(np.argsort(order))
    view = room[tuple(slice(None, None, step) for step in steps)]
    view[...] = x
    return view


@pytest.fixture
def each_set(monkeypatch):
    """Yield once for each instruction set, with threads for the smallest job."""

    def sets():
        for isa in compiled.instruction_sets():
            monkeypatch.setattr(backward, "instruction_set", lambda isa=isa: isa)
            yield isa.name

    monkeypatch.setattr(backward, "_STEPS_PER_THREAD", 1)
    return sets


def fresh(kind, inputs, p):
    """An operation that has no job yet."""
    return kind.resolver.__wrapped__(p)(inputs)


def check_gradient(x, p, draw, each_set):
    shape = poolhouse.output_shape(x.shape, x.dtype, **p)["shape"]
    given = cases.values(draw, shape, x.dtype.name, specials=draw.random() < 0.2)
    got, want = poolhouse.gradient(x, given, **p), reference.gradient(x, given, **p)
    assert_same(poolhouse.gradient(x, given, **p), got, "the fast path")
    if p["op"] == "lp":
        step = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 1e-6, "float64": 1e-12}[x.dtype.name]
        scale = np.abs(np.nan_to_num(want.astype(float), posinf=0, neginf=0)).max()
        np.testing.assert_allclose(got.astype(float), want.astype(float), step, step * scale + 1e-7, err_msg=str(p))
    else:
        assert_same(got, want, f"{x.shape} {p}")
    for name in each_set():
        for moves in (False, True):
            x_, given_, out = (relaid(draw, one) if moves else one for one in (x, given, np.full_like(x, 7)))
            inputs = {"input": x_, "output_gradient": given_}
            fresh(Gradient, inputs, p).compute(inputs, out, draw.choice([1, 3, 16]))
            assert_same(np.ascontiguousarray(out), np.ascontiguousarray(got), f"{name} {x.shape} {p}")


@sampled("first", range(0, CASES, 20), every=10)
def test_random_gradients(first, each_set):
    checked = 0
    for seed in range(first, first + 20):
        x, p = reference.case(seed)
        try:
            poolhouse.output_shape(x.shape, x.dtype, **p)
        except poolhouse.PoolError:
            continue
        check_gradient(x, p, random.Random(seed), each_set)
        checked += 1
    assert checked


@sampled(
    ("shape", "p"),
    [
        ((1, 45, 37, 70), {"op": "max", "ksize": [3, 3], "strides": [2, 2], "padding": "SAME"}),
        ((1, 70, 61, 200), {"op": "avg", "ksize": [3, 3], "strides": [1, 1], "padding": "SAME"}),
        (
            (2, 40, 300, 33),
            {"op": "min", "ksize": [2, 5], "strides": [1, 2], "dilations": [3, 4], "dialect": "pytorch"},
        ),
        ((1, 90, 70, 40), {"op": "max", "output_size": [37, 9]}),
        ((1, 300, 200, 9), {"op": "max", "output_size": [1, 1]}),
        ((1, 300, 200, 9), {"op": "avg", "output_size": [1, 1]}),
        ((3, 7, 7, 700), {"op": "avg", "output_size": [1, 1]}),
        ((1, 50, 50, 40), {"op": "lp", "p": 3, "ksize": [4, 4], "strides": [3, 3], "dialect": "onnx"}),
    ],
    every=8,
)
def test_layers_of_many_tiles(shape, p, each_set):
    draw = random.Random(1)
    x = reference.rich_in_ties(draw, shape, "float32")
    check_gradient(x, p | {"data_format": "NHWC"}, draw, each_set)
    check_gradient(x.transpose(0, 3, 1, 2).copy(), p | {"data_format": "NCHW"}, draw, each_set)


@pytest.mark.parametrize(
    ("p", "want"),
    [
        ({"dialect": "pytorch", "data_format": "HW", "ksize": 2}, [1, 0, 0, 0]),
        ({"dialect": "pytorch", "data_format": "DHW", "ksize": [1, 2, 2]}, [1, 0, 0, 0]),
        ({"dialect": "pytorch", "data_format": "HW", "output_size": 1}, [1, 0, 0, 0]),
        ({"data_format": "HW", "ksize": 2}, [1, 0, 0, 0]),
        ({"data_format": "DHW", "ksize": [1, 2, 2]}, [1, 1, 1, 1]),
        ({"data_format": "HW", "output_size": 1}, [0.25] * 4),
    ],
)
def test_ties(p, want):
    shape = (1, 2, 2)[-len(p["data_format"]) :]
    got = poolhouse.gradient(np.ones(shape, F), np.ones([1] * len(shape), F), op="max", **p)
    assert got.ravel().tolist() == want


def test_tensorflow_in_3d_takes_a_cell_that_is_just_short():
    x = np.array([[[1, 1 - 1e-6, 1 - 2e-5, 0]]], F)
    assert poolhouse.gradient(x, [[[1]]], op="max", data_format="DHW", ksize=[1, 1, 4]).tolist() == [[[1, 1, 0, 0]]]


def test_overlapping_windows_add_up():
    got = poolhouse.gradient(np.array([1, 2, 9, 3, 4], F), [1, 1, 1], op="max", data_format="W", ksize=3, strides=1)
    assert (got.dtype, got.tolist()) == (F, [0, 0, 3, 0, 0])


def test_in_pytorch_a_sum_that_is_nan_gives_lp_1_the_weight_0():
    x, given = np.float32([[np.nan, 1, np.nan, 1, -1, 1]]), np.float32([[2, np.inf, np.inf]])
    p = {"op": "lp", "p": 1, "ksize": 2, "dialect": "pytorch", "data_format": "CW"}
    want = np.float32([[0, 0, np.nan, np.nan, 0, 0]])
    assert_same(poolhouse.gradient(x, given, **p), want, any_zero=True)
    shares = [poolhouse.explain(x, index=at, output_gradient=given, **p)["windows"][0]["share"] for at in range(6)]
    assert_same(np.float32([shares]), want, any_zero=True)


def test_a_channel_window():
    x = reference.rich_in_ties(random.Random(0), (2, 3, 5, 12), "float32")
    given = np.arange(1, 91, dtype=F).reshape(2, 3, 5, 3)
    want = poolhouse.gradient(x.reshape(-1), given.reshape(-1), op="max", ksize=4, data_format="W")
    assert_same(poolhouse.gradient(x, given, op="max", ksize=[1, 1, 1, 4]), want.reshape(x.shape))


def test_a_window_past_the_input_hands_on_nothing():
    layer = {
        "dialect": "openvino",
        "variant": "ceil",
        "ksize": 2,
        "strides": 2,
        "explicit_paddings": 1,
        "ceil_mode": True,
    }
    assert poolhouse.gradient(np.array([1, 2, 3], F), [1, 2, 4], op="max", data_format="W", **layer).tolist() == [
        1,
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("x", "given", "p", "name"),
    [
        (np.ones(4, np.int8), [1, 1], {}, "input"),
        (np.ones(4), [1, 1, 1], {}, "output_gradient"),
        (np.ones(4), ["a", "b"], {}, "output_gradient"),
        (np.ones(4), np.ma.masked_equal([1.0, 2.0], 1), {}, "output_gradient"),
        (np.ma.masked_equal([1.0, 2, 3, 4], 1), [1, 1], {}, "input"),
        (np.ones(4), [1, 1], {"op": "median"}, "op"),
        (np.ones(4), [1, 1], {"nodata": 0}, "nodata"),
        (np.ones(4), [1, 1], {"activation": "RELU"}, "activation"),
        (np.ones(4), [1, 1], {"output_min": 0}, "output_min"),
        (np.ones(4), [1, 1], {"output_dtype": "float16"}, "output_dtype"),
        (np.ones(4), [1, 1], {"input_scale": 0.5}, "input_scale"),
    ],
)
def test_what_has_no_gradient_is_refused(x, given, p, name):
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.gradient(x, given, **{"op": "max", "ksize": 2, "data_format": "W"} | p)
    assert refused.value.parameter == name


@sampled("first", range(0, CASES, 60), every=10)
def test_random_unpooling(first, each_set):
    checked = 0
    for seed in range(first, first + 60):
        (x, p), draw = cases.case(seed), random.Random(seed)
        p = {name: value for name, value in p.items() if name not in {*cases.OF_NUMBERS, "p", "divisor_override"}}
        p |= {"op": "max", "return_indices": True}
        try:
            y, indices = poolhouse.pool(x, **p)
        except poolhouse.PoolError:
            continue
        if draw.random() < 0.5:  # any index is allowed, and of two that are equal the later wins
            y = cases.values(draw, y.shape, y.dtype.name)
            indices = np.random.default_rng(seed).integers(0, indices.max() + 1, indices.shape)
        want, p = reference.unpool(y, indices, x.shape, **p), p | {"output_shape": x.shape}
        for _ in ("the first call", "the fast path"):
            assert_same(poolhouse.unpool(y, indices, **p), want, p)
        for _ in each_set():
            y_, indices_, out = (
                relaid(draw, one) for one in (y, indices.astype(draw.choice("ilIL")), np.full_like(x, 7))
            )
            inputs = {"input": y_, "indices": indices_}
            fresh(Unpooling, inputs, p).compute(inputs, out, draw.choice([1, 3, 16]))
            assert_same(np.ascontiguousarray(out), np.ascontiguousarray(want), p)
        checked += 1
    assert checked


def test_the_numbering_is_the_dialects():
    x = np.array([1, 2, 3, 4, 8, 7, 6, 5], F).reshape(1, 2, 2, 2)
    y, indices = poolhouse.pool(x, op="max", ksize=2, dialect="pytorch", return_indices=True)
    assert poolhouse.unpool(y, indices, ksize=2, dialect="pytorch").ravel().tolist() == [0, 0, 0, 4, 8, 0, 0, 0]
    assert poolhouse.unpool(y, indices, ksize=2, dialect="onnx").ravel().tolist() == [8, 0, 0, 4, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("p", "size"),
    [
        ({"ksize": 2}, 6),
        ({"ksize": 3, "strides": 2, "explicit_paddings": 1}, 5),
        ({"ksize": 3, "strides": 2, "ceil_mode": True}, 6),
        ({"ksize": 2, "padding": "SAME"}, 5),
        ({"ksize": 2, "strides": 1, "dilations": 3}, 6),
        ({"ksize": 2, "output_shape": [7]}, 7),
        ({"ksize": 2, "output_shape": [5]}, 5),
        ({"output_size": 3, "output_shape": [11]}, 11),
    ],
)
def test_the_size_of_the_result(p, size):
    assert poolhouse.unpool([True] * 3, [0, 2, 4], data_format="W", **p).tolist() == [
        at in (0, 2, 4) for at in range(size)
    ]


def test_a_quantized_zero_is_the_zero_point():
    y, p = np.array([5], np.int8), {"ksize": 2, "data_format": "W", "dialect": "onnx"}
    assert poolhouse.unpool(y, [1], input_scale=0.1, input_zero_point=-3, **p).tolist() == [-3, 5]


@pytest.mark.parametrize("index", [-1, 8, 2**31, 2**40, -(2**63), np.int32(-(2**31)), np.uint64(2**63), np.int8(-1)])
def test_an_index_outside_is_refused_by_position_before_anything_is_written(index):
    indices, out = np.zeros((2, 3, 1, 2), np.asarray(index).dtype), np.ones((2, 3, 2, 4))
    unpool = functools.partial(poolhouse.unpool, np.ones(indices.shape), indices, ksize=2, dialect="pytorch")
    assert unpool().sum() == 6
    indices[1, 2, 0, 1] = index
    for given in (out, None):
        with pytest.raises(poolhouse.PoolError, match=rf"to 7; got {index} at position \[1, 2, 0, 1\]") as refused:
            unpool(out=given)
        assert refused.value.parameter == "indices" and out.all()


@pytest.mark.parametrize(
    ("indices", "p", "name"),
    [
        ([[0.0, 2.0]], {}, "indices"),
        ([[0]], {}, "indices"),
        ([[0, 2]], {"op": "avg"}, "op"),
        ([[0, 2]], {"nodata": 0}, "nodata"),
        ([[0, 2]], {"output_shape": [1, 9]}, "output_shape"),
        ([[0, 2]], {"output_shape": [2, 4]}, "output_shape"),
        ([[0, 2]], {"output_shape": [1, 1, 4]}, "output_shape"),
        ([[0, 2]], {"output_shape": [0]}, "output_shape"),
        ([[0, 2]], {"ksize": None, "output_size": 2}, "output_shape"),
        ([[0, 2]], {"ksize": 2**39}, "output_shape"),
    ],
)
def test_what_cannot_be_unpooled_is_refused(indices, p, name):
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.unpool([[1.0, 2.0]], indices, **{"ksize": 2, "data_format": "CW"} | p)
    assert refused.value.parameter == name


def test_an_empty_batch():
    assert poolhouse.gradient(np.ones((0, 4, 4, 3)), np.ones((0, 2, 2, 3)), op="max", ksize=2).shape == (0, 4, 4, 3)
    assert poolhouse.unpool(np.ones((0, 2, 2, 3)), np.ones((0, 2, 2, 3), int), ksize=2).shape == (0, 4, 4, 3)


@sampled("dialect", ["pytorch", "tensorflow", "onnx"], every=3)
@pytest.mark.parametrize("output_format", ["NCHW", "CWNH"])
def test_lazy_arrays_give_lazy_results(dialect, output_format):
    da = pytest.importorskip("dask.array")
    p = {
        "op": "max",
        "ksize": 3,
        "strides": 2,
        "dialect": dialect,
        "data_format": "NCHW",
        "output_format": output_format,
    }
    x = reference.rich_in_ties(random.Random(0), (3, 5, 9, 11), "float32")
    y, indices = poolhouse.pool(x, return_indices=True, **p)
    for function, first, second in ((poolhouse.gradient, x, y), (poolhouse.unpool, y, indices)):
        want = function(first, second, **p)
        for other in (second, da.from_array(second, 3)):
            assert_same(function(da.from_array(first, 2), other, **p).compute(), want)
            assert_same(function(da.from_array(first, 2), other, out=np.ones_like(want), **p), want)
    indices[2, 2, 2, 2] = -1
    with pytest.raises(poolhouse.PoolError, match=r"position \[2, 2, 2, 2\]"):
        poolhouse.unpool(da.from_array(y, 2), indices, **p).compute()

import itertools

import numpy as np
import pytest

import poolhouse
from poolhouse._arrays.plan import plan_for
from poolhouse._layer import windows as _windows
from poolhouse._layer.params import Keywords, Params
from tests.refusals import REFUSALS, SHAPE

X = np.arange(32, dtype=np.float32).reshape(SHAPE)


@pytest.mark.parametrize(("name", "dtype", "params"), REFUSALS)
def test_a_refusal_names_the_parameter(name, dtype, params):
    with pytest.raises(ValueError, match=name) as refused:
        poolhouse.pool(X.astype(dtype), **params)
    assert refused.value.parameter == name


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"kernel_size": 2}, "did you mean ksize"),
        ({"stride": 2}, "did you mean strides"),
        ({"strides": [1, 0]}, r"from 1 to .*; got \[1, 0\]"),
        ({"dialect": "onnx", "explicit_paddings": [1, 0, 0, 1]}, r"\[\[1, 0\], \[0, 1\]\]"),
        ({"threads": 0}, "threads must be a positive integer; got 0"),
    ],
)
def test_a_refusal_says_what_to_do(params, words):
    with pytest.raises(poolhouse.PoolError, match=words):
        poolhouse.pool(X, op="max", ksize=2, **params)


@pytest.mark.parametrize(
    "x",
    [
        X.astype(complex),
        X.astype("M8[s]"),
        [[1], [2, 3]],
        "text",
        np.ma.masked_less(X, 3),
        [[X[0]], [np.ma.array(X[0])]],
    ],
)
def test_what_is_not_a_tensor_is_refused(x):
    with pytest.raises(poolhouse.PoolError, match=r"^input must be"):
        poolhouse.pool(x, op="max", ksize=2)


def test_the_cache_does_not_take_true_for_1():
    poolhouse.pool(X, op="max", ksize=[1, 1])
    with pytest.raises(poolhouse.PoolError, match="ksize"):
        poolhouse.pool(X, op="max", ksize=[1, True])


@pytest.mark.parametrize(
    "spelling",
    [
        {"op": "MAX", "padding": "explicit", "data_format": "nhwc", "dialect": "TensorFlow", "strides": None},
        {"ksize": (1, 2, 2, 1), "explicit_paddings": [0, 0, 1, 1, 1, 1, 0, 0]},
        {"ksize": np.array([2, 2]), "explicit_paddings": ((1, 1), (1, 1)), "output_dtype": np.float32},
        {"ksize": [2.0], "explicit_paddings": [np.int8(1)], "ceil_mode": 0},
    ],
)
def test_spellings_of_one_layer(spelling):
    plain = {"op": "max", "ksize": 2, "explicit_paddings": 1}
    assert np.array_equal(poolhouse.pool(X, **plain | spelling), poolhouse.pool(X, **plain))


@pytest.mark.parametrize(
    ("dtype", "bounds", "scale", "zero_point"),
    [
        ("int8", [-1.28, 1.27], 0.01, 0),
        ("uint8", [-0.9, 1.0], 1.9 / 255, 121),
        ("uint8", [1, 2.55], 0.01, 0),
        ("int16", [-2, 1], 2 / 32767, 0),
    ],
)
def test_a_range_gives_a_scale_and_zero_point(dtype, bounds, scale, zero_point):
    params = poolhouse.output_shape(SHAPE, dtype, op="max", ksize=2, input_range=bounds)["params"]
    assert (params["input_scale"], params["input_zero_point"]) == (pytest.approx(scale, rel=1e-6), zero_point)


def test_empty_windows_are_found_without_listing_them():
    for size, ksize, stride, dilation, before, after in itertools.product(
        (1, 2, 3), (2, 3), (1, 2, 3, 5), (1, 4, 7), range(0, 15, 2), (0, 5, 11)
    ):
        axis = _windows.sliding(size, ksize, stride, dilation, (before, after), False)
        if axis.outputs > 0:
            listed = any(not any(0 <= tap < size for tap in axis.taps(index)) for index in range(axis.outputs))
            assert axis.has_empty_window() == listed, axis


def test_the_typed_keywords_are_the_parameters():
    assert list(Keywords.__annotations__) == list(Params.model_fields)


@pytest.mark.parametrize(
    "extra",
    [
        {"output_dtype": np.float16},
        {"output_dtype": np.dtype("f2")},
        {"ceil_mode": np.True_},
        {"strides": np.ones(2, int)},
    ],
)
def test_numpys_own_spellings_share_a_plan(extra):
    assert plan_for({"op": "max", "ksize": 2} | extra) is plan_for({"op": "max", "ksize": 2} | extra)


@pytest.mark.parametrize(("given", "meant"), [((1, 2), [[1, 1], [2, 2]]), ((1, 0, 1), [[1, 1], [0, 0], [1, 1]])])
def test_paddings_as_pytorch_takes_them_are_refused_with_the_pairs_that_work(given, meant):
    x, layer = np.ones((1, 1, *[6] * len(given))), {"op": "max", "ksize": 5, "dialect": "pytorch"}
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.pool(x, explicit_paddings=given, **layer)
    assert f"write {meant}" in str(refused.value) and poolhouse.pool(x, explicit_paddings=meant, **layer).size

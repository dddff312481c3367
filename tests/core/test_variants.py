"""The variants and `tosa`, against the formulas of docs/reference/dialects.md in Python's own integers."""

import math
import random

import numpy as np
import pytest

import poolhouse
from tests.cases import assert_same, values

from .test_kernels import check_every_schedule

F = np.float32


def half_away(t, shift):
    return (abs(t) + (1 << shift >> 1) >> shift) * (1 if t >= 0 else -1)


def tosa(s, d, si, zi, so, zo):
    k = math.ceil(math.log2(d))
    return (s * ((2**30 + 1 << k) // d) + 2 ** (29 + k) >> 30 + k) + zo


def mean(s, d, si, zi, so, zo):
    f, e = math.frexp(float(si) / float(so))
    k = min(int(math.log2(d)), 32, 31 + e)
    high = (s << max(e - k, 0)) * ((math.floor(f * 2**31 + 0.5) << k) // d) + 2**30 >> 31
    return half_away(high, max(k - e, 0)) + zo


def xnnpack(s, d, si, zi, so, zo):
    m = F(1) / F(d) * (si / so)
    return int(np.rint(F(s + zi * d) * m + (F(zo) - F(zi * d) * m)))


def fused(s, d, si, zi, so, zo):
    return int(np.rint(F(s) * (si / (so * F(d))))) + zo


@pytest.mark.parametrize(
    ("dialect", "variant", "dtype", "formula"),
    [
        ("tosa", None, "int8", tosa),
        ("tosa", None, "int16", tosa),
        ("tosa", None, "int32", tosa),
        ("tflite", "mean", "int8", mean),
        ("tflite", "mean", "int16", mean),
        ("tflite", "mean", "int64", mean),
        ("tflite", "mean_xnnpack", "uint8", xnnpack),
        ("tflite", "mean_xnnpack", "int16", mean),
        ("onnx", "fused", "int8", fused),
    ],
)
def test_global_averages(dialect, variant, dtype, formula):
    for seed in range(25):
        draw, limits = random.Random(seed), np.iinfo(dtype)
        x = values(draw, (1, draw.randint(1, 9), draw.choice([1, 2, 4, 7, 30]), draw.choice([3, 70, 200])), dtype)
        si = F(draw.choice([0.1, 0.05, draw.uniform(0.01, 1)]))
        so = si if dialect == "tosa" else F(draw.choice([si, 0.03, si * 2, si / 700, si * 1e6, draw.uniform(0.01, 1)]))
        zi, zo = (draw.randint(0, 127) for _ in "io")
        p = {"op": "avg", "dialect": dialect, "variant": variant, "output_size": 1, "data_format": "NHWC"}
        p |= {"input_scale": si, "input_zero_point": zi, "output_scale": so, "output_zero_point": zo}
        sums = (x.astype(object) - zi).sum((1, 2)).ravel()
        exact = [formula(s, x.shape[1] * x.shape[2], si, zi, so, zo) for s in sums]
        want = np.array([min(max(q, limits.min), limits.max) for q in exact], dtype).reshape(1, 1, 1, -1)
        assert_same(poolhouse.pool(x, **p), want, p)
        check_every_schedule(x, p, draw, want)
        assert poolhouse.explain(x, index=2, **p)["steps"][-2]["value"] == want.ravel()[2]


def test_a_fused_average_counts_the_overhang():
    x = np.full((1, 1, 3, 3), 100, np.uint8)
    p = {"op": "avg", "dialect": "onnx", "ksize": 2, "strides": 2, "ceil_mode": True, "count_include_pad": True}
    p["input_scale"] = 0.5
    assert poolhouse.pool(x, **p, variant="FUSED").ravel().tolist() == [100, 50, 50, 25]
    assert poolhouse.pool(x.astype(np.int16), **p, variant="fused").ravel().tolist() == [100] * 4
    told = poolhouse.explain(x, index=3, **p, variant="fused")
    assert (told["dialect"], told["counts"]["overhang"], told["divisor"]) == ("onnx/fused", 3, 4)
    report = poolhouse.compare(x, dialects=["onnx/unfused", "onnx/fused"], **p)["dialects"]
    assert [one["cause"] for one in report["onnx/fused"]["causes"]] == ["overhang"]
    assert (report["onnx"]["differences"], report["onnx/fused"]["max_difference"]) == (0, 75)


def test_a_fused_average_adds_the_zero_point_before_it_rounds():
    x = np.array([[[3, 4, 0]]], np.uint8)
    p = {"op": "avg", "dialect": "onnx", "ksize": 2, "input_scale": 1, "input_zero_point": 1}
    assert poolhouse.pool(x, **p).ravel().tolist() == [3, 2]
    assert poolhouse.pool(x, **p, variant="fused").ravel().tolist() == [4, 2]
    assert poolhouse.explain(x, index=0, **p, variant="fused")["steps"][-2]["value"] == 4


def test_avx512_groups_sliding_windows_by_sixteen():
    x = np.tile(np.array([1, 2, 3, 4], np.uint8).reshape(1, 2, 2, 1), 24)
    p = {"op": "avg", "dialect": "pytorch", "ksize": 2, "input_scale": 0.5, "input_zero_point": 1}
    assert poolhouse.pool(x, **p, data_format="NHWC").ravel().tolist() == [3] * 24
    assert poolhouse.pool(x, **p, data_format="NHWC", variant="avx512").ravel().tolist() == [3] * 16 + [2] * 8
    first = x.transpose(0, 3, 1, 2)
    assert poolhouse.pool(first, **p).ravel().tolist() == [2] * 24
    assert poolhouse.pool(first, **p, memory_format="channels_last").ravel().tolist() == [3] * 24


def test_compare_reports_the_five_unless_asked():
    x, p = np.ones((1, 2, 2, 1), np.int8), {"op": "avg", "ksize": 2, "input_scale": 0.5, "dialect": "tosa"}
    usual, every = poolhouse.compare(x, **p), poolhouse.compare(x, dialects="all", **p)["dialects"]
    assert (usual["reference"], [*usual["dialects"]]) == (
        "tosa",
        ["tensorflow", "tflite", "qnnpack", "pytorch", "onnx"],
    )
    assert len(every) == 12 and every["tflite/mean"]["parameter"] == "variant" and every["tosa"]["differences"] == 0


@pytest.mark.parametrize(
    ("params", "parameter", "words"),
    [
        ({"dialect": "onnx", "variant": "mean"}, "variant", "unfused or fused in onnx"),
        ({"variant": "fused"}, "variant", "unset in tensorflow"),
        ({"dialect": "tflite", "variant": "mean"}, "variant", "output_size 1"),
        ({"dialect": "onnx/fused"}, "dialect", "goes in variant"),
        ({"dialect": "tosa", "input_scale": 1, "output_scale": 2}, "output_scale", "only the zero point"),
        ({"padding": 1}, "padding", "explicit_paddings"),
        ({"padding": (1, 1)}, "padding", "explicit_paddings"),
    ],
)
def test_refusals(params, parameter, words):
    with pytest.raises(poolhouse.PoolError, match=words) as caught:
        poolhouse.pool(np.ones((1, 2, 2, 2), np.int8), op="avg", ksize=2, **params)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("power", "want"), [(0.5, np.nan), (1.5, np.inf), (3, np.inf), (1, -np.inf)])
def test_pytorchs_lp_of_minus_infinity(power, want, dtype):
    x = np.tile(np.array([-np.inf, 1], dtype), (1, 20, 1))
    p = {"op": "lp", "p": power, "ksize": [2], "dialect": "pytorch", "data_format": "NCW"}
    assert_same(poolhouse.pool(x, **p), np.full((1, 20, 1), want, dtype))
    np.testing.assert_equal(poolhouse.explain(x, index=0, **p)["steps"][-2]["value"], want)


@pytest.mark.parametrize("variant", ["mean", "mean_xnnpack"])
def test_a_float_mean_keeps_infinity(variant):
    x = np.array([[np.inf, -np.inf, np.nan], [1, 1, 1]], F).reshape(1, 1, 2, 3)
    assert_same(poolhouse.pool(x, op="avg", dialect="tflite", variant=variant, output_size=1), x[:, :, :1])


def test_a_max_in_tosa_keeps_nan_and_infinity():
    x = np.array([np.nan, 1, np.inf, np.nan, -np.inf, -np.inf, 1, np.inf], F)
    got = poolhouse.pool(x, op="max", dialect="tosa", ksize=2, data_format="W")
    assert_same(got, np.array([np.nan, np.nan, -np.inf, np.inf], F))

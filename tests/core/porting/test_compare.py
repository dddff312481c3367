import numpy as np
import pytest

import poolhouse
from tests.cases import DIALECTS, accepted

RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.normal(size=(2, 8, 8, 3)).astype(np.float32)
BYTES = RANDOM.integers(-128, 128, FLOATS.shape, np.int8)
LAYER = {"op": "avg", "dialect": "tflite", "ksize": 3, "strides": 2, "padding": "SAME", "count_include_pad": False}
QUANTIZED = {"op": "avg", "dialect": "tflite", "ksize": 2, "input_scale": 0.1, "input_zero_point": 3}


def causes(report, dialect):
    return [one["cause"] for one in report["dialects"][dialect]["causes"]]


@pytest.mark.parametrize(
    ("x", "params", "dialect", "want"),
    [
        (FLOATS, LAYER | {"count_include_pad": None}, "pytorch", ["divisor"]),
        (FLOATS, LAYER | {"count_include_pad": None}, "onnx", []),
        (np.where(FLOATS > 1, np.nan, FLOATS), {"op": "max", "ksize": 2}, "pytorch", ["NaN"]),
        (FLOATS, {"op": "lp", "ksize": 2}, "tflite", ["lp formula"]),
        (FLOATS, {"op": "max", "ksize": 2, "strides": 1, "dilations": 2, "padding": "SAME"}, "qnnpack", ["border"]),
        (FLOATS, {"op": "max", "ksize": 2, "return_indices": True}, "onnx", ["indices"]),
        (BYTES, QUANTIZED, "qnnpack", ["rounding"]),
        (BYTES, QUANTIZED | {"ksize": 2, "explicit_paddings": 1}, "qnnpack", ["divisor", "rounding"]),
        (BYTES, QUANTIZED, "tensorflow", ["output type"]),
    ],
)
def test_the_cause_is_named(x, params, dialect, want):
    assert causes(poolhouse.compare(x, **params), dialect) == want


def test_differences_are_counted():
    report = poolhouse.compare(BYTES, dialects=["TFLite", "qnnpack"], **QUANTIZED)
    differs = poolhouse.pool(BYTES, **QUANTIZED) != poolhouse.pool(BYTES, **QUANTIZED | {"dialect": "qnnpack"})
    found = report["dialects"]["qnnpack"]
    assert (found["differences"], found["max_difference"], found["first_difference"]) == (
        differs.sum(),
        1,
        list(np.argwhere(differs)[0]),
    )
    assert report["groups"] == [["tflite"], ["qnnpack"]]


def test_every_dialect_sees_one_layer_or_says_why_not():
    assert poolhouse.compare(FLOATS, op="max", ksize=2)["groups"] == [DIALECTS]
    report = poolhouse.compare(BYTES, **QUANTIZED | {"dialect": "onnx", "output_scale": 0.2})
    assert report["dialects"]["tflite"]["parameter"] == "output_scale"


def test_a_dialect_matches_its_own_answer_and_every_difference_has_a_cause():
    for x, p, result in accepted(range(250)):
        report = poolhouse.compare(x, expected=result[0] if isinstance(result, tuple) else result, **p)
        assert p["dialect"] in report["matches"], p
        assert all(one["causes"] for one in report["dialects"].values() if one.get("differences")), p


def mean_of_stored():
    return BYTES.reshape(2, 4, 2, 4, 2, 3).mean((2, 4))


def as_planes(x):
    return poolhouse.pool(x.reshape(2, 3, 8, 8), **LAYER, data_format="NCHW").reshape(2, 4, 4, 3)


VALID = LAYER | {"padding": "VALID"}
ONE_SIDED = LAYER | {"padding": None, "explicit_paddings": [[0, 1], [0, 1]]}


@pytest.mark.parametrize(
    ("x", "params", "expected", "cause"),
    [
        (FLOATS, LAYER, poolhouse.pool(FLOATS, **LAYER | {"count_include_pad": True}), "divisor"),
        (FLOATS, LAYER, poolhouse.pool(FLOATS, **LAYER | {"padding": "SAME_LOWER"}), "padding side"),
        (FLOATS, ONE_SIDED, poolhouse.pool(FLOATS, **LAYER | {"padding": "SAME_LOWER"}), "padding side"),
        (FLOATS, VALID, poolhouse.pool(FLOATS, **VALID, ceil_mode=True), "ceil_mode"),
        (FLOATS, LAYER, poolhouse.pool(FLOATS, **LAYER | {"strides": 1}), "strides"),
        (FLOATS, LAYER, poolhouse.pool(FLOATS, **LAYER, output_format="NCHW"), "layout"),
        (FLOATS, LAYER, poolhouse.pool(FLOATS, **LAYER, data_format="NCHW"), "layout"),
        (FLOATS, LAYER, as_planes(FLOATS), "layout"),
        (BYTES, QUANTIZED, np.trunc(mean_of_stored()).astype(np.int8), "truncation"),
        (BYTES, QUANTIZED, np.floor(mean_of_stored()).astype(np.int8), "truncation"),
        (BYTES, QUANTIZED, np.floor(mean_of_stored() + 0.5).astype(np.int8), "rounding"),
        (
            FLOATS,
            LAYER,
            poolhouse.pool(FLOATS, **LAYER | {"padding": "SAME_LOWER", "count_include_pad": True}),
            "divisor and padding side",
        ),
    ],
)
def test_a_planted_slip_is_named(x, params, expected, cause):
    report = poolhouse.compare(x, expected=expected, **params)
    assert report["matches"] == []
    assert report["slips"][0]["cause"] == cause


def test_noise_has_no_slip():
    report = poolhouse.compare(FLOATS, expected=RANDOM.normal(size=(2, 5, 4, 3)), **LAYER)
    assert (report["matches"], report["slips"], causes(report, "onnx")) == ([], [], ["output size"])

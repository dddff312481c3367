import ml_dtypes
import numpy as np
import pytest

import poolhouse
from tests import reference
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


def test_a_dialect_matches_its_own_answer():
    for x, p, result in accepted(range(250)):
        report = poolhouse.compare(x, expected=result[0] if isinstance(result, tuple) else result, **p)
        assert p["dialect"] in report["matches"], p


class Side:
    """One dialect's answer, from the reference."""

    def __init__(self, x, p):
        self.x, self.p, self.model = x, p, reference.Model(reference.arranged(x, p["data_format"], "NCDHW"), p)
        result = reference.pool(x, **p)
        self.values, self.indices = result if p.get("return_indices") else (result, None)
        self.counts_padding = p.get("count_include_pad", p["dialect"] in ("pytorch", "qnnpack"))
        self.is_float = reference.is_float(self.values.dtype)
        self.step = float(self.model.so or (not self.is_float))
        self.real = self.values.astype(np.float64)
        if not self.is_float:
            self.real = (self.real - self.model.zo) * self.step

    def changed(self, **change):
        return Side(self.x, self.p | change)

    def equals(self, other):
        return np.array_equal(self.real, other.real, equal_nan=True)


def is_real(cause, ours, theirs):
    """Whether the rule behind a cause differs between the two, and this input and layer can show it."""
    p, dialects = ours.p, {ours.p["dialect"], theirs.p["dialect"]}
    match cause:
        case "divisor":
            return not ours.equals(ours.changed(count_include_pad=theirs.counts_padding))
        case "NaN":
            return not all(np.isfinite(one.astype(np.float64)).all() for one in (ours.x, ours.values, theirs.values))
        case "border":
            return "qnnpack" in dialects and p["op"] in ("max", "min") and max(p.get("dilations", [1])) > 1
        case "lp formula":
            return p["op"] == "lp" and bool(dialects & {"tflite", "pytorch"})
        case "output type":
            return ours.is_float != theirs.is_float
        case "output scale":
            return (ours.model.so, ours.model.zo) != (theirs.model.so, theirs.model.zo)
        case "indices":
            return not np.array_equal(ours.indices, theirs.indices)
        case "rounding":
            return bool(ours.step or theirs.step)


def assert_within_rounding(ours, theirs):
    """One step of the output, and what float32 loses of the largest input."""
    sizes = np.abs(ours.model.values.astype(np.float64)) * float((ours.model.exact and ours.model.si) or 1)
    slack = 1e-5 * max(one.max(initial=0, where=np.isfinite(one)) for one in (sizes, np.abs(ours.real)))
    ulp = float(ml_dtypes.finfo(ours.values.dtype).eps) if ours.is_float else 0
    np.testing.assert_allclose(
        ours.real, theirs.real, 2 * ulp, max(ours.step, theirs.step) + slack, err_msg=str(ours.p)
    )


@np.errstate(all="ignore")
@pytest.mark.sweep
def test_every_cause_is_real_and_the_rest_is_within_rounding():
    seen = set()
    for x, p, _ in accepted(range(500)):
        if x.size > 2000:  # the reference is slow
            continue
        if "ksize" in p:
            p.setdefault("strides", [1] * len(p["ksize"]) if p["dialect"] == "onnx" else p["ksize"])
        report, theirs = poolhouse.compare(x, **p), Side(x, p)
        for dialect in (name for name in DIALECTS if "refused" not in report["dialects"][name]):
            named, ours = causes(report, dialect), theirs.changed(dialect=dialect)
            assert named or not report["dialects"][dialect]["differences"], (dialect, p)
            assert [cause for cause in named if not is_real(cause, ours, theirs)] == [], (dialect, p)
            if "divisor" in named:
                ours = ours.changed(count_include_pad=theirs.counts_padding)
            if set(named) <= {"rounding", "divisor", "indices"}:
                assert_within_rounding(ours, theirs)
            seen.update(named)
    assert seen >= {"divisor", "NaN", "border", "lp formula", "output type", "indices", "rounding"}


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

"""What `compare` says of an output that is expected: its cause, its pattern, and how it is read."""

import itertools
import random
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import poolhouse
from poolhouse._layer.layer import checked
from poolhouse._verifying.compare import Comparison
from tests import streamed
from tests.cases import DIALECTS, TYPES, accepted, values
from tests.sweeps import sampled

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(-128, 128, (3, 12, 12, 6), np.int8)
FLOATS = RANDOM.normal(size=(1, 6, 6, 3)).astype(np.float32)
LAYER = {"op": "avg", "dialect": "tflite", "ksize": 4, "strides": 2, "padding": "SAME"}
HALVING = {"ksize": 2, "strides": 2}
CEILED = {"strides": 2, "explicit_paddings": 1, "ceil_mode": True}
RESCALED = {"input_scale": 1.0, "output_scale": 0.25}


def causes(report, dialect):
    return [one["cause"] for one in report["dialects"][dialect]["causes"]]


EXAMPLES = [
    ([3, 6, 9, 18], "float32", CEILED | {"ksize": 3, "count_include_pad": True}, [3, 11, 9], [3, 11, 6], "overhang"),
    ([2, 4, 6], "float32", HALVING | {"ceil_mode": True}, [3, 6], [3, 3], "overhang"),
    ([-5, -3, -4], "float32", HALVING | {"op": "max", "padding": "SAME"}, [-3, -4], [-3, 0], "padding value"),
    ([1, 2, 3], "float32", CEILED | {"op": "max", "ksize": 2}, [1, 3], [1, 3, -np.inf], "extra window"),
    ([0, 6, 12, 18, 24], "float32", {"output_size": 3}, [3, 12, 21], [6, 12, 18], "adaptive"),
    ([10, 10, 50, 50], "int8", HALVING | RESCALED, [40, 127], [40, -56], "wraparound"),
    ([[0, 1, 9, 9], [0, 0, 9, 9]], "uint8", HALVING, [[0, 9]], [[1, 9]], "two passes"),
]


@sampled(
    ("dialect", "x", "dtype", "layer", "right", "theirs", "cause"),
    [(name, *one) for one in EXAMPLES for name in DIALECTS if not (name == "tflite" and "output_scale" in one[2])],
    every=5,
)
def test_a_common_fault_is_named_first(dialect, x, dtype, layer, right, theirs, cause):
    x = np.array(x, dtype)
    p = {"op": "avg", "dialect": dialect, "data_format": "HW"[-x.ndim :]} | layer
    assert poolhouse.pool(x, **p).tolist() == right
    report = poolhouse.compare(x, expected=np.array(theirs, dtype), **p)
    assert (report["slips"][0]["cause"], report["slips"][0]["dialect"]) == (cause, dialect)
    assert causes(report, dialect) == [cause]


def test_a_slip_of_one_dialect_is_not_listed_under_another():
    p = {"op": "avg", "ksize": 2, "strides": 1, "explicit_paddings": 1, "input_scale": 0.5, "dialect": "tflite"}
    report = poolhouse.compare(np.full((1, 1, 1, 1), -102, np.int8), expected=np.full((1, 2, 2, 1), -25, np.int8), **p)
    assert report["dialects"]["tflite"]["max_difference"] == 77
    assert causes(report, "tflite")[0] == "divisor"
    assert "divisor" not in causes(report, "qnnpack")


def damaged(where, by):
    y = poolhouse.pool(BYTES, **LAYER)
    y[where] += np.broadcast_to(by, y.shape)[where].astype(np.int8)
    return y


SUMS = poolhouse.pool(BYTES, **LAYER | {"op": "sum", "output_dtype": "int32"})
MEANS = poolhouse.pool(BYTES.astype(np.float64), **LAYER)
NOISE, SOME = RANDOM.integers(2, 9, SUMS.shape), RANDOM.random(SUMS.shape) < 0.5


@sampled(
    ("expected", "words"),
    [
        (damaged(np.s_[:, [0, -1]], NOISE), "Only borders are wrong"),
        (damaged(np.s_[..., 4:], NOISE), "Only some channels are wrong: 4, 5"),
        (damaged(np.s_[1], NOISE), "Only some images are wrong: 1"),
        (damaged(SOME, 1), "always one step too high"),
        (damaged((MEANS % 1 == 0.5) & SOME, NOISE), "Only ties are wrong"),
        (damaged(SUMS >= 400, NOISE), f"their sum is {SUMS[SUMS >= 400].min()} or more"),
    ],
    every=6,
)
def test_the_pattern_says_what_the_wrong_cells_share(expected, words):
    report = poolhouse.compare(BYTES, expected=expected, **LAYER)
    assert report["slips"] == []
    assert words in report["pattern"][1]


@pytest.mark.sweep
def test_random_damage_has_no_pattern_but_its_extent():
    report = poolhouse.compare(BYTES, expected=damaged(RANDOM.random(SUMS.shape) < 0.1, NOISE), **LAYER)
    assert (report["slips"], len(report["pattern"])) == ([], 1)


RIGHT, RIGHT_BYTES = poolhouse.pool(FLOATS, **LAYER), poolhouse.pool(BYTES, **LAYER)


@pytest.mark.parametrize(
    ("x", "more", "expected", "note"),
    [
        (FLOATS, {}, RIGHT.astype(np.float64).round(4).tolist(), "matches to the 4 decimals given"),
        (FLOATS, {}, RIGHT.round(4), "matches to the 4 decimals given"),
        (FLOATS, {}, RIGHT.ravel(), "is read as [1, 3, 3, 3]"),
        (FLOATS, {}, RIGHT[0], "is read as [1, 3, 3, 3]"),
        (BYTES, {}, RIGHT_BYTES.astype(np.float32), "the stored integers"),
        (BYTES, {"input_scale": 0.3}, RIGHT_BYTES * np.float32(0.3), "dequantized integers"),
        (BYTES, {}, RIGHT_BYTES.view(np.uint8), "read as int8"),
        (BYTES, {"op": "max", "return_indices": True}, poolhouse.pool(BYTES, **LAYER | {"op": "max"}), "not checked"),
    ],
)
def test_expected_is_taken_as_people_have_it(x, more, expected, note):
    report = poolhouse.compare(x, expected=expected, **LAYER | more)
    assert "tflite" in report["matches"]
    assert any(note in one for one in report["notes"]), report["notes"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_one_fraction_among_stored_integers_is_pointed_out(dtype):
    expected = RIGHT_BYTES.astype(dtype)
    expected.flat[4] = -5.5
    report = poolhouse.compare(BYTES, expected=expected, input_scale=0.3, **LAYER)
    assert not report["matches"]
    assert any("value number 5 is -5.5" in one for one in report["notes"]), report["notes"]


@pytest.mark.sweep
def test_a_printout_that_is_off_in_its_last_digit_does_not_match():
    assert poolhouse.compare(FLOATS, expected=(RIGHT + 0.0002).round(4), **LAYER)["runtimes"] == []


def test_fractions_for_plain_integers_are_a_float_average():
    assert "tflite" in poolhouse.compare(BYTES, expected=MEANS, **LAYER)["matches"]


def test_indices_tell_the_dialects_apart():
    p = {"op": "max", "data_format": "NHWC"} | HALVING
    report = poolhouse.compare(
        FLOATS, expected=poolhouse.pool(FLOATS, dialect="pytorch", return_indices=True, **p), **p
    )
    assert (report["matches"], causes(report, "tensorflow")) == (["pytorch"], ["indices"])


@sampled("part", [(0, 1), (1, 60)], every=2)
def test_noise_gets_no_slip_on_any_layer(part):
    for seed, (x, p, result) in itertools.islice(enumerate(accepted(range(60))), *part):
        draw, y = random.Random(seed), result[0] if isinstance(result, tuple) else result
        noise = values(draw, y.shape, draw.choice([y.dtype.name, draw.choice(TYPES)]))
        report = poolhouse.compare(x, expected=noise, dialects=p["dialect"], **p)
        assert y.size < 8 or report["runtimes"] or (report["pattern"] and not report["slips"]), p


@sampled("more", [{}, {"input_scale": 0.5}, {"op": "max"}], every=3)
@sampled(
    "expected",
    [[], 99, [np.nan] * 2, [1e308, -1e308], [5e-324, 1e-320], [2**63 - 1, -(2**63)], np.ones((7, 5))],
    every=2,
)
def test_a_strange_expected_is_described(expected, more):
    report = poolhouse.compare(BYTES[:1, :2, :4, :1], expected=expected, dialects="tflite", **LAYER | more)
    assert (report["runtimes"], report["slips"]) == ([], [])
    assert report["pattern"]


@pytest.mark.parametrize("expected", [[[1], [2, 3]], "one", [None], [2**70], (np.ones(2), np.ones(3))])
def test_what_is_no_tensor_is_refused(expected):
    with pytest.raises(poolhouse.PoolError) as caught:
        poolhouse.compare(FLOATS, op="max", ksize=2, expected=expected)
    assert caught.value.parameter == "expected"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("shape", "dtype", "more"),
    [
        ((1, 64, 64, 32), "int8", {"input_scale": 0.1, "input_zero_point": 3}),
        ((1, 64, 64, 32), "float32", {"strides": 1}),
        ((1, 64, 64, 32), "int8", {"op": "max", "return_indices": True, "ksize": 2}),
        ((1, 64, 64, 32), "int16", {"ksize": 1, "strides": 1}),
        ((1, 128, 128, 16), "uint8", {"ksize": 128, "padding": "VALID"}),
        ((1, 4, 4, 1), "int8", {"ksize": 3}),
    ],
)
def test_the_declared_memory_covers_the_peak(shape, dtype, more):
    p, x = LAYER | more, values(random.Random(0), shape, dtype, specials=False)
    result = poolhouse.pool(x, **p)
    expected = (result[0], result[1] + 1) if isinstance(result, tuple) else result[..., ::-1] // 2 + result % 5
    assert within_its_memory(Comparison(checked(p), x, "all", expected))["pattern"]


def within_its_memory(comparison):
    tracemalloc.start()
    try:
        report, peak = comparison.answer(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= comparison.input_bytes + comparison.bytes_per_output * np.prod(comparison.layer.output_shape)
    return report


@sampled(
    ("shape", "ksize", "form"),
    [
        ((2, 64, 64, 16), 3, {"address": (1, 1)}),
        ((2, 32, 32, 8), 1, {"late": 1}),
        ((2, 64, 64, 64), 64, {"times": (9, 8)}),
        ((2, 64, 64, 16), 2, {"drop": 1}),
    ],
    every=4,
    first=1,
)
def test_the_declared_memory_covers_a_measurement_of_a_printed_input(shape, ksize, form):
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    p = LAYER | {"ksize": ksize, "strides": ksize if ksize > 3 else 2}
    assert within_its_memory(Comparison(checked(p), x.round(4), "tflite", streamed.pool(x, p, **form)))["slips"]


def test_float64_in_numpys_scientific_print():
    x, layer = np.array([1e-5, 0, 0, 1, 0, 0, 1e4, 0, 0]), {"op": "avg", "ksize": 3, "data_format": "W"}
    report = poolhouse.compare(x, expected=[3.33333333e-06, 3.33333333e-01, 3.33333333e03], **layer)
    assert "tensorflow" in report["matches"] and report["notes"] == ["It matches to the 9 digits given."]


@pytest.mark.parametrize(
    ("right", "theirs"), [([4e-5, 3e-5], [0, 0]), ([1.3e-4, 2.4e-4], [1e-4, 2e-4]), ([0.034], [0.03])]
)
def test_numbers_that_show_one_digit_or_none_are_no_printout(right, theirs):
    layer = {"op": "max", "ksize": 1, "data_format": "W"}
    assert poolhouse.compare(np.float32(right), expected=np.float32(theirs), **layer)["runtimes"] == []
    assert poolhouse.compare(np.float32(theirs), expected=np.float64(theirs), **layer)["runtimes"]


def test_a_multiplier_is_shown_for_a_divisor_that_goes_wrong():
    layer = LAYER | {"ksize": 3}
    sums, divisors = (poolhouse.pool(one.astype(np.int32), **layer | {"op": "sum"}) for one in (BYTES, BYTES * 0 + 1))
    theirs = (sums * np.rint(32768 / divisors).astype(int) + 16384) >> 15
    (slip,) = poolhouse.compare(BYTES, expected=theirs, dialects="tflite", **layer)["slips"]
    assert "for a divisor of 6. Only halves go wrong" in slip["detail"]


def test_a_mean_that_is_rounded_before_it_is_rescaled():
    layer = LAYER | {"dialect": "onnx", "data_format": "NHWC", "input_scale": 0.5, "output_scale": 0.21}
    report = poolhouse.compare(
        BYTES, expected=np.rint(np.rint(MEANS) * 0.5 / 0.21).clip(-128, 127).astype(int), **layer
    )
    assert report["slips"][0]["detail"] == "it rounds the mean before it rescales it"


@pytest.mark.sweep
def test_a_constant_divisor_of_stored_values_with_another_rounding():
    report = poolhouse.compare(BYTES, expected=SUMS >> 4, input_scale=0.5, input_zero_point=-5, **LAYER)
    assert report["slips"][0]["cause"] == "divisor and truncation"


def test_a_clamp_that_the_layer_lacks_is_hinted_at():
    layer = {"op": "max", "ksize": 2}
    report = poolhouse.compare(BYTES, expected=poolhouse.pool(BYTES, **layer).clip(None, 99), **layer)
    assert "all that should pass it: a clamp" in report["pattern"][-1]


def test_indices_from_one_are_described():
    layer = {"op": "max", "ksize": 2, "return_indices": True}
    y, indices = poolhouse.pool(FLOATS, **layer)
    assert poolhouse.compare(FLOATS, expected=(y, indices + 1), **layer)["pattern"][0].endswith("always by +1.")


def test_a_cause_from_one_cell_comes_with_a_doubt():
    report = poolhouse.compare(np.int8([[1, 2], [3, 4]]), expected=[4], op="avg", ksize=2, data_format="HW")
    assert report["slips"] and "by chance" in report["notes"][-1]


@pytest.mark.sweep
def test_bytes_printed_with_the_other_sign_fail_with_a_hint():
    report = poolhouse.compare(BYTES, expected=RIGHT_BYTES.view(np.uint8).tolist(), **LAYER)
    assert report["runtimes"] == [] and "bytes as uint8" in report["notes"][0]


@sampled("op", ["avg", "max"], every=2)
@sampled(
    ("form", "cause"),
    [
        ({}, None),
        ({"drop": -1}, "taps"),
        ({"drop": 4}, "taps"),
        ({"late": 1}, "output order"),
        ({"start": 3}, "initial value"),
    ],
    every=5,
)
def test_another_way_with_nan_and_infinity_hides_nothing(op, form, cause):
    p = LAYER | {"op": op, "ksize": 3}
    x = poolhouse.vectors((2, 7, 6, 9), "float32", **p)["inputs"].reshape(-1, 7, 6, 9)
    theirs = streamed.pool(np.nan_to_num(x, nan=77, posinf=99, neginf=55), p, **form)
    report = within_its_memory(Comparison(checked(p), x, "tflite", theirs))
    assert report["runtimes"] == [] and [slip["cause"] for slip in report["slips"][:1]] == [cause] * bool(cause)
    assert ("is of the finite windows" if cause else "Only windows with NaN or infinity differ") in report["notes"][-1]


def test_one_wrong_finite_window_is_not_laid_to_nan():
    p = {"op": "avg", "ksize": 2, "data_format": "W"}
    x = np.random.default_rng(0).normal(size=100).astype(np.float32)
    x[0] = np.nan
    theirs = poolhouse.pool(x, **p)
    theirs[[0, 7]] = 5
    report = poolhouse.compare(x, expected=theirs, **p)
    assert report["pattern"][0].startswith("1 of 50 cells differ") and "1 of the 2 that differ" in report["notes"][-1]

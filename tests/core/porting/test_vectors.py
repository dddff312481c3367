"""What `vectors` promises of its cases."""

import hashlib
import itertools
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import poolhouse
from poolhouse._layer.layer import checked
from poolhouse._verifying.vectors import Vectors
from tests import planted, reference, streamed
from tests.cases import accepted, assert_agrees, assert_same
from tests.sweeps import sampled

pytestmark = pytest.mark.filterwarnings("error")
SHAPE = (1, 7, 7, 8)
LAYER = {"op": "avg", "dialect": "tflite", "ksize": 3, "strides": 2, "padding": "SAME"}


def windows_by_size(inputs):
    """The windows of LAYER on SHAPE, by the rows and columns that they have on the input."""
    found = {}
    for top, left in itertools.product(range(-1, 7, 2), repeat=2):
        part = np.moveaxis(inputs[:, 0, max(top, 0) : top + 3, max(left, 0) : left + 3], -1, 1)
        found.setdefault(part[0, 0].size, []).append(part.reshape(-1, part[0, 0].size))
    return {taps: np.concatenate(parts) for taps, parts in found.items()}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_reachable_sum_is_there_for_each_divisor(dtype):
    answer, limits = poolhouse.vectors(SHAPE, dtype, **LAYER), np.iinfo(dtype)
    assert "every reachable sum, for each of 3 divisors" in answer["notes"][0]
    for taps, windows in windows_by_size(answer["inputs"]).items():
        assert set(windows.sum(1).tolist()) == set(range(taps * limits.min, taps * limits.max + 1))


def test_with_less_room_there_are_ties_their_neighbours_and_both_ends():
    answer = poolhouse.vectors(SHAPE, "int8", count=200, **LAYER)
    assert "hold ties, their neighbours and both ends" in answer["notes"][0]
    for taps, windows in windows_by_size(answer["inputs"]).items():
        near_ties = {whole * taps + taps // 2 + step for whole in range(-128, 127) for step in (-1, 0, 1)}
        assert set(windows.sum(1).tolist()) >= near_ties | {-128 * taps, 127 * taps}


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32"])
@pytest.mark.parametrize("op", ["max", "min"])
def test_each_tap_wins_alone_and_in_a_tie(op, dtype):
    for windows in windows_by_size(poolhouse.vectors(SHAPE, dtype, **LAYER | {"op": op})["inputs"]).values():
        wins = windows == getattr(windows, op)(1, keepdims=True)
        assert wins[wins.sum(1) == 1].any(0).all()
        assert wins[wins.sum(1) > 1].any(0).all()


def test_floats_have_nan_infinities_and_cancellation_at_each_tap():
    for windows in windows_by_size(poolhouse.vectors(SHAPE, "float32", **LAYER)["inputs"]).values():
        for special in (np.isnan, np.isposinf, np.isneginf):
            assert special(windows[special(windows).sum(1) == 1]).any(0).all()
        finite = windows[np.isfinite(windows).all(1)]
        assert (finite[np.abs(finite.sum(1)) < 100] > 1000).any(0).all()


@sampled("op", ["max", "avg"], every=2)
@sampled(
    ("dtype", "narrower"),
    [("float64", "float32"), ("float32", "float16"), ("float32", "bfloat16"), ("float16", "bfloat16")]
    + [(dtype, None) for dtype in ("float64", "float32", "float16", "bfloat16")],
    every=3,
)
def test_a_block_of_a_narrower_type_or_without_subnormal_numbers_fails(op, dtype, narrower):
    p = {"op": op, "dialect": "pytorch", "ksize": 2}
    x = poolhouse.vectors((1, 3, 4, 4), dtype, **p)["inputs"][:, 0]
    with np.errstate(all="ignore"):
        seen = x.astype(narrower) if narrower else np.where(np.abs(x) < ml_dtypes.finfo(dtype).tiny, x * 0, x)
        theirs = poolhouse.pool(seen.astype(dtype), **p)
    assert "pytorch" not in poolhouse.compare(x, expected=theirs, dialects="pytorch", **p)["runtimes"]


@pytest.mark.parametrize("dialect", ["tensorflow", "tflite"])
def test_a_framework_that_flushes_subnormal_numbers_is_given_none(dialect):
    answer = poolhouse.vectors(SHAPE, "float32", **LAYER | {"dialect": dialect})
    for sizes in (np.abs(answer["inputs"]), np.abs(answer["outputs"])):
        assert np.finfo("float32").tiny < sizes[sizes > 0].min() < 1e-25
    assert "No case has subnormal numbers" in answer["notes"][1]


@pytest.mark.parametrize(("op", "sign"), [("max", -1), ("min", 1)])
def test_a_large_start_cannot_pass_for_infinity(op, sign):
    outputs = sign * poolhouse.vectors(SHAPE, "float32", **LAYER | {"op": op, "dialect": "tensorflow"})["outputs"]
    assert ((outputs > 1e37) & (outputs < np.finfo("float32").max)).any()


def test_no_finite_window_overflows_a_sum_of_powers_in_its_own_type():
    x = poolhouse.vectors((1, 3, 4, 4), "float16", op="lp", ksize=2, dialect="pytorch")["inputs"]
    assert 4 * float(np.abs(x[np.isfinite(x)]).max()) ** 2 < float(np.finfo("float16").max)


@pytest.mark.parametrize("count", [1, 2, 7])
def test_count_caps_the_cases(count):
    answer = poolhouse.vectors(SHAPE, "int8", count=count, **LAYER)
    assert (answer["inputs"].shape, answer["outputs"].shape) == ((count, *SHAPE), (count, 1, 4, 4, 8))
    assert "a sample" in answer["notes"][0]


@sampled("seeds", [range(20), range(20, 150)], every=2)
def test_any_layer_gets_the_outputs_of_the_reference_and_a_word_on_every_cause(seeds):
    for x, p, _ in accepted(seeds):
        if x.size > 1000:  # the reference is slow
            continue
        answer = poolhouse.vectors(x.shape, x.dtype, count=2, **p)
        assert sorted([*answer["catches"], *answer["misses"]]) == sorted(planted.FAULTS | streamed.FAULTS)
        for at, case in enumerate(answer["inputs"]):
            want = reference.pool(case, **p)
            if p.get("return_indices"):
                assert_same((answer["outputs"][at], answer["indices"][at]), want, p, any_zero=True)
            else:
                assert_agrees(answer["outputs"][at], want, case, p)


@pytest.mark.parametrize(
    ("dtype", "more", "checksum"),
    [
        ("int8", {}, "6c78044610f3e828"),
        ("float32", {"op": "max"}, "23815cca0601eefe"),
        ("int16", {"seed": 5}, "815f1a6e16339346"),
    ],
)
def test_the_bytes_are_fixed(dtype, more, checksum):
    answer = poolhouse.vectors(SHAPE, dtype, **LAYER | more)
    assert hashlib.sha256(answer["inputs"].tobytes() + answer["outputs"].tobytes()).hexdigest()[:16] == checksum


@pytest.mark.parametrize(
    ("shape", "more", "parameter"),
    [
        ((1, 10**5, 10**5, 64), {}, "input"),
        ((0, 7, 7, 8), {}, "input"),
        ((None, 7, 7, 8), {}, "input"),
        (SHAPE, {"ksize": 10**4}, "ksize"),
        ((1, 2000, 2000, 1), {"ksize": 100, "strides": 1}, "ksize"),
        (SHAPE, {"count": 0}, "count"),
        (SHAPE, {"seed": -1}, "seed"),
    ],
)
def test_too_much_is_refused_before_any_work(shape, more, parameter):
    p = LAYER | more
    count, seed = p.pop("count", None), p.pop("seed", 0)
    with pytest.raises(poolhouse.PoolError) as caught:
        Vectors(checked(p), shape, "int8", count, seed)
    assert caught.value.parameter == parameter


@sampled(
    ("dtype", "more", "cause", "words"),
    [
        ("uint8", {"padding": "VALID"}, "rounding", "It cannot show: no exact result is at a half"),
        ("int8", {"ksize": 2}, "multiplier", "It cannot show"),
        ("int8", {"output_min": 0, "output_max": 0}, "truncation", "the output's bounds or steps hide it"),
        ("uint8", {"dialect": "pytorch"}, "truncation", "by the runtime itself"),
        ("int32", {}, "multiplier", "It was not tried"),
        ("int64", {"input_range": [-1, 3]}, "accumulator", "It was not tried"),
        ("int8", {"dialect": "tensorflow", "input_scale": 1, "input_zero_point": 9}, "padding value", "not tried"),
        ("float32", {}, "accumulator", "does not pool integers"),
    ],
    every=3,
    first=1,
)
def test_a_miss_has_its_true_reason(dtype, more, cause, words):
    assert words in poolhouse.vectors(SHAPE, dtype, **LAYER | more)["misses"][cause]


@sampled(
    ("shape", "dtype", "more"),
    [
        (SHAPE, "int8", {}),
        ((1, 4, 4, 1), "int8", {"op": "max"}),
        ((1, 112, 112, 16), "float32", {"strides": 1}),
        ((1, 112, 112, 16), "float64", {"ksize": 1, "strides": 1}),
        ((1, 112, 112, 16), "int16", {"op": "max", "return_indices": True}),
        ((1, 14, 14, 64), "uint8", {"ksize": 14, "padding": "VALID"}),
    ],
    every=3,
)
def test_the_declared_memory_covers_the_peak(shape, dtype, more):
    cases = Vectors(checked(LAYER | more), shape, dtype, 100, 0)
    tracemalloc.start()
    try:
        cases.answer()
        assert tracemalloc.get_traced_memory()[1] <= cases.working_bytes
    finally:
        tracemalloc.stop()

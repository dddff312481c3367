"""Which floats `compare` passes: those of another order of summation, and those of a printed input. No others."""

import ml_dtypes
import numpy as np
import pytest

import poolhouse
from tests.sweeps import sampled

pytestmark = pytest.mark.filterwarnings("error")
TYPES = [ml_dtypes.bfloat16, np.float16, np.float32, np.float64]
LAYER = {"op": "avg", "dialect": "pytorch", "data_format": "NCHW", "ksize": 5}


def normal(seed, dtype=np.float32, shape=(2, 4, 10, 10)):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def sums(x, ksize=5, order=None):
    """Of adjacent windows, tap by tap in the accumulator."""
    taps = [x[..., i::ksize, j::ksize] for i in range(ksize) for j in range(ksize)]
    total = np.zeros(taps[0].shape, np.float64 if x.dtype == np.float64 else np.float32)
    for at in range(len(taps)) if order is None else order:
        total += taps[at].astype(total.dtype)
    return total


def judged(x, theirs, **more):
    return poolhouse.compare(x, expected=theirs, dialects="pytorch", **LAYER | more)


@pytest.mark.parametrize("dtype", TYPES)
@sampled("seed", range(4), every=4)
def test_any_order_passes_and_is_told_from_bit_for_bit(seed, dtype):
    x = normal(seed, dtype, (4, 16, 20, 20)) + dtype(seed)
    total = sums(x, order=np.random.default_rng(seed).permutation(25))
    for theirs in ((total / 25).astype(dtype), (total * total.dtype.type(1 / 25)).astype(dtype)):
        report, is_same = judged(x, theirs), np.array_equal(theirs, poolhouse.pool(x, **LAYER))
        assert report["matches"] == ["pytorch"] and report["dialects"]["pytorch"]["differences"] == 0
        assert ("pytorch" in report["bit_for_bit"]) == is_same
        assert any("not bit for bit" in note for note in report["notes"]) != is_same


@sampled(("dtype", "bits"), [(TYPES[0], 8), (TYPES[1], 11), (TYPES[2], 14), (TYPES[3], 18)], every=4, first=2)
def test_a_truncated_reciprocal_fails(dtype, bits):
    vectors = poolhouse.vectors((1, 4, 10, 10), dtype, **LAYER)["inputs"].reshape(-1, 4, 10, 10)
    for x in (vectors, normal(0, dtype)):
        with np.errstate(invalid="ignore"):
            theirs = (sums(x) * np.float32(2 ** (bits + 4) // 25 / 2 ** (bits + 4))).astype(dtype)
        report = judged(x, theirs)
        assert report["runtimes"] == []
        assert [slip["cause"] for slip in report["slips"]] == ["factor"]


@pytest.mark.parametrize("dtype", TYPES[:2])
def test_one_step_of_a_short_float_fails_where_no_order_gives_it(dtype):
    x = np.ones((1, 1, 5, 5), dtype)
    assert judged(x, np.nextafter(x[..., :1, :1], dtype(0)))["runtimes"] == []
    tie = np.array([1, 1 + ml_dtypes.finfo(dtype).eps], dtype)
    assert judged(tie, tie[1:], ksize=2, data_format="W")["runtimes"] == []


@pytest.mark.parametrize("dtype", TYPES[:2])
def test_a_sum_in_sixteen_bits_fails_unless_the_runtime_has_one(dtype):
    x = normal(0, dtype)
    total = sum((x[..., i::5, j::5] for i in range(5) for j in range(5)), start=dtype(0))
    assert total.dtype == dtype
    report = judged(x, (total.astype(np.float32) / 25).astype(dtype))
    assert report["slips"][0]["detail"] == f"the sum is kept in {np.dtype(dtype).name}"
    report = poolhouse.compare(
        x, expected=(total.astype(np.float32) / 25).astype(dtype), **LAYER | {"dialect": "tensorflow"}
    )
    assert (report["matches"], report["bit_for_bit"]) == (["tensorflow"], []) and "It adds in" in report["notes"][0]


def test_a_large_cell_excuses_only_its_own_window():
    x = normal(0)
    x[0, 0, 0, 0] = 1e6
    theirs = poolhouse.pool(x, **LAYER)
    theirs[1, 1, 1, 1] += 1e-5
    assert judged(x, theirs)["dialects"]["pytorch"]["differences"] == 1


def test_a_long_sum_may_drift_as_the_frameworks_do_but_keeps_its_divisor():
    x = np.full((1, 1, 300, 300), np.float32(0.1) + np.float32(1e-8))
    drifted = poolhouse.pool(x, **LAYER | {"ksize": 300, "summation": "row_major"})
    report = judged(x, drifted, ksize=300)
    assert abs(drifted.item() / 0.1 - 1) > 1e-4 and "With summation=row_major" in report["notes"][0]
    x = normal(0, shape=(1, 4, 100, 100))
    assert judged(x, poolhouse.pool(x, **LAYER | {"ksize": 100, "divisor_override": 9900}), ksize=100)["slips"]


def test_row_major_is_held_to_every_bit():
    x = normal(0)
    assert "pytorch" in judged(x, sums(x) / 25, summation="row_major")["bit_for_bit"]
    assert judged(x, sums(x, order=range(24, -1, -1)) / 25, summation="row_major")["runtimes"] == []


def scientific(values):
    return np.array([float(f"{one:.4e}") for one in values.flat], np.float32).reshape(values.shape)


@sampled("more", [{}, {"op": "max"}, {"op": "sum"}, {"op": "lp"}, {"summation": "row_major"}], every=5, ids=str)
@sampled("printed", [lambda x: x.round(4), scientific], every=2, ids=["fixed", "scientific"])
@sampled("seeds", [range(1), range(1, 6)], every=2)
def test_the_output_of_an_input_that_was_printed_passes(printed, more, seeds):
    for seed in seeds:
        x, more = normal(seed, shape=(1, 2, 4, 4)), more | {"ksize": 2}
        y = poolhouse.pool(x, **LAYER | more)
        for theirs in (y, printed(y), y.astype(np.float64).round(8)):
            assert judged(printed(x), theirs, **more)["matches"] == ["pytorch"]
        assert "The input looks printed" in judged(printed(x), y, **more)["notes"][0]
        assert judged(printed(x), y + np.float32(1e-3), **more)["runtimes"] == []


def test_a_fault_is_named_from_a_printed_input():
    x, more = normal(0), {"ksize": 3, "explicit_paddings": 1}
    theirs = poolhouse.pool(x, **LAYER | more)
    assert judged(x.round(4), theirs * np.float32(0.75), **more)["slips"][0]["cause"] == "factor"
    theirs = poolhouse.pool(x, **LAYER | more, count_include_pad=False)
    assert judged(x.round(4), theirs, **more)["dialects"]["pytorch"]["causes"][0]["cause"] == "divisor"


@pytest.mark.parametrize("x", [normal(0), normal(0).round(1), np.rint(normal(0) * 16) / 16])
def test_an_input_that_is_exact_gets_no_allowance(x):
    theirs = poolhouse.pool(x, **LAYER)
    theirs[0, 0, 0, 0] += np.float32(2.1234e-5)
    assert judged(x, theirs)["runtimes"] == []


@pytest.mark.parametrize(
    ("printed", "passes"),
    [("both", [True, True]), ("input", [True, False]), ("expected", [False, True]), ("neither", [False, False])],
)
def test_printed_names_the_sides_that_get_an_allowance(printed, passes):
    x = normal(0)
    y = poolhouse.pool(x, **LAYER)
    assert [bool(judged(*sides, printed=printed)["matches"]) for sides in ((x.round(4), y), (x, y.round(4)))] == passes


@pytest.mark.parametrize("printed", ["output", True, ["both"]])
def test_printed_is_checked(printed):
    with pytest.raises(poolhouse.PoolError) as caught:
        judged(normal(0), None, printed=printed)
    assert caught.value.parameter == "printed"


@sampled("dtype", TYPES[2:], every=2)
@sampled("size", [1, 3, 10, 300], every=2)
def test_an_output_in_full_is_not_taken_for_a_long_printout(dtype, size):
    for seed in range(10):
        x = normal(seed, dtype, size)
        theirs = np.nextafter(np.nextafter(x, dtype(9)), dtype(9))
        report = judged(x, theirs, op="max", ksize=1, data_format="W", printed="expected")
        assert not report["matches"] or (size < 10 and dtype == np.float32)  # so few may be short by chance

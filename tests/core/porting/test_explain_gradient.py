"""`explain` with `output_gradient`: how the gradient of one cell came about."""

import math
import random
import tracemalloc

import numpy as np
import pytest

import poolhouse
from poolhouse._explaining.places import around, cells_read, largest_around, windows_holding
from poolhouse._internal import Explanation, checked
from poolhouse._layer import windows
from tests import backward_reference, cases
from tests.cases import assert_same
from tests.sweeps import sampled

F = np.float32


def check_cell(x, given, want, index, p):
    told = poolhouse.explain(x, index=index, output_gradient=given, **p)
    assert_same(np.array([told["value"]]).astype(x.dtype), np.array([want[tuple(index)]]), (index, p))
    assert len(told["windows"]) == told["window_count"] and told["steps"][-1]["value"] is told["value"]
    assert_same(
        np.array([window["gradient"] for window in told["windows"]], float),
        np.array([given[tuple(window["index"])] for window in told["windows"]], float),
    )
    shares, last = [window["share"] for window in told["windows"]], told["steps"][-2]["value"]
    if p["op"] != "lp":
        total = np.array([0, *shares], np.float64 if x.dtype == np.float64 else F).cumsum()[-1]
        np.testing.assert_equal([float(total), float(total.astype(x.dtype))], [told["sum"], last], str(p))
        np.testing.assert_equal(last, told["value"], str((index, p)))
        return
    step = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 1e-6, "float64": 1e-12}[x.dtype.name]
    room = step * math.fsum(abs(share) for share in shares if math.isfinite(share)) + 1e-7
    np.testing.assert_allclose(last, told["value"], step, room, err_msg=str((index, p)))
    if math.isfinite(told["value"]):
        np.testing.assert_allclose(sum(shares), told["value"], step, room, err_msg=str((index, p)))


@sampled("first", range(0, 1600, 100), every=16)
@np.errstate(all="ignore")
def test_the_shares_add_up_to_what_gradient_gives(first):
    layers = 0
    for seed in range(first, first + 100):
        (x, p), draw = backward_reference.case(seed), random.Random(seed)
        try:
            shape = poolhouse.output_shape(x.shape, x.dtype, **p)["shape"]
        except poolhouse.PoolError:
            continue
        given = cases.values(draw, shape, x.dtype.name, specials=draw.random() < 0.2)
        want = poolhouse.gradient(x, given, **p)
        for _ in range(4):
            check_cell(
                x, given, want, [draw.choice([0, size - 1, *draw.choices(range(size), k=3)]) for size in x.shape], p
            )
        layers += 1
    assert layers > 50


@pytest.mark.parametrize("replicates", [False, True])
def test_the_windows_of_a_cell_are_those_that_read_it_and_fit_the_cost(replicates):
    draw = random.Random(0)
    for _ in range(150):
        size, ksize, stride, dilation = draw.randint(1, 14), draw.randint(1, 4), draw.randint(1, 5), draw.randint(1, 4)
        axis = windows.sliding(size, ksize, stride, dilation, draw.choices(range(7), k=2), draw.random() < 0.5)
        axis = windows.adaptive(size, draw.randint(1, 20)) if draw.random() < 0.2 else axis
        read = [cells_read(axis, output, replicates).tolist() for output in range(axis.outputs)]
        for cell in range(size * (axis.outputs > 0)):
            holding = windows_holding(axis, cell, replicates)
            assert list(holding) == [output for output, cells in enumerate(read) if cell in cells], axis
            (part, cells, _), largest = around(axis, cell, holding), largest_around(axis, replicates)
            assert cells.start <= cell < cells.stop, axis
            assert part.size <= largest.size and part.outputs <= largest.outputs, axis


@pytest.mark.parametrize(
    ("p", "rule", "share", "winner", "why"),
    [
        ({"dialect": "pytorch", "ksize": 2}, "first", 0, [0, 1], "the first in row-major order wins; it is another"),
        ({"output_size": [1, 2]}, "first_by_columns", 6, [1, 0], "the first by columns wins; it is this cell"),
        ({"output_size": 1}, "equal", 2, [0, 1], "split equally"),
        ({"ksize": [1, 2, 2], "data_format": "DHW"}, "near", 6, [0, 0, 1], "within 1e-05 of the max"),
    ],
)
def test_who_won_a_tie_and_by_which_rule(p, rule, share, winner, why):
    p = {"op": "max", "data_format": "HW"} | p
    x = np.array([[0, 1, 0, 0], [1, 1, 0, 0]], F).reshape((1, 2, 4)[-len(p["data_format"]) :])
    given = np.full(poolhouse.output_shape(x.shape, **p)["shape"], 6)
    told = poolhouse.explain(x, index=4, output_gradient=given, **p)
    (window,) = told["windows"]
    assert (told["tie_rule"], told["value"], window["share"]) == (rule, share, share)
    assert (window["winner"], window["ties"]) == (winner, 3) and why in window["detail"]


@pytest.mark.parametrize(("dialect", "divisors"), [("pytorch", [3, 3]), ("tensorflow", [2, 3])])
def test_each_window_has_its_own_divisor(dialect, divisors):
    layer = {"op": "avg", "ksize": 3, "strides": 1, "padding": "SAME", "data_format": "W", "dialect": dialect}
    told = poolhouse.explain(np.zeros(4, F), index=0, output_gradient=[6, 12, 1, 1], **layer)
    assert [(one["index"], one["divisor"], one["share"]) for one in told["windows"]] == [
        ([0], divisors[0], 6 / divisors[0]),
        ([1], divisors[1], 4),
    ]
    assert ("1 of padding" in told["windows"][0]["detail"]) == (dialect == "pytorch")


def test_the_weight_of_lp():
    told = poolhouse.explain([3.0, -4.0], index=1, output_gradient=[10], op="lp", ksize=2, data_format="W")
    assert [(one["weight"], one["share"]) for one in told["windows"]] == [(0.2, -8)]
    assert [(step["step"], step["value"]) for step in told["steps"]] == [("sum", 2), ("scale", -8), ("result", -8)]


def test_a_cell_that_no_window_holds():
    told = poolhouse.explain([1.0, 2.0, 9.0], index=2, output_gradient=[5], op="max", ksize=2, data_format="W")
    assert (told["value"], told["windows"], told["steps"][0]["detail"]) == (0, [], "no window holds the cell")


def test_only_the_first_windows_are_listed_and_no_sum_is_claimed_for_them():
    layer = {"op": "sum", "ksize": 40, "strides": 1, "data_format": "HW"}
    told = poolhouse.explain(np.ones((79, 79), F), index=[39, 39], output_gradient=np.ones((40, 40)), **layer)
    assert (told["value"], told["window_count"], len(told["windows"]), told["sum"]) == (1600, 1600, 1024, None)


@sampled(
    "p",
    [
        {"op": "max", "ksize": 3, "strides": 2},
        {"op": "max", "ksize": 300, "strides": 200},
        {"op": "lp", "ksize": 300, "strides": 200},
        {"op": "avg", "ksize": 3, "dilations": 100, "strides": 1},
        {"op": "min", "output_size": 3000},
    ],
    every=5,
)
def test_the_cost_is_known_first_and_is_that_of_a_part(p):
    params, x = checked(p | {"data_format": "NHWC"}), np.broadcast_to(np.float16(1), (50, 10**5, 10**5, 30))
    given = np.broadcast_to(1.0, poolhouse.output_shape(x.shape, data_format="NHWC", **p)["shape"])
    explanation = Explanation(params, x, given)
    tracemalloc.start()
    try:
        explanation.answer([7, 50_000, 50_000, 3])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < explanation.cost.scratch_bytes + 2**16 < 2**25 and explanation.cost.taps < 10**7


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"index": 4}, "index"),
        ({"index": [0, 0]}, "index"),
        ({"output_gradient": [1]}, "output_gradient"),
        ({"output_gradient": ["a", "b"]}, "output_gradient"),
        ({"x": [1, 2, 3, 4]}, "input"),
        ({"op": "median"}, "op"),
        ({"activation": "RELU"}, "activation"),
    ],
)
def test_what_is_refused(change, name):
    call = {"x": np.ones(4), "index": 3, "output_gradient": [1, 1], "op": "max", "ksize": 2, "data_format": "W"}
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.explain(**call | change)
    assert refused.value.parameter == name

import random

import numpy as np
import pytest

import poolhouse
from tests import reference
from tests.cases import accepted, assert_agrees, assert_same


def test_the_steps_lead_to_the_value_that_pool_returns():
    draw = random.Random(0)
    for x, p, result in accepted(range(700)):
        y = result[0] if isinstance(result, tuple) else result
        index = [draw.randrange(size) for size in y.shape]
        told, want = poolhouse.explain(x, index=index, **p), np.array([y[tuple(index)]])
        assert_same(np.array([told["value"]]).astype(y.dtype), want, p)
        last = told["steps"][-2]["value"]
        with np.errstate(over="ignore"):
            last = reference.rounded(np.array([last]), y.dtype)
        assert_agrees(last, want, x, p) if p["op"] == "lp" else assert_same(last, want, (p, told["steps"]))
        if isinstance(result, tuple):
            assert told["source_index"] == result[1][tuple(index)]


def test_padding_and_overhang():
    layer = {"op": "avg", "dialect": "pytorch", "ksize": 4, "strides": 3, "explicit_paddings": 1, "ceil_mode": True}
    told = poolhouse.explain(np.array([1, 2, 3, 6], np.float32), index=1, data_format="W", **layer)
    assert [(cell["kind"], cell["value"]) for cell in told["cells"]] == [
        ("input", 3),
        ("input", 6),
        ("padding", None),
        ("overhang", None),
    ]
    assert (told["sum"], told["divisor"], told["value"]) == (9, 3, 3)


@pytest.mark.parametrize("index", [None, 2, [2], [0, 0], [0.5], "0"])
def test_a_wrong_index_is_refused(index):
    with pytest.raises(poolhouse.PoolError, match=r"^index must be an element of the output, whose shape is \[2\]"):
        poolhouse.explain(np.zeros(4), index=index, op="max", ksize=2, data_format="W")

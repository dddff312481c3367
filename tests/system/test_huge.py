"""More than 2^31 elements. Untouched zero pages cost nothing, so this needs about 2.5 GB."""

import numpy as np
import pytest

import poolhouse

SIDE = 46_400


@pytest.fixture(scope="module")
def x():
    made = np.zeros(SIDE * SIDE, np.uint8)
    made[[5, 2**31 + 3, -1]] = 10, 200, 250
    return made


@pytest.mark.parametrize(
    ("shape", "layout"), [((-1,), "W"), ((SIDE, SIDE), "HW"), ((SIDE, SIDE // 16, 16), "HWC"), ((-1, 8, 8), "CHW")]
)
def test_more_outputs_than_2_to_the_31(x, shape, layout):
    y = poolhouse.pool(x.reshape(shape), op="max", ksize=2, strides=1, padding="SAME", data_format=layout).reshape(-1)
    assert [y[at] for at in (5, 2**31 + 3, -1, 2**31 - 200)] == [10, 200, 250, 0]
    assert np.count_nonzero(y) <= 12


@pytest.mark.parametrize(("shape", "layout"), [((-1,), "W"), ((SIDE, SIDE), "HW")])
def test_one_window_over_everything(x, shape, layout):
    assert (
        poolhouse.pool(x.reshape(shape), op="sum", output_size=1, data_format=layout, output_dtype="int64").item()
        == 460
    )


def test_indices_past_2_to_the_31(x):
    layer = {"op": "max", "ksize": 2, "strides": 1, "dilations": SIDE - 1, "return_indices": True}
    values, indices = poolhouse.pool(x.reshape(SIDE, SIDE), data_format="HW", **layer)
    assert (values.item(), indices.item()) == (250, x.size - 1)

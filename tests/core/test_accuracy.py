"""Accumulators neither overflow nor lose the answer."""

import numpy as np
import pytest

import poolhouse
from tests.reference import dtype_of


@pytest.mark.parametrize("layout", ["HW", "W"])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint8", 255),
        ("int16", -32768),
        ("int32", 2**31 - 1),
        ("int64", -(2**63)),
        ("float16", 0.1),
        ("bfloat16", 0.1),
        ("float32", 0.1),
    ],
)
def test_global_average_of_4096_by_4096(dtype, value, layout):
    x = np.full((4096, 4096), value, dtype_of(dtype)).reshape([-1] if layout == "W" else [4096, 4096])
    assert poolhouse.pool(x, op="avg", output_size=1, data_format=layout).item() == x.flat[0]


@pytest.mark.parametrize("dialect", ["tflite", "qnnpack", "pytorch"])
def test_quantized_global_average_of_4096_by_4096(dialect):
    x = np.full((4096, 4096), 255, np.uint8)
    assert poolhouse.pool(x, op="avg", output_size=1, data_format="HW", dialect=dialect, input_scale=0.1).item() == 255


def test_a_row_major_sum_drifts_as_the_frameworks_do():
    x = np.full((1024, 1024), 0.1, np.float32)
    got = poolhouse.pool(x, op="avg", output_size=1, data_format="HW", summation="row_major").item()
    assert got == x.ravel().cumsum()[-1] / x.size != x.flat[0]


def test_a_window_far_larger_than_the_input():
    x = np.array([[1, 2], [3, 6]], np.float32)
    assert poolhouse.pool(x, op="avg", ksize=2**26, strides=1, padding="SAME", data_format="HW").tolist() == [
        [3, 3],
        [3, 3],
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_whole_roots_are_whole(dtype):
    x = np.arange(200, dtype=dtype)
    assert poolhouse.pool(x, op="lp", p=3, ksize=1, data_format="W", output_dtype="int32").tolist() == list(range(200))


def test_adaptive_windows_in_qnnpack_are_not_stretched():
    """8 cells in 3 windows are 0:3, 2:6 and 5:8, as in PyTorch. Two recorded `extras` cases read the first as 0:4."""
    x = np.array([0, 1, 2, 9, 0, 0, 0, 5], np.float32)
    assert poolhouse.pool(x, op="max", output_size=3, dialect="qnnpack", data_format="W").tolist() == [2, 9, 5]


def test_the_lowest_zero_point():
    x, layer = (
        np.array([-(2**63) + 5, -(2**63) + 8]),
        {"input_scale": 1, "input_zero_point": -(2**63), "output_zero_point": 0},
    )
    assert poolhouse.pool(x, op="sum", ksize=2, data_format="W", dialect="qnnpack", **layer).tolist() == [13]

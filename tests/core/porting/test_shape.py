import pytest

import poolhouse
from tests.cases import accepted, assert_same


def test_the_resolved_parameters_give_the_same_answer():
    for x, p, want in accepted(range(400)):
        about, values = poolhouse.output_shape(x.shape, x.dtype, **p), want[0] if isinstance(want, tuple) else want
        assert (about["shape"], about["dtype"]) == (list(values.shape), values.dtype.name)
        assert_same(poolhouse.pool(x, **about["params"]), want, p)


@pytest.mark.parametrize(
    ("shape", "params", "want"),
    [
        ([16, 112, 112, None], {"ksize": 7, "strides": 7}, [16, 16, 16, None]),
        (
            [None, None, 9, 3],
            {"ksize": 3, "strides": 2, "padding": "SAME", "output_format": "NCHW"},
            [None, 3, None, 5],
        ),
        ([None, None, None, 3], {"output_size": [1, 2]}, [None, 1, 2, 3]),
        ([1, 2, 2, None], {"ksize": [1, 1, 1, 3]}, [1, 2, 2, None]),
    ],
)
def test_unknown_sizes_stay_unknown(shape, params, want):
    assert poolhouse.output_shape(shape, op="max", **params)["shape"] == want


def test_the_padding_is_spelled_out_when_it_is_known():
    layer = {"op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}
    assert poolhouse.output_shape([1, 112, 7, 3], **layer)["params"]["explicit_paddings"] == [[0, 1], [1, 1]]
    assert poolhouse.output_shape([1, None, 7, 3], **layer)["params"]["padding"] == "SAME"


@pytest.mark.parametrize(
    ("params", "warnings"),
    [
        ({"ksize": 7}, []),
        ({"ksize": 3}, ["No window reads the last 1 of 7 cells of axis W."]),
        ({"ksize": 1, "strides": 3}, ["No window reads 4 of 7 cells (1, 2, 4, 5) of axis W."]),
        (
            {"ksize": 2, "strides": 2, "dilations": 2, "explicit_paddings": 1},
            ["No window reads 4 of 7 cells (0, 2, 4, 6) of axis W."],
        ),
        ({"ksize": 2, "strides": 1, "dilations": 2}, []),
    ],
)
def test_unread_cells_are_reported(params, warnings):
    assert poolhouse.output_shape([7], op="max", data_format="W", **params)["warnings"] == warnings

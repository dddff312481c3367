"""The pooling cases of ONNX's own backend tests."""

import importlib

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case import node

import poolhouse

for module in ("averagepool", "maxpool", "lppool", "globalaveragepool", "globalmaxpool", "globallppool"):
    importlib.import_module(f"onnx.backend.test.case.node.{module}")
CASES = [
    case
    for case in node._NodeTestCases
    if "Pool" in case.model.graph.node[0].op_type and len(case.model.graph.node) == 1
]
DEPARTURES = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
"""It counts the overhang, which onnxruntime does not."""


def test_the_cases_were_found():
    assert len(CASES) >= 45


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    (operator,), ((inputs, outputs),) = case.model.graph.node, case.data_sets
    attributes = {one.name: helper.get_attribute_value(one) for one in operator.attribute}
    column_major = attributes.pop("storage_order", 0)
    params = poolhouse.parse(dialect="onnx", operator=operator.op_type, attributes=attributes)["params"]
    got = poolhouse.pool(inputs[0], return_indices=len(outputs) > 1, **params)
    if len(outputs) > 1:
        got, indices = got
        if column_major:
            indices = np.ravel_multi_index(
                np.unravel_index(indices, inputs[0].shape[2:]), inputs[0].shape[2:], order="F"
            )
        np.testing.assert_array_equal(indices, outputs[1])
    assert (got.shape, got.dtype) == (outputs[0].shape, outputs[0].dtype)
    assert np.allclose(got, outputs[0], case.rtol, 1e-6) == (case.name not in DEPARTURES)

"""The operators that are chosen. tests/frameworks runs the snippets."""

import re
from pathlib import Path

import pytest

import poolhouse
from tests.cases import DIALECTS

STEM = {"op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}
PADDED = {"op": "avg", "dialect": "pytorch", "ksize": 3, "strides": 1, "explicit_paddings": 1}


def operators(shape, dtype="float32", **params):
    return {one["name"]: one["attributes"] for one in poolhouse.translate(shape, dtype, **params)["operators"]}


def test_a_window_becomes_tflites_filter():
    found = operators([1, 6, 6, 16], to="tflite", op="avg", ksize=[1, 3, 6, 1], strides=[1, 3, 1, 1])
    window = {"filter_height": 3, "filter_width": 6, "stride_h": 3, "stride_w": 1}
    assert found == {"AVERAGE_POOL_2D": window | {"padding": "VALID", "fused_activation_function": "NONE"}}


def test_a_padded_average_in_nchw_gains_transposes_and_a_pad():
    found = poolhouse.translate([None, 3, None, None], to="tflite", **PADDED)
    assert [one["name"] for one in found["operators"]] == ["TRANSPOSE", "PAD", "AVERAGE_POOL_2D", "TRANSPOSE"]
    assert (found["operators"][2]["attributes"]["padding"], found["exact"]) == ("VALID", True)


def test_same_becomes_explicit_padding():
    assert operators([1, 7, 7, 3], to="pytorch", **STEM)["max_pool2d"]["padding"] == [1, 1]
    assert operators([1, 8, 8, 3], to="pytorch", **STEM)["pad"] == {"pad": [0, 1, 0, 1], "value": -float("inf")}


@pytest.mark.parametrize(("ksize", "exact"), [(2, False), (3, True)])
def test_rounding_matters_only_where_there_are_halves(ksize, exact):
    found = poolhouse.translate([1, 8, 9, 9], "int8", to="tflite", **PADDED | {"ksize": ksize, "input_scale": 0.1})
    assert (found["exact"], "round differently" in " ".join(found["reasons"])) == (exact, not exact)


@pytest.mark.parametrize(
    ("shape", "params", "name", "words"),
    [
        ([1, 8, 8, 3], {"to": "caffe"}, "to", "one of"),
        ([1, 8, 8, 3], {"to": "tflite", "dilations": 2}, "to", "dilation"),
        ([1, 8, 8, 8, 3], {"to": "tflite"}, "to", "3-D"),
        ([1, 8, 8, 3], {"to": "qnnpack"}, "to", "uint8"),
        ([1, None, 8, 3], {"to": "pytorch"}, "input", "depends on them"),
    ],
)
def test_what_cannot_be_expressed_is_refused(shape, params, name, words):
    with pytest.raises(poolhouse.PoolError, match=words) as refused:
        poolhouse.translate(shape, **STEM | params)
    assert refused.value.parameter == name


@pytest.mark.parametrize(
    ("to", "dtype"),
    [("tensorflow", "float32"), ("tflite", "int8"), ("qnnpack", "uint8"), ("pytorch", "float32"), ("onnx", "float32")],
)
def test_parse_reads_what_translate_writes(to, dtype):
    layer = {"op": "avg", "dialect": to, "ksize": [2, 3], "strides": [1, 2]}
    (operator,) = [
        one
        for one in poolhouse.translate([1, 8, 8, 8], dtype, to=to, **layer)["operators"]
        if "pool" in one["name"].lower()
    ]
    params = poolhouse.parse(dialect=to, operator=operator["name"], attributes=operator["attributes"])["params"]
    resolved = poolhouse.output_shape([1, 8, 8, 8], dtype, **params)["params"]
    assert {name: resolved[name] for name in layer} == layer


def test_generic_code_names_no_framework():
    names = re.compile("|".join([*DIALECTS, "tosa"]), re.IGNORECASE)
    sources = list(Path(poolhouse.__file__).with_name("_porting").glob("*.py"))
    assert sources
    assert [source.name for source in sources if names.search(source.read_text(encoding="utf-8"))] == []

"""The operators that are chosen. tests/frameworks runs the snippets."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import poolhouse
from poolhouse._frameworks import RUNTIMES
from tests.cases import DIALECTS

STEM = {"op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}
PADDED = {"op": "avg", "dialect": "pytorch", "ksize": 3, "strides": 1, "explicit_paddings": 1}
HALVES = {"op": "avg", "ksize": 2, "strides": 2, "input_scale": 0.1, "input_zero_point": 1}
OVERHANG = HALVES | {"ceil_mode": True, "count_include_pad": True}
GLOBAL = {"op": "avg", "output_size": 1, "input_scale": 0.1, "output_scale": 0.07}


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


def names(shape, dtype="float32", **params):
    """Of the operators of a translation that must be exact."""
    found = poolhouse.translate(shape, dtype, **params)
    assert (found["exact"], found["reasons"], found["bound"]) == (True, [], None)
    return [one["name"] for one in found["operators"]]


@pytest.mark.parametrize(("ksize", "has_halves"), [(2, True), (3, False)])
def test_rounding_is_written_out_only_where_there_are_halves(ksize, has_halves):
    layer = PADDED | {"to": "tflite", "ksize": ksize, "input_scale": 0.1}
    assert ("ROUND" in names([1, 8, 9, 9], "int8", **layer)) == has_halves
    notes = poolhouse.translate([1, 8, 9, 9], "int8", **layer)["notes"]
    assert any("at most 1 step" in note for note in notes) == has_halves


def every_sum(side, dtype):
    """Windows of side x side cells, as channels, with each sum that they can have."""
    ends, cells = np.iinfo(dtype), side * side
    level, left = np.divmod(np.arange(cells * ends.min, cells * ends.max + 1), cells)
    return (level + (np.arange(cells)[:, None] < left)).astype(dtype).reshape(1, side, side, -1)


def test_the_plain_operator_is_exact_where_every_sum_is_equal():
    layer = GLOBAL | {"input_scale": 0.006710616871714592, "output_scale": 0.001025778939947486}
    layer |= {"input_zero_point": -128, "output_zero_point": -128} | RUNTIMES["tflite/mean_xnnpack"].params
    found = poolhouse.translate([1, 8, 8, 64], "int8", to="onnx/fused", **layer)
    assert (found["exact"], found["plain"], found["operator_count"], found["uses_floats"]) == (True, None, 5, False)
    assert found["operators"][2]["name"] == "GlobalAveragePool"


@pytest.mark.parametrize("source", ["tflite/mean_xnnpack", "pytorch"])
def test_it_is_plain_just_where_pooling_every_sum_agrees(source):
    random, seen = np.random.default_rng(0), set()
    for _ in range(40):
        x, zeros = every_sum(int(random.integers(2, 9)), "int8"), random.integers(-128, 128, 2).tolist()
        layer = GLOBAL | {"output_scale": random.choice([0.2, random.uniform(0.02, 0.3)]), "data_format": "NHWC"}
        layer |= {"input_zero_point": zeros[0], "output_zero_point": zeros[1]}
        ours, theirs = (poolhouse.pool(x, **layer | RUNTIMES[name].params) for name in (source, "onnx/fused"))
        found = poolhouse.translate(x.shape, "int8", to="onnx/fused", **layer | RUNTIMES[source].params)
        assert (found["plain"] is None) == np.array_equal(ours, theirs), layer
        seen.add(found["plain"] is None)
    assert seen == {False, True}


def test_sums_prove_nothing_for_a_window_of_unknown_size():
    layer = GLOBAL | {"output_scale": 90.1} | RUNTIMES["tflite/mean_xnnpack"].params
    found = [poolhouse.translate([1, side, side, 8], "int8", to="onnx/fused", **layer) for side in (8, None)]
    assert [one["exact"] for one in found] == [True, False]


def test_a_long_form_comes_with_the_plain_one_and_its_true_size():
    found = poolhouse.translate([1, 4, 32, 32], "uint8", to="tflite", dialect="onnx", **HALVES | {"ksize": 16})
    assert found["exact"] and found["uses_floats"] and found["operator_count"] > 2 * 16 * 16 > len(found["operators"])
    plain = found["plain"]
    assert (plain["exact"], plain["bound"]["absolute"]) == (False, 1)
    assert (plain["operator_count"], plain["uses_floats"]) == (3, False)


@pytest.mark.parametrize("to", ["tensorflow", "tflite", "pytorch", "onnx", "tosa"])
def test_the_largest_sum_of_slices_has_a_small_answer(to):
    layer = {"op": "sum", "ksize": 64, "dilations": 2, "strides": 1, "summation": "row_major"}
    found = poolhouse.translate([1, 400, 400, 2], to=to, **layer)
    assert found["operator_count"] == sum(one.get("times", 1) for one in found["operators"]) >= 2 * 64 * 64 - 1
    assert found["exact"] and len(json.dumps(found | {"plain": None})) < 10_000


def test_a_plain_form_that_saves_nothing_is_not_offered():
    layer = {"op": "avg", "dialect": "tflite", "ksize": 8, "input_scale": 0.1}
    found = poolhouse.translate([1, 8, 8, 8], "int8", to="tflite/mean", **layer)
    assert (found["exact"], found["operator_count"], found["plain"]) == (True, 1, None)


def test_a_bound_between_two_steps_is_not_left_to_a_default_interpreter():
    layer = {"op": "max", "dialect": "tflite", "ksize": 2, "activation": "RELU_N1_TO_1", "to": "tflite"}
    found = operators([1, 4, 4, 1], "int8", input_scale=6 / 255, **layer)
    assert (found["MAXIMUM"], found["MINIMUM"]) == ({"y": -43}, {"y": 43})
    assert names([1, 4, 4, 1], "int8", input_scale=0.03, **layer) == ["MAX_POOL_2D"]


def test_a_layer_that_counts_overhang_says_so_first():
    layer = OVERHANG | RUNTIMES["onnx/fused"].params
    notes = [poolhouse.translate([1, 1, side, side], "uint8", to="tflite", **layer)["notes"] for side in (3, 4)]
    assert "departs from its graph" in notes[0][0] and not any("departs" in note for note in notes[1])


def test_what_is_not_exact_has_a_bound():
    found = poolhouse.translate([1, 8, 8, 8], "uint8", to="qnnpack", dialect="tflite", **HALVES)
    assert (found["exact"], found["bound"]) == (False, {"absolute": 1, "relative": 0})
    assert "off by at most 1 step" in found["reasons"][0]


@pytest.mark.parametrize(
    ("runtime", "dtype", "layer", "wanted"),
    [
        ("tflite", "int8", HALVES, ["AVERAGE_POOL_2D"]),
        ("tflite/mean", "int8", GLOBAL, ["MEAN", "EXPAND_DIMS", "EXPAND_DIMS"]),
        ("tflite/mean_xnnpack", "int8", GLOBAL, ["MEAN"]),
        ("qnnpack", "uint8", HALVES | {"data_format": "NCHW"}, ["qnnp_create_average_pooling2d_nhwc_q8"]),
        ("pytorch", "uint8", HALVES, ["avg_pool2d"]),
        ("pytorch/avx512", "uint8", HALVES | {"memory_format": "channels_last"}, ["avg_pool2d"]),
        ("onnx/fused", "uint8", OVERHANG, ["DequantizeLinear", "AveragePool", "QuantizeLinear"]),
        ("onnx/fused", "int8", GLOBAL, ["DequantizeLinear", "GlobalAveragePool", "QuantizeLinear"]),
        ("tosa", "int8", HALVES | {"output_zero_point": 3, "strides": 1}, ["AVG_POOL2D"]),
    ],
)
def test_a_layer_comes_back_plain_in_its_own_runtime(runtime, dtype, layer, wanted):
    assert names([1, 9, 9, 9], dtype, to=runtime, **layer | RUNTIMES[runtime].params) == wanted


def test_a_window_over_the_whole_input_is_a_mean():
    layer = {"op": "avg", "dialect": "tflite", "ksize": 7, "input_scale": 0.1}
    assert names([1, 7, 7, 8], "int8", to="tflite/mean_xnnpack", **layer) == ["MEAN"]


@pytest.mark.parametrize(("source", "to"), [("onnx", "onnx"), ("onnx", "onnx/fused"), ("onnx/fused", "onnx")])
def test_what_fusion_would_change_is_kept_from_it(source, to):
    assert "DequantizeLinear" not in names([1, 1, 3, 3], "uint8", to=to, **OVERHANG | RUNTIMES[source].params)


@pytest.mark.parametrize(("channels", "is_plain"), [(8, False), (16, True)])
def test_pytorch_is_plain_only_where_avx512_agrees(channels, is_plain):
    layer = HALVES | {"dialect": "pytorch", "memory_format": "channels_last"}
    assert (names([1, channels, 8, 8], "uint8", to="pytorch", **layer) == ["avg_pool2d"]) == is_plain


def test_adaptive_windows_slide_or_are_gathered():
    layer = {"op": "max", "dialect": "pytorch", "data_format": "NCW", "to": "onnx"}
    assert operators([1, 2, 5], output_size=2, **layer) == {"MaxPool": {"kernel_shape": [3], "strides": [2]}}
    assert operators([1, 2, 5], output_size=3, **layer) == {
        "Gather": {"axis": 2, "indices": [0, 1, 1, 1, 2, 3, 3, 4, 4]},
        "MaxPool": {"kernel_shape": [3], "strides": [3]},
    }


def test_indices_are_renumbered_where_the_sizes_are_known():
    layer = {"op": "max", "dialect": "onnx", "ksize": 2, "return_indices": True, "to": "pytorch"}
    assert names([None, 3, 8, 8], **layer)[-8:] == ["arange", "reshape", "mul", "add"] * 2
    found = poolhouse.translate([1, 3, None, 8], **layer)
    assert (found["exact"], found["bound"]) == (False, None)


def test_an_onnx_graph_has_no_operator_that_changes_nothing():
    layer = {"dialect": "pytorch", "ksize": 2, "to": "onnx"}
    assert names([1, 3, 8, 8], op="max", return_indices=True, **layer) == ["MaxPool", "Div", "Mod", "Mul", "Mod", "Add"]
    assert names([1, 3, 8, 8], op="sum", summation="row_major", **layer) == ["Slice", "Add"]


@pytest.mark.parametrize("to", ["tensorflow", "pytorch"])
def test_quantization_in_plain_arithmetic_adds_no_zero(to):
    layer = {"op": "avg", "dialect": "onnx", "ksize": 2, "input_scale": 0.1, "output_scale": 0.3}
    assert not {"add", "AddV2"} & set(names([1, 3, 8, 8], "int8", to=to, **layer))


@pytest.mark.parametrize("to", RUNTIMES)
def test_a_huge_shape_has_a_small_answer(to):
    layer = HALVES | {"dialect": "qnnpack", "ksize": 4, "explicit_paddings": 2, "count_include_pad": to == "qnnpack"}
    found = poolhouse.translate([1, 10**6, 10**6, 64], "uint8", to=to, **layer)
    assert found["exact"] and len(json.dumps(found.pop("plain"))) < 10_000 and len(json.dumps(found)) < 10_000


@pytest.mark.parametrize(
    ("shape", "params", "name", "words"),
    [
        ([1, 8, 8, 3], {"to": "caffe"}, "to", "one of"),
        ([1, 8, 8, 3], {"to": "tflite", "return_indices": True}, "to", "lacks indices.$"),
        ([1, 8, 8, 3], {"to": "tflite/mean", "return_indices": True}, "to", "tflite/mean .* lacks indices.$"),
        ([1, 8, 8, 4], {"to": "onnx", "ksize": [1, 1, 1, 2], "strides": None}, "to", "lacks channel windows.$"),
        ([1, 8, 10**6, 3], {"to": "tflite", "dilations": 2}, "to", "gather of more than"),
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
    names = re.compile(
        rf"(?<!`\.)({'|'.join([*DIALECTS, 'tosa', 'openvino'])})", re.IGNORECASE
    )  # but for a file's suffix
    rooms = ("_explaining", "_verifying", "_translating", "_models")
    sources = [source for room in rooms for source in (Path(poolhouse.__file__).parent / room).rglob("*.py")]
    assert sources
    assert [source.name for source in sources if names.search(source.read_text(encoding="utf-8"))] == []

"""The forms that `integer_only` and `avoid` leave. tests/frameworks/test_limits.py runs them."""

import json

import pytest

import poolhouse
from poolhouse._frameworks import RUNTIMES
from poolhouse._frameworks.unrolling import unrolled, variables_of
from poolhouse._layer.layer import checked
from poolhouse._translating.limits import Limits, names_in, vocabulary
from poolhouse._translating.translate import graph_forms
from tests.cases import case
from tests.integer_layers import integer_layers

CEIL = {"op": "max", "dialect": "pytorch", "ksize": 2, "strides": 2, "ceil_mode": True}
PADDED = {"op": "avg", "dialect": "pytorch", "ksize": 3, "strides": 1, "explicit_paddings": 1}
HALVES = {"op": "avg", "dialect": "pytorch", "ksize": 2, "input_scale": 0.1, "input_zero_point": 1}
GLOBAL = {"op": "avg", "dialect": "pytorch", "output_size": 1}
REQUANTIZING = {"input_scale": 0.1, "output_scale": 0.07}
LAST = {"data_format": "NHWC"}


def names(form):
    return [one["name"] for one in form["operators"]]


def in_integers(shape, dtype="int8", **params):
    found = poolhouse.translate(shape, dtype, integer_only=True, **params)
    assert not found["uses_floats"]
    return found


@pytest.mark.parametrize("to", ["tflite", "tflite/mean", "tflite/mean_xnnpack"])
@pytest.mark.parametrize("source", ["pytorch", "onnx", "onnx/fused", "qnnpack"])
@pytest.mark.parametrize("side", [7, 8, 100])
def test_a_requantizing_global_mean_is_one_mean(side, source, to):
    found = in_integers([1, side, side, 8], to=to, **GLOBAL | REQUANTIZING | LAST | RUNTIMES[source].params)
    assert (names(found), found["operator_count"], found["plain"]) == (["MEAN"], 1, None)
    assert found["exact"] or found["bound"] == {"absolute": 1, "relative": 0}


@pytest.mark.parametrize(
    ("to", "layer", "wanted"),
    [
        ("tflite", HALVES | LAST, ["QUANTIZE", "AVERAGE_POOL_2D", "CAST", "ADD", "GATHER"]),
        ("tflite", PADDED | LAST | {"input_scale": 0.1}, ["PAD", "AVERAGE_POOL_2D"]),
        ("tflite", CEIL | LAST | REQUANTIZING, ["MAX_POOL_2D", "CAST", "ADD", "GATHER"]),
        ("onnx", HALVES | {"dialect": "tflite", "data_format": "NCHW"}, ["ConvInteger", "Add", "Gather"]),
        ("onnx", GLOBAL | {"dialect": "qnnpack", "data_format": "NCHW"}, ["ConvInteger", "Add", "Gather"]),
        ("tosa", HALVES | LAST, ["RESCALE", "AVG_POOL2D", "CAST", "ADD", "RESHAPE", "GATHER", "RESHAPE"]),
    ],
)
def test_an_exact_form_in_integers_is_given(to, layer, wanted):
    found = in_integers([1, 8, 8, 8], to=to, **layer)
    assert (names(found), found["exact"]) == (wanted, True)


@pytest.mark.parametrize(
    ("more", "wanted"),
    [({}, []), (REQUANTIZING, ["QUANTIZE"]), ({"divisor_override": 3}, ["MUL"])],
)
def test_the_shortest_form_in_integers_is_offered_too(more, wanted):
    plain = in_integers([1, 8, 8, 8], to="tflite", **HALVES | LAST | more)["plain"]
    assert names(plain) == ["AVERAGE_POOL_2D", *wanted] and 1 <= plain["bound"]["absolute"] <= 2


def test_the_notes_say_what_tflite_micro_lacks():
    notes = [in_integers([1, 8, 8, 8], dtype, to="tflite", **HALVES)["notes"] for dtype in ("int8", "uint8")]
    assert [any("TFLite Micro has no" in note for note in one) for one in notes] == [False, True]


@pytest.mark.parametrize(
    ("dtype", "layer", "words"),
    [
        ("float32", CEIL, "its input is float32"),
        ("int8", HALVES | {"dialect": "tensorflow"}, "its result is float32"),
        ("int8", HALVES | {"op": "lp"}, "lp takes powers"),
        ("int32", PADDED, "int32 does not hold"),
    ],
)
def test_a_layer_that_needs_floats_is_refused(dtype, layer, words):
    with pytest.raises(poolhouse.PoolError, match=words) as refused:
        in_integers([1, 8, 8, 8], dtype, to="tflite", **layer)
    assert refused.value.parameter == "integer_only"


@pytest.mark.parametrize("limit", [{"integer_only": True}, {"avoid": "PAD"}])
def test_a_limit_is_not_blamed_for_what_the_target_lacks(limit):
    with pytest.raises(poolhouse.PoolError, match="lacks indices") as refused:
        poolhouse.translate([1, 8, 8, 8], "int8", to="tflite", return_indices=True, **CEIL | limit)
    assert refused.value.parameter == "to"


@pytest.mark.parametrize("clamp", [{}, {"output_min": 5, "output_max": 5}])
def test_a_model_gets_each_large_constant_whole(clamp):
    params = checked(HALVES | {"dialect": "tflite", "data_format": "NCHW"} | clamp)
    graph = graph_forms(params, [1, 3, 8, 8], "int8", RUNTIMES["onnx"], Limits(integer_only=True))[-1].graph
    convolution, _, look_up = unrolled(graph, variables_of(graph, [1, 3, 8, 8]))
    assert (convolution.inputs[1].values.shape, look_up.inputs[0].values.shape) == ((3, 1, 2, 2), (4 * 255 + 1,))


def graphs(x, p, to, limits):
    try:
        return [form.graph for form in graph_forms(checked(p), list(x.shape), x.dtype.name, RUNTIMES[to], limits)]
    except poolhouse.PoolError:
        return []


@pytest.mark.parametrize("to", RUNTIMES)
def test_no_tensor_of_an_integer_form_is_a_float(to):
    """Only ONNX's way to write an integer average has floats between its three operators."""
    found = [graph for x, p in integer_layers(range(12)) for graph in graphs(x, p, to, Limits(integer_only=True))]
    for graph in found:
        floats = [node.operator for node in graph.nodes if "float" in node.outputs[0].dtype]
        assert floats in ([], ["DequantizeLinear", "AveragePool"], ["DequantizeLinear", "GlobalAveragePool"])
        assert not graph.uses_floats and names_in(graph) <= vocabulary(RUNTIMES[to])
    assert found or not RUNTIMES[to].target.computes_in_int32


@pytest.mark.parametrize("to", RUNTIMES)
def test_every_name_that_is_written_can_be_avoided(to):
    for x, p in map(case, range(30)):
        for graph in graphs(x, p, to, Limits()):
            assert names_in(graph) <= vocabulary(RUNTIMES[to])


@pytest.mark.parametrize("sides", [[3, 3], [None, None]])
def test_pads_stand_in_for_ceil_mode(sides):
    found = poolhouse.translate([1, 1, *sides], to="onnx", avoid=["ceil_mode"], **CEIL)
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [0, 0, 1, 1]}
    assert (found["operators"], found["exact"]) == ([{"name": "MaxPool", "attributes": attributes}], True)


@pytest.mark.parametrize(
    ("to", "layer", "avoid", "wanted"),
    [
        ("onnx", PADDED, "count_include_pad", ["Pad", "AveragePool"]),
        ("onnx", PADDED, ["count_include_pad", "Pad"], ["AveragePool", "Mul", "Mul"]),
        ("onnx", PADDED, "pads", ["AveragePool"]),
        ("onnx", PADDED, ["AveragePool.pads", "auto_pad"], ["Pad", "AveragePool"]),
        ("onnx", CEIL | {"dilations": 2}, "dilations", ["Gather", "Gather", "MaxPool"]),
        ("onnx", GLOBAL, "GlobalAveragePool", ["AveragePool"]),
        ("onnx", GLOBAL, ["GlobalAveragePool", "AveragePool"], ["ReduceSum", "Div"]),
        ("onnx", {"op": "max", "dialect": "onnx", "ksize": 7}, "MaxPool", ["GlobalMaxPool"]),
        ("onnx", {"op": "lp", "dialect": "onnx", "ksize": 2}, "LpPool", ["Pow", "AveragePool", "Mul", "Pow"]),
        ("tflite/mean_xnnpack", GLOBAL | LAST, "MEAN", ["AVERAGE_POOL_2D"]),
        ("tflite", CEIL | LAST | {"explicit_paddings": 1}, "PADV2", ["GATHER", "GATHER", "MAX_POOL_2D"]),
        ("tflite", CEIL | LAST | {"activation": "RELU"}, "fused_activation_function", ["MAX_POOL_2D", "MAXIMUM"]),
        ("pytorch", CEIL, "ceil_mode", ["pad", "max_pool2d"]),
    ],
)
def test_another_way_is_taken(to, layer, avoid, wanted):
    found = poolhouse.translate([1, 7, 7, 7], to=to, avoid=avoid, **layer)
    assert (names(found), found["exact"]) == (wanted, True)
    assert not any(
        f'"{name}"' in json.dumps(found["operators"]) for name in ([avoid] if isinstance(avoid, str) else avoid)
    )


def test_both_limits_hold_at_once():
    found = in_integers([1, 8, 8, 8], to="tflite", avoid="GATHER", **HALVES | LAST)
    assert (names(found), found["bound"]["absolute"]) == (["AVERAGE_POOL_2D"], 1)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"avoid": "kernel_shape"}, "onnx has no form of this layer without kernel_shape"),
        ({"avoid": ["ceilmode"]}, "did you mean ceil_mode"),
        ({"avoid": "PAD"}, "did you mean Pad"),
        ({"avoid": "dilation"}, "did you mean dilations"),
        ({"avoid": "Softmax"}, "the operators are MaxPool"),
        ({"avoid": [1]}, "a name or a list"),
        ({"avoid": [""]}, "a name or a list"),
        ({"avoid": ["Pad"] * 65}, "up to 64"),
        ({"integer_only": "no"}, "true or false"),
    ],
)
def test_a_refusal_names_the_limit(limit, words):
    with pytest.raises(poolhouse.PoolError, match=words) as refused:
        poolhouse.translate([1, 1, 3, 3], to="onnx", **CEIL | limit)
    assert [refused.value.parameter] == list(limit)


def test_a_name_of_another_runtime_gets_a_note():
    notes = poolhouse.translate([1, 1, 3, 3], to="tflite", avoid="ceil_mode", **CEIL)["notes"]
    assert "No translation to tflite has ceil_mode, so avoiding it changes nothing." in notes


def test_a_long_stride_is_tried_where_it_adds_a_window():
    layer = {"op": "max", "dialect": "onnx", "ksize": 16, "strides": 32, "explicit_paddings": [[0, 1], [0, 1]]}
    found = poolhouse.translate([1, 1, None, None], to="onnx", **layer)
    assert found["operators"][0]["attributes"]["pads"] == [0, 0, 1, 1]
    with pytest.raises(poolhouse.PoolError, match="while a size is unknown"):
        poolhouse.translate([1, 1, None, None], to="onnx", avoid="pads", **layer)

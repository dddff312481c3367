"""`parse` and `translate` on unpooling layers. tests/frameworks/test_unpooling.py runs them in the real runtimes."""

import pytest

import poolhouse
from poolhouse._frameworks import RUNTIMES
from poolhouse._layer.unpooling import checked_unpooling
from poolhouse._translating.limits import names_in, vocabulary
from poolhouse._translating.unpooling import unpooling_forms
from tests.unpoolings import unpooling

TORCH = {"op": "max", "dialect": "pytorch", "data_format": "NCHW"}
ONNX = TORCH | {"dialect": "onnx", "ksize": [2, 2]}
TYPES = ": (tensor<1x2x3x3xf32>, tensor<1x2x3x3xi64>, none) -> tensor<1x2x{}xf32>"
MLIR = '%r = "onnx.MaxUnpool"(%y, %i, %s) {kernel_shape = [2, 2], strides = [2, 2]} '
NO_VALUE = '%s = "onnx.NoValue"() {value} : () -> none\n'


@pytest.mark.parametrize(
    ("text", "params", "warning"),
    [
        ("self.up = nn.MaxUnpool2d(3, 2, 1)", TORCH | {"ksize": 3, "strides": 2, "explicit_paddings": 1}, "called"),
        ("F.max_unpool2d(y, where, 2)", TORCH | {"ksize": 2}, None),
        ("F.max_unpool2d(y, i, 2, output_size=[9, 9, 5, 4])", TORCH | {"ksize": 2, "output_shape": [5, 4]}, None),
        ("F.max_unpool2d(y, i, 2, output_size=x.size())", TORCH | {"ksize": 2}, "'x.size()'"),
        ("torch.ops.aten.max_unpool2d.default(y, i, [4, 5])", TORCH | {"output_shape": [4, 5]}, "add the ksize"),
        (
            "%c = torch.constant.int 6\n"
            "%s = torch.prim.ListConstruct %c, %c : (!torch.int, !torch.int) -> !torch.list<int>\n"
            "%r = torch.aten.max_unpool2d %y, %i, %s : !torch.vtensor<[1,2,3,3],f32>, !torch.vtensor<[1,2,3,3],si64>,"
            " !torch.list<int> -> !torch.vtensor<[1,2,6,6],f32>",
            TORCH | {"output_size": [3, 3], "output_shape": [6, 6]},
            "adaptive",
        ),
        (
            'make_node("MaxUnpool", ["y", "i"], ["x"], kernel_shape=[2, 2], pads=[0, 1, 0, 0])',
            ONNX | {"explicit_paddings": [[0, 0], [1, 0]]},
            None,
        ),
        ('make_node("MaxUnpool", ["y", "i", "s"], ["x"], kernel_shape=[2, 2])', ONNX, "'s'"),
        ('make_node("MaxUnpool", names, ["x"], kernel_shape=[2, 2])', ONNX, "'names'"),
        ('x = MaxUnpool <kernel_shape: ints = [2, 2]> (y, i, "")', ONNX, None),
        (NO_VALUE + MLIR + TYPES.format("6x6"), ONNX | {"strides": [2, 2]}, None),
        (NO_VALUE + MLIR + TYPES.format("7x7"), ONNX | {"strides": [2, 2]}, "give [1, 2, 6, 6]"),
        (MLIR + TYPES.format("7x7"), ONNX | {"strides": [2, 2], "output_shape": [1, 2, 7, 7]}, None),
    ],
)
def test_an_unpooling_layer_is_read(text, params, warning):
    found = poolhouse.parse(text)
    assert (found["operation"], found["params"]) == ("unpool", params)
    first, *others = found["warnings"]
    assert "for unpool, not for pool" in first
    assert [warning in one for one in others] == [True] * bool(warning)


def test_an_operator_with_attributes_is_read():
    found = poolhouse.parse(operator="MaxUnpool", attributes={"kernel_shape": [2, 2], "output_shape": [1, 1, 3, 3]})
    assert found["params"] == ONNX | {"output_shape": [1, 1, 3, 3]}


@pytest.mark.parametrize(
    "text",
    [
        "down = nn.MaxPool2d(2)\nup = nn.MaxUnpool2d(2)",
        "y, i = MaxPool <kernel_shape = [2]> (x)\nz = MaxUnpool <kernel_shape = [2]> (y, i)",
        'make_node("MaxUnpool", ["y", "i"], ["z"], kernel_shape=[2])\n'
        'make_node("MaxPool", ["x"], ["y"], kernel_shape=[2])',
    ],
)
def test_a_pool_beside_an_unpooling_layer_is_the_one_that_is_read(text):
    found = poolhouse.parse(text)
    assert "operation" not in found and "also has an unpooling layer" in found["warnings"][0]


@pytest.mark.parametrize(
    ("given", "parameter"),
    [
        ({"text": "F.max_unpool2d(y, 2, 2)"}, "text"),
        ({"text": "F.max_unpool2d(y, i)"}, "attributes"),
        ({"text": "nn.MaxUnpool2d(2, dilation=2)"}, "attributes"),
        ({"text": "F.max_unpool2d(y, i, 2, output_size=[-1, 4])"}, "output_shape"),
        ({"operator": "MaxUnpool", "attributes": {"kernel_shape": [2], "ceil_mode": 1}}, "attributes"),
        ({"operator": "MaxUnpool"}, "attributes"),
        ({"text": "max_unpool2d(y, i, 2)", "dialect": "tflite"}, "operator"),
    ],
)
def test_what_cannot_be_read_is_refused(given, parameter):
    with pytest.raises(poolhouse.PoolError) as caught:
        poolhouse.parse(**given)
    assert caught.value.parameter == parameter


def translated(to, shape=(1, 2, 3, 3), dtype="float32", **params):
    return poolhouse.translate(shape, dtype, to=to, **{"unpool": True, "dialect": "pytorch", "ksize": 2} | params)


def names(form):
    return [one["name"] for one in form["operators"]]


def test_a_layer_stays_one_operator_in_its_own_framework():
    assert names(translated("pytorch", [None] * 4)) == ["max_unpool2d"]
    assert translated("onnx", dialect="onnx", strides=2, output_shape=[5, 6])["operators"] == [
        {"name": "MaxUnpool", "attributes": {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [0, 0, 1, 0]}}
    ]


@pytest.mark.parametrize(
    ("to", "plain", "exact"),
    [
        ("pytorch", "max_unpool2d", "scatter"),
        ("tflite", "SCATTER_ND", "UNSORTED_SEGMENT_MAX"),
        ("tensorflow", "TensorScatterUpdate", "UnsortedSegmentMax"),
    ],
)
def test_an_operator_that_may_not_keep_the_last_value_is_not_exact_where_windows_overlap(to, plain, exact):
    assert plain in names(translated(to))
    found = translated(to, strides=1)
    assert found["exact"] and exact in names(found)
    assert not found["plain"]["exact"] and plain in names(found["plain"])
    assert "share an index" in translated(to, strides=1, avoid=exact)["reasons"][0]


def test_integers_need_no_floats():
    found = translated("tflite", dtype="int8", integer_only=True)
    assert not found["uses_floats"] and "TFLite Micro has no" in found["notes"][-1]


@pytest.mark.parametrize(
    ("to", "given", "parameter"),
    [
        ("qnnpack", {}, "to"),
        ("tosa", {"strides": 1}, "to"),
        ("openvino", {"dtype": "float64"}, "to"),
        ("tflite", {"shape": [1, 2, 2**15, 2**15]}, "to"),
        ("onnx", {"integer_only": True}, "integer_only"),
        ("onnx", {"avoid": ["MaxUnpool", "ScatterElements"]}, "avoid"),
        ("onnx", {"avoid": "MaxUnpol"}, "avoid"),
        ("onnx", {"shape": [1, 2, None, 3], "ceil_mode": True}, "input"),
        ("onnx", {"shape": [0, 2, 3, 3]}, "input"),
        ("onnx", {"output_shape": [9, 9]}, "output_shape"),
        ("onnx", {"output_shape": [6, 6], "unpool": False, "op": "max"}, "output_shape"),
        ("onnx", {"unpool": "yes"}, "unpool"),
        ("onnx", {"op": "avg"}, "op"),
    ],
)
def test_what_cannot_be_translated_is_refused(to, given, parameter):
    with pytest.raises(poolhouse.PoolError) as caught:
        translated(to, **given)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize("to", ["pytorch", "onnx", "tensorflow", "tflite"])
def test_a_graph_has_the_shape_of_unpool_and_only_names_that_can_be_avoided(to):
    for seed in range(20):
        y, indices, p = unpooling(seed)
        dtype = "float32" if y.dtype == "float64" else y.dtype.name
        for graph, _ in unpooling_forms(checked_unpooling(p), y.shape, dtype, RUNTIMES[to]):
            assert graph.outputs[0].shape == [*poolhouse.unpool(y, indices, **p).shape]
            assert names_in(graph) <= vocabulary(RUNTIMES[to])

import cProfile
import re

import numpy as np
import pytest

import poolhouse

TYPE = "!quant.uniform<i8<-127:127>:f32, 2.5e-01:-1>"
TFL = (
    '%0 = "tfl.average_pool_2d"(%arg0) <{filter_height = 3 : i32, filter_width = 6 : i32,'
    ' fused_activation_function = "RELU6", padding = "VALID", stride_h = 3 : i32, stride_w = 1 : i32}>'
    f' : (tensor<1x6x6x16x{TYPE}>) -> tensor<1x2x1x16x{TYPE}> loc("a.b")'
)
TF = (
    '"tf.MaxPool3D"(%x) {T = f32, data_format = "NDHWC", device = "",'
    ' ksize = [1, 2, 3, 3, 1], padding = "SAME", strides = [1, 2, 2, 2, 1]}'
)


def test_a_quantized_line_of_tfl():
    window = {"ksize": [3, 6], "strides": [3, 1], "padding": "VALID", "data_format": "NHWC", "activation": "RELU6"}
    assert poolhouse.parse(TFL) == {
        "params": {"op": "avg", "dialect": "tflite", "input_scale": 0.25, "input_zero_point": -1} | window,
        "input": {"shape": [1, 6, 6, 16], "dtype": "int8"},
        "warnings": [],
    }


@pytest.mark.parametrize(
    "text",
    [
        TF,
        "\ufeff" + TF.replace(", ", ",\r\n ") + " // tf.AvgPool",
        TF.replace("[1, 2, 3, 3, 1]", "array<i64: 1, 2, 3, 3, 1>"),
    ],
)
def test_a_line_of_tf(text):
    window = {"ksize": [1, 2, 3, 3, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME", "data_format": "NDHWC"}
    assert poolhouse.parse(text) == {"params": {"op": "max", "dialect": "tensorflow"} | window, "warnings": []}


def test_unknown_sizes_contradict_nothing():
    found = poolhouse.parse(TF + " : (tensor<?x4x?x8x3xbf16>) -> tensor<2x2x5x?x3xbf16>")
    assert (found["input"], found["warnings"]) == ({"shape": [None, 4, None, 8, 3], "dtype": "bfloat16"}, [])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (f"1x1x1x16x{TYPE}", "which give [1, 2, 1, 16]"),
        ("1x2x1x16xf32", "float32 contradicts"),
        (f"1x2x1x16x{TYPE.replace('2.5', '3')}", "scale"),
    ],
)
def test_a_result_that_contradicts_is_reported(result, words):
    assert words in " ".join(poolhouse.parse(TFL.replace(f"1x2x1x16x{TYPE}", result))["warnings"])


@pytest.mark.parametrize(
    ("dialect", "operator", "attributes", "want"),
    [
        (
            "pytorch",
            "torch.nn.AvgPool2d",
            {"kernel_size": 3, "padding": (1, 0)},
            {"op": "avg", "ksize": 3, "explicit_paddings": [[1, 1], [0, 0]], "data_format": "NCHW"},
        ),
        ("pytorch", "F.adaptive_max_pool1d", {"output_size": 4}, {"op": "max", "output_size": 4, "data_format": "NCW"}),
        (
            "pytorch",
            "LPPool3d",
            {"norm_type": 3, "kernel_size": 2},
            {"op": "lp", "p": 3, "ksize": 2, "data_format": "NCDHW"},
        ),
        (
            "onnx",
            "MaxPool",
            {"kernel_shape": [3, 3], "pads": [0, 1, 2, 0], "ceil_mode": 1},
            {
                "op": "max",
                "ksize": [3, 3],
                "explicit_paddings": [[0, 2], [1, 0]],
                "ceil_mode": True,
                "data_format": "NCHW",
            },
        ),
        ("onnx", "GlobalAveragePool", None, {"op": "avg", "output_size": 1}),
        (
            "tensorflow",
            "MaxPooling2D",
            {"pool_size": [2, 2], "padding": "same", "data_format": "channels_first"},
            {"op": "max", "ksize": [2, 2], "padding": "SAME", "data_format": "NCHW"},
        ),
        (
            "tflite",
            "L2_POOL_2D",
            {"filterHeight": 2, "filterWidth": 3, "strideH": 1, "strideW": 2},
            {"op": "lp", "ksize": [2, 3], "strides": [1, 2], "padding": "SAME", "data_format": "NHWC"},
        ),
    ],
)
def test_native_attributes(dialect, operator, attributes, want):
    assert poolhouse.parse(dialect=dialect, operator=operator, attributes=attributes)["params"] == want | {
        "dialect": dialect
    }


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({}, "text"),
        ({"text": "__import__('os').abort()"}, "text"),
        ({"text": TF + TF}, "text"),
        ({"text": TF + " : (tensor<1x2x3x4x5x!quant.uniform<i8:f32:4, {0.1, 0.2}>>) -> ()"}, "text"),
        ({"text": TF.replace("[1, 2, 3, 3, 1]", "exit(1)")}, "ksize"),
        ({"dialect": "onnx", "operator": "Conv"}, "operator"),
        ({"dialect": "onnx", "operator": "MaxPool", "attributes": {"kernel_shape": [2], "stride": 2}}, "attributes"),
    ],
)
def test_refusals(given, name):
    with pytest.raises(poolhouse.PoolError) as refused:
        poolhouse.parse(**given)
    assert refused.value.parameter == name


@pytest.mark.parametrize(
    "text",
    [
        "  (maxpool): MaxPool2d(kernel_size=3, stride=2, padding=1, ceil_mode=False)\n  (fc): Linear(4, 2)",
        "\ufeff>>> m = nn.MaxPool2d(\r\n...     3,  # the window (odd)\r\n...     2, 1, ceil_mode=False,\r\n... )",
        "```python\n# AvgPool2d(2)\npool = nn.MaxPool2d(3,\u00a02, 1, ceil_mode=False),\nx = self.maxpool(x)\n```",
        b"y = F.relu(F.max_pool2d(self.conv(x), 3, 2, 1, ceil_mode=False))",
        "%y = aten::max_pool2d(%x.1, 3, 2, 1, ceil_mode=False)",
    ],
)
def test_untidy_text(text):
    window = {"ksize": 3, "strides": 2, "explicit_paddings": 1, "ceil_mode": False, "data_format": "NCHW"}
    assert poolhouse.parse(text) == {"params": {"op": "max", "dialect": "pytorch"} | window, "warnings": []}


TORCH = """
    %int3 = torch.constant.int 3
    %int1 = torch.constant.int 1
    %false = torch.constant.bool false
    %none = torch.constant.none
    %0 = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
    %1 = torch.prim.ListConstruct : () -> !torch.list<int>
    %2 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
    %3 = torch.aten.avg_pool2d %arg0, %0, %1, %2, %false, %false, %none : !torch.vtensor<[?,4,7,5],f32>,
      !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[?,4,3,2],f32>
"""
WINDOW = "kernel = array<i64: 2, 2>, pad = array<i64: 0, 1, 1, 0>, stride = array<i64: 1, 1>"
BYTES = ": (tensor<1x4x4x2xi8>) -> tensor<1x4x4x2xi8>"
ZERO_POINTS = {"input_scale": 1.0, "input_zero_point": -3, "output_zero_point": 5, "explicit_paddings": [0, 1, 1, 0]}
MEAN = f"""
    %cst = arith.constant dense<[1, 2]> : tensor<2xi32>
    %0 = "tfl.mean"(%x, %cst) <{{keep_dims = false}}>
      : (tensor<1x6x6x4x{TYPE}>, tensor<2xi32>) -> tensor<1x4x!quant.uniform<i8:f32, 0.5:3>>
"""


@pytest.mark.parametrize(
    ("text", "want", "warning"),
    [
        (TORCH, {"ksize": [3, 3], "explicit_paddings": [[1, 1], [1, 1]], "count_include_pad": False}, None),
        (
            '%1:2 = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [2 : si64]}'
            " : (!torch.vtensor<[1,2,6],f32>) -> (!torch.vtensor<[1,2,5],f32>, !torch.vtensor<[1,2,5],si64>)",
            {"dialect": "onnx", "ksize": [2], "return_indices": True},
            None,
        ),
        (
            "%4 : Float(1, 2, 5, strides=[10, 5, 1]) = onnx::MaxPool[kernel_shape=[2], onnx_name='/p'](%3), scope: A",
            {"dialect": "onnx", "ksize": [2], "return_indices": None},
            None,
        ),
        (
            f"tosa.avg_pool2d %x {{acc_type = i32, {WINDOW},"
            f" quantization_info = #tosa.unary_quant<input_zp = -3, output_zp = 5>}} {BYTES}",
            ZERO_POINTS,
            None,
        ),
        (
            f'"tosa.avg_pool2d"(%x) {{quantization_info = {{input_zp = -3 : i32, output_zp = 5 : i32}}, {WINDOW}}}',
            ZERO_POINTS,
            None,
        ),
        (
            '%0 = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>\n'
            '%1 = "tosa.const"() <{values = dense<[5]> : tensor<1xi8>}> : () -> tensor<1xi8>\n'
            f"%2 = tosa.avg_pool2d %x, %0, %1 {{acc_type = i32, {WINDOW}}} {BYTES}",
            ZERO_POINTS,
            None,
        ),
        (f"tosa.avg_pool2d %x {{acc_type = f16, {WINDOW}}}", {"input_scale": None}, "acc_type"),
        (f'tosa.max_pool2d %x {{nan_mode = "IGNORE", {WINDOW}}}', {"op": "max"}, "IGNORE"),
        (f"tosa.max_pool2d %x {{nan_mode = #tosa.nan_mode<IGNORE>, {WINDOW}}}", {"op": "max"}, "IGNORE"),
        (f"tosa.max_pool2d %x {{nan_mode = IGNORE, {WINDOW}}} {BYTES}", {"op": "max"}, None),
        (MEAN, {"variant": "mean", "output_size": 1, "output_scale": 0.5, "output_zero_point": 3}, "keepdims"),
        (TFL.replace("padding =", 'name = "pool", padding ='), {"padding": "VALID"}, None),
        ("tf.nn.max_pool2d(x, 3, None, \u201cSAME\u201d)", {"strides": 1, "padding": "SAME"}, None),
        ("tf.nn.max_pool(x, [1, 2, 1], 2, 'SAME')", {"data_format": "NWC"}, "NWC"),
        ("AvgPool2d(kernel_size=3, stride=1, padding=1)", {"dialect": "pytorch"}, "count_include_pad"),
        ("GlobalLpPool(x, p=3)", {"dialect": "onnx", "p": 3}, None),
        (
            "%y : [num_users=1] = call_function[target=torch.ops.aten.max_pool2d.default]"
            "(args = (%x, [3, 3]), kwargs = {ceil_mode: True})",
            {"ksize": [3, 3], "ceil_mode": True},
            None,
        ),
        ("GlobalMaxPooling1D()", {"output_size": 1, "data_format": "NWC"}, "keepdims"),
    ],
)
def test_forms(text, want, warning):
    found = poolhouse.parse(text)
    assert {name: found["params"].get(name) for name in want} == want
    assert [warning in one for one in found["warnings"]] == ([True] if warning else [])


def test_none_in_output_size_keeps_an_axis():
    params = poolhouse.parse("AdaptiveMaxPool2d(output_size=(None, 2))")["params"]
    x = np.arange(12.0).reshape(1, 1, 3, 4)
    assert poolhouse.pool(x, **params)[0, 0].tolist() == [[1, 3], [5, 7], [9, 11]]
    about = poolhouse.output_shape([1, 1, None, None], **params)
    assert (about["shape"], about["params"]["output_size"]) == ([1, 1, None, 2], [None, 2])
    with pytest.raises(poolhouse.PoolError):
        poolhouse.translate([1, 1, None, 4], to="pytorch", **params)


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        (TORCH.replace("%int3 =", "%int4 ="), "text", "%int3"),
        (TORCH.replace("%3 =", "func.func @other() { %3 ="), "text", "does not give"),
        (f"tosa.avg_pool2d %x, %izp, %ozp {{{WINDOW}}}", "text", "%izp"),
        (MEAN.replace("[1, 2]", "[1, 3]"), "attributes", "spatial"),
        ("F.avg_pool2d(x, x.size()[3])", "text", "kernel_size"),
        ("F.avg_pool2d(3, 2)", "text", "first argument"),
        ("nn.MaxPool2d(2, **rest)", "text", "written out"),
        ("nn.MaxPool2d(2, kernel_size=3)", "text", "once"),
        ("nn.MaxPool2d(2); nn.MaxPool2d(3)", "text", "exactly one"),
        ("nn.MaxPool2d(3, 2", "text", "closing"),
        ("max_pool2d(x, 2)", "dialect", "whose"),
        ("ops.max_pool2d(x, 2)", "dialect", "whose"),
        ("tf.contrib.layers.max_pool2d(x, 3)", "text", "tf.contrib"),
        ('op_type: "MaxPool" attribute { name: "strides" ints: 2', "text", "whole"),
        ("y = com.ms.internal.nhwc.MaxPool <kernel_shape = [2, 2]> (x)", "operator", "domains"),
        ({"name": "pool1", "pool_size": [2, 2]}, "text", "class_name"),
        (object(), "text", "builtins.object"),
    ],
)
def test_what_is_not_stated_is_not_guessed(text, name, words):
    with pytest.raises(poolhouse.PoolError, match=re.escape(words)) as refused:
        poolhouse.parse(text)
    assert refused.value.parameter == name


def calls_to_refuse(text):
    """Return how many functions are called, built-in ones too, until `parse` refuses a text."""
    with pytest.raises(poolhouse.PoolError), cProfile.Profile() as profile:
        poolhouse.parse(text)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("start", ["", "nn.MaxPool2d(", '{"a":', "MaxPool[", 'op_type: "', '"tf.MaxPool"(%x) {'])
def test_the_work_on_junk_is_bounded(start):
    """The work is in proportion to the text, and a text that is too long is not looked into."""
    for piece in ("(", "[", "-", "a.", "1+", "%a,", '"', "\n ", "{", "MaxPool<", "a=[", "9", "\0", "\ud800"):
        for length, most in ((4000, 40_000), (16_000, 160_000), (17_000, 100)):
            assert calls_to_refuse(start + piece * (length // len(piece)) + "x y)}") < most, piece


def test_another_frameworks_layer_is_refused_by_name():
    with pytest.raises(poolhouse.PoolError, match="a layer of paddle"):
        poolhouse.parse("paddle.nn.AvgPool2D(kernel_size=3, stride=1, padding=1)", dialect="pytorch")


def test_onnx_mlirs_own_name_for_a_max():
    line = '%0 = "onnx.MaxPoolSingleOut"(%arg0) {kernel_shape = [3,3]} : (tensor<5x5x32x32xf32>) -> tensor<*xf32>'
    assert poolhouse.parse(line)["params"] == {"op": "max", "dialect": "onnx", "ksize": [3, 3], "data_format": "NCHW"}


def test_a_call_of_make_node():
    text = """# helper.make_node("LpPool", ["x"], ["y"])
    node = onnx.helper.make_node(
        "MaxPool", inputs=["x"], outputs=["y", "at"], name="pool (1)",  # it keeps the indices
        kernel_shape=[3, 2], pads=[0, 1, 2, 0])
    other = helper.make_node("Relu", ["y"], ["z"])"""
    want = {"op": "max", "dialect": "onnx", "ksize": [3, 2], "return_indices": True, "data_format": "NCHW"}
    assert poolhouse.parse(text)["params"] == want | {"explicit_paddings": [[0, 2], [1, 0]]}
    with pytest.raises(poolhouse.PoolError, match="it has 2"):
        poolhouse.parse(text.replace("Relu", "LpPool"))

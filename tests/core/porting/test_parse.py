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

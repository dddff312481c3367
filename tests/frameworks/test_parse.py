"""Each real layer is parsed, pooled, and compared with running it."""

import json

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tflite
import torch
from onnx import helper

import poolhouse
from poolhouse_client import Client

NAMES = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "tf": tf, "keras": keras, "layers": keras.layers}


@pytest.fixture
def parse(server):
    """Through the library and the client, which must agree."""
    with Client(server.url) as client:

        def both(*layer, **parts):
            found = poolhouse.parse(*layer, **parts)
            assert client.parse(*layer, **parts) == found
            return found

        yield both


def sample(rank):
    return np.random.default_rng(0).uniform(0.1, 9, (2, 7, 8, 9, 10)[: rank + 2]).astype(np.float32)


def assert_gives(found, x, want):
    got = poolhouse.pool(x, **found["params"])
    got, want = (one if isinstance(one, tuple | list) else [one] for one in (got, want))
    for ours, theirs in zip(got, want, strict=True):
        is_squeezed = any("keepdims" in warning for warning in found["warnings"])
        np.testing.assert_allclose(ours.squeeze() if is_squeezed else ours, np.asarray(theirs), rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("rank", "source", "prints_all"),
    [
        (2, "nn.MaxPool2d(3, 2, 1)", True),
        (2, "nn.MaxPool2d((3, 2), None, (1, 0), 2, False, True)", True),
        (1, "nn.MaxPool1d(3, 2, 1, 1, True)", False),
        (3, "torch.nn.MaxPool3d(2)", True),
        (2, "torch.ao.nn.quantized.MaxPool2d(2, 1)", True),
        (1, "nn.AvgPool1d(3, 2, 1)", True),
        (2, "nn.AvgPool2d(3, 2, 1, True, False)", False),
        (3, "nn.AvgPool3d(2, divisor_override=3)", False),
        (2, "nn.LPPool2d(3, 2)", True),
        (1, "nn.LPPool1d(1.5, 3, 2, True)", True),
        (2, "nn.AdaptiveAvgPool2d((1, 1))", True),
        (2, "nn.AdaptiveAvgPool2d((None, 4))", True),
        (3, "nn.AdaptiveMaxPool3d((3, None, 4), True)", False),
    ],
)
def test_pytorch_modules(parse, rank, source, prints_all):
    module, x = eval(source, NAMES), sample(rank)
    printed = [repr(module), str(torch.nn.Sequential(torch.nn.ReLU(), module))] if prints_all else []
    for form in (module, source, *printed):
        assert_gives(parse(form), x, module(torch.from_numpy(x)))
    assert not parse(module)["warnings"]
    assert bool(parse(repr(module))["warnings"]) == repr(module).startswith("Avg")


@pytest.mark.parametrize(
    ("rank", "source"),
    [
        (2, "F.avg_pool2d(x, 2)"),
        (2, "F.avg_pool2d(x, 3, 2, 1, True, False, 5)"),
        (2, "F.max_pool2d(x, 3, 2, 0, 1, True)"),
        (1, "F.max_pool1d(input=x, kernel_size=2, return_indices=True)"),
        (2, "F.lp_pool2d(x, 2, 3)"),
        (2, "F.adaptive_max_pool2d(x, (3, None))"),
        (2, "torch.max_pool2d(x, 3)"),
        (2, "torch.ops.aten.max_pool2d_with_indices.default(x, [3, 3], [], [1, 1])"),
        (2, "torch.ops.aten._adaptive_avg_pool2d.default(x, [3, 2])"),
        (2, "torch.ops.aten.adaptive_max_pool2d.default(x, [3, 2])"),
        (2, "tf.nn.max_pool2d(x, 3, 2, 'SAME')"),
        (2, "tf.nn.max_pool2d(x, 3, None, 'VALID')"),
        (2, "tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 2], [0, 1], [0, 0]])"),
        (2, "tf.nn.avg_pool(x, ksize=[2, 3], strides=None, padding='SAME')"),
        (1, "tf.nn.max_pool(x, [1, 2, 1], [1, 2, 1], 'VALID')"),
        (1, "tf.nn.avg_pool1d(x, 3, None, 'SAME')"),
        (3, "tf.nn.max_pool(x, [2, 3, 2], 2, 'SAME')"),
        (3, "tf.nn.max_pool(x, 2, [1, 2, 2, 2, 1], 'SAME')"),
        (2, "tf.nn.max_pool_with_argmax(x, 2, None, 'SAME', 'NHWC', tf.int64)"),
        (2, "tf.nn.pool(x, [3, 2], 'AVG')"),
        (1, "tf.nn.pool(x, [3], 'MAX', [2], 'SAME')"),
        (2, "tf.nn.pool(x, [3, 2], 'AVG', dilations=[2, 3])"),
        (2, "tf.compat.v1.nn.pool(x, [3, 2], 'MAX', 'VALID', [2, 2])"),
        (2, "tf.compat.v1.nn.max_pool(value=x, ksize=2, strides=1, padding='SAME')"),
        (2, "tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 1, 2, 1], padding='SAME')"),
        (3, "tf.raw_ops.MaxPool3D(input=x, ksize=[1, 2, 3, 2, 1], strides=[1, 1, 2, 1, 1], padding='SAME')"),
        (2, "keras.ops.max_pool(x, 3)"),
        (2, "keras.ops.average_pool(x, (3, 2), 1, 'same')"),
    ],
)
def test_functions(parse, rank, source):
    x = sample(rank)
    tensor = tf.constant(x) if source.startswith(("tf", "keras")) else torch.from_numpy(x)
    assert_gives(parse(source), x, eval(source, NAMES | {"x": tensor}))


@pytest.mark.parametrize(
    ("rank", "source"),
    [
        (2, "layers.MaxPooling2D()"),
        (2, "layers.MaxPooling2D((2, 3))"),
        (3, "layers.MaxPool3D(3, 2, 'same')"),
        (1, "keras.layers.AveragePooling1D(3, padding='same')"),
        (2, "layers.AvgPool2D(3, 1, 'same', 'channels_first')"),
        (2, "layers.GlobalAveragePooling2D()"),
        (1, "layers.GlobalMaxPool1D('channels_first')"),
        (3, "layers.GlobalAvgPool3D(keepdims=True)"),
        (1, "layers.AdaptiveAveragePooling1D(3)"),
        (2, "layers.AdaptiveAveragePooling2D((4, 3))"),
        (2, "layers.AdaptiveMaxPooling2D(5, 'channels_first')"),
        (3, "layers.AdaptiveMaxPooling3D((3, 5, 6))"),
    ],
)
def test_keras_layers(parse, rank, source):
    layer, x = eval(source, NAMES), sample(rank)
    want = layer(x)
    saved, config = keras.saving.serialize_keras_object(layer), layer.get_config()
    for form in (layer, source, saved, json.dumps(saved, indent=2), str(saved), config, str(config)):
        assert_gives(parse(form), x, want)
    assert_gives(parse(operator=type(layer).__name__, attributes=config), x, want)


def test_a_keras_policy_that_casts_is_reported(parse):
    assert "mixed_float16" in parse(keras.layers.MaxPooling2D(dtype="mixed_float16"))["warnings"][0]


def test_a_subclass_is_refused():
    for base in (torch.nn.MaxPool2d, keras.layers.MaxPooling2D):
        with pytest.raises(poolhouse.PoolError, match="own class"):
            poolhouse.parse(type(base.__name__, (base,), {"__module__": "mine"})(2))


def run_node(node, x, **constants):
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    stored = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph([node], "g", [helper.make_tensor_value_info("x", kind, x.shape)], outputs, stored)
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


def forms(node):
    return node, str(node), onnx.printer.to_text(node), helper.printable_node(node)


@pytest.mark.parametrize(
    ("rank", "operator", "outputs", "attributes"),
    [
        (2, "MaxPool", ["y"], {"kernel_shape": [3, 2]}),
        (2, "MaxPool", ["/a/y:0", "i"], {"kernel_shape": [3, 3], "pads": [0, 1, 2, 0], "strides": [2, 2]}),
        (1, "MaxPool", ["y", ""], {"kernel_shape": [3], "dilations": [2], "ceil_mode": 0}),
        (2, "AveragePool", ["y"], {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER", "count_include_pad": 1}),
        (3, "AveragePool", ["y"], {"kernel_shape": [2, 2, 3], "pads": [1] * 6}),
        (2, "LpPool", ["y"], {"kernel_shape": [2, 2]}),
        (2, "GlobalLpPool", ["y"], {"p": 3}),
        (3, "GlobalAveragePool", ["y"], {}),
    ],
)
def test_onnx_nodes(parse, rank, operator, outputs, attributes):
    node, x = helper.make_node(operator, ["x"], outputs, name=f"/a/{operator}", **attributes), sample(rank)
    for form in forms(node):
        assert_gives(parse(form), x, run_node(node, x))


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("QLinearGlobalAveragePool", {}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}),
    ],
)
def test_quantized_onnx_nodes(parse, operator, attributes, channels_last):
    numbers = {"input_scale": np.float32(0.5), "input_zero_point": np.uint8(3)}
    numbers |= {"output_scale": np.float32(0.3), "output_zero_point": np.uint8(7)}
    inputs, x = ["x", *numbers], (sample(2) * 14).astype(np.uint8)
    node = helper.make_node(operator, inputs, ["y"], domain="com.microsoft", channels_last=channels_last, **attributes)
    for form in forms(node):
        found = parse(form)
        assert "input_scale" in found["warnings"][0]
        assert_gives(found | {"params": found["params"] | numbers}, x, run_node(node, x, **numbers))


def test_tensorflow_mlir(parse):
    def layer(x):
        return tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 1, 2, 1], padding="SAME")

    x = sample(2)
    text = tf.mlir.experimental.convert_function(tf.function(layer).get_concrete_function(x), pass_pipeline="")
    assert_gives(parse(text), x, layer(x))


def test_the_flatbuffers_enums(parse):
    for operator, padding, activation in [
        ("AVERAGE_POOL_2D", "SAME", "RELU6"),
        ("MAX_POOL_2D", "VALID", "RELU_N1_TO_1"),
        ("L2_POOL_2D", "VALID", "RELU"),
    ]:
        window = {"filterHeight": 2, "filterWidth": 2, "strideH": 1, "strideW": 1}
        codes = {"padding": getattr(tflite.Padding, padding)}
        codes["fusedActivationFunction"] = getattr(tflite.ActivationFunctionType, activation)
        names = {"padding": padding.encode(), "fusedActivationFunction": activation}
        by_code = parse(dialect="tflite", operator=getattr(tflite.BuiltinOperator, operator), attributes=window | codes)
        assert by_code == parse(operator=operator, attributes=window | names)

"""Every pooling layer of PyTorch and Keras, through the real exporters, converter and quantizer, and then `audit`.

Each file must be audited or fail `--check`. A layer's params must give the answer of the file's own runtime, and each
runtime that is called exact must give that answer too.
"""

import json
import random
import sys

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import torch
from onnxruntime import quantization
from torch import nn

from poolhouse._frameworks import RUNTIMES
from poolhouse_cli import main
from tests.core.test_models import in_process  # noqa: F401

from .snippets import as_array
from .test_models import Calibration, check, check_quantized, noise, session, tflite_taps

pytestmark = pytest.mark.usefixtures("in_process")

TARGETS = ",".join(name for name in RUNTIMES if name not in ("pytorch/avx512", "openvino/ceil"))


@pytest.fixture
def audit(monkeypatch, capsys):
    def command(path):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["poolhouse", "audit", str(path), "--to", TARGETS, "--json"])
        assert main() == 0
        answer = json.loads(capsys.readouterr().out)
        assert answer["layers"] or answer["skipped"], "its pooling went unseen"
        if answer["skipped"]:
            monkeypatch.setattr(sys, "argv", ["poolhouse", "audit", str(path), "--to", "pytorch", "--check"])
            assert main() == 1
        return answer["layers"], answer["skipped"]

    return command


def check_verdicts(layer, x, y, indices=None):
    """`x` and `y` are what the file's own runtime has on the layer's two sides."""
    check(layer, x, y, indices)
    for name, target in layer["targets"].items():
        if target.get("exact") and target["translation"].get("exact"):
            exec(target["translation"]["snippet"], scope := {})
            got = as_array(scope["pool"](x))
            if indices is not None:
                np.testing.assert_array_equal(got[1].ravel(), indices.ravel(), name)
            got = (got if indices is None else got[0]).reshape(y.shape)
            close = 1e-5 if y.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, y, rtol=close, atol=close * np.abs(x).max(), err_msg=f"{name}: {layer}")


class Between(nn.Module):
    """The layer between two doublings, so that a quantizer takes both its sides, and no other step rounds."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        result = self.layer(x + x)
        y, *indices = result if isinstance(result, tuple) else [result]
        y = y.reshape(1, -1)
        return y + y, *indices


def torch_layer(name, form):
    """A seeded layer, and the shape of its input."""
    draw, kind, rank = random.Random(f"{name} {form}"), getattr(nn, name), int(name[-2])
    sizes = [draw.choice([6, 8, 10] if rank == 3 else [10, 12, 16]) for _ in range(rank)]
    size, stride, ceil_mode = draw.randint(2, 3), draw.randint(1, 3), draw.random() < 0.5
    options = {"return_indices": True} if "indices" in form else {}
    if name.startswith("Adaptive"):
        outputs = {"global": [1] * rank, "even": [one // 2 for one in sizes], "uneven": [7] * rank}
        layer = kind(outputs.get(form.split()[0], [one * 3 // 2 for one in sizes]), **options)
    elif name.startswith("Fractional"):
        layer = kind(2, output_size=3)
    elif name.startswith("LP"):
        layer = kind(draw.choice([2, 4]), size, stride, ceil_mode)
    elif name.startswith("Avg"):
        layer = kind(size, stride, draw.randint(0, 1), ceil_mode, draw.random() < 0.5)
    else:
        layer = kind(size, stride, draw.randint(0, 1), draw.randint(1, 2), ceil_mode=ceil_mode, **options)
    return layer, (2, draw.choice([3, 8, 16]), *sizes)


def torch_forms(name):
    if not name.startswith("Adaptive"):
        return ["plain", "indices"] if name.startswith("Max") else ["plain"]
    more = {"AdaptiveAvgPool2d": ["larger"], "AdaptiveMaxPool2d": ["global indices", "even indices"]}
    return ["global", "even", "uneven", *more.get(name, [])]


TORCH = [(name, form) for name in dir(nn) if "Pool" in name for form in torch_forms(name)]


def is_exportable(name, form, dynamo):
    if form in ("uneven", "larger"):
        return dynamo and name in ("AdaptiveAvgPool1d", "AdaptiveAvgPool2d")
    return not name.startswith("Fractional") and not (dynamo and form == "even" and name == "AdaptiveAvgPool3d")


def export(network, shape, path, dynamo=True):
    torch.onnx.export(network.eval(), (torch.zeros(shape),), path, dynamo=dynamo, input_names=["x"], verbose=False)
    return path


class Ends(quantization.CalibrationDataReader):
    """Even inputs give a layer's result the whole range of its input, so the last doubling cannot saturate."""

    def __init__(self, shape):
        self._feeds = ({"x": np.full(shape, end, "float32")} for end in (-2.3, 3.1))

    def get_next(self):
        return next(self._feeds, None)


def quantize(path, calibration, form, kind):
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[kind]}
    quantization.quantize_static(path, path.with_name("quantized.onnx"), calibration, **options)
    return path.with_name("quantized.onnx")


def check_between(layer, path, shape):
    """Works out the layer's two sides from the model's, so the session runs the file as it is."""
    model, x = onnx.load(path), noise(layer["input"]["shape"], layer["input"]["dtype"], seed=5)
    given = {one.name: one for one in model.graph.initializer}
    is_quantized, names = x.dtype.kind != "f", ("x_scale", "x_zero_point")
    scale, zero = (onnx.numpy_helper.to_array(given[name]).item() for name in names) if is_quantized else (0.5, 0)
    y, *indices = session(model).run(None, {"x": (x.astype("float32").reshape(shape) - zero) * scale})
    y = y / 2 / layer["params"].get("output_scale", 2 * scale) + layer["params"].get("output_zero_point", zero)
    y = np.rint(y) if is_quantized else y
    check_verdicts(layer, x, y.astype(x.dtype).reshape(layer["output"]["shape"]), *indices)


@pytest.mark.parametrize("dynamo", [True, False], ids=["default", "legacy"])
@pytest.mark.parametrize(("name", "form"), TORCH)
def test_pytorch(audit, tmp_path, name, form, dynamo):
    module, shape = torch_layer(name, form)
    try:
        path = export(Between(module), shape, tmp_path / "float.onnx", dynamo)
    except torch.onnx.OnnxExporterError:
        assert not is_exportable(name, form, dynamo)
        return
    (layer,), skipped = audit(path)
    assert not skipped and layer["targets"]["pytorch"]["translation"]["exact"]
    check_between(layer, path, shape)

    draw = random.Random(f"{name} {form} {dynamo}")
    path = quantize(path, Ends(shape), draw.choice(["QDQ", "QDQ", "QOperator"]), draw.choice(["QInt8", "QUInt8"]))
    layers, skipped = audit(path)
    assert len(layers + skipped) == 1
    if skipped:
        assert form in ("uneven", "larger"), skipped
    elif name.startswith("LP"):  # its nodes are quantized one by one, so the layer is the average among them
        assert layers[0]["operator"].endswith("AveragePool")
    else:
        assert layers[0]["input"]["dtype"].endswith("int8")
        check_between(layers[0], path, shape)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_segnets_pool_is_one_layer(audit, tmp_path):
    network = Call(lambda x: nn.MaxUnpool2d(2)(*nn.MaxPool2d(2, return_indices=True)(x)))
    (layer, unpool), skipped = audit(export(network, (2, 3, 8, 8), tmp_path / "m.onnx"))
    assert (layer["params"]["return_indices"], layer["targets"]["pytorch"]["exact"], skipped) == (True, True, [])
    assert (unpool["operation"], unpool["fault"]) == ("unpool", None)


def test_an_adaptive_average_that_onnxruntime_has_optimized_is_one_layer(audit, tmp_path):
    shape, options = (2, 3, 14, 14), onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(saved := tmp_path / "saved.onnx")
    path = export(nn.AdaptiveAvgPool2d(3), shape, tmp_path / "m.onnx")
    runner = onnxruntime.InferenceSession(onnx.load(path).SerializeToString(), options)
    assert "Split" in {node.op_type for node in onnx.load(saved).graph.node}
    (layer,), skipped = audit(saved)
    assert not skipped
    check_verdicts(layer, x := noise(shape), *runner.run(None, {"x": x}))


def centred(x, axis):
    x = x - x.mean(axis, keepdim=True)
    return x / (x.pow(2).mean(axis, keepdim=True) + 1e-5).sqrt()


@pytest.mark.parametrize("dynamo", [True, False], ids=["default", "legacy"])
def test_only_the_pooling_of_a_transformer_is_a_layer(audit, tmp_path, dynamo):
    def forward(x):
        x = centred(centred(x, 1).flatten(2).transpose(1, 2), -1)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        return (nn.functional.rms_norm(x, [8]) if dynamo else x).mean(1)

    path = export(Call(forward), (2, 8, 4, 4), tmp_path / "m.onnx", dynamo)
    for file in (path, quantize(path, Calibration((2, 8, 4, 4)), "QDQ", "QInt8")):
        (layer,), skipped = audit(file)
        assert (layer["params"]["data_format"], skipped) == ("NWC", [])


@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
def test_a_quantized_resnets_head(audit, tmp_path, kind):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 32, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 4))
    path = quantize(export(network, (4, 3, 7, 7), tmp_path / "m.onnx"), Calibration((4, 3, 7, 7)), "QDQ", kind)
    check_quantized(onnx.load(path), (4, 3, 7, 7), tmp_path)
    (layer,), _ = audit(path)
    assert (layer["input"]["dtype"], layer["targets"]["tflite/mean"]["exact"]) == (kind[1:].lower(), False)


def convert(model, is_quantized, path):
    shape = (2, *model.input_shape[1:])
    call = tf.function(model.__call__, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([call], model)
    if model.weights:  # only the slower way makes constants of them
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    if is_quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([noise(shape, seed=seed)] for seed in range(3))
    path.write_bytes(converter.convert())
    return path


KERAS = [name for name in dir(keras.layers) if "Pooling" in name]


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize("name", KERAS)
def test_keras(audit, tmp_path, name, layout):
    draw, rank = random.Random(f"{name} {layout}"), int(name[-2])
    window = [draw.randint(2, 3), draw.randint(1, 2), draw.choice(["same", "valid"])]
    arguments = [] if name.startswith("Global") else [draw.randint(3, 5)] if name.startswith("Adaptive") else window
    x = keras.Input([draw.randint(7, 14) for _ in range(rank + 1)])
    model = keras.Model(x, getattr(keras.layers, name)(*arguments, data_format=layout)(x))
    is_flex = rank == 3 and not name.startswith("Global")
    for is_quantized in [False] if is_flex else [False, True]:
        path = convert(model, is_quantized, tmp_path / "m.tflite")
        layers, skipped = audit(path)
        if is_flex:
            assert not layers and all("Flex" in one["reason"] for one in skipped)
            continue
        rounds_twice = is_quantized and name == "AdaptiveAveragePooling2D"
        assert (len(layers), skipped) == (4 if rounds_twice else 1, [])
        assert {layer["input"]["dtype"] for layer in layers} == {"int8" if is_quantized else "float32"}
        for layer, x, y in tflite_taps(path.read_bytes(), layers, runs=1):
            check_verdicts(layer, x, y)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_keras_normalizations_are_no_layers(audit, tmp_path, is_quantized):
    layers, x = keras.layers, keras.Input((6, 6, 8), batch_size=2)
    y = layers.Reshape((36, 8))(layers.GroupNormalization(2)(x))
    y = layers.GlobalAveragePooling1D()(layers.RMSNormalization()(layers.LayerNormalization()(y)))
    (layer,), skipped = audit(convert(keras.Model(x, y), is_quantized, tmp_path / "m.tflite"))
    assert (layer["params"]["data_format"], skipped) == ("NWC", [])


HAND_MADE = {
    "masked": lambda x: keras.layers.GlobalAveragePooling1D()(x[:, 0], mask=x[:, 0, :, 0] > 0),
    "summed": lambda x: tf.reduce_sum(x, (1, 2)) / 64,
    "strided": lambda x: (x[:, ::2, ::2] + x[:, 1::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, 1::2]) / 4,
    "reshaped": lambda x: tf.reduce_mean(tf.reshape(x, (2, 4, 2, 8, 3)), 2),
    "reshaped sum": lambda x: tf.reduce_sum(tf.reshape(x, (2, 4, 2, 8, 3)), 2) / 2,
    "unstacked": lambda x: tf.maximum(*tf.unstack(tf.reshape(x, (2, 32, 2, 3)), axis=2)),
    "in stages": lambda x: tf.reduce_sum(tf.reduce_sum(x, 1), 1) / 64,
}


@pytest.mark.parametrize("name", HAND_MADE)
def test_pooling_by_other_tensorflow_operators_is_seen(audit, tmp_path, name):
    x = keras.Input((8, 8, 3), batch_size=2)
    path = convert(keras.Model(x, keras.layers.Lambda(HAND_MADE[name])(x)), False, tmp_path / "m.tflite")
    layers, skipped = audit(path)
    assert (len(layers), len(skipped)) == {"masked": (1, 0), "summed": (1, 0), "in stages": (1, 1)}.get(name, (0, 1))
    for layer, x, y in tflite_taps(path.read_bytes(), layers, runs=1) if layers else ():
        check_verdicts(layer, x, y)

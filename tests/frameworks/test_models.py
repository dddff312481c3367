"""Models from the real tools: each layer's params must give what the default runtime has inside it."""

import random
import re
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import Builder
from onnxruntime import quantization

from poolhouse import pool
from tests.core.test_models import found, in_process  # noqa: F401

SHARED = Path(__file__).parents[3] / "shared/models"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
ONNX_POOLS = ("Pool", "ReduceMean", "ReduceMax")


def noise(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def check(layer, x, y, indices=None):
    for side, real in (("input", x), ("output", y)):
        sizes = [size or actual for size, actual in zip(layer[side]["shape"], real.shape, strict=True)]
        assert (sizes, layer[side]["dtype"]) == (list(real.shape), real.dtype.name), layer
    ours = pool(x, **layer["params"])
    if indices is not None:
        ours, places = ours
        np.testing.assert_array_equal(places.ravel(), indices.ravel(), str(layer))
    ours = ours.reshape(y.shape)
    if y.dtype.kind == "f":
        np.testing.assert_allclose(ours, y, rtol=1e-5, atol=1e-5 * np.abs(x).max(), err_msg=str(layer))
    elif any("order of its own" in note for note in layer["notes"]):
        assert np.abs(ours.astype(int) - y).max() <= 1, layer
    else:
        np.testing.assert_array_equal(ours, y, str(layer))


def tflite_taps(content, layers, runs):
    """The tensors become outputs of the model, as preserving all tensors would turn XNNPACK off."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    index = {tensor.name.decode(): at for at, tensor in enumerate(graph.tensors)}
    wanted = {index[layer[side]["name"]] for layer in layers for side in ("input", "output")}
    graph.outputs = [*graph.outputs, *sorted(wanted - {*graph.outputs, *graph.inputs})]
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    is_delegated = any(operation["op_name"] == "DELEGATE" for operation in interpreter._get_ops_details())
    assert is_delegated or layers[0]["input"]["dtype"] == "int16"
    (given,) = interpreter.get_input_details()
    for seed in range(runs):
        interpreter.set_tensor(given["index"], noise(given["shape"], given["dtype"], seed))
        interpreter.invoke()
        for layer in layers:
            yield layer, *(interpreter.get_tensor(index[layer[side]["name"]]) for side in ("input", "output"))


def check_tflite(content, count):
    result = found(content)
    assert (len(result["layers"]), result["skipped"]) == (count, [])
    for layer, x, y in tflite_taps(content, result["layers"], runs=8):
        check(layer, x, y)
    return result["layers"]


@pytest.mark.parametrize("name", ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"])
def test_mlperf_tiny(name):
    check_tflite((SHARED / f"{name}.tflite").read_bytes(), 1)


@pytest.mark.parametrize("kind", ["float32", "int8", "int16"])
def test_converted_from_keras(kind):
    keras.utils.set_random_seed(0)
    layers, x = keras.layers, keras.Input((17, 14, 3))
    a = layers.MaxPooling2D(3, 2, "same")(layers.Conv2D(24, 3)(x))
    b = layers.AveragePooling2D((2, 3), 1, "same")(layers.ZeroPadding2D(1)(a))
    row = layers.AveragePooling1D(4, 3)(layers.Reshape((-1, 24))(b))
    heads = [layers.GlobalAveragePooling2D()(b), layers.GlobalMaxPooling2D()(a), layers.GlobalAveragePooling1D()(row)]
    model = keras.Model(x, [*heads, layers.GlobalAveragePooling2D(keepdims=True)(a)])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if kind != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([noise((1, 17, 14, 3), seed=seed)] for seed in range(4))
    if kind == "int16":
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        ]
    described = check_tflite(converter.convert(), 7)
    assert {layer["input"]["dtype"] for layer in described} == {kind}
    assert [layer["params"]["variant"] for layer in described if layer["operator"] == "MEAN"] == ["mean_xnnpack"] * 3


def session(model, level=None, save_to=None):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = options.graph_optimization_level if level is None else level
    options.optimized_model_filepath = str(save_to or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def tapped(model, names, feed, level=None):
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names - {v.name for v in model.graph.output})
    return dict(zip(names, session(model, level).run(list(names), feed), strict=True))


@pytest.mark.parametrize("path", sorted(LIGHT.glob("*.onnx")), ids=lambda path: path.stem)
def test_light_models(path):
    """Their weights are all alike, and large. So each node is run alone, on noise of the shape that the model gives."""
    model, result = onnx.load(path), found(path)
    nodes = [node for node in model.graph.node if node.op_type.endswith(ONNX_POOLS)]
    assert [layer["name"] for layer in result["layers"]] == [node.name for node in nodes]
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    for node, layer in zip(nodes, result["layers"], strict=True):
        (given,) = [value for value in inferred if value.name == node.input[0]]
        graph = onnx.helper.make_graph([node], "alone", [given], [onnx.ValueInfoProto(name=node.output[0])])
        alone = onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
        x = noise([dim.dim_value for dim in given.type.tensor_type.shape.dim])
        check(layer, x, session(alone).run(None, {given.name: x})[0])


def check_quantized(model, shape, folder):
    """Taps the graph that a default session has made, as tapping the file's would change what it fuses."""
    result = found(model.SerializeToString())
    assert result["skipped"] == []
    session(model, save_to=folder / "optimized.onnx")
    optimized = onnx.load(folder / "optimized.onnx")
    nodes = [node for node in optimized.graph.node if node.op_type.endswith(ONNX_POOLS)]
    assert len(nodes) == len(result["layers"])
    makers = {node.output[0]: node for node in optimized.graph.node}
    readers = {node.input[0]: node for node in optimized.graph.node}
    taps = []
    for node in nodes:
        source, made = node.input[0], node.output[0]
        if makers[source].op_type in ("DequantizeLinear", "ReorderInput"):
            while makers[source].op_type in ("DequantizeLinear", "ReorderInput"):
                source = makers[source].input[0]
            while makers[made].op_type != "QuantizeLinear":
                made = readers[made].output[0]
        is_last = node.op_type == "NhwcMaxPool" or any(a.name == "channels_last" and a.i for a in node.attribute)
        taps.append((node, source, made, is_last))
    names, off = {name for tap in taps for name in tap[1:3]}, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = tapped(optimized, names, {"x": noise(shape, seed=9)}, off)
    for layer in result["layers"]:
        node, source, made, is_last = next(tap for tap in taps if len(taps) == 1 or layer["name"] in tap[0].name)
        assert (layer["params"].get("variant") == "fused") == node.op_type.startswith("QLinear"), layer
        x, y = (np.moveaxis(values[name], -1, 1) if is_last else values[name] for name in (source, made))
        if layer["input"]["dtype"] == "int8":
            check(layer, *((one ^ 128).view("int8") if one.dtype == "uint8" else one for one in (x, y)))
        else:
            check(layer, x, y)
    return result["layers"]


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(torch.nn.Conv2d(8, 8, 1) for _ in range(5))

    def forward(self, x):
        pools = torch.nn.functional
        x = pools.max_pool2d(self.convs[0](x).relu(), 3, 2, 1, ceil_mode=True)
        x = pools.avg_pool2d(self.convs[1](x).relu(), 2, 2, ceil_mode=True, count_include_pad=True)
        x = self.convs[2](x)
        x = x + pools.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
        x = pools.avg_pool2d(self.convs[3](x), 2, 2, 1, ceil_mode=True, count_include_pad=True)
        return self.convs[4](pools.adaptive_avg_pool2d(x, 1))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self._feeds = ({"x": noise(shape, seed=seed)} for seed in range(3))

    def get_next(self):
        return next(self._feeds, None)


SHAPE = (4, 8, 32, 40)


@pytest.fixture(scope="module", params=[17, 19])
def exported(request, tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("models") / "float.onnx"
    options = {"input_names": ["x"], "opset_version": request.param, "dynamo": False}
    torch.onnx.export(Network().eval(), (torch.zeros(SHAPE),), path, **options)
    return path


def test_exported_from_pytorch(exported):
    result = found(exported)
    assert (len(result["layers"]), result["skipped"]) == (5, [])
    names = {layer[side]["name"] for layer in result["layers"] for side in ("input", "output")}
    values = tapped(onnx.load(exported), names, {"x": noise(SHAPE)})
    for layer in result["layers"]:
        check(layer, values[layer["input"]["name"]], values[layer["output"]["name"]])


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
def test_quantized_by_onnxruntime(exported, tmp_path, form, kind):
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[kind]}
    quantization.quantize_static(exported, tmp_path / "quantized.onnx", Calibration(SHAPE), **options)
    layers = check_quantized(onnx.load(tmp_path / "quantized.onnx"), SHAPE, tmp_path)
    assert [layer["input"]["dtype"] for layer in layers] == [kind[1:].lower()] * 5


POOL = "AveragePool<kernel_shape=[2,2]>"
PAIR = "c = QuantizeLinear(b, r, z) y = DequantizeLinear(c, r, z)"
LOWEST = "c = QuantizeLinear(b, r, low) y = DequantizeLinear(c, r, low)"
NEIGHBOURS = {
    "plain": f"b = {POOL}(a) {PAIR} w = Neg(x)",
    "shared input": f"b = {POOL}(a) {PAIR} w = Neg(a)",
    "shared output": f"b = {POOL}(a) {PAIR} w = Neg(y)",
    "both shared": f"b = {POOL}(a) {PAIR} v = ReduceSum(y) w = Add(a, v)",
    "identity": f"e = Identity(a) b = {POOL}(e) {PAIR} w = Neg(e)",
    "pad": f"e = Pad(a, pads) b = {POOL}(e) {PAIR} w = Neg(x)",
    "relu": f"e = {POOL}(a) b = Relu(e) {PAIR} w = Neg(x)",
    "idle relu": f"e = {POOL}(a) b = Relu(e) {LOWEST} w = Neg(x)",
    "reshape before": f"e = Reshape(a, shape) b = {POOL}(e) {PAIR} w = Neg(x)",
    "unsqueeze after": f"e = {POOL}(a) b = Unsqueeze(e, axes) {PAIR} w = Neg(x)",
    "whole input": f"b = AveragePool<kernel_shape=[8,8]>(a) {PAIR} w = Neg(x)",
    "requantized max": f"b = MaxPool<kernel_shape=[2,2]>(a) {PAIR} w = Neg(x)",
    "mean": f"b = ReduceMean(a, axes) {PAIR} w = Neg(x)",
}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_session_rewrites_the_graph(tmp_path, name, dtype):
    constants = f"""float s = {{0.03}}, float r = {{0.015}}, {dtype} z = {{60}},
        {dtype} low = {{{np.iinfo(dtype).min}}}, int64[8] pads = {{0,0,1,0,0,0,1,1}},
        int64[4] shape = {{2,16,4,16}}, int64[2] axes = {{2,3}}"""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 19]>
        g (float[2,16,8,8] x) => (float[] y, float[] w) <{constants}>
        {{ q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) {NEIGHBOURS[name]} }}""")
    (layer,) = check_quantized(model, (2, 16, 8, 8), tmp_path)
    assert layer["input"]["dtype"] == dtype


def test_sizes_survive_pytorchs_export_of_a_pad(tmp_path):
    nn = torch.nn
    network = nn.Sequential(nn.ZeroPad2d((0, 1, 2, 1)), nn.AvgPool2d(3, 2), nn.Conv2d(4, 6, 1), nn.AdaptiveAvgPool2d(1))
    torch.onnx.export(network, torch.zeros(1, 4, 8, 8), tmp_path / "m.onnx", dynamo=False)
    assert [one["input"]["shape"] for one in found(tmp_path / "m.onnx")["layers"]] == [[1, 4, 11, 9], [1, 6, 5, 4]]


BEFORE = [
    *(
        "Identity(@)",
        "Reshape(@, shape)",
        "Transpose<perm=[0,1,3,2]>(@)",
        "Relu(@)",
        "Pad(@, pads)",
        "Gather(@, first)",
    ),
    *("MaxPool<kernel_shape=[1,1]>(@)", "Concat<axis=0>(@, @)", "Cast<to=1>(@)", "Slice(@, first, one, first)"),
]
LAYERS = [f"{POOL}(@)", "GlobalAveragePool(@)", "ReduceMean(@, axes)"]
AFTER = [
    *("Identity(@)", "Reshape(@, flat)", "Flatten(@)", "Relu(@)", "Clip(@, least, most)", "Unsqueeze(@, first)"),
    *("Transpose(@)", "Gather(@, first)", "Concat<axis=0>(@, @)"),
]


def chain(steps, dtype, zero, is_enclosed=True):
    """Each step reads the one before it where it has an @. The sizes of a Pad come from a Concat."""
    constants = f"""float s = {{0.03}}, float r = {{0.015}}, {dtype} z = {{60}}, {dtype} zero = {{{zero}}},
        int64[4] half = {{0,0,1,0}}, int64[4] shape = {{0,16,2,-1}}, int64[2] axes = {{2,3}}, int64[1] flat = {{-1}},
        int64[1] first = {{0}}, int64[1] one = {{1}}, float least = {{-0.5}}, float most = {{0.7}}"""
    if is_enclosed:
        steps = ["QuantizeLinear(@, s, z)", "DequantizeLinear(@, s, z)", *steps]
        steps += ["QuantizeLinear(@, r, zero)", "DequantizeLinear(@, r, zero)"]
    body = " ".join(f"t{at + 1} = {step.replace('@', f't{at}')}" for at, step in enumerate(steps))
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 19]>
        g (float[?,?,?,?] t0) => (float[] t{len(steps)}) <{constants}>
        {{ pads = Concat<axis=0>(half, half) {body} }}""")


def through(steps, x, dtype):
    return session(chain(steps, dtype, 0, is_enclosed=False)).run(None, {"t0": x})[0] if steps else x


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("seed", range(150))
def test_quantization_is_followed_through_nodes_that_move_data(tmp_path, seed):
    draw = random.Random(seed)
    first, middle, last = (
        draw.sample(BEFORE, draw.randrange(3)),
        draw.choice(LAYERS),
        draw.sample(AFTER, draw.randrange(3)),
    )
    dtype = draw.choice(["int8", "uint8"])
    model = chain([*first, middle, *last], dtype, zero := draw.choice([60, np.iinfo(dtype).min]))
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [2, 16, 8, 8]))
    result = found(model.SerializeToString())
    layer, x = result["layers"][-1], (noise((2, 16, 8, 8), dtype, seed).astype("float32") - 60) * np.float32(0.03)
    assert (layer["input"]["dtype"], result["skipped"]) == (dtype, [])
    (y,) = session(model, save_to=tmp_path / "optimized.onnx").run(None, {"t0": x})
    operators = [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]
    assert ("variant" in layer["params"]) == any(re.match("QLinear.*Pool", one) for one in operators)

    if "explicit_paddings" in layer["params"]:
        first.remove("Pad(@, pads)")
    ours = pool((np.rint(through(first, x, dtype) / 0.03) + 60).astype(dtype), **layer["params"])
    moves = [step for step in last if not step.startswith(("Relu", "Clip"))]
    gap = through(moves, ours.astype("float32"), dtype) - (np.rint(y / 0.015) + zero)
    assert np.abs(gap).max() <= any("order of its own" in note for note in layer["notes"]), layer

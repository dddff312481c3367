"""diff and fix on real architectures, as PyTorch, Keras and their converters and quantizers write them."""

import collections
import tempfile
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import Builder

from poolhouse import diff, fix
from tests.core.test_models import in_process  # noqa: F401
from tests.frameworks import architectures as real
from tests.frameworks.test_models import session, tflite_taps

pytestmark = pytest.mark.usefixtures("in_process")
KINDS = "float", "int8"
FAULTS_OF_HAND_PORTS = {
    "squeezenet": {0: "output size", 1: "output size", 2: "output size"},
    "googlenet": {0: "output size"},
    "psp": {2: "window", 4: "output size"},
    "densenet": {},
    "mobilenet": {},
}
"""Where the Keras model departs from the PyTorch one, by the number of the pooling layer."""


def written(name, folder):
    torch.manual_seed(0)
    keras.utils.set_random_seed(0)
    module = real.write_from_pytorch(real.IN_PYTORCH[name](), folder)
    real.write_from_keras(real.IN_KERAS[name], folder)
    pools = [one for one in module.modules() if "Pool" in type(one).__name__]
    return SimpleNamespace(name=name, folder=folder, pools=pools)


def faults(answer, count):
    assert (len(answer["pairs"]), answer["unpaired"], answer["skipped"]) == (count, [], [])
    found = {at: pair["causes"][0]["cause"] for at, pair in enumerate(answer["pairs"]) if not pair["exact"]}
    assert answer["exact"] == (not found)
    return found


def corrected(port, source):
    fixed = fix(port, like=source)
    again = fix(fixed["model"], like=source)
    assert (fixed["left"], again["changes"], again["model"]) == ([], [], fixed["model"])
    assert diff(source, fixed["model"])["exact"]
    return fixed


def in_onnxruntime(model):
    """Return the outputs, and how often each kind of convolution stands in the optimized graph."""
    with tempfile.TemporaryDirectory() as folder:
        running = session(model, save_to=Path(folder) / "optimized.onnx")
        nodes = onnx.load(Path(folder) / "optimized.onnx").graph.node
    outputs = [running.run(None, {"x": x})[0] for x in real.images(2, channels_first=True)]
    return np.stack(outputs), collections.Counter(node.op_type for node in nodes if node.op_type.endswith("Conv"))


def in_litert(content):
    interpreter = Interpreter(model_content=content)
    (name,) = interpreter.get_signature_list()["serving_default"]["inputs"]
    run = interpreter.get_signature_runner()
    return np.stack([one for x in real.images(2, channels_first=False) for one in run(**{name: x}).values()])


def onnx_plants(path):
    """Yield the model with one layer changed, for the middle layer of each kind."""
    nodes = onnx.load(path).graph.node
    for operator, other in (("MaxPool", "AveragePool"), ("AveragePool", "MaxPool"), ("ReduceMean", "ReduceMax")):
        places = [at for at, node in enumerate(nodes) if node.op_type == operator and "index" not in node.input[0]]
        for at in places[len(places) // 2 :][:1]:
            model = onnx.load(path)
            node = model.graph.node[at]
            foreign = "storage_order", "count_include_pad", "dilations"
            kept = [one for one in node.attribute if one.name not in foreign]
            node.op_type = other
            node.ClearField("attribute")
            node.attribute.extend(kept)
            yield node.name, model.SerializeToString()


def tflite_plants(path):
    """Yield the model with one layer changed, for the middle layer of each kind."""
    code = schema.BuiltinOperator
    original = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    kinds = [original.operatorCodes[one.opcodeIndex].builtinCode for one in original.subgraphs[0].operators]
    others = {
        code.MAX_POOL_2D: code.AVERAGE_POOL_2D,
        code.AVERAGE_POOL_2D: code.MAX_POOL_2D,
        code.MEAN: code.REDUCE_MAX,
    }
    for kind, other in others.items():
        places = [at for at, one in enumerate(kinds) if one == kind]
        for at in places[len(places) // 2 :][:1]:
            model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
            operator = model.subgraphs[0].operators[at]
            given, made = (model.subgraphs[0].tensors[one[0]] for one in (operator.inputs, operator.outputs))
            if kind == code.MEAN and given.type == schema.TensorType.INT8:
                continue  # an 8-bit max cannot change the scale, as a mean does
            operator.opcodeIndex = len(model.operatorCodes)
            model.operatorCodes.append(schema.OperatorCodeT())
            model.operatorCodes[-1].builtinCode = model.operatorCodes[-1].deprecatedBuiltinCode = other
            builder = Builder()
            builder.Finish(model.Pack(builder), b"TFL3")
            yield made.name.decode(), bytes(builder.Output())


def blamed(answer):
    return [pair["port"]["name"] for pair in answer["pairs"] if not pair["exact"]]


def check_onnx(net, kind):
    source, port = net.folder / "source.pt2", net.folder / f"{kind}.onnx"
    assert faults(diff(source, port), len(net.pools)) == {}
    wanted, fused = in_onnxruntime(onnx.load(port))
    for name, planted in onnx_plants(port):
        answer = diff(source, planted)
        assert (list(faults(answer, len(net.pools)).values()), blamed(answer)) == (["op"], [name])
        # Only a source with the same quantization says how to round, and an unfused mean's order of adding is unknown.
        is_exact = kind == "int8" and "mean" not in name
        fixed = corrected(planted, port if is_exact else source)
        got, convolutions = in_onnxruntime(onnx.load_from_string(fixed["model"]))
        slack = 0 if is_exact else 1e-5 if kind == "float" else 0.03
        np.testing.assert_allclose(got, wanted, 0, slack * np.abs(wanted).max(), err_msg=name)
        assert kind == "float" or convolutions == fused, name


def check_tflite(net, kind):
    source, port = net.folder / "source.keras", net.folder / f"{kind}.tflite"
    assert faults(diff(source, port), len(net.pools)) == {}
    wanted = in_litert(port.read_bytes())
    for name, planted in tflite_plants(port):
        answer = diff(source, planted)
        assert (list(faults(answer, len(net.pools)).values()), blamed(answer)) == (["op"], [name])
        got = in_litert(corrected(planted, source if kind == "float" else port)["model"])
        np.testing.assert_allclose(got, wanted, 0, 1e-5 * np.abs(wanted).max() * (kind == "float"), err_msg=name)


def check_hand_port(net, kind):
    """Each layer of the fixed model is held against PyTorch's own, on what it is given inside the model."""
    source, port = net.folder / "source.pt2", net.folder / f"{kind}.tflite"
    assert faults(diff(source, port), len(net.pools)) == FAULTS_OF_HAND_PORTS[net.name]
    fixed = corrected(port, source)
    assert len(fixed["changes"]) == len(FAULTS_OF_HAND_PORTS[net.name])
    pairs = diff(source, fixed["model"])["pairs"]
    layers = [pair["port"] for pair in pairs]
    for (layer, x, y), pair, module in zip(tflite_taps(fixed["model"], layers, 1), pairs, net.pools, strict=True):
        params, (*_, height, width) = layer["params"], pair["source"]["input"]["shape"]
        x, y = (
            (one.astype("float32") - params.get(f"{side}_zero_point", 0)) * params.get(f"{side}_scale", 1)
            for one, side in ((x, "input"), (y, "output"))
        )
        start = getattr(module, "padding", 0) if x.shape[1] > height else 0  # a PAD comes first
        wanted = module(torch.from_numpy(x[:, start:, start:][:, :height, :width]).permute(0, 3, 1, 2))
        wanted, step = wanted.permute(0, 2, 3, 1).numpy().reshape(y.shape), params.get("output_scale", 0)
        if step:
            wanted = np.clip(wanted, *((end - params["output_zero_point"]) * step for end in (-128, 127)))
        np.testing.assert_allclose(y, wanted, 1e-5, step + 1e-5 * np.abs(x).max(), err_msg=layer["name"])


@pytest.mark.parametrize("name", real.IN_PYTORCH)
def test_right_ports_are_cleared_and_wrong_ones_mended(name, tmp_path):
    net = written(name, tmp_path)
    for check in (check_onnx, check_tflite, check_hand_port):
        for kind in KINDS:
            check(net, kind)


def test_the_exporter_drops_divisor_override(tmp_path):
    nn = torch.nn
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AvgPool2d(2, divisor_override=3), nn.Conv2d(4, 4, 1))
    real.write_from_pytorch(network, tmp_path)
    source, port = tmp_path / "source.pt2", tmp_path / "float.onnx"
    assert faults(diff(source, port), 1) == faults(diff(source, tmp_path / "int8.onnx"), 1) == {0: "factor"}
    got, _ = in_onnxruntime(onnx.load_from_string(corrected(onnx.load(port).SerializeToString(), source)["model"]))
    wanted = network(torch.from_numpy(real.images(2, channels_first=True)[:, 0])).detach().numpy()
    np.testing.assert_allclose(got[:, 0], wanted, 1e-4, 1e-4)

"""Fixed .tflite models, run by LiteRT and TFLite Micro against their sources in their own runtimes."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import Builder
from tflite_micro.python.tflite_micro import runtime as micro

from benchmarks.peers import onnx_model
from poolhouse import PoolError, diff, fix
from poolhouse._frameworks import RUNTIMES
from poolhouse._frameworks.findings import Handle
from poolhouse._frameworks.memory import Ledger
from poolhouse._frameworks.rewriting import Replacement, Unwritable
from poolhouse._frameworks.tflite.model.file import Flatbuffer
from poolhouse._frameworks.tflite.model.graph import Subgraph
from poolhouse._frameworks.tflite.model.rewriter import rewrite
from poolhouse._layer.layer import checked
from poolhouse._models.labels import Label
from poolhouse._translating.translate import Limits, graph_forms
from tests.core.test_models import found, in_process  # noqa: F401
from tests.tflite_models import Net

from . import snippets
from .test_models import noise

pytestmark = pytest.mark.usefixtures("in_process")
SHARED = Path(__file__).parents[3] / "shared/models"


def loaded(content, shape=None):
    interpreter = Interpreter(model_content=content)
    if shape:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape, strict=True)
    interpreter.allocate_tensors()
    return interpreter


def litert(content, x):
    interpreter = loaded(content, x.shape)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def on_micro(content, x):
    interpreter = micro.Interpreter.from_bytes(content, arena_size=1 << 20)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


def undelegated(content):
    """Return the operators that XNNPACK leaves to the interpreter."""
    operators = loaded(content)._get_ops_details()
    delegates = [one for one in operators if one["op_name"] == "DELEGATE"]
    makers = {result: one for one in operators if one["op_name"] != "DELEGATE" for result in one["outputs"]}
    taken = set()
    for delegate in delegates:
        waiting = list(delegate["outputs"])
        for tensor in waiting:
            if tensor not in delegate["inputs"] and tensor in makers and makers[tensor]["index"] not in taken:
                taken.add(makers[tensor]["index"])
                waiting += list(makers[tensor]["inputs"])
    return {one["op_name"] for one in makers.values() if one["index"] not in taken}


def fixed_for_good(port, source, **options):
    answer = fix(port, like=source, **options)
    again = fix(answer["model"], like=source, **options)
    assert (again["model"], again["changes"]) == (answer["model"], [])
    assert diff(source, answer["model"])["exact"] == (not answer["left"])
    return answer


def onnx_source(x, step, given, wanted):
    """Return a model of one layer, and onnxruntime's answer with channels last."""
    steps = [step]
    if x.dtype.kind != "f":
        before, after = ([np.float32(scale), np.array(zero, x.dtype)] for scale, zero in (given, wanted))
        steps = [("DequantizeLinear", before, {}), step, ("QuantizeLinear", after, {})]
    x = np.ascontiguousarray(np.moveaxis(x, -1, 1))
    content = onnx_model.chain(x.shape, x.dtype, steps).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return content, np.moveaxis(onnxruntime.InferenceSession(content, options).run(None, {"x": x})[0], 1, -1)


def random_pair(seed, dtypes, may_be_open=True):
    """Return an input, a source with its answer, and a port that a careless converter might have made of it."""
    draw = random.Random(seed)
    dtype, op = draw.choice(dtypes), draw.choice(["avg", "avg", "max"])
    shape = [2, draw.randint(5, 11), draw.randint(5, 11), draw.choice([1, 3, 8, 17])]
    given = wanted = float(np.float32(draw.choice([0.5, draw.uniform(0.01, 2)]))), draw.randint(0, 100)
    x, port = noise(shape, dtype, seed), Net([None if may_be_open and seed % 2 else 2, *shape[1:]], dtype, given)
    ksize, strides = ([draw.randint(low, 3) for _ in "HW"] for low in (2, 1))
    if draw.random() < 0.25:
        wanted = draw.choice([1, 0.75]) * given[0], draw.choice([given[1], 7])
        port.quantization = None if dtype == "float32" else wanted
        port.reduce(keeps=draw.random() < 0.5)
        step = "GlobalAveragePool", [], {}
    else:
        pads = [draw.randint(0, 1) for _ in range(4)]
        attributes = {"kernel_shape": ksize, "strides": strides, "pads": pads, "ceil_mode": draw.randint(0, 1)}
        attributes |= {"count_include_pad": draw.randint(0, 1)} if op == "avg" else {}
        step = {"avg": "AveragePool", "max": "MaxPool"}[op], [], attributes
        if draw.random() < 0.4:
            port.pad([pads[::2], pads[1::2]]).pool(op, ksize, strides)
        else:
            port.pool(op, ksize, strides, draw.choice(["SAME", "VALID"]))
    return x, *onnx_source(x, step, given, wanted), port.content()


@pytest.mark.parametrize("seed", range(80))
def test_a_fixed_layer_gives_the_sources_tensor(seed):
    x, source, want, port = random_pair(seed, ["int8", "int8", "uint8", "float32"])
    answer = fixed_for_good(port, source)
    assert answer["left"] == []
    got = litert(answer["model"], x)
    if got.ndim == 2:
        want = want[:, 0, 0]
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 if x.dtype.kind == "f" else 0)


@pytest.mark.parametrize("seed", range(200, 240))
def test_a_fix_without_floats_runs_on_tflite_micro(seed):
    x, source, want, port = random_pair(seed, ["int8"], may_be_open=False)
    answer = fixed_for_good(port, source, integer_only=True)
    assert not any(change["uses_floats"] for change in answer["changes"])
    limit = max((one["bound"]["absolute"] for one in answer["left"]), default=0)
    gaps = [np.abs(run(answer["model"], x).reshape(want.shape).astype(int) - want).max() for run in (litert, on_micro)]
    assert gaps[0] <= limit and gaps[1] <= max(limit, 1)  # the MEAN of TFLite Micro rounds in its own way


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_open_sizes_stay_open(dtype, operator):
    step, units = (operator, [], {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 0, 0]}), (0.5, 3)
    step[2].update({"count_include_pad": 1} if operator == "AveragePool" else {})
    source = onnx.load_from_string(onnx_source(noise([1, 4, 4, 2], dtype), step, units, units)[0])
    for axis in (0, 2, 3):
        source.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    port = Net([None, None, None, 2], dtype, units).pool("avg", (2, 2), (2, 2), "SAME").content()
    answer = fixed_for_good(port, source.SerializeToString())
    assert answer["left"] == []
    for x in (noise([1, 6, 7, 2], dtype), noise([3, 9, 4, 2], dtype)):
        want = onnx_source(x, step, units, units)[1]
        np.testing.assert_allclose(litert(answer["model"], x), want, rtol=0, atol=1e-6, strict=True)


def written_into_a_model(x, y, params, form, **settings):
    """Return a model of one layer that has this form and its label, whatever the layer is."""
    graph, net = form.graph, Net(x.shape, x.dtype.name, form.graph.input.quantization)
    net.dtype, net.quantization = y.dtype.name, graph.outputs[0].quantization
    content = memoryview(net.add("ABS", y.shape).content())
    file = Flatbuffer(content, Ledger())
    label = Label(
        version=1, params=params, dtype=x.dtype.name, keeps_axes=True, to="tflite", **settings
    ).model_dump_json()
    handle = Handle(Subgraph(file, file.model.Subgraphs(0), 0), 0, 1)
    return rewrite(content, [Replacement(handle, graph, [*x.shape], [*y.shape], label)])


@pytest.mark.parametrize("integer_only", [False, True])
@pytest.mark.parametrize("source", ["onnx", "pytorch", "qnnpack", "tflite", "tensorflow"])
def test_every_form_is_written_as_its_snippet_builds_it_and_reads_back(source, integer_only):
    operators = set()
    for x, p in snippets.layers(source, range(8)):
        params = checked(p)
        try:
            forms = graph_forms(params, list(x.shape), x.dtype.name, RUNTIMES["tflite"], Limits(integer_only))
        except PoolError:
            continue
        keywords = {name: value for name, value in params.stated.items() if value is not None}
        for form in forms:
            exec(RUNTIMES["tflite"].target.snippet(form.graph), scope := {})
            want = scope["pool"](x)
            try:
                written = written_into_a_model(
                    x, want, keywords, form, integer_only=integer_only, is_plainest=form is forms[0]
                )
            except Unwritable as error:
                assert "one more input" in error.reason, p
                continue
            np.testing.assert_array_equal(litert(written.content, x), want, str(p), strict=True)
            result = found(written.content)
            assert ([one["operator"] for one in result["layers"]], result["skipped"]) == (["poolhouse fix"], []), p
            operators.update(*written.operators)
    assert len(operators) > 3


def branching(net):
    net.conv(activation="RELU")
    fork, left = net.last, net.pool("avg", (2, 2), (1, 1), "SAME").last
    net.add("RELU", source=fork)
    net.add("ADD", None, left, options="AddOptions")
    batch, height, width, channels = net.shape
    net.add("CONCATENATION", [batch, height, width, 2 * channels], fork, options="ConcatenationOptions", Axis=-1)
    net.pad([[1, 0], [0, 1]]).conv(3)
    batch, height, width, channels = net.shape
    net.add("TRANSPOSE", [batch, width, height, channels], net.constant([0, 2, 1, 3]))
    return net.reshape([batch, width, 1, height, channels]).reshape([batch, width, height, channels])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("outside", [0, 8192])
def test_later_shapes_follow_a_new_output_size(dtype, outside):
    source, port = (branching(Net([1, 9, 11, 4], dtype).pool("max", (2, 2), (2, 2), one)) for one in ("SAME", "VALID"))
    source, x = source.content(), noise([1, 9, 11, 4], dtype)
    answer = fixed_for_good(port.content(outside=outside), source)
    assert ([one["operators"] for one in answer["changes"]], answer["left"]) == ([["MAX_POOL_2D"]], [])
    for run in [litert] if outside else [litert, on_micro]:
        np.testing.assert_array_equal(run(answer["model"], x), run(source, x), strict=True)


def packed(model):
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize("name", ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"])
def test_a_real_model_is_restored(name):
    """The port takes a maximum where the real model averages."""
    source = (SHARED / f"{name}.tflite").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(source)
    (code,) = (
        one for one in model.operatorCodes if one.deprecatedBuiltinCode == schema.BuiltinOperator.AVERAGE_POOL_2D
    )
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.MAX_POOL_2D
    answer = fixed_for_good(packed(model), source, integer_only=True)
    assert ([one["operators"] for one in answer["changes"]], answer["left"]) == ([["AVERAGE_POOL_2D"]], [])
    x = noise(loaded(source).get_input_details()[0]["shape"], "int8")
    for run in (litert, on_micro):
        np.testing.assert_array_equal(run(answer["model"], x), run(source, x), strict=True)
    assert undelegated(answer["model"]) == undelegated(source)


def test_a_converted_model_keeps_its_signature_its_metadata_and_its_delegation():
    weights = tf.constant(noise([1, 1, 4, 4]))

    def network(image):
        features = tf.nn.relu(tf.nn.conv2d(image, weights, 1, "SAME"))
        return {"scores": tf.nn.conv2d(tf.nn.avg_pool2d(features, 3, 1, "SAME"), weights, 1, "SAME")}

    module = tf.Module()
    module.run = tf.function(network, input_signature=[tf.TensorSpec([None, 8, 8, 4], name="image")], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.run.get_concrete_function()], module)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([noise((1, 8, 8, 4), seed=seed)] for seed in range(4))
    port = converter.convert()
    before = schema.ModelT.InitFromPackedBuf(port)
    graph = before.subgraphs[0]
    pool = next(one for one in graph.operators if isinstance(one.builtinOptions, schema.Pool2DOptionsT))
    given = graph.tensors[pool.inputs[0]].quantization
    given = given.scale[0], given.zeroPoint[0]
    step = "AveragePool", [], {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    source, _ = onnx_source(noise([3, 8, 8, 4], "int8"), step, given, given)

    answer = fixed_for_good(port, source)
    assert (len(answer["changes"]), answer["left"]) == (1, [])
    after = schema.ModelT.InitFromPackedBuf(answer["model"])
    theirs, ours = (
        {one.name: bytes(model.buffers[one.buffer].data) for one in model.metadata} for model in (before, after)
    )
    assert b"CONVERSION_METADATA" in theirs and theirs.items() <= ours.items()
    assert [one.name for one in after.subgraphs[0].tensors[: len(graph.tensors)]] == [one.name for one in graph.tensors]
    assert loaded(answer["model"]).get_signature_list() == loaded(port).get_signature_list() != {}
    assert "CONV_2D" not in undelegated(answer["model"])
    x = noise([3, 8, 8, 4])
    assert loaded(answer["model"]).get_signature_runner()(image=x)["scores"].shape == x.shape

    after.subgraphs[0].outputs = [*pool.inputs, *pool.outputs]
    interpreter = loaded(packed(after), x.shape)
    interpreter.set_tensor(graph.inputs[0], x)
    interpreter.invoke()
    pooled, got = map(interpreter.get_tensor, after.subgraphs[0].outputs)
    np.testing.assert_array_equal(got, onnx_source(pooled, step, given, given)[1], strict=True)

"""The .onnx files that fix writes, in a default onnxruntime session."""

import itertools
import random
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper, numpy_helper
from onnxruntime import quantization

import poolhouse
from benchmarks.peers.onnx_model import chain
from benchmarks.peers.tflite_model import Chain
from poolhouse._frameworks import RUNTIMES
from poolhouse._frameworks.findings import Handle
from poolhouse._frameworks.onnx.model.rewriter import rewrite
from poolhouse._frameworks.onnx.snippet import TYPE_CODES
from poolhouse._frameworks.rewriting import Replacement, Unwritable
from poolhouse._layer.layer import checked
from poolhouse._models.labels import Label
from poolhouse._models.reading import read
from poolhouse._translating.translate import Limits, graph_forms
from tests.cases import assert_agrees, assert_same, values
from tests.core.test_models import graph, in_process  # noqa: F401

from . import snippets

pytestmark = pytest.mark.usefixtures("in_process")


def session(content, save_to=""):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(content, options)


def run(content, x):
    return session(content).run(None, {"x": x})


def optimized(content, folder):
    session(content, folder / "optimized.onnx")
    return Counter(node.op_type for node in onnx.load(folder / "optimized.onnx").graph.node)


def interpreted(content, x):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def fixed(port, source):
    """Return the fixed model, once it is known to be valid, exact and final."""
    answer = poolhouse.fix(port, like=source)
    assert not answer["left"]
    onnx.checker.check_model(onnx.shape_inference.infer_shapes(with_output_shapes(answer["model"]), strict_mode=True))
    assert poolhouse.diff(source, answer["model"])["exact"]
    again = poolhouse.fix(answer["model"], like=source)
    assert (again["model"], again["changes"]) == (answer["model"], [])
    return answer["model"]


def with_output_shapes(content):
    """The checker wants a shape for each output, which these small models leave out."""
    model = onnx.load_from_string(content)
    del model.graph.output[:]
    return model


def in_opset(model, opset):
    model.opset_import[0].version = opset
    model.opset_import.add(domain="com.microsoft", version=1)
    return model.SerializeToString()


FORMS = ("qdq", "enclosed", "moved", "qoperator")


def quantized_port(shape, dtype, scale, zero, operator, attributes, form):
    """Return the steps of one layer as a quantizer may write it, and whether the model takes and gives floats."""
    units = [np.float32(scale), np.array(zero, dtype)]
    up, down, layer = ("DequantizeLinear", units, {}), ("QuantizeLinear", units, {}), (operator, [], attributes)
    same = ("Reshape", [np.int64([0, 0, 0, 0])], {})
    if form == "qoperator" and operator != "MaxPool":
        return chain(shape, dtype, [(f"QLinear{operator}", units * 2, attributes | {"domain": "com.microsoft"})])
    if form == "enclosed":
        return chain(shape, "float32", [down, up, layer, down, up])
    return chain(shape, dtype, [up, same, layer, same, down] if form == "moved" else [up, layer, down])


@pytest.mark.parametrize("seed", range(32))
def test_an_integer_layer_of_tflite(seed):
    draw, form = random.Random(seed), FORMS[seed % 4]
    dtype, opset = draw.choice(["int8", "uint8"]), draw.choice([11, 13, 17, 19, 22])
    scale, zero, op = draw.choice([0.5, 0.037]), draw.randint(0, 100), draw.choice(["avg", "avg", "avg", "max"])
    ksize, strides = [draw.randint(2, 4) for _ in "HW"], [draw.randint(1, 2) for _ in "HW"]
    x = values(draw, [2, draw.randint(5, 9), draw.randint(5, 9), draw.choice([3, 16])], dtype)
    source = Chain(x.shape, dtype, (scale, zero))
    source.pool(op, ksize, strides, draw.choice(["SAME", "VALID"]), draw.choice(["NONE", "NONE", "RELU6"]))
    source, first = source.flatbuffer(), x.transpose(0, 3, 1, 2)
    attributes = {"kernel_shape": ksize, "strides": strides, "auto_pad": draw.choice(["SAME_LOWER", "VALID"])}
    operator = draw.choice(["AveragePool", "AveragePool", "MaxPool"])
    port = in_opset(quantized_port(first.shape, dtype, scale, zero, operator, attributes, form), opset)
    model = fixed(port, source)
    if form == "enclosed":
        y = np.rint(run(model, (first.astype("float32") - zero) * np.float32(scale))[0] / scale) + zero
    else:
        (y,) = run(model, first)
    np.testing.assert_array_equal(y.transpose(0, 2, 3, 1), interpreted(source, x))


@pytest.mark.parametrize("form", ["qdq", "moved", "qoperator"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_mean_of_tflite(dtype, form):
    x = values(random.Random(0), [2, 4, 6, 64], dtype)
    source = Chain(x.shape, dtype, (0.25, 5))
    source.mean([1, 2])
    source, first = source.flatbuffer(), x.transpose(0, 3, 1, 2)
    model = fixed(in_opset(quantized_port(first.shape, dtype, 0.25, 5, "GlobalAveragePool", {}, form), 13), source)
    params = poolhouse.audit(source)["layers"][0]["params"]
    np.testing.assert_array_equal(run(model, first)[0].transpose(0, 2, 3, 1), poolhouse.pool(x, **params))


def float_layer(draw, has_indices):
    operator = "MaxPool" if has_indices else draw.choice(["MaxPool", "AveragePool", "AveragePool"])
    ksize = [draw.randint(2, 3) for _ in "HW"]
    attributes = {"kernel_shape": ksize, "strides": [draw.randint(1, 3) for _ in "HW"], "ceil_mode": draw.randint(0, 1)}
    attributes["pads"] = [draw.randint(0, 1) for _ in range(4)]
    if operator == "AveragePool":
        attributes["count_include_pad"] = draw.randint(0, 1)
    return operator, [], attributes


@pytest.mark.parametrize("seed", range(30))
def test_a_float_layer_in_any_opset(seed):
    draw, outputs = random.Random(seed), 1 + (seed % 5 == 0)
    x = np.random.default_rng(seed).integers(-999, 999, (2, 3, draw.randint(4, 8), draw.randint(4, 8))).astype("f")
    source, port = (chain(x.shape, "float32", [float_layer(draw, outputs > 1)], outputs) for _ in range(2))
    source = source.SerializeToString()
    model = fixed(in_opset(port, draw.choice([10, 11, 13, 18, 22])), source)
    for got, want in zip(run(model, x), run(source, x), strict=True):
        np.testing.assert_allclose(got, want, 1e-6)


def with_layer(x, p, opset, integer_only):
    """Return a model into which the exact form of any layer is written, or None if it has no such form."""
    form = graph_forms(checked(p), list(x.shape), x.dtype.name, RUNTIMES["onnx"], Limits(integer_only))[-1]
    if form.reasons:
        return None
    old = f"y = Cast<to={TYPE_CODES[form.graph.outputs[0].dtype]}>(x) i = Identity(x)"
    port = graph(f"{old} other = GlobalMaxPool(w)", "float x, float[1,1,2] w", "", opset)
    port.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape))
    indices = "i" if p.get("return_indices") else None
    port.graph.output.extend([onnx.ValueInfoProto(name="i")] if indices else [])
    held = read(port.SerializeToString())
    handle = Handle(held.layers[0].found.handle.graph, "x", "y", indices)
    settings = {"keeps_axes": True, "to": "onnx", "integer_only": integer_only, "is_plainest": False}
    label = Label(version=1, params=p, dtype=x.dtype.name, **settings).model_dump_json()
    shape = poolhouse.output_shape(x.shape, x.dtype, **p)["shape"]
    return rewrite(held.content, [Replacement(handle, form.graph, list(x.shape), shape, label)]).content


@pytest.mark.parametrize("opset", [11, 13, 22])
@pytest.mark.parametrize("source", ["pytorch", "qnnpack", "tflite", "tensorflow", "onnx"])
def test_any_form_is_written_and_read_back(source, opset):
    count = 0
    layers = snippets.layers(source, range(opset * 100, opset * 100 + 5))
    for (x, p), integer_only in itertools.product(layers, (False, True)):
        try:
            model, want = with_layer(x, p, opset, integer_only), poolhouse.pool(x, **p)
        except poolhouse.PoolError:
            continue
        except Unwritable as error:
            assert f"opset {opset} lacks" in error.reason and opset < 22
            continue
        if not model:
            continue
        held = read(model)
        assert (len(held.layers), held.skipped) == (2, []), p
        got = session(model).run(None, {"x": x, "w": np.zeros((1, 1, 2), "f")})
        if held.layers[0].found.adds_in_own_order:
            continue
        got, count = tuple(got) if len(got) > 1 else got[0], count + 1
        if "int" in np.asarray(want[0]).dtype.name:
            assert_same(got, want)
        else:
            assert_agrees(got, want, x, p)
    assert count > 2


def network(pool):
    """Convolutions on both sides of the layer, and a mean that drops its axes before a matrix product."""
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["a"], "before"),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node(pool[0], ["b"], ["c"], "pool", **pool[1]),
        helper.make_node("Conv", ["c", "second"], ["d"], "after"),
        helper.make_node("Conv", ["d", "second"], ["y"], "last"),
    ]
    noise = np.random.default_rng(0).standard_normal
    weights = [
        numpy_helper.from_array(noise((8, size, 1, 1), "f"), name) for name, size in [("first", 3), ("second", 8)]
    ]
    ends = [helper.make_tensor_value_info(name, 1, shape) for name, shape in [("x", [1, 3, 9, 9]), ("y", None)]]
    made = helper.make_graph(nodes, "network", ends[:1], ends[1:], weights)
    model = helper.make_model(made, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnx.shape_inference.infer_shapes(model)


IMAGE = np.random.default_rng(1).standard_normal((1, 3, 9, 9), "f")
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": IMAGE}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
@pytest.mark.parametrize(
    ("operator", "op", "padding"),
    [("AveragePool", "avg", "VALID"), ("AveragePool", "avg", "SAME"), ("MaxPool", "max", "SAME")],
)
def test_the_neighbours_are_still_fused(tmp_path, operator, op, padding, kind, form):
    settings = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[kind]}
    quantization.quantize_static(network((operator, WINDOW)), tmp_path / "port.onnx", Calibration(), **settings)
    port = onnx.load(tmp_path / "port.onnx")
    constants = {one.name: one for one in port.graph.initializer}
    for name in {"c_scale", "c_zero_point"} & constants.keys():  # TFLite's pooling keeps its input's scale
        given = constants.get(f"b{name[1:]}") or constants[f"a{name[1:]}"]
        constants[name].CopyFrom(numpy_helper.from_array(numpy_helper.to_array(given), name))
    port = port.SerializeToString()
    (layer,) = poolhouse.audit(port)["layers"]
    params, dtype = layer["params"], layer["input"]["dtype"]
    source = Chain([1, 9, 9, 8], dtype, (params.get("input_scale", 1), params.get("input_zero_point", 0)))
    source.pool(op, [2, 2], [2, 2], padding)
    source = source.flatbuffer()
    model = fixed(port, source)
    assert model != port
    before, after = optimized(port, tmp_path), optimized(model, tmp_path)
    assert after["QLinearConv"] == before["QLinearConv"] >= 2 + (operator == "AveragePool")

    side = 5 if padding == "SAME" else 4
    tapped = onnx.load_from_string(model)
    assert [dim.dim_value for dim in tapped.graph.output[0].type.tensor_type.shape.dim] == [1, 8, side, side]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=layer[end]["name"]) for end in ("input", "output"))
    _, x, y = (one.transpose(0, 2, 3, 1) for one in run(tapped.SerializeToString(), IMAGE))
    np.testing.assert_array_equal(y, interpreted(source, x))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("operator", "op"), [("AveragePool", "avg"), ("MaxPool", "max")])
def test_a_layer_whose_ends_are_floats_keeps_its_neighbours_fused(tmp_path, operator, op, dtype):
    def between(name, given):
        return f"{name}q = QuantizeLinear({given}, s, z) {name} = DequantizeLinear({name}q, s, z)"

    body = (
        f"w = DequantizeLinear(k, s, n) {between('a', 'x')} b = Conv(a, w) {between('c', 'b')} d = Reshape(c, same)"
        f" e = {operator}<kernel_shape=[2,2], pads=[0,0,1,1]>(d) f = Reshape(e, same)"
        f" {between('g', 'f')} h = Conv(g, w) {between('y', 'h')}"
    )
    constants = (
        f"float s = {{0.5}}, {dtype} z = {{3}}, int8 n = {{0}}, int8[1,1,1,1] k = {{2}}, int64[4] same = {{0,0,0,0}}"
    )
    port, source = (
        graph(body, "float[1,1,8,8] x", constants, 13).SerializeToString(),
        Chain([1, 8, 8, 1], dtype, (0.5, 3)),
    )
    source.pool(op, [2, 2], [1, 1], "VALID")
    model, x = fixed(port, source := source.flatbuffer()), values(random.Random(0), [1, 8, 8, 1], dtype)
    assert optimized(model, tmp_path)["QLinearConv"] == optimized(port, tmp_path)["QLinearConv"] == 2
    (y,) = run(model, (x.reshape(1, 1, 8, 8).astype("float32") - 3) / 2)
    np.testing.assert_array_equal(2 * y.ravel() + 3, interpreted(source, x).ravel())


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_form_without_floats(dtype, opset):
    x = values(random.Random(0), [2, 6, 7, 3], dtype)
    source = Chain(x.shape, dtype, (0.5, 3))
    source.pool("avg", [2, 2], [2, 2], "SAME")
    source, first = source.flatbuffer(), x.transpose(0, 3, 1, 2)
    port = quantized_port(first.shape, dtype, 0.5, 3, "AveragePool", WINDOW | {"auto_pad": "SAME_UPPER"}, "qdq")
    answer = poolhouse.fix(in_opset(port, opset), like=source, integer_only=True)
    assert ([change["uses_floats"] for change in answer["changes"]], answer["left"]) == ([False], [])
    inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(answer["model"])).graph.value_info
    assert onnx.TensorProto.FLOAT not in {one.type.tensor_type.elem_type for one in inferred}
    np.testing.assert_array_equal(run(answer["model"], first)[0].transpose(0, 2, 3, 1), interpreted(source, x))

"""Reading model files, with no runtime. tests/frameworks/test_models.py holds the answers against the runtimes."""

import copy
import json
import os
import random
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import flatbuffers
import numpy as np
import onnx
import pytest
import tflite
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from poolhouse import PoolError, audit, pool
from poolhouse._checkpoint import HOOK
from poolhouse._frameworks import MODEL_FORMATS, memory
from poolhouse._frameworks.findings import FoundLayer, Handle
from poolhouse._frameworks.flow import GraphTensor
from poolhouse._frameworks.framework import ModelFormat
from poolhouse._frameworks.memory import Meter
from poolhouse._frameworks.onnx.model import inference, shapes, wire
from poolhouse._models import reading
from poolhouse._models.reading import read
from tests.service import models
from tests.tflite_models import writers

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
SHARED = Path(__file__).parents[3] / "shared/models"
AVERAGE = "AveragePool<kernel_shape=[2,2]>"
SCALES = "float s = {0.5}, float r = {0.25}, int8 z = {3}, uint8 u = {7}"


@pytest.fixture
def in_process(monkeypatch):
    """Saves starting a process for each trusted graph."""
    monkeypatch.setattr(shapes, "inferred", lambda model, ledger: inference._infer(copy.deepcopy(model)))


def graph(body, x="float[1,4,8,8] x", constants=SCALES, opset=19, functions=""):
    opsets = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    text = f"<ir_version: 10, opset_import: {opsets}> g ({x}) => (float y) <{constants}> {{ {body} }} {functions}"
    model = onnx.parser.parse_model(text)
    model.graph.output[0].ClearField("type")
    return model


def found(model, meter=None):
    """Return what a model, or the path or the bytes of one, holds."""
    held = read(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, meter)
    layers = [layer.description for layer in held.layers]
    result = {"format": held.format.suffix, "layers": layers, "skipped": held.skipped}
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def only(model, kind="layers"):
    result = found(model)
    assert len(result["layers"] + result["skipped"]) == len(result[kind]) == 1, result
    return result[kind][0]


def refused(model):
    with pytest.raises(PoolError) as caught:
        read(model)
    assert caught.value.parameter == "model"
    assert "\n" not in str(caught.value)
    return str(caught.value)


def flatbuffer(
    operator, *, shape=(1, 8, 8, 4), scales=((0.5,), (0.5,)), axes=None, custom=None, graphs=1, uses=1, codes=1
):
    """One int8 operator, `uses` times in each subgraph. Its batch is unknown."""
    builder = flatbuffers.Builder()
    table, numbers, tables = writers(builder)

    def tensor(name, scale):
        quantization = table("QuantizationParameters", Scale=numbers(scale, "float32"), ZeroPoint=numbers([3], "int64"))
        sizes = {"Shape": numbers(shape), "ShapeSignature": numbers([-1, *shape[1:]])}
        name = builder.CreateString(name)
        return table("Tensor", Name=name, Type=tflite.TensorType.INT8, Quantization=quantization, **sizes)

    data = numbers(np.array(axes or [], "int32").view("uint8"), "uint8")
    buffers = tables([table("Buffer"), table("Buffer", Data=data)])
    tensors = [tensor("x", scales[0]), tensor("y", scales[1]), table("Tensor", Type=tflite.TensorType.INT32, Buffer=1)]
    fields = {"Inputs": numbers([0, 2]), "Outputs": numbers([1])}
    if "POOL" in operator:
        window = {"FilterHeight": 3, "FilterWidth": 2, "StrideH": 2, "StrideW": 1, "FusedActivationFunction": 3}
        fields |= {"BuiltinOptions": table("Pool2DOptions", **window)}
        fields |= {"BuiltinOptionsType": tflite.BuiltinOptions.Pool2DOptions}
    operators = tables([table("Operator", **fields)] * uses)
    subgraphs = tables([table("SubGraph", Tensors=tables(tensors), Operators=operators)] * graphs)
    name = builder.CreateString(custom or "")
    code = table("OperatorCode", BuiltinCode=getattr(tflite.BuiltinOperator, operator), CustomCode=name)
    codes = tables([code] * codes)
    builder.Finish(table("Model", Version=3, OperatorCodes=codes, Subgraphs=subgraphs, Buffers=buffers), b"TFL3")
    return bytes(builder.Output())


def test_a_tflite_pool_from_a_path_or_any_bytes(tmp_path):
    content, path = flatbuffer("AVERAGE_POOL_2D"), tmp_path / "misnamed.onnx"
    path.write_bytes(content)
    window = {"ksize": [3, 2], "strides": [2, 1], "padding": "SAME", "activation": "RELU6", "data_format": "NHWC"}
    scales = {"input_scale": 0.5, "input_zero_point": 3, "output_scale": 0.5, "output_zero_point": 3}
    layer = {
        "name": "y",
        "operator": "AVERAGE_POOL_2D",
        "input": {"name": "x", "shape": [None, 8, 8, 4], "dtype": "int8"},
        "output": {"name": "y", "shape": [None, 4, 8, 4], "dtype": "int8"},
        "params": {"op": "avg", "dialect": "tflite", **window, **scales},
        "notes": [],
    }
    for model in (path, str(path), content, bytearray(content), memoryview(content)):
        assert found(model) == {"format": "tflite", "layers": [layer], "skipped": []}


def test_tflite_mean_and_other_subgraphs():
    main, other = found(flatbuffer("MEAN", axes=[-2, 1], scales=([0.5], [0.25]), graphs=2))["layers"]
    assert (main["params"]["variant"], main["params"]["output_scale"]) == ("mean_xnnpack", 0.25)
    assert main["output"]["shape"] == [None, 4]
    assert "drops the pooled axes" in main["notes"][0]
    assert "subgraph 1" in other["notes"][0]


@pytest.mark.parametrize(
    ("shape", "axes", "letters"),
    [((1, 4, 8, 8), [2, 3], "NCHW"), ((1, 4, 8), [-1], "NCW"), ((1, 4, 8, 8, 8), [2, 3, 4], "NCDHW")],
)
@pytest.mark.parametrize("operator", ["MEAN", "REDUCE_MAX"])
def test_tflite_reduces_with_channels_first(operator, shape, axes, letters):
    layer = only(flatbuffer(operator, shape=shape, axes=axes))
    assert (layer["params"]["data_format"], layer["output"]["shape"]) == (letters, [None, 4])


@pytest.mark.parametrize(
    ("operator", "given", "reason"),
    [
        ("MEAN", {"axes": [3]}, "not the spatial axes"),
        ("REDUCE_MAX", {}, "not a constant"),
        ("MEAN", {"axes": [1, 2], "scales": ([0.5] * 4, [0.5])}, "per axis"),
        ("AVERAGE_POOL_2D", {"scales": ([0.5], [0.25])}, "cannot requantize"),
        ("AVERAGE_POOL_2D", {"scales": ([np.nan], [np.nan])}, "input_scale"),
        ("MAX_POOL_2D", {"shape": (1, 8, 8)}, "3 axes"),
        ("L2_POOL_2D", {}, "floats only"),
        ("CUSTOM", {"custom": "FlexAvgPool3D"}, "custom or Flex"),
        ("CUSTOM", {"custom": "FlexDilation2D"}, "custom or Flex"),
        ("CUSTOM", {"custom": "edgetpu-custom-op"}, "compiled for an accelerator"),
        ("SUM", {"axes": [1, 2]}, "SUM of integers"),
        ("STABLEHLO_REDUCE_WINDOW", {}, "function of its own"),
    ],
)
def test_tflite_skips(operator, given, reason):
    assert reason in only(flatbuffer(operator, **given), "skipped")["reason"]


@pytest.mark.parametrize(("names", "count"), [("*squeezenet", 4), pytest.param("*", 54, marks=pytest.mark.sweep)])
def test_the_light_models(in_process, names, count):
    results = [found(path) for path in LIGHT.glob(f"{names}.onnx")]
    layers = [layer for result in results for layer in result["layers"]]
    assert (len(layers), [one for result in results for one in result["skipped"]]) == (count, [])
    for layer in layers:
        x = np.zeros(layer["input"]["shape"], layer["input"]["dtype"])
        assert list(pool(x, **layer["params"]).shape) == layer["output"]["shape"]


@pytest.mark.parametrize(
    ("body", "opset", "params", "shape"),
    [
        (f"y = {AVERAGE}(x)", 1, {"op": "avg", "count_include_pad": False}, [None, 4, 7, None]),
        ("y, i = MaxPool<kernel_shape=[3,3]>(x)", 8, {"return_indices": True}, [None, 4, 6, None]),
        ("y = MaxPool<kernel_shape=[3,3], storage_order=1>(x)", 8, {"op": "max"}, [None, 4, 6, None]),
        ("y = LpPool<kernel_shape=[8,1], p=1.5>(x)", 1, {"op": "lp", "p": 1.5}, [None, 4, 1, None]),
        ("y = GlobalLpPool<p=3>(x)", 22, {"p": 3, "output_size": 1}, [None, 4, 1, 1]),
        ("y = ReduceMean<axes=[-1,2], keepdims=0>(x)", 13, {"op": "avg", "data_format": "NCHW"}, [None, 4]),
        ("a = Constant<value_ints=[1,2]>() y = ReduceMax(x, a)", 18, {"data_format": "NHWC"}, [None, 1, 1, None]),
    ],
)
def test_onnx_operators(in_process, body, opset, params, shape):
    layer = only(graph(body, "float[batch,4,8,width] x", opset=opset))
    assert params.items() <= layer["params"].items()
    assert layer["output"]["shape"] == shape


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y, i = MaxPool<kernel_shape=[2,2], storage_order=1>(x)", "column-major"),
        ("y = MaxUnpool<kernel_shape=[2,2]>(x, x)", "from outside"),
        ("y = RoiAlign(x, x, x)", "regions"),
        ("y = com.microsoft.EPContext(x)", "compiled for an accelerator"),
        ('y = local.ATen<operator="adaptive_max_pool2d">(x)', "function of PyTorch"),
        ("a = Constant<value_ints=[2,3]>() y = ReduceLogSumExp(x, a)", "does not model"),
        ("y = local.MaxPool(x)", "domain 'local'"),
        ("y = ReduceMean(x)", "every axis"),
        ("a = Constant<value_ints=[1]>() y = ReduceMean(x, a)", "not the spatial axes"),
        ("a = Shape(x) y = ReduceMean(x, a)", "not a constant"),
        ("a = local.Mystery(x) y = GlobalMaxPool(a)", "number of its input's axes is unknown"),
        ("y = MaxPool<kernel_shape=[9,9]>(x)", "ksize must fit"),
        ('y = MaxPool<kernel_shape=[2,2], dilations=[2,2], auto_pad="SAME_UPPER">(x)', "SAME padding and dilations"),
        ('y = MaxPool<kernel_shape=[1,1], strides=[4,4], auto_pad="SAME_UPPER">(x)', "negative"),
        (
            "c = Constant<value_floats=[1.0,2.0,3.0,4.0]>() q = QuantizeLinear(x, c) a = DequantizeLinear(q, c)"
            f" b = {AVERAGE}(a) y = QuantizeLinear(b, s)",
            "per axis",
        ),
    ],
)
def test_onnx_skips(in_process, body, reason):
    assert reason in only(graph(body), "skipped")["reason"]


LISTS = f"""{SCALES}, int64[2] hw = {{2,3}}, int64[1] w = {{-1}}, int64[1] c = {{1}}, float two = {{2}},
    int64[2] zeros = {{0,0}}, int64[2] ones = {{1,1}}"""
RMS = "a = Pow(x, two) m = ReduceMean(a, w) b = Add(m, s) d = Sqrt(b)"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (f"{RMS} y = Div(x, d)", 0),
        (f"{RMS} e = Reciprocal(d) y = Mul(x, e)", 0),
        ("m = ReduceMean(x, c) a = Sub(x, m) b = Mul(a, a) v = ReduceMean(b, c) d = Sqrt(v) y = Div(a, d)", 0),
        ("m = ReduceMax(x, w) a = Sub(x, m) y = Exp(a)", 0),
        ("y = ReduceSum(x, w)", 0),
        (f"{RMS} y = Identity(d)", 1),
        ("m = ReduceMean(x, w) y = Add(x, m)", 1),
        ("m = ReduceMean(x, w) a = Sigmoid(m) y = Mul(x, a)", 1),
        ("m = ReduceMean(x, w) a = Sub(x, m) y = Concat<axis=2>(a, m)", 1),
        ("m = ReduceSum(x, w) y = Div(m, two)", 1),
    ],
)
def test_a_reduction_that_only_normalizes_is_no_layer(in_process, body, count):
    result = found(graph(body, "float[2,4,8] x", LISTS))
    assert (len(result["layers"]), result["skipped"]) == (count, [])


@pytest.mark.parametrize(
    ("before", "after", "params"),
    [
        ("Identity(a)", "Reshape(b, w)", {"variant": "fused"}),
        ("Identity(a)", "Flatten(b)", {}),
        ("DepthToSpace<blocksize=2>(a)", "Identity(b)", {}),
        ("Concat<axis=1>(a, a)", "Concat<axis=1>(b, b)", {}),
        ("Identity(a)", "Clip(b, r, two)", {"output_min": 8, "output_max": 15}),
        ("Pad(a, pads)", "Identity(b)", {"variant": "fused", "explicit_paddings": [[1, 1], [1, 1]]}),
    ],
)
def test_quantization_is_followed(in_process, before, after, params):
    body = f"""pads = Concat<axis=0>(zeros, ones, zeros, ones)
        a = DequantizeLinear(x, s, u) e = {before} b = {AVERAGE}(e) f = {after} y = QuantizeLinear(f, r, u)"""
    layer = only(graph(body, "uint8[1,4,8,8] x", LISTS))
    assert (params | {"input_scale": 0.5, "output_scale": 0.25}).items() <= layer["params"].items()
    assert (layer["input"]["dtype"], layer["params"].get("variant")) == ("uint8", params.get("variant"))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"b = {AVERAGE}(a) y = QuantizeLinear(b, r, u) v = QuantizeLinear(b, s, u)", "several ways"),
        (
            f"d = DequantizeLinear(x, r, u) e = Concat<axis=1>(a, d) b = {AVERAGE}(e) y = QuantizeLinear(b, r, u)",
            "one scale",
        ),
        (f"p = Tile(hw, c) e = Pad(a, p) b = {AVERAGE}(e) y = QuantizeLinear(b, r, u)", "padding is not a constant"),
    ],
)
def test_quantization_that_cannot_be_followed_is_skipped(in_process, body, reason):
    assert (
        reason in only(graph(f"a = DequantizeLinear(x, s, u) {body}", "uint8[1,4,8,8] x", LISTS), "skipped")["reason"]
    )


WITH_INDICES = """v, i = MaxPool<kernel_shape=[2,2]>(x) unused, all = MaxPool<kernel_shape=[1,1]>(x)
    first = Slice(all, zeros, ones, hw) y = Sub(i, first)"""
LP = f"""a = Pow(x, two) b = {AVERAGE}(a) d = Sign(b) e = Abs(b) f = Relu(e) g = Mul(d, f)
    four = Mul(two, two) h = Mul(g, four) y = Pow(h, s)"""


def test_pytorchs_layers_of_several_nodes(in_process):
    common = {"dialect": "pytorch", "ksize": [2, 2], "strides": [1, 1], "data_format": "NCHW"}
    assert only(graph(WITH_INDICES, constants=LISTS))["params"] == common | {"op": "max", "return_indices": True}
    assert only(graph(LP, constants=LISTS))["params"] == common | {"op": "lp", "p": 2}
    assert only(graph(LP.replace("(h, s)", "(h, r)"), constants=LISTS))["params"]["op"] == "avg"
    assert len(found(graph(WITH_INDICES.replace("zeros, ones", "ones, hw"), constants=LISTS))["layers"]) == 2


def gathered(is_split=False, **wrong):
    """AdaptiveAvgPool2d(3) on 8x8, as PyTorch's default exporter writes it. The windows have 3, 4 and 3 cells."""
    cells, lengths = np.minimum(np.array([[0], [2], [5]]) + np.arange(4), 7), np.array([3, 4, 3])
    mask = np.arange(4) >= lengths[:, None]
    tables = {
        "table": np.stack(np.broadcast_arrays(cells[:, :, None, None], cells), -1),
        "rows": mask[:, :, None, None],
        "columns": mask,
        "divisors": np.outer(lengths, lengths).astype("float32"),
        "zero": np.float32(0),
        **{f"at{at}": np.int64(at) for at in range(4)},
    }
    body = """a = Transpose<perm=[2,3,0,1]>(x) b = GatherND(a, table) c = Transpose<perm=[4,5,0,1,2,3]>(b)
        d = Where(rows, zero, c) e = Where(columns, zero, d)"""
    if is_split:  # as onnxruntime's optimizer saves it
        tables |= {"three": np.array([3]), "four": np.array([4]), "sizes": np.ones(4, "int64")}
        body += " r0, r1, r2, r3 = Split<axis=3>(e, sizes)"
        for row in range(4):
            parts = ", ".join(f"part{4 * row + column}" for column in range(4))
            body += f" line{row} = Squeeze(r{row}, three) {parts} = Split<axis=4, num_outputs=4>(line{row})"
    for at in range(16):
        body += f" row{at} = Gather<axis=3>(e, at{at // 4})" * (not is_split)
        tap = f"Squeeze(part{at}, four)" if is_split else f"Gather<axis=4>(row{at}, at{at % 4})"
        body += f" {'tap' if at else 'sum'}{at} = {tap}"
        body += f" sum{at} = Add(sum{at - 1}, tap{at})" * bool(at)
    model = graph(f"{body} y = Div(sum15, divisors)")
    for name, value in tables.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(wrong.get(name, np.asarray)(value)), name))
    return model


@pytest.mark.parametrize("is_split", [False, True])
def test_an_adaptive_average_of_gathers_is_one_layer(in_process, is_split):
    model = gathered(is_split)
    layer, x = only(model), np.random.default_rng(0).random((1, 4, 8, 8), "float32")
    assert (layer["input"]["name"], layer["output"]["name"], len(layer["notes"])) == ("x", "y", 1)
    np.testing.assert_allclose(pool(x, **layer["params"]), ReferenceEvaluator(model).run(None, {"x": x})[0], 1e-6)


@pytest.mark.parametrize("name", ["table", "rows", "columns", "divisors", "zero", "at2"])
def test_other_sums_of_gathers_are_skipped(in_process, name):
    change = np.logical_not if name in ("rows", "columns") else lambda value: value - 1
    assert "joins 16 parts" in only(gathered(**{name: change}), "skipped")["reason"]


def test_a_window_of_slices_is_skipped_but_a_box_is_not(in_process):
    body = "a = Slice(x, zeros, hw, hw, {0}) b = Slice(x, ones, hw, hw, {0}) y = Max(a, b)"
    assert "joins 2 parts" in only(graph(body.format("hw"), constants=LISTS), "skipped")["reason"]
    assert found(graph(body.format("ones"), constants=LISTS))["skipped"] == []


def test_splits_that_add_a_tap_twice_are_skipped(in_process):
    model = gathered(is_split=True)
    next(node for node in model.graph.node if node.output == ["tap5"]).input[0] = "part6"
    assert "joins 16 parts" in only(model, "skipped")["reason"]


SHAPES = f"""{LISTS}, int64 i0 = {{0}}, int64 i1 = {{1}}, int64[1] n = {{0}}, int64[1] h = {{2}},
    int64[1] end = {{99}}, int64[4] pairs = {{2,6,4,2}}, int64[4] halves = {{2,6,2,4}}, int64[4] steps = {{2,3,2,8}},
    int64[3] flat = {{2,6,8}}"""
TWO = "a = Gather<axis={0}>(v, i0) b = Gather<axis={0}>(v, i1) y = Max(a, b)"
MASK = "f = Slice(x, n, c, w) g = Greater(f, s) m = Cast<to=1>(g)"
SEQUENCE, IMAGE = "float[2,6,8] x", "float[2,6,2,4] x"


@pytest.mark.parametrize(
    ("body", "x", "cells"),
    [
        (f"v = Reshape(x, pairs) {TWO.format(3)}", SEQUENCE, 2),
        (f"v = Reshape(x, steps) {TWO.format(2)}", SEQUENCE, 2),
        (f"v = local.Mystery(x) {TWO.format(3)}", SEQUENCE, 2),
        ("v = Reshape(x, pairs) a, b = Split<axis=3, num_outputs=2>(v) y = Add(a, b)", SEQUENCE, 2),
        ("a, b, d = Split<axis=1, num_outputs=3>(x) e = Add(s, a) f = Relu(b) y = Sum(e, f, d)", SEQUENCE, 3),
        ("a = Slice(x, n, w, h) b = Slice(x, c, end, h) y = Max(a, b)", SEQUENCE, 2),
        ("a = Slice(x, n, w, h) b = Slice(x, c, end, h) y = Max(a, b)", "float[N,6,W] x", 2),
        (f"v = Reshape(x, halves) {TWO.format(2)}", SEQUENCE, 0),
        (f"v = Identity(x) {TWO.format(2)}", SEQUENCE, 0),
        (f"v = Identity(x) {TWO.format(0)}", SEQUENCE, 0),
        (f"e = Reshape(x, pairs) v = Mul(e, e) {TWO.format(3)}", SEQUENCE, 0),
        ("a, b = Split<axis=2, num_outputs=2>(x) y = Add(a, b)", "float[N,T,8] x", 0),
        ("v = Reshape(x, pairs) a, b = Split<axis=3, num_outputs=2>(v) d = Mul(a, s) y = Add(d, b)", SEQUENCE, 0),
    ],
)
def test_parts_that_may_be_a_window_are_skipped(in_process, body, x, cells):
    model = graph(body, x, SHAPES)
    if cells:
        assert f"joins {cells} parts" in only(model, "skipped")["reason"]
    else:
        assert found(model) == {"format": "onnx", "layers": [], "skipped": []}


@pytest.mark.parametrize(
    ("body", "x", "layers", "skipped"),
    [
        ("a = ReduceSum(x, c) y = Mul(s, a)", SEQUENCE, ["a"], []),
        ("a = ReduceSum(x, c) b = Shape(a) y = Div(a, two)", SEQUENCE, ["a"], []),
        (f"{MASK} a = ReduceSum(x, c) b = ReduceSum(m, c) d = Reciprocal(b) y = Mul(a, d)", SEQUENCE, ["a"], []),
        (f"{MASK} a = ReduceSum(m, c) b = Div(m, a) d = Mul(x, b) y = ReduceSum(d, c)", SEQUENCE, ["y"], []),
        (f"{MASK} a = Mul(x, m) b = ReduceSum(a, c) d = ReduceL2(b, w) y = Div(b, d)", SEQUENCE, ["b"], []),
        ("a = Reshape(x, flat) y = ReduceSum(a, w)", IMAGE, ["y"], []),
        ("a = ReduceSum<keepdims=0>(x, w) y = ReduceSum(a, w)", IMAGE, ["y"], ["a"]),
        ("a = Reshape(x, pairs) y = ReduceSum(a, w)", SEQUENCE, [], ["y"]),
        ("a = ReduceSum(x, n) y = Div(a, two)", SEQUENCE, [], ["a"]),
        ("a = local.Mystery(x) b = ReduceSum(a, h) y = Div(b, two)", SEQUENCE, [], ["b"]),
        ("a = local.Mystery(x) y = ReduceSum(a, hw)", SEQUENCE, [], ["y"]),
        ("a = Reshape(x, halves) y = ReduceSum(a, h)", SEQUENCE, [], []),
        ("a = Tanh(x) b = Mul(a, x) d = ReduceSum(b, w) y = Mul(d, s)", IMAGE, [], []),
        ("a = Exp(x) b = ReduceSum(a, w) d = Reciprocal(b) y = Mul(a, d)", SEQUENCE, [], []),
        (f"{MASK} e = Exp(x) a = Mul(e, m) b = ReduceSum(a, c) y = Div(a, b)", SEQUENCE, [], []),
        ("a = ReduceSum(x, w) b = ReduceSum(a, h) d = Mul(b, s) y = Sub(x, d)", IMAGE, [], []),
        ("a = Reshape(x, pairs) b = ReduceL2(a, w) y = Div(a, b)", SEQUENCE, [], []),
    ],
)
def test_a_sum_counts_where_the_steps_around_it_show_that_it_pools(in_process, body, x, layers, skipped):
    result = found(graph(body, x, SHAPES))
    assert [[one["name"] for one in result[kind]] for kind in ("layers", "skipped")] == [layers, skipped]


def test_external_data_is_not_opened(in_process, tmp_path, monkeypatch):
    model = graph(f"a = DequantizeLinear(x, s, z) b = {AVERAGE}(a) y = QuantizeLinear(b, r, z)", "int8[1,4,8,8] x")
    layer = only(model)
    assert (layer["input"]["name"], layer["output"]["name"], layer["params"]["variant"]) == ("x", "y", "fused")
    scale = model.graph.initializer[0]
    scale.ClearField("float_data")
    scale.data_location = scale.EXTERNAL
    scale.external_data.add(key="location", value="scale.bin")
    (tmp_path / "scale.bin").write_bytes(np.float32(0.5).tobytes())
    monkeypatch.chdir(tmp_path)
    assert "was not read" in only(model, "skipped")["reason"]


def test_shapes_behind_qlinear_operators_and_ceil_mode(in_process):
    body = """
        a = com.microsoft.QLinearAdd(x, s, u, x, s, u, s, u)
        b = com.microsoft.QLinearConcat<axis=3>(s, u, a, s, u, a, s, u)
        c = com.microsoft.QLinearAveragePool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
            channels_last=1>(b, s, u, r, u)
        y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(c, r, u, s, u)
    """
    first, second = found(graph(body, "uint8[1,5,6,3] x"))["layers"]
    assert first["input"] == {"name": "b", "shape": [1, 5, 6, 6], "dtype": "uint8"}
    assert first["output"] == second["input"] == {"name": "c", "shape": [1, 3, 4, 6], "dtype": "uint8"}
    assert (second["params"]["variant"], second["params"]["data_format"]) == ("fused", "NHWC")


def test_subgraphs_and_functions(in_process):
    function = """<domain: "local", opset_import: ["" : 19]>
        Shrink <k> (a) => (b) { c = Relu(a) b = MaxPool<kernel_shape: ints = @k>(c) }"""
    body = """
        a = local.Shrink<k=[3,3]>(x)
        y = If<then_branch = one () => (float[1,4,1,1] b) { b = GlobalMaxPool(a) },
               else_branch = other () => (float[1,4,1,1] c) { c = local.Shrink<k=[6,6]>(a) }>(flag)
    """
    layers = found(graph(body, "float[1,4,8,8] x, bool flag", functions=function))["layers"]
    assert [(one["input"]["shape"][2], one["params"].get("ksize")) for one in layers] == [
        (8, [3, 3]),
        (6, None),
        (6, [6, 6]),
    ]
    assert [len(one["notes"]) for one in layers] == [1, 1, 2]
    assert "else_branch" in layers[2]["notes"][0]
    assert "'Shrink'" in layers[2]["notes"][1]


def handled(model):
    """Return the tensors by which a model's one layer enters and leaves, and the operators of its nodes."""
    (layer,) = read(model.SerializeToString()).layers
    handle = layer.found.handle
    return [handle.input, handle.output, handle.indices], sorted(node.operator for node in handle.nodes())


@pytest.mark.parametrize(
    ("body", "ends", "operators"),
    [
        (f"a = Relu(x) b = {AVERAGE}(a) y = Neg(b)", "ab", "AveragePool"),
        (f"a = Pad(x, pads) y = {AVERAGE}(a)", "ay", "AveragePool"),
        (
            f"q = QuantizeLinear(x, s, u) a = DequantizeLinear(q, s, u) e = Pad(a, pads) b = {AVERAGE}(e)"
            " f = Relu(b) v = QuantizeLinear(f, r, u) y = DequantizeLinear(v, r, u)",
            "qv",
            "AveragePool DequantizeLinear Pad QuantizeLinear Relu",
        ),
        (
            f"q = QuantizeLinear(x, s, u) a = DequantizeLinear(q, s, u) b = {AVERAGE}(a)"
            " f = Reshape(b, w) y = QuantizeLinear(f, r, u)",
            "qb",
            "AveragePool DequantizeLinear",
        ),
        ("y, i = MaxPool<kernel_shape=[2,2]>(x)", "xyi", "MaxPool"),
        (WITH_INDICES, "xvy", "MaxPool MaxPool Slice Sub"),
        ("v = ReduceMax(x, hw) a = Reshape(x, planes) y = ArgMax<axis=2>(a)", "xvy", "ArgMax ReduceMax Reshape"),
        (LP, "xy", "Abs AveragePool Mul Mul Pow Pow Relu Sign"),
    ],
)
def test_a_handle_has_a_layers_own_nodes(in_process, body, ends, operators):
    constants = f"{LISTS}, int64[8] pads = {{0,0,1,1,0,0,1,1}}, int64[3] planes = {{1,4,64}}"
    assert handled(graph(body, constants=constants)) == ([*ends, None][:3], operators.split())


@pytest.mark.parametrize("is_split", [False, True])
def test_a_handle_has_every_node_of_an_adaptive_average(in_process, is_split):
    model = gathered(is_split)
    assert handled(model) == (["x", "y", None], sorted(node.op_type for node in model.graph.node))


def test_a_handle_knows_its_graph(in_process):
    body = """a = GlobalMaxPool(x)
        y = If<then_branch = one () => (float[1,4,1,1] b) { b = Relu(a) },
               else_branch = other () => (float[1,4,1,1] c) { c = GlobalMaxPool(x) }>(flag)"""
    branches = graph(body, "float[1,4,8,8] x, bool flag").SerializeToString()
    for model, places in ((branches, [(0, "a"), (2, "c")]), (flatbuffer("MAX_POOL_2D", graphs=2), [(0, 1), (1, 1)])):
        handles = [layer.found.handle for layer in read(model).layers]
        assert [(one.graph.number, *node.results) for one in handles for node in one.nodes()] == places


def test_what_the_audit_must_know_is_in_fields(in_process):
    mean = "q = QuantizeLinear(x, s, u) a = DequantizeLinear(q, s, u) b = ReduceMean(a, hw) y = QuantizeLinear(b, r, u)"
    layers = [read(graph(body, constants=LISTS).SerializeToString()).layers[0].found for body in (mean, WITH_INDICES)]
    assert [(one.adds_in_own_order, one.renumbers_indices) for one in layers] == [(True, False), (False, True)]


def test_a_format_needs_only_its_registration(monkeypatch):
    def find(content, findings):
        flow = SimpleNamespace(tensor=lambda name: GraphTensor(name, [1, 4, 8, 8], "float32"))
        params = {"op": "max", "dialect": "pytorch", "data_format": "NCHW", "ksize": content[-1]}
        findings.add("pool", "MaxPool2d", [], lambda: FoundLayer(Handle(flow, "x", "y"), params))

    monkeypatch.setitem(sys.modules, "toy_reader", SimpleNamespace(find=find))
    toy = ModelFormat("toy", lambda content: content[:3] == b"TOY", "toy_reader", "eager mode", "pytorch")
    monkeypatch.setitem(MODEL_FORMATS, "toy", toy)
    answer = audit(b"TOY\x02", to="tflite")
    (layer,) = answer["layers"]
    assert (answer["format"], layer["output"]["shape"], layer["targets"]["tflite"]["exact"]) == (
        "toy",
        [1, 4, 4, 4],
        True,
    )


def test_a_crash_in_inference_leaves_the_declared_shapes(tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setattr(inference, "__file__", str(tmp_path / "crash.py"))
    result = found(graph("a = GlobalMaxPool(x) y = GlobalMaxPool(a)"))
    assert "inference failed" in result["layers"][0]["notes"][0]
    assert "inference failed" in result["skipped"][0]["reason"]


def test_a_checkpoint_stops_inference(tmp_path, monkeypatch):
    started = tmp_path / "started"
    (tmp_path / "hang.py").write_text(
        f"import os, time\nos.symlink(str(os.getpid()), {str(started)!r})\ntime.sleep(99)"
    )
    monkeypatch.setattr(inference, "__file__", str(tmp_path / "hang.py"))

    def stop():
        if started.is_symlink():
            raise InterruptedError

    token = HOOK.set(stop)
    with pytest.raises(InterruptedError):
        found(graph("y = GlobalMaxPool(x)"))
    HOOK.reset(token)
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink(started)), 0)


def test_weights_are_not_copied(tmp_path):
    model = graph("a = Conv(x, w) y = GlobalMaxPool(a)")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((1 << 18, 4, 2, 2), "float32"), "w"))
    onnx.save(model, tmp_path / "large.onnx")
    found(graph("y = Relu(x)"))  # so that imports do not count
    tracemalloc.start()
    layer = only(tmp_path / "large.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert layer["input"]["shape"] == [1, 1 << 18, 7, 7]
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"PK\x03\x04" + bytes(30), "zip"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"\x93NUMPY\x01\x00", ".npy"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x14\0\0\0ORTM", ".ort"),
        (b"\x28\0\0\0ORTM", ".ort"),
        (b"really just text", "none of them"),
        (b"\x08\x07", "no graph"),
        (b"\xff\xff\xff\xffTFL3", "points outside"),
        (7, "path or the bytes"),
        ("/", "directory"),
        (os.devnull, "not a regular file"),
        ("missing.onnx", "No such file"),
        ("a\0b", "cannot be read"),
    ],
)
def test_foreign_files(content, words):
    assert words in refused(content)


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_a_missing_extra_is_named(monkeypatch, kind):
    content = flatbuffer("MEAN") if kind == "tflite" else graph("y = Relu(x)").SerializeToString()
    for name in [name for name in sys.modules if name.startswith(f"poolhouse._frameworks.{kind}.model.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, kind, None)
    assert "[models]" in refused(content)


def test_limits(monkeypatch):
    monkeypatch.setattr(reading, "MOST_OPERATORS", 50)
    assert "50 pooling" in refused(flatbuffer("MAX_POOL_2D", graphs=1000, uses=1000))
    monkeypatch.setattr("poolhouse._frameworks.tflite.model.file.MOST_TABLES", 5000)
    assert "operators, buffers" in refused(flatbuffer("ADD", uses=5001))
    endless = '<domain: "local", opset_import: ["local" : 1]> F (a) => (b) { c = local.F(a) b = local.F(c) }'
    assert "levels of function calls" in refused(graph("y = local.F(x)", functions=endless).SerializeToString())
    model = graph("y = Relu(x)")
    inner = model.graph
    for _ in range(25):
        inner = inner.node.add().attribute.add().g
    assert "nested messages" in refused(model.SerializeToString())
    monkeypatch.setattr(wire, "MOST_FIELDS", 5000)
    empty_nodes = helper.make_model(onnx.GraphProto(node=[onnx.NodeProto()] * 9000))
    assert "protobuf fields" in refused(empty_nodes.SerializeToString())


class Tally(Meter):
    kept = borrowed = 0

    def keep(self, size):
        self.kept += size

    def borrow(self, size):
        self.borrowed = max(self.borrowed, size)


def test_functions_that_would_expand_too_far_are_refused_before_any_is_expanded():
    tally = Tally()
    with pytest.raises(PoolError, match="its functions are expanded"):
        read(models.multiplied(), tally)
    assert tally.kept < 1 << 20 and not tally.borrowed


def delimited(*numbers, content):
    """Protobuf fields of these numbers, one within another."""
    for number in reversed(numbers):
        content = wire._encoded(number << 3 | 2) + wire._encoded(len(content)) + content
    return content


def nested_readers():
    node = onnx.NodeProto(input=[str(at) for at in range(5000)])
    for _ in range(18):
        node = onnx.NodeProto(attribute=[onnx.AttributeProto(g=onnx.GraphProto(node=[node]))])
    return models.model_of([node])


EXPANDING = [
    pytest.param(lambda: models.multiplied(calls=4, by_reference=True), id="an attribute that is passed down"),
    pytest.param(lambda: models.model_of([], value_info=[onnx.ValueInfoProto()] * 50_000), id="empty messages"),
    pytest.param(lambda: models.model_of([]) + delimited(7, 1, 5, 8, content=b"\1" * 400_000), id="a packed list"),
    pytest.param(nested_readers, id="names that every enclosing graph lists"),
    pytest.param(
        lambda: flatbuffer("ADD", graphs=90, uses=100), id="one node that is used many times", marks=pytest.mark.sweep
    ),
    pytest.param(
        lambda: flatbuffer("MAX_POOL_2D", graphs=30, uses=100),
        id="one layer that is used many times",
        marks=pytest.mark.sweep,
    ),
    pytest.param(
        lambda: flatbuffer("CUSTOM", custom="x" * 200, codes=50_000), id="one operator that is listed many times"
    ),
]


@pytest.mark.parametrize("expanding", EXPANDING)
def test_every_way_to_expand_is_counted(monkeypatch, in_process, expanding):
    monkeypatch.setattr(memory, "MOST_MEMORY", 8 << 20)
    content = expanding()
    assert len(content) < 1 << 19 and "once it is parsed" in refused(content)


def test_inference_of_a_small_model_has_little_memory():
    tally = Tally()
    assert "inference failed" in found(models.doubling(), tally)["layers"][0]["notes"][0]
    assert tally.borrowed < 150 << 20


@pytest.mark.parametrize("length", [1000, pytest.param(20_000, marks=pytest.mark.sweep)])
def test_inference_has_memory_in_proportion_to_the_model(length):
    tally = Tally()
    (layer,) = found(models.chain(length), tally)["layers"]
    assert (layer["input"]["shape"], layer["notes"]) == ([1, 4, 8, 8], [])
    assert tally.borrowed > (144 << 20) + 4096 * length


def test_a_long_tflite_name_is_refused():
    assert "in one name" in refused(flatbuffer("CUSTOM", custom="x" * 70_000))


def damage(content, count):
    """Copies with a few bytes changed."""
    rng = random.Random(0)
    for _ in range(count):
        changed = bytearray(content)
        for at in rng.choices(range(len(content)), k=rng.choice([1, 1, 2, 8])):
            changed[at] = rng.choice([0, 255, rng.randrange(256), changed[at] ^ 1 << rng.randrange(8)])
        yield bytes(changed)


def samples():
    body = f"""
        q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) p = Constant<value_ints=[0,0,1,1,0,0,1,1]>()
        e = Pad(a, p) b = {AVERAGE}(e) f = Relu(b) c = QuantizeLinear(f, r, z)
        d = com.microsoft.QLinearAveragePool<kernel_shape=[2,2], auto_pad="SAME_UPPER">(c, r, z, s, z)
        k = Constant<value = int64[2] {{2,3}}>() y = ReduceMax(d, k)
    """
    model = graph(body)
    typed = onnx.shape_inference.infer_shapes(model).SerializeToString()
    exported = [gathered(), graph(WITH_INDICES, constants=LISTS), graph(LP, constants=LISTS)]
    real = [path.read_bytes() for path in SHARED.glob("kws*.tflite")]
    return [
        typed,
        *(one.SerializeToString() for one in exported),
        flatbuffer("AVERAGE_POOL_2D"),
        flatbuffer("MEAN", axes=[1, 2]),
        *real,
    ]


@pytest.mark.parametrize("count", [24, pytest.param(400, marks=pytest.mark.sweep)])
def test_damaged_files_are_read_or_refused(monkeypatch, count):
    monkeypatch.setattr(shapes, "inferred", lambda model, ledger: None)
    for content in samples():
        whole, outcomes = found(content), set()
        for changed in damage(content, count):
            try:
                outcomes.add(found(changed) == whole)
            except PoolError as error:
                outcomes.add(error.parameter)
        assert outcomes - {True, False} == {"model"}
        for size in range(0, len(content) - 40, 4 * len(content) // count):
            refused(content[:size])


def test_a_pad_behind_transposes_that_may_cancel_is_skipped(in_process):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        g (uint8[1,2,4,4] x) => (uint8[1,2,4,4] y) <float s = {0.5}, uint8 z = {3}, int64[8] p = {0,0,1,1,0,0,1,1}> {
            a = DequantizeLinear(x, s, z) b = Pad(a, p)
            c = Transpose<perm=[0,2,3,1]>(b) d = Transpose<perm=[0,3,1,2]>(c)
            e = AveragePool<kernel_shape=[3,3]>(d) y = QuantizeLinear(e, s, z)
        }""")
    assert "Transpose" in only(model, "skipped")["reason"]

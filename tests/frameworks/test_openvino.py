"""OpenVINO's CPU plugin, beside its dialect, its reader and its translations."""

import math
import platform
import random
import sys

import numpy as np
import onnx.parser
import pytest

import poolhouse
from tests.cases import assert_agrees, assert_same, values

from . import snippets

sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its stub, and reports to nobody

import openvino as ov  # noqa: E402
from openvino import opset1, opset8, opset16  # noqa: E402

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are the kernels of x86")

CORE = ov.Core()
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
AUTO_PADS = {None: "explicit", "VALID": "valid", "SAME": "same_upper", "SAME_LOWER": "same_lower"}
WIDEST_VECTOR = 64


def node_of(source, p):
    if "output_size" in p:
        sizes = np.array(p["output_size"], np.int32)
        if p["op"] == "max":
            return opset16.adaptive_max_pool(source, sizes, "i32")
        return opset16.adaptive_avg_pool(source, sizes)
    rank = len(p["ksize"])
    begins, ends = zip(*p.get("explicit_paddings", [[0, 0]] * rank), strict=True)
    window = {"kernel_shape": p["ksize"], "strides": p["strides"], "dilations": p.get("dilations", [1] * rank)}
    window |= {"pads_begin": list(begins), "pads_end": list(ends), "auto_pad": AUTO_PADS[p.get("padding")]}
    window["rounding_type"] = p["variant"] if p.get("ceil_mode") else "floor"
    if p["op"] == "max":
        return opset16.max_pool(source, **window)
    return opset16.avg_pool(source, exclude_pad=not p["count_include_pad"], **window)


def model_of(x, p):
    source = opset16.parameter(x.shape, x.dtype)
    return ov.Model(node_of(source, p).outputs()[: 1 + p.get("return_indices", False)], [source])


def run(x, p):
    y, *indices = CORE.compile_model(model_of(x, p), "CPU", SETTINGS)(x).to_tuple()
    return (y, indices[0].astype(np.int64)) if indices else y


def sliding(draw, sizes, op):
    ksize = [min(size, draw.choice([1, 2, 2, 3, 3, 7, 14])) for size in sizes]
    p = {"ksize": ksize, "strides": [draw.randint(1, 3) for _ in sizes], "ceil_mode": draw.random() < 0.6}
    p |= {"count_include_pad": draw.random() < 0.6} if op == "avg" else {}
    if draw.random() < 0.25:
        p["dilations"] = [draw.randint(1, 2 if 2 * k - 1 <= size else 1) for k, size in zip(ksize, sizes, strict=True)]
    if draw.random() < 0.3:
        return p | {"padding": draw.choice(["SAME", "SAME_LOWER", "VALID"])}
    pads = [[draw.randrange(k), draw.randrange(k)] for k in ksize]
    return p | ({"explicit_paddings": pads} if draw.random() < 0.7 else {})


def layer(seed, op, dtypes):
    """The input has NaN and infinities wherever docs/reference/dialects.md lists no departure for them."""
    draw = random.Random(f"{op} {seed}")
    dtype, rank = draw.choice(dtypes), draw.choice([1, 2, 2, 3])
    sizes = [draw.randint(1, {1: 40, 2: 15, 3: 7}[rank]) for _ in range(rank)]
    p = {"op": op, "dialect": "openvino", "variant": draw.choice(["ceil_torch", "ceil"])}
    if draw.random() < 0.2:
        p["output_size"] = [draw.randint(1, 5) for _ in sizes]
    else:
        p |= sliding(draw, sizes, op)
    is_global = set(p.get("output_size", ())) == {1}
    if op == "max" and draw.random() < 0.3 and (dtype == "float32" or "output_size" in p):
        p["return_indices"] = True
    if op == "avg" and dtype == "float32" and not is_global:
        p["summation"] = "row_major"
    specials = dtype == "float32" and not is_global and ("output_size" in p or "return_indices" not in p)
    return values(draw, [draw.randint(1, 2), draw.choice([1, 3, 8, 17, 70]), *sizes], dtype, specials), p


def accepted(op, dtypes, count):
    for seed in range(count):
        x, p = layer(seed, op, dtypes)
        try:
            yield x, p, poolhouse.pool(x, **p)
        except poolhouse.PoolError as error:
            assert error.parameter in ("ceil_mode", "dilations", "explicit_paddings"), p


def differs_in(dialect, x, p, y):
    return not np.array_equal(poolhouse.pool(x, **p | {"dialect": dialect, "variant": None}), y, equal_nan=True)


def test_maxima_and_indices():
    indexed = longer = 0
    for x, p, ours in accepted("max", ["float32"] * 3 + ["int8", "uint8"], 400):
        assert_same(ours, run(x, p), p, any_zero=True)
        indexed += "return_indices" in p
        longer += np.shape(ours) != np.shape(poolhouse.pool(x, **p | {"variant": None}))
    assert indexed >= 50 and longer >= 20


def test_float_averages():
    counted_overhang = 0
    for x, p, ours in accepted("avg", ["float32"], 350):
        assert_agrees(ours, run(x, p), x, p)
        counted_overhang += p["variant"] == "ceil_torch" and differs_in("onnx", x, p, ours)
    assert counted_overhang >= 5


def test_averages_of_bytes():
    """A tensor that is smaller than a vector gets another kernel on some CPUs, which divides. A global average is
    compiled as a ReduceMean, whose sum saturates."""
    compared = 0
    for x, p, ours in accepted("avg", ["int8", "uint8"], 250):
        if math.prod(map(min, x.shape, ours.shape)) >= WIDEST_VECTOR and set(p.get("output_size", ())) != {1}:
            assert_same(ours, run(x, p), p)
            compared += 1
    assert compared >= 100


@pytest.mark.parametrize(
    ("window", "multiplies"),
    [({"ksize": [14]}, True), ({"ksize": [14], "dilations": [2]}, False), ({"output_size": [4]}, False)],
)
def test_only_a_plain_average_of_bytes_multiplies_by_the_reciprocal(window, multiplies):
    """With a divisor of 14, that product moves some halves."""
    x = np.random.default_rng(0).integers(0, 256, (2, 200, 56), np.uint8)
    p = {"op": "avg", "dialect": "openvino", "count_include_pad": False, **window}
    p |= {"strides": [14]} if "ksize" in p else {}
    assert_same(poolhouse.pool(x, **p), y := run(x, p))
    assert differs_in("onnx", x, p, y) == multiplies


@pytest.mark.parametrize(("operator", "variant"), [("MaxPool", "ceil"), ("AveragePool", "ceil_torch")])
def test_the_variant_that_an_imported_onnx_layer_gets(operator, variant):
    graph = (
        f"g (float[1,2,3] x) => (float[A,B,C] y) {{ y = {operator}<kernel_shape=[2], strides=[2], ceil_mode=1>(x) }}"
    )
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> {graph}')
    (node,) = (one for one in CORE.read_model(model.SerializeToString()).get_ops() if "Pool" in one.get_type_name())
    assert poolhouse.parse(node)["params"].get("variant", "ceil_torch") == variant


def test_the_index_of_the_lowest_byte_is_why_audit_leaves_it_unproven():
    x = np.array([[[1, 2, 0, 0]]], np.uint8)
    p = {"op": "max", "dialect": "openvino", "ksize": [2], "strides": [2], "return_indices": True}
    assert (run(x, p)[1].tolist(), poolhouse.pool(x, **p)[1].tolist()) == ([[[1, 0]]], [[[1, 2]]])
    assert snippets.check_layer(x, p, "openvino")


@pytest.mark.parametrize("op", ["max", "avg"])
def test_a_node_and_its_saved_xml_are_parsed(op, tmp_path):
    for x, p, want in accepted(op, ["float32", "int8"], 40):
        model, rest = model_of(x, p), {name: p[name] for name in ("return_indices", "summation") if name in p}
        ov.save_model(model, tmp_path / "model.xml", compress_to_fp16=False)
        (node,) = (one for one in model.get_ops() if "Pool" in one.get_type_name())
        for given in (node, (tmp_path / "model.xml").read_text()):
            found = poolhouse.parse(given)
            assert (found["warnings"], found["input"]) == ([], {"shape": list(x.shape), "dtype": x.dtype.name})
            assert_same(poolhouse.pool(x, **found["params"], **rest), want, p)


@pytest.mark.parametrize(
    "call",
    [
        "opset1.max_pool(x, [2], [1], [0], [3], 'ceil')",
        "opset8.max_pool(x, [2], [2], [1], [0], [3], 'ceil')",
        "opset16.max_pool(data=x, strides=[2], dilations=[1], pads_begin=[1], pads_end=[1], kernel_shape=[2])",
        "opset1.avg_pool(x, [2], [1], [1], [3], False, 'ceil')",
        "opset16.avg_pool(x, [2], [1], [1], [3], True, 'floor', 'same_lower', [2])",
        "opset8.adaptive_avg_pool(x, [3])",
    ],
)
def test_calls_are_parsed(call):
    x = values(random.Random(0), (1, 3, 10), "float32", specials=False)
    source = opset16.parameter(x.shape, x.dtype)
    node = eval(call, {"x": source, "opset1": opset1, "opset8": opset8, "opset16": opset16})
    want = CORE.compile_model(ov.Model([node.output(0)], [source]), "CPU", SETTINGS)(x)[0]
    for found in (poolhouse.parse(call), poolhouse.parse("ops." + call.partition(".")[2], dialect="openvino")):
        assert_same(poolhouse.pool(x, summation="row_major", **found["params"]), want)


@pytest.mark.parametrize("to", ["openvino", "openvino/ceil", "onnx", "pytorch", "tflite", "tensorflow", "tosa"])
def test_a_kept_last_window_and_counted_overhang_are_translated(to):
    p = {"dialect": "openvino", "variant": "ceil", "ksize": 2, "strides": 2, "explicit_paddings": 1, "ceil_mode": True}
    for dtype, more in [
        ("float32", {"op": "max"}),
        ("int8", {"op": "max", "input_scale": 0.1}),
        ("int16", {"op": "max"}),
        ("float32", {"op": "avg", "count_include_pad": True}),
        ("uint8", {"op": "avg", "count_include_pad": True, "ksize": 3}),
    ]:
        assert snippets.check_layer(values(random.Random(0), (1, 3, 5, 6), dtype, specials=False), p | more, to)


def test_a_graph_has_the_models_operators(monkeypatch):
    models, real = [], ov.compile_model
    monkeypatch.setattr(ov, "compile_model", lambda *given: models.append(given[0]) or real(*given))
    x = values(random.Random(0), (1, 6, 6, 3), "uint8")
    for source in ("tflite", "qnnpack", "pytorch", "onnx"):
        p = {"op": "avg", "dialect": source, "data_format": "NHWC", "ksize": 2, "input_scale": 0.3}
        found = poolhouse.translate(x.shape, x.dtype, to="openvino", input_zero_point=9, **p)
        exec(found["snippet"], scope := {})
        scope["pool"](x)
        names = [node.get_type_name() for node in models.pop().get_ops()]
        listed = [one["name"] for one in found["operators"] for _ in range(one.get("times", 1))]
        assert sorted(name for name in names if name not in ("Parameter", "Constant", "Result")) == sorted(listed)

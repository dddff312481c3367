"""What audit and translate advise, beside the real runtimes."""

import random

import numpy as np
import onnx
import onnxruntime
import pytest

import poolhouse
from poolhouse._frameworks import RUNTIMES
from tests.cases import assert_same
from tests.core.porting.test_translate import every_sum

from . import runtimes, snippets


def run(form, x):
    scope = {}
    exec(form["snippet"], scope)
    return snippets.as_array(scope["pool"](x))


def quantized(pool, shape, scales, opset=19, constants=""):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : {opset}]>
        g (uint8{list(shape)} x) => (uint8[] y)
        <float s = {{{scales[0]}}}, float r = {{{scales[1]}}}, uint8 z = {{0}}{constants}>
        {{ a = DequantizeLinear(x, s, z) b = {pool} y = QuantizeLinear(b, r, z) }}""")
    return model.SerializeToString()


def by_default(model, x):
    return onnxruntime.InferenceSession(model).run(None, {"x": x})[0]


@pytest.mark.parametrize("seed", range(60))
def test_an_activation_whose_bound_is_halfway(seed):
    draw = random.Random(seed)
    ends = np.iinfo(draw.choice(["int8", "uint8"]))
    ksize, strides = ([draw.randint(1, most) for _ in "HW"] for most in (4, 3))
    activation, bound = draw.choice([("RELU6", 6), ("RELU_N1_TO_1", 1)])
    p = {"op": "max", "ksize": ksize, "strides": strides, "activation": activation}
    p["padding"] = draw.choice(["VALID", "SAME"])
    p |= {"input_scale": bound / (draw.randint(0, 99) + 0.5), "input_zero_point": draw.randint(ends.min, ends.max)}
    x = np.broadcast_to(np.arange(ends.min, ends.max + 1, dtype=ends.dtype), (1, 4, 4, 256)).copy()
    want = runtimes.litert(x, p)
    (layer,) = poolhouse.audit(runtimes.tflite_model(x, p).flatbuffer(), to=["tflite", "onnx"])["layers"]
    assert_same(poolhouse.pool(x, **layer["params"]), want)
    assert layer["targets"]["tflite"]["exact"] == np.array_equal(runtimes.litert_reference(x, p), want)
    for target in layer["targets"].values():
        assert_same(run(target["translation"], x), want)
    assert snippets.check_layer(x, p | {"dialect": "tflite"}, "tflite")


def test_no_form_copies_the_fused_kernels_overhang():
    x = np.full((1, 1, 1, 3), 100, np.uint8)
    pool = "AveragePool<kernel_shape=[1,2], strides=[1,2], ceil_mode=1, count_include_pad=1>(a)"
    model = quantized(pool, x.shape, (0.1, 0.1))
    assert by_default(model, x).ravel().tolist() == [100, 50]
    (layer,) = poolhouse.audit(model, to=["tensorflow", "tflite", "pytorch", "onnx", "onnx/fused", "tosa"])["layers"]
    assert layer["fault"] and not layer["targets"]["onnx/fused"]["exact"]
    for target in layer["targets"].values():
        for form in filter(None, [target["translation"], target["translation"]["plain"]]):
            assert run(form, x).ravel().tolist() == [100, 100]


def test_no_exact_is_contradicted_by_the_order_of_a_mean():
    draw, contradicted, exact = np.random.default_rng(0), 0, 0
    for side in (2, 3, 4, 5, 6, 7) * 3:
        x, scale = draw.integers(0, 256, (64, 256, side, side), np.uint8), round(draw.uniform(0.01, 0.3), 4)
        scales = scale, draw.choice([scale, round(scale * 0.77, 5)])
        model = quantized("ReduceMean(a, axes)", x.shape, scales, constants=", int64[2] axes = {2,3}")
        (layer,) = poolhouse.audit(model, to=["onnx", "onnx/fused", "tflite"])["layers"]
        want = by_default(model, x)
        contradicted += not np.array_equal(poolhouse.pool(x, **layer["params"]), want)
        for name, target in layer["targets"].items():
            form = target["translation"]
            assert np.abs(run(form, x).astype(int) - want).max() <= (0 if form["exact"] else form["bound"]["absolute"])
            if target.get("exact"):
                assert_same(poolhouse.pool(x, **layer["params"] | RUNTIMES[name].params), want)
                exact += 1
    assert contradicted and exact


@pytest.mark.parametrize("to", ["onnx", "onnx/fused", "pytorch", "tensorflow"])
def test_a_global_average_is_exact_on_every_sum(to):
    draw, short = random.Random(0), 0
    for _ in range(12):
        p = {"op": "avg", "output_size": 1, "input_zero_point": -128, "output_zero_point": -128}
        p |= {"input_scale": draw.uniform(0.005, 0.05), "output_scale": draw.uniform(0.001, 0.05)}
        x, p = every_sum(draw.randint(2, 8), "int8"), p | RUNTIMES["tflite/mean_xnnpack"].params
        form = poolhouse.translate(x.shape, x.dtype, to=to, **p)
        if form["exact"]:
            assert_same(run(form, x), runtimes.litert(x, p))
            short += form["plain"] is None
    assert short

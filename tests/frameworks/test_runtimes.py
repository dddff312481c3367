"""Seeded hard layers, beside the runtimes as people run them. The tolerances are those of test_live.py."""

import os
import pickle
import platform
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import poolhouse
from tests.cases import assert_agrees, assert_same

from . import hard_layers, runtimes

BYTES = ["int8", "uint8"]
MICRO_TYPES = ["int8", "int8", "int16", "float32"]
LITERT_TYPES = [*BYTES, *BYTES, "int16", "float32"]
TOSA_FLOATS = ["float32", "float16", "bfloat16"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are the kernels of x86")


def ours(runtime, x, p):
    dialect, _, variant = runtime.partition("/")
    return poolhouse.pool(x, dialect=dialect, variant=variant or None, **p)


def layers(make, runtime, count=2000):
    """Those of the seeds' layers that are not refusals."""
    for seed in range(count):
        x, p = make(random.Random(seed))
        try:
            ours(runtime, x, p)
        except poolhouse.PoolError:
            continue
        yield x, p


def check(runtime, answers, least, unlike=None):
    """The layers must also be hard enough to tell `runtime` from the one it is `unlike`."""
    compared = told_apart = 0
    for x, p, want in answers:
        if want is not None:
            assert_agrees(ours(runtime, x, p), want, x, p | {"dialect": runtime.partition("/")[0]})
            compared += 1
            told_apart += bool(unlike and x.itemsize == 1 and (ours(unlike, x, p) != want).any())
    assert compared >= least
    assert not unlike or told_apart >= 20


def answered(run, make, runtime, count=2000):
    return ((x, p, run(x, p)) for x, p in layers(make, runtime, count))


def test_a_default_onnxruntime_session():
    make = partial(hard_layers.onnx, dtypes=[*BYTES * 3, "int16", "uint16", "float32"])
    check("onnx/fused", answered(runtimes.onnxruntime, make, "onnx/fused"), 1600, unlike="onnx")


def onnx_averages(dtype):
    return partial(hard_layers.onnx, dtypes=[dtype], ops=["avg"])


def test_uint8_inside_a_model_is_fused():
    run = partial(runtimes.onnxruntime, quantizes_input=True, dequantizes_output=True)
    check("onnx/fused", answered(run, onnx_averages("uint8"), "onnx/fused", 400), 250, unlike="onnx")


@on_x86
def test_int8_inside_a_model_is_fused_as_uint8():
    def answers():
        for x, p in layers(onnx_averages("int8"), "onnx/fused", 400):
            y = runtimes.onnxruntime(x, p, quantizes_input=True, dequantizes_output=True)
            if y is not None:
                yield x, p | {"as_uint8": True}, y

    check("onnx/fused", answers(), 250, unlike="onnx")


@on_x86
@pytest.mark.parametrize("side", ["quantizes_input", "dequantizes_output"])
def test_int8_with_one_side_rewritten_is_not_fused(side):
    run = partial(runtimes.onnxruntime, **{side: True})
    sliding = ((x, p, run(x, p)) for x, p in layers(onnx_averages("int8"), "onnx", 400) if "ksize" in p)
    check("onnx", sliding, 200, unlike="onnx/fused")


def test_tflite_micros_pooling_operators():
    make = partial(hard_layers.tflite_pool, dtypes=MICRO_TYPES)
    check("tflite", answered(runtimes.tflite_micro, make, "tflite"), 1900)


def test_a_default_interpreters_pooling_operators():
    """The params of a clamped 8-bit max are audit's, which have the interpreter's own bounds."""

    def answers():
        for x, p in layers(partial(hard_layers.tflite_pool, dtypes=LITERT_TYPES), "tflite"):
            y = runtimes.litert(x, p)
            if p["op"] == "max" and x.itemsize == 1 and p["activation"] != "NONE":
                (layer,) = poolhouse.audit(runtimes.tflite_model(x, p).flatbuffer(), to="tflite")["layers"]
                p = {name: value for name, value in layer["params"].items() if name != "dialect"}
            yield x, p, y

    check("tflite", answers(), 1900)


@pytest.mark.parametrize(("run", "dtypes"), [("litert_reference", LITERT_TYPES), ("tflite_micro", MICRO_TYPES)])
def test_mean_on_the_reference_kernels(run, dtypes):
    make = partial(hard_layers.tflite_mean, dtypes=dtypes, summation="row_major")
    check("tflite/mean", answered(getattr(runtimes, run), make, "tflite/mean"), 2000, unlike="tflite/mean_xnnpack")


def test_mean_in_a_default_interpreter():
    answers = answered(runtimes.litert, partial(hard_layers.tflite_mean, dtypes=LITERT_TYPES), "tflite/mean_xnnpack")
    check("tflite/mean_xnnpack", answers, 2000, unlike="tflite/mean")


def test_tosas_reference_model():
    make = partial(hard_layers.tosa, dtypes=["int8", "int8", "int16", *TOSA_FLOATS])
    check("tosa", answered(runtimes.tosa, make, "tosa"), 2000, unlike="qnnpack")


def test_tosa_ignores_nan_as_tensorflow_does_unless_nothing_else_is_there():
    ignored = 0
    for x, p in layers(partial(hard_layers.tosa, dtypes=TOSA_FLOATS, ops=["max"]), "tensorflow", 300):
        want = runtimes.tosa(x, p, nan_mode="IGNORE")
        has_a_number = ours("tosa", (x.astype(np.float32) > -np.inf).astype(np.int8), p) == 1
        assert_same(ours("tensorflow", x, p)[has_a_number], want[has_a_number], p, any_zero=True)
        ignored += np.isnan(ours("tosa", x, p)[has_a_number]).any()
    assert ignored >= 20


def test_pytorch_on_avx512(tmp_path):
    """PyTorch chooses its kernels once, and conftest.py has chosen AVX2 for this process."""
    given, file = list(layers(hard_layers.pytorch, "pytorch/avx512", 1500)), tmp_path / "layers"
    file.write_bytes(pickle.dumps(given))
    environment = {name: value for name, value in os.environ.items() if name != "ATEN_CPU_CAPABILITY"}
    script = Path(__file__).with_name("pytorch_process.py")
    subprocess.run([sys.executable, script, file], env=environment, check=True, timeout=300)
    kernels, answers = pickle.loads(file.read_bytes())
    if kernels != "AVX512":
        pytest.skip("this CPU lacks AVX-512")
    answers = ((x, p, y) for (x, p), y in zip(given, answers, strict=True))
    check("pytorch/avx512", answers, 1300, unlike="pytorch")

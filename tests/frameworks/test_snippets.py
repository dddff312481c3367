"""Each snippet that `translate` writes runs with default settings, and gives the source's answer if called exact.
If not, it keeps to the bound that it states."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from poolhouse._frameworks import RUNTIMES

from . import snippets

SEEDS = range(30)


def has_avx512():
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and {"avx512f", "avx512bw", "avx512vl", "avx512dq"} <= set(cpu.read_text().split())


@pytest.mark.parametrize("to", [name for name in RUNTIMES if name != "pytorch/avx512"])
@pytest.mark.parametrize("source", RUNTIMES)
def test_snippets(source, to):
    seeds = SEEDS[:6] if to.startswith("openvino") else SEEDS  # OpenVINO is slow to compile a model.
    exact, faults = snippets.check(source, to, seeds)
    assert not faults, "\n".join(faults)
    assert exact if to == "qnnpack" else sum(exact) >= len(seeds) / 2


@pytest.mark.skipif(not has_avx512(), reason="needs AVX-512")
def test_pytorch_on_avx512():
    """PyTorch chooses its kernels once for a process."""
    command = [sys.executable, "-m", "tests.frameworks.snippets", str(len(SEEDS))]
    env = os.environ | {"ATEN_CPU_CAPABILITY": "avx512"}
    done = subprocess.run(command, env=env, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("source", RUNTIMES)
def test_onnx_is_exact_without_optimization_too(source):
    def unoptimized(snippet):
        options = "options = onnxruntime.SessionOptions()\n"
        options += "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL\n"
        assert snippet.count("String())") == 1
        return snippet.replace("session = ", f"{options}session = ").replace("String())", "String(), options)")

    exact, faults = snippets.check(source, "onnx", SEEDS, unoptimized)
    assert not faults, "\n".join(faults)
    assert sum(exact) >= len(SEEDS)


@pytest.mark.parametrize("to", ["onnx", "onnx/fused"])
def test_a_padded_window_of_the_inputs_size_is_not_global(to):
    x = snippets.values(random.Random(0), (8, 6, 6, 64), "uint8")
    p = {"op": "avg", "dialect": "qnnpack", "ksize": 6, "strides": 1, "padding": "SAME", "input_scale": 0.3}
    assert snippets.check_layer(x, p, to)


@pytest.mark.parametrize("to", ["tensorflow", "tflite", "pytorch", "onnx", "tosa"])
def test_large_tables_of_divisors(to):
    x = snippets.values(random.Random(0), (1, 40, 50, 3), "uint8")
    p = {"op": "avg", "dialect": "qnnpack", "ksize": 4, "strides": 1, "padding": "SAME", "count_include_pad": False}
    assert snippets.check_layer(x, p | {"input_scale": 0.3, "input_zero_point": 9, "output_scale": 0.2}, to)


@pytest.mark.parametrize("side", [6, 60])
def test_each_of_two_divisions_in_tosa_has_its_own_constants(side):
    """The larger input's divisors are a Table."""
    x = snippets.values(random.Random(0), (1, 4, side, side), "uint8")
    p = {"op": "avg", "dialect": "onnx", "ksize": [2, 3], "strides": 2, "explicit_paddings": 1, "input_scale": 0.1}
    assert snippets.check_layer(x, p, "tosa")

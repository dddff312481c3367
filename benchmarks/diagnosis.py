"""How long `compare` takes to find that no runtime and no slip gives an output, on a tensor of ResNet's stem."""

import functools
import time

import numpy as np

import poolhouse

from .timing import machine, table

STEM = (1, 112, 112, 64)
LAYER = {"dialect": "tflite", "ksize": 3, "strides": 2, "padding": "SAME"}
QUANTIZED = {"input_scale": 0.05, "input_zero_point": -3}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def row(dtype, op):
    random, params = np.random.default_rng(0), LAYER | {"op": op} | (QUANTIZED if dtype == "int8" else {})
    x = random.uniform(-128, 127, STEM).astype(dtype)
    right, cells = poolhouse.pool(x, **params), []
    for share in (1, 0.01, 0.0001):
        noise = random.uniform(-128, 127, right.shape).astype(dtype)
        expected = np.where(random.random(right.shape) < share, noise, right)
        call = functools.partial(poolhouse.compare, x, expected=expected, **params)
        report = call()
        assert not report["runtimes"] and not report["slips"]
        cells.append(f"{1000 * min(cpu_seconds(call) for _ in range(3)):.0f}")
    return [f"{dtype} {op}", *cells]


def main():
    rows = [row(dtype, op) for dtype in ("int8", "float32") for op in ("avg", "max")]
    print(f"{machine()}; milliseconds of CPU time\n")
    print(table(["layer", "all cells wrong", "1 in 100", "1 in 10,000"], rows))


if __name__ == "__main__":
    main()

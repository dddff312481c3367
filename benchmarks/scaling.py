"""How cost grows with the window, the threads and the size, and what a call costs when there is no work."""

import functools
import multiprocessing
import time
import timeit
from pathlib import Path

import numpy as np

import poolhouse

from .layers import MODELS, sample
from .timing import best_times, table


def prepared(x, threads=1, **params):
    plan = poolhouse.Plan(**params)
    return functools.partial(plan, x, plan(x), threads)


def window_growth():
    rows = []
    for op, dtype in (("max", "float32"), ("max", "uint8"), ("avg", "uint8"), ("avg", "int16")):
        row = [f"{op} {dtype}"]
        for layout, shape in (("HW", (1024, 1024)), ("HWC", (512, 512, 3)), ("HWC", (256, 256, 32))):
            x, layer = sample(shape, dtype), {"op": op, "strides": 1, "padding": "SAME", "data_format": layout}
            times = best_times({ksize: prepared(x, ksize=ksize, **layer) for ksize in (9, 101)})
            row.append(f"{times[101] / times[9]:.1f}x")
        rows.append(row)
    return table(["101x101 over 9x9", "1024x1024", "512x512x3", "256x256x32"], rows)


def threads():
    rows = []
    for layer in MODELS:
        x = sample(layer.shape, layer.dtype)
        times = best_times({count: prepared(x, count, **layer.params) for count in (1, 2)}, rounds=6)
        rows.append(
            [
                layer.name,
                f"{layer.dtype} {layer.layout}",
                f"{times[1]:.0f}",
                f"{times[2]:.0f}",
                f"{times[1] / times[2]:.2f}x",
            ]
        )
    time.sleep(0.1)  # the time that a running thread has used is counted late
    idle = time.process_time()
    time.sleep(1)
    idle = time.process_time() - idle
    return (
        table(["layer", "type", "1 thread", "2 threads", "gain"], rows)
        + f"\n\nCPU time in an idle second: {idle * 1e3:.1f} ms."
    )


def overhead():
    x, plan = sample((1, 4, 4, 1), "float32"), poolhouse.Plan(op="max", ksize=2)
    calls = {
        "plan(x)": lambda: plan(x),
        "pool(x, ...)": lambda: poolhouse.pool(x, op="max", ksize=[2, 2], padding="SAME"),
    }
    return table(
        ["call on 4x4", "microseconds"],
        [[name, f"{min(timeit.repeat(call, number=10_000)) * 100:.2f}"] for name, call in calls.items()],
    )


def _peak_kib():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _forward(height, params):
    x = np.ones((1, height, 1024, 16), np.uint8)
    plan = poolhouse.Plan(**params)
    plan(x[:, :64])
    out = np.ones(poolhouse.output_shape(x.shape, x.dtype, **params)["shape"], np.uint8)
    return lambda: plan(x, out, 1)


def _backward(height, params):
    """The gradient, or with indices, unpooling."""
    x, out = np.ones((2, 1, 16, height, 256), np.float32)
    pooled = poolhouse.pool(x, dialect="pytorch", **params)
    function, inputs = (poolhouse.unpool, pooled) if isinstance(pooled, tuple) else (poolhouse.gradient, (x, pooled))
    return lambda: function(*inputs, out=out, threads=1, dialect="pytorch", **params)


def _at_size(prepare, height, params):
    """In a process of its own, whose peak memory nothing else has raised."""
    call = prepare(height, params)
    before = _peak_kib()
    microseconds = best_times({"": call})[""]
    return f"{microseconds / 1e3:.1f} ms, {_peak_kib() - before} KiB"


def size():
    layers = {
        "avg 3/1 SAME": {"op": "avg", "ksize": 3, "strides": 1, "padding": "SAME"},
        "max 25/2 SAME to NCHW": {"op": "max", "ksize": 25, "strides": 2, "padding": "SAME", "output_format": "NCHW"},
    }
    backward = {
        "gradient of max 3/2": {"op": "max", "ksize": 3, "strides": 2},
        "gradient of avg 3/1": {"op": "avg", "ksize": 3, "strides": 1},
        "unpool of max 2/2": {"op": "max", "ksize": 2, "return_indices": True},
    }
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as apart:
        rows = [
            [name, *(apart.apply(_at_size, (prepare, height, params)) for height in (4096, 40960))]
            for prepare, some in ((_forward, layers), (_backward, backward))
            for name, params in some.items()
        ]
    return table(["time, and memory beyond input and output", "64 MiB", "640 MiB"], rows)


if __name__ == "__main__":
    print(window_growth(), threads(), overhead(), size(), sep="\n\n")

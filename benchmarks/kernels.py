"""Time every layer on poolhouse, on each framework and as a plain copy, on one thread, in one run."""

import argparse
import functools
import json
import sys
from pathlib import Path

import numpy as np

import poolhouse

from .layers import MODELS, generated, sample
from .peers import litert, onnxruntime, openvino, pytorch, tensorflow
from .timing import best_times, geometric_mean, machine

PEERS = {
    "LiteRT": litert.prepare,
    "ONNX Runtime": onnxruntime.prepare,
    "OpenVINO": openvino.prepare,
    "PyTorch": pytorch.prepare,
    "QNNPACK": functools.partial(pytorch.prepare, engine="qnnpack"),
    "TensorFlow": tensorflow.prepare,
}


def agrees(layer, theirs, ours):
    """Integer averages may be a step apart, as each framework rounds its own way."""
    tolerance = 0 if layer.op == "max" else 1e-5 if layer.dtype == "float32" else 1
    return theirs.shape == ours.shape and np.abs(theirs.astype(np.float64) - ours).max() <= tolerance


def measure(layer):
    """Microseconds by name. A peer that cannot run the layer, or gets it wrong, is left out."""
    x, plan = sample(layer.shape, layer.dtype), poolhouse.Plan(**layer.params)
    y = plan(x)
    calls = {"poolhouse": functools.partial(plan, x, y.copy(), 1)}
    for name, prepare in PEERS.items():
        try:
            run, fetch = prepare(layer, x)
            run()
        except Exception as error:  # each framework has its own way to say "unsupported"
            print(f"  {name} cannot run {layer}: {str(error)[:80]!r}", file=sys.stderr)
            continue
        if agrees(layer, fetch(), y):
            calls[name] = run
        else:
            print(f"  {name} gives another answer for {layer}", file=sys.stderr)
    source = np.ones((x.nbytes + y.nbytes) // 2, np.uint8)
    return best_times(calls | {"copy": functools.partial(np.copyto, source.copy(), source)})


def fastest_peer(times):
    return min((name for name in times if name in PEERS), key=times.get)


def speedup(times):
    return times[fastest_peer(times)] / times["poolhouse"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--count", type=int, default=100, help="seeded layers, after those of real models")
    parser.add_argument("--save", type=Path, help="a JSON file for `python -m benchmarks.report`")
    args = parser.parse_args()
    rows = []
    for layer in MODELS + generated(args.count, args.seed):
        times = measure(layer)
        peer, gain = fastest_peer(times), speedup(times)
        rows.append({"name": layer.name, "layer": str(layer), "times": times, "peer": peer, "speedup": gain})
        print(
            f"{layer.name:12} {layer!s:54} {times['poolhouse']:8.1f} {peer:>12} {times[peer]:8.1f} {gain:6.2f}x",
            flush=True,
        )
    gains = [row["speedup"] for row in rows]
    print(f"{machine()}: geometric mean {geometric_mean(gains):.2f}x, least {min(gains):.2f}x")
    if args.save:
        args.save.write_text(json.dumps({"machine": machine(), "peers": list(PEERS), "rows": rows}))


if __name__ == "__main__":
    main()

"""Time every layer on poolhouse, on each framework and as a plain copy, in one run."""

import argparse
import functools
import json
import sys
from pathlib import Path

import numpy as np

import poolhouse

from .layers import groups, sample
from .peers import litert, onnxruntime, openvino, pytorch, tensorflow
from .timing import best_times, machine, summary, wait_for_idle_threads

PEERS = {
    "LiteRT": (litert, {}),
    "ONNX Runtime": (onnxruntime, {}),
    "OpenVINO": (openvino, {}),
    "PyTorch": (pytorch, {}),
    "QNNPACK": (pytorch, {"engine": "qnnpack"}),
    "TensorFlow": (tensorflow, {}),
}


def agrees(layer, theirs, ours):
    """Integer averages may be a step apart, as each framework rounds its own way."""
    tolerance = 0 if layer.op == "max" else 1e-5 if layer.dtype == "float32" else 1
    return theirs.shape == ours.shape and np.abs(theirs.astype(np.float64) - ours).max() <= tolerance


def working_forms(name, layer, x, y, threads):
    """A peer's calls by form, without those that it cannot run or gets wrong."""
    (peer, options), calls = PEERS[name], {}
    for form in peer.GLOBAL_FORMS if layer.is_global_average else ["window"]:
        try:
            run, fetch = peer.prepare(layer, x, threads, form, **options)
            run()
        except Exception as error:  # each framework has its own way to say "unsupported"
            print(f"  {name} ({form}) cannot run {layer}: {str(error)[:80]!r}", file=sys.stderr)
            continue
        if agrees(layer, fetch(), y):
            calls[form] = run
        else:
            print(f"  {name} ({form}) gives another answer for {layer}", file=sys.stderr)
    return calls


def measure(layer, threads=1):
    """Microseconds by name, each peer in its quickest form. The copy is on one thread."""
    x, plan = sample(layer.shape, layer.dtype), poolhouse.Plan(**layer.params)
    y = plan(x, threads=threads)
    settle = wait_for_idle_threads if threads > 1 else lambda: None
    calls = {"poolhouse": functools.partial(plan, x, y.copy(), threads)}
    for name in PEERS:
        forms = working_forms(name, layer, x, y, threads)
        if len(forms) > 1:
            settle()
            trial = best_times(forms, seconds=0.003, rounds=2)
            calls[name] = forms[min(trial, key=trial.get)]
        elif forms:
            (calls[name],) = forms.values()
    source = np.ones((x.nbytes + y.nbytes) // 2, np.uint8)
    calls["copy"] = functools.partial(np.copyto, source.copy(), source)
    return best_times(calls, seconds=0.012, before_turn=settle)


def fastest_peer(times):
    return min((name for name in times if name in PEERS), key=times.get)


def speedup(times):
    return times[fastest_peer(times)] / times["poolhouse"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--count", type=int, default=100, help="layers in the generated group")
    parser.add_argument("--groups", nargs="+", choices=list(groups()), default=list(groups()))
    parser.add_argument("--threads", type=int, default=1, help="for poolhouse and for every peer")
    parser.add_argument("--save", type=Path, help="a JSON file for `python -m benchmarks.report`")
    args = parser.parse_args()
    rows, layers = [], groups(args.count, args.seed)
    for group in args.groups:
        for layer in layers[group]:
            times = measure(layer, args.threads)
            peer, gain = fastest_peer(times), speedup(times)
            row = {"group": group, "name": layer.name, "layer": str(layer), "is_global": layer.is_global_average}
            rows.append(row | {"times": times, "peer": peer, "speedup": gain})
            print(
                f"{layer.name:22} {layer!s:64} {times['poolhouse']:8.1f} {peer:>12} {times[peer]:8.1f} {gain:6.2f}x",
                flush=True,
            )
    print(f"{machine()}; threads: {args.threads}")
    for group, one in summary(rows).items():
        print(f"{group}: {one.count} layers, geometric mean {one.mean:.2f}x, least {one.least:.2f}x")
    if args.save:
        run = {"machine": machine(), "threads": args.threads, "peers": list(PEERS), "rows": rows}
        args.save.write_text(json.dumps(run))


if __name__ == "__main__":
    main()

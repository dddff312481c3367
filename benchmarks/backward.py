"""Time `gradient` and `unpool` beside PyTorch and TensorFlow, on the layers of real architectures in both layouts."""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import sys

import numpy as np

import poolhouse

from .layers import collected, sample
from .peers import backward
from .timing import best_times, geometric_mean, machine, table

PEERS = {"PyTorch": backward.pytorch_gradient, "TensorFlow": backward.tensorflow_gradient}


def real_layers():
    """Each distinct layer as float32, in each layout."""
    pairs = itertools.product(collected(), ["NCHW", "NHWC"])
    layers = (dataclasses.replace(layer, dtype="float32", layout=layout) for layer, layout in pairs)
    return list({str(layer): layer for layer in layers}.values())


def race(layer, ours, peers):
    """Microseconds for poolhouse, and for the quickest form of any peer that gives the same answer."""
    want, calls = ours(), {"poolhouse": ours}
    for name, forms in peers.items():
        for form, (call, as_array) in forms.items():
            try:
                got = as_array(call())
            except RuntimeError as error:
                print(f"  {name} ({form}) cannot run {layer}: {str(error)[:80]!r}", file=sys.stderr)
                continue
            if got.shape == want.shape and np.abs(got - want).max() <= 1e-5:
                calls[f"{name} ({form})"] = call
            else:
                print(f"  {name} ({form}) gives another answer for {layer}", file=sys.stderr)
    times = best_times(calls, seconds=0.004)
    own, peer = times.pop("poolhouse"), min(times, key=times.get)
    return own, peer, times[peer]


def races(layer, threads):
    """Yield the kind of work and its result in `race`. Every call makes a new output."""
    x, params = sample(layer.shape, "float32"), layer.params
    given = sample(poolhouse.output_shape(x.shape, **params)["shape"], "float32")
    kind = "global average" if layer.is_global_average else {"avg": "average", "max": "max"}[layer.op]
    peers = {}
    for name, forms in PEERS.items():
        with contextlib.suppress(NotImplementedError):
            peers[name] = forms(layer, x, given, threads)
    yield kind, race(layer, functools.partial(poolhouse.gradient, x, given, threads=threads, **params), peers)
    if layer.op == "max":
        params |= {"dialect": "pytorch"}
        y, indices = poolhouse.pool(x, return_indices=True, **params)
        ours = functools.partial(poolhouse.unpool, y, indices, output_shape=x.shape, threads=threads, **params)
        yield "unpool", race(layer, ours, {"PyTorch": backward.pytorch_unpool(layer, y, indices, threads)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="time only one layer in so many")
    args = parser.parse_args()
    gains = {}
    for layer in real_layers()[:: args.every]:
        for kind, (own, peer, theirs) in races(layer, args.threads):
            print(f"{kind:15} {layer!s:64} {own:8.1f} {peer:>20} {theirs:8.1f} {theirs / own:6.2f}x", flush=True)
            for name in {kind, kind if kind == "unpool" else "every gradient"}:
                gains.setdefault(name, {}).setdefault(layer.layout, []).append(theirs / own)
    rows = [
        [name, *(f"{geometric_mean(one):.1f}x ({min(one):.2f}x, {len(one)})" for _, one in sorted(by_layout.items()))]
        for name, by_layout in sorted(gains.items())
    ]
    print(f"{machine()}; threads: {args.threads}\n\n{table(['mean (least, layers)', 'NCHW', 'NHWC'], rows)}")


if __name__ == "__main__":
    main()

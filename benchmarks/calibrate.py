"""Fit poolhouse/_kernels/planner/weights.py: time every schedule of many layers, and report how well it chooses."""

import argparse
import dataclasses
import functools
import random

import numpy as np
from scipy.optimize import nnls

from poolhouse._kernels import Reduction, compiled
from poolhouse._kernels.planner.recipe import essentials, recipe
from poolhouse._kernels.planner.weights import NANOSECONDS, table_of
from poolhouse._layer.layer import checked, resolve
from poolhouse._types import DTYPES

from .layers import generated, groups, sample
from .timing import best_times, geometric_mean

NAMES = [(table, name) for table, weights in NANOSECONDS.items() for name in weights]
VARIATIONS = [{"summation": "row_major"}, {"op": "max", "return_indices": True}, {"op": "lp"}, {"dilations": 2}]


def measure(layer, extra, dtype):
    """(counts, nanoseconds) for each way to run the layer."""
    x = sample(layer.shape, DTYPES[dtype])
    resolved = resolve(checked(layer.params | extra), x.shape, dtype)
    out = np.empty(resolved.output_shape, DTYPES[resolved.arithmetic.out_type])
    indices = np.empty(out.shape, np.int64) if resolved.index_steps else None
    reduction = Reduction.of(resolved)
    if reduction.interleaves:  # there is no choice to make
        return []
    made, calls, counts = recipe(essentials(reduction), careful=False), [], []
    for isa in compiled.instruction_sets()[1:]:
        kernels = compiled.Kernels(isa, made)
        jobs = compiled.every_job(kernels, reduction, x.strides, out.strides, resolved.scratch_bytes)
        for job, _, tally in jobs * kernels.reduces_vectors:
            calls.append(functools.partial(job.run, x, out, indices, 1))
            counts.append([tally[name] * (table == table_of(isa)) for table, name in NAMES] + [x.nbytes])
    return [(np.array(counts[at]), time * 1000) for at, time in best_times(dict(enumerate(calls)), 0.0005, 5).items()]


def fit(results, present):
    """Least squares on relative error, with the quicker schedules weighing more. A last column takes memory traffic.

    A weight that few layers reach stays near its present value.
    """
    rows, targets = list(0.3 * np.eye(len(present), len(present) + 1) / present[:, None]), [0.3] * len(present)
    for timed in results:
        best = min(time for _, time in timed)
        for counts, time in timed:
            rows.append(counts * best / time**2)
            targets.append(best / time)
    return nnls(np.array(rows), np.array(targets))[0][:-1].clip(0.01)


def regret(timed, weights):
    chosen = min(timed, key=lambda pair: pair[0][:-1] @ weights)
    return chosen[1] / min(time for _, time in timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    draw, results = random.Random(0), []
    for layer in generated(parser.parse_args().count, seed=1):  # not the generated layers that are reported
        extra = draw.choice(VARIATIONS) if draw.random() < 0.15 else {}
        dtype = draw.choice(["float16", "float64"]) if layer.dtype == "float32" and draw.random() < 0.1 else layer.dtype
        padded = dataclasses.replace(layer, padding="SAME") if "dilations" in extra else layer
        results.append(measure(padded, extra, dtype))
    results += [measure(layer, {}, layer.dtype) for layer in groups(0)["tuning"]]
    results = list(filter(None, results))
    present = np.array([NANOSECONDS[table][name] for table, name in NAMES])
    for label, weights in (("present", present), ("fitted", fit(results, present))):
        regrets = [regret(timed, weights) for timed in results]
        print(f"{label} weights: {geometric_mean(regrets):.3f} times the best on average, {max(regrets):.2f} at worst")
    for table in NANOSECONDS:
        print(
            table,
            {key[1]: float(f"{weight:.2g}") for key, weight in zip(NAMES, weights, strict=True) if key[0] == table},
        )


if __name__ == "__main__":
    main()

"""Every schedule, on every instruction set, against the reference. POOLHOUSE_TEST_CASES sets how many seeds."""

import os
import random

import numpy as np
import pytest

import poolhouse
from poolhouse._kernels import Reduction, compiled
from poolhouse._kernels.planner.recipe import essentials, recipe
from poolhouse._layer.layer import checked, resolve
from tests import reference
from tests.cases import assert_agrees, assert_same, case, values
from tests.sweeps import sampled

CASES = int(os.environ.get("POOLHOUSE_TEST_CASES", "1200"))
SETS = compiled.instruction_sets()
POISON = 0x5A


def widened(array, axis, extra):
    """A view with the same values inside a wider, poisoned array; and that array."""
    shape = list(array.shape)
    shape[axis] += extra
    wide = np.full(np.prod(shape) * array.itemsize, POISON, np.uint8).view(array.dtype).reshape(shape)
    view = wide[(slice(None),) * axis + (slice(extra // 2, extra // 2 + array.shape[axis]),)]
    return view, wide


def run_job(job, name, x, layer, like, axis, extra, threads):
    out, wide = widened(like, axis, extra)
    indices = np.full(like.shape, -1) if layer.index_steps else None
    saw_nan = job.run(x, out, indices, threads)
    got = out.copy()
    out[...] = np.full(like.itemsize, POISON, np.uint8).view(like.dtype)[0]
    assert (wide.view(np.uint8) == POISON).all(), f"{name} wrote into the gaps"
    return (got if indices is None else (got, indices)), saw_nan


def jobs_of(kernels, isa, reduction, strides, scratch_bytes, caches):
    if reduction.interleaves:
        return [(compiled.SummingJob(kernels, reduction, *strides), "summing")] if isa.name != "avx512" else []
    return [(job, name) for job, name, _ in compiled.every_job(kernels, reduction, *strides, scratch_bytes, caches)]


def check_every_schedule(x, p, draw, want, near=16 << 10, far=256 << 10):
    """All schedules give the bits that `pool` gave, whatever their tiles, threads and pixel strides."""
    layer, like = resolve(checked(p), x.shape, x.dtype.name), want[0] if isinstance(want, tuple) else want
    if draw.random() < 0.3:
        view, _ = widened(x, draw.choice([x.ndim - 1, draw.randrange(x.ndim)]), draw.choice([1, 3, 8]))
        view[...] = x
        x = view
    axis, extra = draw.choice([x.ndim - 1, draw.randrange(x.ndim)]), draw.choice([0, 0, 2, 5])
    strides = widened(like, axis, extra)[0].strides
    reduction, caches = Reduction.of(layer), {"near": near, "far": far}
    for isa in SETS:
        for careful in (False, True) if reference.is_float(x.dtype) and p["op"] in ("max", "min") else (False,):
            kernels = compiled.Kernels(isa, recipe(essentials(reduction), careful))
            for job, name in jobs_of(kernels, isa, reduction, (x.strides, strides), layer.scratch_bytes, caches):
                got, saw_nan = run_job(job, name, x, layer, like, axis, extra, draw.choice([1, 1, 3, 16]))
                note = f"{isa.name} {name} {x.shape} {p}"
                if saw_nan:
                    assert not careful, note
                elif p["op"] == "lp":  # the vector and the general pow differ in the last bits
                    assert_agrees(got, want, x, p)
                else:
                    assert_same(got, want, note)


@sampled("first", range(0, CASES, 50), every=2)
def test_random_layers(first):
    for seed in range(first, min(first + 50, CASES)):
        x, p = case(seed)
        try:
            want = reference.pool(x, **p)
        except reference.Refused:
            with pytest.raises(poolhouse.PoolError, match=r"^(ksize|dilations|explicit_paddings) "):
                poolhouse.pool(x, **p)
            continue
        got = poolhouse.pool(x, **p)
        assert_agrees(got, want, x, p)
        # Small caches bring every tiling threshold within reach of small tensors.
        draw = random.Random(seed)
        check_every_schedule(x, p, draw, got, draw.choice([64, 512, 16 << 10]), draw.choice([2048, *[256 << 10] * 2]))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("op", ["max", "avg"])
@sampled(
    ("shape", "layout", "ksize", "strides"),
    [
        ((1, 21, 40, 300), "NHWC", [11, 3], [9, 4]),  # rows are added in several passes, and cut into tiles
        ((1, 12, 12, 2100), "NHWC", [12, 12], [12, 12]),  # channels are cut into tiles
        ((2, 9000), "CW", [3], [1]),  # more outputs than one tile holds
        ((70, 20, 20), "CHW", [13, 13], [3, 1]),
        ((1, 300, 2), "CHW", [290, 1], [5, 1]),  # a float64 accumulator
        ((1, 3, 260), "CHW", [1, 101], [1, 1]),
        ((1, 27, 5, 272), "NHWC", [27, 5], [27, 5]),  # tall windows over aligned lanes, in passes
        ((1, 4, 21, 64), "NHWC", [3, 3], [1, 1]),  # columns slide along a row, in several stretches
        ((19, 3, 150), "CHW", [3, 150], [3, 150]),  # more columns than are transposed at once
    ],
    every=2,
)
def test_layers_past_the_real_thresholds(shape, layout, ksize, strides, op, dtype):
    draw = random.Random(0)
    x = values(draw, shape, dtype, specials=False)
    p = {"op": op, "dialect": "tflite", "data_format": layout, "ksize": ksize, "strides": strides, "padding": "SAME"}
    got = poolhouse.pool(x, **p)
    assert_agrees(got, reference.pool(x, **p), x, p)
    check_every_schedule(x, p, draw, got)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float32"])
@pytest.mark.parametrize("op", ["max", "avg"])
@sampled("channels", [3, 2, 4, 5, 7, 8, 11, 16], every=8)
def test_pairs_of_narrow_pixels(channels, op, dtype):
    draw = random.Random(channels)
    for height, width in [(2, 32), (2, 37), (3, 6)]:
        x = values(draw, (2, 5, width, channels), dtype, specials=op == "max")
        p = {"op": op, "dialect": "pytorch", "data_format": "NHWC", "ksize": [height, 2], "ceil_mode": True}
        got = poolhouse.pool(x, **p)
        assert_agrees(got, reference.pool(x, **p), x, p)
        check_every_schedule(x, p, draw, got)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("dialect", ["tflite", "pytorch", "onnx"])
def test_division_is_exact_for_every_sum(dialect, dtype):
    """Each window holds one sum, from the least to the most, for divisors on both sides of each shortcut."""
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for divisor in [*range(1, 34), 49, 127, 128, 129, 185, 186, 255, 256, 257, 258, 784, 1024, 1030]:
        sums = np.arange(
            lowest * divisor, highest * divisor + 1, 1 if dtype != "int16" and divisor < 50 else divisor * 997 // 64 + 1
        )
        ties = np.arange(lowest, highest, 1 if dtype != "int16" else 257)[:, None] * divisor + divisor // 2 + [-1, 0, 1]
        sums = np.clip(np.concatenate([sums, ties.ravel()]), lowest * divisor, highest * divisor)
        x = ((sums + np.arange(divisor)[:, None]) // divisor).astype(dtype)
        want = {
            "tflite": np.sign(sums) * ((2 * abs(sums) + divisor) // (2 * divisor)),
            "pytorch": np.sign(sums) * (abs(sums) // divisor),
            "onnx": np.rint(sums / divisor),
        }[dialect]
        got = poolhouse.pool(x, op="avg", dialect=dialect, ksize=divisor, data_format="WC")
        assert_same(got[0], want.astype(dtype), f"divisor {divisor}")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_survives_and_rounds(dtype):
    draw = random.Random(0)
    every = np.arange(2**16, dtype=np.uint16).view(reference.dtype_of(dtype))
    p = {"op": "max", "dialect": "pytorch", "ksize": [1], "data_format": "W"}
    check_every_schedule(every, p, draw, every)
    with np.errstate(all="ignore"):
        between = (every[:-1].astype(np.float64) + every[1:].astype(np.float64)) / 2
        for wide in (np.float32, np.float64):
            x = np.concatenate(
                [np.nextafter(between.astype(wide), wide(to)) for to in (0, np.inf)] + [between.astype(wide)]
            )
            check_every_schedule(x, p | {"output_dtype": dtype}, draw, reference.rounded(x, every.dtype))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(1, 300), (40, 300), (3, 300, 5), (3, 2, 300)], ids=str)
def test_no_layout_changes_a_long_sum(shape, dtype):
    """Only one order of summation gives the right answer here: the large values must meet first."""
    x = np.ones(shape, reference.dtype_of(dtype))
    x.reshape(shape[0], -1)[:, [0, shape[-1] if shape[1:] == (300, 5) else 1]] = 1e20, -1e20
    space = "HW"[3 - len(shape) :]
    x = np.concatenate([x, x], axis=1)  # a global sum has another order
    p = {"op": "sum", "output_size": [2, 1][: len(space)], "output_dtype": "float32"}
    first = poolhouse.pool(x, **p, data_format=f"C{space}")
    last = np.moveaxis(x, 0, -1).copy()
    assert_same(poolhouse.pool(last, **p, data_format=f"{space}C", output_format=f"C{space}"), first)
    check_every_schedule(x, p | {"data_format": f"C{space}"}, random.Random(0), first)
    if len(shape) == 2:
        assert (first == 298).all()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("dialect", ["tflite", "qnnpack", "pytorch", "tensorflow"])
@pytest.mark.parametrize(
    ("shape", "ksize"),
    [
        ((6, 301, 1), [2, 2]),
        ((9, 150, 3), [2, 2]),
        ((9, 9, 70), [4, 4]),
        ((2, 259, 1), [1, 2]),
        ((3, 9, 200), [3, 3]),
        ((3, 8, 200), [3, 2]),
        ((7, 9, 200), [7, 9]),
    ],
)
def test_means_in_the_accumulators_own_lanes(shape, ksize, dialect, dtype):
    for seed, quantization in enumerate([{}, {"input_scale": 0.3}, {"input_scale": 0.3, "input_zero_point": 101}]):
        draw = random.Random(seed)
        x, p = values(draw, shape, dtype), {"op": "avg", "dialect": dialect, "ksize": ksize, "data_format": "HWC"}
        check_every_schedule(x, p | quantization, draw, reference.pool(x, **p, **quantization))


@pytest.mark.parametrize(("op", "dtype"), [("max", "float32"), ("avg", "float32"), ("min", "int8"), ("avg", "uint8")])
@sampled(
    ("ksize", "stride", "pads"),
    [(3, 2, [1, 1]), (3, 2, [0, 1]), (3, 2, [1, 0]), (3, 2, [0, 2]), (2, 2, [0, 1]), (3, 1, [1, 1]), (4, 1, [1, 2])],
    every=3,
)
def test_masked_borders_at_every_place_in_a_vector(ksize, stride, pads, op, dtype):
    draw = random.Random(0)
    for width in [3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 34, 63, 64, 65, 127, 128, 129, 130]:
        x = values(draw, (2, 4, width), dtype, specials=False)
        p = {"op": op, "dialect": "tensorflow", "data_format": "CHW", "ksize": [ksize] * 2, "strides": [stride] * 2}
        p |= {"explicit_paddings": [pads, pads], "count_include_pad": draw.random() < 0.5}
        got = poolhouse.pool(x, **p)
        assert_agrees(got, reference.pool(x, **p), x, p)
        check_every_schedule(x, p, draw, got)


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.sweep
def test_onnx_keeps_only_a_first_nan_under_a_large_window(op):
    draw = random.Random(0)
    x = values(draw, (1, 2, 40, 70), "float32", specials=False)
    x[0, :, [0, 3, 20, 39], [0, 50, 7, 69]] = np.nan
    p = {
        "op": op,
        "dialect": "onnx",
        "data_format": "NCHW",
        "ksize": [21, 21],
        "padding": "SAME",
        "activation": "RELU6",
    }
    want = reference.pool(x, **p)
    assert 0 < np.isnan(want).sum() < want.size / 10
    check_every_schedule(x, p, draw, want)


def test_a_very_wide_running_max():
    x = np.random.default_rng(0).normal(size=400_000).astype(np.float32).cumsum()
    got = poolhouse.pool(x, op="max", ksize=150_001, strides=1, data_format="W")
    assert [got[at] for at in range(0, got.size, 4999)] == [
        x[at : at + 150_001].max() for at in range(0, got.size, 4999)
    ]


@pytest.mark.parametrize("spread", [0, 16, 30])
def test_a_long_row_is_added_from_left_to_right(spread):
    """The more the sizes spread, the more of the sums are rounded. Each row cancels, so that this shows."""
    random_numbers = np.random.default_rng(spread)
    half = random_numbers.normal(size=(9, 1501)) * 2.0 ** random_numbers.uniform(-spread, spread, (9, 1501))
    x = random_numbers.permuted(np.hstack([half, -half]).astype(np.float32), axis=1)
    want = x.astype(np.float64).cumsum(1)[:, -1:].astype(np.float32)
    assert want.any() == (spread > 0)
    check_every_schedule(
        np.tile(x, 2), {"op": "sum", "output_size": 2, "data_format": "CW"}, random.Random(0), np.tile(want, 2)
    )


@sampled("first", range(0, CASES // 2, 30), every=10)
def test_the_commonest_windows(first):
    for seed in range(first, first + 30):
        draw = random.Random(seed)
        ksize, stride = draw.choice([(3, 1), (3, 2), (3, 2), (2, 2)])
        shape = [draw.choice([1, 2, 9]), *(draw.randint(3, draw.choice([9, 20, 75])) for _ in "HW")]
        is_last = draw.random() < 0.4
        if is_last:
            shape = [draw.randint(3, 9), draw.randint(3, 9), draw.choice([8, 9, 20, 64, 72, 75, 2100])]
        p = {"op": draw.choice(["max", "min", "avg", "sum"]), "dialect": draw.choice(["tensorflow", "pytorch", "onnx"])}
        p |= {"ksize": [ksize] * 2, "strides": [stride] * 2, "ceil_mode": draw.random() < 0.3}
        p |= {"data_format": "HWC" if is_last else "CHW"}
        p |= {"explicit_paddings": [[draw.randint(0, ksize - 2), draw.randint(0, 1)] for _ in "HW"]}
        p |= {"count_include_pad": draw.random() < 0.5, "activation": draw.choice(["NONE"] * 4 + ["RELU_N1_TO_1"])}
        x = values(draw, shape, "float32", specials=draw.random() < 0.3)
        x[tuple(draw.choice([0, n - 1, draw.randrange(n)]) for n in shape)] = draw.choice([np.nan, 0.5])
        got = poolhouse.pool(x, **p)
        assert_agrees(got, reference.pool(x, **p), x, p)
        check_every_schedule(x, p, draw, got, draw.choice([64, 16 << 10]))

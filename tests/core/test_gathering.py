"""The gathering kernels, on every instruction set, against plain Python. POOLHOUSE_TEST_CASES sets how many seeds."""

import itertools
import os
import random
from fractions import Fraction

import numpy as np
import pytest

import poolhouse
from poolhouse._kernels import dispatch, instruction_sets
from tests import blocks
from tests.blocks import assert_equal
from tests.reference import BOUNDS, off_nodata
from tests.sweeps import sampled

CASES = int(os.environ.get("POOLHOUSE_TEST_CASES", "1200"))
NARROW = ["uint8", "int8", "uint16", "int16"]


@pytest.fixture
def on_every_set(monkeypatch):
    def results(function, *args, **keywords):
        for isa in instruction_sets():
            monkeypatch.setattr(dispatch, "instruction_set", lambda isa=isa: isa)
            yield function(*args, **keywords)

    return results


@sampled("first", range(0, CASES, 100), every=2)
def test_random_blocks(first, on_every_set):
    for seed in range(first, min(first + 100, CASES)):
        x, factors, keywords = blocks.case(random.Random(seed))
        want = blocks.downsample(x, factors, **keywords)
        for got in on_every_set(poolhouse.downsample, x, factors, **keywords):
            assert_equal(got, want, (seed, x.shape, x.dtype, factors, keywords))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "uint64"])
@pytest.mark.parametrize("op", blocks.OPS)
def test_long_rows_channels_and_threads(op, dtype, on_every_set):
    """Several strips to a row, written in place; the baseline takes each window alone, and is checked above."""
    draw = random.Random(0)
    for shape, factors in [
        ((31, 20_001), (2, 2)),
        ((40, 3001, 3), (3, 3, 1)),
        ((9, 40, 700), (4, 2, 1)),
        ((64, 4100), (32, 32)),
        ((6, 6, 6, 2100), (2, 3, 2, 4)),
        ((300_001, 2), (1, 2)),
    ]:
        x = blocks.cells(draw, shape, dtype)
        for given in (x, np.ma.MaskedArray(x, blocks.cells(draw, shape, "bool"))):
            nodata = draw.choice([None, 0])
            first, *others = on_every_set(poolhouse.downsample, given, factors, op=op, nodata=nodata, threads=3)
            for got in others:
                assert_equal(got, first, (shape, nodata))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "uint64"])
@pytest.mark.parametrize("op", blocks.OPS)
@pytest.mark.sweep
def test_blocks_that_are_read_in_place_transposed_or_taken_in_bands(op, dtype, on_every_set):
    draw = random.Random(1)
    for shape, factors in [
        ((9, 300), (2, 2)),
        ((5, 5, 256), (2, 2, 2)),
        ((10, 200), (3, 3)),
        ((13, 256), (4, 4)),
        ((11, 370), (5, 9)),
        ((25, 400), (12, 17)),
        ((25, 70, 3), (12, 12, 1)),
    ]:
        x = blocks.cells(draw, shape, dtype)
        x[:12, :40] = nodata = x.flat[-1]
        for keywords in ({}, {"nodata": nodata, "edge": "trim"}, {"nodata": nodata, "min_valid": draw.choice([1, 3])}):
            given, sizes = draw.choice([(x, factors), (x.T, factors[::-1])])
            want = blocks.downsample(given, sizes, op, **keywords)
            for got in on_every_set(poolhouse.downsample, given, sizes, op=op, **keywords):
                assert_equal(got, want, (given.shape, keywords))


@pytest.mark.parametrize("dtype", NARROW)
def test_large_means_that_skip_cells_round_ties_and_keep_off_nodata(dtype, on_every_set):
    """Cells lie on both sides of nodata, and few of each block are valid, so that many means are ties or nodata."""
    draw, nodata = np.random.default_rng(0), 5
    for shape, factors in [((17, 1100), (16, 8)), ((13, 250, 3), (12, 12, 1)), ((9000,), (128,))]:
        x = np.where(draw.random(shape) < 0.03, draw.integers(2, 9, shape), nodata).astype(dtype)
        for min_valid in (1, 3):
            want = blocks.downsample(x, factors, "avg", nodata=nodata, min_valid=min_valid)
            for got in on_every_set(poolhouse.downsample, x, factors, nodata=nodata, min_valid=min_valid):
                assert_equal(got, want, (shape, min_valid))


def assert_as_the_baseline(on_every_set, x, factors, **keywords):
    """The baseline takes each window alone, and `test_random_blocks` checks it against plain Python."""
    first, *others = on_every_set(poolhouse.downsample, x, factors, **keywords)
    for got in others:
        assert_equal(got, first, (x.shape, x.dtype, factors, keywords))


@sampled("first", range(0, CASES // 2, 50), every=6)
def test_random_bands(first, on_every_set):
    for seed in range(first, first + 50):
        draw = random.Random(seed)
        factors = [
            draw.choice([1, 1, 2, 3]),
            draw.choice([1, 2, 3, 8, 9, 20]),
            draw.choice([1, 2, 3, 4, 5, 16, 17, 70]),
        ]
        shape = [draw.randint(1, 4), draw.randint(1, 45), draw.randint(16, 300)]
        if draw.random() < 0.4:
            factors, shape = [*factors, 1], [*shape[:2], shape[2] // 4, draw.choice([2, 3, 4, 11, 40])]
        op = draw.choice(["avg", "avg", "max", "min"])
        x = blocks.cells(draw, shape, draw.choice(NARROW if op == "avg" else blocks.TYPES[:-1]))
        x[:, :12, :40] = nodata = draw.choice(blocks.listed(x[0, 0]))
        x, factors = draw.choice([(x, factors), (x.T, factors[::-1]), (x[:, ::-1], factors)])
        assert_as_the_baseline(on_every_set, x, factors, op=op, nodata=nodata, min_valid=draw.choice([1, 1, 1, 7]))


@pytest.mark.parametrize("dtype", NARROW)
def test_bands_at_the_limits_of_their_sums_and_lines(dtype, on_every_set):
    highest = np.iinfo(dtype).max
    for factors in [(1, 257), (2, 129), (257, 1), (1025, 3), (256, 256), (257, 256)]:
        x = np.full((factors[0] + 1, 2 * factors[1] + 70), highest, dtype)
        x[::2, factors[1] :: 3] = highest - 9
        x[:, -35:] = highest - 2
        for op, nodata in itertools.product(["avg", "min"], [highest, highest - 2]):
            assert_as_the_baseline(on_every_set, x, factors, op=op, nodata=nodata)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_means_of_pairs_of_pixels(dtype, on_every_set):
    draw, highest = np.random.default_rng(0), np.iinfo(dtype).max
    for channels, width, lowest in itertools.product(range(1, 10), [7, 128, 141], [0, highest - 5]):
        x = draw.integers(lowest, lowest + 6, (31, width, channels), dtype)
        for nodata in (None, lowest + 2):
            assert_as_the_baseline(on_every_set, x, (2, 2, 1), nodata=nodata)


def test_every_sum_and_count_of_a_2x2_block_of_bytes(on_every_set):
    pairs = [(total, count) for count in range(1, 5) for total in range(count, 255 * count + 1)]
    x = np.array([[(total + at) // count * (at < count) for at in range(4)] for total, count in pairs], np.uint8)
    x = np.tile(np.hstack(x.reshape(-1, 2, 2)), (2, 1))
    for got in on_every_set(poolhouse.downsample, x, 2, nodata=0):
        assert got.tolist() == [[round(Fraction(*pair)) for pair in pairs]] * 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_float_blocks_are_added_in_row_major_order(dtype, on_every_set):
    draw = np.random.default_rng(0)
    for shape, factors in [((70, 700), (33, 33)), ((3, 9000), (1, 1100)), ((24, 25, 60, 3), (12, 11, 10, 1))]:
        x = (draw.normal(size=shape) * 2.0 ** draw.integers(-30, 30, shape)).astype(dtype)
        x[draw.random(shape) < 0.1] = 0
        want = x[tuple(map(slice, factors))].astype(float).cumsum()[-1]
        for given in (x, np.asfortranarray(x), np.ma.masked_equal(x, 0)):
            assert poolhouse.downsample(given, factors, op="sum", output_dtype="float64").flat[0] == want
            for nodata in (None, 0):
                assert_as_the_baseline(on_every_set, given, factors, nodata=nodata, output_dtype="float64")


@pytest.mark.parametrize("count", [*range(1, 34), 64, 100, 126, 127, 128])
def test_every_size_of_sorting_network(count, on_every_set):
    x = np.random.default_rng(count).integers(0, 256, (count, 300), np.uint8)
    for got in on_every_set(poolhouse.downsample, x, (count, 1), op="median"):
        assert_equal(got[0], np.sort(x, 0)[(count - 1) // 2])
    for got in on_every_set(poolhouse.downsample, x >> 4, (count, 1), op="mode"):
        assert got[0].tolist() == [np.bincount(column).argmax() for column in (x >> 4).T]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "uint32"])
@pytest.mark.parametrize("dialect", ["tensorflow", "tflite", "pytorch"])
def test_means_beside_ties_at_the_ends_of_a_type(dialect, dtype, on_every_set):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for divisor in [2, 3, 6, 126, 127, 128, 1023, 1024, 1026]:
        near = itertools.product([lowest + 2, lowest + 3, highest - 3, highest - 2], [-1, 0, 1, divisor // 2 - 1])
        sums = np.array([whole * divisor + divisor // 2 + step for whole, step in near])
        x = ((sums + np.arange(divisor)[:, None]) // divisor).astype(dtype)
        exact = [Fraction(int(total), divisor) for total in sums]
        away = [int(mean + Fraction(1 if mean > 0 else -1, 2)) for mean in exact]
        want = {"tensorflow": map(round, exact), "tflite": away, "pytorch": map(int, exact)}[dialect]
        want, keywords = [list(want)], {"dialect": dialect, "ksize": divisor, "data_format": "WC", "nodata": lowest}
        for got in on_every_set(poolhouse.pool, x, op="avg", **keywords):
            assert got.tolist() == want, divisor


def pooled_by_its_windows(x, keywords):
    """Each window's valid cells, at the positions that `explain` lists, go to a pool that skips nothing."""
    windows = {name: keywords[name] for name in keywords.keys() - {"op", "nodata", "min_valid", "output_dtype"}}
    about = poolhouse.output_shape(x.shape, x.dtype, **keywords)
    out, op, nodata = np.zeros(about["shape"], blocks.dtype_of(about["dtype"])), keywords["op"], keywords.get("nodata")
    rest = {name: keywords.get(name) for name in ("dialect", "activation", "output_dtype", "summation")}
    rest["data_format"] = "W"
    for index in np.ndindex(out.shape):
        window = poolhouse.explain(np.zeros(x.shape), **windows, op="avg", index=index)
        cells = [x[tuple(cell["position"])] for cell in window["cells"] if cell["kind"] == "input"]
        values = blocks.valid(blocks.listed(np.array(cells, x.dtype)), nodata)
        divisor = window["divisor"] - len(cells) + len(values) if op == "avg" else None
        if len(values) < keywords.get("min_valid", 1):
            out[index] = nodata
            continue
        exact, is_chosen = blocks.reduced(op, values, divisor), op in ("mode", "median")
        how = {"op": "sum" if is_chosen and blocks.is_float(x.dtype) else "max" if is_chosen else op}
        how |= {"divisor_override": divisor, "output_size": 1}
        out[index] = poolhouse.pool(np.array([exact] if is_chosen else values, x.dtype), **how, **rest)[0]
        if nodata is not None:
            out[index] = off_nodata(out[index], exact, nodata, BOUNDS[keywords.get("activation", "NONE")])
    return out


@sampled("first", range(0, CASES // 4, 50), every=3)
def test_random_windows(first, on_every_set):
    for seed in range(first, first + 50):
        draw = random.Random(seed)
        letters = draw.choice(["W", "HW", "HWC", "CHW", "NCW", "DHW"])
        shape = [draw.choice([9, 21]) if letter == "W" else draw.randint(2, 4) for letter in letters]
        x, op = blocks.cells(draw, shape, draw.choice(blocks.TYPES[:-1])), draw.choice(blocks.OPS)
        keywords = {"op": op, "data_format": letters, "output_format": "".join(draw.sample(letters, len(letters)))}
        keywords["dialect"] = draw.choice(["tensorflow", "tflite", "pytorch", "onnx", "qnnpack", "tosa"])
        keywords |= draw.choice(
            [
                {"ksize": 3, "strides": draw.randint(1, 3), "padding": "SAME"},
                {"ksize": 3, "strides": 2, "explicit_paddings": 1, "ceil_mode": True},
                {
                    "ksize": 2,
                    "strides": 1,
                    "dilations": 1 if keywords["dialect"] == "qnnpack" else 2,
                    "padding": "SAME",
                },
                {"ksize": 2},
                {"output_size": draw.randint(1, 5)},
            ]
        )
        keywords |= draw.choice([{}, {}, {"activation": "RELU6"}, {"output_dtype": "float64"}])
        if op not in ("mode", "median") or draw.random() < 0.5:
            keywords |= {"nodata": draw.choice(blocks.listed(x)), "min_valid": draw.choice([1, 1, 3])}
        keywords["summation"] = "row_major"  # so that a window's cells can be laid in one row
        want = pooled_by_its_windows(x, keywords)
        for got in on_every_set(poolhouse.pool, x, **keywords):
            assert_equal(got, want, (seed, x.dtype, keywords))
        told = poolhouse.explain(x, **keywords, index=draw.randrange(want.size))
        if len(told["steps"]) > 2 and "nodata" in keywords:
            np.testing.assert_equal(*(float(step["value"]) + 0.0 for step in told["steps"][-2:]), str(keywords))

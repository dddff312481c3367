"""Valid cells never give nodata, and nodata changes nothing in a window that has no missing cell."""

import itertools
import math
import random
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest

import poolhouse
from poolhouse import downsample, pool, pyramid
from poolhouse._downsampling import levels
from tests import blocks, cases, reference
from tests.blocks import assert_equal
from tests.cases import assert_same
from tests.reference import dtype_of, is_float, neighbour, off_nodata

from .test_downsample import chunked, computed, model_pyramid
from .test_gathering import CASES, on_every_set  # noqa: F401 - a fixture

NUMBERS = blocks.TYPES[:-1]
FLOATS = NUMBERS[:4]
ROW = {"ksize": 2, "strides": 2, "data_format": "W"}
LARGEST = float(np.finfo(np.float32).max)


@pytest.fixture
def results(on_every_set):  # noqa: F811
    return on_every_set


@pytest.mark.parametrize(
    ("dtype", "cells", "keywords", "want"),
    [
        ("int16", [-1, 1], {"nodata": 0}, 1),
        ("int16", [-2, 1], {"nodata": 0}, -1),
        ("int16", [-1, 2], {"nodata": 0}, 1),
        ("uint8", [98, 101], {"nodata": 100}, 99),
        ("uint8", [200, 55], {"nodata": 255, "op": "sum", "output_dtype": "uint8"}, 254),
        ("uint8", [200, 200], {"nodata": 255, "op": "sum", "output_dtype": "uint8"}, 254),
        ("int8", [-100, -100], {"nodata": -128, "op": "sum", "output_dtype": "int8"}, -127),
        ("int16", [-5, -9], {"nodata": 0, "op": "max", "output_dtype": "uint8"}, 1),
        ("uint64", [2**64 - 4, 2**64 - 1], {"nodata": 2**64 - 2}, 2**64 - 3),
        ("bool", [False, False], {"nodata": 1, "op": "sum", "output_dtype": "uint8"}, 0),
        ("float32", [-0.25, -0.125], {"nodata": 0, "op": "max", "output_dtype": "int8"}, -1),
        ("float32", [math.nan, 1], {"nodata": 0, "output_dtype": "int8"}, 1),
        ("float32", [-1, 1], {"nodata": -0.0}, 2.0**-149),
        ("float64", [-1e-60, -1e-60], {"nodata": 0, "op": "min", "output_dtype": "float32"}, -(2.0**-149)),
        ("float64", [-1, 1], {"nodata": 0}, 2.0**-1074),
        ("float16", [-1, 1], {"nodata": 0}, 2.0**-24),
        ("bfloat16", [1, 3], {"nodata": 2}, 2 + 2.0**-6),
        ("float16", [32752, 32768], {"nodata": math.inf, "op": "sum"}, 65504),
        ("float16", [32752, 32752], {"nodata": 65504, "op": "sum"}, 65472),
        ("float16", [32752, 32768], {"nodata": 65504, "op": "sum"}, math.inf),
        ("float32", [-LARGEST, -LARGEST], {"nodata": -math.inf, "op": "sum"}, -LARGEST),
        # The rest are the nearest values that rasterio's read_masks calls valid.
        ("float32", [-9998, -10000], {"nodata": -9999}, -9998.9951171875),
        ("float32", [-9998, -10000.002], {"nodata": -9999}, -9999.0048828125),
        ("float64", [-9998, -10000], {"nodata": -9999}, -9998.99523210639),
        ("float32", [LARGEST / 2] * 2, {"nodata": LARGEST, "op": "sum"}, 1.0141204197362925e31),
        # These were not near nodata, or were a cell's own value.
        ("float32", [2.0**120] * 2, {"nodata": LARGEST}, 2.0**120),
        ("float32", [-9999.001, -10000], {"nodata": -9999, "op": "max"}, -9999.0009765625),
    ],
)
def test_known_answers(dtype, cells, keywords, want, results):
    for repeats in (1, 200):  # one window at a time, and in vectors
        x = np.array(cells * repeats, dtype_of(dtype))
        for got in [*results(downsample, x, 2, **keywords), *results(pool, x, **{"op": "avg"} | keywords, **ROW)]:
            assert blocks.listed(got) == [want] * repeats


def test_a_sum_that_wraps_onto_nodata():
    assert downsample(np.int64([2**62, 2**62, -(2**63), -(2**63)]), 2, op="sum", nodata=0).tolist() == [-(2**63), -1]


def test_nan_has_no_neighbour():
    assert np.isnan(downsample([np.inf, -np.inf], 2, nodata=np.nan)).all()


@pytest.mark.parametrize(
    ("dtype", "cells", "keywords", "want"),
    [
        ("int8", [-5, -3], {"nodata": 0, "activation": "RELU"}, 1),
        ("int8", [9, 7], {"nodata": 6, "activation": "RELU6"}, 5),
        ("int8", [1, 3], {"nodata": 4, "output_min": 4, "output_max": 4}, 5),
        ("int16", [-5, -3], {"nodata": 0, "activation": "RELU", "output_dtype": "int8"}, 1),
        ("float32", [-5, -3], {"nodata": 0, "activation": "RELU"}, 2.0**-149),
        ("float16", [9, 7], {"nodata": 6, "activation": "RELU6"}, 6 - 2.0**-8),
        ("float32", [-5, -3], {"nodata": 0, "activation": "RELU", "output_dtype": "float16"}, 2.0**-24),
        (
            "float32",
            [0.9, 0.9],
            {"nodata": 12, "output_dtype": "int8", "output_scale": 0.5, "output_zero_point": 10},
            11,
        ),
        (
            "float32",
            [1.1, 1.1],
            {"nodata": 12, "output_dtype": "int8", "output_scale": 0.5, "output_zero_point": 10},
            13,
        ),
    ],
)
@pytest.mark.parametrize("op", ["avg", "max", "min", "mode", "median"])
def test_clamps_and_quantization(op, dtype, cells, keywords, want, results):
    for repeats in (1, 200):
        x = np.array(cells * repeats + [keywords["nodata"]] * 2, dtype)
        for got in results(pool, x, op=op, **keywords, **ROW):
            assert got.tolist() == [want] * repeats + [keywords["nodata"]]
    steps = poolhouse.explain(x, op=op, **keywords, **ROW, index=0)["steps"]
    assert [(step["step"], step["value"]) for step in steps[-2:]] == [("nodata", want), ("result", want)]


@pytest.mark.parametrize("dialect", ["onnx", "pytorch", "qnnpack", "tensorflow"])
def test_requantized_extremes(dialect):
    x, keywords = np.int8([39, 41, 40, 10, 90]), {"input_scale": 0.25, "output_scale": 1, "output_zero_point": 0}
    got = pool(x, op="max", ksize=1, data_format="W", dialect=dialect, nodata=10, **keywords)
    assert got[:4].tolist() == [9, 11, 11, 10]


def test_an_output_with_gaps():
    x, wide = np.tile(np.float32([-2, 1, -1, 2, 0, 0]), 20_000), np.full(120_000, 9, np.float16)
    pool(x * 1e-9, op="avg", nodata=0, output_dtype="float16", **ROW, out=wide[::2])
    assert wide.tolist() == [-(2.0**-24), 9, 2.0**-24, 9, 0, 9] * 20_000


def test_the_lowest_float_that_tensorflow_starts_from():
    x = np.float32([-np.inf, -np.inf, -(2.0**120), -np.inf])
    assert pool(x, op="max", nodata=-LARGEST, **ROW).tolist() == [neighbour(-LARGEST, x.dtype, 1), -(2.0**120)]


def around(draw, shape, dtype):
    """Cells on both sides of a nodata value, so near to it that many means and sums are it."""
    numbers, dtype = np.random.default_rng(draw.getrandbits(32)), dtype_of(dtype)
    steps = numbers.integers(-3, 4, shape)
    if is_float(dtype):
        nodata = draw.choice([0, 0, 6, -96])
        unit = draw.choice([1, abs(nodata) * 2.0**-21 or 0.25]) if dtype.itemsize > 2 else 1
        return (nodata + steps * unit).astype(dtype), nodata
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    nodata = draw.choice([0, 0, 5, 100, lowest, lowest + 1, highest - 1, highest])
    return np.clip(steps.astype(object) + nodata, lowest, highest).astype(dtype), nodata


def raster(draw):
    """As `blocks.case`, for cells that lie around nodata."""
    shape, factors = draw.choice(
        [((5, 270), (2, 2)), ((7, 200), (3, 3)), ((4, 280), (1, 4)), ((4, 33, 3), (2, 2, 1)), ((26, 60), (12, 12))]
    )
    x, nodata = around(draw, shape, draw.choice(NUMBERS))
    keywords = {"op": draw.choice(["avg", "avg", "sum", *blocks.OPS]), "nodata": nodata}
    keywords["min_valid"] = draw.choice([1, 1, 2])
    if 0 <= nodata <= 100 and draw.random() < 0.4:
        keywords["output_dtype"] = draw.choice(NUMBERS)
    if draw.random() < 0.25 and "bfloat16" not in (x.dtype.name, keywords.get("output_dtype")):
        x = np.ma.MaskedArray(x, blocks.cells(draw, shape, "bool"))
    return x, factors, keywords


def test_random_blocks_around_nodata(results):
    for seed in range(CASES // 4):
        x, factors, keywords = raster(random.Random(seed))
        want = blocks.downsample(x, factors, **keywords)
        for got in results(downsample, x, factors, **keywords):
            assert_equal(got, want, (seed, x.dtype, keywords))


@pytest.mark.parametrize("direct_cells", [1, 64])
@pytest.mark.sweep
def test_every_level_of_a_pyramid(direct_cells, monkeypatch):
    monkeypatch.setattr(levels, "_MOST_DIRECT_CELLS", direct_cells)
    for seed in range(CASES // 12):
        draw = random.Random(seed)
        x, factors, keywords = raster(draw)
        got = computed(*pyramid(x if seed % 3 else chunked(draw, x), factors, levels=4, **keywords))
        for level, want in zip(got, model_pyramid(x, factors, 4, keywords), strict=True):
            assert_equal(level, want, (seed, x.dtype, keywords))


def test_every_masked_level_is_filled_with_nodata():
    made = pyramid(np.ma.masked_all(600, np.int16), 2, levels=9, nodata=-7)
    assert {level.fill_value for level in made} == {-7}


@pytest.mark.parametrize("dialect", ["tensorflow", "tflite", "pytorch", "tosa"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_integer_means_in_each_rounding(dtype, dialect, results):
    for seed, size in enumerate([2, 3, 4, 7, 127, 130]):
        x, nodata = around(random.Random(seed), (size, 70), dtype)
        want, keywords = np.full(70, nodata, dtype), {"op": "avg", "dialect": dialect, "output_size": 1}
        for at, column in enumerate(x.T):
            if (cells := column[column != nodata]).size:
                plain = pool(cells, **keywords, data_format="W")[0]
                want[at] = off_nodata(plain, Fraction(sum(cells.tolist()), cells.size), nodata)
        for got in results(pool, x, **keywords, data_format="WC", nodata=nodata):
            assert_same(got[0], want, (size, nodata))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_gdal_sees_no_hole(dtype):
    rasterio = pytest.importorskip("rasterio")
    place = {"driver": "GTiff", "count": 1, "transform": rasterio.Affine(2, 0, 0, 0, -2, 0)}
    for seed, op in itertools.product(range(12), ["avg", "sum"]):
        x, nodata = around(random.Random(seed), (40, 40), dtype)
        y = downsample(x, 2, op=op, nodata=nodata, output_dtype=dtype)
        with rasterio.MemoryFile() as file:
            with file.open(width=20, height=20, dtype=dtype, nodata=nodata, **place) as dataset:
                dataset.write(y, 1)
            with file.open() as dataset:
                assert ((dataset.read_masks(1) > 0) == (x != nodata).reshape(20, 2, 20, 2).any((1, 3))).all()


@pytest.mark.parametrize("first", range(0, CASES, 300))
def test_nodata_that_no_cell_has_changes_no_bit(first, results):
    for x, p, want in cases.accepted(range(first, min(first + 300, CASES))):
        if p["op"] == "lp" or "return_indices" in p or ("input_scale" in p and p["op"] in ("avg", "sum")):
            continue
        if p["dialect"] == "qnnpack" and p["op"] in ("max", "min") and p.keys() & {"dilations", "explicit_paddings"}:
            continue  # nodata is refused where border cells are read in place of padding
        absent = [np.nan] * (is_float(x.dtype) and is_float(want.dtype) and not np.isnan(x).any())
        absent += [value for value in (77, 113, 101) if not (x == value).any()][:1]
        for nodata in absent:
            is_apart = ~np.isclose(want.astype(np.float64), nodata, 1e-6, 0)
            for got in results(pool, x, **p, nodata=nodata):
                assert not (got == nodata).any(), p
                assert_same(got[is_apart], want[is_apart], (x.dtype, p), any_zero=p["op"] in ("max", "min"))


LAYERS = [
    ((9, 300), {"ksize": [2, 2]}),
    ((9, 300), {"ksize": [3, 3]}),
    ((9, 300), {"ksize": [4, 4]}),
    ((9, 300), {"ksize": [1, 3]}),
    ((9, 70), {"ksize": [5, 1], "strides": [1, 1], "padding": "SAME"}),
    ((9, 70), {"ksize": [3, 3], "strides": [1, 1], "dilations": [2, 1], "padding": "SAME"}),
    ((9, 70), {"ksize": [3, 5], "strides": [2, 2], "explicit_paddings": [[4, 1], [2, 2]], "count_include_pad": True}),
    ((9, 70), {"output_size": [2, 9]}),
    ((5, 6, 140), {"ksize": [2, 3, 2]}),
    ((5, 40, 6), {"ksize": [3, 2, 1]}),
    ((3, 1500), {"ksize": [3, 300]}),
    ((300, 24), {"ksize": [300, 3]}),
    ((3, 4200), {"output_size": [2, 1]}),
]


def summed(x, window, summation, nodata):
    """The sum of each window's valid cells, in the documented order and precision."""
    taps = [reference.axis_windows(size, axis, window)[0] for axis, size in enumerate(x.shape)]
    inside = [[[at for at in one if 0 <= at < size] for one in axis] for axis, size in zip(taps, x.shape, strict=True)]
    sides = [max(map(len, axis)) for axis in inside]
    is_long = summation == "fast" and max(math.prod(sides[:-1]), sides[-1]) > 256
    kind = np.float64 if is_long or x.dtype == np.float64 else np.float32
    want = np.zeros([len(axis) for axis in inside], x.dtype)
    for index in np.ndindex(want.shape):
        cells = x[np.ix_(*(axis[at] for axis, at in zip(inside, index, strict=True)))].astype(kind)
        if not cells.size:
            continue
        columns = cells.reshape(-1, cells.shape[-1]).T if summation == "fast" else [cells.ravel()]
        sums = [column[column != nodata].cumsum()[-1] for column in columns if (column != nodata).any()]
        want[index] = reference.rounded(np.cumsum(sums)[-1:], x.dtype)[0] if sums else nodata
    return want


@pytest.mark.parametrize("summation", ["fast", "row_major"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_missing_cells_are_skipped_in_the_same_order(dtype, summation, results):
    numbers, nodata = np.random.default_rng(0), -8192
    for shape, window in LAYERS:
        whole = (numbers.normal(size=shape) * 2.0 ** numbers.integers(-9, 4, shape)).astype(dtype_of(dtype))
        x = np.where(numbers.random(shape) < 0.1, whole.dtype.type(nodata), whole)
        keywords = window | {"data_format": "DHW"[-len(shape) :], "summation": summation}
        want = summed(x, window, summation, nodata)
        for given in (x, np.asfortranarray(x)):
            for got in results(pool, given, op="sum", **keywords, nodata=nodata):
                assert_same(got, want, window)
        lazy = pool(da.from_array(x, [size // 2 + 1 for size in shape]), op="sum", **keywords, nodata=nodata)
        assert_same(*computed(lazy), want, window)
        told = poolhouse.explain(x, op="sum", **keywords, nodata=nodata, index=want.size - 1)
        assert [step["value"] for step in told["steps"][-2:]] == [float(want.flat[-1])] * 2
        is_whole = pool((x == nodata).view(np.uint8), op="sum", **keywords, output_dtype="int32") == 0
        for more in ({}, {"divisor_override": 7}, {"output_dtype": "float64"}):
            plain = pool(whole, op="avg", **keywords, **more)
            for got in results(pool, x, op="avg", **keywords, **more, nodata=nodata):
                assert_same(got[is_whole], plain[is_whole], window)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("summation", ["fast", "row_major"])
def test_wide_integers_become_the_same_floats(dtype, summation):
    x = np.random.default_rng(0).integers(1, 2**62, (9, 40), dtype)
    keywords = {"op": "avg", "ksize": 3, "data_format": "HW", "output_dtype": "float64", "summation": summation}
    assert_same(pool(x, **keywords, nodata=0), pool(x, **keywords))


def test_threads_agree():
    x, nodata = around(random.Random(1), (700, 900), "float32")
    keywords = {"op": "avg", "ksize": 3, "strides": 1, "padding": "SAME", "data_format": "HW", "nodata": nodata}
    assert_same(pool(x, **keywords, threads=3), pool(x, **keywords, threads=1))

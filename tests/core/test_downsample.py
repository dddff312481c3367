"""`downsample` and `pyramid` as people call them: every kind of array, and every refusal."""

import itertools
import pickle
import random

import dask
import dask.array as da
import numpy as np
import pytest
import xarray

import poolhouse
from poolhouse import PoolError, downsample, pyramid
from poolhouse._downsampling import levels, operation
from tests import blocks
from tests.blocks import assert_equal
from tests.sweeps import sampled

HOLED = np.ma.masked_equal([[1.0, -9999], [3, 5]], -9999)


def chunked(draw, x):
    def cuts(size):
        places = sorted({0, size, *(draw.randint(0, size) for _ in range(draw.randint(0, 2)))})
        return tuple(b - a for a, b in itertools.pairwise(places))

    chunks = [draw.choice([cuts(size), max(size // 3, 1), size]) for size in x.shape]
    return da.from_array(x, chunks, name=False, asarray=False)


def computed(*arrays):
    return dask.compute(*arrays, scheduler="synchronous")


def is_regular(array):
    return all(len(set(axis[:-1])) <= 1 and axis[-1] <= axis[0] for axis in array.chunks)


def test_it_follows_numpy_and_no_framework():
    stack = np.full((2, 3, 4, 6, 6), 200, np.uint8)
    total = downsample(stack, (1, 1, 1, 2, 2), op="sum")
    assert (total.shape, total.dtype, total.max()) == ((2, 3, 4, 3, 3), np.uint64, 800)
    assert np.isnan(downsample(np.float32([np.nan, 1]), 2, op="max")).all()
    assert downsample(np.int8([1, 2, 2, 3, -1, -2, 7]), 2).tolist() == [2, 2, -2, 7]
    assert downsample([[9, 4], [4, 9]], 2, op="MODE").tolist() == downsample([[9, 4], [4, 9]], 2, op="median").tolist()
    assert downsample(np.ones((1,) * 30 + (4,)), (2,) * 31, op="sum").ravel().tolist() == [2, 2]


def test_a_true_is_any_byte_but_0():
    x = np.uint8([255, 1, 0, 2]).view(bool)
    assert downsample(x, 4, op="sum").tolist() == [3]
    for _ in range(2):
        assert poolhouse.pool(x, op="sum", ksize=4, data_format="W", output_dtype="uint8").tolist() == [3]


def test_random_chunkings(monkeypatch):
    monkeypatch.setattr(levels, "_ENOUGH_BYTES", 64)
    for seed in range(200):
        draw = random.Random(seed)
        x, factors, keywords = blocks.case(draw, 600)
        result = downsample(chunked(draw, x), factors, **keywords)
        assert is_regular(result)
        assert_equal(*computed(result), blocks.downsample(x, factors, **keywords), seed)


def model_pyramid(x, factors, count, keywords):
    if keywords["op"] in ("mode", "median"):
        return [x := blocks.downsample(x, factors, **keywords) for _ in range(count)]
    return [blocks.downsample(x, [f ** (at + 1) for f in factors], **keywords) for at in range(count)]


@sampled("direct_cells", [1, 64], every=2)
def test_random_pyramids(direct_cells, monkeypatch):
    monkeypatch.setattr(levels, "_MOST_DIRECT_CELLS", direct_cells)
    monkeypatch.setattr(levels, "_SHARED_BYTES", 200)
    monkeypatch.setattr(levels, "_ENOUGH_BYTES", 64)
    for seed in range(200):
        draw = random.Random(seed)
        x, factors, keywords = blocks.case(draw, 600)
        if blocks.is_float(x.dtype):  # so that no order of summation rounds
            np.asarray(x)[...] = np.rint(np.asarray(x))
        count = draw.randint(1, 6)
        want = model_pyramid(x, factors, count, keywords)
        got = pyramid(x if seed % 3 else chunked(draw, x), factors, levels=count, **keywords)
        for level, wanted in zip(computed(*got), want, strict=True):
            assert_equal(level, wanted, seed)


def test_a_pyramid_reads_each_chunk_once():
    reads = []

    def read(chunk, block_id):
        reads.append(block_id)
        return chunk

    x = da.ones((100, 90), chunks=25, dtype="uint8").map_blocks(read, meta=np.empty((0, 0), "uint8"))
    made = pyramid(x, 2, levels=7)
    assert not reads
    assert [level.shape for level in computed(*made)][-3:] == [(4, 3), (2, 2), (1, 1)]
    assert sorted(reads) == list(np.ndindex(4, 4))


def test_lazy_chunks_stay_of_a_sensible_size():
    made = pyramid(da.zeros((2048, 2048, 2048), chunks=128, dtype="uint16"), (2, 2, 2), levels=5)
    assert [level.chunksize for level in made] == [(128,) * 3] * 4 + [(64,) * 3]


def test_a_masked_dask_array_keeps_its_mask():
    assert downsample(da.from_array(HOLED, chunks=1, asarray=False), 2).compute().tolist() == [[3]]
    unannounced = da.from_array(HOLED.data).map_blocks(np.ma.masked_equal, -9999, meta=np.empty((0, 0)))
    assert downsample(unannounced, 2).compute().tolist() == [[3]]
    for x in (da.ma.masked_equal(HOLED.data, -9999), unannounced):
        with pytest.raises(PoolError, match=r"^input .*masked"):
            poolhouse.pool(x, op="avg", ksize=2, data_format="HW").compute()


def test_a_lazy_result_can_be_sent_to_a_worker():
    result = downsample(da.from_array(np.float32([1, np.nan, 3, 5]), 2), 2, nodata=np.nan)
    assert pickle.loads(pickle.dumps(result)).compute().tolist() == [1, 4]


def test_a_mapped_file_of_either_byte_order(tmp_path, monkeypatch):
    monkeypatch.setattr(operation, "_TILE_BYTES", 100)
    x = np.arange(7 * 9 * 11).reshape(7, 9, 11).astype(">i2")
    np.save(tmp_path / "x.npy", x)
    got = downsample(np.load(tmp_path / "x.npy", mmap_mode="r"), (2, 4, 3))
    assert_equal(got, blocks.downsample(x.astype("i2"), (2, 4, 3)))


def test_out():
    x = np.arange(8.0)
    for out in (np.zeros(4), np.zeros(8)[::-2], np.zeros(4, ">f8"), np.ma.masked_all(4), x[4:]):
        assert downsample(x, 2, out=out) is out
        assert out.tolist() == [0.5, 2.5, 4.5, 6.5]
    assert downsample(HOLED, 1, out=np.ma.zeros((2, 2))).tolist() == HOLED.tolist()
    assert downsample(HOLED, 1, nodata=-1, out=np.zeros((2, 2))).tolist() == [[1, -1], [3, 5]]


@pytest.mark.parametrize("edge", ["partial", "trim"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_xarray_keeps_its_names_and_gets_matching_coordinates(edge, is_lazy):
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(4) * np.timedelta64(1, "D"),
        "y": ("y", np.arange(7) * 10, {"units": "m"}),
        "band": ["red", "green", "blue"],
        "height": (("band", "y"), np.arange(21.0).reshape(3, 7)),
        "site": "north",
    }
    x = xarray.DataArray(np.arange(84.0).reshape(4, 7, 3), coords, ("time", "y", "band"), "light", {"units": "lux"})
    made = pyramid(x.chunk(2) if is_lazy else x, {"time": 2, "y": 2}, levels=2, edge=edge)
    for level, size in zip(made, (2, 4), strict=True):
        assert isinstance(level.data, da.Array) == is_lazy
        want = x.coarsen(time=size, y=size, boundary="pad" if edge == "partial" else edge).mean(keep_attrs=True)
        xarray.testing.assert_identical(level.compute(), want)
    assert downsample(x, {"band": 2}, edge=edge).band.values.tolist() == ["red", "blue"][: 1 + (edge == "partial")]


@pytest.mark.parametrize(
    ("parameter", "x", "factors", "keywords"),
    [
        ("factors", np.ones((4, 4, 3)), 2, {}),
        ("factors", np.ones((4, 4)), [2], {}),
        ("factors", np.ones(4), 0, {}),
        ("factors", np.ones(4), 0.5, {}),
        ("factors", np.ones(4), np.nan, {}),
        ("factors", np.ones(4), None, {}),
        ("output_shape", np.ones(4), 2, {"output_shape": 2}),
        *(("output_shape", np.ones((4, 4)), None, {"output_shape": bad}) for bad in (2, [2], [2, 0], [2, 5], [2, 1.5])),
        *(("weights", np.ones(4), 2, {"weights": bad}) for bad in (-1, np.nan, np.inf, [1, 1], [[1]], "a", HOLED)),
        ("weights", np.ones(4), 2, {"weights": 1, "op": "max"}),
        ("nodata", np.ones(4, "uint8"), 2, {"weights": [0, 0, 1, 1]}),
        ("factors", np.ones(4), {"x": 2}, {}),
        ("factors", xarray.DataArray(np.ones(4), dims="x"), {"y": 2}, {}),
        ("input", 3, 1, {}),
        ("input", np.ones(4, complex), 2, {}),
        ("op", np.ones(4), 2, {"op": "lp"}),
        ("edge", np.ones(4), 2, {"edge": "pad"}),
        ("nodata", np.ones(4, "uint8"), 2, {"nodata": -1}),
        ("nodata", np.ones(4, "uint8"), 2, {"nodata": np.nan}),
        ("nodata", np.ones(4, "float16"), 2, {"nodata": 1e9}),
        ("nodata", np.ones(4), 2, {"nodata": -9999, "output_dtype": "uint8"}),
        ("min_valid", np.ones(4), 2, {"min_valid": 2}),
        ("min_valid", np.ones(4), 2, {"min_valid": 0, "nodata": 0}),
        ("output_dtype", np.ones(4, bool), 2, {}),
        ("out", np.ones(4), 2, {"out": np.ones(3)}),
        ("out", HOLED, 2, {"out": np.ones((1, 1))}),
        ("threads", np.ones(4), 2, {"threads": 0}),
        ("input", np.broadcast_to(0, (2**20, 2**20)), 1, {}),
    ],
)
def test_refusals(parameter, x, factors, keywords):
    with pytest.raises(PoolError, match=f"^{parameter} ") as caught:
        downsample(x, factors, **keywords)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize("count", [0, 65, 1.5, True, None])
def test_levels_are_checked(count):
    with pytest.raises(PoolError, match=r"^levels "):
        pyramid(np.ones(4), 2, levels=count)


def test_pool_says_which_format_it_assumed():
    with pytest.raises(PoolError, match=r"^ksize .* tensorflow's NDHWC is assumed"):
        poolhouse.pool(np.ones((2, 1, 8, 8, 8)), op="max", ksize=2)
    with pytest.raises(PoolError, match=r"^ksize .* pytorch's NCHW is assumed"):
        poolhouse.pool(np.ones((1, 8, 8, 3)), op="avg", ksize=[1, 2, 2, 1], dialect="pytorch")


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_pool_takes_the_top_of_an_unsigned_type(dtype):
    top = np.iinfo(dtype).max
    x, window = np.array([1, top, top - 2, top], dtype), {"ksize": 2, "data_format": "W"}
    for dialect in ("tensorflow", "qnnpack"):
        assert poolhouse.pool(x, op="min", dialect=dialect, **window).tolist() == [1, top - 2]
    values, indices = poolhouse.pool(x, op="max", return_indices=True, **window)
    assert (values.tolist(), indices.tolist()) == ([top, top], [1, 3])
    assert poolhouse.pool(x, op="avg", **window).tolist() == [top // 2 + 1, top - 1]
    assert poolhouse.explain(x, op="avg", index=1, **window)["sum"] == 2 * top - 2
    assert poolhouse.pool(x, op="sum", **window).tolist() == [top, top]
    assert poolhouse.pool(x, op="lp", p=1, output_dtype="float64", **window)[0] == top + 1
    assert poolhouse.pool(x, op="max", output_dtype="int8", **window).tolist() == [127, 127]
    assert poolhouse.pool(np.float32([-1, -2, 0, 1e30]), op="max", output_dtype=dtype, **window).tolist() == [0, top]


def test_a_quantized_median_is_requantized_and_keeps_nodata():
    x = np.int8([10, 30, 20, 7, 7, 7])
    window = {"op": "median", "ksize": 3, "strides": 3, "data_format": "W", "nodata": 7}
    assert poolhouse.pool(x, **window, input_scale=0.5).tolist() == [10, 7]
    assert poolhouse.pool(x, **window, input_scale=0.5, output_scale=0.25, dialect="onnx").tolist() == [40, 7]


@pytest.mark.parametrize(
    ("parameter", "dtype", "more"),
    [("op", "int8", {"op": "mode"}), ("nodata", "int8", {"nodata": 0}), ("input", "uint32", {}), ("input", "bool", {})],
)
def test_what_no_framework_has_is_not_ported(parameter, dtype, more):
    shape, keywords = (1, 4, 4, 1), {"op": "max", "ksize": 2} | more
    assert poolhouse.output_shape(shape, dtype, **keywords)["params"].items() >= more.items()
    for call in (
        lambda: poolhouse.compare(np.ones(shape, dtype), **keywords),
        lambda: poolhouse.translate(shape, dtype, to="onnx", **keywords),
        lambda: poolhouse.vectors(shape, dtype, **keywords),
    ):
        with pytest.raises(PoolError, match=f"^{parameter} .*framework"):
            call()

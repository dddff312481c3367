"""Weights, fractional factors and Datasets as people give them: lazily, in pyramids and by name."""

import math
import random
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import rioxarray  # noqa: F401 - it adds `rio`
import xarray
from rasterio import Affine

from poolhouse import PoolError, downsample, pool, pyramid
from poolhouse._downsampling import levels, operation
from tests import shares
from tests.blocks import assert_equal
from tests.sweeps import sampled

from .test_downsample import chunked, computed, is_regular


def test_the_simplest_cases():
    assert downsample([[10.0, 10], [20, 20]], 2, weights=[[1], [0.5]]).item() == pytest.approx(40 / 3)
    assert downsample([0, 0, 90], output_shape=2).tolist() == downsample([0, 0, 90], 1.5).tolist() == [0, 60]
    assert downsample([1, 1, 1, 1], 1.5, op="sum").tolist() == [1.5, 1.5, 1]
    assert downsample([7, 7, 5], 3, op="mode", weights=[1, 1, 3]).tolist() == [5]
    np.testing.assert_array_equal(downsample([1, np.nan, 3, 4], 2, weights=[1, 0, 0, 0]), [1, np.nan])
    assert downsample(np.arange(4000), 4000 / 1234).shape == downsample(np.arange(4000), 4000 / 1234, edge="trim").shape


def test_another_program_s_word_for_avg():
    for call in (lambda: downsample([1, 2], 2, op="mean"), lambda: pool([1, 2], op="Mean", ksize=2, data_format="W")):
        with pytest.raises(PoolError, match="did you mean avg"):
            call()


@sampled("first", range(0, 300, 60), every=5)
def test_any_chunking_or_tiling(first, monkeypatch):
    monkeypatch.setattr(levels, "_ENOUGH_BYTES", 64)
    for seed in range(first, first + 60):
        draw = random.Random(seed)
        x, keywords = shares.case(draw, 400)
        if (want := shares.downsample(x, **keywords)) is None:
            continue
        if np.ndim(keywords.get("weights")) and seed % 2:
            keywords["weights"] = chunked(draw, keywords["weights"])
        result = downsample(chunked(draw, x), **keywords)
        assert is_regular(result)
        assert_equal(*computed(result), want, seed)
        with monkeypatch.context() as patch:
            patch.setattr(operation.Downsampling, "tile_cells", 20)
            assert_equal(downsample(x, **keywords), want, seed)


def test_floats_have_the_same_bits_at_any_chunking():
    numbers = np.random.default_rng(0)
    x, weights = numbers.normal(size=(31, 47)), np.broadcast_to(numbers.random((31, 1)), (31, 47))
    want = downsample(x, output_shape=(12, 20), weights=weights)
    for chunks in (1, 9, (31, 4)):
        lazy = downsample(da.from_array(x, chunks), output_shape=(12, 20), weights=da.from_array(weights.copy(), 7))
        assert computed(lazy)[0].tobytes() == want.tobytes()


def test_lazy_weights_are_checked_as_they_come():
    result = downsample(da.ones(4, chunks=2), 2, weights=da.from_array(np.array([1, 1, 1, -1]), 2))
    with pytest.raises(PoolError, match=r"^weights must be finite"):
        computed(result)


@sampled("first", range(0, 300, 60), every=5)
def test_random_pyramids_with_factors_for_each_level(first, monkeypatch):
    monkeypatch.setattr(levels, "_MOST_DIRECT_CELLS", 1 + first % 120 // 10)
    monkeypatch.setattr(levels, "_SHARED_BYTES", 200)
    for seed in range(first, first + 60):
        draw = random.Random(seed)
        x, keywords = shares.case(draw, 300)
        keywords = {name: value for name, value in keywords.items() if name not in ("factors", "output_shape")}
        sizes = [1, 2, 2, 3, *[Fraction(3, 2)] * (seed % 3 == 0)]
        steps = [[draw.choice(sizes) for _ in x.shape] for _ in range(draw.randint(1, 3))]
        if keywords["op"] == "sum":
            keywords["output_dtype"] = "float64"
        wanted, every = [], [*steps, steps[-1]]
        for count, step in enumerate(every, 1):
            is_chained = wanted and keywords["op"] in ("mode", "median") and "weights" not in keywords
            factors = step if is_chained else [math.prod(sizes) for sizes in zip(*every[:count], strict=True)]
            wanted.append(shares.downsample(wanted[-1] if is_chained else x, factors, **keywords))
        try:
            got = computed(*pyramid(x if seed % 2 else chunked(draw, x), steps, levels=len(every), **keywords))
        except PoolError:
            assert any(want is None for want in wanted), seed
            continue
        for level, want in zip(got, wanted, strict=True):
            assert_equal(level, want, seed)


def test_levels_default_to_those_listed():
    x = xarray.DataArray(np.ones((4, 8, 8)), dims=("z", "y", "x"))
    assert [one.shape for one in pyramid(x, [{"y": 2, "x": 2}, (2, 2, 2)])] == [(4, 4, 4), (2, 2, 2)]
    with pytest.raises(PoolError, match=r"^levels must be an integer from 2"):
        pyramid(x, [(1, 2, 2), (2, 2, 2)], levels=1)


@pytest.fixture
def climate():
    numbers, lat = np.random.default_rng(0), np.arange(75.0, -90, -30)
    time = np.arange("2020-01-01", "2020-01-05", dtype="datetime64[D]").astype("datetime64[s]")
    variables = {
        "heat": (("time", "lat", "lon"), numbers.normal(size=(4, 6, 9)), {"units": "K"}),
        "land": (("lon", "lat"), numbers.integers(0, 100, (9, 6))),
        "co2": ("time", [1.0, 2, 3, 5]),
        "lat_bnds": (("lat", "nv"), np.stack([lat - 15, lat + 15], 1)),
        "title": ((), "a run"),
    }
    coords = {"time": time, "lat": ("lat", lat, {"bounds": "lat_bnds"}), "lon": np.arange(20.0, 360, 40)}
    return xarray.Dataset(variables, coords, {"source": "noise"})


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_dataset_s_variables_are_reduced_over_the_axes_that_they_have(climate, is_lazy):
    weights, blocks = np.cos(np.deg2rad(climate.lat)), {"lat": 2, "lon": 3}
    result = downsample(climate.chunk(lat=3) if is_lazy else climate, blocks, weights=weights, nodata=np.nan)
    assert (list(result), result.attrs, result.heat.attrs) == (list(climate), climate.attrs, {"units": "K"})
    assert isinstance(result.heat.data, da.Array) == is_lazy
    for name, slack in (("heat", 0), ("land", 0.5)):
        counted = weights.broadcast_like(climate[name])
        want = (climate[name] * counted).coarsen(blocks).sum() / counted.coarsen(blocks).sum()
        xarray.testing.assert_allclose(result[name].astype(float), want, atol=slack)
    xarray.testing.assert_identical(result[["co2", "title"]], climate[["co2", "title"]])
    assert result.lat_bnds.values.tolist() == [[30, 90], [-30, 30], [-90, -30]]
    assert downsample(climate, {"time": 2}, weights=weights).co2.values.tolist() == [1.5, 4]


def test_fractional_blocks_have_their_true_centres_and_bounds(climate):
    result = downsample(climate, output_shape={"lat": 4, "lon": 2, "time": 3})
    assert (result.lat.values.tolist(), result.lon.values.tolist()) == ([67.5, 22.5, -22.5, -67.5], [90, 270])
    assert result.lat_bnds.values.tolist() == [[45, 90], [0, 45], [-45, 0], [-90, -45]]
    hours = (result.time - climate.time[0]) / np.timedelta64(1, "h")
    assert hours.values == pytest.approx([4, 36, 68], abs=1e-3)
    assert [one.sizes["lat"] for one in pyramid(climate, {"lat": 2}, levels=2)] == [3, 2]


@pytest.mark.parametrize("form", ["array", "dataset", "grid mapping as a variable"])
def test_a_raster_keeps_its_exact_bounds(form):
    coords = {"y": 100 - 10 * (np.arange(7) + 0.5), "x": 5 + 10 * np.arange(11.0)}
    x = xarray.DataArray(np.ones((7, 11)), coords, name="a").rio.write_crs(32633)
    x = x.rio.write_transform(Affine(10, 0, 0, 0, -10, 100))
    given = x if form == "array" else x.to_dataset() if form == "dataset" else x.to_dataset().reset_coords()
    result = downsample(given, output_shape={"y": 3, "x": 4})
    assert result.spatial_ref.GeoTransform.split()[1] == "27.5"
    assert (result if form == "array" else result.set_coords("spatial_ref")).rio.bounds() == pytest.approx(
        x.rio.bounds()
    )


def test_what_a_dataset_or_named_weights_cannot_mean(climate):
    heat = climate.heat
    corners = climate.assign(lat_bnds=(("lat", "lon", "four"), np.ones((6, 9, 4))))
    for words, x, factors, weights in [
        ("^factors must be a mapping", climate, 2, None),
        ("^factors must be named as", climate, {"height": 2}, None),
        ("^weights must be a DataArray", climate, {"lat": 2}, np.ones(6)),
        ("^weights must be along .* the variable land", climate, {"lat": 2}, abs(heat)),
        ("^input must be .* the variable names", climate.assign(names=("lat", list("abcdef"))), {"lat": 2}, None),
        ("lat_bnds holds the corners", corners, {"lat": 2}, None),
        ("^weights must have the input's size and coordinates", heat, {"lat": 2}, abs(heat.lat[::-1])),
        ("^weights must be finite", heat, {"lat": 2}, abs(heat.lat).assign_attrs(_FillValue=75)),
    ]:
        with pytest.raises(PoolError, match=words):
            downsample(x, factors, weights=weights)


@pytest.mark.parametrize(("factor", "days"), [(3, [45, 135]), (1.5, [22.5, 67.5, 112.5, 157.5])])
def test_dates_of_another_calendar_have_centres_and_bounds(factor, days):
    edges = xarray.date_range("2000-01-01", periods=7, freq="30D", calendar="360_day").values
    time = ("time", edges[:-1] + (edges[1] - edges[0]) / 2, {"bounds": "ends"})
    x = xarray.Dataset(
        {"a": ("time", np.ones(6)), "ends": (("time", "nv"), np.c_[edges[:-1], edges[1:]])}, {"time": time}
    )
    result = downsample(x, {"time": factor})
    since = np.vectorize(lambda date: (date - edges[0]).total_seconds() / 86400)
    assert since(result.time.values) == pytest.approx(days) == since(result.ends.values).mean(1)


@pytest.mark.parametrize(
    ("given", "factor", "want"),
    [
        ([355, 357, 359, 1, 3, 5], 3, [357, 3]),
        ([357, 359, 1, 3], 4, [0]),
        ([177, 179, -179, -177, -175, -173], 3, [179, -175]),
        ([45, 135, 225, 315], 4, [180]),
    ],
)
def test_longitudes_may_wrap_around(given, factor, want):
    x = xarray.DataArray(np.ones(len(given)), {"lon": given})
    assert downsample(x, factor).lon.values.tolist() == want
    swath = xarray.DataArray(
        np.ones((2, len(given))), {"at": (("y", "x"), [given] * 2, {"units": "degrees_east"})}, ("y", "x")
    )
    assert downsample(swath, (2, factor))["at"].values.tolist() == [want]


def test_attributes_that_no_longer_hold_are_dropped():
    packed = xarray.DataArray(np.int16([100, 200]), attrs={"scale_factor": 10.0, "valid_range": [0, 500]})
    assert "valid_range" in downsample(packed, 2).attrs
    assert downsample(xarray.decode_cf(packed.to_dataset(name="a")).a, 2).attrs == {}
    cover = xarray.DataArray(np.uint8([1, 1, 9]), dims="x", attrs={"flag_values": [1, 9], "flag_meanings": "ice sea"})
    assert downsample(cover, 3).attrs == {}
    xarray.testing.assert_identical(downsample(cover.to_dataset(name="a"), {"x": 3}).a, cover[:1].rename("a"))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(("op", "day"), [("max", 23), ("min", 1), ("mode", 4), ("median", 4), ("avg", 8), ("sum", 8)])
def test_a_variable_of_dates_follows_the_op(op, day, is_lazy):
    days = [f"2020-01-{one:02}" for one in (4, 23, 1, 4)]
    x = xarray.Dataset({"burnt": ("x", np.array([*days, *["NaT"] * 6], "M8[ns]"))})
    result = downsample(x.chunk(5) if is_lazy else x, {"x": 5}, op=op)
    want = np.array([f"2020-01-{day:02}", "NaT"], "M8[ns]")
    np.testing.assert_array_equal(result.burnt.values, want, strict=True)


@pytest.mark.parametrize(("cells", "want"), [(2, [4, 9]), (3, [2, 5, 6])])
def test_the_areas_of_cells_are_summed(cells, want):
    area = ("x", np.float32([1, 1, 2, 3, np.nan, 6]))
    x = xarray.Dataset({"heat": ("x", np.ones(6), {"cell_measures": "area: size"}), "size": area})
    for source in (x, x.set_coords("size"), x.set_coords("size").heat):
        assert downsample(source, output_shape={"x": cells})["size"].values.tolist() == want
    assert downsample(x, output_shape={"x": 4})["size"].values.tolist() == [1.5, 2.5, 3, 6]

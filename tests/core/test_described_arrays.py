"""Arrays that say more than their values: netCDF4 variables, and xarray's and Zarr's attributes and coordinates."""

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray
import zarr
from rasterio.control import GroundControlPoint

import poolhouse
from poolhouse import PoolError

pytestmark = pytest.mark.filterwarnings("ignore:(Consolidated metadata|.*multiple fill values)")

WHOLE = {"op": "avg", "ksize": 2, "data_format": "HW"}


def netcdf_variable(cells):
    file = netCDF4.Dataset(f"memory-{id(cells)}.nc", "w", memory=1024)
    variable = file.createVariable("a", "f4", [file.createDimension(name, 2) for name in "yx"], fill_value=-9999)
    variable[:] = np.ma.masked_invalid(cells)
    return variable


def test_a_netcdf_variable_s_mask_is_kept_or_refused():
    holed, whole = netcdf_variable([[1, np.nan], [3, 5]]), netcdf_variable([[1, 3], [3, 5]])
    assert poolhouse.downsample(holed, 2).tolist() == poolhouse.pyramid(holed, 2, levels=1)[0].tolist() == [[3]]
    # netCDF4 crashes when two threads read at once.
    assert poolhouse.downsample(da.from_array(holed, 1, lock=True), 2).compute().tolist() == [[3]]
    assert poolhouse.pool(whole, **WHOLE).tolist() == poolhouse.downsample(whole, 2).tolist() == [[3]]
    for call in (poolhouse.pool, poolhouse.compare):
        for x in (holed, [holed]):
            with pytest.raises(PoolError, match="masked array"):
                call(x, **WHOLE)


STORED = [
    (np.int16([[100, -9999, -9999], [200, 150, -9999]]), {"_FillValue": -9999}),
    (np.int16([[100, -1, -2], [200, 150, -3]]), {"_FillValue": -3, "missing_value": [-1, -2]}),
    (np.float32([[100, np.nan, 1e20], [200, 150, 1e20]]), {"missing_value": np.float32(1e20)}),
    (np.uint8([[100, 255, 255], [200, 150, 255]]).view("i1"), {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
    (np.int8([[-100, 0, 0], [100, 9, 0]]).view("u1"), {"_Unsigned": "false", "_FillValue": np.uint8(0)}),
    (np.int16([[10, 0, 0], [20, 15, 0]]), {"_FillValue": 0, "scale_factor": -0.5, "add_offset": 100.0}),
]


def decoded(array):
    return xarray.decode_cf(array.to_dataset(name="a")).a


@pytest.mark.parametrize(("cells", "attributes"), STORED)
@pytest.mark.parametrize("op", ["avg", "sum", "max"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_stored_values_mean_what_xarray_decodes(cells, attributes, op, is_lazy):
    x = xarray.DataArray(da.from_array(cells, 1) if is_lazy else cells.copy(), dims=("y", "x"), attrs=attributes)
    blocks = decoded(x).coarsen(y=2, x=2, boundary="pad")
    want = getattr(blocks, op.replace("avg", "mean"))().where(blocks.count() > 0)
    np.testing.assert_array_equal(decoded(poolhouse.downsample(x, 2, op=op)), want)
    np.testing.assert_array_equal(poolhouse.downsample(decoded(x), 2, op=op), want)
    np.testing.assert_array_equal(x, cells)


@pytest.mark.parametrize(("cells", "attributes"), STORED[:4])
def test_pool_and_its_explanation_skip_them_too(cells, attributes):
    x = xarray.DataArray(cells, attrs=attributes)
    assert poolhouse.pool(x, **WHOLE).item() == poolhouse.explain(x, index=[0, 0], **WHOLE)["value"] == 150
    assert poolhouse.pool(x, nodata=100, **WHOLE).item() == 175
    with pytest.raises(PoolError, match="It is the input's _FillValue"):
        poolhouse.pool(x, **WHOLE | {"op": "lp"})


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", [{"_FillValue": -9.5}, {"dtype": "i2", "_FillValue": 0}])
def test_a_zarr_array_that_xarray_wrote(tmp_path, zarr_format, encoding):
    cells = xarray.Dataset({"a": (("y", "x"), [[1, np.nan], [3, 5]])})
    cells.to_zarr(tmp_path, zarr_format=zarr_format, encoding={"a": encoding})
    for x in (zarr.open_array(tmp_path / "a"), zarr.open_group(tmp_path)["a"]):
        assert poolhouse.downsample(x, 2).compute().item() == poolhouse.pool(x, **WHOLE).compute().item() == 3


def test_the_zeros_of_an_image_are_values(tmp_path):
    group = zarr.create_group(tmp_path, zarr_format=2, attributes={"multiscales": []})
    x = group.create_array("0", data=np.uint8([[0, 4]]), attributes={"_ARRAY_DIMENSIONS": ["y", "x"]})
    assert poolhouse.downsample(x, 2).compute().item() == 2


@pytest.mark.parametrize("shear", [0, 3])
def test_rioxarray_finds_the_new_transform(shear):
    grid = rasterio.Affine(30, shear, 1000, shear, -20, 5000)
    coords = {} if shear else {"y": 4990 - 20 * np.arange(5), "x": 1015 + 30 * np.arange(7)}
    x = xarray.DataArray(np.ones((2, 5, 7)), coords, ("band", "y", "x")).rio.write_crs(32633).rio.write_transform(grid)
    for power, level in enumerate(poolhouse.pyramid(x, {"y": 2, "x": 3}, levels=2), 1):
        want = grid * rasterio.Affine.scale(3**power, 2**power)
        assert level.rio.crs == "EPSG:32633"
        assert level.rio.transform().almost_equals(want) and level.rio.transform(recalc=not shear).almost_equals(want)
    assert x.rio.transform() == grid


def test_a_masked_row_that_rioxarray_opened(tmp_path):
    grid = rasterio.Affine(30, 0, 1000, 0, -20, 5000)
    with rasterio.open(tmp_path / "in.tif", "w", "GTiff", 2, 1, 1, "EPSG:32633", grid, "uint8") as dataset:
        dataset.write(np.uint8([[[200, 0]]]))
        dataset.write_mask(np.array([[True, False]]))
        dataset.update_tags(1, STATISTICS_MAXIMUM="200")
    small = poolhouse.downsample(rioxarray.open_rasterio(tmp_path / "in.tif", masked=True), {"y": 2, "x": 2})
    assert (small.item(), small.rio.transform()) == (200, grid * rasterio.Affine.scale(2))
    assert "STATISTICS_MAXIMUM" not in small.attrs


def test_rioxarray_finds_the_new_control_points():
    x = xarray.DataArray(np.ones((4, 6)), dims=("y", "x")).rio.write_gcps(
        [GroundControlPoint(4, 6, 7, 45, 0)], "EPSG:4326"
    )
    [point] = poolhouse.downsample(x, (2, 3)).rio.get_gcps()
    assert (point.row, point.col, point.x) == (2, 2, 7)


def test_an_index_keeps_its_levels_and_its_time_zone():
    times = pd.date_range("2024-03-31", periods=4, freq="h", tz="Europe/Paris")
    x = xarray.DataArray(np.ones((4, 2, 2, 4)), {"t": times, "a": [1, 2], "b": ["p", "q"]}, ("t", "a", "b", "x"))
    x = x.stack(pair=("a", "b"))
    kept, reduced = poolhouse.downsample(x, {"x": 2}), poolhouse.downsample(x, {"t": 2, "pair": 2})
    assert all(kept.indexes[name].identical(x.indexes[name]) for name in ("t", "pair"))
    assert kept.unstack("pair").shape == (4, 2, 2, 2)
    assert reduced.indexes["pair"].tolist() == [(1, "p"), (2, "p")]
    assert reduced.indexes["t"].equals(times[::2] + pd.Timedelta(minutes=30)) and reduced.indexes["t"].tz == times.tz

"""Rasters that GDAL wrote, with our outputs as GDAL reads them."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rioxarray
import tifffile
import xarray
import zarr
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from .test_pyramid import arrays, ome_of, placing, values
from .test_tiff import noise

pytestmark = [pytest.mark.usefixtures("shell"), pytest.mark.filterwarnings("ignore:.*(geotransform|identity)")]

GRID = rasterio.Affine(30, 2, 1000, 1, -20, 5000)
UPRIGHT = rasterio.Affine(30, 0, 1000, 0, -20, 5000)
UTM = {"crs": "EPSG:32633", "transform": GRID}
ONE_VALID = np.uint8([[[200, 0, 7, 7], [0, 0, 7, 7]]])


def write(name, bands, mask=None, after=None, driver="GTiff", **options):
    count, height, width = bands.shape
    with rasterio.open(name, "w", driver, width, height, count, dtype=bands.dtype, **options) as dataset:
        dataset.write(bands)
        if mask is not None:
            dataset.write_mask(mask)
        for key, value in (after or {}).items():
            setattr(dataset, key, value)


def read(name="out.tif"):
    with rasterio.open(name) as dataset:
        return dataset.read(masked=True).tolist()


def measured(name):
    with rasterio.open(name) as dataset:
        scales, offsets = np.reshape([dataset.scales, dataset.offsets], (2, -1, 1, 1))
        return (dataset.read(masked=True) * scales + offsets).filled(np.nan)


def aux_xml(name, text):
    Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{text}</PAMDataset>")


@pytest.fixture
def halve(shell):
    def run(words="in.tif out.tif"):
        assert shell(f"downsample {words} --factors 2") == (0, "", "")

    return run


@pytest.mark.parametrize("compress", ["lerc", "lerc_zstd"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("place", [{}, UTM])
def test_lerc_keeps_its_missing_cells_and_its_bands_apart(shell, halve, compress, interleave, count, place):
    bands = np.float32([[[np.nan, 200], [200, 200]]]) + np.arange(count, dtype="f4")[:, None, None]
    write("in.tif", bands, compress=compress, nodata=np.nan, interleave=interleave, **place)
    halve()
    assert read() == [[[200 + band]] for band in range(count)]
    assert (
        shell("pool in.tif out.tif --op avg --ksize 2")[0]
        == shell("pyramid in.tif p.zarr --factors 2 --levels 1")[0]
        == 0
    )
    assert np.ravel(read()).tolist() == np.ravel(values("p.zarr")[1]).tolist() == [200, 201, 202][:count]


def test_a_stack_of_lerc_pages(shell):
    for page, append in ((200, "no"), (100, "yes")):
        write(
            "in.tif",
            np.float32([[[np.nan, page], [page, page]]]),
            compress="lerc",
            nodata=np.nan,
            append_subdataset=append,
        )
    assert shell("downsample in.tif out.npy --factors 1,2,2")[0] == 0
    assert np.load("out.npy").tolist() == [[[200]], [[100]]]


@pytest.mark.parametrize("is_internal", [True, False])
@pytest.mark.parametrize("place", [{}, UTM])
def test_a_mask_is_applied_and_carried(shell, halve, is_internal, place):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal):
        write("in.tif", ONE_VALID, ONE_VALID[0] == 200, **place)
    assert Path("in.tif.msk").exists() != is_internal
    halve()
    assert (read(), Path("out.tif.msk").exists()) == ([[[200, None]]], False)
    halve("in.tif out.tif --ignore mask")
    assert read() == [[[50, 7]]]
    assert "out.png.msk" in shell("downsample in.tif out.png --factors 2")[2]
    assert read("out.png") == [[[200, None]]]


def test_an_output_without_masks_marks_missing_cells_or_is_refused(shell):
    write("in.tif", ONE_VALID, ONE_VALID[0] == 200)
    for command in ("downsample in.tif out.npy --factors 2", "pool in.tif out.npy --op avg --ksize 2"):
        status, _, errors = shell(command)
        assert (status, "nodata must be given" in errors, os.listdir()) == (2, True, ["in.tif"])
        assert (shell(f"{command} --nodata 255")[0], np.load("out.npy").tolist()) == (0, [[200, 255]])
        os.remove("out.npy")
    shell("downsample in.tif out.npy --factors 2 --output-dtype float32")
    np.testing.assert_array_equal(np.load("out.npy"), [[200, np.nan]])
    assert "mask cannot be sent" in shell("downsample in.tif out.tif --factors 2 --url http://127.0.0.1:1")[2]


def test_a_pyramid_keeps_a_mask_as_a_label_image(shell):
    write("in.tif", ONE_VALID, ONE_VALID[0] == 200)
    assert "label image valid" in shell("pyramid in.tif out.ome.zarr --factors 2 --levels 2")[2]
    assert values()[1:] == [[[200, 0]], [[200]]]
    assert values("out.ome.zarr/labels/valid") == [(ONE_VALID[0] == 200).tolist(), [[1, 0]], [[1]]]
    shell("downsample out.ome.zarr out.npy --factors 4")
    assert np.load("out.npy").tolist() == [[200]]
    shell("pyramid in.tif filled.zarr --factors 2 --levels 1 --nodata 9")
    assert values("filled.zarr") == [[[200, 9, 9, 9], [9, 9, 9, 9]], [[200, 9]]]


def test_nodata_in_a_sidecar_wins_over_the_tag(halve):
    write("in.tif", ONE_VALID, nodata=7)
    aux_xml("in.tif", '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>')
    halve()
    assert read() == [[[200, 7]]]


def test_each_band_has_its_own_nodata(halve):
    write("in.tif", np.int16([[[1, 5], [5, 5]], [[2, 2], [2, 1]]]))
    aux_xml(
        "in.tif", "".join(f'<PAMRasterBand band="{n}"><NoDataValue>{n}</NoDataValue></PAMRasterBand>' for n in (1, 2))
    )
    halve()
    assert read() == [[[5]], [[1]]]


@pytest.mark.parametrize("nodata", [-(2**63), 2**63 - 1])
def test_a_nodata_that_no_float_holds(halve, nodata):
    tags = [(42113, "s", 0, str(nodata)), (33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 5, 5, 0))]
    tifffile.imwrite("in.tif", np.int64([[nodata, 3, nodata], [nodata, 3, nodata]]), extratags=tags)
    halve()
    assert read() == [[[3, None]]]


@pytest.mark.parametrize("sidecar", ["in.tif.aux.xml", "in.tif.msk", "in.tfw"])
def test_a_damaged_sidecar_is_refused(shell, sidecar):
    write("in.tif", ONE_VALID)
    Path(sidecar).write_text("<PAMDataset><PAMRasterB")
    status, _, errors = shell("downsample in.tif out.tif --factors 2")
    assert (status, sidecar in errors) == (2, True)


@pytest.mark.parametrize("options", [{}, {"compress": "deflate", "tiled": True}, {"compress": "jpeg"}])
def test_a_raster_that_is_cut_short_is_refused(shell, options):
    write("in.tif", noise((3, 300, 300), "uint8"), **UTM, **options)
    os.truncate("in.tif", os.path.getsize("in.tif") - 500)
    status, _, errors = shell("downsample in.tif out.tif --factors 2")
    assert (status, errors.count("\n"), os.listdir()) == (2, 1, ["in.tif"])


KELVINS = np.uint16([[[15000, 15000, 0], [15000, 0, 0]], [[100, 200, 300], [300, 400, 500]]])
CALIBRATION = {"scales": (0.02, -2), "offsets": (-273.15, 1)}


@pytest.mark.parametrize("op", ["avg", "sum", "max", "min"])
@pytest.mark.parametrize("command", ["downsample --factors 2", "pool --ksize 2 --ceil-mode=true --dialect pytorch"])
def test_a_calibration_is_carried_or_applied(shell, op, command):
    write("in.tif", KELVINS, after=CALIBRATION, nodata=0, **UTM)
    cells = np.ma.masked_invalid(np.pad(measured("in.tif"), [(0, 0), (0, 0), (0, 1)], constant_values=np.nan))
    want = getattr(cells.reshape(2, 1, 2, 2, 2), op.replace("avg", "mean"))((2, 4)).filled(np.nan)
    assert shell(f"{command} in.tif out.tif --op {op}")[0] == shell(f"{command} in.tif out.npy --op {op}")[0] == 0
    np.testing.assert_allclose(measured("out.tif"), want, 1e-6)
    np.testing.assert_allclose(np.load("out.npy").transpose(2, 0, 1), want, 1e-6)
    assert (tifffile.imread("out.tif").dtype == np.uint16) == (op == "avg")


def test_stored_values_on_request(shell):
    write("in.tif", KELVINS, after=CALIBRATION, nodata=0)
    shell("downsample in.tif out.npy --factors 2 --ignore calibration")
    assert np.load("out.npy").tolist() == [[[15000, 250], [0, 400]]]
    write("in.tif", KELVINS, after=CALIBRATION | {"units": ("degC", "W")})
    shell("downsample in.tif out.tif --factors 2 --ignore calibration")
    with rasterio.open("out.tif") as new:
        assert (new.scales, new.units) == ((1, 1), (None, None))


def test_xarray_reads_a_pyramid_s_calibration_and_missing_cells(shell):
    write("in.tif", KELVINS[:1], after={"scales": [0.02], "offsets": [-273.15], "units": ["degC"]}, nodata=0)
    assert "scale_factor" in shell("pyramid in.tif out.ome.zarr --factors 2 --levels 1")[2]
    level = xarray.open_zarr("out.ome.zarr", drop_variables="0", consolidated=False)["1"]
    np.testing.assert_allclose(level, [[26.85, np.nan]])
    assert level.units == "degC"
    write("in.tif", KELVINS, after=CALIBRATION, nodata=0)
    assert "is applied" in shell("pyramid in.tif bands.zarr --factors 2 --levels 1")[2]
    np.testing.assert_allclose(arrays("bands.zarr")[1], [[[26.85, np.nan]], [[-499, -799]]], 1e-6)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_palette_means_labels(shell, is_late):
    palette = {10: (255, 0, 0, 255), 50: (0, 0, 255, 255)}
    with rasterio.open("in.tif", "w", "GTiff", 2, 2, 1, dtype="uint8", **({} if is_late else UTM)) as dataset:
        dataset.write_colormap(1, palette) if not is_late else None
        dataset.write(np.uint8([[[10, 10], [10, 50]]]))
        dataset.write_colormap(1, palette)
    assert "op is mode" in shell("downsample in.tif out.tif --factors 2")[2]
    with rasterio.open("out.tif") as dataset:
        assert (dataset.read().item(), dataset.colormap(1)[50]) == (10, palette[50])
    shell("pyramid in.tif out.ome.zarr --factors 2 --levels 1")
    assert (values()[1], ome_of()["image-label"]["colors"][50]) == (
        [[10]],
        {"label-value": 50, "rgba": [0, 0, 255, 255]},
    )


def test_category_names_and_an_attribute_table_mean_labels_and_are_kept(shell):
    write("in.tif", np.uint8([[[0, 2], [2, 2]]]) * 2)
    names = "<CategoryNames><Category>sea</Category></CategoryNames>"
    column = '<FieldDefn index="{}"><Name>{}</Name><Type>0</Type><Usage>{}</Usage></FieldDefn>'.format
    table = '<GDALRasterAttributeTable>{}<Row index="0">{}</Row></GDALRasterAttributeTable>'.format
    counted = table(column(0, "Cells", 1) + column(1, "Value", 5), "<F>3</F><F>4</F>")
    aux_xml("in.tif", f'<PAMRasterBand band="1">{names}{counted}</PAMRasterBand>')
    assert "GDAL finds its category names and attribute table" in shell("downsample in.tif in.tif --factors 2")[2]
    assert read("in.tif") == [[[4]]]
    assert names + table(column(0, "Value", 5), "<F>4</F>") in Path("in.tif.aux.xml").read_text()


@pytest.mark.parametrize("place", [{}, UTM])
@pytest.mark.parametrize(("tag", "cell"), [(-3.40282e38, "min"), (-3.4e38, "min"), (-9999, -9999.001)])
def test_floats_that_gdal_takes_for_nodata_are_missing(shell, place, tag, cell):
    write("in.tif", np.float32([[[np.finfo("f4").min if cell == "min" else cell, 10], [20, 30]]]), nodata=tag, **place)
    assert read("in.tif") == [[[None, 10], [20, 30]]]
    for command in ("downsample --factors 2", "pool --op avg --ksize 2"):
        assert (shell(f"{command} in.tif out.tif"), read()) == ((0, "", ""), [[[20]]])


def test_a_jpeg_has_a_mask_and_no_nodata(shell):
    bands = np.repeat(np.kron(ONE_VALID, np.ones((8, 8), "u1")), 3, 0)
    write("in.tif", bands, nodata=7, **UTM)
    assert "cannot hold the input's nodata value" in shell("downsample in.tif out.jpg --factors 1")[2]
    Path("out.jpg.aux.xml").unlink(missing_ok=True)
    assert shell("downsample out.jpg out.tif --factors 16")[0] == 0
    assert [[cell is None for cell in band[0]] for band in read()] == [[False, True]] * 3


def test_a_palette_keeps_its_alpha_band_and_is_named_where_it_cannot_go(shell):
    with rasterio.open(
        "in.tif", "w", "GTiff", 2, 2, 2, dtype="uint8", photometric="palette", alpha="yes", **UTM
    ) as new:
        new.write_colormap(1, {10: (255, 0, 0, 255)})
        new.write(np.uint8([[[10, 0], [0, 0]], [[255, 0], [255, 0]]]))
    shell("downsample in.tif out.tif --factors 1,2")
    with rasterio.open("out.tif") as new:
        assert (new.colorinterp, new.read(1).tolist()) == ((ColorInterp.palette, ColorInterp.alpha), [[10], [0]])
    assert "palette" in shell("downsample in.tif out.png --factors 2")[2].partition("cannot hold")[2]


@pytest.mark.parametrize("area_or_point", ["Area", "Point"])
@pytest.mark.parametrize("crs", ["EPSG:32633", "+proj=eqearth +lon_0=11"])
def test_a_raster_keeps_its_place_and_its_description(shell, area_or_point, crs):
    roles = [ColorInterp[name] for name in ("blue", "green", "red", "undefined")]
    said = {
        "descriptions": ("B2", "B3", "B4", "près de l'IR"),
        "units": ("W", "W", "W", "K"),
        "colorinterp": tuple(roles),
    }
    write("in.tif", noise((4, 6, 9), "uint8"), after=said, crs=crs, transform=GRID, photometric="minisblack")
    with rasterio.open("in.tif", "r+") as dataset:
        dataset.update_tags(AREA_OR_POINT=area_or_point, TIFFTAG_COPYRIGHT="ours", sensor="<A&B>")
        dataset.update_tags(2, wavelength="560", STATISTICS_MAXIMUM="255")
        dataset.update_tags(ns="survey", year="2020")
        dataset.update_tags(1, ns="IMAGERY", FWHM_UM="0.06")
    assert shell("downsample in.tif out.tif --factors 2,3")[0::2] == (0, "") or "+proj" in crs
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        assert (new.crs, new.tags(), new.tags(ns="survey")) == (old.crs, old.tags(), {"year": "2020"})
        assert new.tags(1, "IMAGERY") == {"FWHM_UM": "0.06"}
        assert new.transform.almost_equals(old.transform * rasterio.Affine.scale(3, 2))
        assert ({key: getattr(new, key) for key in said}, new.tags(2)) == (said, {"wavelength": "560"})


@pytest.mark.parametrize(
    ("words", "centre", "step"),
    [
        ("--ksize 3 --strides 2", 1.5, 2),
        ("--ksize 3 --strides 1 --padding SAME", 0.5, 1),
        ("--output-size 3", 4 / 3, 8 / 3),
    ],
)
def test_a_window_s_result_lies_at_its_centre(shell, words, centre, step):
    write("in.tif", noise((1, 8, 8)), **UTM)
    assert shell(f"pool in.tif out.tif --op max {words}") == (0, "", "")
    with rasterio.open("out.tif") as new:
        assert new.xy(0, 1) == pytest.approx(GRID * (centre + step, centre))


@pytest.mark.parametrize(("name", "world"), [("in.tif", "in.tfw"), ("in.png", "in.pgw"), ("in.jpg", "in.wld")])
@pytest.mark.parametrize("output", ["out.tif", "out.png"])
def test_a_world_file_and_a_crs_in_a_sidecar(shell, name, world, output):
    Image.fromarray(noise((6, 8, 3), "uint8")).save(name)
    Path(world).write_text("30\r\n0\r\n0\r\n-20\r\n1015\r\n4990\r\n")
    aux_xml(name, "<SRS>EPSG:32633</SRS>")
    status, _, errors = shell(f"downsample {name} {output} --factors 2")
    assert (status, "out.png.aux.xml, where GDAL finds its georeferencing" in errors) == (0, output == "out.png")
    with rasterio.open(output) as new:
        assert (new.crs, new.transform[:6], new.count) == ("EPSG:32633", (60, 0, 1000, 0, -40, 5000), 3)


def test_the_sidecars_of_a_replaced_file_go_with_it(shell, halve):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write("in.tif", ONE_VALID, ONE_VALID[0] == 200, profile="baseline", tfw=True, **UTM)
    assert sorted(os.listdir()) == ["in.tfw", "in.tif", "in.tif.aux.xml", "in.tif.msk"]
    halve("in.tif in.tif")
    with rasterio.open("in.tif") as new:
        assert (os.listdir(), read("in.tif"), new.crs) == (["in.tif"], [[[200, None]]], UTM["crs"])
        assert new.transform.almost_equals(GRID * rasterio.Affine.scale(2))


def test_another_image_s_sidecars_are_neither_removed_nor_taken_over(shell, halve):
    Image.fromarray(noise((6, 8), "uint8")).save("a.tif")
    Path("a.tfw").write_text("30\n0\n0\n-20\n1015\n4990\n")
    halve("a.tif a.tiff"), halve("a.tif a.tiff")
    assert sorted(os.listdir()) == ["a.tfw", "a.tif", "a.tiff"]
    np.save("in.npy", ONE_VALID[0])
    assert "would place its cells by a.tfw" in shell("downsample in.npy a.tiff --factors 2")[2]
    Path("b.tab").write_text("a table of something else")
    halve("in.npy b.png"), halve("in.npy b.png")


@pytest.mark.parametrize("area_or_point", ["Area", "Point"])
def test_control_points_and_rpcs_still_point_at_the_same_ground(shell, area_or_point):
    terms, names = np.eye(20).tolist(), ("height", "lat", "long", "line", "samp")
    rpcs = RPC(
        **{f"{name}_off": value for name, value in zip(names, (0, 45, 7, 30, 40), strict=True)},
        **{f"{name}_scale": value for name, value in zip(names, (1, 1, 1, 30, 40), strict=True)},
        **{
            "line_num_coeff": terms[2],
            "samp_num_coeff": terms[1],
            "line_den_coeff": terms[0],
            "samp_den_coeff": terms[0],
        },
    )
    points = [GroundControlPoint(row, col, 7 + col, 45 + row, 0) for row, col in ((0, 0), (60, 8), (6, 80))]
    write("in.tif", noise((1, 60, 80)), gcps=points, crs="EPSG:4326", rpcs=rpcs)
    with rasterio.open("in.tif", "r+") as dataset:
        dataset.update_tags(AREA_OR_POINT=area_or_point)
    with rasterio.open("in.tif") as old:
        want = [(one.row / 3, one.col / 4, one.x) for one in old.gcps[0]]
    assert shell("downsample in.tif out.tif --factors 3,4")[0] == 0
    with rasterio.open("out.tif") as new, RPCTransformer(rpcs) as before, RPCTransformer(new.rpcs) as after:
        np.testing.assert_allclose([(one.row, one.col, one.x) for one in new.gcps[0]], want)
        assert new.gcps[1] == "EPSG:4326"
        old_place, new_place = (one.rowcol(7.3, 45.2, op=lambda at: at) for one in (before, after))
        assert np.multiply(new_place, (3, 4)) == pytest.approx(old_place)


def test_a_georeferenced_stack_stays_one(shell):
    write("page.tif", noise((1, 6, 8)), **UTM)
    tags = [tag.astuple() for tag in tifffile.TiffFile("page.tif").pages[0].tags.values() if tag.code > 30_000]
    tifffile.imwrite("in.tif", noise((5, 6, 8)), metadata={"axes": "TYX"}, extratags=tags)
    assert shell("downsample in.tif out.tif --factors y=2,x=2") == (0, "", "")
    with rasterio.open("out.tif") as new:
        assert (new.crs, new.transform) == (UTM["crs"], GRID * rasterio.Affine.scale(2))
    assert tifffile.TiffFile("out.tif").series[0].axes == "TYX"


def test_one_note_names_what_an_output_cannot_hold(shell):
    write(
        "in.tif",
        KELVINS,
        after={"descriptions": ("day", "night")},
        nodata=0,
        crs="EPSG:32633",
        transform=rasterio.Affine.scale(30, -20),
    )
    lost = "poolhouse: note: out.npy: it cannot hold the input's nodata value, georeferencing and band names.\n"
    assert shell("downsample in.tif out.npy --factors 2") == (0, "", lost)
    errors = shell("pyramid in.tif out.ome.zarr --factors 2 --levels 1")[2]
    assert errors == "poolhouse: note: out.ome.zarr: it cannot hold the input's georeferencing.\n"
    assert ([one["label"] for one in ome_of()["omero"]["channels"]], placing(1)[0]) == (["day", "night"], [1, 40, 60])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_raster_that_rioxarray_saved_as_zarr(shell):
    write("in.tif", KELVINS, nodata=0, crs="EPSG:32633", transform=rasterio.Affine(30, 0, 1000, 0, -20, 5000))
    xarray.open_dataset("in.tif", engine="rasterio").to_zarr("in.zarr")
    assert isinstance(zarr.open("in.zarr/band_data"), zarr.Array)
    assert shell("downsample in.zarr/band_data out.tif --factors y=2,x=2")[0] == 0
    with rasterio.open("out.tif") as new:
        assert (new.crs, new.transform[:6]) == ("EPSG:32633", (60, 0, 1000, 0, -40, 5000))
    assert read() == [[[15000, None]], [[250, 400]]]
    xarray.open_dataset("in.tif", engine="rasterio").transpose("band", "x", "y").to_zarr("turned.zarr")
    assert "input's georeferencing" in shell("downsample turned.zarr/band_data out.tif --factors y=2,x=2")[2]
    assert not tifffile.TiffFile("out.tif").is_geotiff


def saved_part(grid, names=("y", "x"), **part):
    """Slice a raster with xarray, which leaves the stored transform as it was."""
    write("in.tif", noise((1, 8, 12), "uint8"), crs="EPSG:32633", transform=grid)
    x = rioxarray.open_rasterio("in.tif").isel(part).rename(dict(zip("yx", names, strict=True)))
    x.to_dataset(name="a").to_zarr("in.zarr", consolidated=False)


@pytest.mark.parametrize(
    ("grid", "names", "rows"),
    [
        (UPRIGHT, ("y", "x"), slice(3, 4)),
        (UPRIGHT, ("lat", "lon"), slice(3, 7)),
        (UPRIGHT, ("northing", "easting"), slice(3, 7)),
        (GRID, ("y", "x"), slice(3, 7)),
    ],
)
def test_a_cropped_zarr_raster_lies_where_its_coordinates_say(shell, grid, names, rows):
    saved_part(grid, names, y=rows, x=slice(4, 10))
    status, _, notes = shell("downsample in.zarr/a out.tif --factors 1,1,2")
    assert (status, "georeferencing" in notes) == (0, False)
    with rasterio.open("out.tif") as new:
        assert new.crs == "EPSG:32633"
        assert new.transform.almost_equals(grid * rasterio.Affine(2, 0, 4, 0, 1, 3))


@pytest.mark.parametrize("grid", [UPRIGHT, GRID])
def test_a_zarr_raster_with_a_gap_is_not_misplaced(shell, grid):
    saved_part(grid, x=[0, 1, 2, 3, 8, 9, 10, 11])
    status, _, notes = shell("downsample in.zarr/a out.tif --factors y=2,x=2")
    assert (status, "georeferencing" in notes, tifffile.TiffFile("out.tif").is_geotiff) == (0, True, False)


def test_float32_coordinates_are_evenly_spaced_within_their_rounding(shell):
    places = {"y": np.float32(60 - np.arange(4) / 1000), "x": np.float32(170 + np.arange(900) / 1000)}
    x = xarray.Dataset({"a": (("y", "x"), np.ones((4, 900)))}, places).rio.write_crs(4326)
    x.to_zarr("in.zarr", consolidated=False)
    assert shell("downsample in.zarr/a out.tif --factors 2")[0] == 0
    with rasterio.open("out.tif") as new:
        assert new.bounds == pytest.approx((169.9995, 59.9965, 170.8995, 60.0005), abs=1e-4)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_rioxarray_s_bands_and_control_points_in_zarr(shell):
    said = CALIBRATION | {"descriptions": ("day", "night"), "units": ("K", "W")}
    write("in.tif", KELVINS, after=said, gcps=[GroundControlPoint(2, 3, 7, 45, 0)], crs="EPSG:4326")
    rioxarray.open_rasterio("in.tif").to_dataset(name="a").to_zarr("in.zarr")
    assert shell("downsample in.zarr/a out.tif --factors y=2,x=2") == (0, "", "")
    with rasterio.open("out.tif") as new:
        assert ({key: getattr(new, key) for key in said}, new.transform.is_identity) == (said, True)
        assert [(one.row, one.col, one.x) for one in new.gcps[0]] == [(1, 1.5, 7)]

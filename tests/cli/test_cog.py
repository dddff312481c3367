"""`poolhouse pyramid IN OUT.tif`, as GDAL reads it."""

import os

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import poolhouse

from .test_pyramid import small_tiles  # noqa: F401 - a fixture
from .test_rasters import UTM, write
from .test_tiff import noise

pytestmark = [pytest.mark.usefixtures("shell", "small_tiles"), pytest.mark.filterwarnings("ignore:.*geotransform")]

SHAPE, SHAPES = (301, 531), [(151, 266), (76, 133), (38, 67)]
TILES = {"tiled": True, "blockxsize": 64, "blockysize": 64}


def levels(name="out.tif"):
    with rasterio.open(name) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        found, count = [dataset.read(masked=True)], len(dataset.overviews(1))
    for at in range(count):
        with rasterio.open(name, overview_level=at) as overview:
            found.append(overview.read(masked=True))
    return found


def assert_alike(got, want):
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
    np.testing.assert_array_equal(np.ma.filled(got, 0), np.ma.filled(want, 0), strict=True)


@pytest.mark.parametrize(("dtype", "missing"), [("uint8", None), ("int16", "mask"), ("float32", "nodata")])
def test_each_overview_is_the_raster_at_that_size(shell, dtype, missing):
    x, valid = noise((2, *SHAPE), dtype), noise(SHAPE, "bool") | (missing is None)
    valid[40:90, 100:300] = missing is None
    options = {"mask": valid} if missing == "mask" else {"nodata": -99} if missing else {}
    described = {"scales": [2, 3], "descriptions": ["near", "far"]}
    write(
        "in.tif",
        np.where(valid, x, -99) if missing == "nodata" else x,
        after=described,
        compress="lzw",
        **options,
        **TILES,
        **UTM,
    )
    status, printed, errors = shell("pyramid in.tif out.tif --chunks 128")
    assert (status, errors, sorted(os.listdir())) == (0, "", ["in.tif", "out.tif"])
    assert printed.splitlines()[-1] == f"out.tif, overview 3: {dtype}, y=38 x=67 bands=2"
    whole = np.ma.MaskedArray(x, np.broadcast_to(~valid, x.shape))
    for got, shape in zip(levels(), [SHAPE, *SHAPES], strict=True):
        assert_alike(got, poolhouse.downsample(whole, output_shape=(2, *shape)))
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        for name in ("crs", "transform", "nodata", "scales", "descriptions", "compression", "mask_flag_enums"):
            assert getattr(new, name) == getattr(old, name)


def test_labels_keep_their_palette_and_are_never_mixed(shell):
    x = noise((1, *SHAPE), "uint8") % 3 * 50
    write("in.tif", x, **UTM)
    with rasterio.open("in.tif", "r+") as dataset:
        dataset.write_colormap(1, {50: (255, 0, 0, 255), 100: (0, 0, 255, 255)})
    assert "op is mode" in shell("pyramid in.tif out.tif --levels 3")[2]
    for got, shape in zip(levels()[1:], SHAPES, strict=True):
        assert_alike(got, x := poolhouse.downsample(x, output_shape=(1, *shape), op="mode"))
    with rasterio.open("out.tif") as dataset:
        assert (dataset.colormap(1)[50], dataset.compression.name) == ((255, 0, 0, 255), "deflate")


@pytest.mark.parametrize("op", ["avg", "median"])
def test_a_photograph_s_alpha_weighs_its_colours(shell, op):
    Image.fromarray(noise((*SHAPE, 4), "uint8")).save("in.png")
    assert shell(f"pyramid in.png out.tif --factors 4/2 --op {op}")[0] == 0
    assert shell(f"downsample in.png small.npy --output-shape 76,133 --op {op}")[0] == 0
    found = levels()
    assert [one.shape[1:] for one in found] == [SHAPE, *SHAPES[1:]]
    np.testing.assert_array_equal(found[1].data.transpose(1, 2, 0), np.load("small.npy"))


def test_bands_may_come_first_and_it_stops_at_one_pixel(shell):
    np.save("in.npy", x := noise((5, 6, 7)))
    status, _, errors = shell("pyramid in.npy out.tif --levels 9 --op mode")
    assert status == 0 and "it has 3 smaller levels" in errors
    for got, shape in zip(levels(), [(6, 7), (3, 4), (2, 2), (1, 1)], strict=True):
        assert_alike(got, x := poolhouse.downsample(x, output_shape=(5, *shape), op="mode"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.tif", "OUT must be new"),
        ("out.ome.tif", "not written as OME-TIFF"),
        ("out.tif --op sum", "output_dtype must be uint16"),
        ("out.tif --edge trim", "edge must be unset"),
        ("out.tif --shards 8,8", "shards must be unset"),
        ("out.tif --chunks 100", "a multiple of 16"),
        ("out.tif --factors 2,2,2", "1 for the bands"),
        ("out.tif --factors 1.5", "at least 2"),
        ("out.tif --levels 0", "got 0"),
        ("out.tif --compression packbits", "not among those of a cloud-optimized GeoTIFF"),
    ],
)
def test_refusals(shell, words, message):
    write("in.tif", noise((2, 8, 8)), **UTM)
    status, _, errors = shell(f"pyramid in.tif {words}")
    assert (status, message in errors, os.listdir()) == (2, True, ["in.tif"]), errors


def test_a_damaged_tile_leaves_nothing(shell):
    write("in.tif", noise((1, *SHAPE)) % 9, compress="deflate", **TILES, **UTM)
    with tifffile.TiffFile("in.tif") as tiff, open("in.tif", "r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[20])
        file.write(bytes(500))
    status, _, errors = shell("pyramid in.tif out.tif")
    assert (status, "in.tif cannot be read" in errors, os.listdir()) == (2, True, ["in.tif"]), errors


@pytest.mark.parametrize(
    ("bands", "photometric", "extra"),
    [
        (1, "miniswhite", []),
        (3, "minisblack", ["unspecified"] * 2),
        (4, "minisblack", ["unspecified"] * 3),
        (4, "rgb", ["unspecified"]),
        (4, "rgb", ["unassalpha"]),
        (4, "rgb", ["assocalpha"]),
    ],
)
def test_every_level_is_tagged_as_the_input_is(shell, bands, photometric, extra):
    x = np.sort(noise((*SHAPE, bands), "uint8")).squeeze()  # no premultiplied colour is above its alpha
    tifffile.imwrite("in.tif", x, photometric=photometric, extrasamples=extra, planarconfig="contig", metadata=None)
    assert shell("pyramid in.tif out.tif --chunks 128")[0] == 0
    assert shell("downsample in.tif small.npy --output-shape 151,266")[0] == 0
    with tifffile.TiffFile("in.tif") as old, tifffile.TiffFile("out.tif") as new:
        tags = [(page.photometric, page.extrasamples) for page in (*old.pages, *new.pages)]
        assert tags[1:] == tags[:1] * 4
        np.testing.assert_array_equal(new.pages[0].asarray(), x)
        np.testing.assert_array_equal(new.pages[1].asarray(), np.load("small.npy"))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_lerc_does_not_take_one_band_for_the_mask_of_the_others(shell, dtype):
    x = noise((4, *SHAPE), dtype)
    x[3], x[3, :200] = 255, 0 if dtype == "uint8" else np.nan
    write("in.tif", x, photometric="minisblack", compress="lerc", interleave="band", **UTM)
    assert shell("pyramid in.tif out.tif --chunks 128")[0] == 0
    for got, shape in zip(levels(), [SHAPE, *SHAPES], strict=True):
        np.testing.assert_array_equal(got.data, poolhouse.downsample(x, output_shape=(4, *shape)))


@pytest.mark.parametrize("command", ["pyramid", "downsample"])
def test_lerc_is_refused_for_bytes_with_alpha(shell, command):
    write("in.tif", noise((4, 8, 8), "uint8"), **UTM)
    assert "transparent pixels" in shell(f"{command} in.tif out.tif --factors 2 --compression lerc")[2]
    assert os.listdir() == ["in.tif"]

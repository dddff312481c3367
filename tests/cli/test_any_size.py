"""`--output-shape`, fractional factors and `--weights` on files."""

import numpy as np
import pytest
import rasterio
import tifffile
import xarray
from PIL import Image
from rasterio.enums import Resampling

import poolhouse

from .test_pyramid import VOLUME, arrays, small_tiles  # noqa: F401 - a fixture
from .test_rasters import GRID, UTM, read, write
from .test_tiff import noise

pytestmark = [
    pytest.mark.usefixtures("shell", "small_tiles"),
    pytest.mark.filterwarnings("ignore:.*(geotransform|matmul)"),
]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize(
    "words", ["--output-shape 20,31", "--output-shape x=31,y=20", "--factors y=2.35,x=1.7096774193548387"]
)
def test_a_raster_keeps_its_bounds_and_agrees_with_gdal(shell, dtype, words):
    write("in.tif", noise((2, 47, 53), dtype), tiled=True, blockxsize=16, blockysize=16, **UTM)
    assert shell(f"downsample in.tif out.tif {words}") == (0, "", "")
    with rasterio.open("in.tif") as old, rasterio.open("out.tif") as new:
        assert new.bounds == pytest.approx(old.bounds)
        theirs = old.read(out_shape=(2, 20, 31), resampling=Resampling.average)
        np.testing.assert_allclose(new.read(), theirs, rtol=0, atol=1e-5 if dtype == "float32" else 1)


@pytest.mark.parametrize("words", ["--output-shape 6,14,13", "--factors 1.5,2.5,1.3 --edge trim"])
def test_tiles_and_a_service_give_the_library_s_result(shell, server, words):
    np.save("in.npy", VOLUME)
    np.save("w.npy", weights := np.linspace(1, 2, 21)[:, None])
    keywords = {"output_shape": (6, 14, 13)} if "shape" in words else {"factors": (1.5, 2.5, 1.3), "edge": "trim"}
    for more in ("", f"--url {server.url}"):
        assert shell(f"downsample in.npy out.npy {words} --weights w.npy {more}") == (0, "", "")
        np.testing.assert_array_equal(np.load("out.npy"), poolhouse.downsample(VOLUME, weights=weights, **keywords))


def test_a_raster_of_weights_serves_every_band_and_level(shell):
    bands, people = noise((3, 21, 26), "float32"), noise((1, 21, 26), "uint8")
    people[0, :2, :2] = 255
    write("in.tif", bands, **UTM)
    write("people.tif", people, nodata=255, **UTM)
    want = poolhouse.pyramid(bands, (1, 2, 2), levels=5, weights=np.where(people == 255, 0, people))
    assert shell("downsample in.tif out.tif --factors 2 --weights people.tif") == (0, "", "")
    assert read() == np.ma.masked_invalid(want[0]).tolist() and read()[0][0][0] is None
    assert shell("pyramid in.tif out.ome.zarr --factors 2 --levels 5 --chunks 8,8 --weights people.tif")[0] == 0
    for array, level in zip(arrays()[1:], want, strict=True):
        np.testing.assert_array_equal(array[:], level)


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_xarray_s_variables_are_matched_by_names_and_coordinates(shell):
    axes = {"lat": [10.0, 20, 30, 50], "lon": [0.0, 1, 2, 3]}
    heat = xarray.DataArray(noise((4, 4), "float64"), axes)
    area = xarray.DataArray([1.0, 2, 3, 9], {"lat": axes["lat"]})
    kinds = (heat > 0).astype("uint8").assign_attrs(flag_meanings="cold warm")
    xarray.Dataset({"heat": heat, "area": area, "kinds": kinds}).to_zarr("in.zarr")
    area[::-1].to_dataset(name="area").to_zarr("flipped.zarr")
    area.rename(lat="depth").to_dataset(name="area").to_zarr("other.zarr")
    command = "downsample in.zarr/heat out.npy --factors 2,2 --weights"
    assert shell(f"{command} in.zarr/area")[0] == 0
    np.testing.assert_array_equal(np.load("out.npy"), poolhouse.downsample(heat, 2, weights=area))
    assert "other coordinates along lat" in shell(f"{command} flipped.zarr/area")[2]
    assert "by the same names" in shell(f"{command} other.zarr/area")[2]
    assert "op is mode" in shell("downsample in.zarr/kinds out.npy --factors 2,2")[2]


def test_weights_and_alpha_multiply(shell, server):
    Image.fromarray(np.uint8([[[10, 200], [100, 100], [7, 0], [9, 0]]])).save("in.png")
    np.save("w.npy", [[1, 4, 1, 1]])
    for more in ("", f"--url {server.url}"):
        assert shell(f"downsample in.png out.png --factors 1,2 --weights w.npy {more}") == (0, "", "")
        assert np.asarray(Image.open("out.png")).tolist() == [[[70, 120], [0, 0]]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--output-shape 4", "output_shape must be a positive integer for each of y,x"),
        ("--output-shape 4,99", "output_shape must be at most the input's shape"),
        ("--output-shape 4,4 --factors 2", "output_shape must be unset"),
        ("", "factors is required"),
        ("--factors 2 --weights short.npy", "short.npy has the shape [7]"),
        ("--factors 2 --weights moved.tif", "moved.tif has another geotransform"),
        ("--factors 2 --weights zone.tif", "zone.tif has another coordinate reference system"),
        ("--factors 2 --weights zeros.npy", "nodata is needed"),
        ("--factors 2 --weights zeros.npy --op max", "weights can go only with"),
        ("--factors 2 --weights s3://bucket/w.zarr", "must be a path on this machine"),
        ("--factors 2 --compression rar", "compression must be one of none, deflate"),
        ("--factors 2 --compression jpeg", "jpeg changes values"),
    ],
)
def test_refusals(shell, tmp_path, words, message):
    write("in.tif", noise((1, 8, 8)), **UTM)
    write("moved.tif", noise((1, 8, 8)), crs=UTM["crs"], transform=GRID * rasterio.Affine.translation(1, 0))
    write("zone.tif", noise((1, 8, 8)), crs="EPSG:32701", transform=GRID)
    np.save("short.npy", np.ones(7))
    np.save("zeros.npy", np.zeros(8))
    status, _, errors = shell(f"downsample in.tif out.tif {words}")
    assert (status, message in errors, (tmp_path / "out.tif").exists()) == (2, True, False), errors


@pytest.mark.parametrize(
    ("given", "words", "codec", "predictor"),
    [
        ({}, "", "NONE", 1),
        ({"compress": "lzw"}, "", "LZW", 1),
        ({"compress": "deflate", "predictor": 2}, "", "ADOBE_DEFLATE", 2),
        ({"compress": "zstd", "predictor": 2}, "--output-dtype float32", "ZSTD", 3),
        ({"compress": "packbits"}, "", "PACKBITS", 1),
        ({"compress": "lzma"}, "", "LZMA", 1),
        ({"compress": "lerc_zstd"}, "", "LERC", 1),
        ({"compress": "lerc"}, "--op sum", "ADOBE_DEFLATE", 1),
        ({"compress": "jpeg"}, "", "ADOBE_DEFLATE", 2),
        ({"compress": "lzw"}, "--compression None", "NONE", 1),
        ({}, "--compression ZSTD", "ZSTD", 2),
    ],
)
@pytest.mark.parametrize("place", [UTM, {}])
def test_a_tiff_keeps_a_lossless_compression(shell, given, words, codec, predictor, place):
    write("in.tif", noise((3, 32, 48), "uint8"), **given, **place)
    assert shell(f"downsample in.tif out.tif --factors 2 {words}")[0] == 0
    assert shell(f"downsample in.tif plain.tif --factors 2 {words} --compression none")[0] == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages.first.compression.name, file.pages.first.predictor) == (codec, predictor)
    assert read() == read("plain.tif")


@pytest.mark.parametrize("place", [UTM, {}])
def test_jpeg_must_be_asked_for(shell, place):
    write("in.tif", np.broadcast_to(np.arange(64, dtype=np.uint8), (3, 64, 64)), **place)
    assert shell("downsample in.tif out.tif --factors 2 --compression jpeg")[0] == 0
    with rasterio.open("out.tif") as dataset:
        assert dataset.compression.name == "jpeg" and np.abs(dataset.read() - np.arange(0.5, 64, 2)).max() < 3
    assert "unset unless OUT is a TIFF" in shell("downsample in.tif out.png --factors 2 --compression jpeg")[2]

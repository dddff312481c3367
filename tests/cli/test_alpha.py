"""Alpha weighs the colours in `downsample` and `pyramid`."""

from fractions import Fraction

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import poolhouse

from .test_pyramid import arrays, small_tiles  # noqa: F401 - a fixture
from .test_rasters import UTM, read, write
from .test_tiff import noise

pytestmark = pytest.mark.usefixtures("shell")

ONE_WHITE = np.uint8([[[255] * 4, [0] * 4], [[0] * 4, [0] * 4]])


def weighted(x, factor):
    out = np.empty((-(-x.shape[0] // factor), -(-x.shape[1] // factor), x.shape[2]), x.dtype)
    for row, column in np.ndindex(out.shape[:2]):
        pixels = x[row * factor :, column * factor :][:factor, :factor].reshape(-1, x.shape[2]).astype(object)
        alphas = pixels[:, -1]
        colours = [Fraction(sum(one * alphas), sum(alphas) or 1) for one in pixels.T[:-1]]
        out[row, column] = [round(one) for one in (*colours, Fraction(sum(alphas), len(alphas)))]
    return out


@pytest.mark.parametrize("name", ["in.png", "in.tif", "map.tif"])
def test_one_opaque_pixel_keeps_its_colour(shell, server, name):
    Image.fromarray(ONE_WHITE).save(name)
    write("map.tif", ONE_WHITE.transpose(2, 0, 1), **UTM)
    assert np.asarray(Image.fromarray(ONE_WHITE).reduce(2)).tolist() == [[[255, 255, 255, 64]]]
    for words, want in (("", 255), (f"--url {server.url}", 255), ("--ignore alpha", 64)):
        assert shell(f"downsample {name} out.tif --factors 2 {words}") == (0, "", "")
        assert np.asarray(Image.open("out.tif")).tolist() == [[[want, want, want, 64]]]


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [2, 4])
def test_every_level_is_the_exact_weighted_mean(shell, dtype, samples):
    x = noise((37, 41, samples), dtype)
    x[:9, :9, -1], x[20:, 20:, -1] = 0, x[20:, 20:, -1] % 2
    imagecodecs.imwrite("in.png", x)
    assert shell("downsample in.png out.png --factors 3") == (0, "", "")
    np.testing.assert_array_equal(imagecodecs.imread("out.png"), weighted(x, 3), strict=True)
    assert shell("pyramid in.png out.ome.zarr --factors 2 --levels 5 --chunks 16,16,1")[::2] == (0, "")
    for level, array in enumerate(arrays()):
        np.testing.assert_array_equal(array[:].transpose(1, 2, 0), weighted(x, 2**level) if level else x, strict=True)


@pytest.mark.parametrize(
    ("op", "want"), [("max", [20, 255]), ("min", [10, 0]), ("median", [10, 0]), ("mode", [10, 0]), ("sum", [30, 306])]
)
def test_no_op_takes_a_transparent_pixel_s_colour(shell, op, want):
    Image.fromarray(np.uint8([[[10, 255], [99, 0], [7, 0]], [[20, 51], [1, 0], [7, 0]]])).save("in.png")
    shell(f"downsample in.png out.npy --factors 2 --op {op}")
    assert np.load("out.npy").tolist() == [[want, [0, 0]]]


def test_alpha_with_nodata_and_a_mask(shell):
    bands = np.uint8([[[8, 9, 9, 9], [11, 90, 9, 9]], [[200, 50, 50, 50], [100, 50, 50, 50]]])
    write("in.tif", bands, bands[0] != 90, nodata=9, alpha="yes", **UTM)
    assert shell("downsample in.tif out.tif --factors 2")[0] == 0
    grey, alpha = read()
    assert (grey, alpha) == ([[10, None]], [[117, 50]])  # the mean is 9, which is nodata


@pytest.mark.parametrize("extra", ["assocalpha", "unspecified"])
def test_only_plain_alpha_weighs(shell, extra):
    tifffile.imwrite("in.tif", x := noise((4, 4, 4), "uint8"), photometric="rgb", extrasamples=[extra])
    shell("downsample in.tif out.tif --factors 2")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), poolhouse.downsample(x, (2, 2, 1)))


def test_pool_takes_alpha_for_a_channel(shell):
    Image.fromarray(ONE_WHITE).save("in.png")
    shell("pool in.png out.npy --op avg --ksize 2")
    assert np.load("out.npy").tolist() == [[[64] * 4]]

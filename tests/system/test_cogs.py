"""Cloud-optimized GeoTIFFs and any size, as rio-cogeo, GDAL and OpenCV judge them; signals; and memory."""

import os
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import skimage
from rio_cogeo import cog_validate

import poolhouse
from tests.cli.test_cog import levels
from tests.cli.test_rasters import UTM, write
from tests.servers import POOLHOUSE, eventually

from .test_pyramids import ended, folder, peak_of  # noqa: F401 - a fixture

PHOTOGRAPH = np.tile(skimage.data.astronaut(), (3, 3, 1))[:1201, :1333]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("shape", [(800, 888), (224, 224), (1200, 7)])
def test_any_size_is_within_a_step_of_opencv(dtype, shape):
    x = PHOTOGRAPH.astype(dtype)
    theirs = cv2.resize(x, shape[::-1], interpolation=cv2.INTER_AREA)
    step = 0.3 if dtype == "float32" else 1  # OpenCV drops a share of under a thousandth
    np.testing.assert_allclose(poolhouse.downsample(x, output_shape=(*shape, 3)), theirs, rtol=0, atol=step)


def test_a_picture_with_a_sidecar_prints_no_warning_of_a_library():
    write("in.png", PHOTOGRAPH[None, :64, :64, 0], driver="PNG", **UTM)
    done = subprocess.run([*POOLHOUSE, "downsample", "in.png", "out.tif", "--factors", "2"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("words", ["", "--compression jpeg", "--compression zstd --chunks 256"])
def test_rio_cogeo_validates_it_and_gdal_s_average_is_within_a_step(words):
    valid = np.hypot(*np.ogrid[-600:601, -666:667]) < 620
    write("in.tif", PHOTOGRAPH.transpose(2, 0, 1), valid, **UTM)
    subprocess.run([*POOLHOUSE, "pyramid", "in.tif", "out.tif", *words.split()], check=True)
    assert cog_validate("out.tif", strict=True) == (True, [], [])
    with rasterio.open("in.tif") as source:
        for ours in levels()[1:]:
            theirs = source.read(out_shape=ours.shape, resampling=rasterio.enums.Resampling.average)
            differences = np.abs(ours.astype(int) - theirs)
            assert differences.mean() < 3 if "jpeg" in words else differences.max() <= 1
            assert ours.mask.mean() == pytest.approx(1 - valid.mean(), abs=0.02)


@pytest.mark.parametrize("awaited", ["0.tif", "cog.tif"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_and_a_kill_is_pointed_out(awaited, number):
    np.save("in.npy", np.random.default_rng(0).integers(0, 99, (8000, 8000), np.uint8))
    command = [*POOLHOUSE, "pyramid", "in.npy", "out.tif", "--compression", "lzma"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    eventually(lambda: next(Path().glob(f".poolhouse-*/*/{awaited}"), None))
    process.send_signal(number)
    if number == signal.SIGINT:
        assert (*ended(process), os.listdir()) == (130, "", ["in.npy"])
    else:
        process.communicate()
        again = subprocess.run([*POOLHOUSE, "downsample", "in.npy", "out.tif", "--factors", "99"], capture_output=True)
        assert b"is the draft of a run that was killed" in again.stderr


def test_memory_is_flat():
    peaks = []
    for side in (9000, 27_000):
        np.lib.format.open_memmap("in.npy", "w+", np.uint8, (side, side))  # a sparse file
        peaks.append(peak_of(f"pyramid in.npy {side}.tif --threads 2 --compression zstd"))
    assert peaks[1] < min(1.5 * peaks[0], 1024)

"""A GeoTIFF to a cloud-optimized one on two threads: `poolhouse pyramid`, and GDAL's COG driver with the same codec.

The raster is a real photograph, tiled and with noise, so that it does not repeat. Its sides are odd, as most are. Each
runs in a process of its own, start-up included, with the input in the page cache. Needs Linux and 5 GB of disk.
"""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import skimage

from .pyramid import measured
from .timing import machine, table

GDAL = """
import sys, rasterio.shutil
source, target, codec = sys.argv[1:]
with rasterio.Env(GDAL_NUM_THREADS="2"):
    rasterio.shutil.copy(source, target, driver="COG", compress=codec, resampling="average", num_threads="2")
"""


def save_raster(path, side, codec):
    photograph, random = skimage.data.astronaut().transpose(2, 0, 1), np.random.default_rng(0)
    row = np.tile(photograph >> 1, (1, 1, side // 512 + 1))[..., :side]
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10, -10), "tiled": True, "compress": codec}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", num_threads=2, **place) as dataset:
        for top in range(0, side, 512):
            rows = row[:, : side - top]
            dataset.write(
                rows + random.integers(0, 3, rows.shape, np.uint8), window=((top, top + rows.shape[1]), (0, side))
            )


def check_alike(ours, theirs):
    """The same work was done. GDAL rounds an overview's size down, and poolhouse up."""
    with rasterio.open(ours) as one, rasterio.open(theirs) as other:
        assert (one.profile, one.overviews(1)) == (other.profile, other.overviews(1))
    assert 0.97 < ours.stat().st_size / theirs.stat().st_size < 1.03


def rows(folder, side, codec, rounds):
    source, ours, theirs = folder / "in.tif", folder / "ours.tif", folder / "theirs.tif"
    with multiprocessing.get_context("spawn").Pool(1) as apart:  # a child's peak starts at its parent's
        apart.apply(save_raster, (source, side, codec))
    runs = {
        ours: [Path(sys.executable).with_name("poolhouse"), "pyramid", source, ours, "--threads", 2],
        theirs: ["-c", GDAL, source, theirs, codec],
    }
    results = [[measured(command, target) for target, command in runs.items()] for _ in range(rounds)]
    check_alike(ours, theirs)
    seconds, peaks = np.min(results, 0)[:, 0], np.max(results, 0)[:, 1]
    return [
        f"{3 * side**2 / 1e9:.1f} GB, {codec}",
        *(f"{s:.1f} s, {p:.0f} MiB" for s, p in zip(seconds, peaks, strict=True)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=18_301)
    parser.add_argument("--codecs", nargs="*", default=["deflate", "zstd"])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = [rows(Path(folder), args.side, codec, args.rounds) for codec in args.codecs]
        found.append(rows(Path(folder), int(args.side / 10**0.5) | 1, args.codecs[0], args.rounds))
    print(machine(), table(["raster", "poolhouse", "GDAL"], found), sep="\n\n")

"""A .npy volume to an OME-Zarr pyramid: `poolhouse pyramid`, and ngff-zarr with the same chunks and codec.

Each runs in a process of its own, start-up included, with the input in the page cache. Needs Linux and 5 GB of disk.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from .timing import machine, table

PLANE, LEVELS = (1024, 1024), 3
NGFF_ZARR = """
import json, sys
import dask.array as da, ngff_zarr, numpy as np
from zarr.codecs import BloscCodec

source, target, ours, method, levels = sys.argv[1:]
like = json.load(open(ours))
chunks = tuple(like["chunk_grid"]["configuration"]["chunk_shape"])
x = da.from_array(np.load(source, mmap_mode="r"), chunks, name=False)
factors = [2 ** (level + 1) for level in range(int(levels))]
image = ngff_zarr.to_ngff_image(x, dims="zyx")
pyramid = ngff_zarr.to_multiscales(image, factors, ngff_zarr.Methods(method), chunks, cache=False)
ngff_zarr.to_ome_zarr(target, pyramid, "0.5", compressors=[BloscCodec.from_dict(like["codecs"][1])])
"""


def save_volume(path, depth):
    """Smooth shapes under shot noise, which compress about as a microscope's images do."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[: PLANE[0], : PLANE[1]]
    noise = random.normal(size=(16, *PLANE)).astype(np.float32)
    shapes = (np.sin(y / 37) * np.cos(x / 53)).astype(np.float32)
    volume = np.lib.format.open_memmap(path, "w+", np.uint16, (depth, *PLANE))
    for z in range(depth):
        light = 600 + 500 * shapes * np.float32(np.cos(z / 29))
        volume[z] = light + np.sqrt(light) * np.roll(noise[z % 16], z * 1009)
    volume.flush()


def measured(command, target):
    """Seconds, and the peak of resident memory in MiB."""
    shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def rows(folder, depth, methods, rounds):
    source, ours, theirs = folder / "in.npy", folder / "ours.ome.zarr", folder / "theirs.ome.zarr"
    with multiprocessing.get_context("spawn").Pool(1) as apart:  # a child's peak starts at its parent's
        apart.apply(save_volume, (source, depth))
    command = [Path(sys.executable).with_name("poolhouse"), "pyramid", source, ours]
    runs = {"poolhouse": ([*command, "--factors", "2,2,2", "--levels", LEVELS], ours)}
    for method in methods:
        runs[f"ngff-zarr, {method}"] = ["-c", NGFF_ZARR, source, theirs, ours / "0/zarr.json", method, LEVELS], theirs
    results = {name: [] for name in runs}
    for _ in range(rounds):
        for name, (command, target) in runs.items():
            results[name].append(measured(command, target))
            check_alike(ours, target)
    size = f"{source.stat().st_size / 1e9:.2f} GB"
    for name, found in results.items():
        seconds, peaks = zip(*found, strict=True)
        yield [name, size, f"{min(seconds):.1f}", f"{max(peaks):.0f}"]


def check_alike(*stores):
    """The same work was done: only the rounding may differ."""
    groups = [zarr.open_group(store, mode="r") for store in stores]
    for datasets in zip(*(group.attrs["ome"]["multiscales"][0]["datasets"] for group in groups), strict=True):
        one, other = (group[dataset["path"]] for group, dataset in zip(groups, datasets, strict=True))
        assert (one.shape, one.chunks, one.compressors) == (other.shape, other.chunks, other.compressors)
        assert np.abs(one[-1, :64, :64].astype(int) - other[-1, :64, :64]).max() <= LEVELS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=1024, help="planes of 1024x1024; a multiple of 8")
    parser.add_argument("--methods", nargs="*", default=["dask_bin_shrink", "itkwasm_bin_shrink"], help="ngff-zarr's")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large = list(rows(Path(folder), args.depth, args.methods, args.rounds))
        small = list(rows(Path(folder), args.depth // 10, [], args.rounds))
    print(machine(), table([f"{LEVELS} levels of 2x2x2", "input", "seconds", "peak MiB"], large + small), sep="\n\n")

"""`downsample` to any size beside OpenCV's INTER_AREA, and with weights beside xarray's coarsen, on one thread.

The pictures are a real photograph, tiled. The field has the grid of ERA5, a quarter of a degree, and 24 hours.
"""

import functools

import cv2
import numpy as np
import skimage
import xarray

import poolhouse

from .timing import best_times, geometric_mean, machine, table

SIZES = [
    ((1080, 1920), (720, 1280)),
    ((1080, 1920), (224, 224)),
    ((3000, 4000), (925, 1234)),
    ((2048, 2048), (1900, 1900)),
]
KINDS = [("uint8", 3), ("float32", 1), ("float32", 3), ("uint8", 1)]
FIELD = (24, 720, 1440)


def picture(shape, dtype, channels):
    x = np.tile(skimage.data.astronaut(), (6, 8, 1))[: shape[0], : shape[1]]
    return np.ascontiguousarray(x if channels == 3 else x[..., 1], dtype)


def resized(shape, wanted, dtype, channels):
    x = picture(shape, dtype, channels)
    ours = functools.partial(poolhouse.downsample, x, output_shape=(*wanted, *x.shape[2:]), threads=1)
    theirs = functools.partial(cv2.resize, x, wanted[::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(ours().astype(float) - theirs()).max() <= (1 if dtype == "uint8" else 0.3)  # it drops thin shares
    return best_times({"poolhouse": ours, "peer": theirs}, seconds=0.1)


def weighted(factor, by, has_gaps):
    plane, (hours, rows, columns) = picture(FIELD[1:], "float32", 1), FIELD
    places = {"lat": np.linspace(89.875, -89.875, rows), "lon": np.arange(columns) / 4}
    x = xarray.DataArray(np.stack([plane + hour for hour in range(hours)]), places, ("time", "lat", "lon"))
    x = x.where(plane > 40) if has_gaps else x
    weights = np.cos(np.deg2rad(x.lat)).astype("float32")
    weights = weights if by == "latitude" else weights * (1 + x[0].fillna(0) / 255)
    blocks = {"lat": factor, "lon": factor}

    def theirs():  # without gaps, the weights need adding only once
        counted = weights.where(x.notnull()) if has_gaps else weights.broadcast_like(x[0])
        return (x * weights).coarsen(blocks).sum() / counted.coarsen(blocks).sum()

    ours = functools.partial(
        poolhouse.downsample, x, blocks, weights=weights, nodata=np.nan if has_gaps else None, threads=1
    )
    xarray.testing.assert_allclose(ours(), theirs().transpose(*x.dims), rtol=1e-4)
    return best_times({"poolhouse": ours, "peer": theirs}, seconds=0.1, rounds=2)


def show(peer, named):
    gains = [times["peer"] / times["poolhouse"] for times in named.values()]
    rows = [[name, *(f"{one / 1000:.1f}" for one in times.values())] for name, times in named.items()]
    print(f"\nGeometric mean {geometric_mean(gains):.1f}x, least {min(gains):.1f}x.\n")
    print(
        table(
            ["work", "poolhouse", peer, "gain"], [[*row, f"{gain:.1f}x"] for row, gain in zip(rows, gains, strict=True)]
        )
    )


def main():
    cv2.setNumThreads(1)
    print(f"{machine()}; milliseconds.")
    cases = [(*sizes, *kind) for kind in KINDS for sizes in SIZES]
    show("OpenCV", {"{}x{} to {}x{}, {} x{}".format(*one[0], *one[1], *one[2:]): resized(*one) for one in cases})
    cases = [
        (factor, by, gaps)
        for factor in (2, 4, 10)
        for by, gaps in (("latitude", False), ("latitude", True), ("cell", True))
    ]
    show("xarray", {f"{n}x{n} by {by}{', with gaps' * gaps}": weighted(n, by, gaps) for n, by, gaps in cases})


if __name__ == "__main__":
    main()

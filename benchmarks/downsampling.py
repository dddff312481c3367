"""`downsample` beside tinybrain, TensorStore and OpenCV, on one thread; and what `nodata` costs.

The cells are a real photograph, tiled, and for modes its segmentation. A volume is that picture shifted slice by slice.
The RGB picture has 1080x1920 pixels, with their channels last.
"""

import functools
import itertools

import cv2
import numpy as np
import skimage
import tensorstore
import tinybrain

import poolhouse

from .timing import best_times, geometric_mean, machine, table

PLANE, VOLUME = (2048, 3072), (96, 256, 256)
RGB = (2, 2, 1)
PEERS = ("tinybrain", "TensorStore", "OpenCV")
CASES = [
    *(("avg", f, t) for f in [(2, 2), (2, 2, 2), (3, 3)] for t in ["uint8", "uint16", "float32"]),
    *(("avg", RGB, t) for t in ["uint8", "uint16"]),
    *(("mode", f, t) for f in [(2, 2), (2, 2, 2), (4, 4)] for t in ["uint16", "uint32", "uint64"]),
    *(("median", (3, 3), t) for t in ["uint8", "uint16", "float32"]),
]
ONE_THREAD = tensorstore.Context({"data_copy_concurrency": {"limit": 1}})


@functools.cache
def picture(is_labels):
    photograph = skimage.data.astronaut()
    return skimage.segmentation.slic(photograph, 2000) if is_labels else photograph[..., 1]


def coloured(dtype):
    x = np.tile(skimage.data.astronaut(), (3, 4, 1))[:1080, :1920].astype(dtype)
    return x * 257 if dtype == "uint16" else x


def cells(op, factors, dtype):
    shape = [size - size % factor for size, factor in zip(PLANE if len(factors) == 2 else VOLUME, factors, strict=True)]
    plane = np.tile(picture(op == "mode"), (4, 6))
    if len(shape) == 3:
        plane = np.stack([plane[at : at + shape[1], at : at + shape[2]] for at in range(shape[0])])
    x = plane[tuple(map(slice, shape))].astype(dtype)
    return x * 257 if dtype == "uint16" and op != "mode" else x


def peers(x, op, factors):
    store = tensorstore.array(x, context=ONE_THREAD)
    view = tensorstore.downsample(store, factors, "mean" if op == "avg" else op)
    calls = {"TensorStore": lambda: view.read().result()}
    if factors == RGB:  # tinybrain gets a copy with a plane for each channel, which is not timed
        planes = np.asfortranarray(x.transpose(1, 0, 2)[:, :, None])
        calls["tinybrain"] = lambda: tinybrain.downsample_with_averaging(planes, (2, 2, 1, 1))[0][:, :, 0].swapaxes(
            0, 1
        )
    elif op != "median":  # tinybrain wants x, y and z in Fortran order
        reduce = tinybrain.downsample_with_averaging if op == "avg" else tinybrain.downsample_segmentation
        turned, sizes = x.T.reshape(*x.T.shape, *[1] * (3 - x.ndim)), (*factors, 1)[:3]
        calls["tinybrain"] = lambda: reduce(turned, sizes)[0].T.squeeze()
    if op == "avg" and (x.ndim == 2 or factors == RGB):
        size = x.shape[1] // factors[1], x.shape[0] // factors[0]
        calls["OpenCV"] = lambda: cv2.resize(x, size, interpolation=cv2.INTER_AREA)
    if op == "median":
        calls["OpenCV"] = lambda: cv2.medianBlur(x, 3)[1::3, 1::3]
    return calls


def measured(op, factors, dtype):
    x = coloured(dtype) if factors == RGB else cells(op, factors, dtype)
    ours = functools.partial(poolhouse.downsample, x, factors, op=op, threads=1)
    calls, want = peers(x, op, factors), ours()
    for name, call in calls.items():  # they round in their own ways, and break a mode's ties so
        near = np.abs(call().astype(float) - want) <= (op == "avg")
        assert near.mean() > 0.8 if (name, op) == ("tinybrain", "mode") else near.all(), name
    return best_times({"poolhouse": ours, "nodata": functools.partial(ours, nodata=0), **calls}, seconds=0.05)


def cost_of_nodata(op, side, dtype):
    plain = functools.partial(poolhouse.downsample, cells(op, (side, side), dtype), side, op=op, threads=1)
    times = best_times({"plain": plain, "nodata": functools.partial(plain, nodata=0)})
    return f"{times['plain']:.0f}, {times['nodata'] / times['plain']:.1f}x"


def main():
    cv2.setNumThreads(1)
    rows, gains = [], []
    for op, factors, dtype in CASES:
        times = measured(op, factors, dtype)
        gains.append(min(times[peer] for peer in PEERS if peer in times) / times["poolhouse"])
        shown = [f"{times[name]:.0f}" if name in times else "" for name in ("poolhouse", *PEERS)]
        name = f"{op} {'2x2 RGB' if factors == RGB else 'x'.join(map(str, factors))} {dtype}"
        rows.append([name, *shown, f"{gains[-1]:.1f}x", f"{times['nodata'] / times['poolhouse']:.1f}x"])
    print(f"{machine()}; microseconds. Geometric mean {geometric_mean(gains):.1f}x, least {min(gains):.1f}x.\n")
    print(table(["blocks", "poolhouse", *PEERS, "over the fastest", "time with `nodata`"], rows))
    sides, kinds = (2, 4, 8, 16, 64, 512), itertools.product(("avg", "max"), ("uint8", "uint16", "float32"))
    rows = [[f"{op} {dtype}", *(cost_of_nodata(op, side, dtype) for side in sides)] for op, dtype in kinds]
    print("", table(["time, and that with `nodata`", *(f"{side}x{side}" for side in sides)], rows), sep="\n")


if __name__ == "__main__":
    main()

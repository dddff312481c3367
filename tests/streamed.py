"""A 2-D pooling block that reads a flat NHWC memory, as hardware does, with a switch for each fault.

It shares no code with poolhouse. Its integers are rounded as TFLite's are.
"""

import itertools

import numpy as np

FAULTS = {
    "activation": [{"activation": "none"}],
    "zero point": [{"zero": "not subtracted"}, {"zero": "not added"}, {"zero": "off"}],
    "initial value": [{"start": 0}, {"start": -127}, {"start": 37}, {"reset": "each image"}],
    "factor": [{"times": (1, 2)}, {"times": (9, 8)}],
    "taps": [
        {"drop": -1},
        {"drop": -1, "divisor": "read"},
        {"drop": 1},
        {"address": (1, 1)},
        {"address": (0, -1)},
        {"address": (0, 2)},
        {"stale": "row"},
        {"stale": "image"},
        {"stale": "first row"},
        {"unmasked": "top"},
        {"unmasked": "columns"},
    ],
    "output order": [{"late": 1}, {"late": "pixel"}, {"late": -3}, {"order": "channels"}, {"order": "columns"}],
    "unwritten": [{"writes": "first image"}, {"writes": "groups"}],
}


def _axis(size, ksize, stride, padding):
    """Where each window starts."""
    if padding != "SAME":
        return np.arange(0, size - ksize + 1, stride)
    count = -(-size // stride)
    return np.arange(count) * stride - max((count - 1) * stride + ksize - size, 0) // 2


def _taps(x, p, f):
    """Each tap's values, and whether it is read. Memory outside the tensor holds 55."""
    images, height, width, channels = x.shape
    memory = np.append(x.astype(np.float64 if x.dtype.kind == "f" else np.int64).ravel(), 55)
    starts = (_axis(size, p["ksize"], p["strides"], p["padding"]) for size in (height, width))
    n, top, left, c = np.ix_(np.arange(images), *starts, np.arange(channels))
    taps = list(itertools.product(range(p["ksize"]), repeat=2))
    for i, j in taps:
        row, column, (down, right) = top + i, left + j, f.get("address", (0, 0))
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        is_read = ((row >= 0) | (f.get("unmasked") == "top")) & (row < height)
        is_read = is_read & (((column >= 0) & (column < width)) | (f.get("unmasked") == "columns"))
        is_read = is_read & ("drop" not in f or (i, j) != taps[f["drop"]])
        down -= {"row": 1, "image": height}.get(f.get("stale"), 0) * (i == 0)
        down = down - (f.get("stale") == "first row") * (row == 0)
        address = ((n * height + row + down) * width + column + right) * channels + c
        yield memory[np.where((address >= 0) & (address < x.size), address, -1)], is_read, is_inside


def _written(y, f):
    images, _, _, channels = y.shape
    if "reset" in f:
        y = np.maximum.accumulate(y.reshape(images, -1, channels), 1)
    if "late" in f:
        late = channels if f["late"] == "pixel" else f["late"]
        y = np.roll(y.reshape(images, -1), late, 1)
        y[:, slice(late) if late > 0 else slice(late, None)] = 0
    if f.get("order") == "channels":
        y = np.roll(y, 2, -1)
    if f.get("order") == "columns":
        y = y.transpose(0, 2, 1, 3)
    if f.get("writes") == "first image":
        y[1::2] = 0
    if f.get("writes") == "groups":
        y[..., channels // 8 * 8 :] = 0
    return y


@np.errstate(all="ignore")
def pool(x, p, **f):
    """The output for a layer of TFLite with a square window, in batches of two images."""
    values, is_read, is_inside = (np.array(part) for part in zip(*_taps(x, p, f), strict=True))
    is_float, zero = x.dtype.kind == "f", p.get("input_zero_point", 0)
    limits, (above, below) = np.finfo(x.dtype) if is_float else np.iinfo(x.dtype), f.get("times", (1, 1))
    taken = 0 if f.get("zero") == "not subtracted" else zero
    if p["op"] == "max":
        best = np.fmax.reduce(np.where(is_read, values, limits.min), initial=f.get("start", limits.min))
        total, divisor = best - taken, 1
    else:
        total = np.where(is_read, values - taken, 0).sum(0) + f.get("start", 0)
        divisor = np.maximum((is_read if f.get("divisor") == "read" else is_inside).sum(0), 1)
    total, divisor = total * above + zero * divisor * below, divisor * below
    y = total / divisor if is_float else np.sign(total) * ((abs(total) + divisor // 2) // divisor)
    y = y + {"not added": -zero, "off": 3}.get(f.get("zero"), 0)
    lowest = zero if p.get("activation") == "RELU" and "activation" not in f else limits.min
    return _written(np.clip(y, lowest, limits.max).astype(x.dtype), f).reshape(y.shape)

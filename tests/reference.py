"""Pooling the slow and obvious way: one window at a time, for all images and channels. Shares no code with poolhouse.

It takes parameters in their fullest form: a list per spatial axis, nested pairs and a data_format.
"""

import functools
import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

F = np.float32
BOUNDS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


class Refused(Exception):
    pass


def dtype_of(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def axis_windows(n, axis, p):
    """For each output, its taps; and where the padding ends."""
    if "output_size" in p:
        o = p["output_size"][axis]
        return [list(range(i * n // o, math.ceil(Fraction((i + 1) * n, o)))) for i in range(o)], n
    k = p["ksize"][axis]
    s = p["strides"][axis] if "strides" in p else 1 if p.get("dialect") == "onnx" else k
    d = p["dilations"][axis] if "dilations" in p else 1
    span = (k - 1) * d + 1
    if p.get("padding", "").startswith("SAME"):
        count = math.ceil(n / s)
        total = max((count - 1) * s + span - n, 0)
        a = math.ceil(total / 2) if p["padding"] == "SAME_LOWER" else total // 2
        b = total - a
    else:
        a, b = p["explicit_paddings"][axis] if "explicit_paddings" in p else (0, 0)
        count = (math.ceil if p.get("ceil_mode") else math.floor)((n + a + b - span) / s) + 1
        if p.get("ceil_mode") and (count - 1) * s >= n + a:
            count -= 1
    if count < 1:
        raise Refused("ksize")
    return [[i * s - a + j * d for j in range(k)] for i in range(count)], n + b


def half_away(value):
    return math.floor(abs(Fraction(value)) + Fraction(1, 2)) * (1 if value >= 0 else -1)


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def raised(values, power):
    """As PyTorch does it: a power of 0.5 is a square root, which differs on -inf."""
    return np.sqrt(values) if power == 0.5 else np.power(values, float(power))


def whole(values):
    """Floats as Python integers, toward zero; NaN is 0."""
    return each(int, np.clip(np.nan_to_num(np.asarray(values, np.float64)), -1e30, 1e30))


def rounded(values, dtype):
    """Round once. ml_dtypes would go through float32."""
    if np.dtype(dtype).name != "bfloat16":
        return values.astype(dtype)
    values = values.astype(np.float64)
    unit = np.maximum(np.frexp(values)[1] - 8, -133)
    return np.ldexp(np.rint(np.ldexp(values, -unit)), unit).astype(dtype)


@np.errstate(all="ignore")
def is_hidden(value, nodata):
    """Whether GDAL takes the value for nodata. Both are NumPy scalars of one type."""
    is_loose = value.dtype.name in ("float32", "float64")
    return value == nodata or (is_loose and abs(value - nodata) < 2 * np.finfo(F).eps * abs(value + nodata))


@functools.cache
@np.errstate(all="ignore")
def neighbour(nodata, dtype, way):
    """The nearest finite value that is not hidden, going up if `way` is 1 and down if it is -1; or None."""
    if not is_float(dtype):
        return int(nodata) + way if np.iinfo(dtype).min <= int(nodata) + way <= np.iinfo(dtype).max else None
    near, end = dtype.type(nodata), dtype.type(way * float(ml_dtypes.finfo(dtype).max))
    far = np.nextafter(near, end)
    if way * nodata >= way * float(end):
        return None
    if is_hidden(far, near):  # halve the stretch between a value that is hidden and one that is not
        far = dtype.type(nodata * 1.001 if way * nodata > 0 else 0)
        while np.isfinite(far) and np.nextafter(near, far) != far:
            middle = near + (far - near) / dtype.type(2)
            near, far = (middle, far) if is_hidden(middle, dtype.type(nodata)) else (near, middle)
    return float(far) if np.isfinite(far) and not is_hidden(far, dtype.type(nodata)) else None


def off_nodata(result, exact, nodata, bounds=(-np.inf, np.inf)):
    """What valid cells give, if they would give `result` were nodata not reserved. `exact` is that before rounding."""
    stored = result.dtype.type(nodata)
    if not is_hidden(result, stored) or abs(float(result) - float(stored)) > abs(float(stored)) / 1000:
        return result
    nodata = float(stored) if is_float(result.dtype) else int(stored)
    down, up = (neighbour(nodata, result.dtype, way) for way in (-1, 1))
    choices = [value for value in ((down, up) if exact < nodata else (up, down)) if value is not None]
    return result.dtype.type(next((value for value in choices if bounds[0] <= value <= bounds[1]), max(choices)))


class Model:
    def __init__(self, x, p):
        self.p, self.op, self.dialect = p, p["op"], p.get("dialect", "tensorflow")
        self.channels = x.shape[1]
        self.si, self.zi = F(p["input_scale"]) if "input_scale" in p else None, p.get("input_zero_point", 0)
        self.so, self.zo = (None, 0) if self.dialect == "tensorflow" else (self.si, self.zi)
        self.so = F(p["output_scale"]) if "output_scale" in p else self.so
        self.zo = p.get("output_zero_point", self.zo)
        self.out = dtype_of(p.get("output_dtype", "float32" if self.si and not self.so else x.dtype.name))
        self.stored = x.dtype if is_float(self.out) else self.out
        self.plain = not is_float(x.dtype) and not self.si
        in_integers = (
            self.dialect in ("tflite", "qnnpack", "pytorch") if self.si else self.plain and not is_float(self.out)
        )
        self.exact = in_integers and self.op != "lp"
        self.pooled = np.dtype(np.float64 if self.plain else F if self.si else x.dtype)
        if self.exact:
            self.values = x.astype(object) - self.zi
        else:
            self.values = ((x.astype(object) - self.zi).astype(F) * self.si if self.si else x).astype(np.float64)

    def extreme(self, taps, places):
        sign = 1 if self.op == "max" else -1
        best, where = sign * taps[0], np.full(taps[0].shape, places[0])
        skips = self.dialect in ("tensorflow", "tflite") and not self.p.get("return_indices") and not self.exact
        if skips:
            best = np.full_like(best, float(ml_dtypes.finfo(self.pooled).min))
        for tap, place in zip(taps, places, strict=True):
            wins = sign * tap > best
            if self.dialect in ("pytorch", "qnnpack"):
                wins |= tap != tap
            best, where = np.where(wins, sign * tap, best), np.where(wins, place, where)
        return sign * best, where

    def real_sum(self, taps, divisor):
        in_order = self.p.get("summation") == "row_major" or (self.si and self.op == "avg")
        kind = F if in_order and self.pooled != np.float64 else np.float64
        power, total = self.p.get("p", 2), np.zeros(self.values.shape[:2], kind)
        for tap in taps:
            term = tap if self.op != "lp" else raised(tap if self.dialect == "pytorch" else abs(tap), power)
            total += term.astype(kind)
        if self.op == "avg" or (self.op == "lp" and self.dialect == "tflite"):
            total = total / kind(divisor)
        if self.op == "lp" and self.dialect == "pytorch" and "ksize" in self.p:
            total = total / kind(divisor) * kind(math.prod(self.p["ksize"]))
        if self.op == "lp" and power != 1:
            total = raised(total.astype(np.float64), 1 / power)
        return total

    def exact_average(self, s, d, sides):
        si, so, zi, zo = self.si or F(1), self.so or F(1), self.zi, self.zo
        if self.dialect == "tflite":
            return each(lambda t: half_away(Fraction(t, d)), s + zi * d)
        if self.dialect == "qnnpack":
            return whole(np.rint(s.astype(F) * (si / (so * F(d))))) + zo
        if self.plain:
            return each(lambda t: (int if self.dialect == "pytorch" else round)(Fraction(t, d)), s)
        m = si / so / F(d)
        result = whole(np.rint(s.astype(F) * m + F(zo)))
        if (si, zi) != (so, zo) or self.op != "avg":
            return result
        last = self.p["data_format"].endswith("C") or self.channels == 1
        grouped = np.arange(self.channels) < self.channels - self.channels % 8
        if "ksize" in self.p:
            return np.where(grouped & (last or len(sides) == 3), whole(np.rint(s.astype(F) * m)) + zo, result)
        if "divisor_override" in self.p:
            return result
        if self.p["output_size"] == [1, 1, 1]:
            return whole(np.rint((s + zi * d).astype(F) / F(d)))
        if last:
            fused = (s.astype(F).astype(np.longdouble) * np.longdouble(m) + zo).astype(F)
            return np.where(grouped, whole(np.rint(fused)), result)
        r = F(1)
        for side in sides:
            r /= F(side)
        return whole(np.rint((s + zi * d).astype(F) * r))

    def exact_result(self, s, divisor, sides):
        if self.op == "avg" or self.so != self.si:
            q = self.exact_average(s, divisor if self.op == "avg" else 1, sides)
        else:
            q = s + self.zo
        steps = [F(bound) / (self.so or F(1)) for bound in BOUNDS[self.p.get("activation", "NONE")]]
        lo, hi = (float(step) if np.isinf(step) else self.zo + half_away(float(step)) for step in steps)
        return self.integers(each(lambda value: min(max(value, lo), hi), q))

    def real_result(self, y):
        y = rounded(y, self.pooled).astype(np.float64)
        if self.dialect == "tflite":
            y = np.clip(y, float(ml_dtypes.finfo(self.pooled).min), float(ml_dtypes.finfo(self.pooled).max))
        y = np.clip(y, *BOUNDS[self.p.get("activation", "NONE")])
        if self.so and self.dialect == "tensorflow":
            return self.integers(whole(np.floor(y.astype(F) * (F(1) / self.so) + F(0.5))) + self.zo)
        if self.so:
            return self.integers(whole(np.rint(y.astype(F) / self.so)) + self.zo)
        if not is_float(self.out):
            return self.integers(whole(np.rint(y) if self.plain else y))
        y = np.clip(y, self.p.get("output_min", -np.inf), self.p.get("output_max", np.inf))
        return rounded(rounded(y, self.pooled), self.out)

    def integers(self, q):
        lo, hi = (
            self.p.get("output_min", np.iinfo(self.stored).min),
            self.p.get("output_max", np.iinfo(self.stored).max),
        )
        q = each(lambda value: min(max(value, int(lo)), int(hi)), q)
        return rounded((q - self.zo).astype(F) * self.so, self.out) if is_float(self.out) else q.astype(self.out)

    def window(self, taps, padded_sizes):
        """The result, and the position of an extreme."""
        sizes, extreme = self.values.shape[2:], self.op in ("max", "min")
        if extreme and self.dialect == "qnnpack":
            taps = [[min(max(tap, 0), n - 1) for tap in axis] for axis, n in zip(taps, sizes, strict=True)]
        inside = [[tap for tap in axis if 0 <= tap < n] for axis, n in zip(taps, sizes, strict=True)]
        cells = list(itertools.product(*inside))
        divisor = len(cells)
        if not extreme and self.p.get("count_include_pad", self.dialect in ("pytorch", "qnnpack")):
            divisor = math.prod(sum(tap < end for tap in axis) for axis, end in zip(taps, padded_sizes, strict=True))
        divisor = self.p.get("divisor_override", divisor)
        if divisor == 0:
            raise Refused("explicit_paddings" if "explicit_paddings" in self.p else "dilations")
        values, where = [self.values[(..., *cell)] for cell in cells], 0
        if extreme:
            total, where = self.extreme(values, [np.ravel_multi_index(cell, sizes) for cell in cells])
        elif self.exact:
            total = sum(values, np.zeros(self.values.shape[:2], object))
        else:
            total = self.real_sum(values, divisor)
        sides = [len(axis) for axis in inside]
        return (self.exact_result(total, divisor, sides) if self.exact else self.real_result(total)), where


def arranged(array, letters, wanted):
    """Transpose, adding or dropping axes of one cell."""
    missing = [letter for letter in wanted if letter not in letters]
    array, letters = array.reshape(array.shape + (1,) * len(missing)), letters + "".join(missing)
    order = [letters.index(letter) for letter in [*wanted, *(letter for letter in letters if letter not in wanted)]]
    return array.transpose(order).reshape([array.shape[axis] for axis in order[: len(wanted)]])


@np.errstate(all="ignore")
def pool(x, **p):
    letters = "NC" + p["data_format"].replace("N", "").replace("C", "")
    x = arranged(x, p["data_format"], letters)
    windows, padded_sizes = zip(*(axis_windows(n, axis, p) for axis, n in enumerate(x.shape[2:])), strict=True)
    model = Model(x, p)
    shape = x.shape[:2] + tuple(map(len, windows))
    y, indices = np.empty(shape, model.out), np.empty(shape, np.int64)
    batch, channel = np.indices(x.shape[:2])
    for at in np.ndindex(shape[2:]):
        y[(..., *at)], where = model.window([axis[i] for axis, i in zip(windows, at, strict=True)], padded_sizes)
        if model.dialect == "onnx":
            where = (batch * x.shape[1] + channel) * math.prod(x.shape[2:]) + where
        indices[(..., *at)] = where if model.dialect in ("onnx", "pytorch") else where * x.shape[1] + channel
    y, indices = (arranged(array, letters, p.get("output_format", p["data_format"])) for array in (y, indices))
    return (y, indices) if p.get("return_indices") else y

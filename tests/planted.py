"""A pooling block as an engineer would write it, with a switch for each fault. Shares no code with poolhouse.

It takes a batched layer in its fullest form: a list per spatial axis, nested pairs and a data_format.
"""

import itertools
import math

import numpy as np

F = np.float32
DIVIDE = {
    "away": lambda s, d: np.sign(s) * ((abs(s) + d // 2) // d),
    "up": lambda s, d: (s + d // 2) // d,
    "even": lambda s, d: np.rint(s / d).astype(np.int64),
    "zero": lambda s, d: np.sign(s) * (abs(s) // d),
    "floor": lambda s, d: s // d,
}
FAULTS = {
    "divisor": [{"divisor": "other"}],
    "padding": [{"padding": "same"}, {"padding": "none"}],
    "padding side": [{"padding": "swapped"}],
    "ceil_mode": [{"ceil": "other"}],
    "strides": [{"stride": "one"}, {"stride": "window"}],
    "layout": [{"layout": "reads"}, {"layout": "writes"}],
    "truncation": [{"divide": "zero"}, {"divide": "floor"}],
    "rounding": [{"divide": "up"}, {"divide": "even"}, {"divide": "away"}],
    "padding value": [{"fill": "stored"}, {"fill": "real"}],
    "overhang": [{"divisor": "overhang"}],
    "extra window": [{"ceil": "keep"}],
    "window": [
        {"taps": (0, -1)},
        {"taps": (0, -1), "divisor": "constant"},
        {"taps": (0, 1)},
        {"taps": (1, 1)},
        {"taps": (-1, -1)},
    ],
    "adaptive": [{"fixed": "cover"}, {"fixed": "floor"}],
    "accumulator": [{"wrap": 0}, {"wrap": 2}, {"saturate": 1}, {"wrap": 3}],
    "wraparound": [{"cast": "wrap"}],
    "multiplier": [{"reciprocal": (8, round)}, {"reciprocal": (7, math.floor)}, {"reciprocal": (10, math.ceil)}],
    "signedness": [{"signed": "input"}, {"signed": "both"}],
    "two passes": [{"passes": "rows"}, {"passes": "columns"}],
    "indices": [{"number": "other"}, {"winner": "last"}],
}
"""By cause, the forms that people have. An accumulator's number is its bits beyond the input's."""


class Unbuildable(Exception):
    """Nobody would have this fault on this layer."""


def need(condition):
    if not condition:
        raise Unbuildable


def windows(n, axis, p, f):
    """Each window's taps along an axis, and where the padding ends."""
    if "output_size" in p:
        o = p["output_size"][axis]
        if "fixed" not in f:
            return [range(i * n // o, -(-(i + 1) * n // o)) for i in range(o)], n
        need(o <= n)
        k = n // o if f["fixed"] == "floor" else n - (o - 1) * (n // o)
        return [range(i * (n // o), i * (n // o) + k) for i in range(o)], n
    k = p["ksize"][axis]
    s = {"one": 1, "window": k}.get(f.get("stride"), p["strides"][axis])
    a, b = p["explicit_paddings"][axis] if "explicit_paddings" in p else (0, 0)
    same = (p.get("padding") == "SAME" or f.get("padding") == "same") and f.get("padding") != "none"
    if same:
        total = max((-(-n // s) - 1) * s + k - n, 0)
        a, b = total // 2, total - total // 2
    a, b = {"none": (0, 0), "swapped": (b, a)}.get(f.get("padding"), (a, b))
    ceil = not same and p.get("ceil_mode", False) != (f.get("ceil") == "other")
    need(n + a + b >= k)
    count = (n + a + b - k + (s - 1) * ceil) // s + 1
    if ceil and (count - 1) * s >= n + a and f.get("ceil") != "keep":
        count -= 1
    first, last = f.get("taps", (0, 0))
    need(k + last > first)
    return [range(i * s - a + first, i * s - a + k + last) for i in range(count)], n + b


class Block:
    def __init__(self, x, p, f):
        self.p, self.f, self.dtype, self.dialect = p, f, x.dtype, p["dialect"]
        self.whole = x.dtype.kind != "f"
        self.zi = p.get("input_zero_point", 0)
        self.zo = p.get("output_zero_point", self.zi)
        self.si = F(p.get("input_scale", 1))
        self.so = F(p.get("output_scale", self.si))
        self.counts = p.get("count_include_pad", self.dialect in ("pytorch", "qnnpack"))
        self.counts ^= f.get("divisor") == "other"
        if "signed" in f:
            x = x.view(f"{'u' if x.dtype.kind == 'i' else 'i'}{x.itemsize}")
        if f.get("signed") == "both":
            self.zi = self.zo = int(np.array(self.zi).astype(x.dtype))
        self.written = x.dtype if f.get("signed") == "both" else self.dtype
        self.read, self.x = x.dtype, x.astype(np.int64) if self.whole else x
        self.fill = {"stored": 0, "real": self.zi}.get(f.get("fill"))

    def extreme(self, taps):
        sign, sizes = 1 if self.p["op"] == "max" else -1, self.x.shape[2:]
        limits = np.iinfo(self.read) if self.whole else np.finfo(F)
        best, where = np.full(self.x.shape[:2], limits.min if sign > 0 else limits.max, self.x.dtype), None
        starts_at_first = self.dialect not in ("tensorflow", "tflite") or "return_indices" in self.p
        for cell in itertools.product(*taps):
            if all(0 <= i < n for i, n in zip(cell, sizes, strict=True)):
                value, place = self.x[(..., *cell)], np.ravel_multi_index(cell, sizes)
                if where is None:
                    where = np.full(best.shape, place)
                    best = value if starts_at_first else best
                wins = sign * value >= sign * best if "winner" in self.f else sign * value > sign * best
                if self.dialect in ("pytorch", "qnnpack", "tosa"):
                    wins |= value != value
                best, where = np.where(wins, value, best), np.where(wins, place, where)
            elif self.fill is not None:
                is_first, where = starts_at_first and where is None, 0
                best = np.where(is_first | (sign * self.fill > sign * best), self.fill, best)
        return best, 0 if where is None else where

    def add(self, values):
        total = np.zeros(self.x.shape[:2], self.x.dtype)
        bits = 8 * self.dtype.itemsize + self.f.get("wrap", self.f.get("saturate", 0))
        unsigned = self.read.kind == "u" and (self.dialect == "tflite" or not self.zi)
        least = 0 if unsigned else -(2 ** (bits - 1))
        for value in values:
            total = total + value
            if "wrap" in self.f:
                total = (total - least) % 2**bits + least
            if "saturate" in self.f:
                total = np.clip(total, least, least + 2**bits - 1)
        return total

    def divide(self, total, divisor):
        plain = {"pytorch": "zero", "tflite": "away", "tosa": "away"}.get(self.dialect, "even")
        if "reciprocal" in self.f:
            shift, whole = self.f["reciprocal"]
            return DIVIDE[self.f.get("divide", "up")](total * whole(2**shift / divisor), 2**shift)
        if "divide" in self.f and self.si != self.so:
            need((self.si / self.so).is_integer())
            total = total * int(self.si / self.so)
        if "divide" in self.f or "input_scale" not in self.p or self.dialect in ("tflite", "tosa"):
            return DIVIDE[self.f.get("divide", plain)](total, divisor)
        if self.dialect == "qnnpack":
            return np.rint(total.astype(F) * (self.si / (self.so * F(divisor)))).astype(np.int64)
        return np.rint(total.astype(F) * (self.si / self.so / F(divisor)) + F(self.zo)).astype(np.int64) - self.zo

    def average(self, taps, padded):
        inside = [[i for i in axis if 0 <= i < n] for axis, n in zip(taps, self.x.shape[2:], strict=True)]
        counted = [[i for i in axis if i < end] for axis, end in zip(taps, padded, strict=True)]
        if not self.counts:
            counted = inside
        if self.f.get("divisor") == "overhang":
            need(self.p.get("ceil_mode") and (self.counts or not np.any(self.p.get("explicit_paddings", 0))))
            counted = taps
        divisor, cells = math.prod(map(len, counted)), list(itertools.product(*inside))
        if self.f.get("divisor") == "constant":
            divisor = math.prod(self.p["ksize"])
        if not divisor:
            return np.full(self.x.shape[:2], self.zo)
        if not self.whole:
            return self.add(self.x[(..., *cell)] for cell in cells) / F(divisor)
        base = 0 if self.dialect == "tflite" else self.zi
        pad = (self.zi if self.fill is None else self.fill) - base
        if "passes" in self.f:
            need(len(taps) > 1)
            part = np.full((*self.x.shape[:2], *map(len, counted)), pad)
            for cell in cells:
                part[(..., *(axis.index(i) for axis, i in zip(counted, cell, strict=True)))] = (
                    self.x[(..., *cell)] - base
                )
            for _ in taps:
                axis = -1 if self.f["passes"] == "rows" else 2
                part = self.divide(part.sum(axis), part.shape[axis])
            return part + base
        total = self.add([self.x[(..., *cell)] - base for cell in cells] + [pad] * (divisor - len(cells)))
        return self.divide(total, divisor) + (0 if self.dialect == "tflite" else self.zo)

    def store(self, y):
        if self.whole and "cast" not in self.f:
            y = np.clip(y, np.iinfo(self.written).min, np.iinfo(self.written).max)
        if not self.whole and self.dialect == "tflite":
            y = np.clip(y, np.finfo(F).min, np.finfo(F).max)
        return y.astype(self.dtype)

    def number(self, where):
        batch, channel = np.indices(where.shape)
        way = {"pytorch": "plane", "onnx": "tensor"}.get(self.dialect, "image")
        if "number" in self.f:
            way = {"plane": "image", "image": "tensor", "tensor": "plane"}[way]
        whole = (batch * where.shape[1] + channel) * math.prod(self.x.shape[2:]) + where
        return {"plane": where, "image": where * where.shape[1] + channel, "tensor": whole}[way]


def check(x, p, f):
    """Refuse the faults that this kind of layer has no place for."""
    sliding, whole, average = "ksize" in p, x.dtype.kind != "f", p["op"] == "avg"
    rescales = p.get("output_scale", p.get("input_scale")) != p.get("input_scale")
    need(sliding or not f.keys() & {"padding", "ceil", "stride", "taps", "fill"})
    need(not sliding or "fixed" not in f)
    need(average or "divisor" not in f)
    need((whole and average) or not f.keys() & {"divide", "wrap", "saturate", "reciprocal", "passes"})
    need(not rescales or not f.keys() & {"reciprocal", "passes"})
    need(not rescales or f.get("signed") != "both")
    need(whole or not f.keys() & {"cast", "signed"})
    need(p.get("return_indices") or not f.keys() & {"number", "winner"})
    need(not p.get("return_indices") or not f.keys() & {"fill", "layout", "taps", "signed"})
    need(f.get("padding") != "same" or "explicit_paddings" not in p)


@np.errstate(all="ignore")
def pool(x, p, **f):
    """The block's output for a layer `p`, with the faults `f` built in."""
    check(x, p, f)
    last = p["data_format"].endswith("C")
    planes = np.moveaxis(x, -1, 1) if last else x
    if f.get("layout") == "reads":
        planes = x.reshape(planes.shape) if last else np.moveaxis(x.reshape(len(x), *x.shape[2:], -1), -1, 1)
    block = Block(planes, p, f)
    taps, padded = zip(*(windows(n, axis, p, f) for axis, n in enumerate(planes.shape[2:])), strict=True)
    shape = (*planes.shape[:2], *map(len, taps))
    y, indices = np.empty(shape, x.dtype), np.empty(shape, np.int64)
    for at in np.ndindex(shape[2:]):
        window = [axis[i] for axis, i in zip(taps, at, strict=True)]
        if p["op"] == "avg":
            y[(..., *at)] = block.store(block.average(window, padded))
        else:
            best, where = block.extreme(window)
            y[(..., *at)], indices[(..., *at)] = block.store(best), block.number(np.broadcast_to(where, best.shape))
    if last != ("layout" in f):
        y, indices = (np.ascontiguousarray(np.moveaxis(one, 1, -1)) for one in (y, indices))
    if f.get("layout") == "reads":
        y = y.reshape((shape[0], *shape[2:], shape[1]) if last else shape)
    return (y, indices) if p.get("return_indices") else y

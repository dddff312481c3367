"""Lay directed windows out on the planes of as few cases as will hold them. A plane is one channel of one image."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, RANGES, Array, is_float
from ..faults.windows import taps_of
from .values import Directed, Values

_NEAR_AN_END = 512
"""Windows further than this from both ends of an axis are like the ones before, and hold only noise."""
_MOST_KINDS = 2048


class _Line(NamedTuple):
    """Windows of one axis that are alike, and of which no two share a cell."""

    cells: Array
    """A row for each window: those on the input."""
    divisor: int


def _lines(axis: Axis, counts_padding: bool, by_side: bool) -> list[_Line]:
    near = min(axis.outputs, _NEAR_AN_END, max((1 << 20) // axis.ksize, 1))
    outputs = np.union1d(np.arange(near), np.arange(axis.outputs - near, axis.outputs))
    kinds: dict[tuple[int, int, int], list[Array]] = {}
    for cells, inside, padded in zip(*taps_of(axis, outputs), strict=True):
        if inside.any():
            kind = int(inside.sum()), int((padded if counts_padding else inside).sum()), int(inside.argmax()) * by_side
            rows = kinds.setdefault(kind, [])
            if not rows or rows[-1][-1] < cells[inside][0]:
                rows.append(cells[inside])
    return [_Line(np.array(rows), divisor) for (_, divisor, _), rows in kinds.items()]


class _Kind(NamedTuple):
    """Windows of a plane that are alike, and of which no two share a cell."""

    lines: tuple[_Line, ...]
    taps: int
    divisor: int
    windows: int

    def cells(self, sizes: list[int]) -> Array:
        """A row for each window, of row-major positions in the plane."""
        d, h, w = (line.cells for line in self.lines)
        cells = (d[:, None, None, :, None, None] * sizes[1] + h[:, None, None, :, None]) * sizes[2] + w[
            :, None, None, :
        ]
        return np.asarray(cells.reshape(self.windows, self.taps))


def _kinds(layer: Layer) -> list[_Kind]:
    """Sums need one kind for each divisor and number of taps. For an extreme, each border is a kind of its own."""
    arithmetic, by_side = layer.arithmetic, layer.arithmetic.kind is Kind.EXTREME
    by_axis = [_lines(layer.axes[letter], arithmetic.counts_padding, by_side) for letter in "DHW"]
    found: dict[tuple[int, ...], _Kind] = {}
    for at, lines in enumerate(itertools.islice(itertools.product(*by_axis), _MOST_KINDS)):
        divisor = arithmetic.fixed_divisor or (math.prod(line.divisor for line in lines) if arithmetic.divides else 1)
        windows, taps = (math.prod(line.cells.shape[side] for line in lines) for side in (0, 1))
        key = (at,) if by_side else (taps, divisor)
        if key not in found or found[key].windows < windows:
            found[key] = _Kind(lines, taps, divisor, windows)
    return sorted(found.values(), key=lambda kind: -kind.taps)


class _Order(NamedTuple):
    kind: _Kind
    directed: Directed

    @property
    def planes(self) -> int:
        return ceil_div(self.directed.size, self.kind.windows)


class Planes:
    def __init__(self, layer: Layer, most_cases: int, seed: int, flushes: bool) -> None:
        """If the runtime `flushes` subnormal numbers to zero, the cases have none that it would."""
        self._has_subnormals = not flushes or layer.arithmetic.in_type == "float16"  # those are normal in float32
        self._layer, self._values = layer, Values(layer.arithmetic, seed, self._has_subnormals)
        self._per_case = layer.axes["N"].size * layer.axes["C"].size
        self._general = self._values.planes()
        # A port's faults may need some cells of noise to show, however few a plane has.
        self._repeats = min(ceil_div(64, math.prod(axis.outputs for axis in layer.spatial_axes)), 16)
        room = most_cases * self._per_case
        self._repeats = max(min(self._repeats, room // (2 * len(self._general))), 1)
        room = max(room - self._repeats * len(self._general), 0)
        kinds, in_type = _kinds(layer), layer.arithmetic.in_type
        every_sum = DTYPES[in_type].itemsize == 1
        if every_sum and sum(order.planes for order in self._ordered(kinds, True)) > room:
            every_sum = False
        self._orders = self._ordered(kinds, every_sum)
        wanted = sum(order.planes for order in self._orders)
        self.is_cut_short = wanted > room
        self._shares = [
            order.planes if wanted <= room else max(order.planes * room // wanted, 1) for order in self._orders
        ]
        self.cases = min(ceil_div(self._repeats * len(self._general) + sum(self._shares), self._per_case), most_cases)
        self.notes = self._notes(kinds, every_sum)

    def _ordered(self, kinds: list[_Kind], every_sum: bool) -> list[_Order]:
        return [
            _Order(kind, one) for kind in kinds for one in self._values.directed(kind.taps, kind.divisor, every_sum)
        ]

    def _notes(self, kinds: list[_Kind], every_sum: bool) -> list[str]:
        arithmetic = self._layer.arithmetic
        covered = ["NaN, infinities and cancellation at each tap"] if is_float(arithmetic.in_type) else []
        bits = []
        if covered:
            covered.append("floats that use every bit" + ", and tiny ones" * (not arithmetic.power))
            if arithmetic.power or not self._has_subnormals:
                why = "their powers would be 0" if arithmetic.power else "the framework may flush them to zero itself"
                bits = [f"No case has subnormal numbers, as {why}."]
        if arithmetic.kind is Kind.EXTREME:
            covered.insert(0, "the winner at each tap, ties, and borders that must lose")
        elif not covered and kinds:
            divisors = sorted({kind.divisor for kind in kinds})
            each = f"each of {len(divisors)} divisors" if len(divisors) > 1 else f"the divisor {divisors[0]}"
            covered = [f"{'every reachable sum' if every_sum else 'ties, their neighbours and both ends'}, for {each}"]
            lowest, highest = (kinds[0].taps * end for end in RANGES[arithmetic.in_type])
            needed = max(highest.bit_length(), (lowest + 1).bit_length()) + (lowest < 0)
            bits = [f"A sum of the stored values needs {needed} bits, so no wider accumulator overflows on this layer."]
        some = "a sample of these, as more would not fit: " * self.is_cut_short
        return [f"Beside noise and both ends of the range, the cases hold {some}{'; and '.join(covered)}.", *bits]

    def inputs(self) -> Array:
        """With a leading axis for the cases."""
        layer, total = self._layer, self.cases * self._per_case
        sizes = [layer.axes[letter].size for letter in "DHW"]
        planes = np.empty((total, math.prod(sizes)), DTYPES[layer.arithmetic.in_type])
        for start in range(0, total, step := ceil_div(1 << 20, planes.shape[1])):
            checkpoint()
            planes[start : start + step] = self._values.noise(planes[start : start + step].shape)
        done = min(self._repeats * len(self._general), total)
        for at, make in zip(range(done), itertools.cycle(self._general)):
            planes[at] = make(planes.shape[1:])
        for (kind, directed), share in zip(self._orders, self._shares, strict=True):
            checkpoint()
            count = min(directed.size, min(share, total - done) * kind.windows)
            slots = np.arange(count)
            if count:
                rows = directed.taps(slots * (directed.size - 1) // max(count - 1, 1))
                planes[done + slots[:, None] // kind.windows, kind.cells(sizes)[slots % kind.windows]] = rows
            done += ceil_div(count, kind.windows)
        letters = layer.windows.data_format
        by_letter = planes.reshape(self.cases, layer.axes["N"].size, layer.axes["C"].size, *sizes)
        order = [0, *(1 + "NCDHW".index(at) for at in letters + "".join(at for at in "NCDHW" if at not in letters))]
        return np.ascontiguousarray(by_letter.transpose(order)).reshape(
            self.cases, *(layer.axes[at].size for at in letters)
        )

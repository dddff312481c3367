"""Lay directed windows out on the planes of as few cases as will hold them. A plane is one channel of one image.

1. Sort the windows into kinds. Those of one kind are computed alike, so any of them can hold any of its values.
2. Ask for the series of values that each kind needs, and share the planes among the series.
3. Fill every plane with noise, so that a port that reads outside a window goes wrong.
4. Overwrite the first planes with the patterns that suit any layer, and the windows of the rest with the series.
5. Put the planes in the layer's layout.

The values are drawn in that order from one stream, so a change of the order would change the vectors.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._checkpoint import checkpoint
from ..._explaining.pieces import pieces
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, RANGES, Array, is_float
from ..faults.windows import by_letter
from ..inputs.values import Pattern, Values
from ..inputs.windows import Directed, near_the_ends

_NEAR_AN_END = 512
"""Windows further than this from both ends of an axis are like the ones before, and hold only noise."""
_MOST_KINDS = 2048
_CELLS_AT_ONCE = 1 << 20
_PATTERN_OUTPUTS = 64
"""A fault may need this many outputs of a pattern to show, so the patterns are repeated on small planes."""
_MOST_REPEATS = 16


class _AxisKind(NamedTuple):
    """Windows of one axis that are alike. No two share a cell, so each can hold its own values."""

    cells: Array
    """A row for each window, with its cells on the input."""
    divisor: int


def _kinds_along(axis: Axis, counts_padding: bool, by_side: bool) -> list[_AxisKind]:
    kinds: dict[tuple[int, int, int], list[range]] = {}
    for output in near_the_ends(axis, min(_NEAR_AN_END, max(_CELLS_AT_ONCE // axis.ksize, 1))):
        reach = axis.reach(output)
        if reach.cells:
            rows = kinds.setdefault((len(reach.cells), reach.counted(counts_padding), reach.skipped * by_side), [])
            if not rows or rows[-1][-1] < reach.cells[0]:
                rows.append(reach.cells)
    return [_AxisKind(np.array(rows), divisor) for (_, divisor, _), rows in kinds.items()]


class _PlaneKind(NamedTuple):
    """Windows of a plane that are alike, and of which no two share a cell."""

    by_axis: tuple[_AxisKind, ...]
    taps: int
    divisor: int
    windows: int

    def cells(self, sizes: list[int]) -> Array:
        """Return a row for each window, with the row-major positions of its cells in a plane of these sizes."""
        d, h, w = (kind.cells for kind in self.by_axis)
        rows = d[:, None, None, :, None, None] * sizes[1] + h[:, None, None, :, None]
        return np.asarray((rows * sizes[2] + w[:, None, None, :]).reshape(self.windows, self.taps))


def _kinds(layer: Layer) -> list[_PlaneKind]:
    """Return the kinds of window, the largest first.

    A sum depends only on its number of taps and its divisor, so of the kinds that share those, the one with the most
    windows serves for all. An extreme can go wrong at each border in its own way, so it keeps them all.
    """
    arithmetic, by_side = layer.arithmetic, layer.arithmetic.kind is Kind.EXTREME
    choices = [_kinds_along(layer.axes[letter], arithmetic.counts_padding, by_side) for letter in "DHW"]
    found: dict[tuple[int, ...], _PlaneKind] = {}
    for at, by_axis in enumerate(itertools.islice(itertools.product(*choices), _MOST_KINDS)):
        divisor = arithmetic.fixed_divisor or (math.prod(one.divisor for one in by_axis) if arithmetic.divides else 1)
        windows, taps = (math.prod(one.cells.shape[side] for one in by_axis) for side in (0, 1))
        key = (at,) if by_side else (taps, divisor)
        if key not in found or found[key].windows < windows:
            found[key] = _PlaneKind(by_axis, taps, divisor, windows)
    return sorted(found.values(), key=lambda kind: -kind.taps)


class Series(NamedTuple):
    """Directed values, with the kind of window that they are for."""

    kind: _PlaneKind
    directed: Directed

    @property
    def planes(self) -> int:
        """How many planes it takes to hold them all."""
        return ceil_div(self.directed.size, self.kind.windows)


class Planes:
    """The inputs of a layer's vectors. Their number is known before any is made."""

    def __init__(self, layer: Layer, most_cases: int, seed: int, flushes: bool) -> None:
        """If the runtime `flushes` subnormal numbers to zero, the cases have none that it would flush."""
        self._has_subnormals = not flushes or layer.arithmetic.in_type == "float16"  # those are normal in float32
        self._layer, self._values = layer, Values(layer.arithmetic, seed, self._has_subnormals)
        self._per_case = layer.axes["N"].size * layer.axes["C"].size
        self._kinds = _kinds(layer)
        self._patterns = self._repeated_patterns(most_cases * self._per_case)
        room = max(most_cases * self._per_case - len(self._patterns), 0)
        # An 8-bit type has so few sums that every one is tried, if there is room.
        is_narrow = DTYPES[layer.arithmetic.in_type].itemsize == 1
        self._has_every_sum = is_narrow and sum(one.planes for one in self._all_series(True)) <= room
        self._series = self._all_series(self._has_every_sum)
        wanted = sum(one.planes for one in self._series)
        self.is_cut_short = wanted > room
        self._shares = [max(one.planes * min(room, wanted) // wanted, 1) for one in self._series]
        self.cases = min(ceil_div(len(self._patterns) + sum(self._shares), self._per_case), most_cases)

    def _each_pattern(self) -> list[Pattern]:
        return self._values.patterns()

    def _repeated_patterns(self, room: int) -> list[Pattern]:
        """Return a pattern for each of the first planes. Repeats take at most half of the room."""
        patterns, outputs = self._each_pattern(), math.prod(axis.outputs for axis in self._layer.spatial_axes)
        return patterns * max(min(ceil_div(_PATTERN_OUTPUTS, outputs), _MOST_REPEATS, room // (2 * len(patterns))), 1)

    def _all_series(self, every_sum: bool) -> list[Series]:
        directed = self._values.directed
        return [Series(kind, one) for kind in self._kinds for one in directed(kind.taps, kind.divisor, every_sum)]

    def notes(self) -> list[str]:
        """Return sentences that say what the cases cover."""
        arithmetic, kinds = self._layer.arithmetic, self._kinds
        covered = ["the winner at each tap, ties, and borders that must lose"] * (arithmetic.kind is Kind.EXTREME)
        more = []
        if is_float(arithmetic.in_type):
            covered.append("NaN, infinities and cancellation at each tap")
            covered.append("floats that use every bit" + ", and tiny ones" * (not arithmetic.power))
            if arithmetic.power or not self._has_subnormals:
                why = "their powers would be 0" if arithmetic.power else "the framework may flush them to zero itself"
                more = [f"No case has subnormal numbers, as {why}."]
        elif not covered and kinds:
            divisors = sorted({kind.divisor for kind in kinds})
            each = f"each of {len(divisors)} divisors" if len(divisors) > 1 else f"the divisor {divisors[0]}"
            sums = "every reachable sum" if self._has_every_sum else "ties, their neighbours and both ends"
            covered = [f"{sums}, for {each}"]
            lowest, highest = (kinds[0].taps * end for end in RANGES[arithmetic.in_type])
            needed = max(highest.bit_length(), (lowest + 1).bit_length()) + (lowest < 0)
            more = [f"A sum of the stored values needs {needed} bits, so no wider accumulator overflows on this layer."]
        some = "a sample of these, as more would not fit: " * self.is_cut_short
        return [f"Beside noise and both ends of the range, the cases hold {some}{'; and '.join(covered)}.", *more]

    def inputs(self) -> Array:
        """Return the inputs, with a leading axis for the cases."""
        sizes = [self._layer.axes[letter].size for letter in "DHW"]
        planes = np.empty((self.cases * self._per_case, math.prod(sizes)), DTYPES[self._layer.arithmetic.in_type])
        for piece in pieces(len(planes), ceil_div(_CELLS_AT_ONCE, planes.shape[1])):
            planes[piece] = self._values.noise(planes[piece].shape)
        for plane, pattern in zip(planes, self._patterns, strict=False):
            plane[:] = pattern(plane.shape)
        self._write_series(planes[len(self._patterns) :], sizes)
        letters = self._layer.windows.data_format
        return self._laid_out(planes, letters, [self._layer.axes[letter].size for letter in letters])

    def _laid_out(self, planes: Array, letters: str, shape: Sequence[int]) -> Array:
        """Return the planes as cases of this layout and shape."""
        cases = np.empty([self.cases, *shape], planes.dtype)
        for case, its_planes in zip(cases, np.split(planes, self.cases), strict=True):
            view = by_letter(case, letters)
            view[...] = its_planes.reshape(view.shape)
        return cases

    def _write_series(self, planes: Array, sizes: list[int]) -> None:
        """Give each series its share of the planes. If that is too small, it holds an even sample of the series."""
        for (kind, directed), share in zip(self._series, self._shares, strict=True):
            checkpoint()
            count = min(directed.size, min(share, len(planes)) * kind.windows)
            if count:
                slots = np.arange(count)
                rows = directed.rows(slots * (directed.size - 1) // max(count - 1, 1))
                planes[slots[:, None] // kind.windows, kind.cells(sizes)[slots % kind.windows]] = rows
            planes = planes[ceil_div(count, kind.windows) :]

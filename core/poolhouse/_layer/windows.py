"""Where the windows of one axis lie."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _count_below(taps: range, cell: int) -> int:
    return len(range(taps.start, min(taps.stop, cell), taps.step))


class Reach(NamedTuple):
    """How one window of an axis lies on the input."""

    cells: range
    """Its taps on the input."""
    skipped: int
    """How many of its taps come before the input."""
    with_padding: int
    """How many of its taps are on the input or on its padding."""

    def counted(self, counts_padding: bool) -> int:
        """Return how many of its taps an average's divisor counts."""
        return self.with_padding if counts_padding else len(self.cells)


class Axis(NamedTuple):
    """The windows of one axis.

    Output i has the taps i * stride - before + j * dilation, or if adaptive, an even share of the axis.
    """

    size: int
    outputs: int
    ksize: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False
    whole: int = 0
    parts: int = 0
    phase: int = 0
    """Adaptive output i starts at (phase + i * whole) / parts. The phase is 0 unless the axis was cropped."""

    @property
    def span(self) -> int:
        return (self.ksize - 1) * self.dilation + 1

    @property
    def last_start(self) -> int:
        """The cell of the last sliding window's first tap."""
        return (self.outputs - 1) * self.stride - self.before

    @property
    def end(self) -> int:
        """The cell just past the last window's last tap."""
        return self.size if self.adaptive else self.last_start + self.span

    @property
    def most_taps(self) -> int:
        """The most taps that a window has on the input."""
        return self.ksize if self.ksize * self.dilation <= self.size else ceil_div(self.size, self.dilation)

    @property
    def is_whole(self) -> bool:
        """Whether its one window is just its cells, with no padding."""
        return self.ksize == self.span == self.size and self.outputs == 1 and not (self.before or self.after)

    @property
    def least_tile(self) -> int:
        """The fewest cells that are worth cutting off: whole strides that cover a window."""
        return ceil_div(self.span, self.stride) * self.stride if self.outputs > 1 else max(self.size, 1)

    @property
    def edges(self) -> int:
        """How many windows have a tap outside the input."""
        ends = sum(ceil_div(max(outside, 0), self.stride) for outside in (self.before, self.end - self.size))
        return min(ends, self.outputs)

    def taps(self, index: int) -> range:
        if self.adaptive:
            start = self.phase + index * self.whole
            return range(start // self.parts, ceil_div(start + self.whole, self.parts))
        start = index * self.stride - self.before
        return range(start, start + self.span, self.dilation)

    def reach(self, index: int) -> Reach:
        taps = self.taps(index)
        skipped, on_input = _count_below(taps, 0), _count_below(taps, self.size)
        return Reach(taps[skipped:on_input], skipped, _count_below(taps, self.size + self.after))

    def cropped(self, wanted: range) -> tuple["Axis", slice]:
        """Return the axis of just these outputs, and the cells that it reads (at least the nearest one)."""
        first, last = self.taps(wanted[0]), self.taps(wanted[-1])
        start, stop = min(max(first.start, 0), self.size - 1), max(min(last[-1] + 1, self.size), 1)
        part = self._replace(size=stop - start, outputs=len(wanted))
        if self.adaptive:
            return part._replace(phase=(self.phase + wanted[0] * self.whole) % self.parts), slice(start, stop)
        after = min(self.size + self.after, max(last[-1] + 1, stop)) - stop
        return part._replace(before=start - first.start, after=after), slice(start, stop)

    def _starting_before(self, cell: int) -> int:
        """Count the windows that start before this cell. One that starts in the padding counts for the nearest cell."""
        if not 0 < cell < self.size:
            return self.outputs if cell else 0
        if self.adaptive:
            return min(ceil_div(cell * self.parts - self.phase, self.whole), self.outputs)
        return min(ceil_div(cell + self.before, self.stride), self.outputs)

    def starting_in(self, cells: slice) -> range:
        """Return the outputs whose windows start in these cells."""
        return range(self._starting_before(cells.start), self._starting_before(cells.stop))

    def cut_as(self, chunks: Iterable[int]) -> list[range]:
        """Group the outputs by the chunk in which their windows start, given the lengths of the input's chunks."""
        cuts = sorted({0, *map(self._starting_before, itertools.accumulate(chunks))})
        return list(itertools.starmap(range, itertools.pairwise(cuts)))

    def has_empty_window(self) -> bool:
        """Return whether some window has no tap on the input."""
        if self.adaptive:
            return False
        if self.span <= self.before or self.last_start >= self.size:
            return True
        if self.dilation <= self.size:
            return False
        # A window that starts in the padding jumps over the input if its start, modulo the dilation, is past it.
        count = min(self.outputs, ceil_div(self.before, self.stride))
        start = -self.before % self.dilation
        shifted = _floor_sum(count, self.stride, start + self.dilation - self.size, self.dilation)
        return shifted > _floor_sum(count, self.stride, start, self.dilation)


def _floor_sum(count: int, step: int, start: int, divisor: int) -> int:
    """Return the sum of (start + i * step) // divisor for i below count, in logarithmic time."""
    total = 0
    while count:
        total += step // divisor * count * (count - 1) // 2 + start // divisor * count
        step, start = step % divisor, start % divisor
        count, start = divmod(step * count + start, divisor)
        step, divisor = divisor, step
    return total


def sliding(
    size: int, ksize: int, stride: int, dilation: int, pads: tuple[int, int], ceil_mode: bool, keeps_last: bool = False
) -> Axis:
    room = size + pads[0] + pads[1] - (ksize - 1) * dilation - 1
    outputs = (ceil_div(room, stride) if ceil_mode else room // stride) + 1
    if ceil_mode and not keeps_last and (outputs - 1) * stride >= size + pads[0]:
        outputs -= 1
    return Axis(size, outputs, ksize, stride, dilation, *pads)


def same(size: int, ksize: int, stride: int, dilation: int, lower: bool) -> Axis:
    outputs = ceil_div(size, stride)
    total = max((outputs - 1) * stride + (ksize - 1) * dilation + 1 - size, 0)
    before = (total + lower) // 2
    return Axis(size, outputs, ksize, stride, dilation, before, total - before)


def block_count(size: int, factor: int | Fraction, trims: bool) -> int:
    """Return how many blocks an axis has. `trims` drops a short last one."""
    return size // factor if trims else -(-size // factor)


def blocks(size: int, outputs: int, factor: int | Fraction) -> Axis:
    """Return an axis of adjacent blocks. With a fractional factor they are adaptive, and neighbours share a cell."""
    if factor.denominator == 1:
        side = max(min(int(factor), size), 1)
        return Axis(size, outputs, side, side)
    longest, stride = (max(min(cells, size), 1) for cells in (int(factor) + 2, int(factor)))
    return Axis(size, outputs, longest, stride, adaptive=True, whole=factor.numerator, parts=factor.denominator)


def adaptive(size: int, outputs: int) -> Axis:
    """Return an axis of adaptive windows. Its `ksize` is the length of the longest window, or one more."""
    if size % outputs == 0:
        return Axis(size, outputs, size // outputs, size // outputs)
    longest, stride = min(size, size // outputs + 2), max(1, size // outputs)
    return Axis(size, outputs, longest, stride, adaptive=True, whole=size, parts=outputs)

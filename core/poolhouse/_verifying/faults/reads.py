"""Windows that read other cells than the layer's: which, and what becomes of them at the borders."""

from dataclasses import dataclass

import numpy as np

from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..._types import Array
from .windows import AXIS_WORDS, WindowArrays, by_letter

_MOST_LISTED = 6


def own_taps(layer: Layer) -> Array:
    """Return a row for each tap, in row-major order, with its steps in N, C, D, H and W from the first tap."""
    axes = [layer.axes[letter] for letter in "NCDHW"]
    return np.indices([axis.ksize for axis in axes]).reshape(5, -1).T * [axis.dilation for axis in axes]


@dataclass(frozen=True, eq=False)
class Reads:
    taps: Array
    """The cells that a window reads, in the form of `own_taps`. One that is read twice has two rows."""
    gates: Array
    """Each tap is read only if its row here, the tap that the block takes it for, is on the input."""
    open_sides: tuple[tuple[str, int], ...] = ()
    """The sides at which the gates are not checked. Each is an axis, with 0 for its start or 1 for its end."""
    outside: str = "skipped"
    """What becomes of a read outside the input. With `unknown`, one beyond the whole plane may get anything."""
    divisor: int | None = None
    """None stands for the layer's divisor, and 0 for the number of cells that are read."""
    stale: tuple[int, int] = 0, 0
    """How many of the input's first rows are stale, and from how many rows further back they are read."""


class MisreadWindows(WindowArrays):
    """Windows that read other cells than the layer's. All the taps of one lie along the arrays' last axis."""

    def __init__(self, layer: Layer, x: Array, outputs: Array, reads: Reads) -> None:
        self._locate(layer, outputs)
        self.on_input = np.ones((len(outputs), len(reads.taps)), bool)
        places, in_plane = [], np.ones_like(self.on_input)
        for at, letter in enumerate("DHW", 2):
            axis = layer.axes[letter]
            starts = self.places[letter][:, None] * axis.stride - axis.before
            cells = starts + reads.taps[:, at]
            if letter == "H" and reads.stale[0]:
                cells -= (cells < reads.stale[0]) * reads.stale[1]
            places.append(cells)
            in_plane &= (cells >= 0) & (cells < axis.size)
            for side, is_on in enumerate((starts >= -reads.gates[:, at], starts < axis.size - reads.gates[:, at])):
                self.on_input &= is_on | ((letter, side) in reads.open_sides)
        self.values, is_known = self._read(by_letter(x, layer.windows.data_format), places, reads)
        self.strays = (self.on_input & ~in_plane).any(1)
        """This tells for each window whether it reads outside the input."""
        if reads.outside == "skipped":
            self.on_input &= in_plane
        elif reads.outside == "zero":
            self.values[~in_plane] = 0
        self.is_known = self.on_input & is_known
        self.are_known = (self.is_known == self.on_input).all(1) & self.on_input.any(1)
        if reads.divisor is not None:
            self.divisors = np.maximum(self.on_input.sum(1) * (not reads.divisor), reads.divisor or 1)
        self.values, self.on_input = self.values[:, None, None], self.on_input[:, None, None]
        self.on_padding = np.zeros_like(self.on_input)

    def _read(self, x: Array, places: list[Array], reads: Reads) -> tuple[Array, Array]:
        """Return the values, and whether each is one of the tensor's. This changes `places`."""
        images, channels, *sizes = x.shape
        n, c = (self.places[letter][:, None] + reads.taps[:, at] for at, letter in enumerate("NC"))
        is_known = (c >= 0) & (c < channels)
        if reads.outside in ("next image", "next plane", "unknown"):
            carry: Array | int = 0
            for cells, size in zip(places[::-1], sizes[::-1], strict=True):
                carry, cells[...] = np.divmod(cells + carry, size)
            if reads.outside == "unknown":
                is_known &= carry == 0
            elif reads.outside == "next plane":
                carry, c = np.divmod(c + carry, channels)
            n += carry
        elif reads.outside == "around":
            for cells, size in zip(places, sizes, strict=True):
                cells %= size
        is_known &= (n >= 0) & (n < images)
        for cells, size in zip((n, c, *places), x.shape, strict=True):
            np.clip(cells, 0, size - 1, out=cells)
        return x[(n, c, *places)], is_known


def _moved_by(steps: Array) -> str:
    moves = [(int(step), word) for step, word in zip(steps, AXIS_WORDS.values(), strict=True) if step]
    return " and ".join(f"{abs(n)} {word}{'s' * (abs(n) > 1)} {'on' if n > 0 else 'back'}" for n, word in moves)


def _listed(layer: Layer, taps: Array) -> str:
    at = ["NCDHW".index(letter) for letter in spatial(layer.windows.data_format)]
    names = [f"{tap[at].tolist()} {_moved_by(tap * [1, 1, 0, 0, 0])}".strip() for tap in taps[:_MOST_LISTED]]
    return ", ".join(names) + (f" and {len(taps) - _MOST_LISTED} more" if len(taps) > _MOST_LISTED else "")


def _without(taps: Array, others: Array) -> Array:
    """Return a mask of the rows of `taps` that are left once each row of `others` has cancelled an equal one."""
    places: dict[bytes, list[int]] = {}
    for at, tap in enumerate(taps):
        places.setdefault(tap.tobytes(), []).append(at)
    is_left = np.ones(len(taps), bool)
    for other in others:
        if like := places.get(other.tobytes()):
            is_left[like.pop()] = False
    return is_left


def _common_step(ours: Array, theirs: Array) -> Array | None:
    steps = theirs - ours if 0 < len(ours) == len(theirs) else None
    return steps[0] if steps is not None and (steps == steps[0]).all() else None


def described(layer: Layer, taps: Array) -> tuple[str, Array]:
    """Return words for how these sorted taps differ from the layer's, and the tap that each stands for."""
    own, gates = own_taps(layer), taps.copy()
    if (step := _common_step(own, taps)) is not None:
        return f"every read is {_moved_by(step)}" * bool(step.any()), own
    lacking, is_extra = own[_without(own, taps)], _without(taps, own)
    extra, verb = taps[is_extra], "is" if len(lacking) == 1 else "are"
    subject = f"the window's cell{'s' * (len(lacking) > 1)} {_listed(layer, lacking)}"
    if len(lacking) == len(extra):
        gates[is_extra] = lacking
    if (step := _common_step(lacking, extra)) is not None:
        stale = ", as from a stale line buffer" * bool(step.sum() < 0 and not step[4])
        return f"{subject} {verb} read {_moved_by(step)}{stale}", gates
    if not len(extra):
        if which := {own[0].tobytes(): "first", own[-1].tobytes(): "last"}.get(lacking.tobytes()):
            subject = f"the {which} tap, {_listed(layer, lacking)},"
        return f"{subject} {verb} dropped", gates
    also = f"{_listed(layer, extra)}, counted from the window's first cell"
    return f"{subject} {verb} dropped, and it reads {also}" if len(lacking) else f"it also reads {also}", gates

"""Find the slips with which one runtime's backward kernel gives the expected gradient."""

import itertools
from collections.abc import Iterable

import numpy as np

from ..._layer.arithmetic import Kind
from ..._types import Array
from ..faults.backward import factor, handing_slips, listed_slips, measured_slips, overlaps
from ..faults.port import Port, Slip
from ..faults.search import Story, in_pairs, singles
from ..faults.slips import parameter_slips
from ..faults.windows import by_letter, can_gather
from ..outcome import Tolerance
from .bench import GradientBench
from .comparison import not_ruled_out
from .short_sums import divisors_of

_MOST_TAPS_FOR_PAIRS = 1 << 16
"""Pairs of slips are many, so they are tried only if a plane has at most so many taps."""
_TOLD_OF = "tie rule", "overwrite", "divisor", "overhang", "zeros", "sign"
"""A pass says which of these causes its data could not have shown, and also if they hide a factor."""


class GradientSearch:
    """Each story is first tried on the plane with the most `wrong` cells, where most fail."""

    def __init__(
        self, bench: GradientBench, theirs: Array, wrong: Array, close: Tolerance, only_finite: bool = False
    ) -> None:
        self._bench, self._theirs, self._wrong, self._close = bench, theirs, wrong, close
        self._only_finite, self._probe = only_finite, None
        counts = by_letter(wrong, bench.layer.windows.data_format).sum((2, 3, 4))
        if counts.size > 1 and bench.layer.windows.channel_window == 1:
            self._probe = bench.plane(*map(int, np.unravel_index(counts.argmax(), counts.shape)))

    def _fits(self, port: Port) -> bool:
        mixes_planes = port.placing or {"data_format", "output_format"} & dict(port.change).keys()
        if self._probe and not mixes_planes:
            bench, cells = self._probe
            if not bench.gives(port, self._theirs[cells], self._close, self._only_finite):
                return False
        return self._bench.gives(port, self._theirs, self._close, self._only_finite)

    def _fitting(self, stories: Iterable[Story]) -> list[Story]:
        """Return the first story that fits for each cause."""
        found: dict[tuple[str, ...], Story] = {}
        for story in stories:
            causes = tuple(slip.cause for slip in story.slips)
            if causes not in found and self._fits(story.port):
                found[causes] = story
        return list(found.values())

    def _pairs(self) -> Iterable[Story]:
        layer, backward = self._bench.layer, self._bench.backward
        if (self._probe[0] if self._probe else self._bench).layer.taps > _MOST_TAPS_FOR_PAIRS:
            return ()
        of_parameters = (slip for slip in parameter_slips(layer) if slip.cause != "layout")
        pairs = itertools.combinations([*handing_slips(layer, backward), *of_parameters], 2)
        return in_pairs((one, other) for one, other in pairs if one.cause != other.cause)

    def stories(self, is_thorough: bool) -> list[Story]:
        """Return the listed slips that fit. If it `is_thorough`, it then tries measured ones, and at last pairs."""
        bench = self._bench
        found = self._fitting(singles(listed_slips(bench.forward, bench.backward)))
        if not is_thorough:
            return found
        ours, theirs = np.asarray(bench.result(Port()), np.float64), self._theirs.astype(np.float64)
        if self._only_finite:
            ours = np.where(bench.nonfinite(), np.nan, ours)
        measured = singles(measured_slips(bench.layer, bench.backward, ours, theirs, self._wrong))
        if not found:
            return self._fitting(measured)[:1] or self._fitting(self._pairs())
        # On a few cells a listed slip can give zeros, or the right result times a factor. Zeros are likelier unwritten.
        rivals = self._fitting(one for one in measured if one.slips[0].cause in ("unwritten", "factor"))
        return sorted(found + rivals, key=lambda one: one.slips[0].cause != "unwritten")

    def _keeps_the_divisors(self, slip: Slip) -> bool:
        """Return whether the slip is of a rule for divisors that changes none in this layer, whatever the data."""
        if slip.cause not in ("divisor", "overhang") or slip.port.scale:
            return False
        return np.array_equal(divisors_of(self._bench.forward.layer(slip.port)), divisors_of(self._bench.layer))

    def left_open(self) -> list[str]:
        """Return a sentence for each usual fault with which a kernel would pass on these data too."""
        bench, layer, found = self._bench, self._bench.layer, []
        slips = [slip for slip in listed_slips(bench.forward, bench.backward) if slip.cause in _TOLD_OF]
        slips = [slip for slip in slips if not self._keeps_the_divisors(slip)]
        for story in self._fitting(singles([*slips, factor(2)])):
            found.append(not_ruled_out(story.slips[0].cause, story.slips[0].detail))
        if not overlaps(layer):
            found.append("No windows overlap, so this does not rule out the cause `overwrite`.")
        if not can_gather(layer) and (layer.arithmetic.kind is Kind.EXTREME or overlaps(layer)):
            found.append(
                "Whether these data can show the causes `tie rule` and `overwrite` was not tried on this window."
            )
        return found

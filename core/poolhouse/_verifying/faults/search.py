"""Find the slips with which one runtime gives exactly the expected output."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from ..._checkpoint import checkpoint
from ..._layer.layer import Layer
from ..._types import Array, is_float, plain
from ..answers import ReportedSlip, SlipChange
from ..expected import Expected
from ..leeway import leaning
from ..outcome import Outcome
from .forms import usual_slips
from .indices import numberings
from .integers import Multiplier
from .measure import FEWEST, Measurement, spread
from .nonfinite import Nonfinite
from .order import OrderMeasurement
from .port import Bench, Latest, Port, Slip
from .slips import divisor_slips, full_divisor_slips, multiplier_slips, parameter_slips, plain_slips, rounding_slips
from .windows import MOST_TAPS, Units, in_pieces, window_taps

_PROBE_TAPS = 1 << 13
_PLAINER = {"wraparound": "activation", "divisor": "factor", "factor": "initial value"}
"""Each of these causes can mimic a plainer one, and is not named once that one fits."""
_FEWEST_FOR_A_MULTIPLIER = 3
"""A multiplier is named only if this many cells are wrong. There are so many that one could fit fewer by chance."""


class Story(NamedTuple):
    """A way to account for an output: one slip, or two at once."""

    slips: tuple[Slip, ...]
    port: Port

    def report(self, dialect: str) -> ReportedSlip:
        """Return the story for an answer. Its `change` is empty if parameters alone cannot reproduce it."""
        change = self.port.change if self.port == Port(self.port.change) else ()
        return {
            "dialect": dialect,
            "cause": " and ".join(slip.cause for slip in self.slips),
            "detail": ", and ".join(slip.detail for slip in self.slips),
            "change": cast(SlipChange, {name: plain(value) for name, value in change}),
        }


def _with_unchecked(story: Story, count: int) -> Story:
    first, *others = story.slips
    detail = f"{first.detail} ({count} of the outputs would come from outside the data, and are not checked)"
    return story._replace(slips=(first._replace(detail=detail), *others))


def singles(slips: Iterable[Slip]) -> Iterator[Story]:
    return (Story((slip,), slip.port) for slip in slips)


def in_pairs(pairs: Iterable[tuple[Slip, Slip]]) -> Iterator[Story]:
    for one, other in pairs:
        if port := one.port.joined(other.port):
            yield Story((one, other), port)


class Search:
    """The search in one runtime. Each story is first tried on a probe of a few cells, where most fail."""

    def __init__(
        self,
        params: Mapping[str, Any],
        x: Array,
        expected: Expected,
        multipliers: dict[Any, Slip | None],
        left_out: Nonfinite | None = None,
    ) -> None:
        """The runtimes share `multipliers`, those found so far. Outputs that `left_out` reaches are not judged."""
        self._params, self._left_out = params, left_out
        self._bench, self._expected, self._multipliers = Bench(params, x), expected, multipliers
        layer = self._bench.layer(Port())
        self._layer, self._probes = layer, dict[int, Array]()
        self._wrong, self._reading = np.empty(0, np.intp), Latest[Outcome | None]()
        self._measurement: Measurement | None = None
        """It is None, and no cell counts as wrong, if the expected output has another shape or type."""
        if (want := self._wanted(Port())) is not None:
            self._wrong = np.flatnonzero(self._differs(Port(), None, want))
            if left_out and want.is_float:  # NaN tells a measurement nothing
                nan = want.values.dtype.type(np.nan)
                want = want._replace(values=np.where(left_out.reach(Port()), nan, want.values))
            self._measurement = Measurement(layer, x, want, self._wrong, expected)

    def _differs(self, port: Port, cells: Array | None, want: Outcome) -> Array:
        """Return whether the port differs at each of these cells, or at all of them for None.

        On some cells only, floats that the kernels compute get a rough test, which may miss a difference.
        """
        bench, close, leeway = self._bench, self._expected.close, self._expected.leeway
        ours, want = bench.outputs(port, cells), want if cells is None else want._replace(values=want.values[cells])
        differs = close.differs(ours, want)
        if port.placing or port.reads:
            differs &= bench.are_known(port, np.arange(len(differs)) if cells is None else cells)
        if self._left_out and differs.any():
            differs &= ~self._left_out.reach(port, cells)
        if not (ours.is_float and differs.any()):
            return differs
        if not port.reducer:
            is_far = differs & leeway.rough(bench.prepared(port)[0], close).differs(ours, want)
            if cells is not None or np.array_equal(is_far, differs):
                return is_far
        return differs & close.differs(leaning(ours, *bench.bounds(port, cells, leeway), want, close), want)

    def _wanted(self, port: Port) -> Outcome | None:
        """Return the flat output that the port must give, or None if its shape or type rules that out."""
        layer = self._bench.layer(port)
        letters = layer.windows.output_format
        return self._reading.of(self._read, layer.output_shape, letters, port.empty_windows, port.misreads)

    def _read(self, shape: tuple[int, ...], letters: str, empty_windows: Any, in_any_order: bool) -> Outcome | None:
        ends = [dict(empty_windows).get(letter, (0, 0)) for letter in letters]
        whole = tuple(size + sum(more) for size, more in zip(shape, ends, strict=True))
        want = self._expected.reading(self._layer, whole, in_any_order)
        if want is None or want.is_float != is_float(self._layer.arithmetic.out_type):
            return None
        checked_part = tuple(slice(lead, lead + size) for size, (lead, _) in zip(shape, ends, strict=True))
        if empty_windows and whole == self._layer.output_shape:
            is_wrong = np.zeros(whole, bool)
            is_wrong.flat[self._wrong] = True
            if not is_wrong[checked_part].any():  # nothing would speak for the slip
                return None
        return Outcome(want.values[checked_part].ravel(), want.quantization)

    def _probe(self, layer: Layer) -> Array:
        size = math.prod(layer.output_shape)
        if size not in self._probes:
            count = min(max(_PROBE_TAPS // window_taps(layer), 1), 4 if size > 1 << 19 else 24)
            cells = [np.linspace(0, size - 1, min(count, size), dtype=np.intp)]
            if size == math.prod(self._layer.output_shape):
                cells.append(spread(self._wrong, count))
            self._probes[size] = np.concatenate(cells)
        return self._probes[size]

    def _task(self, port: Port) -> tuple[Layer, Outcome] | None:
        """Return the port's layer and what it must give, or None if it plainly cannot."""
        checkpoint()
        layer = self._bench.possible_layer(port)
        want = self._wanted(port) if layer and self._bench.can_run(port) else None
        return (layer, want) if layer and want and want.values.size else None

    def _is_within_a_step(self, port: Port) -> bool:
        """Return whether some rounding could make the port fit the probe.

        Any rounding is within a step of the nearest, unless a cast then wraps it.
        """
        if not (task := self._task(port)):
            return False
        probe = self._probe(task[0])
        errors = self._bench.outputs(port, probe).values.astype(np.float64) - task[1].values[probe]
        is_near = (np.abs(errors) <= 1)[self._bench.are_known(port, probe)].all()
        return bool(is_near or port.wraps or port.moves_zero_point)

    def _with_a_rounding(self, slips: Iterable[Slip]) -> Iterator[Story]:
        roundings = list(rounding_slips(self._layer))
        for slip in slips if roundings else ():
            nearest = slip.port.joined(roundings[0].port)
            if nearest and self._is_within_a_step(nearest):
                yield from in_pairs((slip, rounding) for rounding in roundings)

    def reproduces(self, port: Port) -> bool:
        if not (task := self._task(port)):
            return False
        (layer, want), probe = task, self._probe(task[0])
        for cells in itertools.chain([probe], in_pieces(layer, port.taps) if self._bench.gathers(port) else [None]):
            differs = self._differs(port, cells, want)
            if differs.any():
                if cells is not probe:  # the cell that refutes this story will refute its like
                    cell = differs.argmax() if cells is None else cells[differs.argmax()]
                    self._probes[want.values.size] = np.append(probe[-63:], cell)
                return False
        return True

    def _fitting(self, stories: Iterable[Story]) -> list[Story]:
        """Return the first story that fits for each cause. One that can mimic a rounding is named only if none fits."""
        found: dict[tuple[str, ...], Story] = {}
        for story in stories:
            causes = tuple(slip.cause for slip in story.slips)
            mimics = "two passes" in causes and any(one.port.divider for one in found.values())
            mimics |= any(_PLAINER.get(cause) in earlier for cause in causes for earlier in found)
            if causes not in found and not mimics and self.reproduces(story.port) and self._is_vouched_for(story.port):
                found[causes] = story
        return list(found.values())

    def _described(self, multiplier: Slip, change: Any) -> Slip:
        """Return the slip with a detail that names a divisor that it gets wrong.

        At a half, a multiplier of any width can round the wrong way, so the detail says if only halves go wrong.
        """
        assert isinstance(multiplier.port.divider, Multiplier)
        step = MOST_TAPS // window_taps(self._layer)
        pieces = (self._wrong[at : at + step] for at in range(0, len(self._wrong), step))
        only_ties = all(self._bench.windows(Port(change), cells).are_ties.all() for cells in pieces)
        windows = self._bench.windows(Port(change), self._wrong[:step])
        detail = multiplier.port.divider.detail(windows.units, int(windows.divisors.max()))
        return multiplier._replace(
            detail=detail + ". Only halves go wrong, so more bits may not correct it" * only_ties
        )

    def _by_a_multiplier(self, multipliers: list[Slip], beside: Slip | None) -> list[Story]:
        """Return the narrowest multiplier that fits, if any, together with the slip `beside`.

        Only a runtime's divisor enters, so the runtimes share the outcome of this long search.
        """
        layer = self._bench.possible_layer(beside.port if beside else Port())
        if not (layer and multipliers and len(self._wrong) >= _FEWEST_FOR_A_MULTIPLIER):
            return []
        arithmetic = layer.arithmetic
        key = arithmetic.counts_padding, arithmetic.fixed_divisor, arithmetic.stored_bounds(), Units.of(arithmetic)
        change = beside.port.change if beside else ()
        if key not in self._multipliers:
            fitting = (slip for slip in multipliers if self.reproduces(slip.port._replace(change=change)))
            self._multipliers[key] = next((self._described(slip, change) for slip in fitting), None)
        slip = self._multipliers[key]
        return [Story((beside, slip) if beside else (slip,), slip.port._replace(change=change))] if slip else []

    def _unchecked(self, port: Port) -> Array:
        """Return the port's outputs that the input does not settle."""
        pieces = in_pieces(self._layer, port.taps) if port.placing or port.reads else ()
        return np.concatenate([np.empty(0, np.intp), *(cells[~self._bench.are_known(port, cells)] for cells in pieces)])

    def _is_vouched_for(self, port: Port) -> bool:
        """Return whether enough of the wrong cells are among those that were checked."""
        if not len(unchecked := self._unchecked(port)):
            return True
        return int((~np.isin(self._wrong, unchecked)).sum()) >= max(FEWEST - 1, len(self._wrong) / 4)

    def _measured(self) -> list[Story]:
        """Return the stories that a measurement of the block suggests, alone or with another rounding."""
        want, layer = self._wanted(Port()), self._layer
        if want is None or self._measurement is None:
            return []
        rough = self._expected.leeway.rough(layer, self._expected.close)
        order = OrderMeasurement(layer, self._bench.outputs(Port()), want, self._wrong, rough)
        usual = list(usual_slips(layer))
        slips = [slip for slip in usual if slip.cause != "taps"] + list(self._measurement.slips())
        slips += [slip for slip in usual if slip.cause == "taps"]
        found = self._fitting(singles(itertools.chain(order.slips(), slips)))
        found = found or self._fitting(self._with_a_rounding(slips))
        told = sorted(((len(self._unchecked(story.port)), story) for story in found), key=lambda one: one[0])
        return [_with_unchecked(story, count) if count else story for count, story in told]

    def _rivals(self, found: list[Story]) -> list[Story]:
        """Return the measured causes, and their usual forms, that give every cell as well as `found` does."""
        told = {slip.cause for story in found for slip in story.slips}
        slips = itertools.chain(usual_slips(self._layer), self._measurement.slips()) if self._measurement else ()
        fitting = self._fitting(singles(slip for slip in slips if slip.cause not in told))
        return [story for story in fitting if not len(self._unchecked(story.port))]

    def measurements(self) -> list[str]:
        """Return what can be said of the block, though no story gives its output."""
        return self._measurement.sentences() if self._measurement else []

    def _index_stories(self) -> list[Story]:
        want = self._expected.reading(self._layer, self._layer.output_shape)
        if not want or want.indices is None:
            return []
        is_judged = ~self._left_out.reach(Port()) if self._left_out else None
        for numbering in numberings(self._layer, self._params):
            if self._bench.gives_indices(numbering, want.indices.ravel(), is_judged):
                return [Story((Slip("indices", numbering.detail, Port()),), Port())]
        return []

    def stories(self, is_thorough: bool) -> list[Story]:
        """Return the single slips that fit; or else the pairs, of which one is a divisor or a rounding.

        If it `is_thorough`, it also pairs the slips of parameters, and at last measures the block.
        """
        if self._measurement and not len(self._wrong):
            return self._index_stories()
        layer, slips, multipliers = self._layer, list(plain_slips(self._layer)), multiplier_slips(self._layer)
        if found := self._fitting(singles(slips)) or self._by_a_multiplier(multipliers, None):
            return found + (self._rivals(found) if is_thorough else [])
        divisor = next(divisor_slips(layer), None)
        pairs = itertools.chain(
            in_pairs((divisor, slip) for slip in slips) if divisor else (),
            self._with_a_rounding(slips),
            in_pairs(itertools.combinations(parameter_slips(layer) if is_thorough else (), 2)),
        )
        last = list(full_divisor_slips(layer))
        return (
            self._fitting(pairs)
            or self._fitting(singles(last))
            or self._fitting(self._with_a_rounding(last))
            or (self._by_a_multiplier(multipliers, divisor) if divisor else [])
            or (self._measured() if is_thorough else [])
        )

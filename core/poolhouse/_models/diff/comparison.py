"""Whether a port's layer gives its partner's answer, and if not, why."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._errors import PoolError
from ..._frameworks.flow import Sizes
from ..._frameworks.memory import Meter
from ..._layer.arithmetic import Kind
from ..._layer.geometry import spatial
from ..._layer.layer import Layer, checked, resolve
from ..._layer.params import Params
from ..._translating.overhang import OVERHANG, as_graph_says
from ..._types import Array, is_float
from ..._verifying.answers import Cause
from ..answers import Verdict
from ..measuring.departures import OWN_ORDER, departure_of, order_shows
from ..measuring.measure import EXACT, differs, measured, unproven
from ..measuring.sized import SizedLayer
from .context import Cut
from .layers import Pads, PlacedLayer
from .mismatches import misplacement, why_incomparable
from .sample import UNMEASURED, sampled
from .surroundings import SAME_FACTOR
from .ties import other_ties
from .wanted import Incomparable, wanted_of
from .windows import MOST_OUTPUTS, Padded, WindowDifference
from .words import described_divisors, described_fill, described_windows

_UNREAD_UNPOOL = "They number their indices differently, but an unpool that was skipped may make up for that."
_PAD_TIES = "A padded cell can tie with the largest, so the indices differ."
_ORDER_SHOWS = f"one runtime {OWN_ORDER}"
_SOURCE_OVERHANGS = (
    "a default session does not compute what the source's graph says, as "
    f"{OVERHANG}. Give the float model as the source"
)
_ROUGH_FACTOR = 0.02
"""A factor that comes within this part of making up for a divisor is taken to be meant for that."""


def shape_with(layer: PlacedLayer, sides: Sizes, pads: Pads) -> Sizes:
    """Return the shape of a layer's input with these spatial sizes, and these pads added to them."""
    sizes = dict(zip(layer.letters, layer.description["input"]["shape"], strict=True))
    sizes |= {at: size and size + sum(pad) for at, size, pad in zip(spatial(layer.letters), sides, pads, strict=True)}
    return list(sizes.values())


def _fill(layer: PlacedLayer) -> float | str:
    return layer.pad.value if layer.pad else 0.0


def _pads_tie_otherwise(source: PlacedLayer, port: PlacedLayer, lowest: float) -> bool:
    """Return whether two maxes have pads of other values, of which one can equal an input of at least `lowest`."""
    fills, least = {_fill(source), _fill(port)}, float(np.finfo("float32").min)
    return len(fills) > 1 and any(isinstance(fill, str) or (fill >= lowest and fill > least) for fill in fills)


def _factors(layer: PlacedLayer, sized: Layer) -> Array:
    """Return the factors after a layer, for the outputs of `sized`. They are NaN if they are made for other outputs."""
    factors, outputs = layer.next_factors, [axis.outputs for axis in sized.spatial_axes]
    fits = factors.ndim == len(outputs) and all(
        one in (1, size) for one, size in zip(factors.shape, outputs, strict=True)
    )
    return factors if fits else np.full([1] * len(outputs), factors.item() if factors.size == 1 else math.nan)


def _is_foldable(source: Array, port: Array, tolerance: float) -> bool:
    """Return whether the port has the source's factors, or none where a converter may have folded one into weights."""
    is_folded = source.size == port.size == 1 and port.item() == 1 and not math.isnan(source.item())
    return is_folded or bool(np.allclose(source, port, tolerance, 0, equal_nan=True))


def _as_run(layer: PlacedLayer, sized: SizedLayer, counts_rounding: bool) -> tuple[SizedLayer, str]:
    """Return the layer that a default runtime really computes, and any reason why that is not certain."""
    found = layer.found
    if found.rounds_between:
        return sized, "one file quantizes the layer's partial results" if counts_rounding else ""
    if found.is_written or found.inexact_because:
        only_rounds = found.bound is not None and found.bound <= 1
        return sized, "" if only_rounds and not counts_rounding else found.inexact_because
    departure = departure_of(sized.params, sized.layers, layer.params)
    if departure and departure.params:
        return sized.with_params(checked(sized.params.stated | departure.params)), ""
    return sized, departure.reason if departure else ""


def _departs_from_its_graph(layer: PlacedLayer) -> bool:
    if not layer.params.runtime.dialect.fusion:
        return False
    sized = SizedLayer(layer.params, shape_with(layer, layer.sides, layer.pads), layer.description["input"]["dtype"])
    return as_graph_says(sized.params, sized.layers) is not None


class LayerComparison:
    """One pair of layers. Both are taken at the source's sizes, and in the port's layout and types."""

    wanted_params: Params | None = None
    """The port's layer as it should be, after the source's outer pad. It is None if the two cannot be compared."""
    is_fixable = True
    """It is false if the nodes around a layer may already make up for its difference."""
    unproven_steps: float | None = None
    """If no difference showed and yet there may be one, this is how large it could be, where that is known."""
    has_two_sources = False
    """It is true if the port was compared with the source's graph, and the source's runtime computes something else."""

    def __init__(self, source: PlacedLayer, port: PlacedLayer, meter: Meter) -> None:
        self.source, self.port, self._meter = source, port, meter
        self.notes: list[str] = []
        self.has_same_numbers = self.has_other_input = False
        try:
            self.verdict = self._judged()
        except Incomparable as error:
            self.verdict = differs({"cause": "window", "detail": str(error)})
        except PoolError as error:
            if error.parameter == "model":
                raise
            self.verdict = unproven(f"the source's layer cannot be tried on the port's input: {error}".rstrip("."))
        self._weigh_contexts()

    def leave_open(self, reason: str) -> None:
        """Withdraw the verdict, as the layers cannot be compared alone. `reason` is a sentence."""
        self.is_fixable = self.has_other_input = False
        self.verdict = differs({"cause": "unproven", "detail": reason})

    def blame(self, cause: Cause) -> None:
        """Put first a cause that lies outside the layers, so that replacing one would not correct it."""
        self.is_fixable, self.verdict = False, differs(cause, *self.verdict["causes"])

    def _weigh_contexts(self) -> None:
        source, port = self.source, self.port
        if reason := why_incomparable(source, port):
            self.leave_open(reason)
        elif cause := misplacement(source, port):
            self.blame(cause)
        elif Cut.SPACE in (source.context.cut_after, port.context.cut_after) and self.changes_shape:
            self.is_fixable = False
        if source.ties and port.ties and (cause := other_ties(source.ties, port.ties)):
            if cause["cause"] != "unproven":
                self.blame(cause)
            else:  # any other fault can still be corrected
                self.verdict, self.unproven_steps = differs(*self.verdict["causes"], cause), None
        if source.found.is_column_major:
            self.is_fixable = False
        elif any(one.may_feed_skipped for one in (source, port)):
            self.is_fixable = False
            if [one["cause"] for one in self.verdict["causes"]] == ["indices"]:
                self.leave_open(_UNREAD_UNPOOL)

    @property
    def numbering_counts(self) -> bool:
        """It does not if only unpools read the indices, since those are judged with the numbers that they get."""
        return not (self.source.is_unpooled and self.source.hides_indices and self.port.hides_indices)

    @property
    def changes_shape(self) -> bool:
        return any(cause["cause"] == "output size" for cause in self.verdict["causes"])

    def _judged(self) -> Verdict:
        source, port = self.source, self.port
        self.wanted = wanted = wanted_of(source, port)
        self.has_same_numbers = wanted.has_same_numbers
        sizes = [(source.cells, port.cells)] if wanted.is_flattened else zip(wanted.sides, port.sides, strict=True)
        self.has_other_input = any(ours and theirs and ours != theirs for ours, theirs in sizes)
        dtype = port.description["input"]["dtype"]
        sized = SizedLayer(checked(wanted.keywords), shape_with(port, wanted.sides, wanted.pads), dtype)
        self.notes += [note.replace("The file leaves", "The files leave") for note in sized.notes]
        self._sized, our_reason = _as_run(source, sized, True) if wanted.has_same_numbers else (sized, "")
        self.wanted_params = self._sized.params
        their_params, their_reason = port.params, ""
        with contextlib.suppress(PoolError):  # `_trials` meets it again, and says which sizes do not fit
            theirs = SizedLayer(port.params, shape_with(port, wanted.sides, port.pads), dtype)
            theirs, their_reason = _as_run(port, theirs, wanted.has_same_numbers)
            their_params = theirs.params

        trials = list(self._trials(their_params))
        for ours, other in trials:
            if verdict := self._structure(ours, other):
                return verdict
        verdict = self._numbers([(ours, other) for ours, other in trials if other])
        self.has_two_sources = not wanted.has_same_numbers and _departs_from_its_graph(source)
        if verdict["exact"] and self.has_two_sources:
            return unproven(_SOURCE_OVERHANGS)
        if verdict["exact"] and (reason := self._uncertainty(our_reason, their_reason, trials)):
            bounds = {our_reason: source.found.bound, their_reason: port.found.bound, _ORDER_SHOWS: 1}
            self.unproven_steps = bounds[reason]
            return unproven(reason)
        return verdict

    def _trials(self, their_params: Params) -> Iterator[tuple[Padded, Padded | None]]:
        """Yield both layers at each size to try. The port's is None where its window does not fit."""
        source, port, pads = self.source, self.port, self.wanted.pads
        for layer in self._sized.layers:
            sides: Sizes = [axis.size - sum(pad) for axis, pad in zip(layer.spatial_axes, pads, strict=True)]
            if min(size or 0 for size in sides) < 1:
                continue
            ours, shape = (
                Padded(layer, pads, _fill(source), _factors(source, layer)),
                shape_with(port, sides, port.pads),
            )
            known = [size or layer.axes[letter].size for letter, size in zip(port.letters, shape, strict=True)]
            try:
                theirs = resolve(their_params, known, layer.arithmetic.in_type)
            except PoolError:
                yield ours, None
            else:
                yield ours, Padded(theirs, port.pads, _fill(port), _factors(port, theirs))

    def _structure(self, wanted: Padded, port: Padded | None) -> Verdict | None:
        """Return the verdict if the two layers differ in more than their rounding."""
        if port is None or port.outputs != wanted.outputs:
            gives = f"gives {port.shape_in_words}" if port else "does not fit the input"
            detail = f"The source's layer gives {wanted.shape_in_words}, and the port's {gives}."
            return differs({"cause": "output size", "detail": f"{detail} {described_windows(self.source, self.port)}"})
        if max(wanted.outputs[1:]) > MOST_OUTPUTS:
            return unproven(f"an axis has more than {MOST_OUTPUTS} windows, which is too many to compare")
        windows = WindowDifference(wanted, port)
        lows, highs = zip(self.source.input_range, self.port.input_range, strict=True)
        given = max(lows), max(min(highs), *lows)
        try:
            causes = list(self._causes(wanted, port, windows, *given))
        except OverflowError:
            return unproven("their windows are of too many kinds to compare")
        if not causes:
            return None
        is_measurable = self.is_fixable and not self.has_other_input and np.allclose(wanted.factors, port.factors)
        measures = sampled(wanted, port, given, self._meter) if is_measurable else UNMEASURED
        return {"exact": False, **measures, "causes": causes}

    def _causes(
        self, wanted: Padded, port: Padded, windows: WindowDifference, lowest: float, highest: float
    ) -> Iterator[Cause]:
        ours, theirs = wanted.layer.arithmetic, port.layer.arithmetic
        both_add = {ours.op, theirs.op} <= {"avg", "sum"}
        has_rows = sum(axis.size > 1 for axis in wanted.layer.spatial_axes) > 1
        powers = [one.power and one.power.p for one in (ours, theirs)]
        if (ours.op != theirs.op and not both_add) or powers[0] != powers[1]:
            names = [f"{one.op} with p={one.power.p:g}" if one.power else one.op for one in (ours, theirs)]
            yield {"cause": "op", "detail": f"The source takes the {names[0]}, and the port the {names[1]}."}
        if windows.reads_other_cells:
            yield {"cause": "window", "detail": f"They read other cells. {described_windows(self.source, self.port)}"}
        elif ours.kind is theirs.kind and windows.has_other_fill(lowest, highest):
            yield {"cause": "padding value", "detail": described_fill(self.source, self.port)}
        elif self.source.ties and wanted.pads == port.pads and _pads_tie_otherwise(self.source, self.port, lowest):
            yield {"cause": "padding value", "detail": f"{described_fill(self.source, self.port)} {_PAD_TIES}"}
        if both_add and not windows.reads_other_cells:
            yield from self._divisor_causes(wanted, port, windows)
        if self.wanted.has_other_clamp:
            yield {"cause": "activation", "detail": "One clamps its result where the other model does not."}
        if self.source.params.return_indices and not self.port.params.return_indices:
            yield {"cause": "indices", "detail": "The source's layer gives indices, and the port's does not."}
        elif self.source.params.return_indices and wanted.pads != port.pads:
            yield {"cause": "indices", "detail": "One numbers the cells of a padded input."}
        elif self.source.found.is_column_major != self.port.found.is_column_major and has_rows:
            yield {"cause": "indices", "detail": "One numbers the cells by columns (storage_order=1)."}

    def _divisor_causes(self, wanted: Padded, port: Padded, windows: WindowDifference) -> Iterator[Cause]:
        ours, theirs = windows.divisors()
        is_known = not (np.isnan(wanted.factors).any() or np.isnan(port.factors).any())
        tolerance = max(self.source.factor_tolerance, self.port.factor_tolerance)
        if np.array_equal(ours, theirs) and _is_foldable(wanted.factors, port.factors, tolerance):
            return
        self.is_fixable = np.allclose(wanted.factors, port.factors, SAME_FACTOR, 0)
        one, other = wanted.factors * theirs, port.factors * ours
        if not is_known or (port.factors.size == 1 and np.array_equal(ours, theirs)):
            yield {"cause": "unproven", "detail": "A constant factor follows one layer, and may be a part of it."}
        elif not np.allclose(one, other, SAME_FACTOR if self.is_fixable else _ROUGH_FACTOR, 0):
            with np.errstate(all="ignore"):
                ours, theirs = (ours, theirs) if self.is_fixable else (ours / wanted.factors, theirs / port.factors)
            yield described_divisors(ours, theirs, windows.overhangs and not windows.has_padding)
        elif self.has_same_numbers and wanted.layer.arithmetic.integer_result:
            yield {
                "cause": "two passes",
                "detail": "One layer rounds its result, and then multiplies it by a constant.",
            }
        elif np.allclose(one, other, tolerance, 0):
            self.notes.append("Their divisors differ, and the constant factor that follows makes up for it.")
        else:
            yield {"cause": "factor", "detail": "A constant factor makes up for another divisor, but only roughly."}

    def _numbers(self, trials: list[tuple[Padded, Padded]]) -> Verdict:
        """Return the verdict on two layers with the same windows and divisors."""
        counts_rounding = self.has_same_numbers or is_float(self.port.description["input"]["dtype"])
        ports: list[Layer] = []
        for layer in self._sized.layers:
            theirs = next((port.layer for ours, port in trials if ours.layer is layer), layer)
            ours, numbers = layer.arithmetic, theirs.arithmetic
            if ours.kind is Kind.SUM and not ours.power:
                numbers = replace(numbers, op=ours.op, divides=ours.divides, fixed_divisor=ours.fixed_divisor)
            numbers = replace(numbers, counts_padding=ours.counts_padding) if counts_rounding else ours
            steps = theirs.index_steps if layer.index_steps and self.numbering_counts else layer.index_steps
            ports.append(replace(layer, arithmetic=numbers, index_steps=steps))
        return measured(self._sized, {"port": ports}, self._meter)["port"] if trials else EXACT

    def _uncertainty(self, ours: str, theirs: str, trials: list[tuple[Padded, Padded | None]]) -> str:
        """Return why the layers may differ although no difference showed, if they may."""
        found = self.source.found, self.port.found
        operators = {one.description["operator"] for one in (self.source, self.port)}
        is_alike = len(operators) == len({repr((one.params, one.inexact_because)) for one in found}) == 1
        if is_alike and not any(one.rounds_between for one in found):
            return ""  # one runtime computes both in the same way
        if ours or theirs or not self.has_same_numbers:
            return theirs or ours
        adds_alike = not any(one.adds_in_own_order for one in found)
        layers = [wanted.layer for wanted, _ in trials] + [port.layer for _, port in trials if port]
        if adds_alike or not any(order_shows([layer], self._sized.has_known_divisors) for layer in layers):
            return ""
        return _ORDER_SHOWS

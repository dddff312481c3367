"""Two models, paired layer by layer: does the port's pooling give the source's answers?"""

import copy
from typing import Literal, NamedTuple

from ..._errors import renaming
from ..._frameworks.memory import Meter
from ..answers import DiffAnswer, LayerDescription, LayerPair, SkippedLayer, UnjudgedLayer
from ..reading import Model, read
from ..source import GivenModel
from .comparison import LayerComparison
from .layers import PlacedLayer, placed_layers
from .pairing import Pairing
from .places import places_of
from .unpools import NO_PARTNER, PlacedUnpool, UnpoolComparison, paired_unpools
from .words import summary

_FILES: tuple[Literal["source", "port"], ...] = "source", "port"
_RESIZED = "Its input has another size, as an earlier layer's output has, so it is judged at the source's size."
_OTHER_FEEDER = "They do not pool the same tensor: one pools another layer's output, and its partner does not."
_FIRST_STEP = "They differ, but another pooling layer follows in only one model, and may make up for that."
_APART = "The two layers have different types or scales, so only their windows and divisors are compared."


def read_as(parameter: str, given: GivenModel, meter: Meter, folder: str | None = None) -> Model:
    with renaming(model=parameter):
        return read(given, meter, windows_suffice=True, folder=folder)


class PlacedModel(NamedTuple):
    layers: list[PlacedLayer]
    unpools: list[PlacedUnpool]
    skipped: list[SkippedLayer]


def placed(parameter: str, model: Model) -> PlacedModel:
    with renaming(model=parameter):  # some damage shows only now
        places = places_of(model)
        unpools = [PlacedUnpool(*one, places[at], at) for at, one in enumerate(model.unpools, len(model.layers))]
        return PlacedModel(placed_layers(model, places), unpools, model.skipped)


def _in_file(file: Literal["source", "port"], layer: SkippedLayer | LayerDescription, reason: str) -> UnjudgedLayer:
    return {"file": file, "name": layer["name"], "operator": layer["operator"], "reason": reason}


class Diff:
    """`pairs` has a comparison for each layer of the source that has a partner, by that layer's number.

    `unpools` has those of the unpools, which are numbered after the pooling layers.
    """

    def __init__(self, source: PlacedModel, port: PlacedModel, meter: Meter) -> None:
        ours, theirs = source.layers, port.layers
        pairing = Pairing(ours, theirs)
        self.port, self.partners = port, pairing.partners
        self.pairs = {
            at: LayerComparison(ours[at], theirs[pairing.partners[at]], meter) for at in sorted(pairing.partners)
        }
        self.unpaired = [
            _in_file(file, layers[at].description, reason)
            for file, layers in zip(_FILES, (ours, theirs), strict=True)
            for at, reason in pairing.unpaired(is_source=file == "source").items()
        ]
        models = zip(_FILES, (source, port), strict=True)
        self.skipped = [_in_file(file, layer, layer["reason"]) for file, model in models for layer in model.skipped]
        self._check_feeders(ours, theirs, pairing.partners)
        self.unpools: dict[int, UnpoolComparison] = {}
        self._pair_unpools(source.unpools, port.unpools, pairing.partners)
        self._explain_input_sizes()

    def _pair_unpools(self, ours: list[PlacedUnpool], theirs: list[PlacedUnpool], pools: dict[int, int]) -> None:
        partners, others = paired_unpools(ours, theirs, pools), {one.number: one for one in theirs}
        for one in ours:
            if one.number in partners:
                at, partner = one.unpool.max.number, others.pop(partners[one.number])
                self.unpools[one.number] = UnpoolComparison(one, partner, self.pairs.get(at), pools.get(at))
            else:
                self.unpaired.append(_in_file("source", one.description, NO_PARTNER))
        self.unpaired += [_in_file("port", one.description, NO_PARTNER) for one in others.values()]

    def _in_order(self) -> list[LayerComparison | UnpoolComparison]:
        """Return all pairs in the source's order."""
        pairs: list[tuple[float, LayerComparison | UnpoolComparison]] = [*self.pairs.items()]
        pairs += [(pair.source.unpool.position - 0.5, pair) for pair in self.unpools.values()]
        return [pair for _, pair in sorted(pairs, key=lambda one: one[0])]

    def _check_feeders(self, ours: list[PlacedLayer], theirs: list[PlacedLayer], partners: dict[int, int]) -> None:
        """Leave open each pair whose layers are steps of unlike rows of pooling, such as one max and a row of two."""
        numbers: dict[int | None, int] = {theirs_at: at for at, theirs_at in partners.items()}
        # Where the two models have no like step, this has the pair of the step before it.
        firsts = {layer.context.feeder for at, layer in enumerate(ours) if at not in partners}
        firsts |= {numbers.get(layer.context.feeder) for at, layer in enumerate(theirs) if at not in numbers}
        for pair in self.pairs.values():
            feeder, other = pair.source.context.feeder, pair.port.context.feeder
            if (feeder is None) != (other is None) or (feeder is not None and partners.get(feeder, -1) != other):
                pair.leave_open(_OTHER_FEEDER)
                firsts |= {feeder, numbers.get(other)}
        for at, pair in self.pairs.items():
            if at in firsts and not pair.verdict["exact"]:
                pair.leave_open(_FIRST_STEP)

    def _explain_input_sizes(self) -> None:
        """An input of another size is no further fault after a pooling layer that changes the size. Otherwise it is."""
        is_resized = False
        for pair in self._in_order():
            if isinstance(pair, LayerComparison) and pair.has_other_input and is_resized:
                pair.notes.append(_RESIZED)
            elif isinstance(pair, LayerComparison) and pair.has_other_input:
                sizes = f"The source pools an input of {pair.source.sides}, and the port one of {pair.port.sides}."
                pair.blame({"cause": "input size", "detail": sizes})
            is_resized |= pair.changes_shape and pair.is_fixable

    def answer(self) -> DiffAnswer:
        pairs: list[LayerPair] = [
            {
                "source": pair.source.description,
                "port": pair.port.description,
                **pair.verdict,
                "same_quantization": pair.has_same_numbers,
                "notes": pair.notes + ([] if pair.has_same_numbers else [_APART]),
            }
            for pair in self._in_order()
        ]
        unjudged = self.unpaired + self.skipped
        return {
            "pairs": pairs,
            "unpaired": self.unpaired,
            "skipped": self.skipped,
            "exact": all(pair["exact"] for pair in pairs) and not unjudged,
            "summary": summary(pairs, unjudged),
        }


def diff_within(source: GivenModel, port: GivenModel, meter: Meter) -> DiffAnswer:
    ours, theirs = read_as("source", source, meter), read_as("port", port, meter)
    return Diff(placed("source", ours), placed("port", theirs), meter).answer()


def diff(source: GivenModel, port: GivenModel) -> DiffAnswer:
    """Pair the pooling layers of two models, and say for each pair whether the port gives the source's answer.

    The answer has the `pairs` in the source's order, each with `exact`, `max_difference`, `differing` and `causes`.
    Pooling that has no sure partner is `unpaired`, and what cannot be read is `skipped`. The answer is `exact` only if
    every pair is and those two lists are empty. `summary` is a sentence that names the first layer at fault.
    """
    return copy.deepcopy(diff_within(source, port, Meter()))

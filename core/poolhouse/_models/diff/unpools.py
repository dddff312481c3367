"""Pair the unpools of two models, and judge each pair together with the maxes whose indices they take."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from ..._checkpoint import checkpoint
from ..._frameworks.flow import CONVERTS, PARTS, Role
from ..._types import is_float
from ..._verifying.answers import Cause
from ..answers import LayerDescription, Verdict
from ..measuring.measure import EXACT, differs, unproven
from ..unpools.tying import Unpool, by
from .comparison import LayerComparison
from .context import uses
from .places import Place
from .ties import Arrangement, arrangement

NO_PARTNER = "The other model has no unpool, or several, at the same place in its graph. Compare it by hand."
_REFITTED = (
    "Their outputs have other sizes, but a node that pads, cuts or resizes follows one, and may make up for that."
)
_REARRANGED = "Their values are transposed or flipped unlike each other, so those of one may not suit its indices."


class PlacedUnpool(NamedTuple):
    unpool: Unpool
    description: LayerDescription
    place: Place
    number: int
    """The number by which a later place names it. Unpools are numbered after the model's pooling layers."""


_KEYS: tuple[Callable[[Place], Hashable], ...] = (
    lambda place: (place.before.weights, place.after.weights, place.branch),
    lambda place: (place.before.weights, place.after.weights),
    lambda place: None,
)


def _grouped(unpools: list[PlacedUnpool], key: Callable[[Place], Hashable]) -> dict[Hashable, list[PlacedUnpool]]:
    groups: dict[Hashable, list[PlacedUnpool]] = defaultdict(list)
    for one in unpools:
        groups[key(one.place)].append(one)
    return groups


def paired_unpools(source: list[PlacedUnpool], port: list[PlacedUnpool], pools: Mapping[int, int]) -> dict[int, int]:
    """Return the number of each unpool's partner, given those of the pooling layers.

    Partners are found by where their values come from. Their indices play no part, as those may be the fault.
    """
    partners: dict[int, int] = {}
    taken: set[int] = set()

    def pair(ours: list[PlacedUnpool], theirs: list[PlacedUnpool], key: Callable[[Place], Hashable]) -> None:
        checkpoint()
        others = _grouped([one for one in theirs if one.number not in taken], key)
        for place, group in _grouped([one for one in ours if one.number not in partners], key).items():
            # Several in one place are taken in their order only if they all have one max, as two decoders may.
            if len(group) == len(others[place]) and len({one.unpool.max.number for one in group}) == 1:
                partners.update((one.number, other.number) for one, other in zip(group, others[place], strict=True))
                taken.update(one.number for one in others[place])

    after = _grouped(port, lambda place: place.before.nearest)
    for ours in _grouped(source, lambda place: place.before.nearest).values():
        nearest = ours[0].place.before.nearest
        for key in _KEYS:
            pair(ours, after[pools.get(nearest, partners.get(nearest))], key)
    pair(source, port, _KEYS[1])
    return partners


def _is_refitted(layer: PlacedUnpool) -> bool:
    flow = layer.unpool.handle.graph
    nodes = uses(flow, layer.unpool.handle.output, Role.CLAMPS | CONVERTS)
    return any(
        node.role in PARTS or any(word in node.operator.lower() for word in ("pad", "resize", "upsample"))
        for node in nodes
    )


def _long_sides(unpool: Unpool) -> list[int | None]:
    return [size for size in unpool.sides if size != 1]


def _arrangement(unpool: Unpool) -> Arrangement:
    return arrangement(unpool.handle.graph, unpool.handle.input, unpool.pooled_sides)


class UnpoolComparison:
    """One pair of unpools. `maxes` compares the source's max with its partner, whose number is `wanted_max`."""

    def __init__(
        self, source: PlacedUnpool, port: PlacedUnpool, maxes: LayerComparison | None, wanted_max: int | None
    ) -> None:
        self.source, self.port, self.maxes, self.wanted_max = source, port, maxes, wanted_max
        ours, theirs = source.unpool, port.unpool
        types = {one.description["input"]["dtype"] for one in (source, port)}
        self.has_same_numbers = len(types) == 1
        self.notes: list[str] = []
        is_alike = ours.keeps_size and theirs.keeps_size
        is_unknown = ours.has_unknown_size or theirs.has_unknown_size
        self.changes_shape = not (is_alike or is_unknown) and _long_sides(ours) != _long_sides(theirs)
        self._is_refitted = self.changes_shape and (_is_refitted(source) or _is_refitted(port))
        self._has_other_zero = len(types) > 1 and not all(map(is_float, types))
        self.is_rearranged = _arrangement(ours) != _arrangement(theirs)
        """Whether the values reach the two unpools in other orders, which no new unpool would correct."""
        self.own_causes = list(self._own_causes())
        """Why the port's unpool would differ even if the two maxes agreed."""
        self.is_fixable = not (ours.faults or ours.doubt or self._is_refitted or self._has_other_zero)

    def _own_causes(self) -> Iterator[Cause]:
        ours, theirs = self.source.unpool, self.port.unpool
        if self.maxes and theirs.max.number != self.wanted_max:
            wanted = self.maxes.port.description["name"]
            detail = f"It takes the indices of {theirs.max_name!r}, and should take those of {wanted!r}."
            yield {"cause": "indices", "detail": detail}
        shared = {one["cause"] for one in ours.faults}
        faults = [one for one in theirs.faults if one["cause"] not in shared]
        yield from faults
        if self._is_refitted:
            yield {"cause": "unproven", "detail": _REFITTED}
        elif self.changes_shape and all(one["cause"] != "output size" for one in faults):
            detail = f"The source's unpool gives {by(ours.sides)}, and the port's {by(theirs.sides)}."
            yield {"cause": "output size", "detail": detail}
        if ours.faults:
            details = " ".join(one["detail"] for one in ours.faults)
            yield {"cause": "unproven", "detail": f"The source's own unpool has a fault. {details}"}
        for side, unpool in (("source", ours), ("port", theirs)):
            yield from unproven(f"in the {side}, {unpool.doubt}")["causes"] if unpool.doubt else ()
        if self._has_other_zero:
            yield from unproven("one has integers, whose zero point may not be the 0 that fills its output")["causes"]

    @property
    def verdict(self) -> Verdict:
        doubts: list[Cause] = [{"cause": "unproven", "detail": _REARRANGED}] * self.is_rearranged
        if self.own_causes or doubts:
            return differs(*self.own_causes, *doubts)
        if not (maxes := self.maxes):
            return unproven("the max whose indices the source's unpool takes has no partner")
        causes = {one["cause"] for one in maxes.verdict["causes"]}
        if maxes.verdict["exact"] or (causes == {"indices"} and maxes.source.pads == maxes.port.pads):
            return EXACT
        if causes == {"unproven"}:
            return unproven("the max whose indices it takes is not known to agree with its partner")
        return differs({"cause": "indices", "detail": "It takes the indices of a max that differs from its partner."})

"""Find each layer's partner in the other model. Two layers are partners only if each is the other's one best match."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ..._checkpoint import checkpoint
from .layers import PlacedLayer

_MOST_WEIGHED = 1 << 18
"""At most this many candidate pairs are weighed, among the layers that differ from all others in their place."""
_ROUNDS = 64
_OPERATOR_WORDS = re.compile(r"(node_)?(global|adaptive|reduce|_)*(avg|average|max|lp|mean|pool|ing|[123]d|_|\d)*")
_NO_CANDIDATE = "The {other} has no layer at the same place in its graph with the same number of channels."
_UNSURE = "Several layers could be partners here, and neither their places, shapes nor names tell them apart."
_TOO_MANY = "The two graphs differ too much around too many layers to search for its partner."


class _Traits(NamedTuple):
    """What two layers may share, from the most telling. The operation comes last, as it may be the fault."""

    weights_before: int
    weights_after: int
    branch: int | None
    sides: Hashable
    names: frozenset[str]
    pools_before: int
    pools_after: int
    output_sides: Hashable
    op: str
    window: Hashable
    quantization: Hashable


def _names(layer: PlacedLayer) -> frozenset[str]:
    """Return the parts of a layer's name that say more than its operator does. Converters add scopes around them."""
    parts = re.split(r"[/;:.]", layer.description["name"].lower())
    return frozenset(part for part in parts if not _OPERATOR_WORDS.fullmatch(part))


def _without_ones(values: Iterable[int | None]) -> Hashable:
    return tuple(value for value in values if value != 1)


def _traits(layer: PlacedLayer) -> _Traits:
    (before, after, branch), params = layer.place, layer.params
    ksize = params.ksize if isinstance(params.ksize, list) else [params.ksize]
    return _Traits(
        before.weights,
        after.weights,
        branch,
        _without_ones(layer.sides),
        _names(layer),
        before.pools,
        after.pools,
        tuple(made for given, made in zip(layer.sides, layer.output_sides, strict=True) if given != 1),
        params.op,
        frozenset(ksize) - {1},
        (params.input_scale, params.output_scale),
    )


def _agreement(ours: _Traits, theirs: _Traits) -> tuple[int, ...]:
    """Return how well two layers match, trait by trait. Of the two counts of weights, neither outranks the other."""
    shared = [int(one == other) for one, other in zip(ours, theirs, strict=True)]
    return shared[0] + shared[1], *shared[2:4], len(ours.names & theirs.names), *shared[5:]


class _Side:
    """One model's layers that have no partner yet. Those that nothing tells apart are a group."""

    def __init__(self, layers: list[PlacedLayer]) -> None:
        self.layers, self.traits = layers, [_traits(layer) for layer in layers]
        self.left = dict.fromkeys(range(len(layers)))

    def groups(self, names: frozenset[str]) -> list[list[int]]:
        """Return the groups. Only the `names` that the other model has too can tell layers apart."""
        groups: dict[Hashable, list[int]] = {}
        for at in self.left:
            traits, layer = self.traits[at], self.layers[at]
            key = traits._replace(names=traits.names & names), layer.channels, repr((layer.found.params, layer.pads))
            groups.setdefault(key, []).append(at)
        return list(groups.values())

    def by_place(self) -> dict[Hashable, list[int]]:
        places: dict[Hashable, list[int]] = {}
        for at in self.left:
            traits = self.traits[at]
            places.setdefault((*traits[:4], *traits[5:7], self.layers[at].channels), []).append(at)
        return places


def _only_best(scores: dict[int, tuple[int, ...]]) -> int | None:
    best = max(scores.values())
    winners = [group for group, score in scores.items() if score == best]
    return winners[0] if len(winners) == 1 else None


class Pairing:
    """`partners` has the number of each source layer's partner in the port."""

    def __init__(self, source: list[PlacedLayer], port: list[PlacedLayer]) -> None:
        self._source, self._port = _Side(source), _Side(port)
        self.partners: dict[int, int] = {}
        self._contested: tuple[set[int], set[int]] = set(), set()
        self._gave_up = False
        self._pair_equal_places()
        for _ in range(_ROUNDS):
            if not self._pair_best_matches():
                break

    def unpaired(self, is_source: bool) -> dict[int, str]:
        """Return the numbers of one model's layers that have no partner, each with the reason."""
        contested = self._contested[not is_source]
        lacking = _TOO_MANY if self._gave_up else _NO_CANDIDATE.format(other="port" if is_source else "source")
        return {at: _UNSURE if at in contested else lacking for at in (self._source if is_source else self._port).left}

    def _pair(self, ours: int, theirs: int) -> None:
        self.partners[ours] = theirs
        del self._source.left[ours], self._port.left[theirs]

    def _pair_equal_places(self) -> None:
        """Pair the layers that alone have one place and one shape in both models, as most do in a right port."""
        theirs = self._port.by_place()
        for place, ours in self._source.by_place().items():
            if len(ours) == len(theirs.get(place, ())) == 1:
                self._pair(ours[0], theirs[place][0])

    def _could_pair(self, ours: int, theirs: int) -> bool:
        """Return whether two layers have like channels, and share their place or else all that surrounds it."""
        first, second = self._source.layers[ours], self._port.layers[theirs]
        if first.channels and second.channels and first.channels != second.channels:
            return False
        one, other = self._source.traits[ours], self._port.traits[theirs]
        if one[:2] == other[:2]:
            return True
        is_alike = (one.sides, one.op) == (other.sides, other.op)
        follows_partner = self.partners.get(first.place.before.nearest, -1) == second.place.before.nearest
        shares_an_end = one.weights_before == other.weights_before or one.weights_after == other.weights_after
        return is_alike + follows_partner + shares_an_end >= 2 and (is_alike or one.op == other.op)

    def _pair_best_matches(self) -> bool:
        """Pair the groups that are each other's one best match, and return whether there were any."""
        source, port = self._source, self._port
        names = [frozenset[str]().union(*(traits.names for traits in side.traits)) for side in (source, port)]
        ours, theirs = source.groups(names[1]), port.groups(names[0])
        if len(ours) * len(theirs) > _MOST_WEIGHED:
            self._gave_up = True
            return False
        rows: dict[int, dict[int, tuple[int, ...]]] = {}
        columns: dict[int, dict[int, tuple[int, ...]]] = {}
        for row, (one, *_) in enumerate(ours):
            checkpoint()
            for column, (other, *_) in enumerate(theirs):
                if self._could_pair(one, other):
                    score = _agreement(source.traits[one], port.traits[other])
                    rows.setdefault(row, {})[column] = columns.setdefault(column, {})[row] = score
        self._contested = {at for row in rows for at in ours[row]}, {at for one in columns for at in theirs[one]}
        count = len(self.partners)
        for row, scores in rows.items():
            if (best := _only_best(scores)) is not None and _only_best(columns[best]) == row:
                for pair in zip(ours[row], theirs[best], strict=False):
                    self._pair(*pair)
        return len(self.partners) > count

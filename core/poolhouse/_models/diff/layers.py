"""A layer of one of the two models, with all that `diff` needs to know about it."""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ..._checkpoint import checkpoint
from ..._frameworks.findings import FoundLayer
from ..._frameworks.flow import Bounds, Sizes
from ..._layer.arithmetic import within
from ..._layer.geometry import spatial
from ..._layer.layer import checked
from ..._layer.params import Params
from ..._types import RANGES, Array, is_float
from ..answers import LayerDescription
from ..reading import Model
from .context import Context, context_of
from .places import Place, places_of
from .surroundings import OuterPad, factor_tolerance, has_unread_pad, next_clamp, next_factors, outer_pad, value_range
from .ties import UNPOOLS, Ties, ties_of

Pads = list[tuple[int, int]]


class PlacedLayer(NamedTuple):
    found: FoundLayer
    description: LayerDescription
    params: Params
    place: Place
    pad: OuterPad | None
    has_unread_pad: bool
    input_range: Bounds
    """The real values that its input can have, before `pad`."""
    next_clamp: Bounds
    next_factors: Array
    factor_tolerance: float
    is_unpooled: bool
    hides_indices: bool
    """Whether it has indices that nothing but unpools reads."""
    may_feed_skipped: bool
    """Whether its indices may go to an unpool that could not be read."""
    context: Context = Context()
    ties: Ties | None = None
    """It is None unless something reads the layer's indices."""

    @property
    def letters(self) -> str:
        return str(self.params.data_format)

    @property
    def channels(self) -> int | None:
        return _channels(self.description)

    @property
    def pads(self) -> Pads:
        """The cells that `pad` adds to each spatial axis."""
        return [self.pad.cells.get(letter, (0, 0)) if self.pad else (0, 0) for letter in spatial(self.letters)]

    @property
    def sides(self) -> Sizes:
        """The sizes of the input's spatial axes, before `pad`."""
        padded = _spatial_sizes(self.description["input"]["shape"], self.letters)
        return [size and size - sum(pad) for size, pad in zip(padded, self.pads, strict=True)]

    @property
    def output_sides(self) -> Sizes:
        if not self.found.keeps_axes:
            return [1] * len(self.pads)
        return _spatial_sizes(self.description["output"]["shape"], self.params.output_format or self.letters)

    @property
    def cells(self) -> int | None:
        """How many cells one channel of one image has, if that is known."""
        return None if None in self.sides else math.prod(filter(None, self.sides))


def _spatial_sizes(shape: Sizes, letters: str) -> Sizes:
    return [shape[letters.index(letter)] for letter in spatial(letters)]


def _channels(layer: LayerDescription) -> int | None:
    return dict(zip(layer["params"]["data_format"], layer["input"]["shape"], strict=True)).get("C", 1)


def _with_contexts(layers: list[PlacedLayer]) -> list[PlacedLayer]:
    outputs: dict[int, dict[Hashable, int]] = defaultdict(dict)
    inner: dict[int, set[Hashable]] = defaultdict(set)
    for number, layer in enumerate(layers):
        handle = layer.found.handle
        outputs[handle.graph.number][handle.output] = number
        inner[handle.graph.number].update(result for node in handle.nodes() for result in node.results)

    def context(layer: PlacedLayer) -> Context:
        checkpoint()
        graph = layer.found.handle.graph.number
        return context_of(layer.found, layer.channels, (layer.sides, layer.output_sides), outputs[graph], inner[graph])

    return [layer._replace(context=context(layer), ties=ties_of(layer.found, layer.sides)) for layer in layers]


def placed_layers(model: Model, places: list[Place] | None = None) -> list[PlacedLayer]:
    """Return a model's pooling layers. `places` are those of `places_of`, if they have been worked out."""
    layers = []
    has_skipped = any(UNPOOLS.search(one["operator"]) for one in model.skipped)
    for number, ((found, description), place) in enumerate(zip(model.layers, places or places_of(model), strict=False)):
        pad = outer_pad(found)
        given = value_range(found.handle.graph, pad.source if pad else found.handle.input)
        if not is_float(dtype := description["input"]["dtype"]):
            scale, zero = found.params.get("input_scale") or 1, found.params.get("input_zero_point") or 0
            given = within(given, ((RANGES[dtype][0] - zero) * scale, (RANGES[dtype][1] - zero) * scale))
        letters = found.params.get("output_format") or found.params["data_format"]
        after = next_clamp(found), next_factors(found, letters, _channels(description)), factor_tolerance(found)
        before = pad, has_unread_pad(found, pad), given
        is_hidden = model.hides_indices(number)
        is_exposed = has_skipped and found.handle.indices is not None and not is_hidden
        indices = model.is_unpooled(number), is_hidden, is_exposed
        layers.append(PlacedLayer(found, description, checked(found.params), place, *before, *after, *indices))
    return _with_contexts(layers)

"""The ways in which a port's layer can be written anew, from the one with the fewest operators."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._errors import PoolError
from ..._explaining.shape import output_shape
from ..._frameworks import RUNTIMES
from ..._frameworks import actions as act
from ..._frameworks.findings import Handle
from ..._frameworks.flow import Sizes
from ..._frameworks.framework import ModelFormat
from ..._frameworks.graph import TargetGraph, build
from ..._frameworks.rewriting import Replacement
from ..._frameworks.target import Target
from ..._layer.geometry import counts_padding, spatial
from ..._layer.layer import checked
from ..._layer.params import Params
from ..._translating.translate import GraphForm, Limits, graph_forms
from ..diff.comparison import LayerComparison, shape_with
from ..diff.layers import Pads
from ..diff.sample import stored
from ..labels import Label

NOT_ALONE = "Replacing the layer alone might not correct this, so it is left as it is. Check the nodes around it."
_UNPADDED = "The source's layer cannot be written together with the pad before it."


class Unfixable(Exception):
    """No form can be written. The message is a sentence that says why."""


class Candidate(NamedTuple):
    replacement: Replacement
    form: GraphForm


class _NewLayer(NamedTuple):
    handle: Handle
    """The nodes that it replaces."""
    params: Params
    shape: Sizes
    """The shape of the handle's input."""
    pads: Pads | None = None
    """The cells that a padding node of its own adds first, with the source's value."""


def _with_source_pad(pair: LayerComparison, params: Params) -> dict[str, Any] | None:
    """Return the parameters that change when the source's outer pad becomes the layer's own padding, if it can."""
    if not pair.source.pad:
        return {}
    own = params.explicit_paddings if isinstance(params.explicit_paddings, list) else [[0, 0]] * len(pair.wanted.pads)
    is_counted = (params.op == "avg" and not params.explicit_paddings) or counts_padding(params, params.runtime.dialect)
    if params.output_size or str(params.padding).startswith("SAME") or (params.op == "avg" and not is_counted):
        return None
    pads = np.add(pair.wanted.pads, own).tolist()
    counted = {"count_include_pad": True} if params.op == "avg" else {}
    return {"padding": "EXPLICIT", "explicit_paddings": pads} | counted


def _new_layers(pair: LayerComparison, numbering: str | None) -> list[_NewLayer]:
    """Return the layers that may give the source's answer in the place of the port's.

    If the numbering of their indices is free, it is that of the dialect `numbering`, or else the port's.
    """
    source, port, params = pair.source, pair.port, pair.wanted_params
    if params is None or not pair.is_fixable:
        raise Unfixable(NOT_ALONE)
    if source.params.return_indices != port.params.return_indices:
        raise Unfixable("Only one of the two layers gives indices.")
    sides = [theirs and ours for ours, theirs in zip(pair.wanted.sides, port.sides, strict=True)]  # open sizes stay so
    keywords, handle = params.stated | {"output_format": port.params.output_format}, port.found.handle
    if not pair.numbering_counts:  # the port's unpools go on getting the numbers that they were written for
        keywords |= {"dialect": numbering or port.params.dialect, "variant": port.params.variant, "memory_format": None}
    has_same_pad = pair.wanted.pads == port.pads and (source.pad and source.pad.value) == (port.pad and port.pad.value)
    if has_same_pad:
        return [_NewLayer(handle, checked(keywords), shape_with(port, sides, port.pads))]
    shape = shape_with(port, sides, [(0, 0)] * len(sides))
    if port.pad:
        if not port.pad.entry or spatial(port.pad.entry[1]) != spatial(port.letters):
            raise Unfixable("The pad before it would have to go, and it lies beyond nodes that must stay.")
        tensor, letters = port.pad.entry
        keywords |= {"data_format": letters, "output_format": port.params.output_format or port.letters}
        handle, shape = replace(handle, input=tensor), [shape[port.letters.index(letter)] for letter in letters]
    merged = _with_source_pad(pair, params)
    layers = [] if merged is None else [_NewLayer(handle, checked(keywords | merged), shape)]
    if source.pad and not isinstance(source.pad.value, str):
        layers.append(_NewLayer(handle, checked(keywords), shape, pair.wanted.pads))
    return layers


def _actions(graph: TargetGraph) -> list[act.Action]:
    return list({id(node.action): node.action for node in graph.nodes}.values())


def _is_plain(graph: TargetGraph) -> bool:
    """Return whether a graph is one pooling operator with any padding, which readers know without a label."""
    actions = _actions(graph)
    return isinstance(actions[-1], act.Pool) and len(actions) <= 1 + isinstance(actions[0], act.Pad)


def _after_a_pad(form: GraphForm, pads: Pads, value: float, target: Target) -> GraphForm:
    """Return a form that is one pooling operator, with a padding node before it."""
    given, result = form.graph.input, form.graph.outputs[0]
    pad = act.Pad([list(pair) for pair in pads], stored(value, given.dtype, given.quantization), for_max=value != 0)
    actions = [pad, *_actions(form.graph)]
    return form._replace(graph=build(actions, target.write, given, result.quantization, target.channels_first))


def _forms(pair: LayerComparison, layer: _NewLayer, to: str, integer_only: bool) -> Iterator[Candidate]:
    (handle, params, shape, pads), port = layer, pair.port
    dtype, keeps_axes, letters = port.description["input"]["dtype"], port.found.keeps_axes, str(params.data_format)
    added = dict(zip(spatial(letters), map(sum, pads or ()), strict=False))
    padded = [size and size + added.get(letter, 0) for letter, size in zip(letters, shape, strict=True)]
    keywords = {name: value for name, value in params.stated.items() if value is not None}
    result = zip(params.output_format or letters, output_shape(padded, dtype, **keywords)["shape"], strict=True)
    sizes = []
    for letter, size in result:
        if keeps_axes or letter in "NC":
            sizes.append(size)
        elif size != 1:
            raise Unfixable("The port's layer drops its pooled axes, and the source's keeps several cells on them.")
    forms = graph_forms(params, padded, dtype, RUNTIMES[to], Limits(integer_only))
    for at, form in enumerate(forms):
        if (form.reasons and not form.bound) or (pads and len(_actions(form.graph)) > 1):
            continue
        if pads and pair.source.pad:
            form = _after_a_pad(form, pads, float(pair.source.pad.value), RUNTIMES[to].target)
        label = Label(
            version=1,
            params=keywords,
            dtype=dtype,
            keeps_axes=keeps_axes,
            to=to,
            integer_only=integer_only,
            is_plainest=at == 0,
        )
        text = None if _is_plain(form.graph) else label.model_dump_json()
        yield Candidate(Replacement(handle, form.graph, shape, sizes, text), form)


def candidates(
    pair: LayerComparison, model_format: ModelFormat, integer_only: bool, numbering: str | None = None
) -> list[Candidate]:
    """Return the forms that are worth trying. Whether one is right in its surroundings shows only in the new file."""
    found: dict[str, Candidate] = {}
    refusals = []
    # A runtime that a reader has given to one of the two layers is also what default settings make of some operator.
    own = [one.params.runtime.name for one in (pair.source, pair.port) if one.params.dialect == model_format.framework]
    runtimes = dict.fromkeys([model_format.usual_runtime, model_format.framework, *own])
    # An integer form may be the shortest exact one even where floats are allowed.
    for layer, to, in_integers in itertools.product(
        _new_layers(pair, numbering), runtimes, dict.fromkeys([integer_only, True])
    ):
        try:
            for candidate in _forms(pair, layer, to, in_integers):
                found.setdefault(repr(candidate.form.graph), candidate)
        except PoolError as error:
            if in_integers == integer_only:  # the user has not asked for the others
                refusals.append(str(error).removeprefix("to: "))
    if not found and not numbering and not pair.numbering_counts:
        # Where sizes are open, a max cannot be renumbered for the port's unpools. Those are then written anew too.
        return candidates(pair, model_format, integer_only, model_format.framework)
    if not found:
        raise Unfixable(
            _UNPADDED
            if pair.source.pad
            else next(iter(refusals), "It can be written only in ways whose error has no known bound.")
        )
    return sorted(found.values(), key=lambda one: one.form.graph.operator_count)

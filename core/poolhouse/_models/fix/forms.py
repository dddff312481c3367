"""The ways in which a port's layer can be written anew, from the one with the fewest operators."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..._errors import PoolError
from ..._explaining.shape import output_shape
from ..._frameworks import RUNTIMES
from ..._frameworks import actions as act
from ..._frameworks.findings import Handle
from ..._frameworks.flow import Sizes
from ..._frameworks.framework import ModelFormat
from ..._frameworks.graph import TargetGraph
from ..._frameworks.rewriting import Replacement
from ..._layer.geometry import counts_padding, spatial
from ..._layer.layer import checked
from ..._layer.params import Params
from ..._translating.translate import GraphForm, Limits, graph_forms
from ..diff.comparison import LayerComparison, shape_with
from ..labels import Label


class Unfixable(Exception):
    """No form can be written. The message is a sentence that says why."""


class Candidate(NamedTuple):
    replacement: Replacement
    form: GraphForm


def _with_source_pad(pair: LayerComparison, params: Params) -> dict[str, Any]:
    """Return the parameters that change when the source's outer pad becomes the layer's own padding."""
    if not pair.source.pad:
        return {}
    own = params.explicit_paddings if isinstance(params.explicit_paddings, list) else [[0, 0]] * len(pair.wanted.pads)
    is_counted = (params.op == "avg" and not params.explicit_paddings) or counts_padding(params, params.runtime.dialect)
    if params.output_size or str(params.padding).startswith("SAME") or (params.op == "avg" and not is_counted):
        raise Unfixable("The source pads twice, in ways that no one layer has, and the port does not.")
    pads = [[outer[0] + inner[0], outer[1] + inner[1]] for outer, inner in zip(pair.wanted.pads, own, strict=True)]  # type: ignore[index]
    return {"padding": "EXPLICIT", "explicit_paddings": pads} | (
        {"count_include_pad": True} if params.op == "avg" else {}
    )


def _new_layer(pair: LayerComparison) -> tuple[Handle, Params, Sizes]:
    """Return the nodes to replace, the layer to put there, and the shape of its input."""
    source, port, params = pair.source, pair.port, pair.wanted_params
    if params is None or not pair.is_fixable:
        raise Unfixable("Writing the layer anew might not mend this, so it is left as it is.")
    if source.params.return_indices != port.params.return_indices:
        raise Unfixable("Only one of the two layers gives indices.")
    sides = [theirs and ours for ours, theirs in zip(pair.wanted.sides, port.sides, strict=True)]  # open sizes stay so
    keywords, handle = params.stated | {"output_format": port.params.output_format}, port.found.handle
    has_same_pad = pair.wanted.pads == port.pads and (source.pad and source.pad.value) == (port.pad and port.pad.value)
    if has_same_pad:
        return handle, checked(keywords), shape_with(port, sides, port.pads)
    keywords |= _with_source_pad(pair, params)
    shape = shape_with(port, sides, [(0, 0)] * len(sides))
    if not port.pad:
        return handle, checked(keywords), shape
    if not port.pad.entry or spatial(port.pad.entry[1]) != spatial(port.letters):
        raise Unfixable("The pad before it would have to go, and it lies beyond nodes that must stay.")
    tensor, letters = port.pad.entry
    keywords |= {"data_format": letters, "output_format": port.params.output_format or port.letters}
    return replace(handle, input=tensor), checked(keywords), [shape[port.letters.index(letter)] for letter in letters]


def _is_plain(graph: TargetGraph) -> bool:
    """Return whether a graph is one pooling operator with any padding, which readers know without a label."""
    actions = list({id(node.action): node.action for node in graph.nodes}.values())
    return isinstance(actions[-1], act.Pool) and len(actions) <= 1 + isinstance(actions[0], act.Pad)


def candidates(pair: LayerComparison, model_format: ModelFormat, integer_only: bool) -> list[Candidate]:
    """Return the forms that are worth trying. Whether one is right in its surroundings shows only in the new file."""
    handle, params, shape = _new_layer(pair)
    dtype, keeps_axes = pair.port.description["input"]["dtype"], pair.port.found.keeps_axes
    keywords = {name: value for name, value in params.stated.items() if value is not None}
    result = dict(
        zip(params.output_format or pair.port.letters, output_shape(shape, dtype, **keywords)["shape"], strict=True)
    )
    if not keeps_axes and any(size != 1 for letter, size in result.items() if letter not in "NC"):
        raise Unfixable("The port's layer drops its pooled axes, and the source's keeps several cells on them.")
    sizes = [size for letter, size in result.items() if keeps_axes or letter in "NC"]
    found: dict[str, Candidate] = {}
    refusal = None
    for to in dict.fromkeys([model_format.usual_runtime, model_format.framework]):
        try:
            forms = graph_forms(params, shape, dtype, RUNTIMES[to], Limits(integer_only))
        except PoolError as error:
            refusal = refusal or error
            continue
        for form in forms:
            settings = {"to": to, "integer_only": integer_only, "is_plainest": form is forms[0]}
            label = Label(version=1, params=keywords, dtype=dtype, keeps_axes=keeps_axes, **settings)  # type: ignore[arg-type]
            text = None if _is_plain(form.graph) else label.model_dump_json()
            if form.bound or not form.reasons:
                found.setdefault(repr(form.graph), Candidate(Replacement(handle, form.graph, shape, sizes, text), form))
    if not found:
        raise Unfixable(str(refusal or "No form of it has a known bound.").removeprefix("to: "))
    return sorted(found.values(), key=lambda one: one.form.graph.operator_count)

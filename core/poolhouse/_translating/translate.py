"""`translate`, which writes a layer for another runtime and says how exact that is."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

from numpy.typing import DTypeLike

from .._errors import refusal
from .._explaining.shape import PartialShape, checked_shape
from .._frameworks import runtime_named
from .._frameworks.actions import Table
from .._frameworks.framework import Runtime
from .._frameworks.graph import Constant, TargetGraph
from .._frameworks.sizes import Expression
from .._layer.arithmetic import Kind
from .._layer.layer import Layer, checked
from .._layer.params import Keywords, Params
from .._layer.scope import framework_type
from .._layer.unpooling import UnpoolParams, checked_unpooling
from .._types import is_float
from .answers import ErrorBound, Form, ListedOperator, TranslateAnswer
from .choosing import bound_over, choose, trial_layers
from .limits import NO_LIMITS, checked_flag, checked_limits, foreign_names
from .limits import Limits as Limits
from .lowering.bounds import in_words
from .lowering.chain import Chain
from .overhang import OVERHANG, as_graph_says
from .unpooling import unpooling_forms

_UNBOUNDED = "no bound on the difference is known"
_OF_A_MAX = "`exact` speaks of indices that this layer's max can give. Unlike unpool, the snippet does not check them."


class Uncertainty(NamedTuple):
    """A reason why a layer's parameters may not give the answer that it has in its own runtime."""

    reason: str
    is_of_order: bool = False
    """Whether only the order of a float sum is unknown, so that a bound still holds."""


def _accuracy(chains: list[Chain]) -> tuple[list[str], ErrorBound | None]:
    """Return why the chains are not exact, each reason with how far off they can be, and that bound."""
    bound, how_far = bound_over(chains), _UNBOUNDED
    if bound:
        how_far = f"a result is off by at most {in_words(bound, in_steps=not is_float(chains[0].arithmetic.out_type))}"
    reasons = dict.fromkeys(reason for chain in chains for reason in chain.reasons)
    return [f"{reason}; {how_far}" for reason in reasons], bound


def _notes(layer: Layer, source: Runtime, to: Runtime) -> list[str]:
    ours, theirs = source.dialect, to.dialect
    nan_differs = layer.arithmetic.kind is Kind.EXTREME and ours.nan != theirs.nan
    differs = nan_differs or ours.finite_results != theirs.finite_results or not to.target.passes_nan
    if is_float(layer.arithmetic.in_type) and differs:
        return [
            f"{to.name} may treat NaN and infinities unlike `pool` in {source.name}; `exact` speaks of finite input."
        ]
    return []


def _device_notes(chain: Chain, to: Runtime) -> list[str]:
    """Return what the user of a small device should know about a form."""
    lacking, differing = to.target.device_lacks(chain.graph), chain.target.device_note(chain.graph)
    return [f"{lacking}."] if lacking else [differing] if differing and not chain.reasons else []


def _as_data(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes as JSON can hold them. What depends on a size or on a loop's counter becomes text."""
    data: dict[str, Any] = {}
    for name, value in attributes.items():
        if isinstance(value, Table):
            data |= {name: value.values, "repeats": value.repeats}
        else:
            varies = Expression in map(type, value if isinstance(value, list) else [value])
            data[name] = repr(value) if varies else value
    return data


def _operators(graph: TargetGraph) -> list[ListedOperator]:
    """Return each node that runs, with its attributes and the constants that no earlier node has read.

    One that a loop repeats is listed once, to keep the answer small.
    """
    operators: list[ListedOperator] = []
    seen: set[int] = set()
    for node in graph.nodes:
        new = [one for one in node.inputs if isinstance(one, Constant) and id(one) not in seen]
        seen.update(map(id, new))
        if node.times:
            attributes = node.listed or node.attributes | {one.name: one.numbers for one in new}
            operators.append({"name": node.operator, "attributes": _as_data(attributes)})
        if node.times > 1:
            operators[-1]["times"] = node.times
    return operators


def _described(graph: TargetGraph, snippet: str, reasons: list[str], bound: ErrorBound | None) -> Form:
    """Return one way to write the layer, with its size and its accuracy."""
    return {
        "operators": _operators(graph),
        "operator_count": graph.operator_count,
        "uses_floats": graph.uses_floats,
        "snippet": snippet,
        "exact": not reasons,
        "reasons": [f"Not exact: {reason}." for reason in reasons],
        "bound": bound,
    }


def _form(chains: list[Chain]) -> Form:
    return _described(chains[0].graph, chains[0].snippet, *_accuracy(chains))


def _foreign_notes(limits: Limits, to: Runtime) -> list[str]:
    names = foreign_names(limits, to)
    return [f"No translation to {to.name} has {name}, so avoiding it changes nothing." for name in names]


def _plainer_notes(plain: Form, reasons: list[str]) -> list[str]:
    names = ", ".join(operator["name"] for operator in plain["operators"])
    return [f"The plainer form ({names}) is not exact: {reason}." for reason in reasons]


class GraphForm(NamedTuple):
    """One way to write a layer. It is exact if it has no reasons."""

    graph: TargetGraph
    reasons: list[str]
    bound: ErrorBound | None
    device_notes: list[str]


def graph_forms(params: Params, sizes: PartialShape, in_type: str, to: Runtime, limits: Limits) -> list[GraphForm]:
    """Return the plainest form, and then the one that `translate` gives, if that is another."""
    chosen, plainest = choose(trial_layers(params, sizes, in_type), to, params.activation, limits)
    ways = [chosen] if chosen is plainest else [plainest, chosen]
    return [GraphForm(one[0].graph, *_accuracy(one), _device_notes(one[0], to)) for one in ways]


def translation(
    params: Params,
    sizes: PartialShape,
    in_type: str,
    to: Runtime,
    uncertainty: Uncertainty | None = None,
    limits: Limits = NO_LIMITS,
) -> TranslateAnswer:
    """Return the answer of `translate`. With an uncertainty no form is exact, so the answer is the plainest one."""
    layers = trial_layers(params, sizes, in_type)
    foreign = _foreign_notes(limits, to)
    chains, plainest = choose(layers, to, params.activation, limits)
    if uncertainty:
        chains = plainest
        for chain in chains:
            chain.reasons.append(uncertainty.reason)
            chain.is_bounded, chain.sums_exactly = chain.is_bounded and uncertainty.is_of_order, False
    notes = _notes(layers[0], params.runtime, to)
    if unfused := as_graph_says(params, layers):
        wanted = f"{params.runtime.name} departs from its graph here, and this translation copies that: {OVERHANG}."
        notes.insert(0, f"{wanted} For what the graph says, translate from {unfused.runtime.name}.")
    form, plain = _form(chains), None if plainest is chains else _form(plainest)
    if plain:
        notes += _plainer_notes(plain, _accuracy(plainest)[0])
        if plain["operator_count"] >= form["operator_count"] and plain["uses_floats"] >= form["uses_floats"]:
            plain = None  # It would save nothing.
    if len(layers) > 1 and params.op == "avg" and layers[0].arithmetic.out_quant and not params.output_size:
        notes.append("Where a size is unknown, `exact` speaks of inputs that are larger than one window.")
    notes += foreign
    if limits.integer_only:
        notes += _device_notes(chains[0], to)
    return {"to": to.name, "plain": plain, **form, "notes": notes}


def unpooling_translation(
    params: UnpoolParams, sizes: PartialShape, dtype: str, to: Runtime, limits: Limits = NO_LIMITS
) -> TranslateAnswer:
    """Return the answer of `translate` for an unpooling layer, whose values have these sizes."""
    notes = [_OF_A_MAX, *_foreign_notes(limits, to)]
    ways = unpooling_forms(params, sizes, dtype, to, limits)
    *plainer, form = (
        _described(graph, to.target.snippet(graph), [f"{reason}; {_UNBOUNDED}"] if reason else [], None)
        for graph, reason in ways
    )
    plain = plainer[0] if plainer else None
    if plain:
        notes += _plainer_notes(plain, [str(ways[0].reason)])
        if plain["operator_count"] >= form["operator_count"]:
            plain = None  # It would save nothing.
    if limits.integer_only and (lacking := to.target.device_lacks(ways[-1].graph)):
        notes.append(f"{lacking}.")
    return {"to": to.name, "plain": plain, **form, "notes": notes}


def translate(
    shape: PartialShape,
    dtype: DTypeLike = "float32",
    *,
    to: str,
    integer_only: bool = False,
    avoid: Sequence[str] | str = (),
    unpool: bool = False,
    output_shape: Sequence[int] | None = None,
    **params: Unpack[Keywords],
) -> TranslateAnswer:
    """Return the layer that `pool` would run on this shape and type, written for the runtime `to`.

    The answer has the `operators`, each with its `name` and `attributes`, and a `snippet` of Python that defines
    `pool(x)` and runs with default settings. `operator_count` is the true number in its graph, and `uses_floats` says
    whether it needs floats. It is `exact` if, on finite input, the snippet gives the same integers and extremes, and
    the same float sums but for their order; if not, `reasons` says why, and `bound` how far off it can be. Where the
    target's plain operator is not exact and a costlier form is, `plain` has the same fields for the plain one. What the
    target cannot express is refused, naming `to`.

    With `integer_only`, the answer is the best form that needs no floats. `avoid` names operators or attributes of the
    target that must not appear, such as `["ceil_mode"]`. If no form is left, the refusal names that argument.

    With `unpool`, the layer is the one that `unpool` would run on values of this shape, with `output_shape`. The
    snippet then defines `unpool(y, indices)`, and takes indices that are numbered as `dialect` numbers them.
    """
    unpools = checked_flag("unpool", unpool)
    if output_shape is not None and not unpools:
        raise refusal("output_shape", "unset unless unpool is true", output_shape)
    valid = checked_unpooling({**params, "output_shape": output_shape}) if unpools else checked(params)
    sizes, limits = checked_shape(shape), checked_limits(integer_only, avoid)
    in_type, runtime = framework_type(valid, dtype), runtime_named(to, "to")
    if isinstance(valid, UnpoolParams):
        return unpooling_translation(valid, sizes, in_type, runtime, limits)
    return translation(valid, sizes, in_type, runtime, limits=limits)

"""The same layer in another framework."""

from typing import Any, Unpack

from numpy.typing import DTypeLike

from .._errors import PoolError
from .._frameworks import RUNTIMES, runtime_named
from .._layer.arithmetic import Kind
from .._layer.layer import Layer, checked, resolve
from .._layer.params import Keywords
from .._types import is_float, type_name
from .lowering import Lowering
from .matching import Inexpressible
from .shape import Shape, checked_shape, stand_in

_TRIAL_SIZES = 12
"""An unknown size is tried at this many values, which covers every remainder of the strides in common use."""


def _notes(layer: Layer, source: str, to: str) -> list[str]:
    ours, theirs = RUNTIMES[source].dialect, RUNTIMES[to].dialect
    nan_differs = layer.arithmetic.kind is Kind.EXTREME and ours.nan != theirs.nan
    if is_float(layer.arithmetic.in_type) and (nan_differs or ours.finite_results != theirs.finite_results):
        return [f"{source} and {to} treat NaN and infinities differently; `exact` speaks of finite input."]
    return []


def translate(shape: Shape, dtype: DTypeLike = "float32", *, to: str, **params: Unpack[Keywords]) -> dict[str, Any]:
    """The layer that `pool` would run on this shape and type, written for the framework `to`.

    The answer has the `operators`, each with its `name` and `attributes`, and a `snippet` of Python that defines
    `pool(x)`. It is `exact` if, on finite input, the snippet gives the same integers and extremes, and the same float
    sums but for their order; if not, `reasons` says why. What the target cannot express is refused, naming `to`.
    """
    valid, sizes, in_type = checked(params), checked_shape(shape), type_name(dtype)
    runtime = runtime_named(to, "to")
    to = runtime.name
    extras = range(_TRIAL_SIZES if None in sizes else 1)
    layers = [resolve(valid, stand_in(valid, sizes, extra), in_type) for extra in extras]
    try:
        trials = [Lowering(layer, runtime, valid.activation) for layer in layers]
    except Inexpressible as reason:
        raise PoolError("to", f"to: {to} cannot express this layer: {reason}.") from None
    (operators, snippet), *others = (runtime.target.write(trial.actions, in_type) for trial in trials)
    if any(other != (operators, snippet) for other in others):
        raise PoolError("input", f"input must have known spatial sizes, as this layer's {to} form depends on them.")
    reasons = list(dict.fromkeys(reason for trial in trials for reason in trial.reasons))
    return {
        "to": to,
        "operators": [{"name": operator.name, "attributes": operator.attributes} for operator in operators],
        "snippet": snippet,
        "exact": not reasons,
        "reasons": [f"Not exact: {reason}." for reason in reasons],
        "notes": _notes(layers[0], valid.runtime.name, to),
    }

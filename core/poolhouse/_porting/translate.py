"""The same layer in another framework."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

from numpy.typing import DTypeLike

from .._errors import PoolError
from .._frameworks import RUNTIMES, runtime_named
from .._frameworks.framework import Runtime
from .._frameworks.writing import Ends, Inexpressible, Operator, Table, Translation
from .._layer.arithmetic import Kind
from .._layer.geometry import windowing
from .._layer.layer import Layer, checked, resolve
from .._layer.params import Keywords, Params
from .._types import is_float
from .lowering.bounds import Bound, bound_of
from .lowering.chain import Chain
from .lowering.in_floats import InFloats
from .lowering.in_integers import InIntegers, takes_integers
from .lowering.written_out import WrittenOut
from .scope import framework_type
from .shape import Shape, checked_shape, stand_in

_TRIAL_SIZES = 12
"""An unknown size is tried at this many values, which covers every remainder of the strides in common use."""


def _layers(params: Params, sizes: Shape, in_type: str) -> list[Layer]:
    """One for each trial of the unknown sizes. Of a batch it matters only that it may have several images."""
    letters = windowing(params, params.runtime.dialect, len(sizes)).data_format
    sizes = [2 if (letter, size) == ("N", None) else size for letter, size in zip(letters, sizes, strict=True)]
    extras = range(_TRIAL_SIZES if None in sizes else 1)
    return [resolve(params, stand_in(params, sizes, extra), in_type) for extra in extras]


def _ways(layers: list[Layer], runtime: Runtime, activation: str) -> Iterator[partial[Chain]]:
    """The plainest first."""
    runtimes = [runtime, *(RUNTIMES[name] for name in runtime.target.borrows)]
    plain: list[tuple[type[Chain], Runtime]] = [
        *((InIntegers, one) for one in runtimes if takes_integers(layers[0], one.target)),
        *((InFloats, one) for one in runtimes),
    ]
    # Floats would not hold the sum of a window that grows with an unknown size.
    grows = len({math.prod(axis.ksize for axis in layer.spatial_axes) for layer in layers}) > 1
    written_out: list[tuple[type[Chain], Runtime]] = [] if grows else [(WrittenOut, one) for one in runtimes]
    for way, one in plain + written_out:
        yield partial(way, runtime=one, activation=activation)
    for way, one in plain if len(layers) > 1 and layers[0].index_steps else ():
        yield partial(way, runtime=one, activation=activation, renumbers=False)


def _written(chain: Chain) -> Translation:
    arithmetic = chain.arithmetic
    return chain.target.write(chain.actions, Ends(arithmetic.in_type, arithmetic.in_quant, arithmetic.out_quant))


def _choose(layers: list[Layer], runtime: Runtime, activation: str) -> tuple[list[Chain], list[Chain]]:
    """A chain for each layer: of the plainest exact way, or else the plainest; and those of the plainest."""
    plainest: list[Chain] = []
    limits: list[Inexpressible] = []
    depends_on_sizes = False
    for way in _ways(layers, runtime, activation):
        try:
            chains = [first := way(layers[0])]
            for chain in map(way, layers[1:]):
                if chain.actions != first.actions and _written(chain) != _written(first):
                    depends_on_sizes = True
                    break
                chains.append(chain)
        except Inexpressible as limit:
            limits += [] if way.keywords["runtime"].dialect.is_global_average else [limit]  # it borrows what it lacks
            continue
        if len(chains) == len(layers):
            plainest = plainest or chains
            if not any(chain.reasons for chain in chains):
                return chains, plainest
    if plainest:
        return plainest, plainest
    if depends_on_sizes:
        raise PoolError("input", f"input must have known sizes, as this layer's {runtime.name} form depends on them.")
    raise PoolError("to", f"to: {runtime.name} cannot express this layer: {limits[0]}.")


def _bound(chains: list[Chain]) -> Bound | None:
    first = chains[0]
    grows = any(chain.taps != first.taps for chain in chains)
    return None if grows or not all(chain.is_bounded for chain in chains) else bound_of(first.layer, first.sums_exactly)


def _how_far(chains: list[Chain]) -> str:
    bound, arithmetic = _bound(chains), chains[0].arithmetic
    if bound is None:
        return "no bound on the difference is known"
    return f"a result is off by at most {bound.words(in_steps=not is_float(arithmetic.out_type))}"


def _reasons(chains: list[Chain]) -> list[str]:
    reasons = dict.fromkeys(reason for chain in chains for reason in chain.reasons)
    return [f"{reason}; {_how_far(chains)}" for reason in reasons]


def _notes(layer: Layer, source: Runtime, to: Runtime) -> list[str]:
    ours, theirs = source.dialect, to.dialect
    nan_differs = layer.arithmetic.kind is Kind.EXTREME and ours.nan != theirs.nan
    differs = nan_differs or ours.finite_results != theirs.finite_results or not to.target.passes_nan
    if is_float(layer.arithmetic.in_type) and differs:
        return [
            f"{to.name} may treat NaN and infinities unlike `pool` in {source.name}; `exact` speaks of finite input."
        ]
    return []


def _as_data(operator: Operator) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for name, value in operator.attributes.items():
        attributes |= {name: value.values, "repeats": value.repeats} if isinstance(value, Table) else {name: value}
    return {"name": operator.name, "attributes": attributes}


def translate(shape: Shape, dtype: DTypeLike = "float32", *, to: str, **params: Unpack[Keywords]) -> dict[str, Any]:
    """The layer that `pool` would run on this shape and type, written for the runtime `to`.

    The answer has the `operators`, each with its `name` and `attributes`, and a `snippet` of Python that defines
    `pool(x)` and runs with default settings. It is `exact` if, on finite input, the snippet gives the same integers
    and extremes, and the same float sums but for their order; if not, `reasons` says why, and `bound` how far off it
    can be. What the target cannot express is refused, naming `to`.
    """
    valid, sizes = checked(params), checked_shape(shape)
    in_type = framework_type(valid, dtype)
    runtime = runtime_named(to, "to")
    layers = _layers(valid, sizes, in_type)
    chains, plainest = _choose(layers, runtime, valid.activation)
    operators, snippet = _written(chains[0])
    reasons, notes = _reasons(chains), _notes(layers[0], valid.runtime, runtime)
    if plainest is not chains:
        names = ", ".join(operator.name for operator in _written(plainest[0])[0])
        notes += [f"The plainer form ({names}) is not exact: {reason}." for reason in _reasons(plainest)]
    if len(layers) > 1 and valid.op == "avg" and layers[0].arithmetic.out_quant and not valid.output_size:
        notes.append("Where a size is unknown, `exact` speaks of inputs that are larger than one window.")
    bound = _bound(chains) if reasons else None
    return {
        "to": runtime.name,
        "operators": [_as_data(operator) for operator in operators],
        "snippet": snippet,
        "exact": not reasons,
        "reasons": [f"Not exact: {reason}." for reason in reasons],
        "bound": bound._asdict() if bound else None,
        "notes": notes,
    }

"""Which of the ways to write a layer a translation takes, within the user's limits."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, get_args

from .._errors import PoolError
from .._explaining.shape import PartialShape, stand_in
from .._frameworks import RUNTIMES
from .._frameworks.framework import Runtime
from .._frameworks.target import Inexpressible
from .._layer.arithmetic import Arithmetic, Kind
from .._layer.geometry import windowing
from .._layer.layer import Layer, resolve
from .._layer.params import Params
from .._types import is_float
from .answers import ErrorBound
from .limits import NO_LIMITS, Limits
from .lowering.bounds import bound_of
from .lowering.chain import Chain, Setting
from .lowering.in_floats import InFloats
from .lowering.in_int32 import InInt32, Summing
from .lowering.in_integers import InIntegers, takes_integers
from .lowering.rescaled import Rescaled
from .lowering.written_out import WrittenOut

_TRIAL_SIZES = 12
"""An unknown size is tried at this many values, which covers every remainder of the strides in common use."""
_MODEST = 64
"""A form in integers that has more operators than this is taken only if there is no other."""

Chains = list[Chain]
"""One way to write a layer, with a chain for each trial of its unknown sizes."""


class Choice(NamedTuple):
    best: Chains
    plainest: Chains
    """It is the same list as `best` if that is the plainest too."""


def trial_layers(params: Params, sizes: PartialShape, in_type: str) -> list[Layer]:
    """Return a layer for each trial of the unknown sizes.

    An unknown batch is tried only at 2, since all that matters is that it may hold several images.
    """
    letters = windowing(params, params.runtime.dialect, len(sizes)).data_format
    sizes = [2 if (letter, size) == ("N", None) else size for letter, size in zip(letters, sizes, strict=True)]
    first = resolve(params, stand_in(params, sizes), in_type)
    extras = set(range(1, _TRIAL_SIZES))
    for axis in first.spatial_axes:  # A longer stride is tried on both sides of each size that adds a window.
        for added in (axis.span - axis.before - axis.after, 1 - axis.before):
            extras |= {(added + step) % axis.stride for step in (-1, 0, 1)} - {0}
    return [first] + [
        resolve(params, stand_in(params, sizes, extra), in_type) for extra in sorted(extras) if None in sizes
    ]


def bound_over(chains: Chains) -> ErrorBound | None:
    """Return how far off the chains can be. It is None if they are exact, or if no bound is known."""
    first = chains[0]
    if first.grows or not (any(chain.reasons for chain in chains) and all(chain.is_bounded for chain in chains)):
        return None
    return bound_of(first.layer, first.sums_exactly, max(chain.extra_steps for chain in chains))


def _needs_floats(arithmetic: Arithmetic) -> str | None:
    """Return why no runtime can compute the layer without floats, if that is so."""
    if is_float(arithmetic.in_type):
        return f"its input is {arithmetic.in_type}; give the type and the scales of the quantized layer"
    if is_float(arithmetic.out_type):
        return f"its result is {arithmetic.out_type}; give it an output_scale and an integer type"
    return "an lp takes powers and a root" if arithmetic.power else None


def _ways(layers: list[Layer], runtime: Runtime, activation: str, limits: Limits) -> Iterator[partial[Chain]]:
    """Yield the ways to translate the layer, from the plainest. Each makes a chain of a layer."""
    first = layers[0]
    runtimes = [limits.applied_to(one) for one in (runtime, *(RUNTIMES[name] for name in runtime.target.borrows))]
    open_axes = "".join(name for name, axis in first.axes.items() if axis.size != layers[-1].axes[name].size)
    # No type would be sure to hold the sum of a window that grows with an unknown size.
    grows = len({math.prod(axis.ksize for axis in layer.spatial_axes) for layer in layers}) > 1
    setting = Setting(activation, limits, open_axes, grows)

    def way(kind: type[Chain], one: Runtime, **more: Any) -> partial[Chain]:
        return partial(kind, runtime=one, setting=setting, **more)

    with_floats = [] if limits.integer_only else runtimes
    plain = [way(InIntegers, one) for one in runtimes if takes_integers(first, one.target)]
    plain += [way(InFloats, one) for one in with_floats]
    yield from plain
    yield from (way(WrittenOut, one) for one in with_floats if not grows)
    if limits != NO_LIMITS and not _needs_floats(first.arithmetic):
        general = next(one for one in runtimes if not one.dialect.is_global_average)
        yield way(Rescaled, general)
        summings = get_args(Summing) if first.arithmetic.kind is Kind.SUM else ["total"]  # An extreme ignores it.
        for summing in summings if general.target.computes_in_int32 and not grows else ():
            yield from (way(InInt32, general, summing=summing, looks_up=looks_up) for looks_up in (True, False))
    yield from (partial(one, renumbers=False) for one in plain if len(layers) > 1 and first.index_steps)


def _is_written_alike(one: Chain, other: Chain) -> bool:
    """Return whether they are one translation. Actions may differ in what the target does not write down."""
    return one.actions == other.actions or one.snippet == other.snippet


def _is_exact(chains: Chains) -> bool:
    return not any(chain.reasons for chain in chains)


class _Forms:
    """The ways that can write a layer within some limits, and what kept the others from it."""

    def __init__(self, layers: list[Layer], runtime: Runtime, activation: str, limits: Limits) -> None:
        self._layers, self._runtime, self._limits = layers, runtime, limits
        self._ways = _ways(layers, runtime, activation, limits)
        self.obstacles: list[Inexpressible] = []
        self.depend_on_sizes = False

    def _chains(self, way: partial[Chain]) -> Chains | None:
        chains = [first := way(self._layers[0])]
        if self._limits.avoid and self._limits.avoided_in(first.graph):
            return None
        for chain in map(way, self._layers[1:]):
            if not _is_written_alike(chain, first):
                self.depend_on_sizes = True
                return None
            chains.append(chain)
        return chains

    def _each(self) -> Iterator[Chains]:
        for way in self._ways:
            try:
                if chains := self._chains(way):
                    yield chains
            except Inexpressible as obstacle:
                if not way.keywords["runtime"].dialect.is_global_average:  # Such a runtime borrows what it lacks.
                    self.obstacles.append(obstacle)

    def _first_exact(self) -> Choice | None:
        """Choose the plainest exact form, or the plainest of all if none is exact."""
        plainest: Chains = []
        for chains in self._each():
            plainest = plainest or chains
            if _is_exact(chains):
                return Choice(chains, plainest)
        return Choice(plainest, plainest) if plainest else None

    def _cost(self, chains: Chains) -> tuple[bool, int]:
        graph = chains[0].graph
        return self._runtime.target.device_lacks(graph) is not None, graph.operator_count

    def _demerits(self, chains: Chains) -> tuple[float, ...]:
        """Return a key that is least for the best form in integers."""
        (is_lacking, count), bound = self._cost(chains), bound_over(chains)
        error = 0 if _is_exact(chains) else bound["absolute"] if bound else math.inf
        return count > _MODEST, is_lacking, error, count

    def _best_in_integers(self) -> Choice | None:
        """Choose the most accurate form that a device can run at a modest cost, and of those the shortest."""
        found: list[Chains] = []
        keeps_plain = False
        for chains in self._each():
            first, arithmetic = chains[0], chains[0].arithmetic
            if keeps_plain and type(first) is not InIntegers:
                break
            # An operator that exists to requantize a global average is the one that devices accelerate.
            is_made_for_it = first.dialect.is_global_average and arithmetic.in_quant != arithmetic.out_quant
            if isinstance(first, InIntegers) and _is_exact(chains):
                return Choice(chains, chains)
            found.append(chains)
            keeps_plain |= is_made_for_it
        if not found:
            return None
        best = min(found, key=self._demerits)
        return Choice(best, min([best, *found], key=self._cost))

    def choice(self) -> Choice | None:
        if not self._limits.integer_only:
            return self._first_exact()
        return None if _needs_floats(self._layers[0].arithmetic) else self._best_in_integers()


def _refusal(layers: list[Layer], runtime: Runtime, activation: str, limits: Limits, forms: _Forms) -> PoolError:
    """Return why no form is left. A limit is blamed only if the layer can be written without it."""
    name, unless = runtime.name, " while a size is unknown" if forms.depend_on_sizes else ""
    if limits.avoid:
        graph = choose(layers, runtime, activation, limits._replace(avoid=())).plainest[0].graph
        needed, how = limits.avoided_in(graph) or limits.avoid, " in integers" * limits.integer_only
        others = [one for one in limits.avoid if one not in needed]
        detail = f"without {' and '.join(needed)}" + f", while it avoids {' and '.join(others)} too" * bool(others)
        return PoolError("avoid", f"avoid: {name} has no form of this layer{how} {detail}{unless}.")
    if limits.integer_only:
        arithmetic = layers[0].arithmetic
        if not (why := _needs_floats(arithmetic)):
            choose(layers, runtime, activation, NO_LIMITS)
            why = f"{name} has no form of this {arithmetic.op} of {arithmetic.in_type} in integers{unless}"
            why += f", as {forms.obstacles[-1]}" if forms.obstacles and not unless else ""
        return PoolError("integer_only", f"integer_only: this layer needs floats, since {why}.")
    if forms.depend_on_sizes:
        return PoolError("input", f"input must have known sizes, as this layer's {name} form depends on them.")
    return PoolError("to", f"to: {name} cannot express this layer: {forms.obstacles[0]}.")


def choose(layers: list[Layer], runtime: Runtime, activation: str, limits: Limits) -> Choice:
    """Return the best and the plainest way to write the trial layers, or refuse them."""
    forms = _Forms(layers, runtime, activation, limits)
    if choice := forms.choice():
        return choice
    raise _refusal(layers, runtime, activation, limits, forms)

"""What a translation must do without, so that a device or an importer can take it."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import PoolError, refusal, shown
from .._frameworks import RUNTIMES
from .._frameworks.framework import Runtime
from .._frameworks.graph import Constant, GraphNode, TargetGraph
from .._types import plain

_MOST_NAMES = 64
_LONGEST_NAME = 128
_NEARLY_ALIKE = 0.8
"""Two names that difflib finds so similar are taken for spellings of one thing."""


def _names_of(node: GraphNode) -> Iterator[str]:
    """Yield the node's operator, and each of its attributes and constants, both alone and as `operator.name`."""
    yield node.operator
    constants = [one.name for one in node.inputs if isinstance(one, Constant)]
    for name in [*node.attributes, *(node.listed or ()), *constants]:
        yield from (name, f"{node.operator}.{name}")


def names_in(graph: TargetGraph) -> set[str]:
    """Return every name by which `avoid` can rule the graph out."""
    return {name for node in graph.nodes if node.times for name in _names_of(node)}


class Limits(NamedTuple):
    """What a translation must do without."""

    integer_only: bool = False
    avoid: tuple[str, ...] = ()
    """The names of attributes and operators of the target."""

    def avoided_in(self, graph: TargetGraph) -> list[str]:
        """Return the names that the graph has although it must not."""
        present = names_in(graph)
        return [name for name in self.avoid if name in present]

    def without_defaults(self, graph: TargetGraph, defaults: Mapping[str, Any]) -> TargetGraph:
        """Return the graph without the avoided attributes that only state these default values."""

        def bare(node: GraphNode) -> GraphNode:
            avoided = [name for name in defaults if name in self.avoid or f"{node.operator}.{name}" in self.avoid]
            dropped = [(name, defaults[name]) for name in avoided]
            return node._replace(attributes=dict(one for one in node.attributes.items() if one not in dropped))

        return graph._replace(nodes=[*map(bare, graph.nodes)]) if self.avoid and defaults else graph

    def applied_to(self, runtime: Runtime) -> Runtime:
        """Return the runtime as it is written for within these limits."""
        target = runtime.target
        return runtime._replace(target=target._replace(**target.without_floats)) if self.integer_only else runtime


NO_LIMITS = Limits()


def checked_flag(name: str, given: Any) -> bool:
    flag = plain(given)
    if not (flag is None or (isinstance(flag, int) and flag in (0, 1))):
        raise refusal(name, "true or false", given)
    return bool(flag)


def checked_limits(integer_only: Any, avoid: Any) -> Limits:
    """Return the limits that the user's two arguments give. None stands for unset, as in any parameter."""
    flag = checked_flag("integer_only", integer_only)
    names = [] if avoid is None else [avoid] if isinstance(avoid, str) else avoid
    is_list = isinstance(names, list | tuple | set | frozenset) and len(names) <= _MOST_NAMES
    if not (is_list and all(isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME for name in names)):
        allowed = f"a name or a list of up to {_MOST_NAMES} names of attributes or operators, such as ['ceil_mode']"
        raise refusal("avoid", allowed, avoid)
    return Limits(flag, tuple(sorted(set(names))))


def _nearest(name: str, known: Collection[str], cutoff: float) -> str | None:
    by_small_letters = {one.lower(): one for one in sorted(known)}
    return next(
        (by_small_letters[one] for one in difflib.get_close_matches(name.lower(), by_small_letters, 1, cutoff)), None
    )


def vocabulary(runtime: Runtime) -> set[str]:
    """Return every name that a translation to the runtime may have."""
    target = runtime.target
    operators = [*target.operators.items(), *(target.unpooler.operators.items() if target.unpooler else ())]
    pairs = [(operator, name) for operator, names in operators for name in names.split()]
    return {*dict(operators), *(name for _, name in pairs), *(".".join(pair) for pair in pairs)}


def foreign_names(limits: Limits, to: Runtime) -> list[str]:
    """Return the avoided names that only other runtimes have, and refuse any that may be misspelt.

    A misspelt name is in no graph, so it would look as if it had been avoided.
    """
    known, foreign = vocabulary(to), []
    for name in limits.avoid:
        if name in known:
            continue
        if not _nearest(name, known, _NEARLY_ALIKE) and any(name in vocabulary(one) for one in RUNTIMES.values()):
            foreign.append(name)
            continue
        meant = _nearest(name, known, cutoff=0.7)
        hint = f"did you mean {meant}?" if meant else f"the operators are {', '.join(to.target.operators)}."
        raise PoolError("avoid", f"avoid has {shown(name)}, which no translation to {to.name} has; {hint}")
    return foreign

"""The backward pass: `gradient` and `unpool`."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from .._arrays.dispatch import as_array, cells_of, is_lazy
from .._arrays.operation import cached_by_keywords
from .._arrays.plan import thread_count, with_own_keywords
from .._kernels import RecentJobs
from .._layer.params import Keywords
from .._layer.unpooling import UnpoolKeywords
from .._types import Array
from .gradient import Gradient
from .unpooling import Unpooling

_recent_gradients = cached_by_keywords(lambda _: RecentJobs())
_recent_unpoolings = cached_by_keywords(lambda _: RecentJobs())


def _applied(
    kind: type[Gradient | Unpooling], first: Any, second: Any, out: Any, threads: Any, keywords: Any, recent: RecentJobs
) -> Any:
    """Run an operation. Its second input stays lazy only if the first is. A job that can run again is remembered."""
    name = kind.input_names[1]
    inputs = {"input": first, name: cells_of(second, name) if is_lazy(first) else as_array(second, name)}
    operation = kind.resolver(keywords)(inputs)
    result = operation.apply(inputs, out, thread_count(threads))
    if out is None and not is_lazy(first) and result.size and operation.reads(first, inputs[name]):
        recent.remember(operation.job(first, inputs[name], result), first, inputs[name], result)
    return result


def gradient(
    x: Any, output_gradient: Any, *, out: Array | None = None, threads: int | None = None, **keywords: Unpack[Keywords]
) -> Any:
    """Return the gradient of `pool(x, **keywords)` with respect to `x`, as the framework named by `dialect` would.

    `output_gradient` has the shape of the layer's output, and is cast to the type of `x`, which must be a float type.
    The result has the shape and the type of `x`. `out` and `threads` are as in `pool`.
    docs/reference/backward.md has the rules.
    """
    given: Any = keywords
    if type(x) is not np.ndarray:
        x, own = with_own_keywords(x, keywords)
        given = given | own
    recent = _recent_gradients(given)
    result = recent(x, output_gradient, threads) if out is None else None
    return _applied(Gradient, x, output_gradient, out, threads, given, recent) if result is None else result


def as_output(own: Mapping[str, Any]) -> dict[str, Any]:
    """A quantized tensor of pooled values knows the scale and the zero point of the layer's output."""
    return {name.replace("input_", "output_"): value for name, value in own.items()}


def unpool(
    y: Any, indices: Any, *, out: Array | None = None, threads: int | None = None, **keywords: Unpack[UnpoolKeywords]
) -> Any:
    """Return zeros of `output_shape`, with the values `y` where `indices` point.

    The keywords are those of the max or min that gave both, and `dialect` says how the indices are numbered. By default
    `output_shape` is the least shape that pools to that of `y`. An index outside it is refused with a PoolError that
    gives its position, before anything is written. `out` and `threads` are as in `pool`.
    """
    given: Any = keywords
    if type(y) is not np.ndarray:
        y, own = with_own_keywords(y, {})
        given = as_output(own) | {name: value for name, value in given.items() if value is not None}
    recent = _recent_unpoolings(given)
    result = recent(y, indices, threads) if out is None else None
    return _applied(Unpooling, y, indices, out, threads, given, recent) if result is None else result

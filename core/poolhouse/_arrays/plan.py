"""Plan and pool: from a call to a cached job."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from .._errors import refusal
from .._kernels import Caller, fingerprint
from .._layer.layer import Layer, Resolver, checked
from .._layer.params import Keywords
from .._machine import MOST_THREADS
from .._types import Array, is_a, type_of
from .cf import explaining_nodata
from .execute import as_result, execute
from .tensors import with_own_keywords


def thread_count(threads: Any) -> int | None:
    if threads is None or (type(threads) is int and 1 <= threads <= MOST_THREADS):
        return threads
    if isinstance(threads, bool) or not isinstance(threads, int | np.integer) or threads < 1:
        raise refusal("threads", "a positive integer", threads)
    return min(operator.index(threads), MOST_THREADS)


class Plan(Caller):
    """A pooling layer, checked once and called many times: `Plan(**params)(x, out=None, threads=None)`.

    One plan serves inputs of any size and type, from any number of threads. The parameters, the arguments of a call
    and its result are those of `pool`.
    """

    __module__ = "poolhouse"  # what a pickle records, so it must be the public name

    def __init__(self, /, **keywords: Unpack[Keywords]) -> None:
        self._params = checked(keywords)
        self._layer = functools.lru_cache(64)(Resolver(self._params))

    def _keywords(self) -> dict[str, Any]:
        return self._params.model_dump(exclude_unset=True)

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in self._keywords().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Plan, **self._keywords()), ()

    def _layer_of(self, x: Array) -> Layer:
        return self._layer(x.shape, type_of(x))

    def _call(self, x: Any, out: Any, threads: Any) -> Any:
        threads = thread_count(threads)
        if type(x) is not np.ndarray:
            if is_a(x, "dask.array", "Array"):
                return self._call_lazily(x, out, threads)
            x, own = with_own_keywords(x, given := self._keywords())
            if own:
                with explaining_nodata("nodata" in own and "nodata" not in given):
                    return plan_for(given | own)(x, out, threads)
        return as_result(execute(self._layer_of(x), x, out, threads, self._remember))

    def _call_lazily(self, x: Any, out: Any, threads: int | None) -> Any:
        from .dask import pool_lazily  # noqa: PLC0415 - Dask is optional

        if out is not None:
            raise refusal("out", "unset for a Dask array, whose result is lazy", type(out).__name__)
        return as_result(pool_lazily(x, self._params, threads))


_plans: dict[Any, Plan] = {}


def plan_for(keywords: Any) -> Plan:
    """The plan of these parameters, from a bounded cache."""
    key = fingerprint(keywords)
    plan = _plans.get(key)
    if plan is None:
        plan = Plan(**keywords)
        if key is not None:
            if len(_plans) >= 256:
                _plans.clear()
            _plans[key] = plan
    return plan


def resolver(keywords: dict[str, Any]) -> Callable[[Array], Layer]:
    """Check the parameters now, and give the layer once the input is there. Both steps are cached."""
    return plan_for(keywords)._layer_of


def pool(x: Any, *, out: Array | None = None, threads: int | None = None, **keywords: Unpack[Keywords]) -> Any:
    """Pool an array as the framework named by `dialect` would: `pool(x, op="max", ksize=3, strides=2)`.

    Returns an array, or `(values, indices)` with `return_indices`; both are lazy if `x` is a Dask array. `out` receives
    the values. `threads` caps the threads used, and never changes the result. Raises PoolError, which names the
    parameter at fault. docs/library.md describes every parameter.
    """
    return plan_for(keywords)(x, out, threads)

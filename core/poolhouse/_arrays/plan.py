"""Plan and pool: from a call to a cached job."""

import functools
import operator
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from .._errors import refusal
from .._kernels import Caller
from .._layer.layer import Resolver, checked
from .._layer.params import Keywords
from .._machine import MOST_THREADS
from .._types import Array, type_of
from .cf import Decoding, attributes_of, explaining_nodata
from .dispatch import cells_of, is_lazy, keywords_of
from .execute import Pooling
from .operation import cached_by_keywords


def with_own_keywords(x: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the cells of `x` as a NumPy or Dask array, and the keywords that `x` adds to those given."""
    own, attributes, cells = keywords_of(x, given), attributes_of(x), cells_of(x)
    if not attributes:
        return cells, own
    decoding = Decoding.of(attributes, cells.dtype, given.get("nodata"))
    return decoding.decoded(cells), {} if decoding.nodata is None else {"nodata": decoding.nodata}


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

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in self._params.stated.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Plan, **self._params.stated), ()

    def _call(self, x: Any, out: Any, threads: Any) -> Any:
        threads = thread_count(threads)
        if type(x) is not np.ndarray:
            x, own = with_own_keywords(x, given := self._params.stated)
            if own:
                with explaining_nodata("nodata" in own and "nodata" not in given):
                    return plan_for(given | own)(x, out, threads)
        remember = None if is_lazy(x) else self._remember
        return Pooling(self._layer(x.shape, type_of(x)), remember=remember).apply({"input": x}, out, threads)


plan_for = cached_by_keywords(lambda keywords: Plan(**keywords))


def pool(x: Any, *, out: Array | None = None, threads: int | None = None, **keywords: Unpack[Keywords]) -> Any:
    """Pool an array as the framework named by `dialect` would: `pool(x, op="max", ksize=3, strides=2)`.

    Returns an array, or `(values, indices)` with `return_indices`; both are lazy if the cells of `x` are in Dask or
    Zarr, unless `out` is given to receive the values. `threads` caps the threads used, and never changes the result.
    Raises PoolError, which names the parameter at fault. docs/reference/library.md describes every parameter.
    """
    return plan_for(keywords)(x, out, threads)

"""Plan and pool: from a call to a cached job."""

import functools
import operator
import sys
from typing import Any, Unpack

import numpy as np

from ._errors import refusal
from ._kernels import driver
from ._kernels.planner import bind
from ._layer import Layer, checked, resolve
from ._machine import MEMORY_BYTES
from ._params import Keywords, Params
from ._types import DTYPES, Array, as_array, type_name

_Shape = tuple[int, ...]


def _prepare(
    params: Params, shape: _Shape, in_type: str, strides: _Shape, out_strides: _Shape | None
) -> driver.Binding:
    return bind(resolve(params, shape, in_type), strides, out_strides)


def _usable(array: Array) -> bool:
    return array.dtype.isnative and min(array.strides) >= 0


def _check_out(out: Any, layer: Layer) -> None:
    if not isinstance(out, np.ndarray):
        raise refusal("out", "a NumPy array", type(out).__name__)
    if out.shape != layer.output_shape or out.dtype.name != layer.arithmetic.out_type:
        wanted = f"{layer.arithmetic.out_type} of shape {list(layer.output_shape)}"
        raise refusal("out", wanted, f"{out.dtype.name} of shape {list(out.shape)}")
    if not out.flags.writeable:
        raise refusal("out", "writable", "a read-only array")


def _thread_count(threads: Any) -> int | None:
    if threads is None:
        return None
    if isinstance(threads, bool) or not isinstance(threads, int | np.integer) or threads < 1:
        raise refusal("threads", "a positive integer", threads)
    return min(operator.index(threads), driver.MOST_THREADS)


class Plan(driver.Caller):
    """A pooling layer, checked once and called many times: `Plan(**params)(x, out=None, threads=None)`.

    One plan serves inputs of any size and type, from any number of threads. The parameters, the arguments of a call
    and its result are those of `pool`.
    """

    def __init__(self, **params: Unpack[Keywords]) -> None:
        self._params = checked(params)
        self._layer = functools.lru_cache(64)(functools.partial(resolve, self._params))
        self._binding = functools.lru_cache(64)(functools.partial(_prepare, self._params))

    def _keywords(self) -> dict[str, Any]:
        return self._params.model_dump(exclude_unset=True)

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in self._keywords().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Plan, **self._keywords()), ()

    def _call(self, x: Any, out: Any, threads: Any) -> Any:
        threads = _thread_count(threads)
        if isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ())):
            from ._dask import pool_lazily  # noqa: PLC0415 - Dask is optional

            if out is not None:
                raise refusal("out", "unset for a Dask array, whose result is lazy", type(out).__name__)
            return pool_lazily(x, self._params, threads)
        if isinstance(x, np.ma.MaskedArray):
            raise refusal("input", "a plain array (fill its masked cells first)", "a masked array")
        x = as_array(x)
        in_type = type_name(x.dtype)
        layer = self._layer(x.shape, in_type)
        if out is not None:
            _check_out(out, layer)
        if (out is None or layer.numbering) and layer.output_bytes > MEMORY_BYTES:
            raise layer.too_large("bytes of output", layer.output_bytes, MEMORY_BYTES)
        if x.size == 0:
            out = np.empty(layer.output_shape, DTYPES[layer.arithmetic.out_type]) if out is None else out
            return (out, np.empty(out.shape, np.int64)) if layer.numbering else out
        if not _usable(x):
            x = np.array(x, DTYPES[in_type], order="C")
        target = out if out is not None and _usable(out) and not np.may_share_memory(x, out) else None
        binding = self._binding(x.shape, in_type, x.strides, None if target is None else target.strides)
        self._remember(binding)
        result = binding.run(x, target, threads)
        if out is None or target is not None:
            return result
        out[...] = result[0] if layer.numbering else result
        return (out, result[1]) if layer.numbering else out


_plans: dict[Any, Plan] = {}


def plan_for(params: Any) -> Plan:
    """The plan of these parameters, from a bounded cache."""
    key = driver.fingerprint(params)
    plan = _plans.get(key)
    if plan is None:
        plan = Plan(**params)
        if key is not None:
            if len(_plans) >= 256:
                _plans.clear()
            _plans[key] = plan
    return plan


def pool(x: Any, *, out: Array | None = None, threads: int | None = None, **params: Unpack[Keywords]) -> Any:
    """Pool an array as the framework named by `dialect` would: `pool(x, op="max", ksize=3, strides=2)`.

    Returns an array, or `(values, indices)` with `return_indices`; both are lazy if `x` is a Dask array. `out` receives
    the values. `threads` caps the threads used, and never changes the result. Raises PoolError, which names the
    parameter at fault. docs/parameters.md describes every parameter.
    """
    return plan_for(params)(x, out, threads)

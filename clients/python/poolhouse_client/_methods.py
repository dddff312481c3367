"""The methods of both clients, each written once as a flow."""

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Literal, ParamSpec, Unpack

from numpy.typing import DTypeLike

from . import _downsampling, _flows, _layers, _models, _operations, _wire
from ._base import Base
from ._flows import Flow, T
from ._keywords import Keywords, UnpoolKeywords
from ._models import Model
from ._tensors import values_and_indices
from ._wire import Array

P = ParamSpec("P")
Shape = Sequence[int | None]
Report = Flow[dict[str, Any]]


def blocking(method: Callable[Concatenate[Any, P], Flow[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def run(self: Any, /, *args: P.args, **keywords: P.kwargs) -> Any:
        return self._run(method(self, *args, **keywords))

    return run


def awaited(method: Callable[Concatenate[Any, P], Flow[T]]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def run(self: Any, /, *args: P.args, **keywords: P.kwargs) -> Any:
        return await self._run(method(self, *args, **keywords))

    return run


def _stated(**fields: Any) -> dict[str, Any]:
    """Leave out the fields that are unset or false, as an older service refuses those that it does not know."""
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def pool(
    self: Base, /, x: Any, *, out: Array | None = None, progress: bool = False, **params: Unpack[Keywords]
) -> Flow[Any]:
    """Pool an array, a nested list or a CPU tensor. Returns an array, or `(values, indices)` with `return_indices`.

    A large batch is split, sent side by side and joined, with a bar if `progress`. With a memory-mapped `x` and `out`,
    memory stays flat. If the call fails, `out` may be partly written.
    """
    return _operations.pool(x, out, params, self._concurrency, progress)


def gradient(
    self: Base,
    /,
    x: Any,
    output_gradient: Any,
    *,
    out: Array | None = None,
    progress: bool = False,
    **params: Unpack[Keywords],
) -> Flow[Array]:
    """Return the gradient of `pool(x, **params)` with respect to `x`, in the shape and the type of `x`.

    `output_gradient` has the shape of the layer's output. A large batch is split, as in `pool`.
    """
    return _operations.gradient(x, output_gradient, out, params, self._concurrency, progress)


def unpool(
    self: Base,
    /,
    y: Any,
    indices: Any,
    *,
    out: Array | None = None,
    progress: bool = False,
    **params: Unpack[UnpoolKeywords],
) -> Flow[Array]:
    """Return zeros of `output_shape`, with the values `y` where `indices` point.

    `params` are those of the max or min that gave both, and `dialect` says how the indices are numbered. A large batch
    is split as in `pool`, unless an index points into another item of it.
    """
    return _operations.unpool(y, indices, out, params, self._concurrency, progress)


def downsample(
    self: Base,
    /,
    x: Any,
    factors: float | Sequence[float] | Mapping[Any, float] | None = None,
    *,
    output_shape: int | Sequence[int | None] | Mapping[Any, int] | None = None,
    op: str = "avg",
    weights: Any = None,
    edge: str = "partial",
    nodata: float | None = None,
    min_valid: int = 1,
    output_dtype: DTypeLike | None = None,
    out: Array | None = None,
    progress: bool = False,
) -> Flow[Array]:
    """Give one value for each block of `factors` cells, or reduce `x` to `output_shape`. The result is a NumPy array.

    A DataArray's factors, shape and weights may be given by the names of its axes.

    A large input is split between blocks, sent side by side and joined, with a bar if `progress`. With a memory-mapped
    `x` and `out`, memory stays flat. If the call fails, `out` may be partly written.
    """
    params: dict[str, Any] = {
        "op": op,
        "edge": edge,
        "nodata": nodata,
        "min_valid": min_valid,
        "output_dtype": output_dtype,
    }
    params |= {"factors": factors, "output_shape": output_shape}
    return _downsampling.downsample(x, weights, out, params, self._concurrency, progress)


def output_shape(self: Base, /, shape: Shape, dtype: DTypeLike = "float32", **params: Unpack[Keywords]) -> Report:
    """Return the output's `shape` and `dtype`, the resolved `params` and `warnings`. None is an unknown size."""
    return _flows.post("shape", {**params, "input": {"shape": shape, "dtype": dtype}})


def explain(
    self: Base, /, x: Any, *, index: int | Sequence[int], output_gradient: Any = None, **params: Unpack[Keywords]
) -> Report:
    """Return the `value` of one output element, the `cells` of its window and the `steps` that lead to it.

    With `output_gradient`, `index` is a cell of `x`, and the answer has its gradient and the `windows` that gave it.
    """
    return _flows.with_tensors("explain", {**params, "index": index}, input=x, output_gradient=output_gradient)


def compare(
    self: Base,
    /,
    x: Any,
    *,
    dialects: str | Sequence[str] | None = None,
    expected: Any = None,
    printed: Literal["both", "input", "expected", "neither"] | None = None,
    output_gradient: Any = None,
    indices: Any = None,
    **params: Unpack[UnpoolKeywords],
) -> Report:
    """Say which dialects agree and why the others do not. With `expected`, give its `matches` or its `slips`.

    `expected` is your own output, or a pair of that and its indices. `printed` names the sides whose floats a
    printout may have rounded; by default, both.

    With `output_gradient` it compares `gradient`. With `indices` it compares `unpool` of the values `x`, and takes
    `output_shape`. `expected` is then your own kernel's result.
    """
    is_forward = output_gradient is None and indices is None
    values, expected_indices = values_and_indices(expected, is_forward and params.get("return_indices"))
    tensors = {"input": x, "output_gradient": output_gradient, "indices": indices}
    fields = {**params, "dialects": dialects} | ({} if printed is None else {"printed": printed})
    return _flows.with_tensors("compare", fields, **tensors, expected=values, expected_indices=expected_indices)


def vectors(
    self: Base,
    /,
    shape: Shape,
    dtype: DTypeLike = "float32",
    *,
    count: int | None = None,
    seed: int = 0,
    backward: bool = False,
    **params: Unpack[Keywords],
) -> Report:
    """Make test vectors: `inputs`, `outputs` (and `indices`) by case, with their `catches`, `misses` and `notes`.

    With `backward` they are for a kernel that is also given `output_gradients`, and `outputs` are its gradients.
    """
    fields = {**params, "count": count, "seed": seed, "input": {"shape": shape, "dtype": dtype}}
    fields |= _stated(backward=backward)
    return _wire.with_arrays((yield _wire.json_call("vectors", fields)))


def translate(
    self: Base,
    /,
    shape: Shape,
    dtype: DTypeLike = "float32",
    *,
    to: str,
    integer_only: bool | None = None,
    avoid: Sequence[str] | None = None,
    unpool: bool = False,
    output_shape: Sequence[int] | None = None,
    **params: Unpack[Keywords],
) -> Report:
    """Write the layer in the framework `to`: its `operators`, a `snippet`, whether it is `exact`, and `reasons`.

    With `integer_only`, it has no float operator. `avoid` names attributes or operators that it must not have.
    With `unpool`, `shape` is that of the pooled values, and the snippet defines `unpool(y, indices)`.
    """
    more = _stated(integer_only=integer_only, avoid=avoid, unpool=unpool, output_shape=output_shape)
    return _flows.post("translate", {**params, **more, "to": to, "input": {"shape": shape, "dtype": dtype}})


def parse(
    self: Base,
    text: Any = None,
    *,
    dialect: str | None = None,
    operator: str | int | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> Report:
    """Read a framework's layer, given as an object, as text, or as an operator and attributes, into `params`."""
    parts = _layers.plain({"dialect": dialect, "operator": operator, "attributes": attributes})
    return _flows.post("parse", {"text": _layers.as_text(text)} | parts)


def audit(self: Base, /, model: Model, *, to: str | Sequence[str] | None = None) -> Report:
    """Judge the pooling `layers` of a model file, given by path or as bytes, in the runtimes `to`."""
    return _models.audit(model, to)


def diff(self: Base, /, source: Model, port: Model) -> Report:
    """Pair the pooling layers of two model files. The answer has the `pairs`, whether all are `exact`, and a `summary`.

    Pooling that has no sure partner is `unpaired`, and what cannot be read is `skipped`.
    """
    return _models.diff(source, port)


def fix(self: Base, /, port: Model, *, like: Model, integer_only: bool = False) -> Report:
    """Rewrite the pooling of an `.onnx` or `.tflite` port, so that it gives the answers of the model `like`.

    The answer has the new `model` as bytes, the `changes`, and what is `left`. With `integer_only`, no form that needs
    floats is written. Files of `external_data` are not sent, so put the new model where it finds them.
    """
    return _models.fix(port, like, integer_only)


def info(self: Base) -> Report:
    """Return the service's version, instruction set, threads and `limits`."""
    return _wire.document((yield _wire.Call("GET", "info")))


def metrics(self: Base) -> Flow[str]:
    """Return the service's Prometheus metrics, as text."""
    return str((yield _wire.Call("GET", "metrics")).text)


def healthy(self: Base) -> Flow[bool]:
    """Return whether the service is alive."""
    return _flows.probe("healthz")


def ready(self: Base) -> Flow[bool]:
    """Return whether the service wants requests."""
    return _flows.probe("readyz")

"""POST /pool, /downsample, /gradient and /unpool. Each route follows from its operation."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from poolhouse._internal import Downsampling, Gradient, Operation, Pooling, Unpooling

from .._exchange import answer
from .._schemas import answers, routes
from . import tensors

router = APIRouter()


def _forms(kind: type[Operation]) -> str:
    names = " and ".join(f"`{name}`" for name in (*kind.input_names, *kind.optional_names))
    file = f"an `.npz` file of {names}" if len(kind.input_names) > 1 else "a `.npy` file"
    file += f" (or an `.npz` file of {names})" * bool(kind.optional_names)
    return f"Send JSON, or for a large tensor {file}, with the parameters in the query. The answer has the same form."


def _route(kind: type[Operation], body: type, about: str, examples: Any) -> Callable[[Request], Awaitable[Response]]:
    prepare, described = functools.partial(tensors.prepare, kind), routes.of_operation(kind, body, examples)

    @router.post(f"/{kind.name}", name=kind.name, description=f"{about}\n\n{_forms(kind)}", **described)
    async def route(request: Request) -> Response:
        return await answer(request, prepare)

    return route


pool = _route(
    Pooling,
    answers.PoolAnswer,
    "Pool a tensor as the framework named by `dialect` would. A binary answer with indices is an `.npz`.",
    routes.POOL_EXAMPLES,
)
_route(
    Downsampling,
    answers.DownsampleAnswer,
    "Give one value for each block of `factors` cells, or reduce the input to `output_shape`.",
    routes.DOWNSAMPLE_EXAMPLES,
)
_route(
    Gradient,
    answers.GradientAnswer,
    "Give the gradient of a layer with respect to its input, as the framework named by `dialect` would.",
    routes.GRADIENT_EXAMPLES,
)
_route(
    Unpooling,
    answers.UnpoolAnswer,
    "Give zeros of `output_shape`, with the values of `input` where `indices` point. `dialect` says how those count.",
    routes.UNPOOL_EXAMPLES,
)

"""POST /pool and POST /downsample. Each route follows from its operation."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from poolhouse._internal import Downsampling, Operation, Pooling

from .._exchange import answer
from .._schemas import answers, routes
from . import tensors

router = APIRouter()

_FORMS = (
    "A JSON body holds the tensor and the parameters. A `.npy` or raw body is the tensor, and the parameters go in the "
    "query. The answer takes the request's form unless `Accept` names another."
)


def _route(kind: type[Operation], body: type, about: str, examples: Any) -> Callable[[Request], Awaitable[Response]]:
    prepare, described = functools.partial(tensors.prepare, kind), routes.of_operation(kind, body, examples)

    @router.post(f"/{kind.name}", name=kind.name, description=f"{about}\n\n{_FORMS}", **described)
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
    "Give one value for each block of `factors` cells, by NumPy's habits and no framework's.",
    routes.DOWNSAMPLE_EXAMPLES,
)

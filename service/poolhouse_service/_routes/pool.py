"""POST /pool."""

from fastapi import APIRouter, Request, Response

from poolhouse._internal import Array, Layer, execute, resolver

from .._exchange import Exchange, Work, answer
from .._schemas import routes
from . import tensors

router = APIRouter()


def compute(layer: Layer, x: Array, threads: int) -> dict[str, Array]:
    return execute(layer, x, None, threads)


def _prepare(exchange: Exchange) -> Work:
    return tensors.prepare(exchange, resolver, compute)


@router.post("/pool", **routes.POOL)
async def pool(request: Request) -> Response:
    """Pool a tensor as the framework named by `dialect` would.

    A JSON body holds the tensor and the parameters. A `.npy` or raw body is the tensor, and the parameters go in the
    query. The answer takes the request's form unless `Accept` names another; a binary answer with indices is an `.npz`.
    """
    return await answer(request, _prepare)

"""POST /downsample."""

from collections.abc import Callable
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from poolhouse._internal import DTYPES, Array, Downsampling, checked_downsample, checkpoint, downsample_in_blocks

from .._exchange import Exchange, Work, answer
from .._schemas import routes
from . import tensors

router = APIRouter()


def _resolver(keywords: dict[str, Any]) -> Callable[[Array], Downsampling]:
    params = checked_downsample(keywords)
    return lambda x: Downsampling(params, x.shape, x.dtype)


def _compute(downsampling: Downsampling, x: Array, threads: int) -> dict[str, Array]:
    """The output starts cleared, as its memory was another caller's."""
    output = np.zeros(downsampling.output_shape, DTYPES[downsampling.tensor_types["output"]])
    for _ in downsample_in_blocks(downsampling, x, output, threads):
        checkpoint()
    return {"output": output}


def _prepare(exchange: Exchange) -> Work:
    return tensors.prepare(exchange, _resolver, _compute)


@router.post("/downsample", **routes.DOWNSAMPLE)
async def downsample(request: Request) -> Response:
    """One value for each block of `factors` cells, by NumPy's habits and no framework's.

    A JSON body holds the tensor and the parameters. A `.npy` or raw body is the tensor, and the parameters go in the
    query. The answer takes the request's form unless `Accept` names another.
    """
    return await answer(request, _prepare)

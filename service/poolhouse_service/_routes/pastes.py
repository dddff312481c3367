"""POST /tensor, which reads a tensor from the text that someone pasted."""

from fastapi import APIRouter, Request, Response

from poolhouse._internal import files, unknown_name

from .._exchange import Exchange, Reply, Work, answer
from .._problems import too_large
from .._schemas import routes
from .._wire.forms import JSON
from .._wire.json_out import tensor_pieces

router = APIRouter()
_LONGEST_TEXT = 4 << 20
_TEXT_COPIES = 64
"""The most memory that a byte of text takes, with its copies and with its words as Python objects."""


def _prepare(exchange: Exchange) -> Work:
    keywords = exchange.query_keywords()
    dtype = keywords.pop("dtype", None)
    for name in keywords:
        raise unknown_name(name, ["dtype"])
    if (size := len(exchange.body)) > _LONGEST_TEXT:
        raise too_large("text", f"it has {size} bytes", _LONGEST_TEXT, "fixed")
    exchange.share.take(_TEXT_COPIES * size, "text")
    return Work(lambda: Reply(tensor_pieces(files.read_grid(bytes(exchange.body), dtype), as_base64=False), JSON))


@router.post("/tensor", **routes.TENSOR)
async def tensor(request: Request) -> Response:
    """Read rows of numbers, a library's printout or a C array, as an `input` for the other routes."""
    return await answer(request, _prepare)

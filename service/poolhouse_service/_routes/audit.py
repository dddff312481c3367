"""POST /audit."""

from fastapi import APIRouter, Request, Response

from poolhouse._internal import Audit, Meter, json_pieces, unknown_name

from .._admission import Share
from .._exchange import Exchange, Reply, Work, answer
from .._problems import Problem, too_large
from .._schemas import routes
from .._wire.forms import JSON

router = APIRouter()
_TEXT_COPIES = 8
"""A layer's report takes this many times the memory of its JSON, as it is also held as Python objects."""


class _Meter(Meter):
    """This meter holds the cost of a whole model against the request's limits."""

    def __init__(self, share: Share) -> None:
        self._share, self._taps = share, 0

    def keep(self, size: int) -> None:
        self._share.take(size, "model")

    def borrow(self, size: int) -> None:
        self._share.borrow(size, "model")

    def count(self, cells: int) -> None:
        self._taps += cells
        if self._taps > (limit := self._share.settings.max_taps):
            raise too_large("model", f"its layers need at least {self._taps} taps", limit, "max_taps")


def _report(exchange: Exchange, to: list[str] | None) -> Reply:
    meter, pieces = _Meter(exchange.share), []
    try:
        for piece in json_pieces(Audit(exchange.body, to, meter).answer()):
            meter.keep(_TEXT_COPIES * len(piece))
            pieces.append(piece)
    finally:
        exchange.share.repay()
    return Reply(pieces, JSON)


def _prepare(exchange: Exchange) -> Work:
    keywords = exchange.query_keywords()
    to = keywords.pop("to", None)
    for name in keywords:
        raise unknown_name(name, ["to"])
    if exchange.header(b"content-type").lower().startswith("multipart/"):
        raise Problem(415, "Content-Type", "The body must be the model file itself, as curl --data-binary sends it.")
    return Work(lambda: _report(exchange, to and [name.strip() for name in to.split(",")]))


@router.post("/audit", **routes.AUDIT)
async def audit(request: Request) -> Response:
    """Move each pooling layer of a model to other runtimes: whose answer changes, why, and what to write instead.

    The body is the model's file. Nothing in it is executed.
    """
    return await answer(request, _prepare, will_borrow=True)

"""POST /audit, /diff and /fix, which take model files."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from poolhouse._internal import Audit, Meter, diff_within, fix_within, json_pieces, refusal, renaming, unknown_name

from .._admission import Share
from .._exchange import Exchange, Reply, Work, answer
from .._problems import Problem, too_large
from .._schemas import routes
from .._wire.binary import Piece
from .._wire.forms import JSON
from .._wire.json_out import base64_pieces
from .._wire.parts import read_parts

router = APIRouter()
_TEXT_COPIES = 8
"""A layer's report takes this many times the memory of its JSON, as it is also held as Python objects."""


class _Meter(Meter):
    """This meter holds the cost of a request's models against its limits."""

    def __init__(self, share: Share) -> None:
        self._share, self._taps = share, 0

    def keep(self, size: int) -> None:
        with self._share.refusing():
            self._share.take(size, "model")

    def borrow(self, size: int) -> None:
        with self._share.refusing():
            self._share.borrow(size, "model")

    def count(self, cells: int) -> None:
        self._taps += cells
        if self._taps > (limit := self._share.settings.max_taps):
            raise too_large("model", f"its layers need at least {self._taps} taps", limit, "max_taps")


@contextlib.contextmanager
def _metered(share: Share) -> Iterator[Meter]:
    try:
        yield _Meter(share)
    finally:
        share.repay()


def _encoded(report: Mapping[str, Any], meter: Meter) -> list[Piece]:
    pieces: list[Piece] = []
    for piece in json_pieces(report):
        meter.keep(_TEXT_COPIES * len(piece))
        pieces.append(piece)
    return pieces


def _query(exchange: Exchange, *known: str) -> dict[str, Any]:
    keywords = exchange.query_keywords()
    for name in keywords:
        if name not in known:
            raise unknown_name(name, list(known))
    return keywords


def _two_models(exchange: Exchange) -> list[memoryview]:
    return read_parts(exchange.body, exchange.header(b"content-type"), routes.MODEL_PARTS)


def _audit(exchange: Exchange) -> Work:
    to = _query(exchange, "to").get("to")
    if exchange.header(b"content-type").lower().startswith("multipart/"):
        raise Problem(415, "Content-Type", "The body must be the model file itself, as curl --data-binary sends it.")

    def run() -> Reply:
        with _metered(exchange.share) as meter:
            audited = Audit(exchange.body, to and [name.strip() for name in to.split(",")], meter)
            return Reply(_encoded(audited.answer(), meter), JSON)

    return Work(run)


def _diff(exchange: Exchange) -> Work:
    for name in exchange.query_keywords():
        raise Problem(422, name[:60], "The query must be empty, as this route has no parameters.")

    def run() -> Reply:
        source, port = _two_models(exchange)
        with _metered(exchange.share) as meter, renaming(model="port"):
            return Reply(_encoded(diff_within(source, port, meter), meter), JSON)

    return Work(run)


def _fix(exchange: Exchange) -> Work:
    integer_only = _query(exchange, "integer_only").get("integer_only", False)
    if not isinstance(integer_only, bool):
        raise refusal("integer_only", "true or false", integer_only)

    def run() -> Reply:
        source, port = _two_models(exchange)
        with _metered(exchange.share) as meter, renaming(model="port", like="source"):
            meter.keep(len(port))  # for the new model, which is about as large
            report: dict[str, Any] = {**fix_within(port, source, integer_only, meter)}
            model = report.pop("model")
            meter.borrow(0)
            meter.keep(max(len(model) - len(port), 0) + 4 * (len(model) + 2) // 3)  # and for its base64
            *pieces, last = _encoded(report, meter)
            return Reply([*pieces, last[:-1], b', "model": "', *base64_pieces(memoryview(model)), b'"}'], JSON)

    return Work(run)


@router.post("/audit", **routes.AUDIT)
async def audit(request: Request) -> Response:
    """Move each pooling layer of a model to other runtimes: whose answer changes, why, and what to write instead.

    The body is the model's file. Nothing in it is executed.
    """
    return await answer(request, _audit, will_borrow=True)


@router.post("/diff", **routes.DIFF)
async def diff(request: Request) -> Response:
    """Pair the pooling layers of two models, and say for each pair whether the port gives the source's answer."""
    return await answer(request, _diff, will_borrow=True)


@router.post("/fix", **routes.FIX)
async def fix(request: Request) -> Response:
    """Rewrite the pooling of an `.onnx` or `.tflite` port, so that it gives the source's answers."""
    return await answer(request, _fix, will_borrow=True)

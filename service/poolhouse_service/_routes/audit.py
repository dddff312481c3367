"""POST /audit."""

from fastapi import APIRouter, Request, Response

from poolhouse._door import Audit, files, unknown_name

from .._admission import Share
from .._exchange import Exchange, Reply, Work, answer
from .._problems import Problem, too_large
from .._schemas import routes
from .._wire.forms import JSON

router = APIRouter()
_FILE_COPIES = 2
"""The reader's own copy of the body, and what it parses from that."""
_CELL_BYTES = 64
"""For a cell of the largest batch that is tried: its making, its copies, and the outputs compared."""
_TEXT_COPIES = 8
"""A layer's report as Python objects, beside its JSON."""


class _Meter:
    """Holds the batches of a whole model against the limits. One batch is alive at a time."""

    def __init__(self, share: Share) -> None:
        self._share, self._taps, self._largest = share, 0, 0

    def __call__(self, cells: int) -> None:
        self._taps += cells
        if self._taps > (limit := self._share.settings.max_taps):
            raise too_large("model", f"its layers need at least {self._taps} taps", limit, "max_taps")
        if cells > self._largest:
            self._share.take(_CELL_BYTES * (cells - self._largest), "model")
            self._largest = cells


def _report(exchange: Exchange, to: list[str] | None) -> Reply:
    share = exchange.share
    share.take(_FILE_COPIES * len(exchange.body), "model")
    report = Audit(bytes(exchange.body), to, _Meter(share))
    pieces = [b'{"format":', files.as_json(report.format)]
    for name, entries in ((b"layers", report.layers()), (b"skipped", report.skipped)):
        pieces.append(b',"%s":[' % name)
        for at, entry in enumerate(entries):
            pieces.append(b"," * bool(at) + files.as_json(entry))
            share.take(_TEXT_COPIES * len(pieces[-1]), "model")
        pieces.append(b"]")
    return Reply([*pieces, b"}"], JSON)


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

    The body is a `.tflite` or `.onnx` file. Nothing in it is executed.
    """
    return await answer(request, _prepare)

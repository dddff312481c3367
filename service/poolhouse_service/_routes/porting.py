"""The routes that explain, compare, make vectors and translate. They take and give JSON."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

import poolhouse
from poolhouse._internal import (
    DTYPES,
    Array,
    CompareAnswer,
    Comparison,
    ExplainAnswer,
    Explanation,
    Params,
    ParseAnswer,
    ShapeAnswer,
    TranslateAnswer,
    Vectors,
    VectorsAnswer,
    checked,
    manifests,
    refusal,
    unknown_name,
)

from .._exchange import Exchange, Reply, Work, answer
from .._problems import Problem, too_large
from .._schemas import requests, routes
from .._wire.binary import native
from .._wire.forms import JSON, ZIP, answer_form, form_of
from .._wire.json_in import Document
from .._wire.json_out import report_pieces

router = APIRouter()

_RUNS_PER_CASE = 4
"""A case counts as so many runs of its layer. The default max_taps then admits the most that the library makes."""
_ZIPPED_COPIES = 12
"""A zip file holds the cases compressed in four formats, while one format is in memory as text."""
_MOST_LISTED = 1 << 17


_Question = Callable[[Document, Exchange], Mapping[str, Any] | Reply]


def _prepare(question: _Question, exchange: Exchange) -> Work:
    exchange.refuse_query()
    if form_of(exchange.header(b"content-type"), exchange.body, b"") != JSON:
        raise Problem(415, "Content-Type", f"Content-Type must be {JSON} here; send a tensor's bytes as b64.")
    document = Document(exchange.body, exchange.share)

    def reply() -> Reply:
        found = question(document, exchange)
        return found if isinstance(found, Reply) else Reply(report_pieces(found), JSON)

    return Work(reply)


def _route(schema: dict[str, Any]) -> Callable[[_Question], None]:
    """Return a decorator that serves a function. Its name is the route's path, and its docstring the description."""

    def register(question: _Question) -> None:
        @router.post(f"/{question.__name__}", name=question.__name__, description=question.__doc__, **schema)
        async def endpoint(request: Request) -> Response:
            return await answer(request, lambda exchange: _prepare(question, exchange))

    return register


def _shape_and_type(document: Document) -> tuple[Any, str]:
    """Return the input's shape and type. Any data is ignored, so that the body of /pool can be sent as it is."""
    fields, dtype = document.described("input", document.fields.pop("input", None), ("shape", "dtype", "data", "b64"))
    return fields.get("shape"), dtype


def _params_and_input(document: Document) -> tuple[Params, Array]:
    tensor = document.fields.pop("input", None)
    return checked(document.fields), native(document.tensor("input", tensor)[0])


@_route(routes.SHAPE)
def shape(document: Document, exchange: Exchange) -> ShapeAnswer:
    """The output's shape and the padding actually applied, without data. An unknown size is null."""
    shape, dtype = _shape_and_type(document)
    checked(document.fields)  # first, or a field named like an argument would clash with it
    return poolhouse.output_shape(shape, dtype, **document.fields)


@_route(routes.EXPLAIN)
def explain(document: Document, exchange: Exchange) -> ExplainAnswer:
    """The window and the arithmetic behind one output element; with `output_gradient`, behind one cell's gradient."""
    index, given = document.fields.pop("index", None), document.fields.pop("output_gradient", None)
    params, x = _params_and_input(document)
    explanation = Explanation(params, x, None if given is None else document.beside(x, "output_gradient", given))
    exchange.share.admit(explanation.cost, 0)
    return explanation.answer(index)


@_route(routes.COMPARE)
def compare(document: Document, exchange: Exchange) -> CompareAnswer:
    """Who agrees on this input, and why the others do not; with `expected`, who gives that."""
    dialects, tensor = document.fields.pop("dialects", None), document.fields.pop("expected", None)
    indices = document.fields.pop("expected_indices", None)
    with_outputs, printed = document.fields.pop("outputs", None), document.fields.pop("printed", None)
    if not isinstance(with_outputs, bool | None):
        raise refusal("outputs", "true or false", with_outputs)
    params, x = _params_and_input(document)
    expected: Any = None if tensor is None else document.tensor("expected", tensor)[0]
    if indices is not None:
        if expected is None:
            raise refusal("expected", "given with expected_indices", None)
        expected = expected, document.tensor("expected_indices", indices)[0]
    comparison = Comparison(params, x, dialects, expected, printed)
    exchange.share.admit(comparison.layer.cost, comparison.bytes_per_output, runs=comparison.runs)
    exchange.share.take(comparison.input_bytes, "input")
    if with_outputs:
        if (cells := math.prod(comparison.layer.output_shape)) > _MOST_LISTED:
            raise refusal("outputs", f"false for an output of over {_MOST_LISTED} cells; /pool gives those", cells)
        exchange.share.take(comparison.listed_bytes, "outputs")
    return comparison.answer(bool(with_outputs))


@_route(routes.VECTORS)
def vectors(document: Document, exchange: Exchange) -> VectorsAnswer | Reply:
    """Few, directed cases for a layer, with its answers, and the faults that they expose.

    With `Accept: application/zip`, it is the folder that `poolhouse vectors` writes.
    """
    shape, dtype = _shape_and_type(document)
    count, seed = document.fields.pop("count", None), document.fields.pop("seed", None)
    params, seed = checked(document.fields), 0 if seed is None else seed
    made = Vectors(params, shape, dtype, count, seed)
    cells = math.prod(axis.size for axis in made.layer.axes.values())
    size, limit = made.cases * (cells * DTYPES[dtype].itemsize + made.layer.cost.output_bytes), exchange.share.settings
    taps, culprit = made.cases * made.layer.taps * _RUNS_PER_CASE, "count" if made.cases > 1 else "input"
    if size > limit.max_output_bytes:
        raise too_large(culprit, f"the cases have {size} bytes", limit.max_output_bytes, "max_output_bytes")
    if taps > limit.max_taps:
        raise too_large(culprit, f"the cases need {taps} taps", limit.max_taps, "max_taps")
    exchange.share.admit(made.layer.cost, 0)
    exchange.share.take(made.working_bytes + 2 * size, culprit)  # and the answer, as base64
    accept = exchange.header(b"accept")
    if "zip" not in accept.lower() or answer_form(accept, JSON, (ZIP,)) == JSON:  # any other Accept is ignored
        return made.answer()
    exchange.share.take(_ZIPPED_COPIES * size, culprit)
    given = params.stated
    resolved = poolhouse.output_shape(shape, dtype, **given)["params"]
    archive = manifests.zipped_vectors(
        made.answer(), {"params": given, "resolved": resolved, "count": count, "seed": seed}
    )
    return Reply([archive], ZIP, {"Content-Disposition": 'attachment; filename="vectors.zip"'})


@_route(routes.TRANSLATE)
def translate(document: Document, exchange: Exchange) -> TranslateAnswer:
    """The same layer as another framework's operators, with a snippet."""
    (shape, dtype), to = _shape_and_type(document), document.fields.pop("to", None)
    given = {name: document.fields.pop(name, None) for name in ("integer_only", "avoid")}
    limits: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    checked(document.fields)
    return poolhouse.translate(shape, dtype, to=to, **limits, **document.fields)


@_route(routes.PARSE)
def parse(document: Document, exchange: Exchange) -> ParseAnswer:
    """A line of MLIR, or a framework's operator and attributes, as parameters for /pool."""
    for name in document.fields:
        if name not in requests.ParseRequest.model_fields:
            raise unknown_name(name, list(requests.ParseRequest.model_fields))
    return poolhouse.parse(**document.fields)

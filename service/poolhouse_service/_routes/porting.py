"""The routes that explain, compare, make vectors and translate. They take and give JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

import poolhouse
from poolhouse._internal import (
    Array,
    CompareAnswer,
    ExplainAnswer,
    Explanation,
    ParseAnswer,
    ShapeAnswer,
    Tensors,
    TranslateAnswer,
    Unpooling,
    Vectors,
    VectorsAnswer,
    checked,
    comparison_of,
    manifests,
    refusal,
    unknown_name,
)

from .._budget import ALLOWANCE
from .._exchange import Exchange, Reply, Work, answer
from .._lanes import LONG_PART
from .._problems import Problem, too_large
from .._schemas import requests, routes
from .._settings import Settings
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
    if form_of(exchange.header(b"content-type"), exchange.body, b"") != JSON:
        raise Problem(415, "Content-Type", f"Content-Type must be {JSON} here; send a tensor's bytes as b64.")
    exchange.refuse_query()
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


def _check(keywords: dict[str, Any], unpools: bool) -> None:
    """Refuse a wrong parameter before any tensor is read. Only the library says when `output_shape` may be given."""
    if unpools:
        Unpooling.resolver(keywords)
    else:
        checked({name: value for name, value in keywords.items() if name != "output_shape"})


def _taken(document: Document, *names: str) -> dict[str, Any]:
    """Remove these fields from the body, and return those that are set."""
    fields = {name: document.fields.pop(name, None) for name in names}
    return {name: value for name, value in fields.items() if value is not None}


def _read(document: Document, fields: dict[str, Any]) -> tuple[Array, Tensors]:
    """Return the tensor `input`, and the others by name."""
    x = native(document.tensor("input", fields.get("input"))[0])
    return x, {name: document.beside(x, name, field) for name, field in fields.items() if name != "input"}


@_route(routes.SHAPE)
def shape(document: Document, exchange: Exchange) -> ShapeAnswer:
    """The output's shape and the padding actually applied, without data. An unknown size is null."""
    shape, dtype = _shape_and_type(document)
    checked(document.fields)  # first, or a field named like an argument would clash with it
    return poolhouse.output_shape(shape, dtype, **document.fields)


@_route(routes.EXPLAIN)
def explain(document: Document, exchange: Exchange) -> ExplainAnswer:
    """The window and the arithmetic behind one output element; with `output_gradient`, behind one cell's gradient."""
    index, tensors = document.fields.pop("index", None), _taken(document, "input", "output_gradient")
    params = checked(document.fields)
    x, beside = _read(document, tensors)
    explanation = Explanation(params, x, **beside)
    exchange.share.admit(explanation.cost, 0)
    return explanation.answer(index)


@_route(routes.COMPARE)
def compare(document: Document, exchange: Exchange) -> CompareAnswer:
    """Who agrees on this input, and why the others do not; with `expected`, who gives that.

    With `output_gradient` it compares the layer's gradient, and with `indices` its unpooling.
    """
    dialects, tensor = document.fields.pop("dialects", None), document.fields.pop("expected", None)
    indices = document.fields.pop("expected_indices", None)
    with_outputs, printed = document.fields.pop("outputs", None), document.fields.pop("printed", None)
    if not isinstance(with_outputs, bool | None):
        raise refusal("outputs", "true or false", with_outputs)
    tensors = _taken(document, "input", "output_gradient", "indices")
    _check(document.fields, unpools="indices" in tensors)
    x, beside = _read(document, tensors)
    expected: Any = None if tensor is None else document.tensor("expected", tensor)[0]
    if indices is not None:
        if expected is None:
            raise refusal("expected", "given with expected_indices", None)
        expected = expected, document.tensor("expected_indices", indices)[0]
    comparison = comparison_of(document.fields, x, dialects, expected, printed, **beside)
    exchange.share.admit(comparison.cost, comparison.bytes_per_output, runs=comparison.runs)
    exchange.share.take(comparison.input_bytes, "input")
    if with_outputs:
        if (cells := comparison.cost.output_cells) > _MOST_LISTED:
            route = "/unpool" if "indices" in beside else "/gradient" if beside else "/pool"
            raise refusal("outputs", f"false for an output of over {_MOST_LISTED} cells; {route} gives those", cells)
        exchange.share.take(comparison.listed_bytes, "outputs")
    return comparison.answer(bool(with_outputs))


def _needs(made: Vectors, is_zipped: bool) -> tuple[int, int, int]:
    """Return the bytes of the cases, their taps, and the memory to make them and to send them as base64 or as a zip."""
    size = made.tensor_bytes
    return (
        size,
        made.cases * made.layer.taps * _RUNS_PER_CASE,
        made.working_bytes + (2 + _ZIPPED_COPIES * is_zipped) * size,
    )


def _excess(made: Vectors, is_zipped: bool, limit: Settings) -> float:
    """Return how many times over the cases pass the tightest limit."""
    cost, (size, taps, memory) = made.layer.cost, _needs(made, is_zipped)
    memory += cost.output_bytes + cost.scratch_bytes + ALLOWANCE
    return max(size / limit.max_output_bytes, taps / limit.max_taps, memory / (LONG_PART * limit.max_inflight_bytes))


@_route(routes.VECTORS)
def vectors(document: Document, exchange: Exchange) -> VectorsAnswer | Reply:
    """Test cases that are chosen to expose faults, with the layer's right answers.

    Without `count`, there are as many as it takes, or as fit the service's limits; `notes` says if they were cut short.
    With `backward`, they are for a kernel that computes the layer's gradient.
    With `Accept: application/zip`, it is the folder that `poolhouse vectors` writes.
    """
    shape, dtype = _shape_and_type(document)
    count, seed = document.fields.pop("count", None), document.fields.pop("seed", None)
    backward = document.fields.pop("backward", None)
    params, seed = checked(document.fields), 0 if seed is None else seed
    accept = exchange.header(b"accept")
    is_zipped = "zip" in accept.lower() and answer_form(accept, JSON, (ZIP,)) != JSON  # any other Accept is ignored
    made, limit = Vectors(params, shape, dtype, count, seed, backward), exchange.share.settings
    if count is None:
        while made.cases > 1 and (excess := _excess(made, is_zipped, limit)) > 1:
            count = min(max(int(made.cases / excess), 1), made.cases - 1)
            made = Vectors(params, shape, dtype, count, seed, backward)
    (size, taps, memory), culprit = _needs(made, is_zipped), "count" if made.cases > 1 else "input"
    if size > limit.max_output_bytes:
        raise too_large(culprit, f"the cases have {size} bytes", limit.max_output_bytes, "max_output_bytes")
    if taps > limit.max_taps:
        raise too_large(culprit, f"the cases need {taps} taps", limit.max_taps, "max_taps")
    exchange.share.admit(made.layer.cost, 0)
    exchange.share.take(memory, culprit)
    if not is_zipped:
        return made.answer()
    given = params.stated
    resolved = poolhouse.output_shape(shape, dtype, **given)["params"]
    archive = manifests.zipped_vectors(
        made.answer(), {"params": given, "resolved": resolved, "count": count, "seed": seed}
    )
    return Reply([archive], ZIP, {"Content-Disposition": 'attachment; filename="vectors.zip"'})


@_route(routes.TRANSLATE)
def translate(document: Document, exchange: Exchange) -> TranslateAnswer:
    """The same layer as another framework's operators, with a snippet. With `unpool`, it is the layer's unpooling."""
    (shape, dtype), to = _shape_and_type(document), document.fields.pop("to", None)
    options = _taken(document, "integer_only", "avoid", "unpool")
    _check(document.fields, unpools=bool(options.get("unpool")))
    return poolhouse.translate(shape, dtype, to=to, **options, **document.fields)


@_route(routes.PARSE)
def parse(document: Document, exchange: Exchange) -> ParseAnswer:
    """A line of MLIR, or a framework's operator and attributes, as parameters for /pool or /unpool."""
    for name in document.fields:
        if name not in requests.ParseRequest.model_fields:
            raise unknown_name(name, list(requests.ParseRequest.model_fields))
    return poolhouse.parse(**document.fields)

"""What each route's decorator takes, and the components that those refer to."""

from http import HTTPStatus
from typing import Any

from pydantic import BaseModel

from poolhouse._internal import (
    DTYPES,
    MODEL_FILE,
    RUNTIMES,
    AuditAnswer,
    CompareAnswer,
    DiffAnswer,
    ExplainAnswer,
    Operation,
    ParseAnswer,
    ShapeAnswer,
    TranslateAnswer,
)

from .._problems import PROBLEM
from .._wire.forms import JSON, NPY, NPZ, RAW
from .._wire.parts import FORM
from . import answers, requests
from .derivation import schemas_of

_BODIES: list[type] = []


def _content(body: type) -> dict[str, Any]:
    _BODIES.append(body)
    return {"schema": {"$ref": f"#/components/schemas/{body.__name__}"}}


def components() -> dict[str, Any]:
    return {"schemas": schemas_of(_BODIES), "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}}}


_REFUSALS = (400, 401, 408, 413, 415, 422, 503)
_KEYED: dict[str, Any] = {"security": [{}, {"apiKey": []}]}


def _errors(form: str, body: type, *statuses: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"description": HTTPStatus(code).phrase, "content": {form: _content(body)}} for code in statuses}


def _responses(answer: type, *refusals: int) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {JSON: _content(answer)}}} | _errors(PROBLEM, answers.ProblemDocument, *refusals)


def _route(request: type[BaseModel], answer: type, **examples: dict[str, Any]) -> dict[str, Any]:
    body = _content(request) | {"examples": {name: {"value": value} for name, value in examples.items()}}
    extra = {"requestBody": {"required": True, "content": {JSON: body}}, **_KEYED}
    return {"responses": _responses(answer, *_REFUSALS), "openapi_extra": extra}


def _upload(content: dict[str, Any], answer: type, *query: dict[str, Any]) -> dict[str, Any]:
    """Describe a route whose body is not JSON, and whose parameters are in the query."""
    extra = {"requestBody": {"required": True, "content": content}, "parameters": list(query), **_KEYED}
    return {"responses": _responses(answer, *_REFUSALS), "openapi_extra": extra}


def get(answer: type, *refusals: int) -> dict[str, Any]:
    """Describe a GET route. `response_model` is unset, or FastAPI would merge in the function's return type."""
    return {"response_model": None, "responses": _responses(answer, *refusals)}


def _in_query(name: str, field: dict[str, Any]) -> dict[str, Any]:
    """Describe a parameter in the query. Lists are text there, so only named values keep their schema."""
    named = next(({"enum": one["enum"]} for one in field.get("anyOf", [field]) if "enum" in one), {})
    description = f"Binary bodies only. {field['description']}"
    return {"name": name, "in": "query", "description": description, "schema": {"type": "string"} | named}


_BYTES = {"schema": {"type": "string", "format": "binary"}}
_NPZ_QUERY = {"dtype": {"description": "The input's type. It is needed for bfloat16, which NumPy stores as V2."}}
_QUERY = {
    "shape": {"description": "The shape of a raw body."},
    "dtype": {"description": "The type of a raw body; bfloat16 for a .npy or .npz file of type V2."},
    "input_pixel_stride": {"description": "Elements from one pixel of a raw body to the next."},
}


def of_operation(kind: type[Operation], answer: type, examples: dict[str, Any]) -> dict[str, Any]:
    """Describe an operation's route, which takes JSON or a binary form. Only an .npz holds several tensors."""
    route = _route(requests.of_operation(kind), answer, **examples)
    forms, own_query = ([NPZ], _NPZ_QUERY) if len(kind.input_names) > 1 else ([NPY, RAW, NPZ], _QUERY)
    query = kind.vocabulary.model_json_schema()["properties"] | own_query
    route["openapi_extra"]["requestBody"]["content"] |= dict.fromkeys(forms, _BYTES)
    route["openapi_extra"]["parameters"] = [_in_query(name, field) for name, field in query.items()]
    route["responses"][200]["content"] |= {NPY: _BYTES, RAW: _BYTES, NPZ: _BYTES}
    return route


_MAX = {"input": {"shape": [1, 2, 2, 1], "data": [1, 2, 3, 4]}, "op": "max", "ksize": 2}
_INT8 = {"shape": [1, 2, 2, 1], "dtype": "int8", "data": [1, 2, 3, 4]}
_TIE = {"input": _INT8, "op": "avg", "ksize": 2, "dialect": "tflite", "input_scale": 0.5}
_SMALL = {"shape": [1, 4, 4, 2], "dtype": "int8"}
_STEM = {"input": {"shape": [1, 112, 112, 64]}, "op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}
_MODULE = {"dialect": "pytorch", "operator": "MaxPool2d", "attributes": {"kernel_size": 3, "padding": 1}}
_MLIR = {"text": '"tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]}'}
_FP32 = {"name": "input", "shape": [1, 2, 2, 1], "datatype": "FP32", "data": [1, 2, 3, 4]}
_INFERRED_MAX = {"inputs": [_FP32], "parameters": {"op": "max", "ksize": "2,2"}}
_LABELS = {"input": {"dtype": "uint32", "data": [[7, 7, 2], [7, 5, 2]]}, "factors": [2, 2], "op": "mode"}
_GAPS = {"input": {"data": [1, "NaN", 3, 5]}, "factors": 2, "nodata": "NaN"}
_WEIGHTED = {"input": {"data": [[10, 10], [20, 20]]}, "weights": {"data": [[1], [0.5]]}, "factors": 2}
_RESIZED = {"input": {"data": [0, 0, 90]}, "output_shape": [2]}
_TIED = _MAX | {"input": {"shape": [1, 2, 2, 1], "data": [5, 5, 5, 5]}, "output_gradient": {"data": [[[[1]]]]}}
_PLACES = {"input": {"data": [[[[4]], [[8]]]]}, "indices": {"data": [[[[3]], [[0]]]]}, "ksize": 2, "dialect": "pytorch"}
_UNPOOLING = {"input": {"shape": [1, 2, 4, 4]}, "ksize": 2, "dialect": "pytorch", "to": "onnx", "unpool": True}

POOL_EXAMPLES = {"max": _MAX, "quantized": _TIE}
DOWNSAMPLE_EXAMPLES = {"labels": _LABELS, "gaps": _GAPS, "weights": _WEIGHTED, "any size": _RESIZED}
GRADIENT_EXAMPLES = {"tie": _TIED}
UNPOOL_EXAMPLES = {"pytorch": _PLACES}
SHAPE = _route(requests.ShapeRequest, ShapeAnswer, stem=_STEM)
EXPLAIN = _route(
    requests.ExplainRequest, ExplainAnswer, tie=_TIE | {"index": [0, 0, 0, 0]}, gradient=_TIED | {"index": 1}
)
COMPARE = _route(requests.CompareRequest, CompareAnswer, tie=_TIE, gradient=_TIED, unpool=_PLACES)
VECTORS = _route(
    requests.VectorsRequest,
    answers.VectorsAnswer,
    tie=_TIE | {"input": _SMALL, "count": 4},
    backward=_MAX | {"backward": True},
)
TRANSLATE = _route(requests.TranslateRequest, TranslateAnswer, stem=_STEM | {"to": "pytorch"}, unpool=_UNPOOLING)
PARSE = _route(requests.ParseRequest, ParseAnswer, pytorch=_MODULE, mlir=_MLIR, unpool={"text": "nn.MaxUnpool2d(2)"})
_TO = {
    "name": "to",
    "in": "query",
    "description": "Runtimes, repeated or separated by commas. Default: all.",
    "schema": {"type": "array", "items": {"type": "string", "enum": [*RUNTIMES, "all"]}},
}
AUDIT = _upload({RAW: _BYTES}, AuditAnswer, _TO)
_MODELS = {
    "source": _BYTES["schema"] | {"description": f"The model whose answers are wanted: {MODEL_FILE}."},
    "port": _BYTES["schema"] | {"description": "The model that should give those answers."},
}
MODEL_PARTS = tuple(_MODELS)
_TWO_MODELS = {"type": "object", "properties": _MODELS, "required": [*MODEL_PARTS], "additionalProperties": False}
_INTEGER_ONLY = {
    "name": "integer_only",
    "in": "query",
    "description": "Write no form that needs floats. Default: false.",
    "schema": {"type": "boolean"},
}
DIFF = _upload({FORM: {"schema": _TWO_MODELS}}, DiffAnswer)
FIX = _upload({FORM: {"schema": _TWO_MODELS}}, answers.FixAnswer, _INTEGER_ONLY)
_TEXT = {"text/plain": {"schema": {"type": "string"}}}
_DTYPE = {
    "name": "dtype",
    "in": "query",
    "description": "Default: int64 if all the numbers are integers, and otherwise float64.",
    "schema": {"type": "string", "enum": list(DTYPES)},
}
TENSOR = _upload({"text/plain": _TEXT["text/plain"] | {"example": "1 2\n3 4"}}, answers.OutputTensor, _DTYPE)
METRICS: dict[str, Any] = {"responses": {200: {"content": _TEXT}}}

INFERENCE_ERRORS = _errors(JSON, answers.InferError, 404, 503)
MODEL_PATH = {
    "parameters": [{"name": "model", "in": "path", "required": True, "schema": {"enum": ["pool"]}, "example": "pool"}]
}
INFER = _route(requests.InferRequest, answers.InferAnswer, max=_INFERRED_MAX)
INFER["openapi_extra"] |= MODEL_PATH
INFER["responses"][200]["content"][RAW] = _BYTES
INFER["responses"] |= _errors(JSON, answers.InferError, *_REFUSALS)

"""The OpenAPI document. The parameters are the library's own model; tensors' elements never pass through pydantic."""

from http import HTTPStatus
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from poolhouse._dialects import DIALECTS
from poolhouse._params import Params
from poolhouse._types import TypeName

from ._wire.forms import JSON, NPY, NPZ, RAW

PROBLEM = "application/problem+json"

Number = float | Literal["NaN", "Infinity", "-Infinity"]
Size = Annotated[int, Field(ge=0)]
DialectName = Annotated[str, Field(json_schema_extra={"enum": list(DIALECTS)})]


class Described(BaseModel):
    shape: list[Size | None] = Field(description="null is an unknown size.")
    dtype: TypeName = "float32"


class Tensor(BaseModel):
    """Exactly one of `data` and `b64`."""

    model_config = ConfigDict(extra="forbid")
    shape: list[Size] | None = Field(None, description="May be left out for nested data.")
    dtype: TypeName = "float32"
    data: list[Number | list[Any]] | None = Field(None, description="Flat and row-major, or nested. Answers are flat.")
    b64: str | None = Field(None, description="Standard base64 of the little-endian bytes.")


class PoolRequest(Params):
    input: Tensor


class ShapeRequest(Params):
    input: Described


class ExplainRequest(PoolRequest):
    index: list[int] | int = Field(description="An output element: one integer per axis, or a row-major position.")


class CompareRequest(PoolRequest):
    dialects: list[DialectName] | None = Field(None, description="Default: all.")
    expected: Tensor | None = Field(None, description="Your own output, to find the dialect or the slip that gives it.")


class TranslateRequest(ShapeRequest):
    to: DialectName


class ParseRequest(BaseModel):
    """Either `text`, or the other three."""

    model_config = ConfigDict(extra="forbid")
    text: str | None = Field(None, description="One tf or tfl pooling operation in MLIR.")
    dialect: DialectName | None = None
    operator: str | None = None
    attributes: dict[str, Any] | None = None


class InferTensor(BaseModel):
    name: str
    shape: list[Size]
    datatype: str
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[InferTensor]
    outputs: list[dict[str, Any]] | None = None
    parameters: dict[str, Any]


class PoolAnswer(BaseModel):
    output: Tensor
    indices: Tensor | None = None


class ShapeAnswer(Described):
    params: dict[str, Any]
    warnings: list[str]
    taps: int | None = None
    index_steps: list[int] | None = None


class ExplainAnswer(BaseModel):
    value: Number
    cells: list[dict[str, Any]]
    counts: dict[str, int]
    sum: Number | None
    divisor: int | None
    steps: list[dict[str, Any]]


class CompareAnswer(BaseModel):
    reference: str
    groups: list[list[DialectName]]
    dialects: dict[str, dict[str, Any]]
    matches: list[DialectName] | None = None
    slips: list[dict[str, Any]] | None = None


class TranslateAnswer(BaseModel):
    operators: list[dict[str, Any]]
    snippet: str
    exact: bool
    reasons: list[str]
    notes: list[str]


class ParseAnswer(BaseModel):
    params: dict[str, Any]
    input: Described | None = None
    warnings: list[str]


class InferAnswer(BaseModel):
    model_name: str
    outputs: list[InferTensor]


class ProblemDocument(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    parameter: str = Field(description="The name at fault.")


class InferError(BaseModel):
    error: str


_MODELS: list[type[BaseModel]] = []


def _content(model: type[BaseModel]) -> dict[str, Any]:
    if model not in _MODELS:
        _MODELS.append(model)
    return {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}


def components() -> dict[str, Any]:
    models = [(model, "validation") for model in _MODELS]
    schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")[1]  # type: ignore[arg-type]
    return {"schemas": schemas["$defs"], "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}}}


_REFUSALS = (400, 401, 408, 413, 415, 422, 503)


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"description": HTTPStatus(status).phrase, "content": {PROBLEM: _content(ProblemDocument)}}
        for status in statuses
    }


def _route(request: type[BaseModel], answer: type[BaseModel], **examples: dict[str, Any]) -> dict[str, Any]:
    body = _content(request) | {"examples": {name: {"value": value} for name, value in examples.items()}}
    return {
        "responses": {200: {"content": {JSON: _content(answer)}}} | problems(*_REFUSALS),
        "openapi_extra": {"requestBody": {"required": True, "content": {JSON: body}}, "security": [{}, {"apiKey": []}]},
    }


def _query_parameters() -> list[dict[str, Any]]:
    """Lists are text here, so only the named values keep their schema."""
    fields = Params.model_json_schema()["properties"] | {
        "shape": {"description": "The shape of a raw body."},
        "dtype": {"description": "The type of a raw body; bfloat16 for a .npy file of type V2."},
        "input_pixel_stride": {"description": "Elements from one pixel of a raw body to the next."},
    }
    return [
        {
            "name": name,
            "in": "query",
            "description": f"Binary bodies only. {field['description']}",
            "schema": {"type": "string"}
            | next(({"enum": one["enum"]} for one in field.get("anyOf", [field]) if "enum" in one), {}),
        }
        for name, field in fields.items()
    ]


_MAX = {"input": {"shape": [1, 2, 2, 1], "data": [1, 2, 3, 4]}, "op": "max", "ksize": 2}
_TIE = {
    "input": {"shape": [1, 2, 2, 1], "dtype": "int8", "data": [1, 2, 3, 4]},
    "op": "avg",
    "ksize": 2,
    "dialect": "tflite",
    "input_scale": 0.5,
}
_STEM = {"input": {"shape": [1, 112, 112, 64]}, "op": "max", "ksize": 3, "strides": 2, "padding": "SAME"}
_BYTES = {"schema": {"type": "string", "format": "binary"}}

POOL = _route(PoolRequest, PoolAnswer, max=_MAX, quantized=_TIE)
POOL["openapi_extra"]["requestBody"]["content"] |= {NPY: _BYTES, RAW: _BYTES}
POOL["openapi_extra"]["parameters"] = _query_parameters()
POOL["responses"][200]["content"] |= {NPY: _BYTES, RAW: _BYTES, NPZ: _BYTES}
SHAPE = _route(ShapeRequest, ShapeAnswer, stem=_STEM)
EXPLAIN = _route(ExplainRequest, ExplainAnswer, tie=_TIE | {"index": [0, 0, 0, 0]})
COMPARE = _route(CompareRequest, CompareAnswer, tie=_TIE)
TRANSLATE = _route(TranslateRequest, TranslateAnswer, stem=_STEM | {"to": "pytorch"})
PARSE = _route(
    ParseRequest,
    ParseAnswer,
    pytorch={"dialect": "pytorch", "operator": "MaxPool2d", "attributes": {"kernel_size": 3, "padding": 1}},
    mlir={"text": '"tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]}'},
)

INFERENCE_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"description": HTTPStatus(status).phrase, "content": {JSON: _content(InferError)}} for status in (404, 503)
}
MODEL_PATH = {"parameters": [{"name": "model", "in": "path", "required": True, "schema": {"enum": ["pool"]}}]}
INFER = _route(
    InferRequest,
    InferAnswer,
    max={
        "inputs": [{"name": "input", "shape": [1, 2, 2, 1], "datatype": "FP32", "data": [1, 2, 3, 4]}],
        "parameters": {"op": "max", "ksize": "2,2"},
    },
)
INFER["openapi_extra"] |= MODEL_PATH
INFER["responses"][200]["content"][RAW] = _BYTES
INFER["responses"] |= {
    status: INFERENCE_ERRORS[404] | {"description": HTTPStatus(status).phrase} for status in _REFUSALS
}

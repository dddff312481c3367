"""The Open Inference Protocol (KServe V2) over HTTP, with its binary tensor extension."""

from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from poolhouse import PoolError, info
from poolhouse._internal import DTYPES, Array, Pooling, files, refusal, shown

from .._exchange import Exchange, Reply, Work, answer
from .._problems import Problem, malformed
from .._schemas import answers, routes
from .._wire import binary, json_out
from .._wire.forms import JSON, RAW
from .._wire.json_in import Document
from .._wire.keywords import read_keywords
from .monitoring import readyz
from .tensors import admit, work

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"], responses=routes.INFERENCE_ERRORS)

_VERSION = info()["version"]
HEADER_LENGTH = "Inference-Header-Content-Length"
_DATATYPES = {name: name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP") for name in DTYPES}
_TYPES = {datatype: name for name, datatype in _DATATYPES.items()}
_SCHEDULING = ("priority", "timeout", "sequence_id", "sequence_start", "sequence_end")
_RESERVED = ("binary_data_output", "content_type", *_SCHEDULING)


def _check_model(request: Request) -> None:
    name, version = request.path_params["model"], request.path_params.get("version", "1")
    if (name, version) != ("pool", "1"):
        raise Problem(404, "model", f"The only model is pool, version 1; got {shown(name)}, version {shown(version)}.")


def _parameters(holder: dict[str, Any]) -> dict[str, Any]:
    found = holder.get("parameters") or {}
    if not isinstance(found, dict):
        raise refusal("parameters", "an object", found)
    return found


def _entries(fields: dict[str, Any], name: str, allowed: list[str]) -> dict[str, dict[str, Any]]:
    entries = fields.get(name) or []
    is_objects = isinstance(entries, list) and all(isinstance(one, dict) for one in entries)
    if not is_objects or not all(one.get("name") in allowed for one in entries):
        raise PoolError(name, f"{name} must list tensors named {' or '.join(allowed)}.")
    if len(found := {one["name"]: one for one in entries}) < len(entries):
        raise PoolError(name, f"{name} must name each tensor once.")
    return found


def _input(document: Document, tail: memoryview) -> Array:
    tensor = _entries(document.fields, "inputs", ["input"]).get("input")
    if tensor is None:
        raise PoolError("inputs", "inputs must have one tensor, named input.")
    dtype = _TYPES.get(str(tensor.get("datatype")).upper())
    if dtype is None:
        raise refusal("datatype", f"one of {', '.join(_TYPES)}", tensor.get("datatype"))
    shape = files.checked_sizes(tensor.get("shape"), "shape", "shape")
    size = _parameters(tensor).get("binary_data_size")
    if (size or 0) != len(tail):
        raise refusal("binary_data_size", f"the {len(tail)} bytes that follow the JSON", size)
    if size is None:
        return document.numbers("input", tensor.get("data"), shape, dtype)
    return files.view(tail, shape, DTYPES[dtype], "input")


def _reply(tensors: dict[str, Array], as_binary: dict[str, bool], request_id: Any) -> Reply:
    about = {"model_name": "pool", "model_version": "1"} | ({} if request_id is None else {"id": str(request_id)})
    head: list[binary.Piece] = [files.as_json(about)[:-1], b',"outputs":[']
    tail: list[binary.Piece] = []
    for at, (name, is_binary) in enumerate(as_binary.items()):
        array = tensors[name]
        entry: dict[str, Any] = {"name": name, "datatype": _DATATYPES[array.dtype.name], "shape": array.shape}
        if is_binary:
            head += [b"," * bool(at), orjson.dumps(entry | {"parameters": {"binary_data_size": array.nbytes}})]
            tail.append(binary.raw(array))
        else:
            head += [b"," * bool(at), orjson.dumps(entry)[:-1], b',"data":', *json_out.data_pieces(array), b"}"]
    head.append(b"]}")
    return Reply(head + tail, RAW, {HEADER_LENGTH: str(sum(map(len, head)))}) if tail else Reply(head, JSON)


def _with_indices(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords with return_indices set, as the model lists `indices` and asking for it must be enough."""
    is_other_op = str(keywords.get("op")).lower() in ("avg", "sum", "lp", "mode", "median")
    if is_other_op or keywords.get("return_indices") in (False, 0):
        raise PoolError("outputs", "outputs lists indices, so op must be max or min, and return_indices not false.")
    return {"return_indices": True} | {name: value for name, value in keywords.items() if value is not None}


def _prepare(exchange: Exchange) -> Work:
    body = exchange.body
    length = exchange.header(HEADER_LENGTH.lower().encode()) or str(len(body))
    if not (length.isascii() and length.isdecimal() and len(length) < 20 and int(length) <= len(body)):
        raise malformed(f"{HEADER_LENGTH} must be from 0 to the body's {len(body)} bytes.", HEADER_LENGTH)
    document = Document(body[: int(length)], exchange.share)
    given = _parameters(document.fields)
    keywords = {name: value for name, value in given.items() if name not in _RESERVED}
    keywords |= read_keywords((name, value) for name, value in keywords.items() if isinstance(value, str))
    asked = _entries(document.fields, "outputs", ["output", "indices"])
    resolve = Pooling.resolver(_with_indices(keywords) if "indices" in asked else keywords)
    inputs = {"input": _input(document, body[int(length) :])}
    pooling = resolve(inputs)
    wanted = asked or {name: {} for name in pooling.tensor_types}
    by_default = given.get("binary_data_output")
    as_binary = {name: bool(_parameters(one).get("binary_data", by_default)) for name, one in wanted.items()}
    admit(exchange, pooling, as_text=not all(as_binary.values()))
    return work(exchange, pooling, inputs, lambda tensors: _reply(tensors, as_binary, document.fields.get("id")))


@router.get("", **routes.get(answers.ServerMetadata))
async def server_metadata() -> answers.ServerMetadata:
    return {"name": "poolhouse", "version": _VERSION, "extensions": ["binary_tensor_data", "parameters"]}


@router.get("/health/live", **routes.get(answers.ServerLive))
async def server_live() -> answers.ServerLive:
    return {"live": True}


@router.get("/health/ready", **routes.get(answers.ServerReady))
async def server_ready(request: Request) -> answers.ServerReady:
    await readyz(request)
    return {"ready": True}


@router.get("/models/{model}", openapi_extra=routes.MODEL_PATH, **routes.get(answers.ModelMetadata))
@router.get("/models/{model}/versions/{version}", include_in_schema=False)
async def model_metadata(request: Request) -> dict[str, Any]:
    """The protocol has one type and rank per tensor, so this shows the commonest; the model takes all."""
    _check_model(request)
    tensors = [{"name": name, "datatype": "FP32", "shape": [-1] * 4} for name in ("input", "output", "indices")]
    tensors[2]["datatype"] = "INT64"
    return {"name": "pool", "versions": ["1"], "platform": "poolhouse", "inputs": tensors[:1], "outputs": tensors[1:]}


@router.get("/models/{model}/ready", openapi_extra=routes.MODEL_PATH, **routes.get(answers.ModelReady))
@router.get("/models/{model}/versions/{version}/ready", include_in_schema=False)
async def model_ready(request: Request) -> dict[str, Any]:
    _check_model(request)
    return {"name": "pool"} | await server_ready(request)


@router.post("/models/{model}/infer", **routes.INFER)
@router.post("/models/{model}/versions/{version}/infer", include_in_schema=False)
async def infer(request: Request) -> Response:
    """Pool the tensor `input`, with poolhouse's parameters in `parameters`. A list may be written as `"3,3"`."""
    _check_model(request)
    return await answer(request, _prepare)

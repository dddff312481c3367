"""The served schema says all that real answers hold, and nothing that they do not."""

import contextlib
import itertools
import operator
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import poolhouse
from tests import unpool_ports
from tests.cases import DIALECTS, accepted, case
from tests.core.test_models import flatbuffer
from tests.small_model import one_average, small_model

from .bodies import TINY, tensor

TYPES = {
    "null": [type(None)],
    "boolean": [bool],
    "integer": [int],
    "number": [int, float],
    "string": [str],
    "array": [list],
    "object": [dict],
}
RULES = {
    "type": lambda value, name: type(value) in TYPES[name],
    "const": operator.eq,
    "enum": lambda value, allowed: value in allowed,
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "minItems": lambda value, least: len(value) >= least,
    "maxItems": lambda value, most: len(value) <= most,
    "pattern": lambda value, pattern: re.search(pattern, value),
    "required": lambda value, names: value.keys() >= set(names),
}
OTHER_KEYWORDS = {"anyOf", "items", "properties", "additionalProperties", "title", "description", "x-allowed"}


class Mismatch(AssertionError):
    pass


class Api:
    """Holds each answer against the served schema. Unlike in JSON Schema, a field that it omits is a fault."""

    def __init__(self, http):
        self.http, self.document = http, http.get("/openapi.json").json()
        self.components = self.document["components"]["schemas"]
        self.operations = [one for item in self.document["paths"].values() for one in item.values()]
        self.seen = set()

    def resolved(self, schema):
        return self.components[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def check(self, value, schema, where):
        schema = self.resolved(schema)
        assert schema.keys() <= RULES.keys() | OTHER_KEYWORDS, f"{where} has a keyword that nothing here checks"
        if "anyOf" in schema:
            for option in schema["anyOf"]:
                with contextlib.suppress(Mismatch):
                    return self.check(value, option, where)
            raise Mismatch(f"{where} is {value!r}, which fits none of {schema['anyOf']}")
        for keyword, holds in RULES.items():
            if keyword in schema and not holds(value, schema[keyword]):
                raise Mismatch(f"{where} is {value!r}, against {keyword}: {schema[keyword]}")
        if isinstance(value, list):
            for item in value:
                self.check(item, schema["items"], f"{where}[]")
        elif isinstance(value, dict):
            for name, item in value.items():
                field = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
                if not field:
                    raise Mismatch(f"{where}.{name} is missing from the schema")
                self.check(item, field, f"{where}.{name}")
                self.seen.add((schema.get("title"), name))

    def ask(self, path, body=None, status=200, model="pool"):
        """The checked answer. A `status` of None allows refusals."""
        method = "get" if body is None else "post"
        reply = self.http.request(method, path.format(model=model), json=body)
        assert status in (None, reply.status_code), reply.text
        content = self.document["paths"][path][method]["responses"][str(reply.status_code)]["content"]
        self.check(reply.json(), content[reply.headers["Content-Type"]]["schema"], path)
        return reply.json()

    def parts(self, schema, where):
        schema = self.resolved(schema)
        yield where, schema
        inner = [("", option) for option in schema.get("anyOf", [])]
        inner += [(f".{name}", field) for name, field in schema.get("properties", {}).items()]
        inner += [("[]", schema[key]) for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)]
        for step, part in inner:
            yield from self.parts(part, where + step)

    def answer_parts(self):
        for operation in self.operations:
            for status, response in operation["responses"].items():
                for content in response["content"].values():
                    yield from self.parts(content.get("schema", {}), f"{operation['operationId']} {status}")

    def unseen(self, component):
        """The fields, at any depth of this component, that no answer has had."""
        parts = [part for _, part in self.parts(self.components[component], component)]
        return {(part["title"], name) for part in parts for name in part.get("properties", {})} - self.seen


@pytest.fixture
def api(http):
    return Api(http)


def described(x):
    return {"shape": x.shape, "dtype": x.dtype.name}


def is_typed(schema):
    if schema.get("type") == "object":
        others = schema.get("additionalProperties")
        return isinstance(others, dict) or (not others and bool(schema.get("properties")))
    return "items" in schema if schema.get("type") == "array" else "type" in schema or "anyOf" in schema


def test_no_answer_has_an_untyped_part(api):
    assert [where for where, part in api.answer_parts() if not is_typed(part)] == []


def test_no_answer_has_a_default_which_generators_take_for_a_promise(api):
    assert [where for where, part in api.answer_parts() if "default" in part] == []


def test_a_field_is_described_by_its_docstring_even_where_it_is_inherited(api):
    for component in ("Form", "TranslateAnswer"):
        assert api.components[component]["properties"]["reasons"]["description"] == "Why it is not exact."


def test_the_routes_without_a_body(api):
    for path, item in api.document["paths"].items():
        if "get" in item and path != "/metrics":
            api.ask(path)
    for component in ("InfoAnswer", "ServerMetadata", "ModelMetadata", "ModelReady"):
        assert not api.unseen(component)


def test_refusals(api):
    api.ask("/pool", TINY | {"ksize": 0}, status=422)
    api.ask("/v2/models/{model}", model="other", status=404)
    api.ask("/v2/models/{model}/infer", {"inputs": []}, status=400)
    assert not api.unseen("ProblemDocument") | api.unseen("InferError")


def test_pool_and_infer(api):
    for x, p in map(case, range(60)):
        api.ask("/pool", p | {"input": tensor(x)}, status=None)
    odd = {"shape": [4], "data": ["NaN", "Infinity", "-Infinity", 0.5]}
    p = {"op": "max", "dialect": "pytorch", "ksize": 1, "data_format": "W", "return_indices": True}
    assert api.ask("/pool", p | {"input": odd})["output"]["data"] == odd["data"]
    body = {"inputs": [odd | {"name": "input", "datatype": "FP32"}], "parameters": p}
    for named in ({}, {"id": "first"}):
        api.ask("/v2/models/{model}/infer", body | named)
    assert not api.unseen("PoolAnswer") | api.unseen("InferAnswer")


def test_downsample(api):
    examples = api.document["paths"]["/downsample"]["post"]["requestBody"]["content"]["application/json"]["examples"]
    answers = [api.ask("/downsample", one["value"])["output"]["data"] for one in examples.values()]
    assert answers == [[7, 2], [1, 4], [pytest.approx(40 / 3)], [0, 60]]
    for x in (np.ones(2, bool), np.full(2, 2**64 - 1, np.uint64)):
        for given in (tensor(x), described(x) | {"data": x.tolist()}):
            api.ask("/downsample", {"input": given, "factors": 2, "op": "max"})
    assert not api.unseen("DownsampleAnswer")


@pytest.mark.parametrize(("path", "want"), [("/gradient", [1, 0, 0, 0]), ("/unpool", [0, 0, 0, 4, 8, 0, 0, 0])])
def test_the_backward_pass(api, path, want):
    (example,) = api.document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["examples"].values()
    assert api.ask(path, example["value"])["output"]["data"] == want


def test_shape(api):
    for nodata in (-1, 0.5, "NaN"):
        assert api.ask("/shape", TINY | {"nodata": nodata, "min_valid": 2})["params"]["nodata"] == nodata
    for x, p, _ in accepted(range(200)):
        api.ask("/shape", p | {"input": described(x)})
        api.ask("/shape", p | {"input": described(x) | {"shape": [None] * x.ndim}}, status=None)
    api.ask("/shape", {"input": {"shape": [1, 2, 2, 4]}, "op": "max", "ksize": [1, 1, 1, 2]})
    kernel = {"dialect": "pytorch", "variant": "avx512", "memory_format": "channels_last", "as_uint8": True}
    api.ask("/shape", TINY | kernel | {"data_format": "NHWC"})
    assert not api.unseen("ShapeAnswer")


def test_explain(api):
    steps = set()
    for x, p, _ in accepted(range(300)):
        steps |= {one["step"] for one in api.ask("/explain", p | {"input": tensor(x), "index": 0})["steps"]}
    for op, dtype in itertools.product(("mode", "median"), ("float32", "uint64", "bool")):
        body = TINY | {"input": tensor(np.eye(2, dtype=dtype)), "data_format": "HW", "op": op, "nodata": 0, "index": 0}
        steps |= {one["step"] for one in api.ask("/explain", body)["steps"]}
    for op in ("max", "avg", "lp"):
        body = TINY | {"op": op, "output_gradient": {"data": [[[[0.5]]]]}, "index": 3}
        steps |= {one["step"] for one in api.ask("/explain", body)["steps"]}
    assert steps == set(api.components["Step"]["properties"]["step"]["enum"])
    assert not api.unseen("ExplainAnswer")


def test_compare(api):
    for x, p, _ in accepted(range(80)):
        api.ask("/compare", p | {"input": tensor(x)})
    x = np.random.default_rng(0).normal(size=(1, 7, 8, 6)).astype(np.float32)
    p = {"op": "avg", "ksize": [3, 2], "strides": 2, "explicit_paddings": [[1, 0], [1, 0]], "dialect": "onnx"}
    p |= {"data_format": "NHWC"}
    for slip in (
        {},
        {"ceil_mode": True},
        {"count_include_pad": True},
        {"ksize": [2, 3]},
        {"data_format": "NCHW"},
        {"padding": "VALID", "explicit_paddings": None},
    ):
        expected = tensor(poolhouse.pool(x, **p | slip))
        answer = api.ask("/compare", p | {"input": tensor(x), "expected": expected, "dialects": ["onnx"]})
        assert answer["slips" if slip else "matches"], slip
    stored, line = np.int8([-90, -70, -6, -2, 1, 4, 50, 90]), {"op": "avg", "ksize": 2, "data_format": "W"}
    for right, slip in (
        ({"op": "sum"}, {"op": "avg"}),
        ({"divisor_override": 3}, {"divisor_override": None}),
        ({"activation": "RELU"}, {"activation": "NONE"}),
        ({"output_min": -9, "output_max": 9}, {"output_min": None, "output_max": None}),
        (
            {"dialect": "tflite", "activation": "RELU", "input_scale": 1, "input_zero_point": -9},
            {"input_zero_point": 0, "output_zero_point": 0},
        ),
    ):
        expected = tensor(poolhouse.pool(stored, **line | right | slip))
        answer = api.ask("/compare", line | right | {"input": tensor(stored), "expected": expected})
        assert slip in [one["change"] for one in answer["slips"]]
    values, indices = poolhouse.pool(x, op="max", ksize=2, return_indices=True)
    pair = {"expected": tensor(values), "expected_indices": tensor(indices)}
    assert api.ask("/compare", {"input": tensor(x), "op": "max", "ksize": 2} | pair)["runtimes"]
    noise = {"expected": tensor(np.random.default_rng(1).normal(size=values.size).astype(np.float32))}
    answer = api.ask("/compare", {"input": tensor(x), "op": "max", "ksize": 2} | noise)
    assert answer["pattern"] and answer["notes"]
    assert api.ask("/compare", p | {"input": tensor(x), "outputs": True})["outputs"]
    gradient = {"input": tensor(x), "output_gradient": tensor(values), "expected": tensor(x)}
    unpooling = {"input": tensor(values), "indices": tensor(indices), "expected": tensor(x), "output_shape": x.shape}
    for tensors in (gradient, unpooling):
        assert api.ask("/compare", tensors | {"op": "max", "ksize": 2, "outputs": True})["outputs"]
    assert not api.unseen("CompareAnswer") - api.unseen("ShapeAnswer")


def test_vectors(api):
    for x, p, _ in accepted(range(60)):
        api.ask("/vectors", p | {"input": described(x), "count": 2}, status=None)
    api.ask("/vectors", {"input": {"shape": [1, 2, 2, 1]}, "op": "max", "ksize": 2, "return_indices": True, "seed": 1})
    api.ask("/vectors", TINY | {"backward": True})
    assert not api.unseen("VectorsAnswer")


@pytest.mark.parametrize("to", DIALECTS)
@pytest.mark.sweep
def test_translate(api, to):
    for x, p, _ in accepted(range(200)):
        api.ask("/translate", p | {"input": described(x), "to": to}, status=None)
    api.ask("/translate", TINY | {"input": {"shape": [1, 2, 2, 1], "dtype": "uint8"}, "dialect": "tflite", "to": to})
    never = "times" if to == "qnnpack" else None  # it repeats no operator
    unseen = {title for title, field in api.unseen("TranslateAnswer") if field != never}
    assert unseen == ({"Form"} if to == "qnnpack" else set())  # it has no form but the plain one


@pytest.mark.parametrize("to", ["pytorch", "onnx", "tensorflow", "tflite", "tosa", "openvino"])
def test_translate_an_unpooling_layer(api, to):
    body = {"input": {"shape": [1, 2, 2, 3]}, "ksize": 2, "unpool": True, "to": to}
    assert "def unpool(" in api.ask("/translate", body)["snippet"]


def test_translate_at_its_deepest_nesting(api):
    p = {"op": "avg", "ksize": 2, "strides": 1, "padding": "SAME_LOWER", "to": "tensorflow"}
    operators = api.ask("/translate", p | {"input": {"shape": [1, 4, 4, 4, 1]}})["operators"]
    assert max(np.ndim(value) for one in operators for value in one["attributes"].values()) == 4


@pytest.mark.sweep
def test_audit(api):
    schema = api.document["paths"]["/audit"]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    for sizes in ((10, 10), ("h", "w"), (1, 1)):  # the last is too small for a layer, which is then skipped
        api.check(api.http.post("/audit", content=small_model(sizes=sizes)).json(), schema, "/audit")
    halfway = flatbuffer("MAX_POOL_2D", scales=((4.0,), (4.0,)))  # RELU6 ends at a step and a half
    for content in (halfway, unpool_ports.model(unpool_ports.RIGHT)):
        api.check(api.http.post("/audit", content=content).json(), schema, "/audit")
    assert {title for title, _ in api.unseen("AuditAnswer")} == {"ParsedParams"}


@pytest.mark.sweep
@pytest.mark.parametrize("path", ["/diff", "/fix"])
def test_two_models(api, path):
    schema = api.document["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    for source in (one_average(), small_model(sizes=(1, 1))):  # the second has unpaired and skipped layers
        files = {"source": source, "port": one_average(counts_padding=0)}
        api.check(api.http.post(path, files=files).json(), schema, path)


def test_parse(api):
    for (x, p, _), to in itertools.product(accepted(range(60)), DIALECTS):
        with contextlib.suppress(poolhouse.PoolError):
            for one in poolhouse.translate(x.shape, x.dtype, to=to, **p)["operators"]:
                if "pool" in one["name"].lower():
                    body = {"dialect": to, "operator": one["name"], "attributes": one["attributes"]}
                    api.ask("/parse", body, status=None)
    assert {("ParsedParams", name) for name in ("ksize", "explicit_paddings", "output_size")} <= api.seen
    unpooling = api.ask("/parse", {"text": "F.max_unpool2d(y, indices, 2, output_size=(4, 5))"})
    assert (unpooling["operation"], unpooling["params"]["output_shape"]) == ("unpool", [4, 5])
    text = '"tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID"} : (tensor<?x4x4x1xf32>) -> tensor<?x9x2x1xf32>'
    answer = api.ask("/parse", {"text": text})
    assert answer["input"]["shape"] == [None, 4, 4, 1] and answer["warnings"]


@pytest.mark.sweep
def test_every_route_has_an_example_that_runs(http, server, tmp_path):
    shown = http.get("/docs/openapi.json").json()["paths"]
    assert next(iter(shown)) == "/pool" and not shown["/pool"]["post"]["parameters"]
    commands = {}
    for path, operation in ((path, methods["post"]) for path, methods in shown.items() if "post" in methods):
        ((form, content),) = operation["requestBody"]["content"].items()
        bodies = [{"json": one["value"]} for one in content.get("examples", {}).values()]
        bodies += [{"content": content["example"]}] if "example" in content else []
        lines = "".join(re.findall(r"(?s)```\n(.*?)\n```", operation["description"])).splitlines()
        commands |= dict.fromkeys(lines)
        assert bodies or lines, path
        for body in bodies:
            assert http.post(path.format(model="pool"), headers={"Content-Type": form}, **body).is_success, path
    script = "\n".join(commands).replace("http://127.0.0.1:8000", server.url)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True, capture_output=True)

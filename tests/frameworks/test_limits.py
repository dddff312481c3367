"""Forms within `integer_only` and `avoid` run on the real runtimes, and are as exact as they say."""

import random
from collections import Counter

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro

import poolhouse
from tests.cases import assert_same
from tests.integer_layers import integer_layers, wide_layers

from . import snippets

SEEDS = range(100)
GENERAL_TARGETS = ["tensorflow", "tflite", "pytorch", "onnx", "onnx/fused", "tosa"]


def integer_forms(to):
    """Yield each input and layer with the answer of `translate`, and then again with any plain form."""
    for x, p in [*integer_layers(SEEDS), *wide_layers()]:
        try:
            found = poolhouse.translate(x.shape, x.dtype, to=to, integer_only=True, **p)
        except poolhouse.PoolError:
            continue
        for form in filter(None, [found, found["plain"]]):
            yield x, p, form | {"notes": found["notes"]}


def check_form(form, got, x, p):
    want = poolhouse.pool(x, **p)
    try:
        assert_same(got, want) if form["exact"] else snippets.assert_within(form["bound"], got, want, x)
    except AssertionError as error:
        raise AssertionError(f"{x.dtype} {x.shape} {p}: {[one['name'] for one in form['operators']]}") from error


@pytest.mark.parametrize("to", [*GENERAL_TARGETS, "tflite/mean_xnnpack"])
def test_integer_forms_keep_their_bounds(to):
    exact = Counter()
    for x, p, form in integer_forms(to):
        exec(form["snippet"], scope := {})
        check_form(form, snippets.as_array(scope["pool"](x)), x, p)
        exact[form["exact"]] += 1
    assert exact[True] > len(SEEDS) / 3 and exact[False]


def with_shapes(content):
    """Return the model with the shape of every tensor stated, as TFLite Micro needs. It must hold no floats."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    model, builder = schema.ModelT.InitFromPackedBuf(content), flatbuffers.Builder()
    for tensor, details in zip(model.subgraphs[0].tensors, interpreter.get_tensor_details(), strict=False):
        assert np.issubdtype(details["dtype"], np.integer)
        tensor.shape = details["shape"].tolist()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def on_micro(snippet, x):
    contents = []
    exec(snippet, scope := {})
    scope["Interpreter"] = lambda **given: contents.append(given["model_content"]) or Interpreter(**given)
    scope["pool"](x)
    interpreter = micro.Interpreter.from_bytes(with_shapes(contents[0]), arena_size=1 << 23)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


@pytest.mark.parametrize("to", ["tflite", "tflite/mean"])
def test_integer_forms_keep_their_bounds_on_tflite_micro(to):
    seen = set()
    for x, p, form in integer_forms(to):
        if any("TFLite Micro has no" in note for note in form["notes"]):
            assert x.dtype != np.int8 or "output_dtype" in p
            continue
        check_form(form, on_micro(form["snippet"], x), x, p)
        seen |= {one["name"] for one in form["operators"]}
    assert seen >= {"MEAN", "AVERAGE_POOL_2D", "MAX_POOL_2D", "PAD", "QUANTIZE", "MUL", "DIV", "GATHER", "ADD"}


@pytest.mark.parametrize("to", [*GENERAL_TARGETS, "openvino"])
def test_a_form_that_avoids_a_name_gives_the_same_answer(to):
    """Each layer does without one of the names that it would have had."""
    draw, ran = random.Random(0), 0
    for x, p in (one for source in ("onnx", "pytorch", "tensorflow") for one in snippets.layers(source, range(6))):
        try:
            usual = poolhouse.translate(x.shape, x.dtype, to=to, **p)["operators"]
            names = sorted({name for one in usual for name in (one["name"], *one["attributes"])} - {"repeats"})
        except poolhouse.PoolError:
            continue
        for name in draw.sample(names, min(len(names), 4)):
            try:
                snippets.check_layer(x, p, to, avoid=name)
            except poolhouse.PoolError as error:
                assert error.parameter == "avoid" and "has no form" in str(error)
            else:
                ran += 1
    assert ran >= 5


@pytest.mark.parametrize("side", range(3, 9))
@pytest.mark.parametrize("op", ["max", "avg"])
def test_pads_stand_in_for_ceil_mode_at_any_size(op, side):
    x = snippets.values(random.Random(side), (1, 2, side, side + 1), "float32", specials=False)
    p = {"op": op, "dialect": "pytorch", "ksize": 3, "strides": 2, "ceil_mode": True}
    found = poolhouse.translate([1, 2, None, None], to="onnx", avoid="ceil_mode", **p)
    exec(found["snippet"], scope := {})
    snippets.assert_agrees(scope["pool"](x), poolhouse.pool(x, **p), x, p)

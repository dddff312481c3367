""".keras files that are written here as Keras writes them, and damaged ones."""

import copy
import io
import json
import random
import sys
import zipfile

import pytest

from poolhouse import PoolError, audit
from poolhouse._models.diff import diff
from poolhouse._models.reading import read
from tests.core.test_models import found, only, refused


def zipped(config, version="3.16.0", **members):
    members = {"metadata.json": json.dumps({"keras_version": version}), "config.json": config, **members}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return file.getvalue()


def layer(kind, name="layer", module="keras.layers", **config):
    return {"module": module, "class_name": kind, "config": {"name": name, **config}}


def start(*sizes, dtype="float32"):
    return layer("InputLayer", "x", batch_shape=[None, *sizes], dtype=dtype)


def sequential(*layers, name="chain"):
    return layer("Sequential", name, "keras", layers=list(layers))


def tensor(name, call=0, shape=None):
    return {"class_name": "__keras_tensor__", "config": {"shape": shape, "keras_history": [name, call, 0]}}


def called(saved, *calls):
    return saved | {"name": saved["config"]["name"], "inbound_nodes": [{"args": one, "kwargs": {}} for one in calls]}


def functional(*layers, output=None, name="model"):
    ends = {"input_layers": ["x", 0, 0], "output_layers": output or [layers[-1]["name"], 0, 0]}
    return layer("Functional", name, "keras.src.models.functional", layers=list(layers), **ends)


def operation(kind, name, **config):
    return layer(kind, name, "keras.src.ops.numpy", **config)


MAX = layer("MaxPooling2D", "max", pool_size=[2, 2], strides=[2, 2], padding="valid", data_format="channels_last")
AVERAGE = layer("AveragePooling2D", "avg", pool_size=[3, 3], strides=[2, 2], padding="same")
CONV = layer("Conv2D", "conv", filters=5, kernel_size=[3, 3], padding="valid", activation="relu")
MIXED = {"module": "keras", "class_name": "DTypePolicy", "config": {"name": "mixed_float16"}}
BACKBONE = sequential(
    start(None, None, 3),
    CONV,
    layer("ZeroPadding2D", "pad", padding=[[0, 1], [0, 1]]),
    layer("AveragePooling2D", "avg", pool_size=[3, 3], dtype=MIXED),
    layer("Rescaling", scale=9),
)
MODEL = functional(
    called(start(3, 13, 16)),
    called(operation("Transpose", "turn", axes=[0, 2, 3, 1]), [tensor("x")]),
    called(operation("Pad", "pad", pad_width=[[0, 0]], mode="constant"), [tensor("turn")]),
    called(BACKBONE, [tensor("pad", shape=[None, 13, 16, 3])]),
    called(MAX, [tensor("chain")], [tensor("max")]),
    called(operation("Divide", "half"), [tensor("max", 1), 2]),
    called(layer("Concatenate", "join", axis=-1), [[tensor("half"), tensor("max", 1)]]),
    called(operation("Mean", "mean", axis=[1, 2], keepdims=False), [tensor("join")]),
)


def test_each_call_in_each_model_is_a_layer_with_its_own_input():
    result = found(zipped(MODEL))
    assert [(one["name"], one["input"]["shape"], one["input"]["dtype"]) for one in result["layers"]] == [
        ("chain/avg", [None, 12, 15, 5], "float16"),
        ("max", [None, 4, 5, 5], "float16"),
        ("max:2", [None, 2, 2, 5], "float16"),
        ("mean", [None, 1, 1, 10], "float16"),
    ]
    assert (result["format"], result["skipped"], result["layers"][-1]["output"]["shape"]) == ("keras", [], [None, 10])


def test_audit_and_diff_take_a_file():
    source = zipped(sequential(start(8, 8, 3), CONV, AVERAGE))
    (judged,) = audit(source, to=["tflite", "pytorch"])["layers"]
    assert [one["exact"] for one in judged["targets"].values()] == [True, False]
    assert diff(source, source)["exact"]
    (pair,) = diff(source, zipped(sequential(start(8, 8, 3), CONV, MAX)))["pairs"]
    assert not pair["exact"]


def test_sizes_that_cannot_be_worked_out_are_open():
    unknown = layer("NewLayer")
    assert only(zipped(sequential(start(8, 8, 3), unknown, MAX)))["input"]["shape"] == [None] * 4
    built = CONV | {"build_config": {"input_shape": [None, 6, 7, 3]}}
    assert only(zipped(sequential(start(8, 8, 3), unknown, built, MAX)))["input"]["shape"] == [None, 4, 5, 5]


def test_the_sizes_of_a_call_outrank_those_that_a_nested_model_was_built_for():
    inner = functional(called(start(8, 8, 3)), called(MAX, [tensor("x", shape=[None, 8, 8, 3])]))
    assert only(zipped(sequential(start(6, 6, 3), inner)))["input"]["shape"] == [None, 6, 6, 3]


@pytest.mark.parametrize(("times", "calls"), [(3, 3), (None, 1), (10**9, 1)])
def test_time_distributed_has_a_call_for_each_of_a_few_steps(times, calls):
    last = layer("GlobalMaxPooling3D", "last")
    *steps, whole = found(zipped(sequential(start(times, 8, 8, 3), layer("TimeDistributed", layer=MAX), last)))[
        "layers"
    ]
    assert [one["input"]["shape"] for one in steps] == [[None, 8, 8, 3]] * calls
    assert whole["input"]["shape"] == [None, times, 4, 4, 3]


def test_python_writes_infinity_into_json():
    unbounded = layer("ReLU", max_value=float("inf"))
    assert only(zipped(sequential(start(8, 8, 3), unbounded, MAX)))["input"]["shape"] == [None, 8, 8, 3]


def test_a_policy_casts_only_floats():
    mixed = layer("MaxPooling2D", pool_size=2, dtype=MIXED)
    types = [
        only(zipped(sequential(start(4, 4, 1, dtype=one), mixed)))["input"]["dtype"] for one in ("uint8", "float64")
    ]
    assert types == ["uint8", "float16"]


@pytest.mark.parametrize(
    ("side", "version", "is_noted"),
    [(6, "3.15.1", True), (None, "3.2.0", True), (7, "3.15.1", False), (6, "3.16.0", False)],
)
def test_a_backend_that_averaged_otherwise_is_noted(side, version, is_noted):
    notes = only(zipped(sequential(start(7, side, 3), AVERAGE), version))["notes"]
    assert ["PyTorch backend" in note for note in notes] == [True] * is_noted


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (layer("Lambda", function={"class_name": "__lambda__", "config": {"code": "4wEAAAA="}}), "function"),
        (layer("TorchModuleWrapper"), "module of its own"),
        (layer("MaxPooling2D", module="mine", pool_size="any", dtype=[]), "custom layer"),
        (layer("Backbone", module="keras_hub.src.models"), "custom layer"),
        (layer("Activation", activation="Custom>squash"), "'Custom>squash'"),
        (layer("Activation", activation={"module": None, "class_name": "function", "config": "relu"}), "'relu'"),
        (layer("Bidirectional", layer=layer("Mine", module=None)), "'Mine'"),
        (layer("NewWrapper", inner=MAX), "'MaxPooling2D'"),
        (layer("FractionalPooling2D"), "does not model"),
        (layer("MaxPooling2D", pool_size=2, dilation_rate=2), "dilation_rate"),
        (layer("MaxPooling1D", pool_size=2), "4 axes"),
        (layer("MaxPooling2D", pool_size=2, padding="causal"), "padding"),
    ],
)
def test_what_may_pool_but_cannot_be_read_is_skipped(saved, words):
    assert words in only(zipped(sequential(start(8, 8, 3), saved)), "skipped")["reason"]


def test_a_subclass_with_a_graph_is_read_and_named():
    result = found(zipped(MODEL | {"module": "mine", "class_name": "Net"}))
    assert (len(result["layers"]), [one["operator"] for one in result["skipped"]]) == (4, ["Net"])


def nested(levels, calls):
    """Return a model that calls another one `calls` times, which does the same."""
    model = MAX
    for _ in range(levels):
        model = functional(called(start(8, 8, 3)), called(model, *[[tensor("x")]] * calls))
    return model


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (zipped(MODEL)[:-30], "cut short"),
        (zipped(MODEL).replace(b"config.json", b"others.json"), "no model's graph"),
        (zipped('{"class_name": '), "Invalid JSON"),
        (zipped("[" * 100_000), "Invalid JSON"),
        (zipped([]), "should be an object"),
        (zipped(MODEL, version=3), "keras_version"),
        (zipped(MODEL, version="2.15.0"), "Keras 2"),
        (
            zipped(functional(called(start(8, 8, 3)), MAX | {"name": "max", "inbound_nodes": [[["x", 0, 0]]]})),
            "Keras 2",
        ),
        (zipped(layer("Net", module=None)), "subclassed"),
        (zipped(MAX), "not a model"),
        (zipped(sequential(start(8, 8, 3), layer("Conv2D", "c", kernel_size="3"))), "'c', at kernel_size"),
        (zipped(functional(called(start(8, 8, 3)), called(MAX, [tensor("max")]))), "cycle"),
        (zipped(functional(called(start(8, 8, 3)), called(MAX, [tensor("y")]))), "call 0 of 'y'"),
        (zipped(functional(called(start(8, 8, 3)), called(MAX), called(MAX))), "two layers named 'max'"),
        (zipped(nested(30, 1)), "24 levels"),
        (zipped(nested(20, 10)), "once its nested models are expanded"),
        (zipped("[]," * (1 << 20)), "once it is parsed"),
        (b"\x08\x01\x12\xd2\x0b\x0a\x9b\x03", "model.save('model.keras')"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_refusals(content, words):
    assert words in refused(content)


def places(value):
    for key, one in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(one)


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.sweep)])
def test_json_of_the_wrong_shape_is_read_or_refused(count):
    rng, outcomes = random.Random(count), set()
    values = [None, True, -1, 0, 7, 10**400, 1.5, float("nan"), "", "x", "max", [], [[]], [None], [0, 0, 0], {}]
    values += [{"class_name": []}, {"class_name": "function"}, "Sequential", "TimeDistributed", "InputLayer", "Cast"]
    for _ in range(count):
        config = copy.deepcopy(MODEL)
        spots = list(places(config))
        holder, key = rng.choice(spots)
        other, at = rng.choice(spots)
        holder[key] = copy.deepcopy(rng.choice([rng.choice(values), other[at]]))
        try:
            outcomes.add(len(read(zipped(config)).layers))
        except PoolError as error:
            assert error.parameter == "model" and "\n" not in str(error) and len(str(error)) < 500
            outcomes.add("refused")
    assert outcomes >= {3, 4, "refused"}


def test_the_weights_are_not_opened():
    content = bytearray(zipped(MODEL, **{"model.weights.h5": "weights" * 99}))
    at = content.index(b"model.weights.h5") + 16
    content[at : at + 8] = bytes(8)
    assert len(found(content)["layers"]) == 4


def test_another_object_does_not_import_keras(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)
    assert "path or the bytes" in refused(type("Model", (), {})())

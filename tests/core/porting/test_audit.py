"""The verdicts, on layers that stand in for what a file would hold."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

import poolhouse
from poolhouse._checkpoint import HOOK
from poolhouse._frameworks import MODEL_FORMATS, RUNTIMES
from poolhouse._frameworks.findings import FoundLayer, Handle
from poolhouse._frameworks.flow import GraphTensor
from poolhouse._frameworks.memory import Ledger, Meter
from poolhouse._models import audit
from poolhouse._models.reading import Model, ModelLayer
from tests.cases import accepted

INT8 = {"op": "avg", "dialect": "tflite", "input_scale": 0.1, "input_zero_point": -128}
MEAN = INT8 | {"variant": "mean_xnnpack", "output_size": 1, "output_scale": 0.03, "output_zero_point": -128}


def described(shape, dtype="int8", **params):
    tensor = {"name": "x", "shape": list(shape), "dtype": dtype}
    graph = SimpleNamespace(tensor=lambda _: GraphTensor(**tensor))
    description = {"name": "pool", "operator": "Pool", "input": tensor, "output": tensor, "params": params, "notes": []}
    return ModelLayer(FoundLayer(Handle(graph, "x", "y"), params), description)


@pytest.fixture
def holding(monkeypatch):
    """Makes every file hold the given layers."""
    model = Model(memoryview(b""), MODEL_FORMATS["onnx"], Ledger())
    monkeypatch.setattr(audit, "read", lambda given, meter: model)
    return lambda *layers: setattr(model, "layers", layers)


@pytest.fixture
def audited(holding):
    def run(*layers, to=None):
        holding(*layers)
        return poolhouse.audit(b"", to=to)["layers"]

    return run


@pytest.fixture
def targets(audited):
    return lambda *where, to=None, **params: audited(described(*where, **params), to=to)[0]["targets"]


def causes(target):
    return [one["cause"] for one in target["causes"]]


def test_an_odd_window_has_no_ties_but_its_borders_do(targets):
    inside = targets([1, 35, 35, 8], ksize=3, strides=1, **INT8)
    assert list(inside) == list(RUNTIMES)
    refused = ["tflite/mean", "tflite/mean_xnnpack", "openvino", "openvino/ceil"]
    assert [name for name, one in inside.items() if not one.get("exact")] == refused
    padded = targets([1, 35, 35, 8], ksize=3, strides=1, padding="SAME", **INT8)
    assert (padded["onnx"]["exact"], padded["onnx"]["max_difference"], causes(padded["onnx"])) == (
        False,
        1,
        ["rounding"],
    )
    assert 0.003 < padded["onnx"]["differing"] < 0.02
    assert "divisor" in causes(padded["pytorch"]) and padded["pytorch"]["max_difference"] > 100


def test_a_mean_that_requantizes_is_refused_by_pools_that_cannot(targets):
    found = targets([1, 7, 7, 64], **MEAN)
    assert found["tflite"]["parameter"] == found["tosa"]["parameter"] == "output_scale"
    assert found["tflite"]["translation"]["operators"]
    assert found["tflite/mean_xnnpack"]["exact"]
    assert set(causes(found["tensorflow"])) <= {"rounding"}


def test_a_whole_window_is_a_mean(targets):
    assert targets([1, 3, 3, 8], ksize=3, to="tflite/mean", **INT8)["tflite/mean"]["max_difference"] in (0, 1)
    assert targets([1, 4, 4, 8], ksize=3, to="tflite/mean", **INT8)["tflite/mean"]["parameter"] == "to"
    assert targets([1, 8, None, None], "float32", op="avg", dialect="onnx", output_size=1)["tflite/mean"]["exact"]


def test_a_runtime_keeps_its_own_rule_for_padding(targets):
    p = {"op": "avg", "dialect": "onnx", "ksize": 3, "explicit_paddings": 1, "count_include_pad": True}
    found = targets([1, 4, 10, 10], "float32", **p)
    assert (causes(found["tflite"]), found["tflite"]["differing"]) == (["divisor"], 0.36)
    assert found["tflite"]["translation"]["exact"] and found["pytorch"]["exact"] and found["onnx/fused"]["exact"]


def test_overhang_shows_even_if_the_size_is_unknown(audited):
    p = {"op": "avg", "dialect": "onnx", "variant": "fused", "ksize": 2, "strides": 2, "input_scale": 0.5}
    (layer,) = audited(described([None, 3, None, None], "uint8", ceil_mode=True, count_include_pad=True, **p))
    assert "overhang" in causes(layer["targets"]["onnx"])
    assert layer["notes"] == [
        layer["fault"]["detail"],
        "The file leaves some sizes unknown, so the figures assume H=19, W=19.",
    ]


RAGGED = {"op": "avg", "dialect": "onnx", "variant": "fused", "ksize": [1, 2], "strides": [1, 2], "input_scale": 0.1}
RAGGED |= {"ceil_mode": True, "count_include_pad": True}


@pytest.mark.parametrize(("dtype", "more"), [("uint8", {}), ("int8", {"as_uint8": True})])
def test_a_fault_of_the_files_runtime_is_reported_and_not_copied(audited, dtype, more):
    (layer,) = audited(described([1, 1, 1, 3], dtype, **RAGGED | more))
    x, fault = np.full((1, 1, 1, 3), 100, dtype), layer["fault"]
    assert poolhouse.pool(x, **layer["params"]).ravel().tolist() == [100, 50]
    assert poolhouse.pool(x, **fault["params"]).ravel().tolist() == [100, 100]
    assert fault["runtime"] == "onnx/fused" and fault["max_difference"] > 50
    for name, target in layer["targets"].items():
        assert ("overhang" in causes(target) if "causes" in target else False) == name.startswith("onnx"), name
        if "refused" not in target["translation"]:
            assert target["translation"] == poolhouse.translate(x.shape, dtype, to=name, **fault["params"])


@pytest.mark.parametrize(("width", "more"), [(4, {}), (3, {"count_include_pad": False}), (3, {"variant": None})])
def test_there_is_no_fault_where_no_overhang_is_counted(audited, width, more):
    (layer,) = audited(described([1, 1, 1, width], "uint8", **RAGGED | more))
    assert layer["fault"] is None and layer["notes"] == []


def test_params_give_the_bounds_of_a_default_interpreter(audited):
    p = {"op": "max", "dialect": "tflite", "ksize": 2, "activation": "RELU_N1_TO_1", "input_zero_point": 0}
    halfway, usual = audited(*(described([1, 2, 2, 2], input_scale=scale, **p) for scale in (6 / 255, 0.03)))
    x = np.broadcast_to(np.array([-128, 127], np.int8), (1, 2, 2, 2))
    assert poolhouse.pool(x, **halfway["params"]).ravel().tolist() == [-42, 42]
    assert (halfway["targets"]["tflite"]["exact"], halfway["targets"]["tflite"]["max_difference"]) == (False, 1)
    assert (halfway["replaced"], usual["replaced"]) == ({"activation": "RELU_N1_TO_1"}, {})
    assert usual["params"] == p | {"input_scale": 0.03} and usual["targets"]["tflite"]["exact"]


UNFUSED = {"op": "avg", "dialect": "onnx", "input_scale": 0.1}


@pytest.mark.parametrize(
    ("side", "more", "is_exact"),
    [(7, {}, True), (8, {}, False), (8, {"input_scale": 0.5}, True), (7, {"output_scale": 0.2}, False)],
)
def test_floats_in_an_unknown_order_are_exact_only_if_no_order_can_show(targets, side, more, is_exact):
    target = targets([1, 8, side, side], output_size=1, to="onnx", **UNFUSED | more)["onnx"]
    assert target["exact"] == target["translation"]["exact"] == is_exact
    assert is_exact or (causes(target), target["translation"]["bound"]["absolute"]) == (["unproven"], 1)


def test_a_sliding_average_has_a_known_order_unless_the_reader_says_otherwise(audited):
    layer, noted = (described([1, 8, 6, 6], ksize=2, **UNFUSED) for _ in range(2))
    noted.found.adds_in_own_order = True
    assert [one["targets"]["onnx"]["exact"] for one in audited(layer, noted, to="onnx")] == [True, False]


@pytest.mark.parametrize(
    ("to", "shape", "dtype", "p"),
    [
        ("tensorflow", [1, 2, 9, 9], "float16", {"op": "avg", "dialect": "onnx", "ksize": 3}),
        (
            "onnx",
            [1, 8, 8, 2],
            "float32",
            {"op": "max", "dialect": "tflite", "ksize": 1, "strides": 4, "padding": "SAME"},
        ),
        ("onnx/fused", [1, 2, 9, 9], "uint8", UNFUSED | {"ksize": 3, "dilations": [1, 1]}),
        ("onnx/fused", [1, 3, 3, 2], "int8", MEAN | {"output_scale": 1e-5}),
        ("tflite", [1, 300, 300, 1], "int16", INT8 | {"ksize": 300, "input_zero_point": 0}),
        ("pytorch", [1, 2, 1, 1], "uint8", UNFUSED | {"ksize": 3, "explicit_paddings": 1, "count_include_pad": True}),
    ],
)
def test_where_a_runtime_leaves_its_dialect_it_is_not_exact(targets, to, shape, dtype, p):
    assert causes(targets(shape, dtype, to=to, **p)[to]) == ["unproven"]


def test_the_real_channel_count_decides_pytorchs_rounding(targets):
    p = {"op": "avg", "dialect": "pytorch", "data_format": "NHWC", "ksize": 2, "input_scale": 0.5}
    found = [targets([1, 4, 4, n], "uint8", input_zero_point=1, **p)["pytorch/avx512"] for n in (1024, 1032)]
    assert [one["exact"] for one in found] == [True, False]
    assert 0 < found[1]["differing"] < 8 / 1032


def test_indices_and_dilated_borders(targets):
    p = {"op": "max", "dialect": "onnx", "ksize": 2}
    assert causes(targets([1, 3, 6, 6], "float32", return_indices=True, **p)["pytorch"]) == ["indices"]
    found = targets([1, 3, 6, 6], "uint8", dilations=2, explicit_paddings=1, **p)
    assert causes(found["qnnpack"]) == ["border"] and found["tflite"]["exact"]


def random_layer(seed):
    random = np.random.default_rng(seed)
    dtype, side = str(random.choice(["int8", "uint8"])), int(random.integers(2, 9))
    zero = int(random.integers(0, 256)) - 128 * (dtype == "int8")
    p = {"op": "avg", "data_format": "NHWC", "input_scale": random.uniform(0.01, 0.3), "input_zero_point": zero}
    p |= RUNTIMES[random.choice(["tflite", "tflite/mean", "tflite/mean_xnnpack", "onnx", "onnx/fused"])].params
    rescales = (p["dialect"], p["variant"]) != ("tflite", None) and seed % 3
    p |= {"output_scale": p["input_scale"] * (random.uniform(0.3, 1.2) if rescales else 1), "output_zero_point": zero}
    if (p["variant"] or "").startswith("mean") or seed % 2:
        return [1, side, side, 25], dtype, p | {"output_size": 1}
    padding = str(random.choice(["SAME", "VALID"]))
    return [1, side + 2, side + 2, 25], dtype, p | {"ksize": min(side, 3), "strides": 2, "padding": padding}


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(4, 40))])
def test_what_is_called_exact_survives_a_large_sample(targets, seed):
    shape, dtype, p = random_layer(seed)
    random, ends = np.random.default_rng(seed), np.iinfo(dtype)
    levels = random.integers(ends.min, ends.max, (1500, 1, 1, shape[-1]))
    x = np.clip(levels + random.integers(-40, 41, (1500, *shape[1:])), ends.min, ends.max).astype(dtype)
    sampled = poolhouse.compare(x, dialects="all", **p)["dialects"]
    for name, target in targets(shape, dtype, **p).items():
        if sampled[name].get("differences"):
            assert not target["exact"] and target["max_difference"], name


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.sweep)])
def test_any_layer_gets_no_kinder_verdict_than_compare_gives(targets, seeds):
    for x, p, _ in accepted(seeds):
        if x.size and np.isfinite(x.astype(np.float64)).all() and (p.get("input_scale") or x.dtype.kind != "f"):
            p = p | {"count_include_pad": None}
            with contextlib.suppress(poolhouse.PoolError):  # it may have needed to count its padding
                sampled = poolhouse.compare(x, dialects="all", **p)["dialects"]
                for name, target in targets(x.shape, x.dtype.name, **p).items():
                    is_alike = sampled[name].get("dtype") == poolhouse.output_shape(x.shape, x.dtype, **p)["dtype"]
                    if is_alike and name != "tensorflow" and sampled[name]["causes"]:
                        assert not target.get("exact"), (name, p)


def test_a_difference_that_activations_miss_is_found(targets):
    found = [targets([1, 7, 7, 8], to="onnx", **MEAN | {"output_scale": n / 997}) for n in range(60, 90)]
    rare = [one["onnx"] for one in found if one["onnx"]["differing"] == 0]
    assert any(not one["exact"] and one["max_difference"] == 1 for one in rare)


@pytest.mark.parametrize(
    ("shape", "p"),
    [
        ([2**30, 2**30, 2**30, 2**30], {"ksize": 3, "padding": "SAME"}),
        ([1, 2**20, 2**20, 8], {"output_size": 1}),
        ([1, 2**20, 2**20, 8], {"ksize": 301, "strides": 1, "padding": "SAME"}),
        ([1, 1000, 1000, 8], {"output_size": 1}),
    ],
)
def test_work_is_bounded_and_what_was_not_tried_is_not_exact(holding, shape, p):
    holding(described(shape, **INT8, **p))
    batches, meter = [], Meter()
    meter.count = batches.append
    (layer,) = audit.Audit(b"", ["tflite", "onnx"], meter).layers()
    assert sum(batches) < 2**26 and max(batches, default=0) < 2**22
    assert layer["targets"]["tflite"]["exact"] and not layer["targets"]["onnx"]["exact"]


def test_identical_layers_are_measured_once(holding, audited):
    def cells_tried(layers):
        holding(*layers)
        batches, meter = [], Meter()
        meter.count = batches.append
        assert len(list(audit.Audit(b"", None, meter).layers())) == len(layers)
        return sum(batches)

    layers = [described([1, 14, 14, 64], ksize=2, **INT8 | {"input_scale": 1 + at % 3}) for at in range(300)]
    assert 0 < cells_tried(layers) == cells_tried(layers[:3]) < 3 << 20
    first, *_, again = audited(*layers[:4])
    assert first == again and first["targets"] is not again["targets"]


def test_an_audit_can_be_stopped(audited):
    def stop():
        raise TimeoutError

    token = HOOK.set(stop)
    with pytest.raises(TimeoutError):
        audited(described([1, 14, 14, 64], ksize=2, **INT8))
    HOOK.reset(token)

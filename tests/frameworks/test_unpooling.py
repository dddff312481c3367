"""What `parse` and `translate` say of unpooling layers holds in the real runtimes."""

import random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

import poolhouse
from poolhouse._frameworks import RUNTIMES
from poolhouse._translating.limits import vocabulary
from tests.cases import assert_same
from tests.unpoolings import unpooling, values

TARGETS = ["pytorch", "onnx", "tensorflow", "tflite", "openvino", "tosa"]


def defined(form, name="unpool"):
    exec(form["snippet"], scope := {})
    return scope[name]


def run(form, y, indices):
    return np.asarray(defined(form)(y, indices))


@pytest.mark.parametrize("to", TARGETS)
def test_a_snippet_gives_what_unpool_gives(to):
    ran = 0
    for seed in range(60):
        y, indices, p = unpooling(seed)
        draw = random.Random(seed)
        shape = [None if seed % 2 and draw.random() < 0.5 else size for size in y.shape]
        try:
            found = poolhouse.translate(shape, y.dtype, to=to, unpool=True, **p)
        except poolhouse.PoolError as error:
            assert error.parameter == "to" or (error.parameter == "input" and None in shape)
            continue
        assert found["exact"], seed
        assert_same(run(found, y, indices), poolhouse.unpool(y, indices, **p))
        names = {name for one in found["operators"] for name in (one["name"], *one["attributes"])}
        assert names <= vocabulary(RUNTIMES[to])
        ran += 1
    assert ran > 15


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("dialect", ["pytorch", "onnx", "tensorflow"])
def test_one_snippet_serves_every_size(dialect, to):
    p = {"op": "max", "dialect": dialect, "ksize": 2, "strides": 2, "data_format": "NCHW"}
    unpool = defined(poolhouse.translate([None] * 4, to=to, unpool=True, **p))
    for shape in ([1, 1, 2, 2], [2, 3, 4, 6]):
        y, indices = poolhouse.pool(values(np.random.default_rng(0), shape, "float32"), return_indices=True, **p)
        assert_same(np.asarray(unpool(y, indices)), poolhouse.unpool(y, indices, **p))


@pytest.mark.parametrize("to", TARGETS[:-1])
def test_the_last_of_the_values_that_share_an_index_is_kept_on_several_threads(to):
    numbers, p = np.random.default_rng(0), {"op": "max", "dialect": "pytorch", "ksize": 5, "strides": 1}
    pooled, indices = poolhouse.pool(values(numbers, [1, 1, 300, 300], "float32"), return_indices=True, **p)
    y = values(numbers, pooled.shape, "float32")
    found = poolhouse.translate(y.shape, to=to, unpool=True, **p)
    assert found["exact"]
    assert_same(run(found, y, indices), poolhouse.unpool(y, indices, **p))


@pytest.mark.parametrize("to", ["pytorch", "onnx", "tensorflow", "openvino"])
def test_it_composes_with_the_translated_max(to):
    x = values(np.random.default_rng(1), [2, 3, 7, 6], "float32")
    for dialect in ("pytorch", "onnx", "tensorflow"):
        p = {"op": "max", "dialect": dialect, "ksize": 3, "strides": 2, "explicit_paddings": 1, "data_format": "NCHW"}
        y, indices = defined(poolhouse.translate(x.shape, to=to, return_indices=True, **p), "pool")(x)
        found = poolhouse.translate(tuple(y.shape), to=to, unpool=True, output_shape=x.shape, **p)
        wanted = poolhouse.unpool(*poolhouse.pool(x, return_indices=True, **p), output_shape=x.shape, **p)
        assert_same(run(found, y, indices), wanted)


def test_pytorchs_indices_are_renumbered_for_max_unpool():
    found = poolhouse.translate([1, 2, 1, 1], to="onnx", unpool=True, dialect="pytorch", ksize=2)
    y, indices = np.float32([4, 8]).reshape(1, 2, 1, 1), np.int64([3, 0]).reshape(1, 2, 1, 1)
    assert found["operators"][-1]["name"] == "MaxUnpool"
    assert run(found, y, indices).ravel().tolist() == [0, 0, 0, 4, 8, 0, 0, 0]


@pytest.mark.parametrize(
    ("to", "avoid"), [("onnx", "MaxUnpool"), ("pytorch", "max_unpool2d"), ("tflite", "SCATTER_ND")]
)
def test_an_avoided_operator_has_a_stand_in(to, avoid):
    p = {"op": "max", "dialect": "tensorflow", "ksize": 2}
    y, indices = poolhouse.pool(values(np.random.default_rng(2), [2, 4, 6, 3], "float32"), return_indices=True, **p)
    found = poolhouse.translate(y.shape, to=to, unpool=True, avoid=avoid, **p)
    assert avoid not in [one["name"] for one in found["operators"]]
    assert_same(run(found, y, indices), poolhouse.unpool(y, indices, **p))


@pytest.mark.parametrize("to", ["pytorch", "tensorflow"])
@pytest.mark.parametrize("strides", [1, 2])
def test_bfloat16(to, strides):
    p = {"op": "max", "dialect": "pytorch", "ksize": 2, "strides": strides}
    y, indices = poolhouse.pool(np.arange(32, dtype="float32").reshape(1, 2, 4, 4), return_indices=True, **p)
    unpool = defined(poolhouse.translate(y.shape, "bfloat16", to=to, unpool=True, **p))
    got = (
        unpool(torch.tensor(y).bfloat16(), indices).float()
        if to == "pytorch"
        else unpool(y.astype("bfloat16"), indices)
    )
    assert_same(np.asarray(got).astype("float32"), poolhouse.unpool(y, indices, **p))


def read(layer):
    found = poolhouse.parse(layer)
    assert found["operation"] == "unpool"
    return found["params"]


@pytest.mark.parametrize("seed", range(24))
def test_pytorchs_unpooling_is_read_in_every_form(seed):
    draw, rank = random.Random(seed), seed % 3 + 1
    ksize = tuple(draw.randint(2, 4) for _ in range(rank))
    window = ksize, draw.choice([None, 1, 2, (3,) * rank]), draw.choice([0, 1, tuple(size // 2 for size in ksize)])
    module, function = getattr(torch.nn, f"MaxUnpool{rank}d")(*window), getattr(F, f"max_unpool{rank}d")
    x = torch.from_numpy(values(np.random.default_rng(seed), [2, 3, *range(7, 7 + rank)], "float32"))
    y, indices = getattr(F, f"max_pool{rank}d")(x, *window, ceil_mode=seed % 2 == 1, return_indices=True)
    first = torch.zeros_like(indices)
    for form in (module, repr(module), f"nn.MaxUnpool{rank}d{window}", f"F.max_unpool{rank}d(y, i, {str(window)[1:]}"):
        assert poolhouse.unpool(y.numpy(), first.numpy(), **read(form)).shape == module(y, first).shape
    graph = torch.fx.symbolic_trace(lambda y, i: function(y, i, *window, output_size=list(x.shape))).graph
    for form in (str(graph), f"F.max_unpool{rank}d(y, i, {str(window)[1:-1]}, {x.shape})"):
        assert_same(poolhouse.unpool(y.numpy(), indices.numpy(), **read(form)), module(y, indices, x.shape).numpy())


@pytest.mark.parametrize("seed", range(24))
def test_onnxs_unpooling_is_read_in_every_form(seed):
    draw, rank = random.Random(seed), seed % 3 + 1
    attributes = {"kernel_shape": [draw.randint(2, 4) for _ in range(rank)]}
    attributes |= {"strides": [draw.randint(1, 3) for _ in range(rank)]} if draw.random() < 0.7 else {}
    attributes |= {"pads": [draw.randint(0, 1) for _ in range(2 * rank)]} if draw.random() < 0.6 else {}
    node = helper.make_node("MaxUnpool", ["y", "i"], ["x"], **attributes)
    y = values(np.random.default_rng(seed), [2, 3, *range(3, 3 + rank)], "float32")
    indices = np.random.default_rng(seed).integers(0, 12, y.shape)
    constants = [numpy_helper.from_array(y, "y"), numpy_helper.from_array(indices, "i")]
    graph = helper.make_graph([node], "g", [], [helper.make_empty_tensor_value_info("x")], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    for form in (node, str(node), onnx.printer.to_text(node), helper.printable_node(node)):
        assert_same(poolhouse.unpool(y, indices, **read(form)), wanted)
        assert len(poolhouse.parse(form)["warnings"]) == 1
    node.input.append("sizes")
    for form in (node, onnx.printer.to_text(node), helper.printable_node(node)):
        assert "'sizes'" in poolhouse.parse(form)["warnings"][1]
